"""The elementwise primitives, each beside its derivative.

Rules are spelled in NumPy, which hands tensors back to these same ops.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import special
from .op import Op, Rule, primitive
from .tensor import Tensor, TensorLike, as_tensor


def _op(name: str, forward: Callable[..., Any], *rules: Rule | None, **options: Any) -> Op:
    return primitive(name, forward, rules or None, elementwise=True, **options)


def _same(g: Any, *_: Any, **__: Any) -> Any:
    return g


def _zero(g: Any, *_: Any) -> Any:
    return np.zeros(g.shape, g.dtype)


def _floating(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


# Arithmetic

add = _op("add", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
subtract = _op("subtract", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
multiply = _op("multiply", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
divide = _op(
    "divide", operator.truediv, lambda g, out, a, b: g / b, lambda g, out, a, b: -(g / b) * out
)
negative = _op("negative", operator.neg, lambda g, out, x: -g)
square = _op("square", lambda x: x * x, lambda g, out, x: g * (2 * x))
sqrt = _op("sqrt", np.sqrt, lambda g, out, x: g / (2 * out))
absolute = _op("abs", np.abs, lambda g, out, x: g * np.sign(x))
sign = _op("sign", np.sign, _zero)


def _fixed_power_rule(g: Any, out: Any, x: Any, exponent: float) -> Any:
    return g * (exponent * x ** (exponent - 1)) if exponent else _zero(g)


# At a = 0 the formulas for aᵇ read 0·∞, and the limits are 0.


def _base_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    b = b.astype(out.dtype)  # an unsigned b − 1 would wrap round
    return g * b * a ** np.where((a == 0) & (b == 0), b, b - 1)


def _exponent_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    return g * out * np.log(np.where(a == 0, 1, a).astype(out.dtype))


fixed_power = _op("pow", lambda x, exponent: x**exponent, _fixed_power_rule)
variable_power = _op("power", np.power, _base_rule, _exponent_rule)


def power(base: TensorLike, exponent: TensorLike) -> Tensor:
    """base ** exponent."""
    if isinstance(exponent, np.number):
        exponent = exponent.item()
    if type(exponent) is int and exponent == 2:
        return square(base)
    if type(exponent) in (int, float):
        return fixed_power(base, exponent=exponent)
    return variable_power(base, exponent)


# Elementary functions


@np.errstate(over="ignore")
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-_floating(x)))


@np.errstate(under="ignore")
def _softplus(x: Any) -> Any:
    x = _floating(x)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


exp = _op("exp", np.exp, lambda g, out, x: g * out)
expm1 = _op("expm1", np.expm1, lambda g, out, x: g * np.exp(x))
log = _op("log", np.log, lambda g, out, x: g / x)
log1p = _op("log1p", np.log1p, lambda g, out, x: g / (1 + x))
sin = _op("sin", np.sin, lambda g, out, x: g * np.cos(x))
cos = _op("cos", np.cos, lambda g, out, x: -g * np.sin(x))
tan = _op("tan", np.tan, lambda g, out, x: g * (1 + out * out))
arctan = _op("arctan", np.arctan, lambda g, out, x: g / (1 + x * x))
sinh = _op("sinh", np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = _op("cosh", np.cosh, lambda g, out, x: g * np.sinh(x))
tanh = _op("tanh", np.tanh, lambda g, out, x: g * (1 - out * out))
erf = _op(
    "erf",
    lambda x: special.erf(_floating(x)),
    lambda g, out, x: g * (2 / math.sqrt(math.pi) * np.exp(-(x * x))),
)
sigmoid = _op("sigmoid", _sigmoid, lambda g, out, x: g * (out * (1 - out)))
softplus = _op("softplus", _softplus, lambda g, out, x: g * sigmoid._on(x))
step = _op("step", lambda x: np.heaviside(_floating(x), 1), _zero)

# Comparisons and logic, which have no gradient

less = _op("less", operator.lt)
less_equal = _op("less_equal", operator.le)
greater = _op("greater", operator.gt)
greater_equal = _op("greater_equal", operator.ge)
equal = _op("equal", operator.eq)
not_equal = _op("not_equal", operator.ne)
bitwise_and = _op("and", operator.and_)
bitwise_or = _op("or", operator.or_)
invert = _op("not", operator.invert)
isnan = _op("isnan", np.isnan)
isfinite = _op("isfinite", np.isfinite)

# Choices. `keeps` says which elements were chosen, and is true at a NaN, so that none is hidden.


def _shared_at_ties(g: Any, out: Any, a: Any, b: Any) -> Any:
    return np.where(a == b, g / 2, g)


def _relu(x: Any) -> Any:
    if isinstance(x, np.floating):  # a ufunc would take ten times as long
        return type(x)(0) if x <= 0 else x
    return np.maximum(x, 0)


relu = _op("relu", _relu, _same, keeps=[lambda out, x: out != 0])
maximum = _op(
    "maximum",
    np.maximum,
    _shared_at_ties,
    _shared_at_ties,
    keeps=[lambda out, a, b: ~(a < b), lambda out, a, b: ~(b < a)],
)
minimum = _op(
    "minimum",
    np.minimum,
    _shared_at_ties,
    _shared_at_ties,
    keeps=[lambda out, a, b: ~(a > b), lambda out, a, b: ~(b > a)],
)
select = _op(
    "where",
    np.where,
    None,
    _same,
    _same,
    keeps=[None, lambda out, c, a, b: c, lambda out, c, a, b: ~c],
)
_clip = _op(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    _same,
    _same,
    _same,
    composite=True,
    keeps=[
        lambda out, x, low, high: ~((x < low) | (x > high)),
        lambda out, x, low, high: (x < low) & (low <= high),
        lambda out, x, low, high: (x > high) | (low > high),
    ],
)


def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """x where the condition holds, else y. The branch not taken gets no gradient."""
    return select(astype(condition, bool, copy=False), x, y)


def clip(
    a: TensorLike,
    a_min: TensorLike | None = None,
    a_max: TensorLike | None = None,
    *,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
) -> Tensor:
    """`a` held within the bounds, either of which may be None. The slope at a bound is 1."""
    a = as_tensor(a)
    kind = a.dtype.kind
    widest = (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max) if kind in "iu" else (-np.inf, np.inf)
    low = next(bound for bound in (a_min, min, widest[0]) if bound is not None)
    high = next(bound for bound in (a_max, max, widest[1]) if bound is not None)
    return _clip(a, low, high)


# Copies

copy = _op("copy", lambda x: x.copy(), _same)
detach = _op("detach", lambda x: x.copy())
cast = _op("astype", lambda x, dtype: x.astype(dtype), _same)


def snapshot(x: Tensor) -> Tensor:
    """x's value in a tensor that later updates cannot reach. Only leaves change."""
    return copy(x) if x.op is None else x


def astype(x: TensorLike, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
    """`x` in another dtype. Only floats keep a gradient.

    With copy=False, a leaf that has the dtype already is returned itself.
    """
    tensor, wanted = as_tensor(x), np.dtype(dtype)
    if tensor._data.dtype == wanted and not tensor._weak:
        return snapshot(tensor) if copy and tensor is x else tensor
    if wanted.kind not in "biuf":
        raise TypeError(f"A tensor holds real numbers or booleans, not {wanted.name}.")
    return cast(tensor if wanted.kind == "f" else detach(tensor), dtype=wanted)
