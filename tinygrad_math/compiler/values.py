"""The compiler's form of a graph: values that own memory, and strided views that read it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..autodiff import Op
from ..autodiff.internal import Array, Shape

Kind: TypeAlias = (
    Literal["source", "map", "reduce", "product", "pieces", "check", "call"]
    | Literal["loop", "result", "gather", "scatter", "along"]
)
"""A source is an input or a constant. A map is elementwise. `pieces` are copied or added into parts
of the result. A call is any other op, which only its own forward can compute.

A loop writes its results, and its own memory is room for its body to work in. The last three kinds
keep a body in C: indexing by arrays, its gradient, and ops along short rows."""


@dataclass(eq=False, slots=True)
class Value:
    """A C-ordered array, if it is ever stored. A map's inputs are broadcast to its shape."""

    kind: Kind
    shape: Shape
    dtype: np.dtype[Any]
    op: Op | None = None
    inputs: tuple[View, ...] = ()
    args: Mapping[str, Any] = field(default_factory=dict)
    constant: Array | None = None
    body: Any = None  # of a loop, once it is scheduled

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def whole(self) -> View:
        return View(self, self.shape, dense_strides(self.shape))


def dense_strides(shape: Shape) -> Shape:
    strides, step = [], 1
    for n in reversed(shape):
        strides.append(step if n > 1 else 0)
        step *= n
    return tuple(strides[::-1])


def squeezed(shape: Shape) -> Shape:
    return tuple([n for n in shape if n != 1])


class View(NamedTuple):
    """Strides and offset count elements. An axis of length 1 has stride 0."""

    base: Value
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.base.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_dense(self) -> bool:
        return self.strides == dense_strides(self.shape)

    def is_whole(self) -> bool:
        """Whether a loop over the view meets the base's elements as a loop over the base does."""
        return squeezed(self.shape) == squeezed(self.base.shape) and self.is_dense()

    def transposed(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple([x[i] for i in axes]) for x in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def swapped(self) -> View:
        """With the last two axes exchanged."""
        n = len(self.shape)
        return self.transposed([*range(n - 2), n - 1, n - 2])

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        return self._replace(
            shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + self.strides
        )

    def reshaped(self, shape: Shape) -> View | None:
        """The view in another shape, or None if that takes a copy."""
        if self.is_dense():
            return self._replace(shape=shape, strides=dense_strides(shape))
        if not any(self.strides):
            return self._replace(shape=shape, strides=(0,) * len(shape))
        if squeezed(shape) != squeezed(self.shape):
            return None
        strides = iter([s for s, n in zip(self.strides, self.shape, strict=True) if n != 1])
        return self._replace(
            shape=shape, strides=tuple([0 if n == 1 else next(strides) for n in shape])
        )

    def indexed(self, key: tuple[Any, ...]) -> View:
        """The view under ints, slices, None and `...`. NumPy works it out, reading nothing."""
        model = np.lib.stride_tricks.as_strided(np.empty(1, np.int8), self.shape, self.strides)
        part = model[key if ... in key else (*key, ...)]
        strides = tuple([s if n > 1 else 0 for s, n in zip(part.strides, part.shape, strict=True)])
        offset = self.offset + part.ctypes.data - model.ctypes.data
        return View(self.base, part.shape, strides, offset)

    def on(self, memory: Array) -> Array:
        """The array that the view describes, given the memory of its base."""
        size = self.dtype.itemsize
        strides = [s * size for s in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, self.offset * size, strides)
