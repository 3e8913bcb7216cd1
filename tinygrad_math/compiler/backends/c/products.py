"""The arguments of product.c, and how a product is cut into tasks for the threads."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....autodiff.internal import Array, Shape
from ...memory import aligned
from ...values import Value, View

_WIDEST_PANEL = 64


def instruction(
    value: Value, pointer: Callable[[View], Any], threads: int, keeps_packed: bool
) -> tuple[str, int, list[Any]]:
    """The kernel, its number of tasks and its arguments. With `keeps_packed`, B has a copy."""
    a, b = value.inputs
    (*batch, m, n), k = value.shape, b.shape[-2]
    count, first = math.prod(batch), len(batch)
    middle = first + value.args.get("rows", 1)
    parts = [(a, 0, first), (a, first, middle), (a, middle, None), (b, 0, first)]
    tables = [_offsets(x.shape[start:stop], x.strides[start:stop]) for x, start, stop in parts]
    is_row = m == 1 and tables[2][-1] == k - 1 and b.strides[-2] == 1 and not value.args
    bands = strips = 1
    if threads > 1 and work(value) >= 8:
        bands, strips = _cut(m, n, -(-threads * (4 if work(value) > 1500 else 1) // count))
    packs_a = not value.args and m * k >= 1 << 16 and n // strips >= 64
    packed: Any = 0
    if keeps_packed and count == 1 and not is_row:
        packed = aligned((_rounded_up(k, 16) * _rounded_up(n, _WIDEST_PANEL),), value.dtype)
    arguments = [*map(pointer, (a, b, value.whole())), packed, *tables, m, k, n]
    arguments += [*(a.strides[-2:] if packs_a else (0, 0)), *b.strides[-2:], bands, strips]
    return "dots" if is_row else "product", count * bands * strips, arguments


def work(value: Value) -> float:
    """About how many microseconds it takes. Reading a row of B is like 8 more rows of A."""
    *batch, m, n = value.shape
    return math.prod(batch) * (m + 8) * value.inputs[1].shape[-2] * n / 40_000


def _cut(m: int, n: int, tasks: int) -> tuple[int, int]:
    """Bands of rows and strips of columns. The squarer a task, the less it reads for its work."""
    bands = strips = 1
    while bands * strips < tasks:
        if m / bands >= n / strips or (n / strips < 2 * _WIDEST_PANEL and m / bands >= 8):
            bands *= 2
        else:
            strips *= 2
    return bands, strips


def _rounded_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


@functools.lru_cache(256)
def _offsets(shape: Shape, strides: Shape) -> Array:
    """Of each element of a view, in order."""
    steps = [np.arange(n, dtype=np.int64) * s for n, s in zip(shape, strides, strict=True)]
    return functools.reduce(np.add.outer, steps, np.zeros(1, np.int64)).reshape(-1)
