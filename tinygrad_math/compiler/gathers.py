"""Indexing by arrays, in the one form that gathers.c has kernels for.

That is `x[:, i, j, ..., :]`: one axis before the indexed ones and one after, with flat indices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..autodiff.internal import Shape
from ..autodiff.ops import indexing
from .values import Value, View, inverse

if TYPE_CHECKING:
    from .lower import Lowering

_ALL, _INDEX = slice(None), np.dtype(np.int64)


class _Split(NamedTuple):
    """A key as a basic one, and then arrays for some axes of what that leaves."""

    basic: tuple[Any, ...]
    order: Shape  # of the axes that the basic key leaves, with the indexed ones side by side
    shape: Shape  # in that order
    merged: Shape  # the same, with one axis before the indexed ones and one after
    indices: list[View]

    @property
    def key(self) -> tuple[Any, ...]:
        return (_ALL, *[indexing.ARRAY] * len(self.indices), _ALL)

    @property
    def taken(self) -> Shape:
        return self.merged[0], self.indices[0].size, self.merged[-1]


def _without_masks(lowering: Lowering, key: Any, arrays: Sequence[View]) -> tuple[Any, list[View]]:
    """A mask that is a constant gives way to the positions at which it is true."""
    given, parts, indices = iter(arrays), list[Any](), list[View]()
    for part in key:
        found = [next(given)] if part == indexing.ARRAY else []
        mask = found[0].known() if found and found[0].dtype == bool else None
        if mask is not None and mask.ndim:
            found = [lowering.constant(positions) for positions in mask.nonzero()]
        parts += [part] * (len(found) or 1)
        indices += found
    return tuple(parts), indices


def _split(lowering: Lowering, x: View, key: Any, arrays: Sequence[View]) -> _Split | None:
    key, arrays = _without_masks(lowering, key, arrays)
    if any(a.dtype.kind == "b" or a.dtype == np.uint64 for a in arrays):
        return None
    basic = tuple(_ALL if part == indexing.ARRAY else part for part in key)
    shape = x.indexed(basic).shape
    skipped = len(x.shape) - sum(part is not None and part is not ... for part in key)
    ends = accumulate(skipped if part is ... else type(part) is not int for part in key)
    axes = [end - 1 for end, part in zip(ends, key, strict=True) if part == indexing.ARRAY]
    advanced = [i for i, part in enumerate(key) if part == indexing.ARRAY or type(part) is int]
    start = axes[0] if advanced[-1] - advanced[0] < len(advanced) else 0  # as in NumPy
    order = [i for i in range(len(shape)) if i not in axes]
    order[start:start] = axes
    shape = tuple(shape[i] for i in order)
    stop, common = start + len(arrays), np.broadcast_shapes(*(a.shape for a in arrays))
    merged = (math.prod(shape[:start]), *shape[start:stop], math.prod(shape[stop:]))
    indices = [lowering.dense(a.broadcast(common), _INDEX) for a in arrays]
    return _Split(
        basic, tuple(order), shape, merged, [lowering.reshaped(a, (a.size,)) for a in indices]
    )


def gather(lowering: Lowering, x: View, key: Any, arrays: Sequence[View], shape: Shape) -> Any:
    if not (split := _split(lowering, x, key, arrays)):
        return None
    inputs = (
        lowering.reshaped(x.indexed(split.basic).transposed(split.order), split.merged),
        *split.indices,
    )
    value = Value("gather", split.taken, x.dtype, indexing.take, inputs, {"key": split.key})
    return lowering.reshaped(lowering.share(value), shape)


def scatter(
    lowering: Lowering, part: View, key: Any, arrays: Sequence[View], shape: Shape
) -> tuple[View, Any] | None:
    """The piece and the basic key that add the same to an array of the shape."""
    whole = Value("source", shape, part.dtype).whole()
    split = _split(lowering, whole, key, arrays)
    if (
        not split
        or part.size != math.prod(split.taken)
        or part.dtype not in (np.float32, np.float64)
    ):
        return None
    inputs = (lowering.reshaped(lowering.dense(part), split.taken), *split.indices)
    args = {"keys": (split.key,), "shape": split.merged}
    value = Value("scatter", split.merged, part.dtype, indexing.scatter, inputs, args)
    piece = lowering.reshaped(lowering.share(value), split.shape)
    return piece.transposed(inverse(split.order)), split.basic
