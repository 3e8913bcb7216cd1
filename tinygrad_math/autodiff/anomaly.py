"""The checks that `detect_anomaly` turns on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .mode import user_line
from .tensor import Tensor

if TYPE_CHECKING:
    from .op import Op


def check_forward(op: Op, inputs: Sequence[Tensor], out: Tensor) -> None:
    """Raise if the op made a NaN or an infinity, rather than passed one on."""
    values = [x._data for x in inputs]
    if found := _first_made(out._data, values, values, op.elementwise):
        raise FloatingPointError(f"{op.name} made {found}, at {out._line}")


def check_backward(node: Tensor, position: int, incoming: Any, gradient: Any) -> None:
    """Raise if the rule for one input of `node` made a NaN or an infinity."""
    assert node.op is not None
    incoming, gradient = (x._data if isinstance(x, Tensor) else x for x in (incoming, gradient))
    values = [x._data for x in node.inputs]
    aligned = node.op.elementwise and np.shape(gradient) == node.shape
    if found := _first_made(gradient, [incoming], values, aligned):
        raise FloatingPointError(
            f"The gradient of {node.op.name} with respect to its input {position} made {found}, "
            f"at {getattr(node, '_line', None) or user_line()}"
        )


def _first_made(
    result: Any, sources: Sequence[Any], inputs: Sequence[Any], aligned: bool
) -> str | None:
    """Describe the first NaN that no source had, or else the first infinity from finite sources."""
    if np.isfinite(result).all():
        return None
    nan, infinite = np.isnan(result), np.isinf(result)
    for source in sources:
        had_nan, finite = np.isnan(source), np.isfinite(source)
        nan = nan & ~(had_nan if aligned else had_nan.any())
        infinite = infinite & (finite if aligned else finite.all())
    made = nan | infinite
    if not made.any():
        return None
    at = tuple(int(i) for i in np.unravel_index(np.argmax(made), made.shape))
    shown = [
        np.array2string(np.asarray(x), separator=", ", threshold=8, edgeitems=2)
        for x in ([np.broadcast_to(x, made.shape)[at] for x in inputs] if aligned else inputs[:8])
    ]
    element = f" in element {list(at)}" if at else ""
    return f"{np.asarray(result)[at]}{element} from the input(s) {', '.join(shown)}"
