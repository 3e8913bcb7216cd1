"""Finds the regions of a convolution's product in which the left factor is only padding.

On small images they are a tenth to a half of the work. Windows that overhang the image alike are
put next to each other, which makes the regions few and large.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....autodiff.internal import Array, Shape
from ...products import Slide

_MORE_ROWS, _MORE_TERMS = 4, 12
"""A region costs as if it were so much larger: it packs B, and its tiles load and store C."""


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
    kinds, is_padding = _kinds(shape, slides)
    windows_are_rows = slides[0].windows < slides[0].taps
    windows, terms = (m, k) if windows_are_rows else (k, m)
    images, channels = windows // len(kinds), terms // is_padding.shape[1]
    if channels < 8 or windows < 8 * len(is_padding):
        return whole

    def sorted_within(shares: int) -> Layout:
        each = np.tile(kinds, images)
        order = np.lexsort((each, np.arange(windows) * shares // windows))
        spans = [
            ((i, j), (p * channels, q * channels), is_zero)
            for i, j, kind in _runs(each[order])
            for p, q, is_zero in _runs(is_padding[kind])
        ]
        if windows_are_rows:
            return Layout([Region(*x, *y, is_zero) for x, y, is_zero in spans], rows=order)
        return Layout([Region(*y, *x, is_zero) for x, y, is_zero in spans], terms=order)

    found = sorted_within(1)  # the threads have no say in this, since it changes the rounding
    if sum(map(Region.cost, found.regions)) > 0.99 * whole.regions[0].cost():
        return whole
    return sorted_within(threads) if windows_are_rows and threads > 1 else found  # equal in work


def _kinds(shape: Shape, slides: Sequence[Slide]) -> tuple[Array, Array]:
    """The kind of each window of one image, and for each kind, which of its taps are padding."""
    kinds, inside = np.zeros(1, np.int64), np.ones((1, 1), bool)
    for x in slides:
        places = np.add.outer(np.arange(shape[x.windows]) * x.step, x.starts)
        is_inside = (places >= 0) & (places < x.length)
        patterns, which = np.unique(is_inside, return_inverse=True, axis=0)
        kinds = np.add.outer(kinds * len(patterns), which).ravel()
        inside = np.kron(inside, patterns)
    return kinds, ~inside


def _runs(values: Array) -> list[tuple[int, int, Any]]:
    """The start, the end and the value of each stretch of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [(i, j, values[i].item()) for i, j in itertools.pairwise(edges)]
