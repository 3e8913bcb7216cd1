"""Trying a user's C expression, ONNX name or expansion against the forward that it replaces."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .checks import evaluate
from .interface.arrays import Array
from .mode import user_frame
from .op import Op
from .ops.bundles import arrays_in

_RANGES = ((-3, 3), (0, 1), (1, 10), (-50, 50))
_ENOUGH = 16  # numbers from each range, which small inputs get over several draws


def _inputs(like: Sequence[Any]) -> Iterator[list[Array]]:
    draws = np.random.default_rng(0)

    def drawn(x: Any, low: float, high: float) -> Array:
        numbers = np.asarray(draws.uniform(low, high, x.shape))
        if x.dtype.kind == "b":
            numbers = numbers > (low + high) / 2
        elif x.dtype.kind != "f":  # never 0, since C must not divide by it
            numbers = np.where(abs(numbers) < 1, 1, numbers.astype(np.int64))
        return np.asarray(numbers).astype(x.dtype)

    for low, high in _RANGES * -(-_ENOUGH // max([1, *(x.size for x in like)])):
        yield [drawn(x, low, high) for x in like]


def try_form(
    op: Op, form: str, like: Sequence[Any], args: Any, run: Callable[[list[Array]], Any]
) -> None:
    """Raise unless `run` gives what the forward does, on inputs shaped and typed as `like`."""
    compared = False
    for inputs in _inputs(like):
        try:
            outputs = arrays_in(evaluate(op, inputs, args))
        except Exception:  # they are outside its domain
            continue
        with np.errstate(all="ignore"):
            results = arrays_in(run(inputs))
        for wanted, got in zip(outputs, results, strict=True):
            if difference := _difference(wanted, got, inputs):
                raise ValueError(
                    f"{op.name}: on trial inputs its {form} gives {difference[1]} where its "
                    f"forward gives {difference[0]}. Make the two agree, or leave the {form} out."
                )
            compared |= bool(np.isfinite(wanted).any() or not wanted.size)
    if not compared:
        message = f"{op.name} took none of the trial inputs, so its {form} is used unchecked."
        warnings.warn(f"{message} Compare the results yourself.", stacklevel=user_frame()[1])


@np.errstate(all="ignore")
def _difference(wanted: Array, got: Array, inputs: Sequence[Array]) -> tuple[Any, Any] | None:
    """The first place where they part, in more than the last half of the digits."""
    if got.shape != wanted.shape:
        return wanted.shape, f"the shape {got.shape}"
    floats = [x.dtype for x in (wanted, *inputs) if x.dtype.kind == wanted.dtype.kind == "f"]
    precision = max((float(np.finfo(dtype).eps) ** 0.5 for dtype in floats), default=0)
    finite = np.isfinite(wanted)
    slack = precision and precision * np.abs(wanted[finite]).max(initial=0)
    wrong = finite & ~np.isclose(got, wanted, precision, slack)
    return (wanted[wrong][0], got[wrong][0]) if wrong.any() else None
