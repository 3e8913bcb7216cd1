"""NumPy's ways to join arrays and to cut them apart, made of `concatenate` and slices."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..tensor import Tensor, TensorLike
from .registry import spelled
from .shapes import concatenate, operands
from .sorting import along, with_axis

__all__ = [
    "append",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block",
    "column_stack",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "unstack",
    "vsplit",
    "vstack",
]

Cuts: TypeAlias = int | Sequence[int]


def with_rank(x: Tensor, ndim: int) -> Tensor:
    """x with leading axes of length 1, until it has at least so many axes."""
    return x.reshape((1,) * (ndim - x.ndim) + x.shape)


def _with_depth(x: Tensor) -> Tensor:
    return with_rank(x, 2)[..., None] if x.ndim < 3 else x.reshape(x.shape)


def _one_or_all(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


@spelled(np.atleast_1d)
def atleast_1d(*arys: TensorLike) -> Any:
    """The tensor, or a tuple of several, with a scalar as a vector."""
    return _one_or_all([with_rank(operands(x)[0], 1) for x in arys])


@spelled(np.atleast_2d)
def atleast_2d(*arys: TensorLike) -> Any:
    """The tensor, or a tuple of several, with a scalar or a vector as a row."""
    return _one_or_all([with_rank(operands(x)[0], 2) for x in arys])


@spelled(np.atleast_3d)
def atleast_3d(*arys: TensorLike) -> Any:
    """As `atleast_2d`, and then with a last axis of length 1 after a matrix."""
    return _one_or_all([_with_depth(*operands(x)) for x in arys])


@spelled(np.append)
def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    """`arr` and then the values, along an axis or flattened."""
    return concatenate([arr, values], axis)


@spelled(np.hstack)
def hstack(tup: Iterable[TensorLike]) -> Tensor:
    """The tensors joined along axis 1, or vectors end to end."""
    parts = [with_rank(x, 1) for x in operands(*tup)]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


@spelled(np.vstack)
def vstack(tup: Iterable[TensorLike]) -> Tensor:
    """The tensors joined along axis 0, with vectors as rows."""
    return concatenate([with_rank(x, 2) for x in operands(*tup)])


@spelled(np.dstack)
def dstack(tup: Iterable[TensorLike]) -> Tensor:
    """The tensors joined along axis 2, with matrices as layers."""
    return concatenate(map(_with_depth, operands(*tup)), 2)


@spelled(np.column_stack)
def column_stack(tup: Iterable[TensorLike]) -> Tensor:
    """The tensors joined along axis 1, with vectors as columns."""
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in operands(*tup)], 1)


@spelled(np.block)
def block(arrays: Any) -> Tensor:
    """One tensor from nested lists of blocks. The innermost lists run along the last axis."""

    def joined(item: Any) -> tuple[Any, int]:
        """The item as one block, and how deeply it nests."""
        if not isinstance(item, list | tuple):
            return item, 0
        pairs = [joined(x) for x in item]
        if isinstance(item, tuple) or len({depth for _, depth in pairs}) != 1:
            raise ValueError("block takes lists, none empty, with all blocks at the same depth.")
        parts, depth = operands(*(x for x, _ in pairs)), pairs[0][1] + 1
        rank = max(depth, *(x.ndim for x in parts))
        return concatenate([with_rank(x, rank) for x in parts], -depth), depth

    return operands(joined(arrays)[0])[0].copy()


@spelled(np.array_split)
def array_split(ary: TensorLike, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`ary` cut at the indices, or into so many parts, whose lengths differ by 1 at most."""
    ary, axis = with_axis(ary, axis)
    cuts: Any = indices_or_sections
    if not np.ndim(cuts):
        parts = np.array_split(np.arange(ary.shape[axis]), int(cuts))
        cuts = itertools.accumulate(map(len, parts[:-1]))
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, None])]


@spelled(np.split)
def split(ary: TensorLike, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`ary` cut at the indices, or into so many equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split: axis {axis} of the shape {np.shape(ary)} does not divide into "
            f"{len(parts)} equal parts. Use array_split."
        )
    return parts


@spelled(np.hsplit)
def hsplit(ary: TensorLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along axis 1, or along a vector."""
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@spelled(np.vsplit)
def vsplit(ary: TensorLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along axis 0."""
    return split(ary, indices_or_sections, 0)


@spelled(np.dsplit)
def dsplit(ary: TensorLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along axis 2."""
    return split(ary, indices_or_sections, 2)


@spelled(getattr(np, "unstack", None))  # from NumPy 2.1
def unstack(x: TensorLike, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis, which `stack` would join."""
    x, axis = with_axis(x, axis)
    return tuple(along(x, axis, i) for i in range(x.shape[axis]))
