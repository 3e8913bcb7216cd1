"""The NumPy writer: one call for each step of an unfused schedule, on the plan's memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...autodiff.interface.arrays import accumulator
from ...autodiff.internal import Array, evaluate, using
from ...autodiff.ops import elementwise, reductions
from ...autodiff.program import type_of
from ..schedule import Loop, Step
from ..values import Value, View


def numpy_call(step: Step, array: Callable[[View], Array]) -> Callable[[], Any]:
    """A function that runs the step. `array` gives the memory behind a view."""
    [value] = step.members if isinstance(step, Loop) else [step]
    op, args, views = value.op, value.args, value.inputs
    assert op is not None
    out = array(
        step.stores[value] if value.kind == "map" and isinstance(step, Loop) else value.whole()
    )
    if not op.built_in:
        return partial(_run_users_op, value, list(map(array, views)), out)
    if value.kind == "map":  # NumPy is quickest when a scalar comes as one
        views = tuple(x if any(x.strides) else x._replace(shape=(), strides=()) for x in views)
    inputs, forward = list(map(array, views)), op.forward
    if op.numpy_ufunc and not (op is elementwise.square and out.dtype == bool):
        return partial(op.numpy_ufunc, *inputs, out=out)
    if op is reductions.total and not accumulator(inputs[0], args["axis"]):
        return partial(np.add.reduce, *inputs, out=out, **args)
    if op is elementwise.cast:
        return partial(np.copyto, out, inputs[0], "unsafe")

    def call() -> None:
        out[...] = forward(*inputs, **args)

    return call


def _run_users_op(value: Value, inputs: list[Array], out: Array) -> None:
    assert value.op is not None
    with using(transform=True):  # a compiled function that it calls runs inline
        result = evaluate(value.op, [x.copy() for x in inputs], value.args)  # it may keep them
    if (result.shape, result.dtype) != (out.shape, out.dtype):
        raise ValueError(
            f"{value.op.name} gave {_kind(result)}, but {_kind(out)} when it was recorded. Under "
            "jit, the shape and dtype of an op's result must not depend on values. Call this op "
            "outside the compiled function."
        )
    out[...] = result


def _kind(x: Array) -> str:
    return type_of(x.shape, x.dtype) if x.dtype.names else f"{x.dtype} of shape {x.shape}"
