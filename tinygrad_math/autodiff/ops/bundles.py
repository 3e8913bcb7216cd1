"""Ops with several outputs.

Such an op makes one node, a bundle, whose value is a NumPy record with a field for each output.
The op `output` reads one field. So a node is always one value, whoever reads the graph.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..interface.arrays import Array
from ..interface.tree import leaves_of
from ..sparse import ALL, Mask, Sparse, any_to, either
from ..tensor import Tensor
from .registry import compute, primitive

SEVERAL = 2
"""The `outputs` of one of our ops that has another number of them on each call."""


class _Gradients(tuple[Any, ...]):
    """One for each output. Those that are not `used` are zeros."""

    used: dict[int, Mask]  # for each of the others, the elements that are


class _PerOutput(Sparse):
    """A bundle's gradient. Its op's rule runs once, with zeros for the outputs that went unused."""

    __slots__ = ("dtype", "parts", "used")

    def __init__(self, value: Any, index: int, dtype: np.dtype[Any]) -> None:
        self.value, self.parts, self.dtype = value, {index: value}, dtype
        self.used: dict[int, Mask] = {index: ALL}

    def masks(self) -> tuple[Mask, Mask]:
        mask = functools.reduce(either, (any_to(x, ()) for x in self.used.values()))
        return mask, mask  # whether any element of any output is used

    def within(self, mask: Mask, firm: Mask) -> Sparse:
        self.used = dict.fromkeys(self.used, mask)
        return self

    def plus(self, other: Any) -> Any:
        for i, part in other.parts.items():
            self.used[i] = either(self.used.get(i, other.used[i]), other.used[i])
            self.parts[i] = self.parts[i] + part if i in self.parts else part
        return self

    def dense(self) -> Any:
        like = Tensor if isinstance(self.value, Tensor) else np.asarray
        gradients = _Gradients(
            self.parts[i]
            if i in self.parts
            else like(np.zeros(self.dtype[i].shape, self.dtype[i].base))
            for i in range(len(self.dtype.names or ()))
        )
        gradients.used = dict(sorted(self.used.items(), key=operator.itemgetter(0)))
        return gradients


output = primitive(
    "output",
    lambda bundle, index: bundle[str(index)].copy(),
    [lambda g, out, bundle, index: _PerOutput(g, index, bundle.dtype)],
    usage=lambda used, bundle, index: [used],
)


def pack(arrays: Sequence[Array]) -> Array:
    fields = [(str(i), x.dtype, x.shape) for i, x in enumerate(arrays)]
    return np.array(tuple(arrays), np.dtype(fields, align=True))


def unpack(bundle: Any) -> Any:
    """The tuple of outputs: tensors from a tensor, and arrays from an array."""
    return tuple(compute(output, bundle, index=i) for i in range(len(bundle.dtype)))


def arrays_in(tree: Any) -> list[Any]:
    """The values of some tensors or arrays, with one for each output of a bundle."""
    values = [x._value if isinstance(x, Tensor) else x for x in leaves_of(tree)]
    return [array for x in values for array in (unpack(x) if x.dtype.names else [x])]
