"""Convolution, as one product of the kernels with the windows of the input.

With y = convolve(x, w), the sum ⟨y, g⟩ is linear in each of x, w and g. Its three slopes are the
three ops here, so each one's rules are the other two, and no graph keeps the windows. x is
(N, in, *lengths), w is (out, in / groups, *size), and y is (N, out, *counts).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..interface.arrays import Shape
from ..op import Op
from ..sparse import ALL, Mask, any_to
from .registry import compute, primitive
from .shapes import counted
from .windows import Widths, overlap_add, spans, windows, zero_padded

_AT_ONCE = 1 << 20
"""Elements of windows that a forward makes at a time, if one sample has no more."""


class Sliding(NamedTuple):
    """How a kernel of some size slides over the axes that follow the batch and the channels."""

    size: Shape
    stride: Shape
    padding: Widths
    dilation: Shape
    groups: int = 1

    def slack(self, lengths: Shape) -> Shape:
        """How much longer than one window the padded input is."""
        axes = zip(lengths, self.padding, spans(self.size, self.dilation), strict=True)
        return tuple(n + sum(pair) - span for n, pair, span in axes)

    def counts(self, lengths: Shape) -> Shape:
        """How many windows fit."""
        return tuple(n // s + 1 for n, s in zip(self.slack(lengths), self.stride, strict=True))

    def covered(self, counts: Shape) -> Shape:
        """The padded lengths that so many windows fill exactly."""
        axes = zip(counts, self.stride, spans(self.size, self.dilation), strict=True)
        return tuple((n - 1) * step + span for n, step, span in axes)

    def extended(self, extra: Any) -> Sliding:
        """With more padding after each axis."""
        pairs = zip(self.padding, extra, strict=True)
        return self._replace(padding=tuple((a, b + more) for (a, b), more in pairs))

    def trimmed(self, lengths: Shape) -> Sliding:
        """With what is left over after the last window taken off the padding."""
        pairs = zip(self.slack(lengths), self.stride, strict=True)
        return self.extended([-(n % step) for n, step in pairs])

    def geometry(self, *lead: int) -> dict[str, Shape]:
        """The arguments of `windows`."""
        return {key: (*lead, *getattr(self, key)) for key in ("size", "stride", "dilation")}


def _grouped(x: Any, groups: int, axes: int = 1) -> Any:
    """x as a matrix for each group, whose rows are the first `axes` axes."""
    rows, columns = math.prod(x.shape[:axes]) // groups, math.prod(x.shape[axes:])
    return x.reshape((rows, columns) if groups == 1 else (groups, rows, columns))


def _columns(x: Any, how: Sliding) -> Any:
    """A column for each window of each sample. The batch is an axis with windows of one tap."""
    taps = compute(windows, zero_padded(x.swapaxes(0, 1), how.padding), **how.geometry(1))
    return _grouped(taps, how.groups, x.ndim)


def _convolve(x: Any, w: Any, how: Sliding) -> Any:
    y = _grouped(w, how.groups) @ _columns(x, how)
    return y.reshape((w.shape[0], x.shape[0], *how.counts(x.shape[2:]))).swapaxes(0, 1)


def _transposed(y: Any, w: Any, how: Sliding) -> Any:
    columns = _grouped(w, how.groups).swapaxes(-1, -2) @ _grouped(y.swapaxes(0, 1), how.groups)
    taps = columns.reshape((w.shape[1] * how.groups, 1, *how.size, y.shape[0], *y.shape[2:]))
    x = compute(overlap_add, taps, shape=(y.shape[0], *how.covered(y.shape[2:])), **how.geometry(1))
    return zero_padded(x, tuple((-before, -after) for before, after in how.padding)).swapaxes(0, 1)


def _kernels(x: Any, y: Any, how: Sliding) -> Any:
    w = _grouped(y.swapaxes(0, 1), how.groups) @ _columns(x, how).swapaxes(-1, -2)
    return w.reshape((y.shape[1], x.shape[1] // how.groups, *how.size))


# The forwards take a few samples at a time, so that the windows stay small.


def _batches(samples: int, channels: int, counts: Shape, how: Sliding) -> list[slice]:
    step = max(_AT_ONCE // max(channels * math.prod(how.size + counts), 1), 1)
    return [slice(i, i + step) for i in range(0, max(samples, 1), step)]


def _joined(parts: list[Any]) -> Any:
    out = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)  # in C order
    return np.concatenate(parts, out=out)


def _convolve_forward(x: Any, w: Any, how: Sliding) -> Any:
    batches = _batches(len(x), x.shape[1], how.counts(x.shape[2:]), how)
    return _joined([_convolve(x[rows], w, how) for rows in batches])


def _transposed_forward(y: Any, w: Any, how: Sliding) -> Any:
    batches = _batches(len(y), w.shape[1] * how.groups, y.shape[2:], how)
    return _joined([_transposed(y[rows], w, how) for rows in batches])


def _kernels_forward(x: Any, y: Any, how: Sliding) -> Any:
    batches = _batches(len(x), x.shape[1], y.shape[2:], how)
    return sum(_kernels(x[rows], y[rows], how) for rows in batches)


def _reached(op: Op, used: Mask, lengths: Shape, how: Sliding) -> Mask:
    """The places of each sample that `op` carries the used ones to, in any channel."""
    shape = (used.shape[0], 1, *lengths)
    used = any_to(used, shape)
    if math.prod(used.shape[2:]) == 1:
        return used
    ones = np.ones((1, 1, *how.size), np.float32)
    return compute(op, counted(used, shape), ones, how=how._replace(groups=1)) != 0


def _convolve_usage(used: Mask, x: Any, w: Any, how: Sliding) -> list[Mask]:
    lengths, channels = x.shape[2:], any_to(used, (w.shape[0], *[1] * len(how.size)))
    places = _reached(convolve_transposed, used, how.counts(lengths), how.trimmed(lengths))
    return [places, channels.reshape((*channels.shape, 1))]


def _transposed_usage(used: Mask, y: Any, w: Any, how: Sliding) -> list[Mask]:
    lengths = [n - sum(pair) for n, pair in zip(how.covered(y.shape[2:]), how.padding, strict=True)]
    channels = any_to(used, (1, *w.shape[1:2], *[1] * len(lengths))) if how.groups == 1 else ALL
    return [_reached(convolve, used, tuple(lengths), how), channels]


def _kernels_usage(used: Mask, x: Any, y: Any, how: Sliding) -> list[Mask]:
    ones = [1] * len(how.size)
    of_x = any_to(used, (1, x.shape[1], *ones)) if how.groups == 1 else ALL
    return [of_x, any_to(used, (y.shape[1], 1, *ones)).swapaxes(0, 1)]


def _op(name: str, forward: Any, formula: Any, usage: Any, *rules: Callable[..., Any]) -> Op:
    return primitive(name, forward, rules, expansion=formula, product=True, usage=usage)


convolve: Op = _op(
    "convolve",
    _convolve_forward,
    _convolve,
    _convolve_usage,
    lambda g, out, x, w, how: compute(convolve_transposed, g, w, how=how.trimmed(x.shape[2:])),
    lambda g, out, x, w, how: compute(kernel_gradient, x, g, how=how),
)
"""y from x and w. As in every neural network, the kernel is not flipped."""
convolve_transposed: Op = _op(
    "convolve_transposed",
    _transposed_forward,
    _transposed,
    _transposed_usage,
    lambda g, out, y, w, how: compute(convolve, g, w, how=how),
    lambda g, out, y, w, how: compute(kernel_gradient, g, y, how=how),
)
"""Something of x's shape from y and w, for an x that leaves nothing over after the last window."""
kernel_gradient: Op = _op(
    "kernel_gradient",
    _kernels_forward,
    _kernels,
    _kernels_usage,
    lambda g, out, x, y, how: compute(convolve_transposed, y, g, how=how.trimmed(x.shape[2:])),
    lambda g, out, x, y, how: compute(convolve, x, g, how=how),
)
"""Something of w's shape from x and y."""
