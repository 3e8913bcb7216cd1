"""`detect_anomaly`: an observer that finds where a NaN or an infinity is made."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .mode import Observer, observing, user_line
from .op import Op
from .ops.bundles import arrays_in
from .sparse import Sparse, dense
from .tensor import Tensor


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise FloatingPointError at the first NaN or infinity made in either pass of a block.

    It is silent about those that an op only passes on, and about gradients that a choice discards.
    The forward pass cannot know what will be discarded, so it raises at `log(0)` inside a `where`.
    """
    with observing(_Detector()):
        yield


class _Detector(Observer):
    """In the forward pass it raises at once. In the backward pass a choice further upstream may
    yet discard a NaN, so each is followed from where it was made, and raised if it is in a result.
    """

    def differentiating(self) -> None:
        self.reasons: dict[Tensor, str] = {}
        self.parts: dict[Tensor, list[Any]] = {}  # the two worst of each unfinished sum

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        out._line, values = user_line(), arrays_in(inputs)
        for result in arrays_in(out):
            if found := _first_made(result, values, values, op.elementwise):
                raise FloatingPointError(f"{op.name} made {found}, at {out._line}")

    def passed(self, node: Tensor, position: int, g: Any, part: Any) -> None:
        assert node.op is not None
        self._check_sum(node, g := dense(g))
        x = node.inputs[position]
        [part] = arrays_in(part.value if isinstance(part, Sparse) else part)
        self.parts[x] = sorted([*self.parts.get(x, ()), part], key=_soundness)[:2]
        if x in self.reasons or np.isfinite(part).all():
            return
        aligned = node.op.elementwise and part.shape == node.shape
        if node in self.reasons:
            self.reasons[x] = self.reasons[node]
        elif found := _first_made(part, arrays_in(g), arrays_in(node.inputs), aligned):
            self.reasons[x] = (
                f"The gradient of {node.op.name} with respect to its input {position} made "
                f"{found}, at {_line(node)}"
            )

    def _check_sum(self, x: Tensor, g: Any) -> None:
        parts = self.parts.pop(x, [])
        for total in arrays_in(g) if parts else ():
            if x not in self.reasons and (found := _first_made(total, parts, parts, False)):
                what = f"the result of {x.op.name}" if x.op else f"a leaf of shape {x.shape}"
                self.reasons[x] = f"Adding the gradients of {what} made {found}, at {_line(x)}"

    def differentiated(self, found: Mapping[Tensor, Any]) -> None:
        for x, g in found.items():
            self._check_sum(x, g)
        reasons = self.reasons
        self.differentiating()  # lets go of this pass's tensors
        for x in sorted(reasons.keys() & found.keys(), key=lambda x: x._stamp):
            raise FloatingPointError(reasons[x])


def _soundness(part: Any) -> tuple[bool, bool]:
    return not np.isnan(part).any(), bool(np.isfinite(part).all())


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
