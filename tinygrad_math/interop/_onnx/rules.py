"""Each primitive as ONNX nodes.

A rule is `(node, *inputs) -> Value`. It computes in int64, float32 or float64, and its result is
then cast to the node's dtype. A function is spelled out where ONNX has no node for it, or where
onnxruntime's kernel is missing in float64 or loses small values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ...autodiff import special
from ...autodiff.trace import Node
from .graph import Value
from .indexing import index, scatter

Rule: TypeAlias = Callable[..., Value]
Formula: TypeAlias = Callable[..., Value]


def widened(x: Value, dtype: np.dtype[Any] | None = None) -> Value:
    """`x` in the type that computes `dtype`, which is by default its own."""
    dtype = x.dtype if dtype is None else dtype
    return x.astype(np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.int64)


def _rule(formula: Formula) -> Rule:
    """A rule that applies the formula in the type of its result."""
    return lambda node, *xs: formula(*(widened(x, node.dtype) for x in xs), **node.args)


def _node(kind: str, float64: Formula | None = None) -> Rule:
    def formula(x: Value, *others: Value) -> Value:
        return float64(x) if float64 and x.dtype == np.float64 else x.apply(kind, *others)

    return _rule(formula)


def _additive(kind: str) -> Rule:
    """onnxruntime drops the Add of a scalar that is 0 in float32, such as 1e-300, but not a Sum."""

    def rule(node: Node, a: Value, b: Value) -> Value:
        a, b = widened(a, node.dtype), widened(b, node.dtype)
        if a.dtype == np.float64 and any(x.size == 1 for x in node.inputs):
            return a.apply("Sum", b if kind == "Add" else -b)
        return a.apply(kind, b)

    return rule


def _comparison(kind: str) -> Rule:
    def rule(node: Node, a: Value, b: Value) -> Value:
        common = np.result_type(a.dtype, b.dtype)
        return widened(a, common).apply(kind, widened(b, common))

    return rule


def _logic(kind: str) -> Rule:
    bitwise = _node(f"Bitwise{kind}")
    return lambda node, x, *xs: x.apply(kind, *xs) if node.dtype == bool else bitwise(node, x, *xs)


def _expm1(x: Value) -> Value:
    return (x / 2).apply("Tanh") * (x.apply("Exp") + 1)


def _log1p(x: Value) -> Value:
    """ln u · x / (u − 1) for u = 1 + x, which undoes the rounding of u."""
    u = x + 1
    plain = u.apply("Log")
    return x.where(u.apply("Equal", 1), plain.where(x > 1, plain * (x / (u - 1))))


def _cos(x: Value) -> Value:
    half = (x / 2).apply("Sin")
    return half * half * -2 + 1


def _cosh(x: Value) -> Value:
    root = (abs(x) / 2).apply("Exp")  # e^|x| itself overflows before cosh does
    return root * (root / 2) + 0.5 / (root * root)


def _arctan(x: Value) -> Value:
    """The float32 angle a, plus tan(arctan x − a), which is that small difference itself."""
    x = x.apply("Min", 1e30).apply("Max", -1e30)
    angle = x.astype(np.float32).apply("Atan").astype(np.float64)
    sin, cos = angle.apply("Sin"), _cos(angle)
    return angle + (x * cos - sin) / (cos + x * sin)


def _erf(x: Value) -> Value:
    """In float64, the engine's own method: a short series about the nearest entry of a table."""
    if x.dtype == np.float32:
        return x.apply("Erf").where(x.apply("Equal", x), x)  # some kernels turn a NaN into 1
    size = abs(x).apply("Min", special._LIMIT)
    nearest = (size.where(size > 0, 0) * special._STEPS).apply("Round")  # a NaN reads entry 0
    offset, entry = size - nearest / special._STEPS, nearest.astype(np.int64)
    terms = [x.graph.constant(row).apply("Gather", entry) for row in special._taylor_table(x.dtype)]
    return functools.reduce(lambda total, term: total * offset + term, terms) * x.apply("Sign")


def _power(x: Value, exponent: float) -> Value:
    return x.apply("Sqrt") if exponent == 0.5 else x.apply("Pow", exponent)


def _reduced(kind: str, x: Value, axis: tuple[int, ...], keepdims: bool) -> Value:
    return x.apply(kind, list(axis), keepdims=int(keepdims)) if axis else x


def _extreme(kind: str) -> Rule:
    """max or min. ONNX does not say what becomes of a NaN, so it is carried separately."""

    def formula(x: Value, **args: Any) -> Value:
        found = _reduced(kind, x, **args)
        if x.dtype.kind != "f":
            return found
        return found.where(_reduced("ReduceSum", _nans(x), **args) < 1, np.nan)

    return _rule(formula)


def _nans(x: Value) -> Value:
    return x.apply("IsNaN").astype(np.float32)


def _position(kind: str) -> Rule:
    """argmax or argmin. As in NumPy, the first NaN wins."""

    def rule(node: Node, x: Value) -> Value:
        axis, x = node.args["axis"], widened(x)
        if axis is None or not node.inputs[0].shape:
            axis, x = 0, x.apply("Reshape", [-1])
        found = x.apply(kind, axis=int(axis))
        if x.dtype.kind == "f":
            nans = _nans(x)
            clean = nans.apply("ReduceSum", [axis]) < 1
            found = found.where(clean, nans.apply("ArgMax", axis=int(axis)))
        return _reshape(node, found)

    return rule


def _transpose(x: Value, axes: tuple[int, ...]) -> Value:
    """The Sum of one term keeps onnxruntime from a fused product that may lack float64."""
    x = x.apply("Transpose", perm=axes) if axes else x
    return x.apply("Sum") if x.dtype == np.float64 else x


def _shape(node: Node, x: Value) -> Value:
    return x.graph.shape(x.graph.recordings.shape(node))


def _reshape(node: Node, x: Value) -> Value:
    return x.apply("Reshape", _shape(node, x), allowzero=1)


RULES: dict[str, Rule] = {
    "add": _additive("Add"),
    "subtract": _additive("Sub"),
    "multiply": _node("Mul"),
    "divide": _node("Div"),
    "negative": _node("Neg"),
    "square": _rule(lambda x: x * x),
    "sqrt": _node("Sqrt"),
    "abs": _node("Abs"),
    "sign": _rule(lambda x: x.apply("Sign").where(x.apply("Equal", x), x)),
    "pow": _rule(_power),
    "power": _node("Pow"),
    "exp": _node("Exp"),
    "expm1": _rule(_expm1),
    "log": _node("Log"),
    "log1p": _rule(_log1p),
    "sin": _node("Sin"),
    "cos": _node("Cos", float64=_cos),
    "tan": _node("Tan", float64=lambda x: x.apply("Sin") / _cos(x)),
    "arctan": _node("Atan", float64=_arctan),
    "sinh": _node("Sinh", float64=lambda x: x.apply("Tanh") * _cosh(x)),
    "cosh": _node("Cosh", float64=_cosh),
    "tanh": _node("Tanh"),
    "erf": _rule(_erf),
    "sigmoid": _rule(lambda x: 1 / ((-x).apply("Exp") + 1)),
    "softplus": _rule(lambda x: x.apply("Max", 0) + _log1p((-abs(x)).apply("Exp"))),
    "step": _rule(lambda x: x.like(0).where(x < 0, x.like(1).where(x.apply("Equal", x), x))),
    "relu": _rule(lambda x: x.apply("Relu") if x.dtype == np.float32 else x.apply("Max", 0)),
    "maximum": _node("Max"),
    "minimum": _node("Min"),
    "where": lambda node, c, a, b: widened(a, node.dtype).where(c, widened(b, node.dtype)),
    "less": _comparison("Less"),
    "less_equal": _comparison("LessOrEqual"),
    "greater": _comparison("Greater"),
    "greater_equal": _comparison("GreaterOrEqual"),
    "equal": _comparison("Equal"),
    "not_equal": lambda node, a, b: _comparison("Equal")(node, a, b).apply("Not"),
    "and": _logic("And"),
    "or": _logic("Or"),
    "not": _logic("Not"),
    "isnan": lambda node, x: x.astype(np.float64).apply("IsNaN"),
    "isfinite": lambda node, x: abs(x.astype(np.float64)) < np.inf,
    "astype": lambda node, x: x,
    "reshape": _reshape,
    "transpose": _rule(_transpose),
    "broadcast_to": lambda node, x: widened(x).apply("Expand", _shape(node, x)),
    "concatenate": _rule(lambda x, *xs, axis: x.apply("Concat", *xs, axis=axis)),
    "sum": _rule(functools.partial(_reduced, "ReduceSum")),
    "max": _extreme("ReduceMax"),
    "min": _extreme("ReduceMin"),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "cumsum": _rule(lambda x, axis: x.apply("CumSum", x.graph.constant(axis, np.int64))),
    "matmul": _node("MatMul"),
    "index": index,
    "scatter": lambda node, *xs: scatter(node, *map(widened, xs)),
}
