"""The backward pass: the chain rule, applied to each node from an output back to the leaves.

This is the last of the three core files. `backpropagate` holds the loop. Throughout, the gradient
of a node means ∂y/∂node for the output y, and has the node's shape.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from . import checks, ops
from .mode import MODE, using
from .sparse import ALL, Mask, Masked, Sparse, add, dense
from .tensor import Tensor, TensorLike, as_tensor
from .usage import steep_nodes, usage_of

_needs_grad = attrgetter("_needs_grad")


def backward(y: Tensor, grad: TensorLike | None) -> None:
    """`y.backward(grad)`: find the gradient of everything that y was made of, and store it."""
    seed = seed_for(y, grad)
    if y._needs_grad is False:
        raise RuntimeError(
            "backward: this tensor depends on nothing that requires a gradient. Make a leaf with "
            "requires_grad=True, and compute from it outside no_grad."
        )
    nodes, leaves = ancestors(y)
    checks.refuse_lost_graphs(leaves)
    found = backpropagate(y, seed, nodes, set(filter(_needs_grad, leaves)), keep_all=True)
    for node in nodes:
        node._grad = found.pop(node, None)
    for leaf, g in found.items():  # a leaf accumulates: leaf.grad += g
        if isinstance(g, Tensor):  # a tape is recording, and sees only what goes through `.grad`
            leaf.grad = g if leaf.grad is None else leaf.grad + g
        else:
            old = leaf._grad._value if isinstance(leaf._grad, Tensor) else leaf._grad
            leaf._grad = g if old is None else old + g


def backpropagate(
    y: Tensor,
    seed: Any,
    nodes: Sequence[Tensor],
    targets: set[Tensor],
    *,
    create_graph: bool = False,
    keep_all: bool = False,
    used: Mask = ALL,
) -> dict[Tensor, Any]:
    """The gradients of the targets, and with `keep_all` of the inner `nodes` on the way to them.

    `seed` is the gradient of y, whose `used` elements alone count. Normally the rules run on bare
    arrays. With `create_graph` they get tensors, so their arithmetic makes nodes, and each gradient
    can be differentiated in its turn.
    """
    mode = MODE.get()
    symbolic = create_graph or bool(mode.tapes)  # a tape, too, sees only arithmetic on tensors
    wanted = targets.union(filter(_needs_grad, nodes)) if keep_all else depending_on(targets, nodes)
    if isinstance(seed, Tensor) and not symbolic:
        seed = seed._value.copy()  # it may end up as a leaf's gradient
    seed = as_tensor(seed) if symbolic else seed
    found = {y: seed if used is ALL else Masked(seed, used, used)}  # each node's gradient so far
    steep = depending_on(steep_nodes(nodes), nodes)  # where every mask is worth keeping
    for observer in mode.observers:
        observer.differentiating()

    # Other observers are told of each part below, and not of the ops inside the rules.
    with using(grad=create_graph, observers=mode.tapes), np.errstate(all="ignore"):
        for node in reversed(nodes):
            # Every op that used this node has been visited already, so its gradient is complete.
            if (g := found.get(node)) is None:
                continue
            if not (keep_all or node in targets):
                del found[node]  # to free its memory
            for observer in mode.observers:
                observer.visiting(node)
                if keep_all:
                    found[node] = observer.keeping(found[node])
            for i, part in chain_rule(node, g, wanted, symbolic):
                for observer in mode.observers:
                    observer.passed(node, i, g, part)
                x = node.inputs[i]
                part = unbroadcast(part, x, x in steep)
                found[x] = add(found[x], part) if x in found else part  # one part for each use
        found |= {x: g.dense() for x, g in found.items() if isinstance(g, Sparse)}

    for observer in mode.observers:
        observer.differentiated({x: g for x, g in found.items() if x in targets})
    return found


def chain_rule(
    node: Tensor, g: Any, wanted: set[Tensor], symbolic: bool
) -> Iterator[tuple[int, Any]]:
    """The position of each wanted input, with g · ∂node/∂input.

    Some rules return a `Sparse` gradient, which knows where it is exactly zero (see sparse.py).
    `add`, `dense` and `usage` are there for those, and change nothing for the rest.
    """
    op, inputs = node.op, node.inputs
    if op is None or wanted.isdisjoint(inputs):
        return
    out = node if symbolic else node._value
    arguments = [dense(g), out if op.output_count == 1 else ops.bundles.unpack(out)]
    for x in inputs:
        if x._stamp > node._stamp:
            raise checks.changed_since(op, x)
        arguments.append(x if symbolic else x._value)
    usage = usage_of(node, g, arguments) if isinstance(g, Sparse) else None

    rules: Any = op.gradients if op.built_in else checks.checked_rules(node, wanted)
    rules = partial(rules, wanted=[x in wanted for x in inputs]) if op.is_selective else rules
    joint = rules(*arguments, **node.args) if callable(rules) else None  # one rule for all inputs
    for i, x in enumerate(inputs):
        if x not in wanted:
            continue
        if joint is not None:
            part = joint[i]
        else:
            part = None if rules[i] is None else rules[i](*arguments, **node.args)
        if part is not None:
            yield i, part if usage is None else usage.carried_to(part, node, i)


def unbroadcast(part: Any, x: Tensor, steep: bool = False) -> Any:
    """`part` in x's shape and dtype. An element that broadcasting repeated gets the sum."""
    if isinstance(part, Sparse):
        return part.fitted_to(x, unbroadcast, steep)
    if part.shape != x._value.shape:
        part = ops.shapes.sum_to(part, x.shape)
    return part if part.dtype is x._value.dtype else part.astype(x.dtype)


def ancestors(y: Tensor, since: int | None = None) -> tuple[list[Tensor], set[Tensor]]:
    """The graph of y: its inner nodes, each after its inputs, and its leaves.

    A node stamped before `since` counts as a leaf. Nothing recurses, so depth has no limit.
    """
    nodes, leaves, pending = set(), set(), [y]
    for x in pending:  # which grows as the loop runs
        if x.op is None or (since is not None and x._stamp < since):
            leaves.add(x)
        elif x not in nodes:
            nodes.add(x)
            pending += x.inputs
    return sorted(nodes, key=attrgetter("_stamp")), leaves


def depending_on(targets: Iterable[Tensor], nodes: Sequence[Tensor]) -> set[Tensor]:
    """The targets and the nodes computed from them. No other gradient is worth finding."""
    reached = set(targets)
    for node in nodes if reached else ():
        if not reached.isdisjoint(node.inputs):
            reached.add(node)
    return reached


def seed_for(y: Tensor, grad: TensorLike | None) -> Any:
    """The gradient that the pass starts from: `grad`, or else ∂y/∂y = 1."""
    if grad is None:
        if y.size != 1:
            raise ValueError(
                f"Only a scalar has a gradient of its own, and this tensor has shape {y.shape}. "
                "Reduce it with .sum() or .mean(), or pass grad= of the same shape."
            )
        return np.ones(y.shape, y.dtype) if y.ndim else y.dtype.type(1)
    seed = as_tensor(grad).astype(y.dtype, copy=False)
    if seed.shape != y.shape:
        raise ValueError(f"grad has shape {seed.shape}, but must have the output's, {y.shape}.")
    return seed
