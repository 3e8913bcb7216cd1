"""Forward mode: the function runs and builds its graph, and tangents then sweep along that graph.

The tangent of a node is its derivative in the chosen direction, and has the node's shape. Like a
gradient, it is an array in a first-order pass and otherwise a tensor, and it may be `Masked`: known
to be exactly zero in places, where an infinite slope then does no harm.

An elementwise op finds its tangent by its gradient rules, a linear op is applied to the tangent, a
product gives da · b + a · db, and a loop carries tangents and keeps nothing from step to step. For
any other op, a backward pass through its gradient rule transposes that rule.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..backward import chain_rule, depending_on, unbroadcast
from ..checks import changed_since
from ..mode import MODE, using
from ..ops import bundles, indexing, products, shapes
from ..ops.registry import compute
from ..sparse import ALL, NONE, Mask, Masked, Sparse, add, dense, simplest
from ..tensor import Tensor, as_tensor, wrap
from .derivatives import Call, Function, call, grad, inner_product, matching, release, variable
from .unused import remember

Tangents = dict[Tensor, Any]


def jvp(f: Function, xs: Any, vs: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """y = f(*xs), and its derivative in the direction vs, which is nested like y.

    A tuple or a list holds one entry for each argument. A lone array or number needs neither. With
    `has_aux`, f returns (y, aux), and aux comes third.
    """
    xs, vs = (tuple(x) if isinstance(x, tuple | list) else (x,) for x in (xs, vs))
    directions = matching(vs, xs)
    try:
        run = call(f, xs, has_aux)
    except TypeError as error:
        error.add_note(
            f"jvp called the function with {len(xs)} argument(s), one for each entry of xs. "
            "Write a single vector as an array, or as ([1.0, 2.0],)."
        )
        raise
    tangent = push_forward(run, dict(zip(run.variables, directions, strict=True)))
    parts = zip(run.split(tangent), run.outputs, strict=True)
    tangents = run.like_result([part.astype(y.dtype, copy=False) for part, y in parts])
    return (run.result, tangents, run.aux)[: 3 if has_aux else 2]


def push_forward(run: Call, directions: Mapping[Tensor, Any], used: Mask = ALL) -> Tensor:
    """The tangent of `run.y`, given those of some variables, whose `used` elements alone count."""
    mode, y = MODE.get(), run.y
    seeds = {x: as_tensor(v).astype(x.dtype, copy=False) for x, v in directions.items()}
    if mode.observers != mode.tapes:  # these follow backward passes, so transpose one
        return grad(lambda u: _pairing(run, u, seeds))(np.ones(y.shape, y.dtype))  # type: ignore[no-any-return]
    create_graph = mode.grad and any(x._needs_grad is not False for x in (y, *seeds.values()))
    symbolic = create_graph or bool(mode.tapes)
    found = {x: _masked(v if symbolic else v._value, used, used) for x, v in seeds.items()}
    with using(grad=create_graph), np.errstate(all="ignore"):
        _sweep(run.nodes, found, symbolic)
        tangent = dense(found[y]) if y in found else np.zeros(y.shape, y.dtype)
        result = tangent.copy() if isinstance(tangent, Tensor) else Tensor(tangent)
    if create_graph and y._needs_grad:
        remember([result], run.variables, run.nodes)
    return result


def _pairing(run: Call, u: Tensor, seeds: Mapping[Tensor, Tensor]) -> Tensor:
    """⟨Jᵀu, v⟩, which is linear in u with the gradient Jv."""
    parts = dict(zip(run.variables, run.pull_back(u), strict=True))
    return inner_product([parts[x] for x in seeds], list(seeds.values()))


def _sweep(nodes: Sequence[Any], found: Tangents, symbolic: bool) -> None:
    """Add the tangent of each node, and drop those that have served."""
    last_use = {x: node for node in nodes for x in node.inputs}
    steep = {x for x in nodes if x.op.is_steep}  # on the way to these, every mask is worth keeping
    for node in reversed(nodes):
        steep.update(node.inputs if node in steep else ())
    for node in nodes:
        if given := {x: found[x] for x in node.inputs if x in found}:
            for x in node.inputs:
                if x._stamp > node._stamp:
                    raise changed_since(node.op, x)
            if not (node.op.elementwise or node in steep):
                given = {x: _firmly_masked(t) for x, t in given.items()}
            if (tangent := _tangent(node, given, symbolic)) is not None:
                found[node] = tangent
            for x in given:
                if last_use[x] is node:
                    del found[x]


def _tangent(node: Any, given: Tangents, symbolic: bool) -> Any:
    """The node's tangent, or None for zero, from those of its inputs that have one."""
    op, first = node.op, node.inputs[0]
    if op.tangent_rule:
        return _by_rule(node, given, symbolic)
    if op.output_count > 1:  # each output that is used works out its own from these
        return given
    if op is bundles.output:
        parts = given[first]
        return (
            parts[node.args["index"]]
            if first.op.tangent_rule
            else _transposed(node, parts, symbolic)
        )
    if op.elementwise and (op.built_in or all(x.shape == node.shape for x in given)):
        return _elementwise(node, given, symbolic)
    if op.is_linear and (count := _linear_inputs(node)):
        return _linear(node, count, given, symbolic)
    is_masked = any(isinstance(t, Masked) for t in given.values())
    if op in (products.matmul, products.linear) and not is_masked:
        return _product(node, given, symbolic)
    return _transposed(node, given, symbolic)


def _by_rule(node: Any, given: Tangents, symbolic: bool) -> Any:
    """An op's own rule takes and returns tensors, with None for a tangent that is zero."""
    tangents = [dense(given.get(x)) for x in node.inputs]
    tangents = [t if t is None or symbolic else wrap(t) for t in tangents]
    several = node.op.output_count > 1
    out = bundles.unpack(node) if several else node
    result = node.op.tangent_rule(tangents, out, *node.inputs, **node.args)
    parts = [t if t is None or symbolic else t._value for t in (result if several else [result])]
    return parts if several else parts[0]


def _elementwise(node: Tensor, given: Tangents, symbolic: bool) -> Any:
    """Its Jacobian is diagonal, and so its own transpose: the gradient rules serve as they are."""
    parts = [
        _fitted(part, node)
        for x, t in given.items()
        for _, part in chain_rule(node, _fitted(t, node), {x}, symbolic)
    ]
    return reduce(add, parts) if parts else None


def _linear_inputs(node: Any) -> int:
    """In how many of its first inputs the op is linear, if that is known. The rest are indices."""
    if node.op is indexing.take or node.op is indexing.scatter:
        return len(node.args.get("keys", [None]))
    return len(node.inputs) if all(x.dtype.kind == "f" for x in node.inputs) else 0


def _linear(node: Any, count: int, given: Tangents, symbolic: bool) -> Any:
    """The op itself gives the tangent, and applied to the masks it gives the mask."""
    inputs = node.inputs[:count]
    indices = [x if symbolic else x._value for x in node.inputs[count:]]
    parts = [
        given[x] if x in given else Masked(np.zeros(x.shape, x.dtype), NONE, NONE) for x in inputs
    ]
    value = compute(node.op, *map(dense, parts), *indices, **node.args)
    masks = [t.masks() if isinstance(t, Masked) else (ALL, ALL) for t in parts]
    has_gaps = node.op is indexing.scatter
    if not has_gaps and all(mask is ALL for mask, _ in masks):
        return value
    counts = [shapes.counted(mask, x.shape) for (mask, _), x in zip(masks, inputs, strict=True)]
    mask = simplest(compute(node.op, *counts, *indices, **node.args) != 0)
    return _masked(value, mask, mask if has_gaps or any(x is not ALL for _, x in masks) else ALL)


def _product(node: Any, given: Tangents, symbolic: bool) -> Any:
    """d(a b + c) = da b + a db + dc."""
    a, b, *bias = node.inputs
    parts = [given[x] for x in bias if x in given]
    if a in given:
        parts.append(compute(node.op, given[a], b if symbolic else b._value))
    if b in given:
        parts.append(compute(node.op, a if symbolic else a._value, given[b]))
    return _fitted(reduce(add, parts), node)


def _transposed(node: Any, given: Tangents, symbolic: bool) -> Any:
    """A gradient rule is the linear map u ↦ Jᵀu, so a backward pass through it takes v to Jv."""
    u = variable(np.ones(node.shape, node.dtype))
    g: Any = u
    if node.op is bundles.output:
        [(_, g)], node = chain_rule(node, u, set(node.inputs), True), node.inputs[0]
    found: Tangents = {}
    with using(grad=True, transform=True):
        for i, part in chain_rule(node, g, set(given), True):
            x = node.inputs[i]
            part = as_tensor(dense(unbroadcast(part, x)))
            found[part] = add(found[part], given[x]) if part in found else given[x]
    nodes = release(list(found), [u])
    wanted = depending_on([u], nodes)
    for y in reversed(nodes):
        if y in found and y is not u:
            for i, part in chain_rule(y, found.pop(y), wanted, symbolic):
                x = y.inputs[i]
                part = unbroadcast(part, x, steep=True)
                found[x] = add(found[x], part) if x in found else part
    tangent = found.get(u)
    return _masked(tangent.dense(), *tangent.masks()) if isinstance(tangent, Sparse) else tangent


def _fitted(t: Any, node: Tensor) -> Any:
    """The tangent in the node's shape and dtype."""
    value = dense(t)
    if value.shape == node.shape and value.dtype == node.dtype:
        return t
    if value.dtype != node.dtype:
        value = value.astype(node.dtype)
    if value.shape != node.shape:
        value = compute(shapes.broadcast, value, shape=node.shape)
    return Masked(value, *t.masks()) if isinstance(t, Masked) else value


def _masked(value: Any, mask: Mask, firm: Mask) -> Any:
    return value if mask is ALL else Masked(value, mask, firm)


def _firmly_masked(t: Any) -> Any:
    return _masked(t.value, t.firm, t.firm) if isinstance(t, Masked) else t
