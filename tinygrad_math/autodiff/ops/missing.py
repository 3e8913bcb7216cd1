"""Functions that pass over NaNs. What is passed over gets a gradient of exactly 0."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ..interface.operands import as_float
from ..tensor import Tensor, TensorLike
from . import reductions
from .elementwise import isnan, where
from .reductions import norm
from .registry import spelled
from .sequences import cumprod
from .shapes import Axes, operands

__all__ = [
    "nan_to_num",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]

_typed = reductions._typed


def _filled(a: TensorLike, value: TensorLike, places: Tensor | None = None) -> Tensor:
    """`a` with the value in some places, which are by default its NaNs. Integers have none."""
    [x] = operands(a)
    if x.dtype.kind != "f":
        return x.copy()
    return _typed(where(isnan(x) if places is None else places, value, x), x.dtype)


@spelled(np.nan_to_num)
def nan_to_num(
    x: TensorLike,
    *,
    nan: TensorLike = 0.0,
    posinf: TensorLike | None = None,
    neginf: TensorLike | None = None,
) -> Tensor:
    """x with numbers for its NaNs and infinities. The latter default to the largest floats."""
    [x] = operands(x)
    largest = np.finfo(as_float(x).dtype).max
    y = _filled(_filled(x, nan), largest if posinf is None else posinf, x == np.inf)
    return _filled(y, -largest if neginf is None else neginf, x == -np.inf)


@spelled(np.nansum)
def nansum(
    a: TensorLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Σ a, with NaNs as 0."""
    return _filled(a, 0).sum(axis, dtype, keepdims=keepdims)


@spelled(np.nanprod)
def nanprod(
    a: TensorLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Π a, with NaNs as 1."""
    return _filled(a, 1).prod(axis, dtype, keepdims=keepdims)


@spelled(np.nancumsum)
def nancumsum(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running sums, with NaNs as 0."""
    return _filled(a, 0).cumsum(axis, dtype)


@spelled(np.nancumprod)
def nancumprod(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Running products, with NaNs as 1."""
    return cumprod(_filled(a, 1), axis, dtype)


def _count(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return (~isnan(x)).sum(axis, keepdims=keepdims)


@spelled(np.nanmax)
def nanmax(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element that is not NaN, or NaN if there is none."""
    [x] = operands(a)
    largest = _filled(x, -np.inf).max(axis, keepdims=keepdims)
    return _filled(largest, np.nan, _count(x, axis, keepdims) == 0)


@spelled(np.nanmin)
def nanmin(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element that is not NaN, or NaN if there is none."""
    [x] = operands(a)
    smallest = _filled(x, np.inf).min(axis, keepdims=keepdims)
    return _filled(smallest, np.nan, _count(x, axis, keepdims) == 0)


@spelled(np.nanmean)
def nanmean(
    a: TensorLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The mean of the elements that are not NaN."""
    x = as_float(*operands(a))
    total = nansum(x, axis, dtype or np.promote_types(x.dtype, np.float32), keepdims=keepdims)
    return _typed(total / _count(x, axis, keepdims), dtype or x.dtype)


def _deviations(x: Tensor, axis: Axes, ddof: float, keepdims: bool) -> tuple[Tensor, Tensor]:
    x, freedom = _typed(x, np.promote_types(x.dtype, np.float32)), _count(x, axis, keepdims) - ddof
    deviations = where(isnan(x), 0, x - nanmean(x, axis, keepdims=True))
    return deviations, where(freedom > 0, freedom, np.nan)


@spelled(np.nanvar)
def nanvar(a: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The `var` of the elements that are not NaN."""
    x = as_float(*operands(a))
    deviations, freedom = _deviations(x, axis, ddof, keepdims)
    return _typed((deviations**2).sum(axis, keepdims=keepdims) / freedom, x.dtype)


@spelled(np.nanstd)
def nanstd(a: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The `std` of the elements that are not NaN."""
    x = as_float(*operands(a))
    deviations, freedom = _deviations(x, axis, ddof, keepdims)
    return _typed(norm(deviations, None, axis, keepdims) / freedom.sqrt(), x.dtype)
