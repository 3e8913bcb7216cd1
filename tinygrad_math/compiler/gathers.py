"""Indexing by arrays, in the one form that gathers.c has kernels for.

That is `x[:, i, j, ..., :]`: one axis before the indexed ones and one after, with flat indices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..autodiff.internal import Shape
from ..autodiff.ops import indexing
from .values import Value, View

if TYPE_CHECKING:
    from .lower import Lowering

_ALL, _INDEX = slice(None), np.dtype(np.int64)


class _Split(NamedTuple):
    """A key as a basic one, and then arrays for adjacent axes of what that leaves."""

    basic: tuple[Any, ...]
    shape: Shape  # what the basic key leaves
    merged: Shape  # the same, with one axis before the indexed ones and one after
    indices: list[View]

    @property
    def key(self) -> tuple[Any, ...]:
        return (_ALL, *[indexing.ARRAY] * len(self.indices), _ALL)

    @property
    def taken(self) -> Shape:
        return self.merged[0], self.indices[0].size, self.merged[-1]


def _split(lowering: Lowering, x: View, key: Any, arrays: Sequence[View]) -> _Split | None:
    advanced = [i for i, part in enumerate(key) if part == indexing.ARRAY or type(part) is int]
    if advanced[-1] - advanced[0] >= len(advanced) or any(a.dtype.kind != "i" for a in arrays):
        return None
    basic = tuple(_ALL if part == indexing.ARRAY else part for part in key)
    shape, before, after = x.indexed(basic).shape, key[: advanced[0]], key[advanced[-1] + 1 :]
    start = len(shape) - len(after) - len(arrays) if ... in before else len(before)
    stop, common = start + len(arrays), np.broadcast_shapes(*(a.shape for a in arrays))
    merged = (math.prod(shape[:start]), *shape[start:stop], math.prod(shape[stop:]))
    indices = [lowering.dense(a.broadcast(common), _INDEX) for a in arrays]
    return _Split(basic, shape, merged, [lowering.reshaped(a, (a.size,)) for a in indices])


def gather(lowering: Lowering, x: View, key: Any, arrays: Sequence[View], shape: Shape) -> Any:
    if not (split := _split(lowering, x, key, arrays)):
        return None
    inputs = (lowering.reshaped(x.indexed(split.basic), split.merged), *split.indices)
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
    return lowering.reshaped(lowering.share(value), split.shape), split.basic
