"""Recipe: how an array was computed. It can stand in a tensor for that array, and take no memory.

Only the recording of `jit` makes them, and it puts the arrays back before it ends.
"""

from __future__ import annotations

import weakref
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .interface.arrays import Array

_MAX_REPEATS = 4
"""An array that has been computed again so often is kept. A loop may read it on every step."""


class Recipe(np.lib.mixins.NDArrayOperatorsMixin):
    """`compute` made the array from the `inputs`, which are recipes, or arrays that never change.

    It reads like the array. The deque `recent` keeps the latest ones that were asked for.
    """

    def __init__(
        self, array: Array, compute: Callable[..., Any], inputs: Sequence[Any], recent: deque[Array]
    ) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self.ndim, self.size = array.ndim, array.size
        self.compute, self.inputs, self.recent = compute, inputs, recent
        self.alive: Callable[[], Array | None] = weakref.ref(array)
        self.repeats = 0
        self.parts = [x for x in inputs if type(x) is Recipe]
        self.depth: int = 1 + max((x.depth for x in self.parts), default=0)

    def array(self) -> Array:
        """Each missing step is done once, and let go after its last use. Nothing recurses."""
        found: dict[int, Any] = {}  # by a recipe's id, since == compares elements
        needed, missing = [self], []
        for x in needed:  # which grows as the loop runs
            if id(x) not in found:
                found[id(x)] = x.alive()
                if found[id(x)] is None:
                    missing.append(x)
                    needed += x.parts
        uses = Counter(map(id, needed))
        for x in sorted(missing, key=lambda x: x.depth):
            found[id(x)] = x._again([found.get(id(each), each) for each in x.inputs])
            for part in map(id, x.parts):
                uses[part] -= 1
                if not uses[part]:
                    del found[part]
        if not any(x is found[id(self)] for x in tuple(self.recent)):
            self.recent.append(found[id(self)])
        return found[id(self)]  # type: ignore[no-any-return]

    def _again(self, inputs: list[Any]) -> Array:
        array: Array = self.compute(inputs)
        self.repeats += 1
        self.alive = weakref.ref(array) if self.repeats < _MAX_REPEATS else lambda: array
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(at_hand, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.array()[key]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.array().__reduce_ex__(protocol)


def at_hand(value: Any) -> Any:
    """A tensor's value, computed again if a recipe stands in for it."""
    return value.array() if type(value) is Recipe else value
