"""Picking elements by position, sorting and searching. `argsort` is the one primitive."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..tensor import Tensor, TensorLike, as_tensor
from .elementwise import isnan, minimum, where
from .registry import primitive, spelled
from .rounding import mod
from .shapes import operands, ravel, swapaxes

__all__ = ["argsort", "searchsorted", "sort", "take", "take_along_axis"]

sorting_order = primitive("argsort", lambda x: np.argsort(x, kind="stable"), None)
"""Along the last axis. Ties keep their order, and NaNs go last."""


def with_axis(a: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    """The tensor and its axis counted from the front. With no axis, it is flattened."""
    [a] = operands(a)
    return (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


def along(x: Tensor, axis: int, index: Any) -> Tensor:
    """x with one of its axes indexed."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (index,)]


@spelled(np.take)
def take(
    a: TensorLike, indices: TensorLike, axis: int | None = None, *, mode: str = "raise"
) -> Tensor:
    """The slices at the indices. Those out of range 'raise', 'wrap' round or 'clip' to the ends."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode is 'raise', 'wrap' or 'clip', not {mode!r}.")
    a, axis = with_axis(a, axis)
    indices, n = as_tensor(indices), a.shape[axis]
    if indices.dtype.kind != "f" or not indices.size:  # booleans are 0 and 1 here, not a mask
        indices = indices.astype(np.intp, copy=False)
    if mode != "raise":
        indices = mod(indices, n) if mode == "wrap" else indices.clip(0, n - 1)
    return along(a, axis, indices)


@spelled(np.take_along_axis)
def take_along_axis(arr: TensorLike, indices: TensorLike, axis: int | None = -1) -> Tensor:
    """From each row along the axis, the elements at that row's own indices."""
    x, axis = with_axis(arr, axis)
    indices = as_tensor(indices)
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integer indices with as many axes as the shape {x.shape}, "
            f"not {indices.dtype} of shape {indices.shape}. For one list of indices, use take."
        )
    grids = np.indices(x.shape, sparse=True)
    return x[(*grids[:axis], indices, *grids[axis + 1 :])]


@spelled(np.argsort)
def argsort(
    a: TensorLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    """The indices that sort along an axis. The sort is stable, which suits every `kind`."""
    np.argsort([], kind=kind, stable=stable)  # type: ignore[arg-type]  # refuses a wrong one
    [a] = operands(a)
    a, axis = with_axis(a, axis if a.ndim else None)
    if axis == a.ndim - 1:
        return sorting_order(a)
    return swapaxes(sorting_order(swapaxes(a, axis, -1)), axis, -1)


@spelled(np.sort)
def sort(
    a: TensorLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    """Ascending along an axis, with NaNs last. Each gradient goes back to where its element was.

    The sort is stable, so tied elements get their gradients in their first order.
    """
    a, axis = with_axis(a, axis)
    return take_along_axis(a, argsort(a, axis, kind, stable=stable), axis)


@spelled(np.searchsorted)
def searchsorted(
    a: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike | None = None
) -> Tensor:
    """How many elements of the sorted vector `a` lie below each v, or on the 'right' up to it."""
    [a], [v] = operands(a), operands(v)  # apart, so that v is not rounded to a's dtype
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            f"searchsorted takes a vector and the side 'left' or 'right', not the shape {a.shape} "
            f"and {side!r}."
        )
    a, v = (a if sorter is None else take(a, sorter)).detach(), v.detach()
    count, last = Tensor(np.zeros(v.shape, np.intp)), isnan(v)
    for bit in reversed(range(len(a).bit_length())):  # bisection, for all of v at once
        trial = minimum(count + 2**bit, len(a))
        x = a[trial - 1]
        below = (x < v) | (last & ~isnan(x)) if side == "left" else (x <= v) | last
        count = where(below, trial, count)
    return count
