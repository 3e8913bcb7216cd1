"""The compiler's form of a graph: values that own memory, and strided views that read it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..autodiff import Op
from ..autodiff.internal import Array, Shape
from ..autodiff.ops import windows
from ..autodiff.program import Node

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))

TINY = 32
"""Elements up to which a loop in the body of a scan is written out in full."""

Kind: TypeAlias = (
    Literal["source", "map", "reduce", "product", "pieces", "check", "call"]
    | Literal["loop", "result", "gather", "scatter", "along"]
)
"""A source is an input or a constant. A map is elementwise. `pieces` are copied or added into parts
of the result. A call is any other op, which only its own forward can compute.

A loop writes its results, and its own memory is room for its body to work in. The last three kinds
are indexing by arrays, its gradient, and ops along short rows."""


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
    node: Node | None = None  # what it was made for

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
        runs: list[list[int]] = []  # the length and stride of axes that run straight through
        for n, stride in zip(self.shape, self.strides, strict=True):
            if n > 1 and runs and runs[-1][1] == n * stride:
                runs[-1] = [runs[-1][0] * n, stride]
            elif n > 1:
                runs.append([n, stride])
        strides = []
        for n in reversed(shape):
            if n > 1 and (not runs or runs[-1][0] % n):
                return None
            length, stride = runs.pop() if n > 1 else (1, 0)
            runs += [[length // n, stride * n]] if length > n > 0 else []
            strides.append(stride)
        return self._replace(shape=shape, strides=tuple(strides[::-1]))

    def strided(self, shape: Shape, strides: Sequence[int], offset: int = 0) -> View:
        """Another view of the same base, from `offset` elements further on."""
        strides = tuple([s if n > 1 else 0 for s, n in zip(strides, shape, strict=True)])
        return View(self.base, shape, strides, self.offset + offset)

    def windows(self, **geometry: Shape) -> View:
        return self.strided(*windows.layout(self.shape, self.strides, **geometry))

    def indexed(self, key: tuple[Any, ...]) -> View:
        """The view under ints, slices, None and `...`. NumPy works it out, reading nothing."""
        model = np.lib.stride_tricks.as_strided(np.empty(1, np.int8), self.shape, self.strides)
        part = model[key if ... in key else (*key, ...)]
        return self.strided(part.shape, part.strides, part.ctypes.data - model.ctypes.data)

    def known(self) -> Array | None:
        """Its elements, if it is a view of a constant."""
        constant = self.base.constant
        return None if constant is None else self.on(np.ascontiguousarray(constant))

    def on(self, memory: Array) -> Array:
        """The array that the view describes, given the memory of its base."""
        size = self.dtype.itemsize
        strides = [s * size for s in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, self.offset * size, strides)


def memory_order(ndim: int, views: Sequence[View]) -> Shape:
    """The axes from the outermost in memory to the innermost, of the first view that is not
    broadcast, or else C's. Work in this order reads and writes straight through."""
    axes = tuple(range(ndim))
    for view in views if ndim > 1 else ():
        long = [i for i in axes if view.shape[i] > 1]
        if all(view.strides[i] for i in long):
            by_stride = iter(sorted(long, key=lambda i: -abs(view.strides[i])))
            return tuple([next(by_stride) if i in long else i for i in axes])
    return axes


def inverse(order: Shape) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
