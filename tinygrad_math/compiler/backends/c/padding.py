"""Finds the regions of a convolution's product in which the left factor is only padding.

On small images they are a tenth to a half of the work. Windows that overhang the image alike are
put next to each other, which makes the regions few and large.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....autodiff.internal import Array, Shape
from ...products import Slide

_MORE_ROWS, _MORE_TERMS = 4, 12
"""A region costs as if it were so much larger: it packs B, and its tiles load and store C."""

_MIN_CHANNELS, _MAX_KINDS = 8, 256
"""With fewer channels, or more ways for a window to overhang, the regions are too thin to pay."""


class Region(NamedTuple):
    """The rows of A from `top` to `bottom`, and their terms from `start` to `end`."""

    top: int
    bottom: int
    start: int
    end: int
    is_zero: bool = False

    def cost(self) -> int:
        rows = 0 if self.is_zero else self.bottom - self.top
        return (rows + _MORE_ROWS) * (self.end - self.start + _MORE_TERMS)


class Layout(NamedTuple):
    """Each row's regions come in the order of their terms. An order of None is the usual one."""

    regions: list[Region]
    rows: Array | None = None
    terms: Array | None = None


def layout(shape: Shape, slides: Sequence[Slide], m: int, k: int, threads: int) -> Layout:
    """For an A of that shape, which is m by k, and whose rows so many threads share."""
    whole = Layout([Region(0, m, 0, k)])
    if not slides:
        return whole
    windows_are_rows = slides[0].windows < slides[0].taps  # A has its rows' axes first
    windows, terms = (m, k) if windows_are_rows else (k, m)
    channels = terms // math.prod(len(x.starts) for x in slides)
    if channels < _MIN_CHANNELS or not (found := _kinds(shape, slides)):
        return whole
    kinds, is_padding = np.tile(found[0], windows // len(found[0])), found[1]

    def sorted_within(shares: int) -> Layout:
        order = np.lexsort((kinds, np.arange(windows) * shares // windows))
        spans = [
            ((i, j), (p * channels, q * channels), is_zero)
            for i, j, kind in _runs(kinds[order])
            for p, q, is_zero in _runs(is_padding[kind])
        ]
        if windows_are_rows:
            return Layout([Region(*x, *y, is_zero) for x, y, is_zero in spans], rows=order)
        return Layout([Region(*y, *x, is_zero) for x, y, is_zero in spans], terms=order)

    alone = sorted_within(1)  # the threads have no say in this choice, which changes the rounding
    if sum(map(Region.cost, alone.regions)) > 0.99 * whole.regions[0].cost():
        return whole
    is_shared = windows_are_rows and threads > 1
    return sorted_within(threads) if is_shared else alone  # so that each has as much to do


def _kinds(shape: Shape, slides: Sequence[Slide]) -> tuple[Array, Array] | None:
    """The kind of each window of one image, and for each kind, which of its taps are padding.

    It is None if no tap is, or if there are too many kinds.
    """
    kinds, inside = np.zeros(1, np.int64), np.ones((1, 1), bool)
    for x in slides:
        shifts = np.arange(shape[x.windows]) * x.step
        before, within = (np.searchsorted(sorted(x.starts), end - shifts) for end in (0, x.length))
        overhangs = before * (len(x.starts) + 1) + within  # which counts of taps, as one number
        _, examples, which = np.unique(overhangs, return_index=True, return_inverse=True)
        if len(inside) * len(examples) > _MAX_KINDS:
            return None
        places = np.add.outer(shifts[examples], x.starts)
        kinds = np.add.outer(kinds * len(examples), which).ravel()
        inside = np.kron(inside, (places >= 0) & (places < x.length))
    return None if inside.all() else (kinds, ~inside)


def _runs(values: Array) -> list[tuple[int, int, Any]]:
    """The start, the end and the value of each stretch of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [(i, j, values[i].item()) for i, j in itertools.pairwise(edges)]
