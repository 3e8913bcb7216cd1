"""Lowering a program's nodes to values: shape ops become views, and equal work is done once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..autodiff import Op
from ..autodiff.interface.arrays import is_along_rows, is_long_sum
from ..autodiff.internal import Array, Shape, check, evaluate
from ..autodiff.ops import bundles, convolutions, indexing, reductions, shapes, sorting, windows
from ..autodiff.ops import elementwise as e
from ..autodiff.ops.products import linear, matmul
from ..autodiff.program import Node, Program
from ..autodiff.program.passes import compact
from ..autodiff.transforms.loop import Form, loop, loop_with_effects
from . import gathers, pieces, products
from .expressions import C_TYPES, can_fuse
from .kept import repeated_products, summed_products
from .values import FLOATS, Value, View, inverse, memory_order

_COMPARISONS = (e.less, e.less_equal, e.greater, e.greater_equal, e.equal, e.not_equal)
_TESTS = (*_COMPARISONS, e.isnan, e.isfinite, e.invert)
_ARITHMETIC = (e.add, e.subtract, e.multiply, e.negative, e.square)


def has_lowering(node: Node) -> bool:
    """Whether the node is of more use as it is than as its expansion."""
    if node.op in _ONLY_IF:
        return _ONLY_IF[node.op](node)
    return node.op in _RULES or bool(node.op and node.op.c_expression)


def _is_for_each_channel(x: View, axis: Shape) -> bool:
    """Whether a large reduction keeps only the channels of some images, which come last.

    If it takes their columns first, its vectors are full, and each thread has its own images.
    """
    return x.size > 1 << 15 and len(axis) > 2 and axis == tuple(range(len(x.shape) - 1))


def copy_of(view: View, dtype: np.dtype[Any] | None = None) -> Value:
    dtype = dtype or view.dtype
    value = Value("map", view.shape, dtype, e.cast, (view,), {"dtype": dtype})
    return value if can_fuse(value) else replace(value, kind="call")


class Lowering:
    """`values` come in an order in which they can be computed, and `views` has each node's."""

    def __init__(self, program: Program, *, is_body: bool, standalone: bool) -> None:
        self.standalone = standalone  # with no NumPy to call, even where that would be quicker
        self.is_body = is_body  # of a loop, which one NumPy call would keep out of C
        self.values: list[Value] = []
        self.views: dict[Node, View] = {}
        self.known: dict[Hashable, View] = {}
        self.readers = Counter[Node | None](x for node in program.nodes for x in node.inputs)
        self.readers.update([*program.outputs, *(x for s in program.state for x in s.nodes())])
        for node in program.nodes:
            self.node = node
            self.views[node] = self.lower(node, [self.views[x] for x in node.inputs])

    def lower(self, node: Node, inputs: list[View]) -> View:
        op, shape, dtype = node.op, node.shape, node.dtype
        if node.value is not None:
            return self.constant(node.value)
        if op is None:
            return self.append(Value("source", shape, dtype))
        reads_nothing = inputs and not any(x.size for x in inputs)
        if self.standalone and reads_nothing and op.built_in and op.pure:
            empty = [np.empty(x.shape, x.dtype) for x in inputs]
            return self.constant(np.asarray(evaluate(op, empty, node.args)))
        skips_empty_parts = self.standalone and op in (shapes.concatenated, indexing.scatter)
        if node.size and (skips_empty_parts or all(x.size for x in inputs)):
            rule = _RULES.get(op) if has_lowering(node) else None
            if rule and (view := rule(self, node, *inputs, **node.args)):
                return view
            if op.c_expression and (
                op.built_in or shape == np.broadcast_shapes(*(x.shape for x in inputs))
            ):
                return self.map(op, shape, dtype, *inputs, **node.args)
        return self.share(Value("call", shape, dtype, op, tuple(inputs), node.args))

    def append(self, value: Value) -> View:
        value.node = self.node
        self.values.append(value)
        return value.whole()

    def share(self, value: Value) -> View:
        """The value, or an equal one that was made before. A user's op runs as often as it ran."""
        op = value.op
        if not (op and op.pure and op.built_in):
            return self.append(value)
        key = (op, value.shape, value.dtype, *value.inputs, repr(value.args) if value.args else "")
        return self.once(key, value)

    def once(self, key: Hashable, value: Value) -> View:
        if key not in self.known:
            self.known[key] = self.append(value)
        return self.known[key]

    def constant(self, array: Array) -> View:
        """Constants are data, so graphs that differ only in them share their C."""
        if array.size > 1 and not any(compact(array).strides):
            return self.stored(array.flat[:1].reshape(())).broadcast(array.shape)
        return self.stored(array)

    def stored(self, array: Array) -> View:
        """A constant with memory for each of its elements, though they may all be equal."""
        key = (array.shape, array.dtype, array.tobytes())
        return self.once(key, Value("source", array.shape, array.dtype, constant=array))

    def map(self, op: Op, shape: Shape, dtype: Any, /, *inputs: View, **args: Any) -> View:
        value = Value("map", shape, dtype, op, inputs, args)
        if not can_fuse(value, self.standalone):
            return self.share(replace(value, kind="call"))
        uniform = shape and not any(any(x.strides) for x in inputs)
        if uniform and op.built_in and op is not e.cast:
            scalars = [x._replace(shape=(), strides=()) for x in inputs]
            return self.map(op, (), dtype, *scalars, **args).broadcast(shape)
        inputs = tuple([x.broadcast(shape) for x in inputs])
        order = memory_order(len(shape), inputs)
        value.shape = tuple([shape[i] for i in order])
        value.inputs = tuple([self.recomputed(x.transposed(order)) for x in inputs])
        return self.share(value).transposed(inverse(order))

    def recomputed(self, view: View) -> View:
        """Each reader gets its own comparison, or its own x * 2, since that beats storing one."""
        value = view.base
        if not (value.kind == "map" and view.is_whole()):
            return view
        is_scaling = value.op in _ARITHMETIC and sum(any(x.strides) for x in value.inputs) == 1
        if not (value.op in _TESTS or (is_scaling and self.readers[value.node] > 1)):
            return view
        inputs = tuple(map(self.recomputed, value.inputs)) if value.op is e.invert else value.inputs
        self.append(clone := replace(value, inputs=inputs))
        clone.node = value.node
        return view._replace(base=clone)

    def copied(self, view: View, dtype: Any = None) -> View:
        is_only_rearranged = view.size <= view.base.size and (dtype or view.dtype) == view.dtype
        if is_only_rearranged and (array := view.known()) is not None:
            return self.stored(array.copy())
        return self.share(copy_of(view, dtype))

    def dense(self, view: View, dtype: Any = None) -> View:
        is_so = view.is_dense() and view.dtype == (dtype or view.dtype)
        return view if is_so else self.copied(view, dtype)

    def reshaped(self, view: View, shape: Shape) -> View:
        return view.reshaped(shape) or self.reshaped(self.copied(view), shape)

    # One method for each op that is not simply a map or a call. None declines.

    def lower_reshape(self, node: Node, x: View, shape: Shape) -> View:
        return self.reshaped(x, node.shape)

    def lower_broadcast_to(self, node: Node, x: View, shape: Shape) -> View:
        return x.broadcast(node.shape)

    def lower_transpose(self, node: Node, x: View, axes: Shape) -> View:
        product, rank = node.inputs[0], len(axes)
        is_swap = axes == (*range(rank - 2), rank - 1, rank - 2)
        if product.op is matmul and is_swap and self.readers[product] == 1:
            a, b = (self.views[factor] for factor in product.inputs)
            if len(a.shape) == len(b.shape) == rank and a.size:  # (AB)ᵀ = BᵀAᵀ comes out in order
                return products.matmul(self, node, b.swapped(), a.swapped()) or x.transposed(axes)
        return x.transposed(axes)

    def lower_index(self, node: Node, x: View, *arrays: View, key: Any) -> View | None:
        return gathers.gather(self, x, key, arrays, node.shape) if arrays else x.indexed(key)

    def lower_windows(self, node: Node, x: View, **geometry: Shape) -> View:
        return x.windows(**geometry)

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
        if exponent == -0.5:  # unlike sqrt, pow takes −0 for 0, and −∞ for ∞
            ends = self.constant(np.array(-np.inf, dtype)), self.constant(np.zeros((), dtype))
            tests = [self.map(e.equal, shape, np.dtype(bool), x, end) for end in ends]
            is_end = self.map(e.bitwise_or, shape, np.dtype(bool), *tests)
            x = self.map(e.select, shape, dtype, is_end, self.map(e.abs, shape, dtype, x), x)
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

    def reduced(self, op: Op, x: View, axis: Shape, dtype: Any) -> View:
        """With the reduced axes kept, at length 1."""
        order = memory_order(len(x.shape), [x])
        x, axis = x.transposed(order), tuple(sorted(map(order.index, axis)))
        if _is_for_each_channel(x, axis) and op is reductions.total:
            x, axis = self.reduced(op, x, axis[1:-1], dtype), (axis[0], axis[-1])
        shape, kind, running = reductions.kept_shape(x.shape, axis), "call", dtype
        if shape != x.shape:
            long_doubles = dtype == np.float64 and x.size > 4096 * math.prod(shape)
            long_doubles &= not self.standalone
            if {dtype, x.dtype} <= C_TYPES.keys() and not long_doubles:  # those are added pairwise
                kind, x = "reduce", self.recomputed(x)
                is_long = op is reductions.total and is_long_sum(x, axis)
                if is_long and not is_along_rows(x.shape, axis):
                    running = np.dtype(np.float64)  # since the loop adds into the result itself
            args = {"axis": axis, "keepdims": True}
            x = self.share(Value(kind, shape, running, op, (x,), args))  # type: ignore[arg-type]
        return (x if x.dtype == dtype else self.copied(x, dtype)).transposed(inverse(order))

    def lower_reduction(self, node: Node, x: View, axis: Shape, keepdims: bool) -> View | None:
        assert node.op is not None
        if node.op is not reductions.total and x.dtype.kind not in "fiu":
            return None
        return self.reshaped(self.reduced(node.op, x, axis, node.dtype), node.shape)

    def lower_check(self, node: Node, ok: View, *values: View, **details: Any) -> View | None:
        if ok.dtype != bool:
            return None
        inputs = (ok if ok.is_dense() else self.copied(ok), *values)
        return self.append(Value("check", node.shape, node.dtype, node.op, inputs, details))

    def lower_along(self, node: Node, x: View, **args: Any) -> View | None:
        """For short rows, a plain kernel beats a call of NumPy."""
        axis = args.get("axis", -1)
        length = x.size if axis is None or not x.shape else x.shape[axis]
        is_cheap = self.standalone or (length <= 256 and (self.is_body or x.size <= 4096))
        read_as = x.dtype if x.dtype in FLOATS else np.dtype(np.int64)
        if not (is_cheap and x.dtype in C_TYPES and node.dtype in (read_as, np.int64)):
            return None
        x = self.dense(self.reshaped(x, x.shape or (1,)), read_as)
        return self.share(Value("along", node.shape, node.dtype, node.op, (x,), args))

    def lower_loop(self, node: Node, *inputs: View, body: Program, form: Form) -> View | None:
        """A gradient runs a loop again to keep its carries. Here the two become one."""
        if not (form.length and all(x.size for x in body.result)):
            return None
        inputs = tuple(map(self.dense, inputs))
        key = (id(body.nodes), form, *body.arguments, *body.result[: form.carries], *inputs)
        if key not in self.known:
            given = repeated_products(body, form, inputs)
            end = 1 + form.carries + form.scanned
            rows = [self.result(inputs[0].base.inputs[0], x, form.length) for x in given.values()]
            inputs = (*inputs[:end], *rows, *inputs[end:])
            arguments = (*body.arguments[: end - 1], *given, *body.arguments[end - 1 :])
            form = form._replace(scanned=form.scanned + len(given))
            args = {"body": replace(body, arguments=arguments), "form": form}
            self.known[key] = self.append(
                Value("loop", (), np.dtype(np.uint8), node.op, inputs, args)
            )
        return self.known[key]

    def lower_output(self, node: Node, bundle: View, index: int) -> View | None:
        if bundle.base.kind != "loop":
            return None
        body, form = node.inputs[0].args["body"], node.inputs[0].args["form"]
        if index > form.carries:
            return self.result(bundle, body.result[index - 1], form.length)
        if not self.standalone and (factors := summed_products(body, form).get(index - 1)):
            rows = [self.result(bundle, x, form.length) for x in factors]
            a, b = (self.reshaped(x, (x.size // x.shape[-1], x.shape[-1])) for x in rows)
            if (total := products.matmul(self, node, a.swapped(), b)) is not None:
                start = self.views[node.inputs[0].inputs[index]]
                return self.map(e.add, node.shape, node.dtype, start, total)
        value = Value("result", node.shape, node.dtype, None, (bundle,), {"which": index})
        return self.once((bundle, index), value)

    def result(self, loop: View, row: Node, length: int) -> View:
        """What a node of the loop's body was at each step."""
        value = Value("result", (length, *row.shape), row.dtype, None, (loop,), {"which": row})
        return self.once((loop, row), value)


VIEWS = (shapes.reshaped, shapes.broadcast, shapes.transposed, indexing.take, windows.windows)
"""Ops that as a rule only give another view of their input."""

_ALONG = (
    *(reductions.first_largest, reductions.first_smallest),
    *(reductions.running_total, sorting.sorting_order),
)
_RULES: dict[Op | None, Callable[..., View | None]] = {
    shapes.reshaped: Lowering.lower_reshape,
    shapes.broadcast: Lowering.lower_broadcast_to,
    shapes.transposed: Lowering.lower_transpose,
    shapes.concatenated: pieces.concatenate,
    indexing.take: Lowering.lower_index,
    indexing.scatter: pieces.scatter,
    windows.overlap_add: pieces.overlap_add,
    windows.windows: Lowering.lower_windows,
    e.multiply: Lowering.lower_multiply,
    e.select: Lowering.lower_where,
    e.piecewise: Lowering.lower_where,
    e.fixed_power: Lowering.lower_pow,
    reductions.total: Lowering.lower_reduction,
    reductions.largest: Lowering.lower_reduction,
    reductions.smallest: Lowering.lower_reduction,
    matmul: products.matmul,
    linear: products.linear,
    convolutions.convolve: products.convolve,
    convolutions.convolve_transposed: products.convolve_transposed,
    convolutions.kernel_gradient: products.kernel_gradient,
    check: Lowering.lower_check,
    **dict.fromkeys(_ALONG, Lowering.lower_along),
    loop: Lowering.lower_loop,
    loop_with_effects: Lowering.lower_loop,
    bundles.output: Lowering.lower_output,
}
_ONLY_IF: dict[Op | None, Callable[[Node], bool]] = {
    windows.overlap_add: pieces.tiles_exactly,
    linear: products.has_one_float_dtype,
    convolutions.convolve: products.can_slide,
    convolutions.convolve_transposed: products.has_one_float_dtype,
    convolutions.kernel_gradient: products.can_slide,
}
"""Other nodes of these ops give way to their expansions."""
