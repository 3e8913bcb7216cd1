"""Indexing, and its gradient: scattering pieces back into zeros."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..interface.arrays import Shape
from ..sparse import Scattered
from ..tensor import Tensor
from .registry import compute, primitive

Key: TypeAlias = tuple[Any, ...]

ARRAY = "array"
"""Stands in a static key for an index array, which is an input of the op."""


def _filled(key: Key, arrays: Iterator[Any]) -> Key:
    return tuple(next(arrays) if part == ARRAY else part for part in key)


def _take(x: Any, *arrays: Any, key: Key) -> Any:
    return x[_filled(key, iter(arrays)) if arrays else key].copy()


def _scatter(*inputs: Any, keys: Sequence[Key], shape: Shape) -> Any:
    pieces, arrays = inputs[: len(keys)], iter(inputs[len(keys) :])
    out = np.zeros(shape, pieces[0].dtype)
    for piece, key in zip(pieces, keys, strict=True):
        if ARRAY in key:  # an index may repeat
            np.add.at(out, _filled(key, arrays), piece)
        else:
            out[key] += piece
    return out


def _gather(g: Any, out: Any, *inputs: Any, keys: Sequence[Key], shape: Shape) -> list[Any]:
    arrays = iter(inputs[len(keys) :])
    return [g[_filled(key, arrays)] for key in keys] + [None] * (len(inputs) - len(keys))


take = primitive(
    "index",
    _take,
    lambda g, out, x, *arrays, key: [Scattered(g, key, arrays, x.shape), *[None] * len(arrays)],
)
scatter = primitive("scatter", _scatter, _gather)


def assemble(pieces: Sequence[tuple[Any, Key, Any]], shape: Shape) -> Any:
    """The sum of the (values, key, index arrays), as an array or a tensor of `shape`."""
    values, keys, arrays = zip(*pieces, strict=True)
    return compute(scatter, *values, *(x for some in arrays for x in some), keys=keys, shape=shape)


def getitem(x: Tensor, key: Any) -> Tensor:
    """x[key], as in NumPy."""
    static: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is ... or type(part) is int:
            static.append(part)
        elif isinstance(part, np.integer):
            static.append(int(part))
        elif isinstance(part, slice):
            ends = (part.start, part.stop, part.step)
            static.append(slice(*(None if n is None else operator.index(n) for n in ends)))
        else:
            static.append(ARRAY)
            arrays.append(_index_array(part))
    return take(x, *arrays, key=tuple(static))


def _index_array(part: Any) -> Tensor:
    if isinstance(part, Tensor):
        if part.dtype == bool:
            part._read("A boolean-mask index")
        array = part.astype(part.dtype, copy=False)
    else:
        array = Tensor(
            part, dtype=np.intp if np.size(part) == 0 and isinstance(part, list) else None
        )
    if array.dtype.kind == "f":
        raise IndexError(
            f"An index must be integer or boolean, not {array.dtype}. Use astype(int)."
        )
    return array
