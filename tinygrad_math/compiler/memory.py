"""Gives each stored value its memory, once, reusing that of values which are no longer read."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..autodiff.internal import Array, Shape
from .schedule import Schedule, reads, writes
from .values import Value

_LINE = 64


def aligned(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class _Arena:
    """The stretches that are free, as (start, stop) in order. The last one has no end."""

    def __init__(self) -> None:
        self.free: list[tuple[int, float]] = [(0, math.inf)]
        self.size = 0

    def take(self, size: int) -> int:
        """The start of the first stretch that has room."""
        i = next(i for i, (start, stop) in enumerate(self.free) if stop - start >= size)
        start, stop = self.free[i]
        self.free[i : i + 1] = [(start + size, stop)] if start + size < stop else []
        self.size = max(self.size, start + size)
        return start

    def release(self, start: int, stop: float) -> None:
        """Free a stretch, joined to its free neighbours."""
        i = bisect.bisect(self.free, (start, stop))
        if self.free[i][0] == stop:
            stop = self.free.pop(i)[1]
        if i and self.free[i - 1][1] == start:
            start = self.free.pop(i := i - 1)[0]
        self.free.insert(i, (start, stop))


def lay_out(schedule: Schedule, room: Callable[[Value], int]) -> tuple[dict[Value, int], int]:
    """The offset in one arena of each value that needs memory there, and the arena's size.

    `room` gives what a value takes, or what a loop's body works in. Constants are kept elsewhere.
    """
    last_use: dict[Value, int] = {}
    for i, step in enumerate(schedule.steps):
        last_use.update((value, i) for value in (*(x.base for x in reads(step)), *writes(step)))
    offsets: dict[Value, int] = {}
    ending: dict[int, list[Value]] = defaultdict(list)
    kept, arena = set(schedule.outputs.values()), _Arena()

    for value in dict.fromkeys([*schedule.sources.values(), *schedule.grads.values(), *last_use]):
        if value.kind == "source" and value not in schedule.resident and value.constant is None:
            offsets[value] = arena.take(room(value))
    for i, step in enumerate(schedule.steps):
        for value in writes(step):
            if value not in offsets and value not in schedule.homes:
                offsets[value] = arena.take(room(value))
                if value not in kept and room(value):
                    ending[last_use[value]].append(value)
        for value in ending.pop(i, ()):
            arena.release(offsets[value], offsets[value] + room(value))
    return offsets, arena.size


def in_lines(value: Value) -> int:
    """Its bytes, rounded up to whole cache lines."""
    return -(-value.size * value.dtype.itemsize // _LINE) * _LINE


def constants(schedule: Schedule) -> dict[Value, Array]:
    """Memory that holds the constants."""
    read = dict.fromkeys(x.base for step in schedule.steps for x in reads(step))
    offsets, end = {}, 0
    for value in (x for x in read if x.constant is not None):
        offsets[value], end = end, end + in_lines(value)
    memory = carved(aligned((end,), np.dtype(np.uint8)), offsets)
    for value, array in memory.items():
        array[...] = value.constant
    return memory


def carved(arena: Array, offsets: Mapping[Value, int]) -> dict[Value, Array]:
    return {x: np.ndarray(x.shape, x.dtype, arena, at) for x, at in offsets.items()}
