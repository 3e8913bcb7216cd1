"""Indexing, and its gradient: scattering pieces back into zeros."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from ..interface.arrays import Shape
from ..interface.size import Size
from ..mode import MODE
from ..sparse import ALL, Mask, Scattered
from ..tensor import Tensor
from .effects import TRACING
from .registry import compute, primitive
from .shapes import counted

Key: TypeAlias = tuple[Any, ...]

ARRAY = "array"
"""Stands in a static key for an index array, which is an input of the op."""


def _filled(key: Key, arrays: Iterator[Any]) -> Key:
    return tuple(next(arrays) if part == ARRAY else part for part in key)


def _forgiving(forward: Callable[..., Any]) -> Callable[..., Any]:
    """An index that is traced may be out of range, in a branch that will not be taken."""

    def forgiving(*inputs: Any, **args: Any) -> Any:
        try:
            return forward(*inputs, **args)
        except IndexError:
            if not TRACING.get():
                raise
            return forward(*[0 * x if x.dtype.kind in "iu" else x for x in inputs], **args)

    return forgiving


@_forgiving
def _take(x: Any, *arrays: Any, key: Key) -> Any:
    return x[_filled(key, iter(arrays)) if arrays else key].copy()


@_forgiving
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
    pieces = [compute(take, g, *islice(arrays, key.count(ARRAY)), key=key) for key in keys]
    return pieces + [None] * (len(inputs) - len(keys))


take = primitive(
    "index",
    _take,
    lambda g, out, x, *arrays, key: [Scattered(g, key, arrays, x.shape), *[None] * len(arrays)],
    linear=True,
    usage=lambda used, x, *arrays, key: [used],  # which `Scattered` puts in its place
)
scatter = primitive("scatter", _scatter, _gather, linear=True)


def assemble(pieces: Sequence[tuple[Any, Key, Any]], shape: Shape) -> Any:
    """The sum of the (values, key, index arrays), as an array or a tensor of `shape`."""
    values, keys, arrays = zip(*pieces, strict=True)
    return compute(scatter, *values, *(x for some in arrays for x in some), keys=keys, shape=shape)


def coverage(pieces: Sequence[tuple[Any, Key, Any]], used: Sequence[Mask], shape: Shape) -> Mask:
    """The mask of the places that the `used` elements of the pieces go to."""
    taped = MODE.get().tapes and any(arrays for _, _, arrays in pieces)
    if taped or any(mask is not ALL for mask in used):
        pairs = zip(pieces, used, strict=True)
        counts = [(counted(mask, x.shape), key, arrays) for (x, key, arrays), mask in pairs]
        return assemble(counts, shape) != 0
    whole = 0  # leading axes that every key takes whole, such as the batch, need no length
    while all(key[whole : whole + 1] == (slice(None),) for _, key, _ in pieces):
        whole += 1
    mask = np.zeros((1,) * whole + shape[whole:], bool)
    for _, key, arrays in pieces:
        mask[_filled(key, map(np.asarray, arrays)) if arrays else key] = True
    return mask


def getitem(x: Tensor, key: Any) -> Tensor:
    """x[key], as in NumPy."""
    static, arrays = parsed(key)
    return take(x, *arrays, key=static)


def parsed(key: Any) -> tuple[Key, list[Tensor]]:
    """An index as a static key, and the arrays that fill it."""
    static: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is ... or type(part) is int:
            static.append(part)
        elif isinstance(part, np.integer | Size):
            static.append(int(part))
        elif isinstance(part, slice):
            ends = (part.start, part.stop, part.step)
            static.append(slice(*(None if n is None else operator.index(n) for n in ends)))
        else:
            static.append(ARRAY)
            arrays.append(_index_array(part))
    return tuple(static), arrays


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
