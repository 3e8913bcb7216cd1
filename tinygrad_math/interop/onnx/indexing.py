"""NumPy's indexing, and its gradient, as Slice, Gather and Scatter nodes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from ...autodiff.ops.indexing import ARRAY, Key
from ...autodiff.program import Node
from .batch import refuse_batch
from .graph import Value

_FAR = np.iinfo(np.int64).max

Arrays: TypeAlias = Iterator[tuple[Node, Value]]
Pick: TypeAlias = tuple[Value, int]
"""The integers that index one axis, and how many axes they have themselves."""


def index(node: Node, x: Value, *arrays: Value) -> Value:
    key, graph = node.args["key"], x.graph
    taken = _take(node, node.inputs[0], x, key, zip(node.inputs[1:], arrays, strict=True))
    if None not in key:
        return taken
    return taken.apply("Reshape", graph.shape(graph.recordings.shape(node)), allowzero=1)


def scatter(node: Node, *inputs: Value) -> Value:
    """Each piece is added at the flat positions that its key takes."""
    keys, graph = node.args["keys"], inputs[0].graph
    lengths = graph.recordings.shape(node)
    positions, arrays = graph.positions(lengths), zip(node.inputs, inputs, strict=True)
    pieces = [next(arrays)[1] for _ in keys]
    total = (positions * 0).apply("Reshape", [-1]).astype(pieces[0].dtype)
    for piece, key in zip(pieces, keys, strict=True):
        places = _take(node, node, positions, key, arrays).apply("Reshape", [-1])
        flat = piece.astype(total.dtype).apply("Reshape", [-1])
        total = total.apply("ScatterElements", places, flat, reduction="add")
    return total.apply("Reshape", graph.shape(lengths), allowzero=1)


def _take(node: Node, source: Node, x: Value, key: Key, arrays: Arrays) -> Value:
    """x[key], but for the axes that None adds. `source` is the node that has x's shape."""
    picked = {
        place: _picks(*next(arrays)) if part == ARRAY else [(x.graph.constant(part, np.int64), 0)]
        for place, part in enumerate(key)
        if part == ARRAY or isinstance(part, int)
    }
    named = sum(map(len, picked.values())) + sum(isinstance(part, slice) for part in key)
    rank, axis = len(source.shape), 0
    picks: dict[int, Pick] = {}
    for place, part in enumerate(key):
        if part is ...:
            axis += rank - named
        elif isinstance(part, slice):
            if axis in x.graph.recordings.varying(source):
                _require_even_growth(node, part)
            x, axis = _slice(x, axis, part, source.shape[axis]), axis + 1
        for pick in picked.get(place, ()):
            picks[axis], axis = pick, axis + 1
    if not picks:
        return x
    return _gather(x, rank, picks, adjacent=max(picked) - min(picked) < len(picked))


def _picks(node: Node, array: Value) -> list[Pick]:
    if node.dtype != bool:
        return [(array.astype(np.int64), len(node.shape))]
    if node.value is None or not node.shape or array.graph.recordings.varying(node):
        raise NotImplementedError(
            f"export_onnx cannot export index with the boolean mask at {node.line}. Use tm.where."
        )
    return [(array.graph.constant(places, np.int64), 1) for places in node.value.nonzero()]


def _require_even_growth(node: Node, part: slice) -> None:
    """The length of x[:100] grows with a small batch and then stops, which no formula describes."""
    one, two, many = (len(range(n)[part]) for n in (1, 2, 10**12))
    if many != one + (two - one) * (10**12 - 1):
        refuse_batch(node.line, "a slice along the batch has a length that does not grow evenly")


def _slice(x: Value, axis: int, part: slice, length: int) -> Value:
    if part == slice(None):
        return x
    step = part.step or 1
    first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
    start = first if part.start is None else part.start
    stop = last if part.stop is None else part.stop
    if step < 0 and start < -length:  # empty in NumPy, where ONNX would start at 0
        start = stop = 0
    return x.apply("Slice", [start], [stop], [axis], [step])


def _gather(x: Value, rank: int, picks: dict[int, Pick], adjacent: bool) -> Value:
    """The indices broadcast together. Their axes stay in place if adjacent, and else go first."""
    indices, ranks = zip(*picks.values(), strict=True)
    first, new = min(picks), max(ranks)
    if len(picks) == 1:
        return x.apply("Gather", indices[0], axis=first)
    rest = [axis for axis in range(rank) if axis not in picks]
    zeros = functools.reduce(operator.add, [i * 0 for i in indices])
    columns = [(i + zeros).apply("Unsqueeze", [-1]) for i in indices]
    joined = x.graph.add("Concat", columns, np.int64, axis=-1)
    x = x.apply("Transpose", perm=[*picks, *rest]).apply("GatherND", joined)
    if not (adjacent and first and new):
        return x
    order = [*range(new, new + first), *range(new), *range(new + first, new + len(rest))]
    return x.apply("Transpose", perm=order)
