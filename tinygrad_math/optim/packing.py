"""An eager update as a few NumPy calls on long vectors, however many parameters there are.

The parameters' arrays become adjacent parts of one vector, and so does each kind of state. A tensor
that is given another array has left its pack, and the next step packs them all again.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..autodiff.arrays import Array
from ..autodiff.tensor import Tensor, tick

_BLOCK = 1 << 15
"""The elements updated at a time, so that a formula's temporaries stay in the cache."""

_FLUSH_EVERY = 32
"""Running means of a zero gradient decay into denormal numbers, which are slow, and stay there."""

_array_of = operator.attrgetter("_data")


def _join(tensors: Sequence[Tensor]) -> Array:
    """A vector of the tensors' values, of which each then holds its own part."""
    vector: Array = np.concatenate([x._data for x in tensors], axis=None)
    ends = itertools.accumulate(x.size for x in tensors)
    for x, end in zip(tensors, ends, strict=True):
        x._data = vector[end - x.size : end].reshape(x.shape)
    return vector


class Pack:
    """Parameters of one dtype that have sat out the same number of steps, `lag`."""

    def __init__(self, rows: Sequence[Sequence[Tensor]], lag: int) -> None:
        """Each row is a parameter and then its state."""
        self.lag = lag
        self.params = [row[0] for row in rows]
        self.tensors = [x for row in rows for x in row]
        vectors = [_join(column) for column in zip(*rows, strict=True)]
        self.arrays = [x._data for x in self.tensors]
        self.gradient = np.empty_like(vectors[0])
        self.blocks = [
            [vector[start : start + _BLOCK] for vector in (self.gradient, *vectors)]
            for start in range(0, len(self.gradient), _BLOCK)
        ]

    def apply(self, update: Callable[..., tuple[Any, ...]], lr: float, t: float) -> None:
        grads = [p._grad._data if isinstance(p._grad, Tensor) else p._grad for p in self.params]
        np.concatenate(grads, axis=None, out=self.gradient)
        stamp = tick()
        for x in self.tensors:
            x._stamp = stamp
        for g, *held in self.blocks:
            for old, new in zip(held, update(lr, t, g, *held), strict=True):
                old[...] = new
            if t % _FLUSH_EVERY == 0 and g.dtype != np.float16:
                for state in held[1:]:
                    state[abs(state) < np.finfo(g.dtype).tiny] = 0


class Packer:
    """An optimizer's packs. They are a cache, so a copy or a pickle starts with none."""

    __slots__ = ("lags", "packs", "state")

    def __init__(self) -> None:
        self.packs: list[Pack] = []
        self.lags: Sequence[int | None] = ()
        self.state: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Packer, ()

    def holds(self, state: object, lags: Sequence[int | None]) -> bool:
        """Whether the packs are those that `pack` would make, and no tensor has left them."""
        if state is not self.state or lags != self.lags:
            return False
        for pack in self.packs:
            if not all(map(operator.is_, map(_array_of, pack.tensors), pack.arrays)):
                return False
        return True

    def pack(
        self,
        params: Sequence[Tensor],
        state: Sequence[Sequence[Tensor]],
        lags: Sequence[int | None],
    ) -> None:
        """Group the parameters whose lag is not None."""
        groups: dict[tuple[Any, int], list[Sequence[Tensor]]] = {}
        for p, parts, lag in zip(params, state, lags, strict=True):
            if lag is not None:
                groups.setdefault((p.dtype, lag), []).append((p, *parts))
        self.packs = [Pack(rows, lag) for (_, lag), rows in groups.items()]
        self.state, self.lags = state, lags
