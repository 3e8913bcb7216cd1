"""Gives each stored value its memory, once, reusing that of values which are no longer read."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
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


def lay_out(schedule: Schedule, rooms: Mapping[Value, int]) -> tuple[dict[Value, int], int]:
    """The offset in one arena of each value that needs memory there, and the arena's size.

    `rooms` has the bytes in which each loop's body works. Constants are kept elsewhere.
    """
    last_use: dict[Value, int] = {}
    for i, step in enumerate(schedule.steps):
        last_use.update((value, i) for value in (*(x.base for x in reads(step)), *writes(step)))
    offsets: dict[Value, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    ending: dict[int, list[Value]] = defaultdict(list)
    kept, end = set(schedule.outputs.values()), 0

    def room(value: Value) -> int:
        return _in_lines(rooms.get(value, value.size * value.dtype.itemsize))

    def place(value: Value) -> None:
        nonlocal end
        if free[room(value)]:
            offsets[value] = free[room(value)].pop()
        else:
            offsets[value], end = end, end + room(value)

    for value in dict.fromkeys([*schedule.sources.values(), *schedule.grads.values(), *last_use]):
        if value.kind == "source" and value not in schedule.resident and value.constant is None:
            place(value)
    for i, step in enumerate(schedule.steps):
        for value in writes(step):
            if value not in offsets and value not in schedule.homes:
                place(value)
                if value not in kept:
                    ending[last_use[value]].append(value)
        for value in ending.pop(i, ()):
            free[room(value)].append(offsets[value])
    return offsets, end


def _in_lines(size: int) -> int:
    return -(-size // _LINE) * _LINE


def constants(schedule: Schedule) -> dict[Value, Array]:
    """Memory that holds the constants."""
    read = dict.fromkeys(x.base for step in schedule.steps for x in reads(step))
    offsets, end = {}, 0
    for value in (x for x in read if x.constant is not None):
        offsets[value], end = end, end + _in_lines(value.size * value.dtype.itemsize)
    memory = carved(aligned((end,), np.dtype(np.uint8)), offsets)
    for value, array in memory.items():
        array[...] = value.constant
    return memory


def carved(arena: Array, offsets: Mapping[Value, int]) -> dict[Value, Array]:
    return {x: np.ndarray(x.shape, x.dtype, arena, at) for x, at in offsets.items()}
