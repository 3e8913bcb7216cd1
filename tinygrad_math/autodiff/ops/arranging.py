"""NumPy's ways to turn, shift, repeat and pad an array, made of indexing and reshaping."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..tensor import Tensor, TensorLike, as_tensor
from .elementwise import where
from .registry import spelled
from .rounding import mod
from .shapes import Axes, broadcast_to, concatenate, operands, stack, swapaxes, transpose
from .sorting import along, take_along_axis, with_axis

__all__ = [
    "broadcast_arrays",
    "choose",
    "delete",
    "flip",
    "fliplr",
    "flipud",
    "insert",
    "matrix_transpose",
    "meshgrid",
    "moveaxis",
    "pad",
    "repeat",
    "resize",
    "roll",
    "rot90",
    "select",
    "tile",
]


@spelled(np.moveaxis)
def moveaxis(
    a: TensorLike, source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor:
    """`a` with some axes moved to new places, and the others in their order."""
    [a] = operands(a)
    numbered = np.empty(range(a.ndim))  # axis i has length i, and there are no elements
    return transpose(a, np.moveaxis(numbered, source, destination).shape)


@spelled(np.matrix_transpose)
def matrix_transpose(x: TensorLike) -> Tensor:
    """`x` with its last two axes exchanged."""
    return swapaxes(x, -1, -2)


@spelled(np.flip)
def flip(m: TensorLike, axis: Axes = None) -> Tensor:
    """`m` reversed along the axes, or along all."""
    [x] = operands(m)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else None) for i in range(x.ndim))]


@spelled(np.fliplr)
def fliplr(m: TensorLike) -> Tensor:
    """`m` with its columns reversed."""
    return flip(m, 1)


@spelled(np.flipud)
def flipud(m: TensorLike) -> Tensor:
    """`m` with its rows reversed."""
    return flip(m, 0)


@spelled(np.rot90)
def rot90(m: TensorLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """`m` after k quarter turns from the first of the axes towards the second."""
    [m] = operands(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    m = flip(m, [[], [second], [first, second], [first]][k % 4])
    return swapaxes(m, first, second) if k % 2 else m


@spelled(np.roll)
def roll(a: TensorLike, shift: TensorLike, axis: Axes = None) -> Tensor:
    """`a` shifted along the axes, or as if flat. What leaves one end comes in at the other."""
    [x] = operands(a)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    shifts = list(shift) if isinstance(shift, list | tuple) or np.ndim(shift) else [shift]
    for i, j in np.broadcast(range(len(shifts)), axes):
        step, n = shifts[i], x.shape[j]
        if isinstance(step, Tensor):
            x = along(x, j, mod(np.arange(n) - step, n))
        else:
            cut = -operator.index(step) % max(n, 1)
            x = concatenate([along(x, j, slice(cut, None)), along(x, j, slice(cut))], j)
    return x


@spelled(np.tile)
def tile(A: TensorLike, reps: int | Sequence[int]) -> Tensor:
    """Copies of the whole of A side by side, so many along each axis."""
    [A], counts = operands(A), np.broadcast_shapes(reps)
    counts, shape = (1,) * (A.ndim - len(counts)) + counts, (1,) * (len(counts) - A.ndim) + A.shape
    pairs = list(zip(counts, shape, strict=True))
    single = A.reshape([length for _, n in pairs for length in (1, n)])
    copies = broadcast_to(single, [length for pair in pairs for length in pair])
    return copies.reshape([count * n for count, n in pairs])


@spelled(np.repeat)
def repeat(a: TensorLike, repeats: int | Sequence[int], axis: int | None = None) -> Tensor:
    """Each slice along the axis, or each element, so many times in a row."""
    a, axis = with_axis(a, axis)
    return along(a, axis, np.arange(a.shape[axis]).repeat(repeats))


@spelled(np.resize)
def resize(a: TensorLike, new_shape: int | Sequence[int]) -> Tensor:
    """The elements of `a` in any shape, repeated or cut short to fill it."""
    flat, _ = with_axis(a, None)
    if not flat.size:
        return Tensor(np.zeros(new_shape, flat.dtype))
    return flat[np.resize(np.arange(flat.size), new_shape)]


def _fixed(index: Any) -> Any:
    """An index that decides a shape, and so is needed in Python."""
    return index.numpy() if isinstance(index, Tensor) else index


@spelled(np.delete)
def delete(arr: TensorLike, obj: Any, axis: int | None = None) -> Tensor:
    """`arr` without the slices at the index `obj`."""
    arr, axis = with_axis(arr, axis)
    return along(arr, axis, np.delete(np.arange(arr.shape[axis]), _fixed(obj)))


@spelled(np.insert)
def insert(arr: TensorLike, obj: Any, values: TensorLike, axis: int | None = None) -> Tensor:
    """`arr` with the values, in its dtype, put in before the slices at the index `obj`."""
    arr, values = operands(arr, values)
    old, new = (np.arange(x.size).reshape(x.shape) for x in (arr, values))
    pool = concatenate([arr, values.astype(arr.dtype, copy=False)], None)
    return pool[np.insert(old, _fixed(obj), new + arr.size, axis)]


@spelled(np.pad)
def pad(
    array: TensorLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Tensor:
    """`array` with a border: 'constant', 'edge', 'reflect', 'symmetric' or 'wrap'."""
    modes: Any = ("constant", "edge", "reflect", "symmetric", "wrap")
    if mode not in modes or isinstance(pad_width, dict):
        raise NotImplementedError(f"pad has the modes {modes}, and takes no dict of widths.")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"pad: constant_values is for the mode 'constant', not {mode!r}.")
    x, fills = operands(array, 0 if constant_values is None else constant_values)
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"pad: the widths must be integers, 0 or more, not {pad_width}.")
    fills = broadcast_to(fills.astype(x.dtype, copy=False), widths.shape)
    for axis in np.flatnonzero(widths.any(1)).tolist():
        if mode == "constant":
            before, after = (
                broadcast_to(fills[axis, end], (*x.shape[:axis], n, *x.shape[axis + 1 :]))
                for end, n in enumerate(widths[axis])
            )
            x = concatenate([before, x, after], axis)
        else:
            sources = np.pad(np.arange(x.shape[axis]), widths[axis], mode)  # type: ignore[call-overload]
            x = along(x, axis, sources)
    return x.copy() if x is array else x


@spelled(np.broadcast_arrays)
def broadcast_arrays(*args: TensorLike) -> tuple[Tensor, ...]:
    """The tensors, each broadcast to the shape of all together."""
    tensors = [as_tensor(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


@spelled(np.meshgrid)
def meshgrid(*xi: TensorLike, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of a grid's points. With 'xy', unlike 'ij', the first runs along axis 1."""
    lines = [with_axis(x, None)[0] for x in xi]
    numbers = [np.arange(x.size) for x in lines]
    forms = np.meshgrid(*numbers, sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = tuple(x.reshape(form.shape) for x, form in zip(lines, forms, strict=True))
    return grids if sparse else broadcast_arrays(*grids)


@spelled(np.select)
def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """Element by element, the choice of the first condition that holds, or else the default."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError("select needs one or more conditions, and a choice for each.")
    result, *choices = operands(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@spelled(np.choose)
def choose(a: TensorLike, choices: Sequence[TensorLike]) -> Tensor:
    """Element by element, the choice whose number is in `a`."""
    a, *options = broadcast_arrays(a, *operands(*choices))
    return take_along_axis(stack(options), where(a < 0, len(options), a)[None], 0)[0]
