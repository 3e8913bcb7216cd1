"""Which nodes of a computation get a box of their own, and which are folded together."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ...autodiff.internal import Tensor, array_of
from ...autodiff.program import Node

Vertex: TypeAlias = Tensor | Node
"""A node of a tensor's graph or of a program. Both have an op, inputs, args and a shape."""

WHOLE = 120
"""By default, a graph with more nodes than this is folded to its two ends."""
_ENDS = 4  # the ops that each end then keeps
NEAT = 600
"""The greatest `span` that Graphviz routes neatly in good time. By default, more is folded."""
_BOXES = 1000  # the most that it draws in good time
_PLAIN = 10_000  # the greatest that it draws in good time with straight arrows


@dataclass(eq=False)
class Fold:
    """Hidden nodes: ops that ran one after another, and leaves that no drawn op shows."""

    ops: list[Vertex] = field(default_factory=list)
    leaves: list[Vertex] = field(default_factory=list)


Box: TypeAlias = Vertex | Fold


@dataclass(frozen=True)
class Edge:
    source: Box
    target: Box
    operand: int | None
    """Its place among the target's operands, or None if it stands for several edges."""


@dataclass
class Outline:
    """The graph as it is drawn. Each box comes after those that feed it."""

    boxes: list[Box]
    box_of: dict[Vertex, Box]
    edges: list[Edge]

    def ranks(self) -> dict[Box, int]:
        """The length of the longest path from each box to the output."""
        ranks = dict.fromkeys(self.boxes, 0)
        for edge in reversed(self.edges):
            ranks[edge.source] = max(ranks[edge.source], ranks[edge.target] + 1)
        return ranks

    def span(self) -> int:
        """The edges' total length in ranks. Graphviz's time goes by this, not by the nodes."""
        ranks = self.ranks()
        return sum(ranks[edge.source] - ranks[edge.target] for edge in self.edges)


def value_of(x: Vertex) -> Any:
    """Its array, if it has one to show. A program has only its constants'."""
    return x.value if isinstance(x, Node) else None if x.dtype.names else array_of(x)


def peak(value: Any) -> float:
    """The largest magnitude in an array: NaN if it holds one."""
    if value is None:
        return 0
    return float(np.abs(value).max(initial=0)) if value.ndim else abs(float(value))


def outline(
    ends: list[Vertex], inner: list[Vertex], sizes: Mapping[Vertex, float], max_nodes: int | None
) -> Outline:
    """The whole graph if it is small enough, or else its ends and where NaN first appears."""
    if not inner:
        return Outline([*dict.fromkeys(ends)], {x: x for x in ends}, [])
    nodes = {*inner, *(x for node in inner for x in node.inputs)}
    most = min(max_nodes or WHOLE, _BOXES, len(nodes))
    if most == len(nodes):
        whole = _folded(inner, nodes)
        if whole.span() <= (_PLAIN if max_nodes else NEAT):
            return whole
    trouble = list(_trouble(inner, sizes))
    ops = most if max_nodes else 2 * _ENDS
    while (drawn := _folded(inner, _choose(inner, trouble, ops, most))).span() > _PLAIN:
        ops = min(ops, len(drawn.boxes)) // 2
    return drawn


def generous_outline(inner: list[Vertex], sizes: Mapping[Vertex, float], ops: int) -> Outline:
    """For a page that lays itself out: so many ops, from both ends, and named ones between."""
    nodes = {*inner, *(x for node in inner for x in node.inputs)}
    if len(inner) <= ops and len(nodes) <= 4 * ops:
        return _folded(inner, nodes)
    named = [node for node in inner[ops // 2 : -ops // 2] if node.name]
    wanted = [*_trouble(inner, sizes), *named[:: 1 + len(named) // 100]]
    return _folded(inner, _choose(inner, wanted, ops, 4 * ops))


def _choose(inner: list[Vertex], trouble: list[Vertex], ops: int, boxes: int) -> set[Vertex]:
    """The nodes to draw: the output, the trouble, and ops from each end in turn, with leaves."""
    root, room = inner[-1], boxes - 1
    apart = set(trouble) - {root}  # each may cut a fold in two
    ends = itertools.chain.from_iterable(zip(reversed(inner), inner, strict=True))
    kept: set[Vertex] = set()
    for node in dict.fromkeys([root, *trouble, *itertools.islice(ends, ops)]):
        operands: Sequence[Vertex] = node.inputs
        leaves = [x for x in dict.fromkeys(operands) if x.op is None and x not in kept]
        room -= 2 if node in apart else 1
        if len(leaves) > min(room, 6):
            room -= 1
            leaves = leaves[: min(room, 4)]
        if room < 0:
            break
        room -= len(leaves)
        kept.update([node, *leaves])
    return kept


def _trouble(inner: list[Vertex], sizes: Mapping[Vertex, float]) -> Iterator[Vertex]:
    """The op that first gave a value that is not finite, and the first to give such a gradient."""
    yield from itertools.islice((n for n in inner if not math.isfinite(peak(value_of(n)))), 1)
    bad = {x for x, size in sizes.items() if not math.isfinite(size)}
    yield from itertools.islice((n for n in reversed(inner) if not bad.isdisjoint(n.inputs)), 1)


def _folded(inner: list[Vertex], kept: set[Vertex]) -> Outline:
    box_of: dict[Vertex, Box] = {}
    edges: list[Edge] = []
    boxes: list[Box] = []
    for drawn, run in itertools.groupby(inner, kept.__contains__):
        for ops in ([node] for node in run) if drawn else [list(run)]:
            box: Box = ops[0] if drawn else Fold(ops)
            spare = box if isinstance(box, Fold) else Fold()
            box_of.update(dict.fromkeys(ops, box))
            operands = [x for node in ops for x in node.inputs]
            for x in operands:
                if x not in box_of:
                    box_of[x] = x if x in kept else spare
                    (boxes if x in kept else spare.leaves).append(x)
            boxes += [spare, box] if drawn and spare.leaves else [box]
            sources = [box_of[x] for x in operands]
            uses = Counter(sources)
            edges += dict.fromkeys(
                Edge(source, box, i if drawn and uses[source] <= 2 else None)
                for i, source in enumerate(sources)
                if source is not box
            )
    return Outline(boxes, box_of, edges)
