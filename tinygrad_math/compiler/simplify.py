"""From recorded nodes to values: shape ops become views, and equal work is done once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..autodiff.arrays import Array, Shape
from ..autodiff.indexing import ARRAY
from ..autodiff.op import BUILT_IN
from ..autodiff.reductions import kept_shape
from ..autodiff.trace import Node
from .expressions import C_TYPES, COMPARISONS, has_rule
from .values import Kind, Value, View

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))

THIN_PRODUCT = 1 << 16
"""Multiply-adds up to which a product with a vector is a fused loop. Above, it goes to BLAS."""


@dataclass
class Job:
    """What a plan must do. Every input that is not `state` gets memory from the plan."""

    nodes: list[Node]
    outputs: list[Node] = field(default_factory=list)
    updates: dict[Node, Node] = field(default_factory=dict)
    """The inputs to overwrite, each with its new value."""
    state: list[Node] = field(default_factory=list)


def copy_of(view: View, dtype: np.dtype[Any] | None = None, *, native: bool) -> Value:
    cast, dtype = BUILT_IN["astype"], dtype or view.dtype
    mapped = view.size and (not native or has_rule(cast, [view.dtype], dtype, view.size))
    return Value("map" if mapped else "call", view.shape, dtype, cast, (view,), {"dtype": dtype})


class Simplifier:
    """`values` come in an order in which they can be computed, and `views` has each node's."""

    def __init__(self, job: Job, native: bool) -> None:
        self.native = native
        self.values: list[Value] = []
        self.views: dict[Node, View] = {}
        self.known: dict[Hashable, View] = {}
        self.readers = Counter(x for node in job.nodes for x in node.inputs)
        self.readers.update([*job.outputs, *job.updates.values()])
        for node in job.nodes:
            self.views[node] = self.lower(node, [self.views[x] for x in node.inputs])

    def lower(self, node: Node, inputs: list[View]) -> View:
        op, shape, dtype = node.op, node.shape, node.dtype
        if node.value is not None:
            return self.constant(node.value)
        if op is None:
            return self.append(Value("source", shape, dtype))
        if op._built_in and node.size and all(x.size for x in inputs):
            rule = getattr(self, f"lower_{op.name}", None)
            if rule and (view := rule(node, *inputs, **node.args)):
                return view  # type: ignore[no-any-return]
            if op.elementwise:
                return self.map(op.name, shape, dtype, *inputs, **node.args)
        if op._built_in and op.pure:
            return self.make("call", op.name, shape, dtype, inputs, node.args)
        return self.append(Value("call", shape, dtype, op, tuple(inputs), node.args))

    def append(self, value: Value) -> View:
        self.values.append(value)
        return value.whole()

    def make(
        self, kind: Kind, name: str, shape: Shape, dtype: Any, inputs: Sequence[View], args: Any
    ) -> View:
        key = (name, shape, dtype, *inputs, repr(args) if args else "")
        if key not in self.known:
            value = Value(kind, shape, dtype, BUILT_IN[name], tuple(inputs), args)
            self.known[key] = self.append(value)
        return self.known[key]

    def constant(self, array: Array) -> View:
        """Constants are data, so graphs that differ only in them share their C."""
        flat = array.reshape(-1)
        if flat.size > 1 and flat.tobytes() == flat[:1].tobytes() * flat.size:
            return self.constant(flat[:1].reshape(())).broadcast(array.shape)
        key = (array.shape, array.dtype, array.tobytes())
        if key not in self.known:
            self.known[key] = self.append(Value("source", array.shape, array.dtype, constant=array))
        return self.known[key]

    def map(self, name: str, shape: Shape, dtype: Any, /, *inputs: View, **args: Any) -> View:
        if self.native and not has_rule(
            BUILT_IN[name], [x.dtype for x in inputs], dtype, inputs[0].broadcast(shape).size
        ):
            return self.make("call", name, shape, dtype, inputs, args)
        if name != "astype" and shape and not any(any(x.strides) for x in inputs):
            scalars = [x._replace(shape=(), strides=()) for x in inputs]
            return self.map(name, (), dtype, *scalars, **args).broadcast(shape)
        spread = [self.recomputed(x.broadcast(shape)) for x in inputs]
        return self.make("map", name, shape, dtype, spread, args)

    def recomputed(self, view: View) -> View:
        """Each reader of a comparison gets its own, since comparing beats storing bytes."""
        value = view.base
        if not (self.native and value.kind == "map" and value.op and view.is_whole()):
            return view
        if value.op.name not in (*COMPARISONS, "not"):
            return view
        inputs = (
            tuple(map(self.recomputed, value.inputs)) if value.op.name == "not" else value.inputs
        )
        self.append(clone := Value("map", value.shape, value.dtype, value.op, inputs))
        return view._replace(base=clone)

    def copied(self, view: View, dtype: Any = None) -> View:
        copy = copy_of(view, dtype, native=self.native)
        return self.make(copy.kind, "astype", copy.shape, copy.dtype, copy.inputs, copy.args)

    def reshaped(self, view: View, shape: Shape) -> View:
        return view.reshaped(shape) or self.reshaped(self.copied(view), shape)

    def in_c(self, node: Node, *inputs: View) -> bool:
        return self.native and {node.dtype, *(x.dtype for x in inputs)} <= C_TYPES.keys()

    # One method for each op that is not simply a map or a call. None declines.

    def lower_reshape(self, node: Node, x: View, shape: Shape) -> View:
        return self.reshaped(x, node.shape)

    def lower_broadcast_to(self, node: Node, x: View, shape: Shape) -> View:
        return x.broadcast(node.shape)

    def lower_transpose(self, node: Node, x: View, axes: Shape) -> View:
        product = node.inputs[0]
        if product.op is BUILT_IN["matmul"] and axes == (1, 0) and self.readers[product] == 1:
            a, b = (self.views[factor] for factor in product.inputs)
            if len(a.shape) == len(b.shape) == 2 and a.size:  # (AB)ᵀ = BᵀAᵀ comes out in order
                return self.lower_matmul(node, b.swapped(), a.swapped()) or x.transposed(axes)
        return x.transposed(axes)

    def lower_index(self, node: Node, x: View, *arrays: View, key: Any) -> View | None:
        return None if arrays else x.indexed(key)

    def lower_multiply(self, node: Node, a: View, b: View) -> View | None:
        for x, factor in ((a, b), (b, a)):
            one = factor.base.constant
            if one is not None and one.size == 1 and one.item() == 1 and x.dtype == node.dtype:
                return x.broadcast(node.shape)
        return None

    def lower_pow(self, node: Node, x: View, exponent: float) -> View | None:
        shape, dtype = node.shape, node.dtype
        if x.dtype not in FLOATS:
            return None
        if exponent == 0.5:
            return self.map("sqrt", shape, dtype, x)
        if exponent == 0:
            return self.constant(np.ones((), dtype)).broadcast(shape)
        if exponent < 0 and (exponent == -0.5 or -exponent in range(9)):
            inverse = self.lower_pow(node, x, -exponent)
            assert inverse
            return self.map("divide", shape, dtype, self.constant(np.ones((), dtype)), inverse)
        if exponent not in range(9):
            return self.map("power", shape, dtype, x, self.constant(np.array(exponent, dtype)))
        power = x
        for bit in bin(int(exponent))[3:]:
            power = self.map("square", shape, dtype, power)
            power = self.map("multiply", shape, dtype, power, x) if bit == "1" else power
        return power

    def reduced(self, name: str, node: Node, x: View, axis: Shape) -> View | None:
        shape = kept_shape(x.shape, axis)
        if shape == x.shape:
            return self.reshaped(
                x if x.dtype == node.dtype else self.copied(x, node.dtype), node.shape
            )
        long_doubles = node.dtype == np.float64 and x.size > 4096 * node.size
        if not self.in_c(node, x) or long_doubles:  # those need NumPy's pairwise sums
            kind: Kind = "call"
        else:
            kind, x = "reduce", self.recomputed(x)
        args = {"axis": axis, "keepdims": True}
        return self.reshaped(self.make(kind, name, shape, node.dtype, [x], args), node.shape)

    def lower_sum(self, node: Node, x: View, axis: Shape, keepdims: bool) -> View | None:
        return self.reduced("sum", node, x, axis)

    def lower_max(self, node: Node, x: View, axis: Shape, keepdims: bool) -> View | None:
        return self.reduced("max", node, x, axis) if x.dtype in FLOATS else None

    def lower_min(self, node: Node, x: View, axis: Shape, keepdims: bool) -> View | None:
        return self.reduced("min", node, x, axis) if x.dtype in FLOATS else None

    def lower_matmul(self, node: Node, a: View, b: View) -> View | None:
        if node.dtype not in FLOATS:
            return None
        a = self.factor(self.reshaped(a, (1, *a.shape)) if len(a.shape) == 1 else a, node.dtype)
        b = self.factor(self.reshaped(b, (*b.shape, 1)) if len(b.shape) == 1 else b, node.dtype)
        if len(a.shape) > 2 and len(b.shape) == 2:  # one tall product in place of many
            a = self.reshaped(a, (a.size // a.shape[-1], a.shape[-1]))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        (m, k), n = a.shape[-2:], b.shape[-1]
        thin = self.native and not batch and 1 in (m, k, n) and m * k * n <= THIN_PRODUCT
        if thin and (product := self.thin_product(node, a, b)):
            return product
        a, b = (x.broadcast(batch + x.shape[-2:]) for x in (a, b))
        kind: Kind = "product" if len(batch) <= 1 else "call"
        return self.reshaped(
            self.make(kind, "matmul", (*batch, m, n), node.dtype, [a, b], {}), node.shape
        )

    def factor(self, x: View, dtype: Any) -> View:
        """A matrix in a layout that BLAS accepts."""
        steps = [s for s, n in zip(x.strides[-2:], x.shape[-2:], strict=True) if n > 1]
        fits = not steps or (min(steps) > 0 and (len(steps) == 1 or min(steps) == 1))
        return x if fits and x.dtype == dtype else self.copied(x, dtype)

    def thin_product(self, node: Node, a: View, b: View) -> View | None:
        """A product with a vector, which would leave most of a register tile empty, as a loop."""
        (m, k), n = a.shape, b.shape[1]
        if k == 1:
            return self.reshaped(self.map("multiply", (m, n), node.dtype, a, b), node.shape)
        matrix, vector = (a, b.swapped()) if n == 1 else (b.swapped(), a)
        if matrix.strides[0] == 1:
            matrix, vector, axis = matrix.swapped(), vector.swapped(), 0
        elif k >= 32 or matrix.shape[0] == 1:
            axis = 1
        else:
            return None
        terms = self.map("multiply", matrix.shape, node.dtype, matrix, vector)
        return self.reduced("sum", node, terms, (axis,))

    def lower_concatenate(self, node: Node, *parts: View, axis: int) -> View | None:
        ends = np.cumsum([0, *(x.shape[axis] for x in parts)]).tolist()
        keys = [(slice(None),) * axis + (slice(*ends[i : i + 2]),) for i in range(len(parts))]
        return self.pieces(node, parts, keys)

    def lower_scatter(self, node: Node, *parts: View, keys: Any, shape: Shape) -> View | None:
        return None if any(ARRAY in key for key in keys) else self.pieces(node, parts, keys)

    def pieces(self, node: Node, parts: Sequence[View], keys: Any) -> View | None:
        if not (node.op and self.in_c(node, *parts)):
            return None
        if node.op.name == "scatter":
            parts = [self.constant(np.zeros((), node.dtype)), *parts]
            keys = [(), *keys]
        return self.make("pieces", node.op.name, node.shape, node.dtype, parts, {"keys": keys})

    def lower_check(self, node: Node, ok: View, *values: View, **details: Any) -> View | None:
        if not self.native or ok.dtype != bool:
            return None
        inputs = (ok if ok.is_dense() else self.copied(ok), *values)
        return self.append(Value("check", node.shape, node.dtype, node.op, inputs, details))
