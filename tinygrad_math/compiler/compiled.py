"""`jit` itself: decides for each call whether to record it, replay it or run it eagerly."""

from __future__ import annotations

import functools
import os
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any, overload

from ..autodiff.internal import MODE, SCOPE, Unguarded, user_frame
from . import collector, obstacles
from .backends.c import build
from .backends.c.kernels import Kernels
from .budget import FEW_CALLS, SOME_CALLS, THREADED, Budget
from .guards.arguments import Arguments, call_eagerly
from .guards.source import MISS, Guards
from .long_loops import LongLoops
from .plan import Plan, try_users_expressions
from .profile import Profile, profile
from .recording import Recording, released
from .replay import Replay, Wiring
from .schedule import Schedule

BACKENDS = ("auto", "c", "numpy", "eager")

MAX_VARIANTS = 32
"""Per function. The one that has gone unused longest makes room."""

_LARGE = 2**22
"""The elements in a recorded run whose memory is worth handing back."""


class NotCompiledWarning(UserWarning):
    """A function given to `jit` runs more slowly than it could. Its results are still right."""


def _miss(*_: Any) -> Any:
    return MISS


class _Variant:
    """A way to serve the calls that meet some guards: `serve` returns MISS for all others."""

    def __init__(self, serve: Callable[..., Any], recording: Recording | None = None) -> None:
        self.serve: Replay = serve
        self.recording = recording
        self.replays: Replay = _miss  # the guards alone, once it replays
        self.wiring: Wiring | None = None
        self.plan: Plan | None = None  # the one that it runs
        self.calls = 0


class Compiled(Unguarded):
    """A function under `jit`. Calls from several threads take turns."""

    def __init__(self, function: Callable[..., Any], backend: str, check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._backend, self._check = function, backend, check
        self._lock = threading.RLock()
        self._variants: list[_Variant] = []  # the latest used first
        self._latest: Replay = _miss
        self._budget = Budget()
        self._changing: list[tuple[Replay, Recording]] = []  # by the calls' arguments
        self._last_recording: Recording | None = None
        self._warned: list[str] = []  # it gives one reason, and may first blame a debugger
        self._told_of_scan = False
        self._raw_lists = False  # whether it has treated a list of numbers as a list
        self._is_ours = False  # whether it is the library's own function
        _all.add(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        mode = MODE.get()
        if mode.transform or mode.observers:
            return call_eagerly(self._function, args, kwargs)
        with self._lock:
            budget = self._budget
            budget.calls += 1
            if budget.calls < budget.next_check:
                result = self._latest(args, kwargs, mode)
                if result is not MISS:
                    return result
            return self._dispatch(args, kwargs, mode)

    @property
    def source(self) -> str | None:
        """The C for the latest call. It is None before any, or if that call needs no C."""
        recording = self._variants[0].recording if self._variants else None
        if recording is None or self._backend == "numpy":
            return None
        kernels = Kernels(Wiring(recording, ()).schedule).with_bodies()
        return "\n".join(dict.fromkeys(x.source for x in kernels))

    def profile(self) -> Profile:
        """Where the latest call's time goes: by line, module and op, and what runs in NumPy.

        It runs that call's kernels again for a moment, and leaves every tensor and the random
        stream as they were. An impure op of your own does run again.

        A derivative counts toward the line that it differentiates. The result has the figures in
        its `lines`, `modules`, `ops` and `in_numpy`.
        """
        with self._lock:
            if not (self._variants and (plan := self._variants[0].plan)):
                raise RuntimeError(
                    "profile times a replay, and the latest call was not one. Call the function "
                    "three times with the same shapes first, and heed any NotCompiledWarning."
                )
            return profile(plan)

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any], mode: Any) -> Any:
        budget, call = self._budget, (args, kwargs, mode)
        if self._backend == "eager" or (self._backend == "auto" and budget.has_few_calls()):
            return self._eagerly(*call)
        if budget.check_is_due():  # for state in the corners of Python that no guard sees
            for variant in self._variants:
                if not self._is_sure(variant.recording) and variant.replays(*call) is not MISS:
                    return self._record(*call, twin=variant.recording, checking=True)
        for variant in list(self._variants):
            if (result := variant.serve(*call)) is not MISS:
                self._promote(variant)
                return result
        return self._record_if_afforded(*call)

    def _is_sure(self, recording: Recording | None) -> bool:
        """Whether it needs no second: only the library's code ran, which hides no state."""
        if not (self._is_ours and recording):
            return False
        return not (recording.watcher.saw_users_code() or recording.effects.stores)

    def _obstacle(self, recording: Recording, last: Recording | None) -> str | None:
        return obstacles.of(recording, last, self._first_line())

    def _record_if_afforded(self, *call: Any, twin: Recording | None = None, tries: int = 0) -> Any:
        if self._check or self._budget.buys_recording(len(self._variants), is_second=tries == 1):
            return self._record(*call, twin=twin, tries=tries)  # type: ignore[misc]
        if self._budget.refused == 2 * MAX_VARIANTS:
            self._forget(None, None)
            self._warn(obstacles.never_twice(self._last_recording))
        return self._eagerly(*call)

    def _promote(self, variant: _Variant) -> None:
        if variant in self._variants:
            self._variants = [variant, *(x for x in self._variants if x is not variant)]
            self._latest = variant.serve

    def _add(self, variant: _Variant) -> None:
        self._variants = [variant, *self._variants[: MAX_VARIANTS - 1]]

    def _eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any], *_: Any) -> Any:
        self._budget.eager_calls += 1
        mode, scope = MODE.get(), SCOPE.get()
        try:
            return released(call_eagerly(self._function, args, kwargs, self._raw_lists))
        except KeyboardInterrupt:  # it may have come between a switch and the `try` that undoes it
            MODE.set(mode)
            SCOPE.set(scope)
            raise

    def _guarded(self, guards: Guards, serve: Callable[..., Any]) -> Replay:
        guards = guards.copy()
        return guards.function([f"return {guards.name(serve)}(args, kwargs, mode)"])  # type: ignore[no-any-return]

    def _record(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        mode: Any,
        twin: Recording | None = None,
        tries: int = 0,
        checking: bool = False,
    ) -> Any:
        """Run the function under a tape, and add the variant that will serve such calls next.

        Its `twin` is an earlier recording whose guards this call meets, so the two should agree.
        """
        if self._backend == "c":
            build.compiler()
        recording, start = Recording(Arguments(args, kwargs), mode), self._first_line()
        last = next((x for fits, x in self._changing if fits(args, kwargs, mode) is True), None)
        self._budget.eager_calls += 1
        if self._backend == "numpy":
            result = recording.run(self._function, None)
        else:
            with build.identifying():
                result = recording.run(self._function, LongLoops())
        is_setting_up = bool(obstacles.transient(recording, start))
        reason = self._obstacle(recording, last)
        line = recording.difference(twin) if twin else None
        agrees = twin and line is None and not (reason or is_setting_up)
        if checking and agrees:
            return result
        twin_made_tensors = twin and tries == 1 and recording.uses_other_tensors(twin)
        if line is not None and not (reason or is_setting_up or twin_made_tensors):
            reason = obstacles.differing(line or start)
        self._forget(twin, last)
        self._last_recording = recording
        if is_setting_up or recording.effects.after:
            self._changing.append((recording.argument_guards.copy().function(), recording))
        if advice := not self._told_of_scan and obstacles.unrolled(recording):
            self._told_of_scan = True
            warnings.warn(advice, stacklevel=user_frame()[1])
        if recording.watcher.blind:
            self._warn(obstacles.DEBUGGER)
        elif reason:
            self._raw_lists |= recording.uses_lists()
            self._add(_Variant(self._guarded(recording.rough_guards, self._eagerly)))
            self._warn(reason)
        elif twin and agrees and not self._check:
            pinned = {x for x, i in recording.positions.items() if twin.positions.get(x) == i}
            self._add(self._replaying(Wiring(recording, pinned)))
        elif self._is_sure(recording) and not is_setting_up:
            self._add(self._replaying(Wiring(recording, ())))
        elif not is_setting_up:  # after which the next call starts afresh
            again = functools.partial(self._record_if_afforded, twin=recording, tries=tries + 1)
            self._add(_Variant(self._guarded(recording.exact_guards(), again), recording))
        return result

    def _forget(self, twin: Recording | None, last: Recording | None) -> None:
        def is_kept(x: Recording | None) -> bool:
            return x is None or not (x is twin or x.is_outdated())

        self._latest = _miss
        self._variants = [x for x in self._variants if is_kept(x.recording)]
        self._changing = [x for x in self._changing[-MAX_VARIANTS:] if x[1] is not last]

    def _first_line(self) -> str | None:
        code = getattr(self._function, "__code__", None)
        return code and f"{code.co_filename}:{code.co_firstlineno}"

    def _warn(self, reason: str) -> None:
        if self._warned in ([], [obstacles.DEBUGGER]) and reason not in self._warned:
            self._warned.append(reason)
            name = getattr(self._function, "__name__", type(self._function).__name__)
            message = f"{name} runs eagerly, because {reason}."
            warnings.warn(message, NotCompiledWarning, stacklevel=user_frame()[1])

    def _replaying(self, wiring: Wiring) -> _Variant:
        """A variant that makes its plan when it is first needed, and moves to C when that pays."""
        budget, cost = self._budget, wiring.cost
        on_numpy: Replay | None = None
        if sum(x.size for x in wiring.program.nodes) > _LARGE:
            collector.trim()

        def is_time_for_c() -> bool:
            wanted = self._backend == "c" or budget.build_pays(variant.calls + 1, cost)
            return wanted and self._backend != "numpy" and budget.affords_build(cost)

        def serve(args: tuple[Any, ...], kwargs: dict[str, Any], mode: Any) -> Any:
            nonlocal on_numpy
            if on_numpy is None or is_time_for_c():
                if variant.replays(args, kwargs, mode) is MISS:
                    return MISS
                if is_time_for_c():
                    budget.pay_for_build(cost)
                    variant.plan = self._plan(wiring.schedule)
                    variant.serve = self._latest = wiring.replay(variant.plan, self._eagerly)
                    return variant.serve(args, kwargs, mode)
                variant.plan = Plan(wiring.schedule)
                on_numpy = wiring.replay(variant.plan, self._eagerly)
                if self._backend == "numpy":
                    variant.serve = self._latest = on_numpy
                else:
                    self._unless_it_fails(build.compiler)
            result = on_numpy(args, kwargs, mode)
            variant.calls += result is not MISS
            return result

        variant = _Variant(serve, wiring.recording)
        variant.wiring = wiring
        variant.replays = wiring.require_pinned(wiring.recording.exact_guards()).function()
        return variant

    def _plan(self, schedule: Schedule) -> Plan:
        def in_c() -> Plan | None:
            try_users_expressions(schedule)
            kernels = Kernels(schedule)
            return None if self._backend == "auto" and kernels.oversized else Plan(kernels)

        return (in_c() if self._backend == "c" else self._unless_it_fails(in_c)) or Plan(schedule)

    def _unless_it_fails(self, building: Callable[[], Any]) -> Any:
        """Its result, or else None, with one warning for each compiler that fails."""
        try:
            return building()
        except build.BuildError as error:
            if (command := build.command_text()) not in _reported:
                _reported.add(command)
                message = f"Compiled functions will run on NumPy, which is slower. {error}"
                warnings.warn(message, NotCompiledWarning, stacklevel=user_frame()[1])
            return None

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Compiled, (self._function, self._backend, self._check)


def expect_calls(
    step: Compiled, calls: int, sibling: Compiled | None = None, largest_product: int = 0
) -> None:
    """Say how many calls are to come, so that "auto" can judge at once whether C pays.

    A step and its `sibling`, between whose calls it runs, give one warning between them. If
    its `largest_product` would set BLAS's threads spinning, it is compiled wherever the sibling is.
    """
    if sibling and sibling is not step:
        step._warned, step._budget.few_calls = sibling._warned, SOME_CALLS
        if largest_product >= THREADED and calls >= FEW_CALLS:
            calls = sibling._budget.last_call - sibling._budget.calls
    step._budget.last_call = step._budget.calls + calls


def start_eagerly(step: Compiled) -> None:
    """Have "auto" record the function only once it has been called many times."""
    step._budget.last_call, step._budget.few_calls = SOME_CALLS - 1, SOME_CALLS


def runs_in_c(step: Compiled) -> bool:
    return any(x.plan and x.plan.kernels for x in step._variants)


def as_our_own(step: Compiled) -> Compiled:
    """Say that the function is the library's, and that its arguments are never tensors."""
    step._is_ours = True
    return step


_all: weakref.WeakSet[Compiled] = weakref.WeakSet()


def _unlock_all() -> None:
    """A forked child has none of the threads that held the locks."""
    for step in _all:
        step._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)

_reported: set[str] = set()


@overload
def jit(step: Callable[..., Any], backend: str = ..., check: bool = ...) -> Compiled: ...
@overload
def jit(*, backend: str = ..., check: bool = ...) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(step: Callable[..., Any] | None = None, backend: str = "auto", check: bool = False) -> Any:
    """Compile a function of tensors, such as a whole training step.

    The first two calls of each kind run eagerly and are recorded; later ones are replayed.
    `backend` is "c", "numpy", "auto", which builds C once that would repay itself, or "eager",
    which compiles nothing. With `check`, every call is recorded, and a warning names the line at
    which one differs from the last.

    The function gets each array, frame or list of numbers as a tensor. Where the original would do
    something else, as in `a + a` on a list, `frame.mean()` or `array -= 1`, it does that, eagerly.
    Results, and tensors that it stores, have no graph. It runs inline inside a transform, another
    `jit` or `detect_anomaly`, and nothing is recorded at a debugger's prompt.

    A replay that raises, on an index out of range say, has changed no tensor, and a function with
    an `except` then runs eagerly. Calls 1,024, 16,384 and then every 131,072nd are recorded again
    and compared, to catch state that no guard sees.

    A float32 sum of more than 512 terms accumulates in float64 or pairwise, and a long float64 sum
    goes to NumPy's pairwise sum. A step that draws random numbers holds the random stream's lock
    while it runs.
    """
    if backend not in BACKENDS:
        raise ValueError(f"backend must be 'eager', 'auto', 'c' or 'numpy', not {backend!r}.")
    if step is None:
        return functools.partial(jit, backend=backend, check=check)
    if not callable(step):
        raise TypeError(f"jit takes a function, as in jit(step), not {step!r:.60}.")
    return Compiled(step, backend, check)
