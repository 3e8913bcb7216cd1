"""`vmap`: a function is traced on one row, and its ops are then applied to all rows at once.

A value is *batched* if it has one more axis than its node, which is always the first. The others
are the same for every row, and are computed once.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..interface.tree import flatten, is_data, leaves_of, mapped, unflatten
from ..mode import using
from ..ops import bundles, effects
from ..ops.elementwise import snapshot
from ..ops.shapes import broadcast_to, shaped
from ..program import Node, Program
from ..program.tracing import Traced, stand_in, trace
from ..tensor import Tensor, as_tensor
from .loop import Form, repeat

Function = Callable[..., Any]


def vmap(
    f: Function, in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Function:
    """The function that applies f to each row of its arguments, and stacks the results.

    `in_axes` says which axis holds the rows, or None for an argument that all rows share. It is one
    such value, or has an entry for each positional argument, which may be nested as that is.
    `out_axes` does so for the result. Keyword arguments are mapped along axis 0.

    f runs twice, on the first row, however many rows there are. Python may read a shared argument.
    It is an error to read a mapped one, as `if x > 0` and `x[x > 0]` do, to assign to an outside
    tensor, or to differ between the two runs, as a call of `np.random` does.

    A check fails with the message of the first row that fails it. `cond` and `while_loop` run a
    branch or step if any row takes it, and the other rows cannot make a NaN, fail a check or index
    out of range there. An op of your own runs on the whole batch if it is `elementwise` and pure,
    and otherwise in a loop. A derivative inside `vmap`, or through that loop, needs gradient rules
    that take tensors.
    """

    @functools.wraps(f, updated=())
    def over_rows(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten((args, kwargs))
        axes = _axes_of("in_axes", in_axes, args) + _axes_of("in_axes", 0, kwargs)
        rows = {i: _rows_of(leaves[i], axis) for i, axis in enumerate(axes) if axis is not None}
        size = _size([len(x) for x in rows.values()], axis_size)

        def on_one(*row: Tensor) -> Any:
            given = dict(enumerate(leaves)) | dict(zip(rows, row, strict=True))
            args, kwargs = unflatten(structure, given.values())
            return mapped(lambda y: _firm(y) if _is_numeric(y) else y, f(*args, **kwargs))

        traced = trace("vmap", on_one, list(map(_first_row, rows.values())), twice=True)
        outputs = run_traced(traced, list(rows.values()), size)
        axes = _axes_of("out_axes", out_axes, traced.result(outputs))
        ends = [end for end in zip(traced.leaves, axes, strict=True) if isinstance(end[0], Node)]
        return traced.result([_placed(y, *end, size) for y, end in zip(outputs, ends, strict=True)])

    return over_rows


def run_traced(traced: Traced, inputs: Sequence[Tensor], size: int) -> list[Tensor]:
    """`run_batched` for a traced function. Each row gets draws of its own."""
    draws = [effects.uniform((size, *x.shape), x.dtype) for x in traced.draws]
    return run_batched(traced.body, [*inputs, *traced.captured, *draws], size)


def run_batched(body: Program, inputs: Sequence[Tensor], size: int) -> list[Tensor]:
    """Apply the body's ops to tensors, some of which are batched, with `size` rows."""
    values: dict[Node, Any] = dict(zip(body.arguments, inputs, strict=True))
    last_use: dict[Node, Node | None] = {x: node for node in body.nodes for x in node.inputs}
    last_use |= dict.fromkeys(body.result)
    for node in body.nodes:
        operands = [values[x] for x in node.inputs]
        if node.value is not None:
            values[node] = Tensor(node.value)
        elif node.op is bundles.output and not isinstance(operands[0], Tensor):
            values[node] = operands[0][node.args["index"]]
        elif node.op:
            with using(grad=False if node.no_grad else None):
                values[node] = _applied(node, operands, size)
        for x in node.inputs:
            if last_use[x] is node:
                values.pop(x, None)  # to free its memory
    return [values[x] for x in body.result]


def _applied(node: Any, inputs: list[Tensor], size: int) -> Any:
    op, args = node.op, node.args
    batched = [x.ndim > row.ndim for x, row in zip(inputs, node.inputs, strict=True)]
    if not (any(batched) or _has_users_effect(node)):
        return op(*inputs, **args)
    if op.batch_rule:
        return op.batch_rule(size, batched, *inputs, **args)
    if op.elementwise and op.pure:
        pairs = zip(inputs, batched, strict=True)
        return op(*[aligned(x, node.ndim) if has_rows else x for x, has_rows in pairs], **args)
    if op.built_in and op.expansion_rule:  # that of a user's op may have another gradient
        return expanded(op, size, batched, *inputs, **args)
    return _row_by_row(op, size, batched, *inputs, **args)


def expanded(op: Any, size: int, batched: list[bool], /, *inputs: Tensor, **args: Any) -> Any:
    """The batch rule that goes by way of the op's expansion."""
    pairs = zip(inputs, batched, strict=True)
    rows = [_first_row(x) if has_rows else stand_in(x) for x, has_rows in pairs]
    traced = trace("vmap", functools.partial(op.expansion_rule, **args), rows)
    return traced.result(run_traced(traced, inputs, size))


def _row_by_row(op: Any, size: int, batched: list[bool], /, *inputs: Tensor, **args: Any) -> Any:
    def step(_: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        given = iter(rows)
        pairs = zip(inputs, batched, strict=True)
        return leaves_of(op(*[next(given) if has_rows else x for x, has_rows in pairs], **args))

    xs = [x for x, has_rows in zip(inputs, batched, strict=True) if has_rows]
    _, *outputs = repeat("vmap", step, Form(0, 0, size), size, [], xs)
    return outputs if op.output_count > 1 else outputs[0]


def _has_users_effect(node: Any) -> bool:
    """Whether the node must run for each row, even on the same inputs. It may draw, for one."""
    if not node.op or node.op.pure:
        return False
    inner = node.args["body"].nodes if node.op.built_in and "body" in node.args else ()
    return not node.op.built_in or any(map(_has_users_effect, inner))


def batched_nodes(body: Program, inputs: Iterable[Node]) -> set[Node]:
    """The nodes that can differ between rows, if those inputs do."""
    found = set(inputs)
    for node in body.nodes:
        if not found.isdisjoint(node.inputs) or _has_users_effect(node):
            found.add(node)
    return found


# Batched tensors


def spread(x: Tensor, is_batched: bool, size: int) -> Tensor:
    """x as a batched tensor."""
    return x if is_batched else broadcast_to(x, (size, *x.shape))


def aligned(x: Tensor, ndim: int) -> Tensor:
    """A batched x with rows of `ndim` axes, so that broadcasting keeps its first axis first."""
    return shaped(x, (len(x), *[1] * (ndim + 1 - x.ndim), *x.shape[1:]))  # type: ignore[no-any-return]


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """x with one axis in another place."""
    order = [i for i in range(x.ndim) if i != source]
    order.insert(destination, source)
    return x if source == destination else x.transpose(order)


def _first_row(x: Tensor) -> Tensor:
    row = x._value[0] if len(x) else np.zeros(x.shape[1:], x.dtype)
    return stand_in(row, x._needs_grad is not False)


# Arguments and results


def _is_numeric(x: Any) -> bool:
    return is_data(x) or isinstance(x, int | float)


def _firm(x: Any) -> Tensor:
    return Tensor(x) if isinstance(x, Tensor) and x._weak else as_tensor(x)


def _axes_of(name: str, axes: Any, tree: Any) -> list[int | None]:
    """The axis for each leaf of the tree. `axes` is nested like it, but may stop short."""
    if axes is None or hasattr(axes, "__index__"):
        return [None if x is None else axes for x in leaves_of(tree)]
    keys: Any = None
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        keys = tree.keys()
    elif isinstance(axes, tuple | list) and isinstance(tree, tuple | list) and not is_data(tree):
        keys = range(len(tree)) if len(axes) == len(tree) else None
    if keys is None:
        raise ValueError(
            f"vmap: {name} has {axes!r} for values that are nested as "
            f"{str(mapped(lambda _: ..., tree)).replace('Ellipsis', 'x')}. Give an int or None, or "
            "one for each entry. The positional arguments count as a tuple."
        )
    return [axis for key in keys for axis in _axes_of(name, axes[key], tree[key])]


def _rows_of(leaf: Any, axis: int) -> Tensor:
    x = _firm(leaf) if _is_numeric(leaf) else None
    if x is None or not -x.ndim <= axis < x.ndim:
        what = f"the type {type(leaf).__name__}" if x is None else f"the shape {x.shape}"
        raise ValueError(
            f"vmap: an argument of {what} has no axis {axis} to map. For one that all rows share, "
            "pass it by position and put None in in_axes."
        )
    return moved(x, axis % x.ndim, 0)


def _size(lengths: list[int], axis_size: int | None) -> int:
    sizes = {*lengths, *([] if axis_size is None else [operator.index(axis_size)])}
    if len(sizes) != 1 or min(sizes) < 0:
        raise ValueError(
            f"vmap needs one number of rows, and was given axes of lengths {lengths} and "
            f"axis_size={axis_size}. Map axes of one length, or with none give axis_size=."
        )
    return sizes.pop()


def _placed(y: Tensor, node: Node, axis: int | None, size: int) -> Tensor:
    is_batched = y.ndim > node.ndim
    if axis is not None:
        axis = normalize_axis_index(axis, node.ndim + 1, "vmap: out_axes")
        y = moved(spread(y, is_batched, size), 0, axis)
    elif is_batched:
        raise ValueError(
            f"vmap: out_axes is None for the result made at {node.line}, but that can differ "
            "between rows. Give it an axis."
        )
    return snapshot(y)
