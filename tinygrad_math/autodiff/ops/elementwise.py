"""The elementwise primitives: for each its forward, its rules, its C and its ONNX name.

Rules are spelled in NumPy, which hands tensors back to these same ops. In the C, {f} is "f" for
float32, and a function that ends in {bits} is one of the compiler's own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..interface.operands import as_operands
from ..op import Op, Rule
from ..sparse import ALL, NONE, Masked, only_where
from ..tensor import Tensor, TensorLike, as_tensor
from . import special
from .registry import compute, primitive, spelled

__all__ = [
    "abs",
    "arcsinh",
    "arctan",
    "clip",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "isfinite",
    "isnan",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "power",
    "relu",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
    "where",
]


def _op(name: str, forward: Callable[..., Any], *rules: Rule | None, **fields: Any) -> Op:
    return primitive(
        name, forward, rules or None, elementwise=True, shape=broadcast_shape, **fields
    )


def broadcast_shape(*shapes: Any, **_: Any) -> Any:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            "do not broadcast. Counted from the last axis, lengths must be equal or 1; reshape an "
            "operand so that they are."
        ) from None


def _same(g: Any, *_: Any, **__: Any) -> Any:
    return g


def _zero(g: Any, *_: Any) -> Any:
    zeros = np.zeros(g.shape, g.dtype)
    return Masked(Tensor(zeros) if isinstance(g, Tensor) else zeros, NONE, ALL)


def _floating(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


# Arithmetic

add = _op("add", operator.add, _same, _same, c="{0} + {1}", onnx="Add", linear=True)
subtract = _op(
    "subtract", operator.sub, _same, lambda g, out, a, b: -g, c="{0} - {1}", onnx="Sub", linear=True
)
multiply = _op(
    "multiply",
    operator.mul,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
    c="{0} * {1}",
    onnx="Mul",
)
divide = _op(
    "divide",
    operator.truediv,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -(g / b) * out,
    c="{0} / {1}",
    onnx="Div",
    steep=True,
)
negative = _op("negative", operator.neg, lambda g, out, x: -g, c="-{0}", onnx="Neg", linear=True)
square = _op("square", lambda x: x * x, lambda g, out, x: g * (2 * x), c="{0} * {0}")
sqrt = _op(
    "sqrt", np.sqrt, lambda g, out, x: g / (2 * out), c="sqrt{f}({0})", onnx="Sqrt", steep=True
)
abs = _op(
    "abs",
    np.abs,
    lambda g, out, x: g * np.sign(x),
    c={"float": "fabs{f}({0})", "int": "{0} < 0 ? -{0} : {0}", "bool": "{0}"},
    onnx="Abs",
)
sign = _op("sign", np.sign, _zero, c="{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}")


def _fixed_power_rule(g: Any, out: Any, x: Any, exponent: float) -> Any:
    return g * (exponent * x ** (exponent - 1)) if exponent else _zero(g)


# At a = 0 the formulas for aᵇ read 0·∞, and the limits are 0.


def _base_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    b = b.astype(out.dtype)  # an unsigned b − 1 would wrap round
    return g * b * a ** np.where((a == 0) & (b == 0), b, b - 1)


def _exponent_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    return g * out * np.log(np.where(a == 0, 1, a).astype(out.dtype))


fixed_power = _op("pow", lambda x, exponent: x**exponent, _fixed_power_rule, ufunc=None, steep=True)
variable_power = _op(
    "power",
    np.power,
    _base_rule,
    _exponent_rule,
    c={"float": "pow{f}({0}, {1})"},
    onnx="Pow",
    steep=True,
)


@spelled(np.power)
def power(base: TensorLike, exponent: TensorLike) -> Tensor:
    """base ** exponent."""
    if isinstance(exponent, int | np.number):
        base = as_tensor(base)
        if base.dtype.kind == "b" or (base.dtype.kind != "f" and isinstance(exponent, np.number)):
            return variable_power(base, exponent)  # which widens the base, as NumPy does
        exponent = exponent.item() if isinstance(exponent, np.number) else exponent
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


def _erf_rule(g: Any, out: Any, x: Any) -> Any:
    return g * (2 / math.sqrt(math.pi) * np.exp(-(x * x)))


def _arcsinh_in_logs(x: Tensor) -> Tensor:
    """ln(x + √(x² + 1)), arranged so that it neither cancels near 0 nor overflows far from it."""
    size = abs(_floating(x))
    near = log1p(size + size**2 / (1 + sqrt(1 + size**2)))
    return sign(x) * where(size < 1, near, log(size) + log1p(sqrt(1 + size**-2)))


exp = _op("exp", np.exp, lambda g, out, x: g * out, c="exp_{bits}({0})", onnx="Exp", steep=True)
expm1 = _op("expm1", np.expm1, lambda g, out, x: g * np.exp(x), c="expm1_{bits}({0})", steep=True)
log = _op("log", np.log, lambda g, out, x: g / x, c="log_{bits}({0})", onnx="Log", steep=True)
log1p = _op("log1p", np.log1p, lambda g, out, x: g / (1 + x), c="log1p_{bits}({0})", steep=True)
sin = _op("sin", np.sin, lambda g, out, x: g * np.cos(x), c="sin_{bits}({0})", onnx="Sin")
cos = _op("cos", np.cos, lambda g, out, x: -g * np.sin(x), c="cos_{bits}({0})", onnx="Cos")
tan = _op("tan", np.tan, lambda g, out, x: g * (1 + out * out), c="tan_{bits}({0})", onnx="Tan")
arctan = _op(
    "arctan", np.arctan, lambda g, out, x: g / (1 + x * x), c="atan_{bits}({0})", onnx="Atan"
)
sinh = _op(
    "sinh", np.sinh, lambda g, out, x: g * np.cosh(x), c="sinh{f}({0})", onnx="Sinh", steep=True
)
cosh = _op(
    "cosh", np.cosh, lambda g, out, x: g * np.sinh(x), c="cosh{f}({0})", onnx="Cosh", steep=True
)
tanh = _op("tanh", np.tanh, lambda g, out, x: g * (1 - out**2), c="tanh_{bits}({0})", onnx="Tanh")
arcsinh = _op(
    "arcsinh",
    np.arcsinh,
    lambda g, out, x: g / np.cosh(out),
    c="asinh{f}({0})",
    onnx="Asinh",
    expansion=_arcsinh_in_logs,
)
erf = _op("erf", lambda x: special.erf(_floating(x)), _erf_rule, c="erf_{bits}({0})")
sigmoid = _op("sigmoid", _sigmoid, lambda g, out, x: g * (out * (1 - out)), c="sigmoid_{bits}({0})")
softplus = _op(
    "softplus", _softplus, lambda g, out, x: g * compute(sigmoid, x), c="softplus_{bits}({0})"
)
step = _op(
    "step", lambda x: np.heaviside(_floating(x), 1), _zero, c="{0} >= 0 ? 1 : {0} < 0 ? 0 : {0}"
)

# Comparisons and logic, which have no gradient

less = _op("less", operator.lt, c="{0} < {1}", onnx="Less")
less_equal = _op("less_equal", operator.le, c="{0} <= {1}", onnx="LessOrEqual")
greater = _op("greater", operator.gt, c="{0} > {1}", onnx="Greater")
greater_equal = _op("greater_equal", operator.ge, c="{0} >= {1}", onnx="GreaterOrEqual")
equal = _op("equal", operator.eq, c="{0} == {1}", onnx="Equal")
not_equal = _op("not_equal", operator.ne, c="{0} != {1}", expansion=lambda a, b: ~(a == b))
bitwise_and = _op("and", operator.and_, ufunc=np.bitwise_and, c="{0} & {1}")
bitwise_or = _op("or", operator.or_, ufunc=np.bitwise_or, c="{0} | {1}")
invert = _op("not", operator.invert, ufunc=np.invert, c={"int": "~{0}", "bool": "!{0}"})
isnan = _op("isnan", np.isnan, c="{0} != {0}")
isfinite = _op("isfinite", np.isfinite, c="{0} - {0} == 0")

spelled(np.logical_and)(lambda a, b: astype(a, bool) & astype(b, bool))
spelled(np.logical_or)(lambda a, b: astype(a, bool) | astype(b, bool))
spelled(np.logical_not)(lambda a: ~astype(a, bool))

# Choices. Each rule says which elements were chosen, and counts a NaN in, so that none is hidden.


def _chosen_unless(beaten: Any, g: Any, a: Any, b: Any) -> Any:
    """The gradient of one operand of maximum or minimum. Ties share it evenly."""
    return only_where(~beaten, np.where(a == b, g / 2, g))


def _clipped(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def _relu(x: Any) -> Any:
    if isinstance(x, np.floating):  # a ufunc would take ten times as long
        return type(x)(0) if x <= 0 else x
    return np.maximum(x, 0)


relu = _op("relu", _relu, lambda g, out, x: only_where(out != 0, g), c="{0} <= 0 ? 0 : {0}")
maximum = _op(
    "maximum",
    np.maximum,
    lambda g, out, a, b: _chosen_unless(a < b, g, a, b),
    lambda g, out, a, b: _chosen_unless(b < a, g, a, b),
    c="(({0} > {1}) | ({0} != {0})) ? {0} : {1}",
    onnx="Max",
)
minimum = _op(
    "minimum",
    np.minimum,
    lambda g, out, a, b: _chosen_unless(a > b, g, a, b),
    lambda g, out, a, b: _chosen_unless(b > a, g, a, b),
    c="(({0} < {1}) | ({0} != {0})) ? {0} : {1}",
    onnx="Min",
)
select = _op(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: only_where(condition, g, firm=condition),
    lambda g, out, condition, a, b: only_where(otherwise := ~condition, g, firm=otherwise),
    c="{0} ? {1} : {2}",
)
piecewise = _op(
    "piecewise",
    np.where,
    None,
    lambda g, out, condition, a, b: only_where(condition, g),
    lambda g, out, condition, a, b: only_where(~condition, g),
    expansion=select,
)
"""`where` for layers and losses, which discard no missing data. Its masks are not firm."""
_clip = _op(
    "clip",
    _clipped,
    lambda g, out, x, low, high: only_where(~((x < low) | (x > high)), g),
    lambda g, out, x, low, high: only_where((x < low) & (low <= high), g),
    lambda g, out, x, low, high: only_where((x > high) | (low > high), g),
    expansion=_clipped,
)


@spelled(np.where)
def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """x where the condition holds, else y. The branch not taken gets no gradient.

    Each gradient carries a mask of the elements that were used, so a discarded value adds zero even
    if its slope is NaN. A matrix product discards only whole rows and columns. An op of your own
    that is not elementwise is discarded only if none of its result is used.

    To keep networks fast, only `where` and indexing always carry their masks through an op such as
    a matrix product. `maximum`, `minimum`, `clip`, `relu`, `max` and `min` do so only on the way to
    one like `log`, `sqrt`, `exp` or a division. So they may not hide data that is itself infinite.
    """
    return select(astype(condition, bool, copy=False), x, y)


@spelled(np.clip)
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
    if a.dtype.kind != "f":  # a bound may widen it, and with it the bound that is missing
        bounds = [bound for bound in (a_min, a_max, min, max) if bound is not None]
        a = astype(a, np.result_type(*(x.dtype for x in as_operands((a, *bounds)))), copy=False)
    kind = a.dtype.kind
    widest = (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max) if kind in "iu" else (-np.inf, np.inf)
    low = next(bound for bound in (a_min, min, widest[0]) if bound is not None)
    high = next(bound for bound in (a_max, max, widest[1]) if bound is not None)
    return _clip(a, low, high)


# Copies

copy = spelled(np.positive)(_op("copy", lambda x: x.copy(), _same, linear=True))
detach = _op("detach", lambda x: x.copy())
cast = _op("astype", lambda x, dtype: x.astype(dtype), _same, c="{0}", linear=True)
COPIES = (copy, detach, cast)


def snapshot(x: Tensor) -> Tensor:
    """x's value in a tensor that later updates cannot reach. Only leaves change."""
    return copy(x) if x.op is None else x


def astype(x: TensorLike, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
    """`x` in another dtype. Only floats keep a gradient. With no graph, it keeps x's name.

    With copy=False, a leaf that has the dtype already is returned itself.
    """
    tensor, wanted = as_tensor(x), np.dtype(dtype)
    if tensor._value.dtype == wanted and not tensor._weak:
        result = snapshot(tensor) if copy and tensor is x else tensor
    elif wanted.kind not in "biuf":
        raise TypeError(f"A tensor holds real numbers or booleans, not {wanted.name}.")
    else:
        result = cast(tensor if wanted.kind == "f" else detach(tensor), dtype=wanted)
    if result.op is None:  # else its graph leads back to the name
        result.name = tensor.name
    return result
