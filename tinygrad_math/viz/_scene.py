"""Reading a tensor's graph for a picture: its gradients, local derivatives and names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..autodiff.mode import Scope
from ..autodiff.tensor import Tensor
from ..autodiff.walk import ancestors, local_derivatives, pull_back
from ..nn import Module
from . import _notation as notation
from ._outline import Box, Edge, Fold, Outline, outline, peak

LARGEST = 150_000
"""The most ops that a picture differentiates for itself, which takes a backward pass's time."""


@dataclass
class Scene:
    """All that the picture of a tensor shows."""

    root: Tensor
    inner: list[Tensor]
    outline: Outline
    grads: dict[Tensor, Any]
    sizes: dict[Tensor, float]
    """The largest magnitude in each gradient."""
    exact: bool
    """Whether `grads` is ∂root/∂node. If not, it is what `backward` left in `.grad`."""
    slopes: dict[Edge, float]
    changed: set[Tensor]
    """The leaves that have been assigned to since an op used them."""
    names: dict[int, str]
    """The names of tensors and modules, by their id."""
    targets: set[Tensor]
    """The data that a loss compares with."""
    aliases: dict[Tensor, str] = field(default_factory=dict)
    """Names made up for nodes that have none, where a text must refer to them."""

    @property
    def too_large(self) -> bool:
        return len(self.inner) > LARGEST


def check_options(max_nodes: int | None, direction: str | None) -> None:
    if max_nodes is not None and not (isinstance(max_nodes, int | np.integer) and max_nodes >= 3):
        raise ValueError(f"max_nodes must be a whole number, 3 or more, not {max_nodes!r}.")
    if direction not in (None, "LR", "TB"):
        raise ValueError(f'direction is "LR" (across) or "TB" (down), not {direction!r}.')


def survey(root: Tensor, gradients: bool, max_nodes: int | None) -> Scene:
    """Read the graph, and differentiate it on the side."""
    inner, leaves = ancestors(root)
    changed = {x for node in inner for x in node.inputs if x._stamp > node._stamp}
    nodes = [x for x in (*inner, *leaves) if x._needs_grad] if gradients else []
    exact = bool(inner and nodes) and root.size == 1 and not changed and len(inner) <= LARGEST
    if exact:
        found = pull_back(root, nodes, None, False)
        grads = {x: g._data for x, g in zip(nodes, found, strict=True)}
    else:
        grads = {x: stored_grad(x) for x in nodes if x._grad is not None}
    sizes = {x: peak(g) for x, g in grads.items()}
    drawn = outline(root, inner, sizes, max_nodes)
    slopes = _slopes(drawn, changed) if gradients else {}
    losses = [box for box in drawn.boxes if isinstance(box, Tensor) and notation.is_loss(box)]
    targets = {x for node in losses for x in node.inputs[1:] if x.ndim and not x._needs_grad}
    return Scene(root, inner, drawn, grads, sizes, exact, slopes, changed, _names(drawn), targets)


def stored_grad(x: Tensor) -> Any:
    return x._grad._data if isinstance(x._grad, Tensor) else np.asarray(x._grad)


def _slopes(drawn: Outline, changed: set[Tensor]) -> dict[Edge, float]:
    """The local derivative on each edge from one number to one number."""
    local: dict[Tensor, list[Tensor | None]] = {}
    slopes = {}
    for edge in drawn.edges:
        node = edge.target
        if isinstance(node, Fold) or edge.operand is None or not changed.isdisjoint(node.inputs):
            continue
        if node.size == 1 and all(x.size == 1 for x in node.inputs):
            if node not in local:
                local[node] = local_derivatives(node)
            if (slope := local[node][edge.operand]) is not None:
                slopes[edge] = slope.item()
    return slopes


def calls_of(node: Box) -> list[Scope]:
    """The module calls that made the node, outermost first."""
    calls = []
    scope = node._scope if isinstance(node, Tensor) and node.op else None
    while scope is not None:
        calls.append(scope)
        scope = scope.parent
    return calls[::-1]


def _names(drawn: Outline) -> dict[int, str]:
    models = {id(call.module): call.module for box in drawn.boxes for call in calls_of(box)[:1]}
    names: dict[int, str] = {}
    for model in models.values():
        for path, member in model._members() if isinstance(model, Module) else ():
            names.setdefault(id(member), path)
    return names | {id(x): x.name for x in drawn.boxes if isinstance(x, Tensor) and x.name}


def is_constant(scene: Scene, x: Tensor) -> bool:
    """Whether x is a bare number, such as the 2 of 2 * w."""
    return not (x.ndim or x._needs_grad or id(x) in scene.names or x is scene.root)
