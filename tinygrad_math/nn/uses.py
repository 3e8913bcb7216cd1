"""The gradient at each use of each weight in a run, as a multiple of that at the output."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..autodiff import Tensor
from ..autodiff.internal import Array, ancestors, array_of, pull_back
from ..autodiff.ops import elementwise, indexing, shapes
from ..autodiff.program import Node
from .run import Run, norm

DRIFT = 1e3
"""A gradient vanishes or explodes where it is this many times smaller or larger than it began."""

_STEPS = {"step", "sign", "floor", "round"}
_SHUT = 0.05  # a weight that scales the gradient by less is a gate
_SCORES = 1e-6  # queries and keys get this little in a healthy transformer with small weights


class Way(NamedTuple):
    """What lies between a node and the loss, on the way that hinders the gradient least."""

    share: float = 1.0
    """The share of the gradient that is due after averages, which spread it but do not lose it."""
    gate: tuple[float, str] = (1.0, "")
    """The size and name of the smallest weight, if that is tiny and is itself free to grow."""


@dataclass
class Weight:
    """A parameter, or one slice of it, with the ops that apply it in the order of the run."""

    name: str
    uses: list[Node] = field(default_factory=list)
    relative: list[float] = field(default_factory=list)
    """‖∂L/∂z‖ for the result z of each use, over the gradient at the output."""
    gain: float = 1.0
    """About the factor by which it scales a vector."""
    input_size: float = 1.0
    """The root mean square of what it is applied to, leaving out zeros."""
    is_recurrent: bool = False
    """Whether it has three uses or more, and the first leads to the last."""
    reach: int | None = None
    """How many uses back the last one's gradient goes, if it fades before the first."""


class Uses:
    """What the verdict is drawn from. `scores` are attention's softmaxes, unless collapsed."""

    def __init__(self, run: Run, loss: Tensor, scores: Collection[Node]) -> None:
        self.run, self.nodes = run, run.program.nodes
        self.order = {node: i for i, node in enumerate(self.nodes)}
        self.learned: set[Node] = set()  # the activations that depend on a parameter
        everything, self.weights = self._find_weights()
        self.exits, self.output, self.pull, self.push = self._at_the_output(loss)
        found = run.gradients(x for weight in self.weights for x in weight.uses)
        for weight in self.weights:
            sizes = [norm(found[x]) if x in found else 0.0 for x in weight.uses]
            weight.relative = [size / self.output if self.output else math.nan for size in sizes]
            self._follow(weight, found, sizes)
        self.zeroed = [w.name for w in self.weights if not (w.gain or w.input_size)]
        gates = [w for w in everything if w.gain < _SHUT and w.input_size > 1 / DRIFT]
        self.ways = self._ways({x: w for w in gates for x in w.uses}, scores)

    def _find_weights(self) -> tuple[list[Weight], list[Weight]]:
        """All that multiply or look up, and of those the ones to judge.

        Those are the matrices, and the vectors that are applied again and again. A model with no
        matrix is judged by all its parameters.
        """
        # A view is a parameter, or is computed from parameters alone. Views that are computed alike
        # have one number, so that W.T is the same weight at every step and W[0] is not W[1].
        views = {node: i for i, node in enumerate(self.run.parameters)}
        names = dict(enumerate(self.run.parameters.values()))
        recipes: dict[object, int] = {}
        moving, found = set(self.run.inputs.values()), dict[int, Weight]()
        operands: dict[int, tuple[Node, list[Node]]] = {}
        for node in self.nodes:
            held = [x for x in node.inputs if x in views]
            if held and (_applies_matrix(node) or not moving.isdisjoint(node.inputs)):
                view = node.inputs[1] if node.inputs[1:2] and node.inputs[1] in views else held[0]
                key = views[view]
                found.setdefault(key, Weight(names[key])).uses.append(node)
                if _multiplies(node):
                    others = operands.setdefault(key, (view, []))[1]
                    others += [x for x in node.inputs[:2] if x is not view]
                self.learned.add(node)
            elif held:
                recipe = node.op, repr(node.args), *(views[x] for x in held)
                views[node] = recipes.setdefault(recipe, len(names))
                names.setdefault(views[node], names[views[held[0]]])
            elif not self.learned.isdisjoint(node.inputs):
                self.learned.add(node)
            if node in self.learned or not moving.isdisjoint(node.inputs):
                moving.add(node)
        for key, (view, others) in operands.items():
            matrix = _applies_matrix(found[key].uses[0]) and view.ndim > 1
            rank = min(view.shape[0], view.size // (view.shape[0] or 1)) if matrix else view.size
            found[key].gain = norm(self._value(view)) / math.sqrt(rank or 1)
            found[key].input_size = _typical(map(self._value, others))
        everything = list(found.values())
        if not any(_applies_matrix(w.uses[0]) for w in everything):
            return everything, everything
        return everything, [
            w
            for w in everything
            if _applies_matrix(w.uses[0]) or (_multiplies(w.uses[0]) and len(w.uses) > 2)
        ]

    def _value(self, node: Node) -> Array:
        return np.asarray(array_of(self.run.tensors[node]))

    def _at_the_output(self, loss: Tensor) -> tuple[set[Node], float, float, float]:
        """The nodes that the loss reads, and three sizes of the gradient that it hands them.

        The first is the norm before the model's last activation, where it is a − y for a sigmoid
        under cross-entropy. The others are the sums of magnitudes after that activation and before.
        """
        node_of, graph = self.run.tape.current, ancestors(loss)[0]
        read = [loss, *(x for y in graph if y not in node_of for x in y.inputs)]
        exits = {node_of[x] for x in read if x.requires_grad and x in node_of} & self.learned
        uses = {x for weight in self.weights for x in weight.uses}
        tail, ends, pending = set(), set(), list(exits)
        while pending:
            if (node := pending.pop()) in tail:
                continue
            sources = {x for x in node.inputs if x in self.learned and x.requires_grad}
            if node not in uses and (len(sources) == 1 or node.op is shapes.concatenated):
                tail.add(node)
                pending += sources
            else:
                ends.add(node)
        # Through these nodes alone, so that nothing which went round the model is counted.
        tensors = self.run.tensors
        direct = [
            x
            for x in graph
            if x not in node_of or node_of[x] in tail or tensors[node_of[x]] is not x
        ]
        wanted = sorted(exits | ends, key=self.order.__getitem__)
        parts = pull_back(loss, [tensors[x] for x in wanted], nodes=direct)
        found = {x: np.asarray(array_of(g)) for x, g in zip(wanted, parts, strict=True)}
        before, after = ([found[x] for x in wanted if x in part] for part in (ends, exits))
        # So close to the least float, what comes behind would underflow however healthy it is.
        is_lost = all(not (g / 1e4).any() for g in before)
        return exits, 0.0 if is_lost else norm(*before), _total(after), _total(before)

    def _follow(self, weight: Weight, found: dict[Node, Array], sizes: list[float]) -> None:
        """Find whether the weight is recurrent, and how far back one step's gradient goes."""
        last = max((i for i, size in enumerate(sizes) if 0 < size < math.inf), default=0)
        if last < 2:
            return
        earlier, start = weight.uses[:last], weight.uses[last]
        behind, pending = {start}, [start]
        for node in pending:
            new = {x for x in node.inputs if self.order[x] >= self.order[earlier[0]]} - behind
            behind |= new
            pending += new
        weight.is_recurrent = earlier[0] in behind
        if weight.is_recurrent:
            tensors, seed = self.run.tensors, found[start].astype(np.float64) / sizes[last]
            parts = pull_back(tensors[start], [tensors[x] for x in earlier], seed)
            first = next((i for i, g in enumerate(parts) if norm(array_of(g)) > 1 / DRIFT), last)
            weight.reach = last - first if first else None

    def _ways(self, gates: dict[Node, Weight], scores: Collection[Node]) -> dict[Node, Way]:
        """For each node that a gradient can reach from the loss, the way by which it does."""
        ways = dict.fromkeys(self.exits, Way())
        for node in reversed(self.nodes):
            if node not in ways or not (node.op and node.requires_grad) or node.op.name in _STEPS:
                continue
            share, gate = ways[node]
            if node.op.name == "mean":
                share *= math.sqrt(node.size / (node.inputs[0].size or 1))
            share *= _SCORES if node in scores else 1
            gate = min(gate, (gates[node].gain, gates[node].name)) if node in gates else gate
            for x in node.inputs:
                if x.requires_grad:
                    other = ways.get(x, Way(share, gate))
                    ways[x] = Way(max(share, other.share), max(gate, other.gate))
        return ways

    def step_behind(self, weight: Weight) -> str | None:
        """The name of a step function that the weight's results go through, if there is one."""
        reached = set(weight.uses)
        for node in self.nodes[self.order[weight.uses[0]] :]:
            if node.op and node.requires_grad and not reached.isdisjoint(node.inputs):
                if node.op.name in _STEPS:
                    return node.op.name
                reached.add(node)
        return None


def _applies_matrix(node: Node) -> bool:
    is_lookup = node.op is indexing.take and len(node.inputs) > 1
    return is_lookup or bool(node.op and node.op.is_product)


def _multiplies(node: Node) -> bool:
    return node.op is elementwise.multiply or bool(node.op and node.op.is_product)


def _typical(arrays: Iterable[Array]) -> float:
    pairs = [(norm(x), np.count_nonzero(x)) for x in arrays]
    return math.hypot(*(size for size, _ in pairs)) / math.sqrt(sum(n for _, n in pairs) or 1)


def _total(arrays: Iterable[Array]) -> float:
    return sum(float(np.abs(x).sum(dtype=np.float64)) for x in arrays)
