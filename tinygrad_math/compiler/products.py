"""Lowers matrix products and convolutions to one kind of value, the product.

Its left factor is a view of shape (*batch, *rows, *depth), and its right one (*batch, k, n). With
several axes of rows and of depth, the left can be the windows of an image, which are never stored.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..autodiff import Op
from ..autodiff.internal import Array, Shape
from ..autodiff.ops import elementwise, products, reductions
from ..autodiff.ops.convolutions import Sliding
from ..autodiff.ops.windows import Widths
from ..autodiff.program import Node
from . import pieces
from .values import FLOATS, Value, View, inverse

if TYPE_CHECKING:
    from .lower import Lowering

THIN_PRODUCT = 1 << 16
"""Multiply-adds up to which a product with a vector is a fused loop."""

_FEW_TERMS = 256
"""The same for any product. So few take less time than the setting up of tiles."""


class Slide(NamedTuple):
    """Along one axis of an image, tap t of window i is at i · step + starts[t].

    The image has `length` elements there, and the rest is padding.
    """

    windows: int  # the left factor's axes for i and for t, counted from its end
    taps: int
    step: int
    starts: range
    length: int


def _contracted(a: Array, b: Array, **_: Any) -> Array:
    return a.reshape(*b.shape[:-2], -1, b.shape[-2]) @ b


_contraction = Op("contraction", _contracted, None)  # in no program, and so not in the registry
_contraction.built_in = True


def _product(lowering: Lowering, a: View, b: View, rows: int, slides: Sequence[Slide] = ()) -> View:
    """Of shape (*batch, *rows, n). The `slides` tell which elements of `a` are padding."""
    lead = a.shape[: len(b.shape) - 2 + rows]
    if len(b.shape) == 3 and b.shape[0] >= 8 and b.shape[2] == a.strides[0] == 1 and rows > 1:
        return lowering.reshaped(_depthwise(lowering, a, b, rows), (*lead, 1))
    is_packed_once = lowering.is_body and b.base.kind == "source"
    if not is_packed_once and _is_deep(a, b) and (y := _in_parts(lowering, a, b, rows, slides)):
        return y
    shape = (*b.shape[:-2], math.prod(lead[len(b.shape) - 2 :]), b.shape[-1])
    how = {"rows": rows, "slides": slides}
    op, args = (products.matmul, {}) if len(a.shape) == len(shape) else (_contraction, how)
    value = Value("product", shape, a.dtype, op, (a, b), args)
    return lowering.reshaped(lowering.share(value), (*lead, b.shape[-1]))


def _depthwise(lowering: Lowering, a: View, b: View, rows: int) -> View:
    """A convolution with a group for each channel is a loop, whose vectors run across groups."""
    last = len(a.shape) - 1
    a = a.transposed((*range(1, last + 1), 0))
    b = lowering.reshaped(lowering.dense(b.transposed((1, 2, 0))), a.shape[rows:])
    terms = lowering.map(elementwise.multiply, a.shape, a.dtype, a, b)
    sums = lowering.reduced(reductions.total, terms, tuple(range(rows, last)), a.dtype)
    return sums.transposed((last, *range(last)))


def _is_deep(a: View, b: View) -> bool:
    """Whether it is one long sum with a small result, which threads share best in parts."""
    *batch, k, n = b.shape
    return k >= max(512, 4 * n, 4 * a.size // k) and math.prod(batch) == 1


def _in_parts(
    lowering: Lowering, a: View, b: View, rows: int, slides: Sequence[Slide]
) -> View | None:
    """The sum of a batch of products, each over a part of the first axis of the depth."""
    axis, k = len(b.shape) - 2 + rows, b.shape[-2]
    length = a.shape[axis]
    if slides and slides[0].taps == axis - len(a.shape):  # they would describe all of the taps
        slides = ()
    if length % 2:
        if length < 5 or k < 32 * length:
            return None
        cut, before = k - k // length, (slice(None),) * axis  # an odd one goes by itself
        most = a.indexed((*before, slice(-1))), b.indexed(np.s_[..., :cut, :])
        last = a.indexed((*before, slice(-1, None))), b.indexed(np.s_[..., cut:, :])
        x, y = (_product(lowering, *pair, rows, slides) for pair in (most, last))
        return lowering.map(elementwise.add, x.shape, x.dtype, x, y)
    count = math.gcd(length, 8 if k >= 2048 else 2)

    def split(x: View, i: int) -> View:
        shape = (*x.shape[:i], x.shape[i] // count, *x.shape[i + 1 :])
        return x.strided((count, *shape), (x.strides[i] * shape[i], *x.strides))

    parts = _product(lowering, split(a, axis), split(b, len(b.shape) - 2), rows, slides)
    total = lowering.reduced(reductions.total, parts, (0,), a.dtype)
    return lowering.reshaped(total, parts.shape[1:])


def matmul(lowering: Lowering, node: Node, a: View, b: View) -> View | None:
    if node.dtype not in FLOATS:
        return None
    a = lowering.reshaped(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = lowering.reshaped(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    a, b = _factor(lowering, a, node.dtype), _factor(lowering, b, node.dtype)
    if len(a.shape) > 2 and len(b.shape) == 2:  # one tall product in place of many
        a = lowering.reshaped(a, (a.size // a.shape[-1], a.shape[-1]))
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.broadcast(batch + x.shape[-2:]) for x in (a, b))
    if (y := _thin_product(lowering, a, b)) is None:
        if _is_narrow(a, b):  # its transpose fills the tiles
            y = lowering.dense(_product(lowering, b.swapped(), a.swapped(), 1).swapped())
        else:
            y = _product(lowering, a, b, 1)
    return lowering.reshaped(y, node.shape)


def _is_narrow(a: View, b: View) -> bool:
    (m, k), n = a.shape[-2:], b.shape[-1]
    return m * k > 1024 if n == 1 else n <= 4 and min(m, k) >= 16 and a.strides[-2] == 1


def linear(lowering: Lowering, node: Node, x: View, weight: View, *bias: View) -> View | None:
    """Recording its expansion would take three copies of the weight."""
    y = matmul(lowering, node, x, weight.swapped())
    if y is None or not bias:
        return y
    return lowering.map(elementwise.add, node.shape, node.dtype, y, *bias)


def _factor(lowering: Lowering, x: View, dtype: Any) -> View:
    """A matrix whose rows or columns are in order."""
    steps = [s for s, n in zip(x.strides[-2:], x.shape[-2:], strict=True) if n > 1]
    fits = not steps or (min(steps) > 0 and (len(steps) == 1 or min(steps) == 1))
    return x if fits and x.dtype == dtype else lowering.copied(x, dtype)


def _thin_product(lowering: Lowering, a: View, b: View) -> View | None:
    """As a loop, a product that would leave most of a tile empty or fill it with a few terms."""
    (*batch, m, k), n = a.shape, b.shape[-1]
    if k == 1 or (k <= 4 and n >= 8 and math.prod(batch) * m > 4):
        each = partial(lowering.map, elementwise.multiply, (*batch, m, n), a.dtype)
        b = lowering.dense(b) if k > 1 and b.strides[-1] > 1 else b
        outers = [
            each(a.indexed(np.s_[..., i, None]), b.indexed(np.s_[..., i, None, :]))
            for i in range(k)
        ]
        return reduce(partial(lowering.map, elementwise.add, (*batch, m, n), a.dtype), outers)
    if a.size * n <= _FEW_TERMS:
        a, b = a.indexed((..., None)), b.indexed((..., None, slice(None), slice(None)))
        terms = lowering.map(elementwise.multiply, (*batch, m, k, n), a.dtype, a, b)
        return lowering.reduced(reductions.total, terms, (len(batch) + 1,), a.dtype)
    if 1 not in (m, n) or m * k * n > THIN_PRODUCT:
        return None
    matrix, vector = (a, b.swapped()) if n == 1 else (b.swapped(), a)
    if not (matrix.strides[-2] == 1 or k >= 16 or m == n):
        return None
    terms = lowering.map(elementwise.multiply, matrix.shape, a.dtype, matrix, vector)
    return lowering.reduced(reductions.total, terms, (len(batch) + 1,), a.dtype)


# Convolutions. Their results have the channels last in memory, so that vectors run along those.


def has_one_float_dtype(node: Node) -> bool:
    alike = all(x.dtype == node.dtype and x.size for x in (node, *node.inputs))
    return alike and node.dtype in FLOATS


def _channels_last(rank: int) -> Shape:
    return 0, *range(2, 2 + rank), 1


def _padded(lowering: Lowering, x: View, widths: Widths, order: Shape) -> View:
    """With zeros added or elements removed along the last axes, and with its axes in that order."""
    x = x.indexed((..., *(slice(max(-a, 0), min(b, 0) or None) for a, b in widths)))
    added = [(max(a, 0), max(b, 0)) for a, b in widths]
    if not np.any(added) and x.transposed(order).is_dense():
        return x
    shape = (*x.shape[:2], *(n + sum(pair) for n, pair in zip(x.shape[2:], added, strict=True)))
    key = (..., *(slice(a, -b or None) for a, b in added))
    return pieces.assembled(lowering, shape, x.dtype, [x], [key], order=order)


def can_slide(node: Node) -> bool:
    """Negative padding may remove all of the input, and then nothing is left to take views of."""
    how: Sliding = node.args["how"]
    lengths = node.inputs[0].shape[2:]
    left = [n + min(a, 0) + min(b, 0) for n, (a, b) in zip(lengths, how.padding, strict=True)]
    return has_one_float_dtype(node) and min(left) > 0


def _patches(lowering: Lowering, x: View, how: Sliding, by_taps: bool) -> View:
    """(groups, N, *counts, *depth), where the depth is (*taps, channels) or (channels, *taps)."""
    rank = len(how.size)
    order = _channels_last(rank) if by_taps else tuple(range(2 + rank))
    x = _padded(lowering, x, how.padding, order)
    x = lowering.reshaped(x, (x.shape[0], how.groups, x.shape[1] // how.groups, *x.shape[2:]))
    taps, counts = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
    depth = (*taps, 2) if by_taps else (2, *taps)
    return x.windows(**how.geometry()).transposed((1, 0, *counts, *depth))


def _slides(x: View, how: Sliding, windows: int, taps: int) -> list[Slide]:
    """For a left factor whose axes of windows and of taps begin at those places."""
    axes = zip(how.size, how.stride, how.dilation, how.padding, x.shape[2:], strict=True)
    return [
        Slide(windows + i, taps + i, stride, range(-before, size * gap - before, gap), length)
        for i, (size, stride, gap, (before, _), length) in enumerate(axes)
    ]


def _by_taps(x: Shape, w: Shape) -> bool:
    """Whether to reorder the kernels to suit the image, and not the image to suit the kernels."""
    return math.prod(w) < math.prod(x)


def _as_image(lowering: Lowering, y: View) -> View:
    """From (groups, N, *counts, channels) to (N, groups · channels, *counts)."""
    last = len(y.shape) - 1
    y = y.transposed((*range(1, last), 0, last))
    y = lowering.reshaped(y, (*y.shape[:-2], y.shape[-2] * y.shape[-1]))
    return y.transposed((0, last - 1, *range(1, last - 1)))


def convolve(lowering: Lowering, node: Node, x: View, w: View, how: Sliding) -> View:
    rank, by_taps = len(how.size), _by_taps(x.shape, w.shape)
    w = lowering.reshaped(w, (how.groups, w.shape[0] // how.groups, *w.shape[1:]))
    taps = range(3, 3 + rank)
    w = w.transposed((0, *taps, 2, 1) if by_taps else (0, 2, *taps, 1))
    w = lowering.reshaped(w, (how.groups, math.prod(w.shape[1:-1]), w.shape[-1]))
    a, slides = _patches(lowering, x, how, by_taps), _slides(x, how, -2 * rank - 1, -rank - 1)
    return _as_image(lowering, _product(lowering, a, w, 1 + rank, slides if by_taps else ()))


def kernel_gradient(lowering: Lowering, node: Node, x: View, y: View, how: Sliding) -> View:
    rank, by_taps = len(how.size), _by_taps(x.shape, node.shape)
    a = _patches(lowering, x, how, by_taps)
    a = a.transposed((0, *range(2 + rank, 3 + 2 * rank), *range(1, 2 + rank)))
    b = lowering.dense(y.transposed(_channels_last(rank)))
    b = lowering.reshaped(b, (y.size // y.shape[1], how.groups, y.shape[1] // how.groups))
    slides, last = _slides(x, how, -rank, -2 * rank - 2), 2 + rank
    w = _product(lowering, a, b.transposed((1, 0, 2)), 1 + rank, slides if by_taps else ())
    w = w.transposed(
        (0, last, last - 1, *range(1, last - 1)) if by_taps else (0, last, *range(1, last))
    )
    return lowering.reshaped(lowering.dense(w), node.shape)


def _phases(
    length: int, size: int, stride: int, before: int, gap: int
) -> list[tuple[int, Any, Any]]:
    """Along one axis, x[first::stride] gets from each of some taps a stretch of y.

    Each phase is `first`, the range of its taps, and the range of their stretches' starts.
    """
    period, found = stride // math.gcd(stride, gap), []
    for first in range(min(stride, length)):
        for tap in range(min(period, size)):
            start, rest = divmod(first + before - tap * gap, stride)
            if not rest:
                taps, shift = range(tap, size, period), period * gap // stride
                found.append((first, taps, range(start, start - len(taps) * shift, -shift)))
    return found


def convolve_transposed(lowering: Lowering, node: Node, y: View, w: View, how: Sliding) -> View:
    is_plain = how.groups == how.stride[-1] == how.dilation[-1] == 1 and 3 <= how.size[-1] <= 8
    channels = node.shape[1]  # in phases, they fill the vectors, and y is padded to the result
    useful = channels / (channels + -channels % 8) * y.shape[-1] / node.shape[-1]
    wastes = (channels < 8 or useful < 0.7) and node.size * y.shape[1] > THIN_PRODUCT
    return (_in_runs if is_plain and wastes else _in_phases)(lowering, node.shape, y, w, how)


def _in_runs(lowering: Lowering, shape: Shape, y: View, w: View, how: Sliding) -> View:
    """The k taps of the last axis join the channels. That fills vectors, and spares padding.

    Then each element of y gives a run of k pixels, and the runs of every k-th lie end to end.
    """
    (*size, k), rank, channels = how.size, len(how.size), shape[1]
    w = w.transposed((0, rank + 1, *range(1, rank + 1)))
    w = lowering.reshaped(w, (w.shape[0], k * channels, *size, 1))
    others = how._replace(size=(*size, 1), padding=(*how.padding[:-1], (0, 0)))
    order, parts, keys = _channels_last(rank), [], []
    for first in range(min(k, y.shape[-1])):
        some = y.indexed((..., slice(first, None, k)))
        wanted = (shape[0], k * channels, *shape[2:-1], some.shape[-1])
        runs = _in_phases(lowering, wanted, some, w, others).transposed(order)
        runs = lowering.reshaped(runs, (*runs.shape[:-2], k * some.shape[-1], channels))
        start = first - how.padding[-1][0]
        low, high = max(start, 0), min(start + runs.shape[-2], shape[-1])
        if low < high:
            runs = runs.transposed(inverse(order))
            parts.append(runs.indexed((..., slice(low - start, high - start))))
            keys.append((..., slice(low, high)))
    return pieces.assembled(lowering, shape, y.dtype, parts, keys, order)


def _in_phases(lowering: Lowering, shape: Shape, y: View, w: View, how: Sliding) -> View:
    """Each phase of the result is a convolution of y with some of the taps, at stride 1."""
    rank, lengths = len(how.size), shape[2:]
    befores = [before for before, _ in how.padding]
    axes = list(map(_phases, lengths, how.size, how.stride, befores, how.dilation))
    widths = []
    for phases, n, step, count in zip(axes, lengths, how.stride, y.shape[2:], strict=True):
        ends = [starts[0] + len(range(first, n, step)) for first, _, starts in phases]
        lowest = min([0, *(starts[-1] for *_, starts in phases)])
        widths.append((-lowest, max([count, *ends]) - count))
    unpadded, y = y.shape[2:], _padded(lowering, y, tuple(widths), _channels_last(rank))
    w = lowering.reshaped(w, (how.groups, w.shape[0] // how.groups, *w.shape[1:]))
    sample, channel, *strides = y.strides
    parts, keys = [], []
    for phase in itertools.product(*axes):
        firsts, taps, starts = zip(*phase, strict=True)
        key = (
            ...,
            *(slice(first, None, step) for first, step in zip(firsts, how.stride, strict=True)),
        )
        counts = map(len, map(range, firsts, lengths, how.stride))
        windows = (how.groups, y.shape[0], *counts, *map(len, taps), w.shape[1])
        shifts = [s * x.step for s, x in zip(strides, starts, strict=True)]
        offset = sum(
            s * (x[0] + low) for s, x, (low, _) in zip(strides, starts, widths, strict=True)
        )
        a = y.strided(windows, (channel * w.shape[1], sample, *strides, *shifts, channel), offset)
        b = w.indexed((..., *(slice(x.start, None, x.step) for x in taps)))
        b = lowering.dense(b.transposed((0, *range(3, 3 + rank), 1, 2)))
        b = lowering.reshaped(b, (how.groups, math.prod(b.shape[1:-1]), b.shape[-1]))
        slides = [
            Slide(i - 2 * rank - 1, i - rank - 1, 1, starts[i], unpadded[i]) for i in range(rank)
        ]
        parts.append(_as_image(lowering, _product(lowering, a, b, 1 + rank, slides)))
        keys.append(key)
    if len(parts) == 1 and parts[0].shape == shape:
        return parts[0]
    return pieces.assembled(lowering, shape, y.dtype, parts, keys, _channels_last(rank))
