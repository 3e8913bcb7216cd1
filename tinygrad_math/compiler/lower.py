"""Lowering a program's nodes to values: shape ops become views, and equal work is done once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..autodiff import Op
from ..autodiff.interface.arrays import is_along_rows, is_long_sum
from ..autodiff.internal import Array, Shape, check
from ..autodiff.ops import bundles, indexing, products, reductions, shapes, sorting, windows
from ..autodiff.ops import elementwise as e
from ..autodiff.program import Node, Program
from ..autodiff.transforms.loop import Form, loop, loop_with_effects
from . import gathers
from .expressions import C_TYPES, can_fuse
from .values import Kind, Value, View

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))

THIN_PRODUCT = 1 << 16
"""Multiply-adds up to which a product with a vector is a fused loop. Above, it goes to BLAS."""


_COMPARISONS = (e.less, e.less_equal, e.greater, e.greater_equal, e.equal, e.not_equal)


def has_lowering(node: Node) -> bool:
    """Whether the node is of more use as it is than as its expansion."""
    return node.op in _RULES or bool(node.op and node.op.c_expression)


def elementwise(op: Op, shape: Shape, dtype: Any, inputs: Sequence[View], args: Any) -> Value:
    """A map if it can fuse, or else a call."""
    value = Value("map", shape, dtype, op, tuple(inputs), args)
    return value if can_fuse(value) else replace(value, kind="call")


def copy_of(view: View, dtype: np.dtype[Any] | None = None) -> Value:
    dtype = dtype or view.dtype
    return elementwise(e.cast, view.shape, dtype, [view], {"dtype": dtype})


class Lowering:
    """`values` come in an order in which they can be computed, and `views` has each node's."""

    def __init__(self, program: Program, *, is_body: bool = False) -> None:
        self.is_body = is_body  # of a loop, which one NumPy call would keep out of C
        self.values: list[Value] = []
        self.views: dict[Node, View] = {}
        self.known: dict[Hashable, View] = {}
        self.readers = Counter(x for node in program.nodes for x in node.inputs)
        self.readers.update([*program.outputs, *(x for s in program.state for x in s.nodes())])
        for node in program.nodes:
            self.views[node] = self.lower(node, [self.views[x] for x in node.inputs])

    def lower(self, node: Node, inputs: list[View]) -> View:
        op, shape, dtype = node.op, node.shape, node.dtype
        if node.value is not None:
            return self.constant(node.value)
        if op is None:
            return self.append(Value("source", shape, dtype))
        if node.size and all(x.size for x in inputs):
            if op in _RULES and (view := _RULES[op](self, node, *inputs, **node.args)):
                return view
            if op.c_expression and (
                op.built_in or shape == np.broadcast_shapes(*(x.shape for x in inputs))
            ):
                return self.map(op, shape, dtype, *inputs, **node.args)
        return self.share(Value("call", shape, dtype, op, tuple(inputs), node.args))

    def append(self, value: Value) -> View:
        self.values.append(value)
        return value.whole()

    def share(self, value: Value) -> View:
        """The value, or an equal one that was made before. A user's op runs as often as it ran."""
        op = value.op
        if not (op and op.pure and op.built_in):
            return self.append(value)
        key = (op, value.shape, value.dtype, *value.inputs, repr(value.args) if value.args else "")
        if key not in self.known:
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

    def map(self, op: Op, shape: Shape, dtype: Any, /, *inputs: View, **args: Any) -> View:
        value = elementwise(op, shape, dtype, inputs, args)
        if value.kind == "call":
            return self.share(value)
        uniform = shape and not any(any(x.strides) for x in inputs)
        if uniform and op.built_in and op is not e.cast:
            scalars = [x._replace(shape=(), strides=()) for x in inputs]
            return self.map(op, (), dtype, *scalars, **args).broadcast(shape)
        value.inputs = tuple([self.recomputed(x.broadcast(shape)) for x in inputs])
        return self.share(value)

    def recomputed(self, view: View) -> View:
        """Each reader of a comparison gets its own, since comparing beats storing bytes."""
        value = view.base
        compares = value.op in (*_COMPARISONS, e.isnan, e.isfinite, e.invert)
        if not (compares and value.kind == "map" and view.is_whole()):
            return view
        inputs = tuple(map(self.recomputed, value.inputs)) if value.op is e.invert else value.inputs
        self.append(clone := replace(value, inputs=inputs))
        return view._replace(base=clone)

    def copied(self, view: View, dtype: Any = None) -> View:
        return self.share(copy_of(view, dtype))

    def dense(self, view: View, dtype: Any = None) -> View:
        is_so = view.is_dense() and view.dtype == (dtype or view.dtype)
        return view if is_so else self.copied(view, dtype)

    def reshaped(self, view: View, shape: Shape) -> View:
        return view.reshaped(shape) or self.reshaped(self.copied(view), shape)

    def indexes(self, arrays: Sequence[View]) -> bool:
        """Whether C takes indexing by the arrays: in a body, or by a fixed pattern."""
        return self.is_body or all(x.base.constant is not None for x in arrays)

    # One method for each op that is not simply a map or a call. None declines.

    def lower_reshape(self, node: Node, x: View, shape: Shape) -> View:
        return self.reshaped(x, node.shape)

    def lower_broadcast_to(self, node: Node, x: View, shape: Shape) -> View:
        return x.broadcast(node.shape)

    def lower_transpose(self, node: Node, x: View, axes: Shape) -> View:
        product = node.inputs[0]
        if product.op is products.matmul and axes == (1, 0) and self.readers[product] == 1:
            a, b = (self.views[factor] for factor in product.inputs)
            if len(a.shape) == len(b.shape) == 2 and a.size:  # (AB)ᵀ = BᵀAᵀ comes out in order
                return self.lower_matmul(node, b.swapped(), a.swapped()) or x.transposed(axes)
        return x.transposed(axes)

    def lower_index(self, node: Node, x: View, *arrays: View, key: Any) -> View | None:
        if not arrays:
            return x.indexed(key)
        return gathers.gather(self, x, key, arrays, node.shape) if self.indexes(arrays) else None

    def lower_windows(self, node: Node, x: View, **geometry: Shape) -> View:
        shape, strides = windows.layout(x.shape, x.strides, **geometry)
        strides = tuple([s if n > 1 else 0 for s, n in zip(strides, shape, strict=True)])
        return x._replace(shape=shape, strides=strides)

    def lower_multiply(self, node: Node, a: View, b: View) -> View | None:
        for x, factor in ((a, b), (b, a)):
            one = factor.base.constant
            if one is not None and one.size == 1 and one.item() == 1 and x.dtype == node.dtype:
                return x.broadcast(node.shape)
        return None

    def lower_where(self, node: Node, condition: View, a: View, b: View) -> View:
        known = condition.base.constant
        if known is not None and known.size == 1 and (x := a if known else b).dtype == node.dtype:
            return x.broadcast(node.shape)
        return self.map(e.select, node.shape, node.dtype, condition, a, b)

    def lower_pow(self, node: Node, x: View, exponent: float) -> View | None:
        shape, dtype = node.shape, node.dtype
        if x.dtype not in FLOATS:
            return None
        if exponent == 0.5:
            return self.map(e.sqrt, shape, dtype, x)
        if exponent == 0:
            return self.constant(np.ones((), dtype)).broadcast(shape)
        if exponent < 0 and (exponent == -0.5 or -exponent in range(9)):
            inverse = self.lower_pow(node, x, -exponent)
            assert inverse
            return self.map(e.divide, shape, dtype, self.constant(np.ones((), dtype)), inverse)
        if exponent not in range(9):
            return self.map(
                e.variable_power, shape, dtype, x, self.constant(np.array(exponent, dtype))
            )
        power = x
        for bit in bin(int(exponent))[3:]:
            power = self.map(e.square, shape, dtype, power)
            power = self.map(e.multiply, shape, dtype, power, x) if bit == "1" else power
        return power

    def reduced(self, op: Op, node: Node, x: View, axis: Shape) -> View:
        shape = reductions.kept_shape(x.shape, axis)
        if shape == x.shape:
            x = x if x.dtype == node.dtype else self.copied(x, node.dtype)
            return self.reshaped(x, node.shape)
        long_doubles = node.dtype == np.float64 and x.size > 4096 * node.size
        kind: Kind = "call"
        dtype = node.dtype
        if _fit_in_loops(node, x) and not long_doubles:  # those need NumPy's pairwise sums
            kind, x = "reduce", self.recomputed(x)
            if op is reductions.total and is_long_sum(x, axis) and not is_along_rows(x.shape, axis):
                dtype = np.dtype(np.float64)  # since the loop adds into the result itself
        y = self.share(Value(kind, shape, dtype, op, (x,), {"axis": axis, "keepdims": True}))
        return self.reshaped(y if dtype == node.dtype else self.copied(y, node.dtype), node.shape)

    def lower_reduction(self, node: Node, x: View, axis: Shape, keepdims: bool) -> View | None:
        assert node.op is not None
        has_identity = node.op is reductions.total or x.dtype in FLOATS  # ±∞, for max and min
        return self.reduced(node.op, node, x, axis) if has_identity else None

    def lower_matmul(self, node: Node, a: View, b: View) -> View | None:
        if node.dtype not in FLOATS:
            return None
        a = self.factor(self.reshaped(a, (1, *a.shape)) if len(a.shape) == 1 else a, node.dtype)
        b = self.factor(self.reshaped(b, (*b.shape, 1)) if len(b.shape) == 1 else b, node.dtype)
        if len(a.shape) > 2 and len(b.shape) == 2:  # one tall product in place of many
            a = self.reshaped(a, (a.size // a.shape[-1], a.shape[-1]))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        (m, k), n = a.shape[-2:], b.shape[-1]
        thin = not batch and 1 in (m, k, n) and m * k * n <= THIN_PRODUCT
        if thin and (product := self.thin_product(node, a, b)):
            return product
        a, b = (x.broadcast(batch + x.shape[-2:]) for x in (a, b))
        if self.is_body and len(batch) > 1:  # the kernel takes one batch axis
            batch = (math.prod(batch),)
            a, b = (self.reshaped(x, batch + x.shape[-2:]) for x in (a, b))
        value = Value("product", (*batch, m, n), node.dtype, products.matmul, (a, b))
        return self.reshaped(self.share(value), node.shape)

    def factor(self, x: View, dtype: Any) -> View:
        """A matrix in a layout that BLAS accepts."""
        steps = [s for s, n in zip(x.strides[-2:], x.shape[-2:], strict=True) if n > 1]
        fits = not steps or (min(steps) > 0 and (len(steps) == 1 or min(steps) == 1))
        return x if fits and x.dtype == dtype else self.copied(x, dtype)

    def thin_product(self, node: Node, a: View, b: View) -> View | None:
        """A product with a vector, which would leave most of a register tile empty, as a loop."""
        (m, k), n = a.shape, b.shape[1]
        if k == 1:
            return self.reshaped(self.map(e.multiply, (m, n), node.dtype, a, b), node.shape)
        matrix, vector = (a, b.swapped()) if n == 1 else (b.swapped(), a)
        if matrix.strides[0] == 1:
            matrix, vector, axis = matrix.swapped(), vector.swapped(), 0
        elif k >= 32 or matrix.shape[0] == 1:
            axis = 1
        else:
            return None
        terms = self.map(e.multiply, matrix.shape, node.dtype, matrix, vector)
        return self.reduced(reductions.total, node, terms, (axis,))

    def lower_concatenate(self, node: Node, *parts: View, axis: int) -> View | None:
        ends = np.cumsum([0, *(x.shape[axis] for x in parts)]).tolist()
        keys = [(slice(None),) * axis + (slice(*ends[i : i + 2]),) for i in range(len(parts))]
        return self.pieces(node, parts, keys)

    def lower_scatter(self, node: Node, *inputs: View, keys: Any, shape: Shape) -> View | None:
        arrays, pieces = iter(inputs[len(keys) :]), []
        for part, key in zip(inputs, keys, strict=False):
            indices = [next(arrays) for x in key if x == indexing.ARRAY]
            piece = (
                self.indexes(indices) and gathers.scatter(self, part, key, indices, shape)
                if indices
                else (part, key)
            )
            if not piece:
                return None
            pieces.append(piece)
        return self.pieces(node, *zip(*pieces, strict=True))

    def pieces(self, node: Node, parts: Sequence[View], keys: Any) -> View | None:
        if not _fit_in_loops(node, *parts):
            return None
        if node.op is indexing.scatter:
            parts, keys = [self.constant(np.zeros((), node.dtype)), *parts], [(), *keys]
        value = Value("pieces", node.shape, node.dtype, node.op, tuple(parts), {"keys": keys})
        return self.share(value)

    def lower_check(self, node: Node, ok: View, *values: View, **details: Any) -> View | None:
        if ok.dtype != bool:
            return None
        inputs = (ok if ok.is_dense() else self.copied(ok), *values)
        return self.append(Value("check", node.shape, node.dtype, node.op, inputs, details))

    def lower_along(self, node: Node, x: View, **args: Any) -> View | None:
        """For short rows, a plain kernel that keeps a loop in C beats a call of NumPy."""
        axis = args.get("axis", -1)
        length = x.size if axis is None or not x.shape else x.shape[axis]
        if not (self.is_body and x.dtype in FLOATS and x.shape and length <= 256):
            return None
        return self.share(Value("along", node.shape, node.dtype, node.op, (self.dense(x),), args))

    def lower_loop(self, node: Node, *inputs: View, body: Program, form: Form) -> View | None:
        """A gradient runs a loop again to keep its carries. Here the two become one."""
        if not (form.length and all(x.size for x in body.result)):
            return None
        inputs = tuple(map(self.dense, inputs))
        key = (id(body.nodes), form, *body.arguments, *body.result[: form.carries], *inputs)
        if key not in self.known:
            args = {"body": body, "form": form}
            self.known[key] = self.append(
                Value("loop", (), np.dtype(np.uint8), node.op, inputs, args)
            )
        return self.known[key]

    def lower_output(self, node: Node, bundle: View, index: int) -> View | None:
        if bundle.base.kind != "loop":
            return None
        body, form = node.inputs[0].args["body"], node.inputs[0].args["form"]
        which = (
            body.result[index - 1] if index > form.carries else index
        )  # a row's node, or a place
        if (key := (bundle, which)) not in self.known:
            value = Value("result", node.shape, node.dtype, None, (bundle,), {"which": which})
            self.known[key] = self.append(value)
        return self.known[key]


def _fit_in_loops(*values: Node | View) -> bool:
    return all(x.dtype in C_TYPES for x in values)


_ALONG = (
    *(reductions.first_largest, reductions.first_smallest),
    *(reductions.running_total, sorting.sorting_order),
)
_RULES: dict[Op | None, Callable[..., View | None]] = {
    shapes.reshaped: Lowering.lower_reshape,
    shapes.broadcast: Lowering.lower_broadcast_to,
    shapes.transposed: Lowering.lower_transpose,
    shapes.concatenated: Lowering.lower_concatenate,
    indexing.take: Lowering.lower_index,
    indexing.scatter: Lowering.lower_scatter,
    windows.windows: Lowering.lower_windows,
    e.multiply: Lowering.lower_multiply,
    e.select: Lowering.lower_where,
    e.piecewise: Lowering.lower_where,
    e.fixed_power: Lowering.lower_pow,
    reductions.total: Lowering.lower_reduction,
    reductions.largest: Lowering.lower_reduction,
    reductions.smallest: Lowering.lower_reduction,
    products.matmul: Lowering.lower_matmul,
    check: Lowering.lower_check,
    **dict.fromkeys(_ALONG, Lowering.lower_along),
    loop: Lowering.lower_loop,
    loop_with_effects: Lowering.lower_loop,
    bundles.output: Lowering.lower_output,
}
