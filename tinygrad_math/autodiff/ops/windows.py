"""Sliding windows over the last axes, of which convolutions and pooling are made.

Along each axis, tap i of window j is the element i · dilation + j · stride. There are as many
windows as fit. The functions here take arrays as well as tensors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ..interface.arrays import Shape
from ..op import Op
from ..sparse import Mask, only_where
from ..tensor import Tensor
from .indexing import Key, assemble
from .reductions import kept_shape, largest
from .registry import composite, compute, primitive
from .shapes import stack

Widths: TypeAlias = tuple[tuple[int, int], ...]
"""How much is added before and after each of the last axes. A negative width removes."""


def spans(size: Shape, dilation: Shape) -> Shape:
    """How many elements a window reaches across."""
    return tuple((k - 1) * gap + 1 for k, gap in zip(size, dilation, strict=True))


def layout(
    shape: Shape, strides: Shape, size: Shape, stride: Shape, dilation: Shape
) -> tuple[Shape, Shape]:
    """The shape and the strides of the windows, as a view of an array that has the given ones."""
    lead = len(shape) - len(size)
    axes = zip(shape[lead:], spans(size, dilation), stride, strict=True)
    counts = [(n - span) // step + 1 for n, span, step in axes]
    steps = [a * b for a, b in zip(strides[lead:] * 2, dilation + stride, strict=True)]
    return (*shape[:lead], *size, *counts), (*strides[:lead], *steps)


def _taps(size: Shape, stride: Shape, dilation: Shape) -> Iterator[tuple[Shape, Key]]:
    """Each tap, and the slices that take it from every window. They suit any length."""
    for tap in np.ndindex(size):
        axes = zip(tap, size, stride, dilation, strict=True)
        yield tap, (..., *(slice(i * d, (i + 1 - k) * d or None, s) for i, k, s, d in axes))


def _windows(x: Any, **geometry: Shape) -> Any:
    return np.lib.stride_tricks.as_strided(x, *layout(x.shape, x.strides, **geometry)).copy()


def _stacked(x: Tensor, **geometry: Shape) -> Tensor:
    taps = [x[key] for _, key in _taps(**geometry)]
    return stack(taps, -1 - len(geometry["size"])).reshape(layout(x.shape, x.shape, **geometry)[0])


def _windows_rule(g: Any, out: Any, x: Any, **geometry: Shape) -> Any:
    return compute(overlap_add, g, shape=x.shape[-len(geometry["size"]) :], **geometry)


def _overlap_add(x: Any, shape: Shape, **geometry: Shape) -> Any:
    places = (slice(None),) * len(shape)
    pieces = [(x[..., *tap, *places], key, ()) for tap, key in _taps(**geometry)]
    return assemble(pieces, (*x.shape[: -2 * len(shape)], *shape))


windows: Op = primitive("windows", _windows, [_windows_rule], expansion=_stacked, linear=True)
"""From (..., *lengths) to (..., *size, *counts): an axis of taps, and one of windows, for each."""
overlap_add: Op = composite(
    "overlap_add",
    _overlap_add,
    [lambda g, out, x, shape, **geometry: compute(windows, g, **geometry)],
    linear=True,
)
"""Its transpose: each window is added back where it came from, in last axes of the `shape`."""


def tap_axes(x: Any, rank: int) -> Shape:
    """The axes that run within a window, for windows over `rank` axes."""
    return tuple(range(x.ndim - 2 * rank, x.ndim - rank))


def _window_max_rule(g: Any, out: Any, x: Any, rank: int) -> Any:
    axis = tap_axes(x, rank)
    kept, size = kept_shape(x.shape, axis), [x.shape[i] for i in axis]
    countdown = np.arange(math.prod(size), 0, -1, dtype=np.float32).reshape(*size, *[1] * rank)
    scores = ((x == out.reshape(kept)) | np.isnan(x)) * countdown
    first = scores == compute(largest, scores, axis=axis, keepdims=True)
    return only_where(first, g.reshape(kept))


def _window_max_usage(used: Mask, x: Any, rank: int) -> list[Mask]:
    return [used.reshape((*used.shape[:-rank], *[1] * rank, *used.shape[-rank:]))]


window_max = composite(
    "window_max",
    lambda x, rank: compute(largest, x, axis=tap_axes(x, rank), keepdims=False),
    [_window_max_rule],
    usage=_window_max_usage,
)
"""The largest tap of each window. Unlike with `max`, the first of equals gets all the gradient."""


def _on_last_axes(op: Op, rows: int, batched: list[bool], x: Tensor, /, **args: Any) -> Tensor:
    return op(x, **args)


for _op in (windows, overlap_add, window_max):
    _op.batch_rule = partial(_on_last_axes, _op)


def cropped(x: Any, widths: Widths) -> Any:
    """x without what the negative widths remove."""
    key = [slice(max(-before, 0), min(after, 0) or None) for before, after in widths]
    return x[..., *key] if np.min(widths, initial=0) < 0 else x


def zero_padded(x: Any, widths: Widths) -> Any:
    """x with zeros added, and then cropped."""
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    if np.any(added):
        lead = x.ndim - len(widths)
        lengths = [n + sum(pair) for n, pair in zip(x.shape[lead:], added, strict=True)]
        key = (..., *(slice(before, -after or None) for before, after in added))
        x = assemble([(x, key, ())], (*x.shape[:lead], *lengths))
    return cropped(x, widths)
