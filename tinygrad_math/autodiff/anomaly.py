"""The checks that `detect_anomaly` turns on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


class Blame:
    """Follows each NaN or infinity of a backward pass from the rule that made it.

    A choice further upstream may yet discard it, so only those that reach a result are raised.
    """

    def __init__(self) -> None:
        self.reasons: dict[Tensor, str] = {}

    def passing(self, node: Tensor, position: int, incoming: Any, part: Any) -> None:
        """The rule for one input of `node` turned the `incoming` gradient into `part`."""
        assert node.op is not None
        x, part = node.inputs[position], _bare(part)
        if x in self.reasons or np.isfinite(part).all():
            return
        values = [operand._data for operand in node.inputs]
        aligned = node.op.elementwise and part.shape == node.shape
        if node in self.reasons:
            self.reasons[x] = self.reasons[node]
        elif found := _first_made(part, [_bare(incoming)], values, aligned):
            self.reasons[x] = (
                f"The gradient of {node.op.name} with respect to its input {position} made "
                f"{found}, at {_line(node)}"
            )

    def adding(self, x: Tensor, parts: Sequence[Any], total: Any) -> None:
        """Several gradients of x were added up."""
        values = [_bare(part) for part in parts]
        if x not in self.reasons and (found := _first_made(_bare(total), values, values, False)):
            what = f"the result of {x.op.name}" if x.op else f"a leaf of shape {x.shape}"
            self.reasons[x] = f"Adding the gradients of {what} made {found}, at {_line(x)}"

    def check(self, results: Iterable[Tensor]) -> None:
        """Raise if the gradient of one of these tensors is not finite, by the pass's own doing."""
        for x in sorted(self.reasons.keys() & results, key=lambda x: x._stamp):
            raise FloatingPointError(self.reasons[x])


def _bare(x: Any) -> Any:
    return x._data if isinstance(x, Tensor) else x


def _line(node: Tensor) -> str:
    return getattr(node, "_line", None) or user_line()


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
