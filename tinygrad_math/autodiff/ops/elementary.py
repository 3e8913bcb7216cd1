"""NumPy's other elementwise functions.

One is a primitive where a formula would lose digits or a derivative. Its expansion is for ONNX and
the prover, so it must be defined wherever the function is.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..interface.operands import as_float, as_operands
from ..tensor import Tensor, TensorLike, as_tensor
from . import elementwise, reductions
from .elementwise import astype, isnan, maximum, minimum, power, sigmoid, softplus, where
from .registry import compute, spelled

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arctan2",
    "arctanh",
    "cbrt",
    "copysign",
    "deg2rad",
    "degrees",
    "exp2",
    "fabs",
    "float_power",
    "fmax",
    "fmin",
    "hypot",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "rad2deg",
    "radians",
    "reciprocal",
    "sinc",
]

_op, _zero = elementwise._op, elementwise._zero

_LN2, _LN10 = math.log(2), math.log(10)


def _real(x: TensorLike) -> Tensor:
    """x as a float. As in NumPy's ufuncs, a small integer type gives a small float type."""
    tensor = as_tensor(x)
    return tensor.astype(np.promote_types(tensor.dtype, np.float16), copy=False)


# Angles and lengths


def _leg(x: Any) -> Any:
    """√(1 − x²), which keeps its digits near ±1."""
    return np.sqrt((1 - x) * (1 + x))


def _angle(y: Tensor, x: Tensor) -> Tensor:
    y, x = as_float(y), as_float(x)
    acute = where(abs(x) == abs(y), abs(y).sign(), abs(y / x)).arctan()
    return copysign(where(copysign(1, x) < 0, math.pi - acute, acute), y)


def _length(a: Tensor, b: Tensor) -> Tensor:
    a, b = abs(as_float(a)), abs(as_float(b))
    long, short = maximum(a, b), minimum(a, b)
    return long * (1 + where(short == long, 1, short / long) ** 2).sqrt()


def _over_squared_length(side: Any, y: Any, x: Any) -> Any:
    length = np.hypot(y, x)
    return side / length / length


copysign = _op(
    "copysign",
    np.copysign,
    lambda g, out, a, b: g * (np.sign(a) * np.sign(out)),
    _zero,
    c="copysign{f}({0}, {1})",
)
hypot = _op(
    "hypot",
    np.hypot,
    lambda g, out, a, b: g * compute(reductions._direction, a, out),  # 0 at the origin, as for norm
    lambda g, out, a, b: g * compute(reductions._direction, b, out),
    c="hypot{f}({0}, {1})",
    expansion=_length,
)
arctan2 = _op(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_length(x, y, x),
    lambda g, out, y, x: -g * _over_squared_length(y, y, x),
    c="atan2{f}({0}, {1})",
    expansion=_angle,
    steep=True,
)
arcsin = _op(
    "arcsin",
    np.arcsin,
    lambda g, out, x: g / _leg(x),
    c="asin_{bits}({0})",
    expansion=lambda x: 2 * (x / (1 + _leg(as_float(x)))).arctan(),
    steep=True,
)
arccos = _op(
    "arccos",
    np.arccos,
    lambda g, out, x: -g / _leg(x),
    c="acos_{bits}({0})",
    expansion=lambda x: arctan2(_leg(as_float(x)), x),
    steep=True,
)
arccosh = _op(
    "arccosh",
    np.arccosh,
    lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    c="acosh{f}({0})",
    expansion=lambda x: 2 * ((x - 1.0) / 2).sqrt().arcsinh(),
    steep=True,
)
arctanh = _op(
    "arctanh",
    np.arctanh,
    lambda g, out, x: g / ((1 - x) * (1 + x)),
    c="atanh{f}({0})",
    expansion=lambda x: (as_float(x).log1p() - (-as_float(x)).log1p()) / 2,
    steep=True,
)


@spelled(np.deg2rad, np.radians)
def deg2rad(x: TensorLike) -> Tensor:
    """Degrees as radians."""
    return _real(x) * (math.pi / 180)


@spelled(np.rad2deg, np.degrees)
def rad2deg(x: TensorLike) -> Tensor:
    """Radians as degrees."""
    return _real(x) * (180 / math.pi)


radians, degrees = deg2rad, rad2deg


@spelled(np.sinc)
def sinc(x: TensorLike) -> Tensor:
    """sin(πx) / πx. Near 0 it is a series, so that its derivatives are right there too."""
    angle = math.pi * as_float(x)
    near = abs(angle) < 1
    half, far = where(near, angle / 2, 0), where(near, 1, angle)
    squared = half**2
    series: Any = 1
    for n in range(16, 0, -2):  # sin(half) / half
        series = 1 - series * squared / (n * (n + 1))
    return where(near, series * half.cos(), far.sin() / far)


# Powers and logarithms

cbrt = _op(
    "cbrt",
    np.cbrt,
    lambda g, out, x: g / (3 * out * out),
    c="cbrt{f}({0})",
    expansion=lambda x: as_float(x).sign() * abs(as_float(x)) ** (1 / 3),
    steep=True,
)
log2 = _op(
    "log2",
    np.log2,
    lambda g, out, x: g / x / _LN2,
    c="log2{f}({0})",
    expansion=lambda x: as_float(x).log() / _LN2,
    steep=True,
)
log10 = _op(
    "log10",
    np.log10,
    lambda g, out, x: g / x / _LN10,
    c="log10{f}({0})",
    expansion=lambda x: as_float(x).log() / _LN10,
    steep=True,
)


def _gap(a: Any, b: Any) -> Any:
    """a − b, which is 0 for two equal infinities, such as two logs of 0."""
    tied = (a == b) & ~np.isfinite(a)
    return np.where(tied, 0, a) - np.where(tied, 0, b)


logaddexp = _op(
    "logaddexp",
    np.logaddexp,
    lambda g, out, a, b: g * compute(sigmoid, _gap(a, b)),
    lambda g, out, a, b: g * compute(sigmoid, _gap(b, a)),
    c="({0} > {1} ? {0} : {1}) + softplus_{bits}({0} == {1} ? 0 : -fabs{f}({0} - {1}))",
    expansion=lambda a, b: maximum(a, b) + softplus(where(a == b, 0, -abs(as_float(a) - b))),
)


@spelled(np.logaddexp2)
def logaddexp2(x1: TensorLike, x2: TensorLike) -> Tensor:
    """log₂(2ˣ¹ + 2ˣ²), without overflow."""
    x1, x2 = map(_real, as_operands((x1, x2)))
    return logaddexp(x1 * _LN2, x2 * _LN2) / _LN2


@spelled(np.exp2)
def exp2(x: TensorLike) -> Tensor:
    """2ˣ."""
    return 2 ** _real(x)


@spelled(np.float_power)
def float_power(x1: TensorLike, x2: TensorLike) -> Tensor:
    """x1 ** x2 in float64."""
    return power(astype(x1, np.float64, copy=False), x2)


@spelled(np.reciprocal)
def reciprocal(x: TensorLike) -> Tensor:
    """1 / x. As in NumPy, an integer gives an integer."""
    x = as_tensor(x)
    return astype(1 / x, x.dtype, copy=False)


# Choices


@spelled(np.fabs)
def fabs(x: TensorLike) -> Tensor:
    """|x| as a float."""
    return abs(_real(x))


def _without_nans(a: TensorLike, b: TensorLike) -> tuple[Tensor, Tensor]:
    a, b = as_operands((a, b))
    return where(isnan(a), b, a), where(isnan(b), a, b)


@spelled(np.fmax)
def fmax(x1: TensorLike, x2: TensorLike) -> Tensor:
    """The larger of the two, or the one that is not NaN."""
    return maximum(*_without_nans(x1, x2))


@spelled(np.fmin)
def fmin(x1: TensorLike, x2: TensorLike) -> Tensor:
    """The smaller of the two, or the one that is not NaN."""
    return minimum(*_without_nans(x1, x2))
