"""Ops that combine the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .. import ops
from ..interface.arrays import Shape, add_up, is_long_sum
from ..interface.operands import as_float
from ..op import Op
from ..sparse import Mask, any_to, only_where
from ..tensor import Tensor, TensorLike, as_tensor
from .elementwise import astype, divide, square, where
from .registry import composite, compute, primitive, spelled
from .shapes import Axes, broadcast, concatenate, ravel, reshape, shaped, transpose

__all__ = [
    "argmax",
    "argmin",
    "cumsum",
    "logsumexp",
    "max",
    "mean",
    "min",
    "norm",
    "prod",
    "std",
    "sum",
    "var",
]


def _axes(x: Tensor, axis: Axes) -> Shape:
    if axis is None:
        return tuple(range(x.ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    if isinstance(axis, Tensor) and axis.dtype.kind == "f":
        raise TypeError("An axis is an int. To compare two tensors, use tm.maximum or tm.minimum.")
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _count(x: Any, axis: Shape) -> int:
    return math.prod([x.shape[i] for i in axis])


def kept_shape(shape: Shape, axis: Shape) -> Shape:
    """The shape of a reduction with keepdims."""
    return tuple([1 if i in axis else n for i, n in enumerate(shape)])


def _kept(reduced: Any, x: Any, axis: Shape) -> Any:
    """A reduction of x, or its gradient, shaped so that it broadcasts against x."""
    return shaped(reduced, kept_shape(x.shape, axis)) if reduced.ndim else reduced


def _sum_rule(g: Any, out: Any, x: Any, axis: Shape, keepdims: bool) -> Any:
    return compute(broadcast, _kept(g, x, axis), shape=x.shape)


def _reduced_usage(used: Mask, x: Any, axis: Shape, keepdims: bool) -> list[Mask]:
    """Each element of a reduction uses all that it combines."""
    lengths = iter(used.shape)
    kept = (
        used.shape if keepdims else tuple(1 if i in axis else next(lengths) for i in range(x.ndim))
    )
    return [shaped(used, kept)]


def _row_usage(used: Mask, x: Any, axis: Shape) -> list[Mask]:
    """Each element of a softmax uses its whole row."""
    return [any_to(used, kept_shape(x.shape, axis))]


def _extreme(name: str, ufunc: np.ufunc, beaten: np.ufunc) -> Op:
    """max or min. Ties share the gradient evenly."""

    def rule(g: Any, out: Any, x: Any, axis: Shape, keepdims: bool) -> Any:
        winners = ~beaten(x, _kept(out, x, axis))
        ties = compute(total, winners.astype(g.dtype), axis=axis, keepdims=keepdims)
        return only_where(winners, _sum_rule(g / ties, out, x, axis, keepdims))

    return primitive(name, ufunc.reduce, [rule], usage=_reduced_usage)


total = primitive("sum", add_up, [_sum_rule], linear=True, usage=_reduced_usage)
largest = _extreme("max", np.maximum, np.less)
smallest = _extreme("min", np.minimum, np.greater)
average = composite(
    "mean",
    lambda x, axis, keepdims: compute(total, x, axis=axis, keepdims=keepdims) / _count(x, axis),
    [lambda g, out, x, axis, keepdims: _sum_rule(g / _count(x, axis), out, x, axis, keepdims)],
    linear=True,
    usage=_reduced_usage,
)
first_largest = primitive("argmax", np.argmax, None)
first_smallest = primitive("argmin", np.argmin, None)


def _reduce(op: Op, a: TensorLike, axis: Axes, keepdims: bool) -> Tensor:
    a = as_tensor(a)
    return op(a, axis=_axes(a, axis), keepdims=bool(keepdims))


def _typed(a: TensorLike, dtype: DTypeLike | None) -> Tensor:
    if dtype is None:
        return as_tensor(a)
    if isinstance(dtype, bool):
        raise TypeError("After the axis comes a dtype. Give keepdim= or unbiased= by keyword.")
    return astype(a, dtype, copy=False)


@spelled(np.sum)
def sum(
    a: TensorLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Σ a over the axes, or over all.

    Unlike in NumPy, a float32 or float16 `sum`, `mean` or `cumsum` of more than 512 terms keeps its
    digits along every axis.
    """
    return _typed(_reduce(total, _typed(a, dtype), axis, keepdims), dtype)


def _with_room(f: Callable[[Tensor], Tensor], a: TensorLike) -> Tensor:
    """f(a), by way of float32 if a is float16, in which a sum of many terms would overflow."""
    a = as_float(a)
    return f(a.astype(np.float32)).astype(a.dtype) if a.dtype.char == "e" else f(a)


@spelled(np.mean)
def mean(
    a: TensorLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Σ a / n."""
    return _with_room(lambda x: _reduce(average, x, axis, keepdims), _typed(a, dtype))


@spelled(np.max, np.amax)
def max(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest elements, without their indices. Ties share the gradient evenly."""
    return _reduce(largest, a, axis, keepdims)


@spelled(np.min, np.amin)
def min(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest elements, without their indices. Ties share the gradient evenly."""
    return _reduce(smallest, a, axis, keepdims)


@spelled(np.argmax)
def argmax(a: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element."""
    return first_largest(a, axis=axis, keepdims=keepdims)


@spelled(np.argmin)
def argmin(a: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element."""
    return first_smallest(a, axis=axis, keepdims=keepdims)


@spelled(np.any)
def any(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is true."""
    return sum(_typed(a, bool), axis, keepdims=keepdims) > 0


@spelled(np.all)
def all(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is true."""
    return ~any(~_typed(a, bool), axis, keepdims=keepdims)


@spelled(np.prod)
def prod(
    a: TensorLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Π a, as a tree of products, so that every derivative is right at zeros too."""
    a = _typed(a, dtype)
    a = _typed(a, np.prod(np.zeros(0, a.dtype), dtype=dtype).dtype)
    axes = _axes(a, axis)
    others = [i for i in range(a.ndim) if i not in axes]
    shape = [a.shape[i] for i in others]
    rows = reshape(transpose(a, [*axes, *others]), [_count(a, axes), *shape])
    while len(rows) != 1:
        if len(rows) % 2 or not len(rows):
            rows = concatenate([rows, np.ones((1, *shape), a.dtype)])
        else:
            rows = rows[::2] * rows[1::2]
    return reshape(rows, kept_shape(a.shape, axes) if keepdims else shape)


def _cumsum_rule(g: Any, out: Any, x: Any, axis: int) -> Any:
    backwards = (slice(None),) * axis + (slice(None, None, -1),)
    return compute(running_total, g[backwards], axis=axis)[backwards]


def _running_total(x: Any, axis: int) -> Any:
    if is_long_sum(x, (axis,)):
        return x.cumsum(axis, np.float64).astype(x.dtype)
    return x.cumsum(axis)


running_total = primitive("cumsum", _running_total, [_cumsum_rule], linear=True)


@spelled(np.cumsum)
def cumsum(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running sums along an axis, or along the flattened tensor."""
    a = _typed(a, dtype)
    if a.dtype == np.float16:
        return cumsum(a, axis, np.float32).astype(a.dtype)
    if axis is None or not a.ndim:
        a = ravel(a)
    return _typed(running_total(a, axis=normalize_axis_index(axis or 0, a.ndim)), dtype)


# Lengths. At 0 the slope of ‖x‖ is taken as 0, as that of |x| is. The curvature there is unbounded
# and comes out as NaN or infinite, never as a plausible number.


def _euclidean(x: Any, axis: Shape, keepdims: bool) -> Any:
    """√Σx², with x scaled by a power of two where its squares would overflow or vanish."""
    if not x.size:
        return compute(total, x, axis=axis, keepdims=keepdims)
    large = 2.0 ** (np.finfo(x.dtype).maxexp * 5 // 16)
    top, one = compute(largest, np.abs(x), axis=axis, keepdims=keepdims), np.ones((), x.dtype)
    scale = np.where(top > large, large**-2, np.where(top < 1 / large, large**2, one))
    x = x * _kept(scale, x, axis)
    return np.sqrt(compute(total, x * x, axis=axis, keepdims=keepdims)) / scale


_direction: Op = composite(
    "direction",
    lambda x, length: x / np.where(length == 0, 1, length),
    divide.gradients,
    elementwise=True,
    steep=True,
)
_length = composite(
    "norm",
    _euclidean,
    [
        lambda g, out, x, axis, keepdims: (
            _kept(g, x, axis) * compute(_direction, x, _kept(out, x, axis))
        )
    ],
    usage=_reduced_usage,
)


@spelled(np.linalg.norm)
def norm(
    x: TensorLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """A vector's p-norm, or a matrix's "fro", "nuc", ±1, ±2 or ±∞ norm, as `np.linalg.norm`.

    At zeros its slope is 0, and the second derivative of the 2-norm is NaN or infinite.
    """
    x = as_float(x)
    if x.dtype == np.float16:
        return norm(x.astype(np.float32), ord, axis, keepdims).astype(x.dtype)
    axes = _axes(x, None) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return _reduce(_length, x, axes, keepdims)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        sums = sum(abs(x), axes[0] if ord in (1, -1) else axes[1], keepdims=True)
        return (max if ord in (1, np.inf) else min)(sums, axes, keepdims=keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        others = [i for i in range(x.ndim) if i not in axes]
        values = ops.spectra.singular_values(transpose(x, [*others, *axes]))
        values = values * (values > 0)  # for the slope 0 at 0
        size = min(values, -1) if ord == -2 else sum(values[..., : 1 if ord == 2 else None], -1)
        return reshape(size, kept_shape(x.shape, axes)) if keepdims else size
    if len(axes) != 1 or isinstance(ord, str):
        raise ValueError(
            f"norm: ord={ord!r} is not available over {len(axes)} axes. Give one axis for a "
            "p-norm, or two with ord None, 'fro', 'nuc', ±1, ±2 or ±inf. PyTorch's norm is p=."
        )
    if math.isinf(ord):
        return (max if ord > 0 else min)(abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return sum(abs(x).sign(), axes, keepdims=keepdims)
    if ord == 1 or not x.size:
        return sum(abs(x), axes, keepdims=keepdims)
    # ‖x‖ = c‖x/c‖ for any constant c > 0, and this one keeps the powers in range.
    size = where(x == 0, 0, abs(x)) if ord < 1 else abs(x)  # the power is steep at 0
    top = (max if ord > 0 else min)(size.detach(), axes, keepdims=keepdims)
    unit = where((top > 0) & (top < np.inf), top, 1)
    powers = sum((size / _kept(unit, x, axes)) ** ord, axes, keepdims=keepdims)
    return where(top == 0, 0, unit * powers ** (1 / ord))


def _deviations(a: Tensor, axis: Axes, ddof: float) -> tuple[Tensor, float]:
    a = _typed(a, np.promote_types(a.dtype, np.float32))
    freedom = _count(a, _axes(a, axis)) - ddof
    return a - mean(a, axis, keepdims=True), freedom if freedom > 0 else 0


@spelled(np.var)
def var(
    a: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """Σ (a − mean)² / (n − ddof). As in NumPy, ddof is 0 by default; PyTorch's is 1."""
    a = as_float(_typed(a, dtype))
    deviations, freedom = _deviations(a, axis, ddof)
    return _typed(sum(square(deviations), axis, keepdims=keepdims) / freedom, a.dtype)


@spelled(np.std)
def std(
    a: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """√var, with slope 0 where all elements are equal."""
    a = as_float(_typed(a, dtype))
    deviations, freedom = _deviations(a, axis, ddof)
    return _typed(norm(deviations, None, axis, keepdims) / math.sqrt(freedom), a.dtype)


# Sums of exponentials. Each subtracts the largest element first, so that none overflows.


def _shifted(x: Any, axis: Shape) -> Any:
    return x - compute(largest, x, axis=axis, keepdims=True) if x.size else x


def _normalised(x: Any, axis: Shape) -> Any:
    powers = np.exp(_shifted(x, axis))
    return powers / compute(total, powers, axis=axis, keepdims=True)


def _log_normalised(x: Any, axis: Shape) -> Any:
    x = _shifted(x, axis)
    return x - np.log(compute(total, np.exp(x), axis=axis, keepdims=True)) if x.size else -x


@np.errstate(divide="ignore", over="ignore")
def _log_sum_exp(x: Any, axis: Shape, keepdims: bool) -> Any:
    top = compute(largest if x.size else total, x, axis=axis, keepdims=keepdims)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(
        compute(total, np.exp(x - _kept(top, x, axis)), axis=axis, keepdims=keepdims)
    )


_softmax = composite(
    "softmax",
    _normalised,
    [lambda g, out, x, axis: out * (g - compute(total, g * out, axis=axis, keepdims=True))],
    usage=_row_usage,
)
_log_softmax = composite(
    "log_softmax",
    _log_normalised,
    [lambda g, out, x, axis: g - np.exp(out) * compute(total, g, axis=axis, keepdims=True)],
    usage=_row_usage,
)
_logsumexp = composite(
    "logsumexp",
    _log_sum_exp,
    [lambda g, out, x, axis, keepdims: _kept(g, x, axis) * compute(_softmax, x, axis=axis)],
    steep=True,  # at a row of −∞, which masked logits can be
    usage=_reduced_usage,
)


def logsumexp(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """ln Σ eᵃ."""
    return _with_room(lambda x: _reduce(_logsumexp, x, axis, keepdims), a)


def softmax(z: TensorLike, axis: Axes = -1) -> Tensor:
    """eᶻ / Σ eᶻ along an axis."""
    return _with_room(lambda x: _softmax(x, axis=_axes(x, axis)), z)


def log_softmax(z: TensorLike, axis: Axes = -1) -> Tensor:
    """z − ln Σ eᶻ along an axis."""
    return _with_room(lambda x: _log_softmax(x, axis=_axes(x, axis)), z)
