"""Gradients that know where they are exactly zero.

A choice such as `where` or `relu` returns a `Masked` one. Without the mask, the zero that it gives
the branch not taken would meet that branch's own slope, and 0 · ∞ is NaN. Indexing returns a
`Scattered` one. Without that, n reads of a vector would cost n vectors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops
from .interface.arrays import masked
from .tensor import Tensor


class Sparse:
    """Its parts are arrays, or tensors in a symbolic pass."""

    __slots__ = ("value",)
    value: Any
    """What the rule computed."""

    def dense(self) -> Any:
        """The whole gradient, with its zeros written out."""
        return self.value

    def plus(self, other: Any) -> Any:
        """The sum of two gradients of one tensor. It may use up `self`."""
        raise NotImplementedError

    def fitted_to(self, x: Tensor, unbroadcast: Callable[[Any, Tensor], Any]) -> Any:
        """As a gradient of x, which the op may have broadcast."""
        return self

    def carried_to(self, part: Any, node: Tensor) -> Any:
        """The `part` that a rule of the node made of this gradient, with the zeros that follow."""
        return part


class Masked(Sparse):
    """Zero where `mask` is false. The mask travels upstream through elementwise ops."""

    __slots__ = ("mask",)

    def __init__(self, value: Any, mask: Any) -> None:
        self.value, self.mask = value, mask

    def plus(self, other: Any) -> Any:
        if isinstance(other, Masked):
            return Masked(self.value + other.value, self.mask | other.mask)
        return add(self.value, other)

    def fitted_to(self, x: Tensor, unbroadcast: Callable[[Any, Tensor], Any]) -> Any:
        value, mask = unbroadcast(self.value, x), self.mask
        if mask is np.True_ or x.op is None or not x.op.elementwise:
            return value
        if value.shape != self.value.shape:  # an element counts if any of its copies does
            spread = ops.registry.compute(ops.shapes.broadcast, mask, shape=self.value.shape)
            mask = ops.shapes.sum_to(spread, x.shape) != 0
        return Masked(value, mask)

    def carried_to(self, part: Any, node: Tensor) -> Any:
        if isinstance(part, Masked):
            return only_where(self.mask & part.mask, part.value)
        if part is self.value:
            return self
        return only_where(self.mask, part) if part.shape == node.shape else part


class Scattered(Sparse):
    """Zero outside some indexed pieces, which are kept apart and then scattered all at once."""

    __slots__ = ("pieces", "rest", "shape")

    def __init__(self, value: Any, key: Any, arrays: tuple[Any, ...], shape: Any) -> None:
        self.value, self.pieces, self.shape = value, [(value, key, arrays)], shape
        self.rest: Any = None  # the sum of all else that was added

    def plus(self, other: Any) -> Any:
        if isinstance(other, Scattered):
            self.pieces += other.pieces
            other = other.rest
        if other is not None:
            self.rest = dense(other) if self.rest is None else self.rest + dense(other)
        return self

    def dense(self) -> Any:
        if pieces := self.pieces:
            self.pieces = []
            self.plus(ops.indexing.assemble(pieces, self.shape))
        return self.rest


def only_where(mask: Any, g: Any) -> Masked:
    """g where the mask is true, and exactly 0 elsewhere, even if g is NaN there."""
    return Masked(masked(g, mask), mask)


def add(a: Any, b: Any) -> Any:
    """a + b, for two gradients of one tensor."""
    return a.plus(b) if isinstance(a, Sparse) else b.plus(a) if isinstance(b, Sparse) else a + b


def dense(g: Any) -> Any:
    """The gradient as a plain array or tensor."""
    return g.dense() if isinstance(g, Sparse) else g
