"""Gradients that know where they are exactly zero.

A choice such as `where` or `relu` returns a `Masked` one. Without the mask, the zero that it gives
the branch not taken would meet that branch's own slope, and 0 · ∞ is NaN. Indexing returns a
`Scattered` one. Without that, n reads of a vector would cost n vectors.

A mask is a boolean array or tensor that broadcasts to the gradient's shape, and is true for the
elements that are used. usage.py carries masks from an op's result to its inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from . import ops
from .interface.arrays import Shape, masked
from .mode import MODE
from .tensor import Tensor

Mask: TypeAlias = Any
ALL, NONE = np.True_, np.False_


class Sparse:
    """Its parts are arrays, or tensors in a symbolic pass."""

    __slots__ = ("value",)
    value: Any
    """What the rule computed."""

    def dense(self) -> Any:
        """The whole gradient, with its zeros written out."""
        return self.value

    def masks(self) -> tuple[Mask, Mask]:
        """The `mask` and the `firm` mask that it would have as a `Masked` gradient."""
        raise NotImplementedError

    def plus(self, other: Any) -> Any:
        """The sum of two gradients of one tensor. It may use up either."""
        raise NotImplementedError

    def within(self, mask: Mask, firm: Mask) -> Sparse:
        """What a rule just returned, where `value` is used only within the masks."""
        raise NotImplementedError

    def fitted_to(self, x: Tensor, unbroadcast: Callable[[Any, Tensor], Any], steep: bool) -> Any:
        """As a gradient of x, which the op may have broadcast. See `usage.steep_nodes`."""
        return self


class Masked(Sparse):
    """Zero where `mask` is false.

    `where` and indexing may discard anything, such as a row of missing data, so their masks are
    *firm*, and cross every op. `relu` and its kin hide no NaN, and are in every layer of a network.
    Their masks cross elementwise ops, which is cheap, and other ops only to reach a steep one.
    `firm` is the mask as it would be without those.
    """

    __slots__ = ("firm", "mask")

    def __init__(self, value: Any, mask: Mask, firm: Mask) -> None:
        self.value, self.mask, self.firm = value, mask, firm

    def masks(self) -> tuple[Mask, Mask]:
        return self.mask, self.firm

    def plus(self, other: Any) -> Any:
        if isinstance(other, Masked):
            return Masked(self.value + other.value, *_joined(either, self.masks(), other.masks()))
        return other.plus(self) if isinstance(other, Sparse) else self.value + other

    def within(self, mask: Mask, firm: Mask) -> Sparse:
        """A choice has no slope to meet the zeros that it was given, so they are still zeros."""
        return Masked(self.value, *_joined(_both, self.masks(), (mask, firm)))

    def carried_to(self, part: Any, node: Any, i: int) -> Any:
        """The `part` that an elementwise op's rule made of this gradient, with the same zeros."""
        if part is self.value:
            return self
        mask, firm = self.mask, self.firm
        if not node.op.built_in:  # its rule may have undone the broadcasting
            mask, firm = any_to(mask, part.shape), any_to(firm, part.shape)
        return restricted(part, mask, firm, node.op.is_linear)

    def fitted_to(self, x: Tensor, unbroadcast: Callable[[Any, Tensor], Any], steep: bool) -> Any:
        value = unbroadcast(self.value, x)
        mask = ALL if x.op is None else self.mask if steep or x.op.elementwise else self.firm
        if mask is ALL:
            return value
        if value is self.value and mask is self.mask:
            return self
        fitted = any_to(mask, x.shape)
        return Masked(value, fitted, fitted if mask is self.firm else any_to(self.firm, x.shape))


class Scattered(Sparse):
    """Zero outside some indexed pieces, which are kept apart and then scattered all at once."""

    __slots__ = ("pieces", "rest", "shape", "used", "whole")

    def __init__(self, value: Any, key: Any, arrays: tuple[Any, ...], shape: Shape) -> None:
        self.value, self.pieces, self.shape = value, [(value, key, arrays)], shape
        self.used: list[Mask] = [ALL]  # of each piece
        self.rest: Any = None  # the sum of all else that was added
        self.whole: Any = None

    def dense(self) -> Any:
        if self.whole is None:
            whole = ops.indexing.assemble(self.pieces, self.shape)
            self.whole = whole if self.rest is None else dense(self.rest) + whole
        return self.whole

    def masks(self) -> tuple[Mask, Mask]:
        if not (self.rest is None or isinstance(self.rest, Masked)):
            return ALL, ALL
        read = simplest(ops.indexing.coverage(self.pieces, self.used, self.shape))
        masks = read, read
        return masks if self.rest is None else _joined(either, masks, self.rest.masks())

    def plus(self, other: Any) -> Any:
        self.whole = None
        if isinstance(other, Scattered):
            self.pieces += other.pieces
            self.used += other.used
            other = other.rest
        if other is not None:
            self.rest = other if self.rest is None else add(self.rest, other)
        return self

    def within(self, mask: Mask, firm: Mask) -> Sparse:
        self.used = [mask]
        return self


def only_where(mask: Mask, g: Any, firm: Mask = ALL) -> Masked:
    """g where the mask is true, and exactly 0 elsewhere, even if g is NaN there."""
    if firm is ALL and isinstance(g, Tensor):  # so that it is not firm at the next order either
        return Masked(ops.elementwise.piecewise(mask, g, 0), mask, firm)
    return Masked(masked(g, mask), mask, firm)


def restricted(part: Any, mask: Mask, firm: Mask, has_zeros: bool) -> Any:
    """What a rule returned, where it is used. A linear rule's result `has_zeros` elsewhere."""
    if mask is ALL:
        return part
    if isinstance(part, Sparse):
        return part.within(mask, firm)
    return Masked(part, mask, firm) if has_zeros else only_where(mask, part, firm)


def add(a: Any, b: Any) -> Any:
    """a + b, for two gradients of one tensor."""
    return a.plus(b) if isinstance(a, Sparse) else b.plus(a) if isinstance(b, Sparse) else a + b


def dense(g: Any) -> Any:
    """The gradient as a plain array or tensor."""
    return g.dense() if isinstance(g, Sparse) else g


# Masks


def either(a: Mask, b: Mask) -> Mask:
    return ALL if a is ALL or b is ALL else a if a is b else a | b


def _both(a: Mask, b: Mask) -> Mask:
    return a if a is b or b is ALL else b if a is ALL else a & b


def _joined(
    join: Callable[[Mask, Mask], Mask], a: tuple[Mask, Mask], b: tuple[Mask, Mask]
) -> tuple[Mask, Mask]:
    """The mask and the firm mask of two gradients together."""
    mask = join(a[0], b[0])
    return mask, mask if a[0] is a[1] and b[0] is b[1] else join(a[1], b[1])


def any_to(mask: Mask, shape: Shape) -> Mask:
    """The mask of what was broadcast from `shape`. An element is used if any of its copies is."""
    extra = max(mask.ndim - len(shape), 0)
    axes = [
        i for i, n in enumerate(mask.shape) if n != 1 and (i < extra or shape[i - mask.ndim] == 1)
    ]
    mask = mask.any(tuple(axes), keepdims=True) if axes else mask
    return mask.reshape(mask.shape[extra:]) if extra else mask


def simplest(mask: Mask) -> Mask:
    """ALL or NONE if the mask is uniform. A tensor that a tape sees may differ in a replay."""
    if isinstance(mask, Tensor):
        if MODE.get().tapes:
            return mask
        mask = mask._value
    count = np.count_nonzero(mask)
    return NONE if not count else ALL if count == mask.size else mask
