"""Reading a graph or a program for a picture: its gradients, local derivatives and names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import (
    Scope,
    ancestors,
    array_of,
    changed_inputs,
    grad_array,
    local_derivatives,
    pull_back,
    scope_of,
)
from ...autodiff.program import Program
from ...nn import Module, Parameter
from ...nn.module import children_of, members
from . import notation
from .outline import Box, Edge, Fold, Outline, Vertex, outline, peak, value_of

LARGEST = 150_000
"""The most ops that a picture differentiates for itself, which takes a backward pass's time."""


@dataclass
class Scene:
    """All that the picture of a tensor or a program shows."""

    ends: list[Vertex]
    """The tensor, or what the program returns and writes."""
    inner: list[Vertex]
    outline: Outline
    state: dict[Vertex, Tensor] | None = None
    """For a program, the tensors that its state stands for."""
    grads: dict[Vertex, Any] = field(default_factory=dict)
    sizes: dict[Vertex, float] = field(default_factory=dict)
    """The largest magnitude in each gradient."""
    exact: bool = False
    """Whether `grads` is ∂root/∂node. If not, it is what `backward` left in `.grad`."""
    slopes: dict[Edge, float] = field(default_factory=dict)
    changed: set[Tensor] = field(default_factory=set)
    """The leaves that have been assigned to since an op used them."""
    aliases: dict[Vertex, str] = field(default_factory=dict)
    """Names made up for nodes that have none, where a text must refer to them."""

    def __post_init__(self) -> None:
        drawn = [box for box in self.outline.boxes if not isinstance(box, Fold)]
        compared = [x for node in drawn if notation.is_loss(node) for x in node.inputs[1:]]
        self.targets = {x for x in compared if x.ndim and not x.requires_grad}
        self.names: dict[int, str] = {}  # of tensors, nodes and modules, by their id
        modules = ([c.module for c in calls_of(x) if isinstance(c.module, Module)] for x in drawn)
        for model in {id(nest[0]): nest[0] for nest in modules if nest}.values():
            for path, member in members(model):
                self.names.setdefault(id(member), path)
        for x in drawn:
            if name := x.name or self.names.get(id(self.tensor(x))):
                self.names[id(x)] = name

    def tensor(self, x: Vertex) -> Vertex:
        return (self.state or {}).get(x, x)

    def is_parameter(self, x: Vertex) -> bool:
        return isinstance(self.tensor(x), Parameter)

    def is_constant(self, x: Vertex) -> bool:
        """Whether x is a bare number, such as the 2 of 2 * w."""
        special = x.requires_grad or id(x) in self.names or x is self.root
        return not (x.ndim or special or value_of(x) is None)

    def name_of_call(self, call: Scope) -> str | None:
        """What the calling module calls it, since one that is shared has a name in each place."""
        caller = call.parent.module if call.parent else None
        children = children_of(caller) if isinstance(caller, Module) else {}
        names = [path for path, child in children.items() if child is call.module]
        return " / ".join(names) or self.names.get(id(call.module))

    @property
    def root(self) -> Vertex:
        return self.ends[-1]

    @property
    def too_large(self) -> bool:
        return len(self.inner) > LARGEST


def check_options(max_nodes: int | None, direction: str | None) -> None:
    if max_nodes is not None and not (isinstance(max_nodes, int | np.integer) and max_nodes >= 3):
        raise ValueError(f"max_nodes must be a whole number, 3 or more, not {max_nodes!r}.")
    if direction not in (None, "LR", "TB"):
        raise ValueError(f'direction is "LR" (across) or "TB" (down), not {direction!r}.')


def survey(root: Tensor, gradients: bool, max_nodes: int | None) -> Scene:
    """The scene of a picture that Graphviz lays out."""
    return survey_by(root, gradients, lambda inner, sizes: outline([root], inner, sizes, max_nodes))


def survey_by(
    root: Tensor, gradients: bool, fold: Callable[[list[Vertex], dict[Vertex, float]], Outline]
) -> Scene:
    """Read the graph, differentiate it on the side, and `fold` its ops by the gradients' sizes."""
    inner, leaves = ancestors(root)
    changed = changed_inputs(inner)
    nodes = [x for x in (*inner, *leaves) if gradients and x.requires_grad and not x.dtype.names]
    exact = bool(inner and nodes) and root.size == 1 and not changed and len(inner) <= LARGEST
    found = map(array_of, pull_back(root, nodes)) if exact else map(grad_array, nodes)
    grads: dict[Vertex, Any] = {x: g for x, g in zip(nodes, found, strict=True) if g is not None}
    sizes = {x: peak(g) for x, g in grads.items()}
    drawn = fold([*inner], sizes)
    slopes = _slopes(drawn, changed) if gradients else {}
    return Scene([root], [*inner], drawn, None, grads, sizes, exact, slopes, changed)


def survey_program(program: Program, max_nodes: int | None) -> Scene:
    """A program has shapes, and no values or gradients."""
    written = [x for state in program.state for x in (state.new_value, state.new_grad) if x]
    inner: list[Vertex] = [node for node in program.nodes if node.op]
    ends: list[Vertex] = [*written, *program.outputs] or inner[-1:]
    if not ends:
        raise ValueError(
            "This program applies no op and returns no tensor: there is nothing to draw."
        )
    state: dict[Vertex, Tensor] = {x.value: x.tensor for x in program.state}
    scene = Scene(ends, inner, outline(ends, inner, {}, max_nodes), state)
    for x in program.state:
        name = scene.names.get(id(x.value), "state")
        labels = {
            x.grad: f"{name}.grad",
            x.new_grad: f"new {name}.grad",
            x.new_value: f"new {name}",
        }
        scene.aliases |= {node: label for node, label in labels.items() if node}
    return scene


def _slopes(drawn: Outline, changed: set[Tensor]) -> dict[Edge, float]:
    """The local derivative on each edge from one number to one number."""
    local: dict[Tensor, list[Any]] = {}
    slopes = {}
    for edge in drawn.edges:
        node = edge.target
        if (
            not isinstance(node, Tensor)
            or edge.operand is None
            or not changed.isdisjoint(node.inputs)
        ):
            continue
        if all(x.size == 1 and not x.dtype.names for x in (node, *node.inputs)):
            if node not in local:
                local[node] = local_derivatives(node)
            if (slope := local[node][edge.operand]) is not None:
                slopes[edge] = slope.item()
    return slopes


def calls_of(node: Box) -> list[Scope]:
    """The module calls that made the node, outermost first."""
    scope = None if isinstance(node, Fold) else scope_of(node)
    return scope.calls() if scope else []
