"""Finding attention in a run, whether a built-in layer or the user's own ops computed it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..autodiff.internal import Array, array_of
from ..autodiff.ops.elementwise import multiply
from ..autodiff.ops.products import matmul
from ..autodiff.program import Node
from .multihead import MultiheadAttention
from .run import Run


class Attention(NamedTuple):
    """One softmax over keys. Its arrays have the shape (samples, heads, queries, keys)."""

    name: str
    node: Node
    weights: Array
    """As they were before dropout."""
    visible: Array
    """Whether no mask hides the key from the query."""


def attentions(run: Run) -> Iterator[Attention]:
    """Each softmax that comes from a product of two activations, and leads into a product."""
    readers = defaultdict[Node, list[Node]](list)
    for node in run.program.nodes:
        for x in node.inputs:
            readers[x].append(node)
    names = {id(module): name for name, module in run.model.named_modules()}
    for node in run.program.nodes:
        if not (node.op and node.op.name == "softmax" and node.ndim > 1):
            continue
        before, after = _products(node, lambda x: x.inputs), _products(node, readers.__getitem__)
        is_scored = any(not any(_is_weight(x, run) for x in p.inputs) for p in before)
        if tuple(node.args["axis"]) != (node.ndim - 1,) or not (is_scored and after):
            continue
        modules = [call.module for call in node.scope.calls()] if node.scope else []
        module = [run.model, *(x for x in modules if id(x) in names)][-1]
        weights, scores = (array_of(run.tensors[x]) for x in (node, *node.inputs))
        # A mask may add a large finite number, such as −1e4, in place of −∞.
        visible = ~(scores < -1e3 - 10 * max(float(scores.max(initial=0)), 0))
        for reader in readers[node]:  # a query that sees no key has its row multiplied by 0
            if reader.op is multiply and (sees := reader.inputs[1]).dtype == bool:
                kept = array_of(run.tensors[sees])
                if sees.shape[-1:] == (1,) and reader.shape == node.shape:
                    weights, visible = weights * kept, visible & kept
        has_heads = isinstance(module, MultiheadAttention) or not _is_batch(node.shape[0], run)
        heads = node.shape[-3] if node.ndim > 3 or (node.ndim == 3 and has_heads) else 1
        shape = (-1, heads, *node.shape[-2:])
        name = names[id(module)] or type(module).__name__
        yield Attention(name, node, weights.reshape(shape), visible.reshape(shape))


def _products(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The matrix products that only masks, scales and reshapes part from the node."""
    found, pending = [], [start]
    for node in pending:
        for x in neighbours(node):
            if x.op is matmul:
                found.append(x)
            elif x.op and (x.op.elementwise or x.op.is_linear) and x.size == start.size:
                pending += [x] if x not in pending else []
    return found


def _is_weight(node: Node, run: Run) -> bool:
    while node.op and len(node.inputs) == 1:
        node = node.inputs[0]
    return node in run.parameters


def _is_batch(length: int, run: Run) -> bool:
    """Whether this many can be the samples of the first input."""
    first = next(iter(run.inputs.values()), None)
    if first is None:
        return False
    positions = first.shape[:-1] if first.dtype.kind == "f" else first.shape
    return len(positions) > 1 and length in positions[:2]


def entropies(attention: Attention) -> tuple[Array, Array]:
    """For each head, the mean entropy of a query's weights, and that of even weights, in nats.

    Queries that see fewer than two keys have no choice, and do not count.
    """
    p, keys = attention.weights.astype(np.float64), attention.visible.sum(axis=-1)
    entropy = -(p * np.log(np.where(p > 0, p, 1))).sum(axis=-1)
    counted = (keys > 1).sum(axis=(0, 2))
    most = np.log(np.maximum(keys, 1))
    return (entropy * (keys > 1)).sum(axis=(0, 2)) / counted, most.sum(axis=(0, 2)) / counted
