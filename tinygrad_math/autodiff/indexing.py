"""Indexing, and its gradient: scattering pieces back into zeros."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .arrays import Shape
from .op import primitive
from .tensor import Tensor

Key: TypeAlias = tuple[Any, ...]

ARRAY = "array"
"""Stands in a static key for an index array, which is an input of the op."""


class Piece(NamedTuple):
    """A gradient that is zero outside `key`.

    The backward pass scatters all of a tensor's pieces at once. Otherwise n reads of a vector
    would cost n vectors.
    """

    gradient: Any
    key: Key
    arrays: tuple[Any, ...]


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
    lambda g, out, x, *arrays, key: [Piece(g, key, arrays), *[None] * len(arrays)],
)
scatter = primitive("scatter", _scatter, _gather)


def assemble(pieces: Sequence[Piece], shape: Shape) -> Any:
    """The sum of the pieces, as an array or a tensor of `shape`."""
    return scatter._on(
        *(piece.gradient for piece in pieces),
        *(array for piece in pieces for array in piece.arrays),
        keys=tuple(piece.key for piece in pieces),
        shape=shape,
    )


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
