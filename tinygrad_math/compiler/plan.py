"""A schedule with its memory, ready to run: stretches of C, with NumPy calls between them."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from ..autodiff import Op
from ..autodiff.internal import Array, try_form
from ..autodiff.program import Node, Program
from . import repeat
from .backends.c import build
from .backends.c.kernels import Kernels, Segment
from .backends.numpy import numpy_call
from .memory import aligned, carved, constants, in_lines, lay_out
from .schedule import Loop, Schedule, Step, all_steps, schedule
from .values import Value, View

_SMALL = 20_000


class Plan:
    """Runs a schedule: in C the steps that have kernels, and the rest on NumPy."""

    def __init__(self, steps: Schedule | Kernels, *, is_body: bool = False) -> None:
        self.kernels = kernels = steps if isinstance(steps, Kernels) else None
        self.schedule = steps.schedule if isinstance(steps, Kernels) else steps.unfused()
        loops = [x for x in self.schedule.steps if isinstance(x, Value) and x.body]
        self.bodies = {
            x: Plan(kernels.bodies[x] if kernels else x.body.schedule, is_body=True) for x in loops
        }
        self.size: int  # of its arena
        self.offsets, self.size = lay_out(
            self.schedule, lambda x: self.bodies[x].size if x.body else in_lines(x)
        )
        self.parts: list[Segment | Step] = []
        self.calls: list[Callable[[], Any]] = []
        self.bound: set[Value] = set()
        self.copied: dict[Value, tuple[Array, bool]] = {}
        if not is_body:
            self._move_into(aligned((self.size,), np.dtype(np.uint8)))

    def _move_into(self, arena: Array) -> None:
        """Take up memory. A loop's body gets a part of it, which is free before and after."""
        kernels, self.memory = self.kernels, constants(self.schedule)
        _ = kernels and kernels.libraries  # the bodies' too, so that all are built side by side
        self.memory |= carved(arena, {x: at for x, at in self.offsets.items() if not x.body})
        for step, plan in self.bodies.items():
            plan._move_into(arena[self.offsets[step] :])
        for in_c, group in itertools.groupby(self.schedule.steps, (kernels or ()).__contains__):
            run = list(group)
            self.parts += (
                [Segment(kernels, run, self._arguments, self._fail)] if kernels and in_c else run
            )
        self.segments = [part for part in self.parts if isinstance(part, Segment)]
        for value, array in list(self.memory.items()):
            self._use(value, array)
        only_c = len(self.parts) == len(self.segments) == 1
        self.run: Callable[[], Any] = self.segments[0].run if only_c else self._run_parts

    def _arguments(self, step: Any) -> list[Any]:
        assert self.kernels
        if step in self.bodies:
            return repeat.in_c(step, self.bodies[step], self.kernels.pointer)
        return self.kernels.instructions[step].arguments

    def bind(self, value: Value, array: Array, written: bool) -> None:
        """Use a C-ordered array as the memory of a value, as the resident state needs.

        NumPy calls are slow to make again, so a small array that is replaced is copied instead.
        """
        if value in self.bound and len(self.parts) > len(self.segments) and array.size <= _SMALL:
            if value not in self.copied:
                self._use(value, np.empty_like(array))
            self.copied[value] = array, written
        else:
            self._use(value, array)
            self.bound.add(value)

    def _use(self, value: Value, array: Array) -> None:
        self.memory[value], self.calls = array, []
        for segment in self.segments:
            segment.bind(value, array)
        for step, plan in self.bodies.items():
            for inner, view in step.body.constants:
                if self.schedule.home(view.base) is value:
                    plan._use(inner, view.on(array))

    def release(self) -> None:
        """Give up its memory now. Its parts refer to each other, so it would wait for gc."""
        for plan in self.bodies.values():
            plan.release()
        vars(self).clear()

    def state(self, value: Value) -> Array:
        """The array that holds a resident value between runs."""
        return self.copied[value][0] if value in self.copied else self.memory[value]

    def timed(self) -> list[tuple[list[Step], float, bool]]:
        """Run once. Gives each step after the loops around it, its seconds, and if it is in C."""
        seconds = Counter[Step]()
        with ExitStack() as stack:
            self._time_into(seconds, stack)
            self._run_parts()
        return list(self._own_times(seconds, []))

    def _time_into(self, seconds: Any, stack: ExitStack) -> None:
        def timed_call(step: Step, call: Callable[[], Any]) -> None:
            start = time.perf_counter()
            call()
            seconds[step] += time.perf_counter() - start

        def collect(segment: Segment, times: Array) -> None:
            seconds.update(dict(zip(segment.steps, times / 1e9, strict=True)))

        for segment in self.segments:
            stack.callback(collect, segment, stack.enter_context(segment.timing()))
        stack.callback(setattr, self, "calls", [])
        self.calls = [
            x.run if isinstance(x, Segment) else partial(timed_call, x, self._in_python(x))
            for x in self.parts
        ]
        for plan in self.bodies.values():
            plan._time_into(seconds, stack)

    def _own_times(self, seconds: Any, loops: list[Step]) -> Iterator[Any]:
        for step in self.schedule.steps:
            inside = 0
            if plan := self.bodies.get(step):  # type: ignore[arg-type]
                inside = sum(seconds[x] for x in plan.schedule.steps)
                yield from plan._own_times(seconds, [*loops, step])
            yield [*loops, step], max(seconds[step] - inside, 0), step in (self.kernels or ())

    def _run_parts(self) -> None:
        if not self.calls:
            self.calls = [
                x.run if isinstance(x, Segment) else self._in_python(x) for x in self.parts
            ]
        for value, (array, _) in self.copied.items():
            self.memory[value][...] = array
        with np.errstate(all="ignore"):
            for call in self.calls:
                call()
        for value, (array, written) in self.copied.items():
            if written:
                array[...] = self.memory[value]

    def _in_python(self, step: Any) -> Callable[[], Any]:
        if step in self.bodies:
            return repeat.in_python(step, self.bodies[step], self._array)
        return numpy_call(step, self._array)

    def _fail(self, step: Step) -> None:
        """C only says which step failed. Run from Python, it raises with the reason."""
        self._in_python(step)()

    def _array(self, view: View) -> Array:
        return view.on(self.memory[self.schedule.home(view.base)])


def try_users_expressions(steps: Schedule) -> None:
    """Build each C expression that a user wrote on its own, and compare it with its forward."""
    maps = [x for step in all_steps(steps) if isinstance(step, Loop) for x in step.members]
    users = [(x.op, x) for x in maps if x.op and not x.op.built_in]
    distinct = {(op, repr(x.args), *(v.dtype for v in x.inputs)): (op, x) for op, x in users}
    for op, value in distinct.values():
        build.compiler()  # if this raises, the expression is not to blame
        _try_expression(op, [np.ones(200, x.dtype) for x in value.inputs], value)


def _try_expression(op: Op, like: list[Array], value: Value) -> None:
    sources = [Node(x.shape, x.dtype, None, (), {}, "", None) for x in like]
    result = Node(like[0].shape, value.dtype, op, tuple(sources), value.args, "", None)
    try:
        plan = Plan(Kernels(schedule(Program([*sources, result], (), result, [], []), ())))
    except (build.BuildError, LookupError, ValueError) as error:
        cause = getattr(error, "cause", error)
        raise ValueError(
            f"{op.name}: c={op.c_expression!r} does not build ({cause}). Correct it."
        ) from None

    def run(inputs: list[Array]) -> Array:
        for node, array in zip(sources, inputs, strict=True):
            plan.memory[plan.schedule.sources[node]][...] = array
        plan.run()
        return plan.memory[plan.schedule.outputs[result]]

    try_form(op, "C expression", like, value.args, run)
