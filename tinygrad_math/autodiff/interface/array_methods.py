"""Tensor's methods that update, round, sort and pick."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import DTypeLike

from .. import ops
from .conversions import Conversions
from .hints import HINTS
from .keywords import Dim, Order, given
from .lookalikes import warn_if_alike

if TYPE_CHECKING:
    from ..ops.updating import At
    from ..tensor import Tensor, TensorLike


class ArrayMethods(Conversions):
    """A base of Tensor."""

    __slots__ = ()

    @property
    def at(self: Any) -> At:
        """`t.at[index].set(v)` and `.add(v)` give a copy of t with those elements changed.

        The copy has t's dtype. Where an index repeats, `add` adds every value and `set` keeps the
        last. Unlike `t[mask]`, `t.at[mask]` compiles, unless a second array or mask is beside it.
        """
        return ops.updating.At(self)

    def __mod__(self, other: TensorLike) -> Tensor:
        return ops.mod(self, other)

    def __rmod__(self, other: TensorLike) -> Tensor:
        return ops.mod(other, self)

    def __floordiv__(self, other: TensorLike) -> Tensor:
        return ops.floor_divide(self, other)

    def __rfloordiv__(self, other: TensorLike) -> Tensor:
        return ops.floor_divide(other, self)

    def round(self, decimals: int = 0) -> Tensor:
        """Rounded to so many decimals, with slope 0."""
        return ops.round(self, decimals)

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, **torch: Unpack[Dim]
    ) -> Tensor:
        """Running products."""
        return given(ops.cumprod, torch)(self, axis, dtype)

    def argsort(self, axis: int | None = -1, **torch: Unpack[Order]) -> Tensor:
        """The indices that sort along an axis."""
        return given(ops.argsort, torch)(self, axis)

    def take(self, indices: TensorLike, axis: int | None = None, *, mode: str = "raise") -> Tensor:
        """The slices at the indices."""
        return ops.take(self, indices, axis, mode=mode)

    def repeat(self, repeats: int | Sequence[int], *more: int, axis: int | None = None) -> Tensor:
        """Each slice so many times in a row, as in NumPy. PyTorch's `repeat` is `tm.tile`."""
        if more:
            raise TypeError(f"Here repeat {HINTS['alike', 'repeat']}")
        warn_if_alike("repeat", self, repeats)
        return ops.repeat(self, repeats, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """The elements x[i, i + offset]."""
        return ops.diagonal(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """The sum of a diagonal."""
        return ops.trace(self, offset, axis1, axis2)
