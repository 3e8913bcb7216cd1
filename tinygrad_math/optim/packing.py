"""An eager update as a few NumPy calls on long vectors, however many parameters there are.

The parameters' arrays become adjacent parts of one vector, and so does each kind of state. A tensor
that is given another array has left its pack, and the next step packs them all again.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autodiff.internal import (
    MODE,
    Array,
    Tensor,
    Unguarded,
    array_of,
    mark_changed,
    set_array,
    using,
)

_BLOCK = 1 << 15
"""The elements updated at a time, so that a formula's temporaries stay in the cache."""

_FLUSH_EVERY = 32
"""Running means of a zero gradient decay into denormal numbers, which are slow, and stay there."""

Update: TypeAlias = Callable[..., tuple[Any, ...]]


def working_dtype(x: Tensor) -> np.dtype[Any]:
    """The dtype of x's updates and state. In float16, eps and the square of 1e-4 would be 0."""
    return np.promote_types(x.dtype, np.float32)


def cut(vector: Array, tensors: Sequence[Tensor]) -> list[Array]:
    """Adjacent views of the vector, or of a stack's last axis, in the tensors' shapes."""
    parts = np.split(vector, np.cumsum([x.size for x in tensors[:-1]], dtype=int), axis=-1)
    stack = vector.shape[:-1]
    return [part.reshape(stack + x.shape) for part, x in zip(parts, tensors, strict=True)]


def as_vector(tensors: Sequence[Tensor]) -> Array:
    """A copy of the tensors' values, end to end, in float64."""
    return np.concatenate([array_of(x) for x in tensors], axis=None, dtype=np.float64)


def assign_vector(tensors: Sequence[Tensor], vector: Array) -> None:
    """Give each tensor its part of the vector."""
    for x, part in zip(tensors, cut(vector, tensors), strict=True):
        x.data = part


def _join(tensors: Sequence[Tensor]) -> Array:
    """A vector of the tensors' values, of which each then holds its own part."""
    vector: Array = np.concatenate([array_of(x) for x in tensors], axis=None)
    for x, part in zip(tensors, cut(vector, tensors), strict=True):
        set_array(x, part)
    return vector


class Single(NamedTuple):
    """Under a tape nothing is packed: one parameter and its state are updated as tensors."""

    position: int
    tensors: Sequence[Tensor]
    lag: Any

    def apply(self, update: Update, lr: Any, t: Any, grads: Sequence[Any]) -> None:
        with using(grad=False, observers=MODE.get().tapes):
            t = t - self.lag if isinstance(self.lag, Tensor) else t
            operands = (grads[self.position], *self.tensors)
            new = update(lr, t, *(x.astype(working_dtype(x), copy=False) for x in operands))
            for x, value in zip(self.tensors, new, strict=True):
                x.data = value


class Pack:
    """Parameters of one dtype that have sat out the same number of steps, `lag`."""

    def __init__(self, rows: Mapping[int, Sequence[Tensor]], lag: float) -> None:
        """By its position in the optimizer, each parameter and then its state."""
        self.lag = lag
        self.tensors = [x for row in rows.values() for x in row]
        vectors = [_join(column) for column in zip(*rows.values(), strict=True)]
        self.arrays = [array_of(x) for x in self.tensors]
        gradient = np.empty_like(vectors[0], working_dtype(self.tensors[0]))
        self.parts = list(zip(rows, cut(gradient, [row[0] for row in rows.values()]), strict=True))
        self.blocks = [
            [vector[start : start + _BLOCK] for vector in (gradient, *vectors)]
            for start in range(0, len(gradient), _BLOCK)
        ]

    def apply(self, update: Update, lr: float, t: float, grads: Sequence[Any]) -> None:
        t -= self.lag
        for i, part in self.parts:
            part[...] = grads[i]
        mark_changed(self.tensors)
        for g, w, *state in self.blocks:
            updated = update(lr, t, g, w.astype(g.dtype, copy=False), *state)
            for old, new in zip((w, *state), updated, strict=True):
                if new is not old:
                    old[...] = new
            if t % _FLUSH_EVERY == 0:
                for part in state:
                    part[abs(part) < np.finfo(g.dtype).tiny] = 0


class Packer(Unguarded):
    """An optimizer's packs. They are a cache, so a copy or a pickle starts with none."""

    __slots__ = ("lags", "packs", "state")

    def __init__(self) -> None:
        self.packs: list[Pack] = []
        self.lags: Sequence[float | None] = ()
        self.state: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Packer, ()

    def holds(self, state: object, lags: Sequence[float | None]) -> bool:
        """Whether the packs are those that `pack` would make, and no tensor has left them."""
        if state is not self.state or lags != self.lags:
            return False
        for pack in self.packs:
            if not all(map(operator.is_, map(array_of, pack.tensors), pack.arrays)):
                return False
        return True

    def pack(
        self,
        params: Sequence[Tensor],
        state: Sequence[Sequence[Tensor]],
        lags: Sequence[float | None],
    ) -> None:
        """Group the parameters whose lag is not None."""
        groups: dict[tuple[Any, float], dict[int, Sequence[Tensor]]] = {}
        for i, (p, parts, lag) in enumerate(zip(params, state, lags, strict=True)):
            if lag is not None:
                groups.setdefault((p.dtype, lag), {})[i] = (p, *parts)
        self.packs = [Pack(rows, lag) for (_, lag), rows in groups.items()]
        self.state, self.lags = state, lags
