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
from .padding import layout
from .sources import Instruction, library
from .threads import SHARED_FROM

_WIDEST_PANEL = 64


class Products:
    """Writes the instructions for one schedule's products, which share their tables."""

    def __init__(self, threads: int) -> None:
        self.threads, self.offsets = threads, functools.cache(_offsets)

    def instruction(
        self, value: Value, pointer: Callable[[View], Any], is_fixed: bool
    ) -> Instruction:
        """If B `is_fixed` through the steps of a loop, it is packed once for them all."""
        a, b = value.inputs
        (*batch, m, n), k = value.shape, b.shape[-2]
        count, first = math.prod(batch), len(batch)
        middle = first + value.args.get("rows", 1)
        parts = [(a, 0, first), (a, first, middle), (a, middle, None), (b, 0, first)]
        tables = [self.offsets(x.shape[i:j], x.strides[i:j]) for x, i, j in parts]
        is_row = m == 1 and tables[2][-1] == k - 1 and 1 in b.strides[-2:] and not value.args
        bands = strips = 1
        if self.threads > 1 and work(value) >= SHARED_FROM:
            bands, strips = _cut(m, n, -(-self.threads * (2 if work(value) > 1500 else 1) // count))
        packs_a = (
            not value.args
            and m * k >= 1 << 16
            and n // strips >= (192 if a.strides[-1] == 1 else 64)
        )
        is_strewn = bool(value.args) and k > 1 and int(tables[2][1]) * value.dtype.itemsize >= 64
        slides = value.args.get("slides", ())
        regions, rows, terms = layout(a.shape, slides, m, k, min(bands, self.threads))
        c_rows = self.offsets((m,), (n,))
        if rows is not None:
            tables[1], c_rows = tables[1][rows], c_rows[rows]
        if terms is not None:
            tables[2] = tables[2][terms]
        packed: Any = 0
        if keeps_b := is_fixed and count == 1 and not is_row and terms is None:
            packed = aligned((_rounded_up(k, 16) * _rounded_up(n, _WIDEST_PANEL),), value.dtype)
        arguments = [*map(pointer, (a, b, value.whole())), packed, *tables, m, k, n]
        arguments += [*(a.strides[-2:] if packs_a else (0, 0)), *b.strides[-2:], bands, strips]
        arguments += [c_rows, 0 if terms is None else terms]
        arguments += [np.array([*regions, (0,) * 5], np.int64), is_strewn]
        name = ("dots" if b.strides[-2] == 1 else "row_sums") if is_row else "product"
        file = "one_row.c" if is_row else "product.c"
        kernel = library("product.h", file, bits=8 * value.dtype.itemsize), name
        return Instruction(
            kernel, count * bands * strips, arguments, work(value), "pack_all" * keeps_b
        )


def work(value: Value) -> float:
    """About how many microseconds it takes. Reading a row of B is like 8 more rows of A."""
    *batch, m, n = value.shape
    return math.prod(batch) * (m + 8) * value.inputs[1].shape[-2] * n / 40_000


def _cut(m: int, n: int, tasks: int) -> tuple[int, int]:
    """Bands of rows and strips of columns. The squarer a task, the less it reads for its work."""
    bands = strips = 1
    while bands * strips < tasks:
        if m / bands >= 8 and n / strips < max(m / bands + 1, 2 * _WIDEST_PANEL):
            bands *= 2
        else:
            strips *= 2
    return bands, strips


def _rounded_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


def _offsets(shape: Shape, strides: Shape) -> Array:
    """Of each element of a view, in order."""
    steps = [np.arange(n, dtype=np.int64) * s for n, s in zip(shape, strides, strict=True)]
    return functools.reduce(np.add.outer, steps, np.zeros(1, np.int64)).reshape(-1)
