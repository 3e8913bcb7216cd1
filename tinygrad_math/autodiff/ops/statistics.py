"""Averages, covariances and quantiles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..interface.operands import as_float
from ..tensor import Tensor, TensorLike, as_tensor
from . import reductions
from .arranging import moveaxis
from .diagonals import diagonal
from .effects import require
from .elementwise import isnan, maximum, where
from .joining import with_rank
from .reductions import kept_shape
from .registry import spelled
from .rounding import ceil, floor
from .shapes import Axes, broadcast_to, concatenate, operands
from .sorting import sort, take_along_axis

__all__ = [
    "average",
    "corrcoef",
    "cov",
    "median",
    "nanmedian",
    "nanpercentile",
    "nanquantile",
    "percentile",
    "ptp",
    "quantile",
]


@spelled(np.ptp)
def ptp(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    [x] = operands(a)
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


def _no_weight() -> str:
    return "average: the weights sum to 0, so there is no average. Give some element a weight."


@spelled(np.average)
def average(
    a: TensorLike,
    axis: Axes = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """Σ weights · a / Σ weights, and if `returned` that divisor too."""
    if weights is None:
        [a] = operands(a)
        result = a.mean(axis, keepdims=keepdims)
        total = Tensor(math.prod(a.shape[i] for i in reductions._axes(a, axis)), dtype=result.dtype)
    else:
        a, w = operands(a, weights)
        w = as_float(w).astype(np.result_type(as_float(a).dtype, w.dtype), copy=False)
        if w.shape != a.shape:
            axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
            if not axes or w.shape != tuple(a.shape[i] for i in axes):
                raise ValueError(
                    f"average: weights of shape {w.shape} must have the shape {a.shape}, or the "
                    f"lengths of the axes given, which are axis={axis}."
                )
            w = moveaxis(with_rank(w, a.ndim), range(-len(axes), 0), axes)
        total = w.sum(axis, keepdims=keepdims)
        require(total != 0, _no_weight)
        result = (a * w).sum(axis, keepdims=keepdims) / total
    return (result, broadcast_to(total, result.shape)) if returned else result


def _bad_weights() -> str:
    return "cov: no weight may be negative, and fweights, which are counts, must be whole numbers."


@spelled(np.cov)
def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
) -> Tensor:
    """The float64 covariance matrix of the rows of m and y, or without `rowvar` of the columns."""
    given = [operands(x)[0].astype(np.float64, copy=False) for x in ([m] if y is None else [m, y])]
    if any(x.ndim > 2 for x in given):
        raise ValueError(f"cov takes vectors and matrices, not {[x.shape for x in given]}.")
    data = concatenate([with_rank(x if rowvar else x.T, 2) for x in given])
    n, ddof = data.shape[1], int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        centred = data - data.mean(1, keepdims=True)
        return (centred @ centred.T / max(n - ddof, 0)).squeeze()
    counts, trust = (
        as_tensor(np.ones(n) if w is None else w).astype(np.float64) for w in (fweights, aweights)
    )
    if not counts.shape == trust.shape == (n,):
        raise ValueError(f"cov: give the weights as a vector, one for each of {n} observations.")
    require((counts >= 0) & (counts == floor(counts)) & (trust >= 0), _bad_weights)
    w = counts * trust
    centred = data - as_tensor(average(data, 1, w, keepdims=True))
    freedom = maximum(w.sum() - ddof * (w * trust).sum() / w.sum(), 0)
    return ((centred * w) @ centred.T / freedom).squeeze()


@spelled(np.corrcoef)
def corrcoef(x: TensorLike, y: TensorLike | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlations of the rows of x and y, or without `rowvar` of the columns."""
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    spread = diagonal(c).sqrt()
    r = c / spread[:, None] / spread
    return r - (r - r.clip(-1, 1)).detach()  # only rounding is clipped, so the slopes stay


# Quantiles


def _bad_fraction(q: Any) -> str:
    return f"A quantile is from 0 to 1, and a percentile from 0 to 100. This one is {q} of 1."


def _quantile(
    a: TensorLike,
    q: TensorLike | None,
    axis: Axes,
    keepdims: bool,
    method: str = "linear",
    *,
    out_of: int = 1,
    skip_nans: bool = False,
) -> Tensor:
    """The quantiles q / out_of, along new first axes. With q None, it is the median."""
    if method != "linear":
        raise NotImplementedError(f"Quantiles have the method 'linear' only, not {method!r}.")
    x = as_float(*operands(a))
    axes = reductions._axes(x, axis)
    others = tuple(n for i, n in enumerate(x.shape) if i not in axes)
    n = math.prod(x.shape[i] for i in axes)
    rows = moveaxis(x, axes, range(-len(axes), 0)).reshape((*others, n))
    rows = sort(rows if n else np.full((*others, 1), np.nan, x.dtype))

    fraction = Tensor(0.5) if q is None else operands(q)[0].astype(np.float64) / out_of
    if q is not None:
        require((fraction >= 0) & (fraction <= 1), _bad_fraction, fraction)
    last = (~isnan(rows)).sum(-1, keepdims=True) - 1 if skip_nans else np.array([n - 1])
    place = with_rank(fraction.ravel() * maximum(last, 0), rows.ndim)
    below = floor(place)
    above = ceil(place) if q is None else (below + 1).minimum(last)
    low, high = (take_along_axis(rows, i.astype(np.intp)) for i in (below, above))
    if q is None:
        result = low / 2 + high / 2
    else:
        dtype = np.result_type(*(y.dtype for y in operands(x, q)))
        result = (low + (high - low) * (place - below)).astype(dtype, copy=False)
    if not skip_nans:
        result = where(isnan(rows[..., -1:]), rows[..., -1:], result)
    shape = kept_shape(x.shape, axes) if keepdims else others
    return moveaxis(result, -1, 0).reshape(fraction.shape + shape)


@spelled(np.median)
def median(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return _quantile(a, None, axis, keepdims)


@spelled(np.nanmedian)
def nanmedian(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The `median` of the elements that are not NaN."""
    return _quantile(a, None, axis, keepdims, skip_nans=True)


@spelled(np.quantile)
def quantile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The values at the fractions q of the way through the sorted elements, interpolated.

    The only `method` is "linear".
    """
    return _quantile(a, q, axis, keepdims, method)


@spelled(np.nanquantile)
def nanquantile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The `quantile` of the elements that are not NaN."""
    return _quantile(a, q, axis, keepdims, method, skip_nans=True)


@spelled(np.percentile)
def percentile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The `quantile` q / 100."""
    return _quantile(a, q, axis, keepdims, method, out_of=100)


@spelled(np.nanpercentile)
def nanpercentile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The `percentile` of the elements that are not NaN."""
    return _quantile(a, q, axis, keepdims, method, out_of=100, skip_nans=True)
