"""Samples along an axis: their spacing, differences, slopes, integrals and interpolation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ..interface.operands import as_float
from ..tensor import Tensor, TensorLike, as_tensor
from . import reductions
from .arranging import moveaxis
from .effects import require
from .elementwise import isfinite, where
from .joining import with_rank
from .registry import spelled
from .rounding import floor, mod
from .shapes import Axes, broadcast_to, concatenate, operands
from .sorting import along, argsort, searchsorted, with_axis

__all__ = [
    "cumprod",
    "diff",
    "ediff1d",
    "geomspace",
    "gradient",
    "interp",
    "linspace",
    "logspace",
    "trapezoid",
    "unwrap",
]

_typed = reductions._typed


@spelled(np.linspace)
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    """`num` evenly spaced points, and with `retstep` their spacing too."""
    if num < 0:
        raise ValueError(f"linspace: num counts the points, so it is 0 or more, not {num}.")
    start, stop = map(as_float, operands(start, stop))
    gaps = num - 1 if endpoint else num
    step = (stop - start) / max(gaps, 1)
    counts = np.arange(num).reshape((num,) + (1,) * step.ndim)
    points = counts.astype(step.dtype) * step + start
    if endpoint and num > 1:
        points = where(counts == gaps, stop, points)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = floor(points)
    points = _typed(moveaxis(points, 0, axis), dtype)
    return (points, step if gaps > 0 else step * np.nan) if retstep else points


@spelled(np.logspace)
def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: TensorLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """base ** `linspace`."""
    start, stop, base = operands(start, stop, base)
    powers = linspace(with_rank(start, base.ndim), stop, num, endpoint)
    return _typed(moveaxis(base**powers, 0, axis), dtype)


def _across_zero() -> str:
    return "geomspace: start and stop must have one sign, and cannot be 0. Use linspace across 0."


@spelled(np.geomspace)
def geomspace(
    start: TensorLike, stop: TensorLike, num: int = 50, endpoint: bool = True, *, axis: int = 0
) -> Tensor:
    """`num` float64 points with one ratio between neighbours."""
    start, stop = (as_tensor(x).astype(np.float64) for x in (start, stop))
    require(start.sign() * stop.sign() > 0, _across_zero)
    points = start.sign() * linspace(abs(start).log(), abs(stop).log(), num, endpoint).exp()
    counts = np.arange(num).reshape((num,) + (1,) * (points.ndim - 1))
    points = where(counts == num - bool(endpoint), stop, points)  # the ends are exact
    return moveaxis(where(counts == 0, start, points), 0, axis)


@spelled(np.cumprod)
def cumprod(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running products. They take no division, so every derivative is right at zeros too.

    Stretches are multiplied in float64, and one may overflow where NumPy's order does not.
    """
    x = _typed(operands(a)[0], dtype)
    x, axis = with_axis(x, axis if x.ndim else None)
    dtype = np.prod(np.zeros(0, x.dtype), dtype=dtype).dtype
    x, span = x.astype(np.promote_types(dtype, np.float64) if dtype.kind == "f" else dtype), 1
    while span < x.shape[axis]:  # each element is the product of the `span` that end at it
        longer = along(x, axis, slice(span, None)) * along(x, axis, slice(-span))
        x, span = concatenate([along(x, axis, slice(span)), longer], axis), 2 * span
    return _typed(x, dtype)


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    return along(x, axis, slice(-1)), along(x, axis, slice(1, None))


@spelled(np.diff)
def diff(
    a: TensorLike,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """a[i + 1] − a[i] along an axis, n times over."""
    if n < 0:
        raise ValueError(f"diff: the order n must be 0 or more, not {n}.")
    x, axis = with_axis(a, axis)
    if not n:
        return x.copy()
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = operands(*(part for part in (prepend, x, append) if part is not None))
        x = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        before, after = _neighbours(x, axis)
        x = after != before if x.dtype == bool else after - before
    return x


@spelled(np.ediff1d)
def ediff1d(
    ary: TensorLike, to_end: TensorLike | None = None, to_begin: TensorLike | None = None
) -> Tensor:
    """The `diff` of the flattened tensor, with other values before and after it."""
    parts = (to_begin, diff(with_axis(ary, None)[0]), to_end)
    return concatenate([part for part in parts if part is not None], None)


@spelled(np.unwrap)
def unwrap(p: TensorLike, *, axis: int = -1, period: TensorLike = 2 * math.pi) -> Tensor:
    """Phases, with whole periods added so that no step is longer than half of one."""
    p, period = operands(p, period)
    steps, half = diff(p, axis=axis, prepend=along(p, axis, slice(1))), period / 2
    short = mod(steps + half, period) - half
    short = where((short == -half) & (steps > 0), half, short)
    added = where(abs(steps) < half, 0, short - steps).cumsum(axis)
    return _typed(p + added, np.result_type(p.dtype, period.dtype))


def _slopes(f: Tensor, h: Tensor, edge_order: int) -> Tensor:
    """Along the last axis, the slopes of the parabola through each point and its neighbours."""
    n = f.shape[-1]
    h = (
        h if h.ndim else _typed(h, f.dtype)
    )  # coordinates keep their digits until they are subtracted
    if n <= edge_order or h.shape not in ((), (n,)):
        raise ValueError(
            f"gradient needs {edge_order + 1} or more points along an axis, and one spacing or a "
            f"coordinate for each. It has {n} points, and a spacing of shape {h.shape}."
        )
    gaps = diff(h) if h.ndim else broadcast_to(h, n - 1)
    chords = diff(f) / gaps
    (left, right), (before, after) = _neighbours(chords, -1), _neighbours(gaps, -1)
    if h.ndim:
        inner = (after * left + before * right) / (before + after)
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * h)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        bends = (right - left) / (before + after)
        first, last = first - gaps[0] * bends[..., :1], last + gaps[-1] * bends[..., -1:]
    return _typed(concatenate([first, inner, last], -1), f.dtype)


@spelled(np.gradient)
def gradient(f: TensorLike, *varargs: TensorLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """Finite-difference slopes of samples, a tensor for each axis. Not autodiff's `gradients`."""
    f = as_float(*operands(f))
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [as_float(*operands(h)) for h in varargs or (1.0,)]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if not f.ndim or len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError(
            "gradient takes samples, one spacing or one for each axis, and an edge_order of 1 or "
            "2. For the derivatives of a result, use tm.gradients."
        )
    slopes = tuple(
        moveaxis(_slopes(moveaxis(f, i, -1), spacing, edge_order), -1, i)
        for i, spacing in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@spelled(np.trapezoid)
def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral of samples at the points x, or dx apart, by the trapezoid rule."""
    [y] = operands(y)
    if x is not None:
        [x] = operands(x)
        dx = diff(x, axis=axis) if x.ndim > 1 else moveaxis(with_rank(diff(x), y.ndim), -1, axis)
        if x.ndim == 1 and len(x) != y.shape[axis]:
            raise ValueError(f"trapezoid has {y.shape[axis]} samples, so give as many points x.")
    before, after = _neighbours(y, axis)
    areas: Tensor = (after + before) * dx / 2
    return areas.sum(axis)


def _out_of_order() -> str:
    return "interp: xp must ascend, with no NaN. Reorder xp and fp by argsort(xp)."


@spelled(np.interp)
def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: TensorLike | None = None,
) -> Tensor:
    """In float64, the broken line through (xp, fp) at x. Beyond its ends it is constant.

    It raises if xp does not ascend.
    """
    x, xp, fp = (operands(y)[0].astype(np.float64, copy=False) for y in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}."
        )
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = mod(x, period), argsort(xp := mod(xp, period))
        xp, fp = xp[order], fp[order]
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    require(xp[:-1] <= xp[1:], _out_of_order)
    inside = x.clip(xp[0], xp[-1])
    knot = (searchsorted(xp, inside, "right") - 1).maximum(0)
    end = (knot + 1).minimum(len(xp) - 1)
    start = (end - 1).maximum(0)
    offset, run, rise = inside - xp[knot], xp[end] - xp[start], fp[end] - fp[start]
    rise = where((offset == 0) & ~isfinite(rise), 0, rise)  # a knot keeps its value beside a NaN
    y = fp[knot] + rise / where(run == 0, 1, run) * offset
    y = where(x < xp[0], fp[0] if left is None else left, y)
    return where(x > xp[-1], fp[-1] if right is None else right, y)
