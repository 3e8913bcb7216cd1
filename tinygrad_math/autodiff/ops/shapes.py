"""Ops that rearrange elements without changing them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..interface.arrays import Shape, add_up
from ..interface.operands import as_operands
from ..interface.tree import leaves_of
from ..tensor import Tensor, TensorLike, as_tensor
from .elementwise import snapshot
from .registry import compute, primitive, spelled

__all__ = [
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "reshape",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
]

Axes: TypeAlias = int | Sequence[int] | None


def _spread(x: Any, shape: Shape) -> Any:
    if x.ndim > len(shape):
        raise ValueError(f"cannot broadcast to {shape}, which has fewer axes")
    out = np.empty(shape, x.dtype)
    out[...] = x
    return out


def shaped(x: Any, shape: Shape) -> Any:
    """An array or a tensor in `shape`: x itself, if it has that shape."""
    return x if x.shape == shape else x.reshape(shape)


def sum_to(x: Any, shape: Shape) -> Any:
    """Undo broadcasting: sum an array or a tensor down to `shape`."""
    if x.shape == shape:
        return x
    extra = x.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n != x.shape[extra + i]]
    axes = (*range(extra), *stretched)
    return shaped(x.sum(axes) if isinstance(x, Tensor) else add_up(x, axes), shape)


def counted(mask: Any, shape: Shape) -> Any:
    """A mask as ones and zeros in `shape`, for a linear rule to add up."""
    ones = mask.astype(np.float32)
    return ones if ones.shape == shape else compute(broadcast, ones, shape=shape)


def _split(g: Any, out: Any, *parts: Any, axis: int) -> list[Any]:
    ends = itertools.pairwise(itertools.accumulate((x.shape[axis] for x in parts), initial=0))
    return [g[(slice(None),) * axis + (slice(start, end),)] for start, end in ends]


reshaped = primitive(
    "reshape",
    lambda x, shape: x.copy().reshape(shape),
    [lambda g, out, x, shape: g.reshape(x.shape)],
    linear=True,
)
transposed = primitive(
    "transpose",
    lambda x, axes: x.transpose(axes).copy(),
    [lambda g, out, x, axes: g.transpose([axes.index(i) for i in range(len(axes))])],
    linear=True,
)
broadcast = primitive(
    "broadcast_to", _spread, [lambda g, out, x, shape: sum_to(g, x.shape)], linear=True
)
concatenated = primitive(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _split,
    onnx="Concat",
    linear=True,
)


def _as_shape(shape: int | Iterable[int]) -> Shape:
    if isinstance(shape, int | np.integer):
        return (int(shape),)
    return tuple(map(operator.index, shape))


@spelled(np.reshape)
def reshape(a: TensorLike, shape: int | Iterable[int]) -> Tensor:
    """The same elements, row by row, in another shape. One length may be −1."""
    a, shape = as_tensor(a), _as_shape(shape)
    return snapshot(a) if a.shape == shape else reshaped(a, shape=shape)


@spelled(np.ravel)
def ravel(a: TensorLike) -> Tensor:
    """The elements along one axis."""
    return reshape(a, -1)


@spelled(np.transpose)
def transpose(a: TensorLike, axes: Axes = None, other: int | None = None) -> Tensor:
    """The axes in the order given, or else reversed. Two given separately are exchanged."""
    if other is not None:
        return swapaxes(a, operator.index(axes), other)  # type: ignore[arg-type]
    a = as_tensor(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(
            f"transpose: {axes} does not list every axis of shape {a.shape}. "
            "To exchange two axes, use swapaxes."
        )
    return transposed(a, axes=order)


@spelled(np.swapaxes)
def swapaxes(a: TensorLike, axis1: int, axis2: int) -> Tensor:
    """`a` with two axes exchanged."""
    a = as_tensor(a)
    order = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[i], order[j] = j, i
    return transpose(a, order)


@spelled(np.squeeze)
def squeeze(a: TensorLike, axis: Axes = None) -> Tensor:
    """`a` without the given axes of length 1, or without all of them."""
    a = as_tensor(a)
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    if any(a.shape[i] != 1 for i in axes or ()):
        raise ValueError(
            f"squeeze: axis={axis} of the shape {a.shape} is not of length 1. To leave such an "
            "axis as it is, as PyTorch does, name it with dim=."
        )
    return reshape(a, np.squeeze(a._value, axes).shape)


@spelled(np.expand_dims)
def expand_dims(a: TensorLike, axis: int | Sequence[int]) -> Tensor:
    """`a` with new axes of length 1."""
    a = as_tensor(a)
    return reshape(a, np.expand_dims(a._value, axis).shape)


@spelled(np.broadcast_to)
def broadcast_to(array: TensorLike, shape: int | Iterable[int]) -> Tensor:
    """`array` repeated along new axes and axes of length 1."""
    return broadcast(array, shape=_as_shape(shape))


def _holds_tensors(x: TensorLike) -> bool:
    return isinstance(x, list | tuple) and any(isinstance(y, Tensor) for y in leaves_of(x))


def operands(*given: TensorLike) -> tuple[Tensor, ...]:
    """`as_operands`, for a function that also takes lists of tensors."""
    return as_operands(tuple(stack(x) if _holds_tensors(x) else x for x in given))


def _parts(name: str, arrays: Iterable[TensorLike]) -> Sequence[Tensor]:
    if parts := operands(*arrays):
        return parts
    raise ValueError(f"{name} needs at least one tensor.")


@spelled(np.concatenate)
def concatenate(arrays: Iterable[TensorLike], axis: int | None = 0) -> Tensor:
    """The tensors joined along an existing axis."""
    parts = _parts("concatenate", arrays)
    if axis is None:
        parts, axis = [ravel(x) for x in parts], 0
    if not parts[0].ndim:
        raise ValueError("concatenate: 0-d tensors have no axis to join along. Use stack.")
    return concatenated(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@spelled(np.stack)
def stack(arrays: Iterable[TensorLike], axis: int = 0) -> Tensor:
    """Tensors of one shape joined along a new axis. Nested lists of tensors are stacked in turn."""
    parts = _parts("stack", arrays)
    for x in parts:
        if x.shape != parts[0].shape:
            raise ValueError(
                f"stack needs one shape, but was given {parts[0].shape} and {x.shape}."
            )
    return concatenate([expand_dims(x, axis) for x in parts], axis)
