"""A recording runs its function eagerly. So that a long loop does not make it slow, that runs in C.

The kernels are the ones that the replay will need, so they are built only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autodiff.ops import bundles
from ..autodiff.program import Node, Program
from ..autodiff.transforms.loop import Form, loop
from .backends.c import build
from .backends.c.kernels import Kernels
from .plan import Plan, try_users_expressions
from .schedule import schedule

_KEPT = 1 << 20
"""The most bytes in a plan that is kept for the same loop's next run."""


class LongLoops:
    """Computes what the loop op's forward would, or returns None if there is no compiler."""

    def __init__(self) -> None:
        self.plans: dict[Program, tuple[Program, Plan]] = {}

    def __call__(self, body: Program, form: Form, *inputs: Any) -> list[Any] | None:
        if body not in self.plans:
            steps = schedule(program := _alone(body, form, inputs), ())
            try:
                try_users_expressions(steps)
                self.plans[body] = program, Plan(Kernels(steps))
            except build.BuildError:
                return None
        program, plan = self.plans[body]
        for node, array in zip(program.arguments, inputs, strict=True):
            plan.memory[plan.schedule.sources[node]][...] = array
        plan.run()
        outputs = [plan.memory[plan.schedule.outputs[x]].reshape(x.shape) for x in program.result]
        if plan.size > _KEPT:
            self.plans.pop(body)[1].release()
        return outputs


def _alone(body: Program, form: Form, inputs: Sequence[Any]) -> Program:
    """The program that is just the loop."""
    types: list[Any] = [((), np.dtype(np.int64))]
    types += [(x.shape, x.dtype) for x in body.result[: form.carries]]
    types += [((form.length, *x.shape), x.dtype) for x in body.result[form.carries :]]
    record = np.dtype(
        [(str(i), dtype, shape) for i, (shape, dtype) in enumerate(types)], align=True
    )
    sources = tuple(Node(x.shape, x.dtype, None, (), {}, "", None) for x in inputs)
    node = Node((), record, loop, sources, {"body": body, "form": form}, "", None)
    outputs = [
        Node(shape, dtype, bundles.output, (node,), {"index": i}, "", None)
        for i, (shape, dtype) in enumerate(types)
    ]
    return Program([*sources, node, *outputs], sources, tuple(outputs), [], [])
