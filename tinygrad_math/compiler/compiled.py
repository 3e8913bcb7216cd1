"""`jit` itself: decides for each call whether to record it, replay it or run it eagerly."""

from __future__ import annotations

import functools
import sys
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any, overload

from ..autodiff.internal import MODE, same, user_frame
from .backends.c import build
from .backends.c.kernels import Kernels
from .guards.arguments import Arguments
from .guards.source import MISS, Guards
from .guards.watch import Change, Watcher
from .plan import Plan, try_users_expressions
from .recording import Recording, released
from .replay import Replay, Wiring
from .schedule import Schedule

MAX_VARIANTS = 32
"""Per function. The one that has gone unused longest makes room."""

BUILD_COST = 600_000
"""What building C takes, in NumPy calls on small arrays."""

FEW_CALLS = 20
"""Recording costs as much as some tens of eager calls, so a function expecting fewer is spared."""


class NotCompiledWarning(UserWarning):
    """A function given to `jit` runs more slowly than it could. Its results are still right."""


class _Variant:
    """A way to serve the calls that meet some guards: `serve` returns MISS for all others."""

    def __init__(self, serve: Callable[..., Any], recording: Recording | None = None) -> None:
        self.serve: Replay = serve
        self.recording = recording
        self.calls = 0


def _miss(*_: Any) -> Any:
    return MISS


class Compiled:
    """A function under `jit`. Calls from several threads take turns."""

    def __init__(self, function: Callable[..., Any], backend: str, check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._backend, self._check = function, backend, check
        self._lock = threading.RLock()
        self._variants: list[_Variant] = []  # the latest used first
        self._latest: Replay = _miss
        self._calls = 0
        self._last_call = 0  # the value of `_calls` at the last one, if that is known
        self._fruitless = 0  # calls in a row that no variant could serve
        self._changing: list[tuple[Replay, list[Change]]] = []  # by the calls' arguments
        self._watcher: Watcher | None = None
        self._warned: set[str] = set()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        mode = MODE.get()
        if mode.transform or mode.observers:
            return Arguments(args, kwargs).call(self._function, recording=False)
        with self._lock:
            self._calls += 1
            result = self._latest(args, kwargs, mode.grad)
            return self._dispatch(args, kwargs, mode.grad) if result is MISS else result

    @property
    def source(self) -> str | None:
        """The C for the latest call. It is None before any, or if that call needs no C."""
        recording = self._variants[0].recording if self._variants else None
        if recording is None or self._backend == "numpy":
            return None
        return Kernels(Wiring(recording, ()).schedule).source

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any], grad: bool) -> Any:
        if self._backend == "auto" and self._calls <= self._last_call < FEW_CALLS:
            return self._eagerly(args, kwargs)
        for variant in list(self._variants):
            if (result := variant.serve(args, kwargs, grad)) is not MISS:
                self._promote(variant)
                return result
        self._fruitless += 1
        if self._fruitless > 2 * MAX_VARIANTS:
            if not self._warned:
                self._warn(self._why_never_twice())
            if self._fruitless % 64:  # recording is slow, so only try now and then
                return self._eagerly(args, kwargs)
        return self._record(args, kwargs, grad, None, 0)

    def _why_never_twice(self) -> str:
        changes = self._watcher.changes() if self._watcher else []
        what = f"value of {changes[0].name!r}" if changes else "shapes, ints, strings and objects"
        return (
            f"it never runs twice with the same {what}. Pass what changes as a float, an array or "
            "a tensor, and keep logs and counts outside the modules that it runs"
        )

    def _promote(self, variant: _Variant) -> None:
        if variant in self._variants:
            self._variants.remove(variant)
            self._variants.insert(0, variant)
            self._latest, self._fruitless = variant.serve, 0

    def _add(self, variant: _Variant) -> None:
        self._variants = [variant, *self._variants[: MAX_VARIANTS - 1]]

    def _eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any], *_: Any) -> Any:
        return released(Arguments(args, kwargs).call(self._function, recording=False))

    def _guarded(self, guards: Guards, serve: Callable[..., Any]) -> Replay:
        guards = guards.copy()
        return guards.function([f"return {guards.name(serve)}(args, kwargs, grad)"])  # type: ignore[no-any-return]

    def _record(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        grad: bool,
        earlier: Recording | None,
        tries: int,
    ) -> Any:
        """Run the function under a tape, and add the variant that will serve such calls next."""
        if self._backend == "c":
            build.compiler()
        recording = Recording(Arguments(args, kwargs), grad)
        alike = [x for x in self._changing if x[0](args, kwargs, grad) is not MISS]
        result, watcher = recording.run(self._function)
        self._latest, self._watcher = _miss, watcher
        self._changing = [
            x for x in self._changing[-MAX_VARIANTS:] if not alike or x is not alike[0]
        ]
        self._variants = [x for x in self._variants if not earlier or x.recording is not earlier]
        if recording.arguments.changed:
            what = f"it changes a list or dict that it is given{self._at(None)}"
            self._give_up(recording.argument_guards, f"{what}. Return the new values instead")
        elif recording.changes:  # once, it is setting something up; call after call, it is counting
            self._changing.append((recording.argument_guards.copy().function(), recording.changes))
            if alike and (name := _counter(alike[0][1], recording.changes)):
                what = f"it changes {name!r} on every call{self._at(watcher.line_of(name))}"
                remedy = "Keep that state in one tensor, and assign to its .data"
                reason = self._obstacle(recording, watcher, None, 0) or f"{what}. {remedy}"
                self._give_up(recording.argument_guards, reason)
        elif obstacle := self._obstacle(recording, watcher, earlier, tries):
            self._give_up(recording.exact_guards(), obstacle)
        elif earlier and recording.difference(earlier) is None and not self._check:
            pinned = {x for x in recording.positions if x in earlier.positions}
            self._add(self._replaying(Wiring(recording, pinned)))
        else:
            again = functools.partial(self._record, earlier=recording, tries=tries + 1)
            self._add(_Variant(self._guarded(recording.exact_guards(), again), recording))
        return result

    def _obstacle(
        self, recording: Recording, watcher: Watcher, earlier: Recording | None, tries: int
    ) -> str | None:
        if recording.program.escapes:
            return (
                f"Python sees a tensor's value ({recording.program.escapes[0]}). Use tm.where for "
                "a branch or a mask, and return the values that you want to read"
            )
        if name := watcher.drew_from:
            where = self._at(watcher.line_of(name))
            return f"it uses {name}{where}. Seed outside it, and pass in what it draws"
        if earlier is None or (line := recording.difference(earlier)) is None:
            return None
        if tries == 1 and recording.uses_other_tensors(earlier):  # the first run made them
            return None
        return (
            f"two calls with the same arguments and state did different things{self._at(line)}. "
            "Pass what changes as an argument, and return only tensors and plain values, in "
            "tuples, lists or dicts"
        )

    def _at(self, line: str | None) -> str:
        if not line and (code := getattr(self._function, "__code__", None)):
            line = f"{code.co_filename}:{code.co_firstlineno}"
        return f" at {line}" if line else ""

    def _give_up(self, guards: Guards, reason: str) -> None:
        self._add(_Variant(self._guarded(guards, self._eagerly)))
        self._warn(reason)

    def _warn(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            name = getattr(self._function, "__name__", type(self._function).__name__)
            message = f"{name} runs eagerly, because {reason}."
            warnings.warn(message, NotCompiledWarning, stacklevel=user_frame()[1])

    def _replaying(self, wiring: Wiring) -> _Variant:
        """A variant that makes its plan when it is first needed, and moves to C when that pays."""
        matches = wiring.require_pinned(wiring.recording.exact_guards()).function()
        cost = sum(1 + node.size / 2000 for node in wiring.program.nodes if node.op)
        on_numpy: Replay | None = None

        def serve(args: tuple[Any, ...], kwargs: dict[str, Any], grad: bool) -> Any:
            nonlocal on_numpy
            if on_numpy is None or self._pays(variant.calls + 1, cost):
                if matches(args, kwargs, grad) is MISS:
                    return MISS
                if self._backend != "auto" or self._pays(variant.calls + 1, cost):
                    variant.serve = self._latest = wiring.replay(self._plan(wiring.schedule))
                    return variant.serve(args, kwargs, grad)
                _without_compiler(build.compiler)
                on_numpy = wiring.replay(Plan(wiring.schedule))
            result = on_numpy(args, kwargs, grad)
            variant.calls += result is not MISS
            return result

        variant = _Variant(serve, wiring.recording)
        return variant

    def _pays(self, calls: int, cost: float) -> bool:
        """Whether a variant's calls to come would cost more on NumPy than building it does."""
        to_come = self._last_call - self._calls if self._calls <= self._last_call else 10 * calls
        return to_come * cost >= BUILD_COST

    def _plan(self, schedule: Schedule) -> Plan:
        def in_c() -> Plan | None:
            try_users_expressions(schedule)
            kernels = Kernels(schedule)
            return None if self._backend == "auto" and kernels.oversized else Plan(kernels)

        plan = (
            in_c() if self._backend == "c" else self._backend == "auto" and _without_compiler(in_c)
        )
        return plan or Plan(schedule)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Compiled, (self._function, self._backend, self._check)


def expect_calls(step: Compiled, calls: int) -> None:
    """Say how many calls are to come, so that "auto" can judge at once whether C pays."""
    step._last_call = step._calls + calls


def _counter(previous: list[Change], changes: list[Change]) -> str | None:
    """The name of something that this call went on changing from where the last one left it."""
    for a in previous:
        for b in changes:
            if a.name == b.name and same(a.after, b.before):
                return a.name
    return None


_reported: set[str] = set()


def _without_compiler(attempt: Callable[[], Any]) -> Any:
    """The attempt's result, or else None, with one warning for each compiler that fails."""
    try:
        return attempt()
    except build.BuildError as error:
        if (command := build.command_text()) not in _reported:
            _reported.add(command)
            message = f"Compiled functions will run on NumPy, which is slower. {error}"
            warnings.warn(message, NotCompiledWarning, stacklevel=user_frame()[1])
        return None


@overload
def jit(step: Callable[..., Any], backend: str = ..., check: bool = ...) -> Compiled: ...
@overload
def jit(*, backend: str = ..., check: bool = ...) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(step: Callable[..., Any] | None = None, backend: str = "auto", check: bool = False) -> Any:
    """Compile a function of tensors, such as a whole training step.

    The first two calls of each kind run eagerly and are recorded; later ones are replayed.
    `backend` is "c", "numpy", or "auto", which builds C once that would repay itself. With `check`,
    every call is recorded, and a warning names the line at which one differs from the last.
    """
    if backend not in ("auto", "c", "numpy"):
        raise ValueError(f"backend must be 'auto', 'c' or 'numpy', not {backend!r}.")
    if step is None:
        return functools.partial(jit, backend=backend, check=check)
    if not callable(step):
        raise TypeError(f"jit takes a function, as in jit(step), not {step!r:.60}.")
    return Compiled(step, backend, check)
