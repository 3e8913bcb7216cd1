"""The primitives for which the ONNX name in the op's record is missing, or is not enough.

A rule is `(node, *inputs) -> Value`. It computes in int64, float32 or float64, and its result is
then cast to the node's dtype. A function is spelled out where ONNX has no node for it, or where
onnxruntime's kernel is missing in float64 or loses small values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ...autodiff import Op
from ...autodiff.ops import (
    bundles,
    elementary,
    indexing,
    reductions,
    rounding,
    shapes,
    sorting,
    special,
)
from ...autodiff.ops import elementwise as e
from ...autodiff.program import Node
from . import images, normalization, recurrent  # noqa: F401 (they register their rules)
from .graph import Value
from .indexing import index, scatter
from .native import Rule, is_native

Formula: TypeAlias = Callable[..., Value]


def widened(x: Value, dtype: np.dtype[Any] | None = None) -> Value:
    """`x` in the type that computes `dtype`, which is by default its own."""
    dtype = x.dtype if dtype is None else dtype
    return x.astype(np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.int64)


def _rule(formula: Formula) -> Rule:
    """A rule that applies the formula in the type of its result."""
    return lambda node, *xs: formula(*(widened(x, node.dtype) for x in xs), **node.args)


def is_known(node: Node) -> bool:
    """Whether the op has an ONNX form. In float64, where many lack a kernel, an expansion wins."""
    assert node.op is not None
    expands = node.op.expansion_rule and any(x.dtype == np.float64 for x in node.inputs)
    return node.op in RULES or is_native(node) or bool(node.op.onnx_name and not expands)


def by_name(node: Node, *xs: Value) -> Any:
    """The operator that the op's record names, with its keyword arguments as attributes."""
    assert node.op is not None and node.op.onnx_name
    if node.op.output_count > 1:
        return xs[0].graph.add_several(node.op.onnx_name, xs, node)
    if node.op.built_in or node.op.elementwise:
        common = np.result_type(node.dtype, *(x.dtype for x in xs))
        xs = tuple(widened(x, common) for x in xs)
    return xs[0].apply(node.op.onnx_name, *xs[1:], **node.args)


def _in_float64(formula: Formula) -> Rule:
    in_full = _rule(formula)
    return lambda node, x: (in_full if node.dtype == np.float64 else by_name)(node, x)


def _additive(node: Node, a: Value, b: Value) -> Any:
    """onnxruntime drops the Add of a scalar that is 0 in float32, such as 1e-300, but not a Sum."""
    if node.dtype != np.float64 or all(x.size != 1 for x in node.inputs):
        return by_name(node, a, b)
    a, b = a.astype(node.dtype), b.astype(node.dtype)
    return a.apply("Sum", b if node.op is e.add else -b)


def _logic(kind: str) -> Rule:
    bitwise = _rule(lambda x, *xs: x.apply(f"Bitwise{kind}", *xs))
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
    size = abs(x).apply("Min", special.LIMIT)
    nearest = (size.where(size > 0, 0) * special.STEPS).apply("Round")  # a NaN reads entry 0
    offset, entry = size - nearest / special.STEPS, nearest.astype(np.int64)
    terms = [x.graph.constant(row).apply("Gather", entry) for row in special.taylor_table(x.dtype)]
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


def _ascending(keys: Value) -> Value:
    """The positions that sort the last axis. TopK keeps ties in their order."""
    graph = keys.graph
    length = graph.add("Shape", [keys], np.int64, start=-1)
    positions = graph.add("TopK", [keys, length], np.int64, largest=0)
    graph.nodes[-1].output.insert(0, f"{positions.name}_values")
    return positions


def _argsort(node: Node, x: Value) -> Value:
    """ONNX does not say where a NaN goes, so a second sort moves them to the end."""
    x = widened(x)
    if x.dtype.kind != "f":
        return _ascending(x)
    order = _ascending(x.where(x.apply("Equal", x), 0))
    nans = _nans(x).apply("GatherElements", order, axis=-1)
    return order.apply("GatherElements", _ascending(nans), axis=-1)


def _copysign(a: Value, b: Value) -> Value:
    is_negative = (b < 0).apply("Or", 1 / b < 0)  # −0 too
    return abs(a) * a.like(-1).where(is_negative, 1)


def _quotient(a: Value, b: Value) -> Value:
    """Of integers, rounded towards 0. A division by 0 gives 0, as in NumPy."""
    by_zero = b.apply("Equal", 0)
    return a.like(0).where(by_zero, a / b.like(1).where(by_zero, b))


def _fmod(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return a.apply("Mod", b, fmod=1)
    return (a - _quotient(a, b) * b) * abs(b.apply("Sign"))  # Mod would go through float64


def _floor_divide(a: Value, b: Value) -> Value:
    rest = _fmod(a, b)
    is_over = (rest * b.apply("Sign") < 0).astype(a.dtype)
    if a.dtype.kind != "f":
        return _quotient(a, b) - is_over
    return (a / b).where(b.apply("Equal", 0), ((a - rest) / b).apply("Round") - is_over)


def _transpose(x: Value, axes: tuple[int, ...]) -> Value:
    """The Sum of one term keeps onnxruntime from a fused product that may lack float64."""
    x = x.apply("Transpose", perm=axes) if axes else x
    return x.apply("Sum") if x.dtype == np.float64 else x


def _shape(node: Node, x: Value) -> Value:
    return x.graph.shape(x.graph.recordings.shape(node))


def _reshape(node: Node, x: Value) -> Value:
    return x.apply("Reshape", _shape(node, x), allowzero=1)


RULES: dict[Op, Rule] = {
    e.add: _additive,
    e.subtract: _additive,
    e.square: _rule(lambda x: x * x),
    e.sign: _rule(lambda x: x.apply("Sign").where(x.apply("Equal", x), x)),
    e.fixed_power: _rule(_power),
    e.expm1: _rule(_expm1),
    e.log1p: _rule(_log1p),
    e.cos: _in_float64(_cos),
    e.tan: _in_float64(lambda x: x.apply("Sin") / _cos(x)),
    e.arctan: _in_float64(_arctan),
    e.sinh: _in_float64(lambda x: x.apply("Tanh") * _cosh(x)),
    e.cosh: _in_float64(_cosh),
    e.erf: _rule(_erf),
    e.sigmoid: _rule(lambda x: 1 / ((-x).apply("Exp") + 1)),
    e.softplus: _rule(lambda x: x.apply("Max", 0) + _log1p((-abs(x)).apply("Exp"))),
    e.step: _rule(lambda x: x.like(0).where(x < 0, x.like(1).where(x.apply("Equal", x), x))),
    e.relu: _rule(lambda x: x.apply("Relu") if x.dtype == np.float32 else x.apply("Max", 0)),
    e.select: lambda node, c, a, b: widened(a, node.dtype).where(c, widened(b, node.dtype)),
    e.bitwise_and: _logic("And"),
    e.bitwise_or: _logic("Or"),
    e.invert: _logic("Not"),
    e.isnan: lambda node, x: x.astype(np.float64).apply("IsNaN"),
    e.isfinite: lambda node, x: abs(x.astype(np.float64)) < np.inf,
    e.cast: lambda node, x: x,
    shapes.reshaped: _reshape,
    shapes.transposed: _rule(_transpose),
    shapes.broadcast: lambda node, x: widened(x).apply("Expand", _shape(node, x)),
    reductions.total: _rule(functools.partial(_reduced, "ReduceSum")),
    reductions.largest: _extreme("ReduceMax"),
    reductions.smallest: _extreme("ReduceMin"),
    reductions.first_largest: _position("ArgMax"),
    reductions.first_smallest: _position("ArgMin"),
    reductions.running_total: _rule(
        lambda x, axis: x.apply("CumSum", x.graph.constant(axis, np.int64))
    ),
    elementary.copysign: _rule(_copysign),
    rounding.fmod: _rule(_fmod),
    rounding.floor_divide: _rule(_floor_divide),
    sorting.sorting_order: _argsort,
    indexing.take: index,
    indexing.scatter: lambda node, *xs: scatter(node, *map(widened, xs)),
    bundles.output: lambda node, outputs: outputs[node.args["index"]],
}
