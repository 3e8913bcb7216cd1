"""A schedule with its memory, ready to run: stretches of C, with NumPy calls between them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autodiff.arrays import Array
from ..autodiff.mode import using
from ..autodiff.trace import Node
from .fuse import Loop, Schedule, Step
from .memory import allocate
from .native import Kernels, Segment
from .simplify import Job
from .values import Value, View

_UFUNCS = {
    name: getattr(np, name)
    for name in """add subtract multiply divide negative square sqrt abs sign power exp expm1 log
    log1p sin cos tan arctan sinh cosh tanh less less_equal greater greater_equal equal not_equal
    isnan isfinite maximum minimum matmul""".split()  # noqa: SIM905
}
"""Built-in ops that NumPy can compute straight into the plan's memory."""


class Plan:
    """Runs a job, on the kernels given or else wholly on NumPy."""

    def __init__(self, job: Job, kernels: Kernels | None = None) -> None:
        self.schedule = kernels.schedule if kernels else Schedule(job, native=False, fuse=False)
        self.memory = allocate(self.schedule, {self.schedule.sources[x] for x in job.state})
        self.parts: list[Segment | Step] = []
        self.segments: list[Segment] = []
        self.calls: list[Callable[[], Any]] = []
        for in_c, steps in itertools.groupby(
            self.schedule.steps, lambda x: kernels and x in kernels
        ):
            if kernels and in_c:
                self.segments.append(Segment(kernels, list(steps), self._fail))
                self.parts.append(self.segments[-1])
            else:
                self.parts += steps
        for value, array in self.memory.items():
            for segment in self.segments:
                segment.bind(value, array)
        only_c = len(self.parts) == len(self.segments) == 1
        self.run: Callable[[], None] = self.segments[0].run if only_c else self._run_parts

    def input(self, node: Node) -> Array:
        return self.memory[self.schedule.sources[node]]

    def output(self, node: Node) -> Array:
        return self.memory[self.schedule.outputs[node]].reshape(node.shape)

    def bind(self, node: Node, array: Array) -> None:
        """Use a C-ordered array as the memory of one of the job's `state`."""
        value = self.schedule.sources[node]
        self.memory[value], self.calls = array, []
        for segment in self.segments:
            segment.bind(value, array)

    def _run_parts(self) -> None:
        if not self.calls:
            self.calls = [x.run if isinstance(x, Segment) else self._call(x) for x in self.parts]
        with np.errstate(all="ignore"):
            for call in self.calls:
                call()

    def _fail(self, check: Value) -> None:
        self._call(check)()

    def _array(self, view: View) -> Array:
        return view.on(self.memory[self.schedule.homes.get(view.base, view.base)])

    def _call(self, step: Step) -> Callable[[], Any]:
        value = step.members[0] if isinstance(step, Loop) else step
        op, args, views = value.op, value.args, value.inputs
        assert op is not None
        if value.kind == "map":  # NumPy is quickest when a scalar comes as one
            views = tuple(x if any(x.strides) else x._replace(shape=(), strides=()) for x in views)
        inputs, out = [self._array(x) for x in views], self._array(value.whole())
        if not op._built_in:
            return functools.partial(_run_users_op, value, inputs, out)
        if op.name in _UFUNCS and (out.dtype.kind == "f" or op.name != "square"):
            return functools.partial(_UFUNCS[op.name], *inputs, out=out)
        if op.name == "sum" and out.dtype != np.float16:
            return functools.partial(np.add.reduce, *inputs, out=out, **args)
        forward = op.forward

        def call() -> None:
            out[...] = forward(*inputs, **args)

        return call


def _run_users_op(value: Value, inputs: list[Array], out: Array) -> None:
    assert value.op is not None
    with using(transform=True):  # a compiled function that it calls runs inline
        result = value.op._evaluate([x.copy() for x in inputs], value.args)  # it may keep them
    if (result.shape, result.dtype) != (out.shape, out.dtype):
        raise ValueError(
            f"{value.op.name} gave {result.dtype} of shape {result.shape}, but {out.dtype} of "
            f"shape {out.shape} when it was recorded. Under jit, the shape and dtype of an op's "
            "result must not depend on values. Call this op outside the compiled function."
        )
    out[...] = result
