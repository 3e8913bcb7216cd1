"""A schedule with its memory, ready to run: stretches of C, with NumPy calls between them."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autodiff import Op
from ..autodiff.internal import Array, try_form
from ..autodiff.program import Node, Program
from .backends.c import build
from .backends.c.kernels import Kernels, Segment
from .backends.numpy import numpy_call
from .memory import allocate
from .schedule import Loop, Schedule, Step, schedule
from .values import Value, View


class Plan:
    """Runs a schedule: in C the steps that have kernels, and the rest on NumPy."""

    def __init__(self, steps: Schedule | Kernels) -> None:
        kernels = steps if isinstance(steps, Kernels) else None
        self.schedule = steps.schedule if isinstance(steps, Kernels) else steps.unfused()
        self.memory = allocate(self.schedule)
        self.parts: list[Segment | Step] = []
        for in_c, group in itertools.groupby(self.schedule.steps, (kernels or ()).__contains__):
            run = list(group)
            self.parts += [Segment(kernels, run, self._fail)] if kernels and in_c else run
        self.segments = [part for part in self.parts if isinstance(part, Segment)]
        self.calls: list[Callable[[], Any]] = []
        for value, array in list(self.memory.items()):
            self.bind(value, array)
        only_c = len(self.parts) == len(self.segments) == 1
        self.run: Callable[[], None] = self.segments[0].run if only_c else self._run_parts

    def bind(self, value: Value, array: Array) -> None:
        """Use a C-ordered array as the memory of a value, as the resident state needs."""
        self.memory[value], self.calls = array, []
        for segment in self.segments:
            segment.bind(value, array)

    def _run_parts(self) -> None:
        if not self.calls:
            self.calls = [
                x.run if isinstance(x, Segment) else numpy_call(x, self._array) for x in self.parts
            ]
        with np.errstate(all="ignore"):
            for call in self.calls:
                call()

    def _fail(self, check: Value) -> None:
        numpy_call(check, self._array)()

    def _array(self, view: View) -> Array:
        return view.on(self.memory[self.schedule.home(view.base)])


def try_users_expressions(steps: Schedule) -> None:
    """Build each C expression that a user wrote on its own, and compare it with its forward."""
    maps = [x for step in steps.steps if isinstance(step, Loop) for x in step.members]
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
