"""The operations view: a box for each node of a tensor's graph, with its value and gradient."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import graphviz
import numpy as np

from ..autodiff.mode import Scope
from ..autodiff.products import linear
from ..autodiff.tensor import Tensor
from ..autodiff.walk import ancestors, local_derivatives, pull_back
from ..nn._probe import norm
from ..nn.module import Module, Parameter
from . import _notation as notation
from ._labels import (
    ALARMS,
    alarm,
    alarm_key,
    caption,
    cell,
    counted,
    dimensions,
    number,
    shown,
    table,
    text,
)
from ._outline import NEAT, Box, Edge, Fold, Outline, outline, peak
from ._render import Picture, blank
from ._style import GRADIENT, INK, INPUT, LINE, MUTED, OUTPUT, PALE, PARAMETER, tint

LARGEST = 150_000
"""The most ops that a picture differentiates for itself, which takes a backward pass's time."""

_ACROSS = 8  # the most ranks after the first that read well from left to right on a page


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
        grads = {x: _stored(x) for x in nodes if x._grad is not None}
    sizes = {x: peak(g) for x, g in grads.items()}
    drawn = outline(root, inner, sizes, max_nodes)
    slopes = _slopes(drawn, changed) if gradients else {}
    losses = [box for box in drawn.boxes if isinstance(box, Tensor) and notation.is_loss(box)]
    targets = {x for node in losses for x in node.inputs[1:] if x.ndim and not x._needs_grad}
    return Scene(root, inner, drawn, grads, sizes, exact, slopes, changed, _names(drawn), targets)


def _stored(x: Tensor) -> Any:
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


def _calls(node: Box) -> list[Scope]:
    """The module calls that made the node, outermost first."""
    calls = []
    scope = node._scope if isinstance(node, Tensor) and node.op else None
    while scope is not None:
        calls.append(scope)
        scope = scope.parent
    return calls[::-1]


def _names(drawn: Outline) -> dict[int, str]:
    models = {id(call.module): call.module for box in drawn.boxes for call in _calls(box)[:1]}
    names: dict[int, str] = {}
    for model in models.values():
        for path, member in model._members() if isinstance(model, Module) else ():
            names.setdefault(id(member), path)
    return names | {id(x): x.name for x in drawn.boxes if isinstance(x, Tensor) and x.name}


def is_constant(scene: Scene, x: Tensor) -> bool:
    """Whether x is a bare number, such as the 2 of 2 * w."""
    return not (x.ndim or x._needs_grad or id(x) in scene.names or x is scene.root)


def draw_operations(scene: Scene, direction: str | None) -> Picture:
    boxes, edges = scene.outline.boxes, scene.outline.edges
    direction = direction or _direction(scene)
    uses = Counter(edge.source for edge in edges)
    picture = blank(
        rankdir=direction,
        ranksep="0.22",
        nodesep="0.26",
        newrank="true",
        label=caption(_caption(scene)),
    )
    if scene.outline.span() > NEAT:
        picture.graph_attr.update(splines="line", nslimit="1", mclimit="0.2")
    ids = {box: f"n{i}" for i, box in enumerate(boxes)}
    _add_grouped(picture, scene, ids, _homes(scene), 0)
    for i, edge in enumerate(edges):
        ends, style = [ids[edge.source], ids[edge.target]], {"id": f"e{i}", "tooltip": " "}
        if uses[edge.source] == 1 and _flanks(scene, edge):
            style["minlen"] = "0"
            if edge.operand == 1:  # turned round, it takes the side that the other does not
                ends, style["dir"] = ends[::-1], "back"
        elif words := _edge_words(scene, edge):
            style["label"] = f"<{table([''.join(map(cell, words))], cellpadding=2)}>"
        if isinstance(edge.source, Fold) or isinstance(edge.target, Fold):
            style["style"] = "dashed"
        if isinstance(edge.source, Fold) or edge.source.op:
            style["weight"] = "6"  # keeps the main path straight
        picture.edge(*ends, **style)
    return picture


def _flanks(scene: Scene, edge: Edge) -> bool:
    """Whether this is a layer's weight or bias or a loss's target, which stand beside their op."""
    x, node = edge.source, edge.target
    if isinstance(x, Fold) or isinstance(node, Fold) or x.op or not edge.operand:
        return False
    if node.op is linear:
        return isinstance(x, Parameter) and id(x) in scene.names and not x.name
    return x in scene.targets


def _edge_words(scene: Scene, edge: Edge) -> list[str]:
    words = []
    if isinstance(edge.target, Tensor):
        if edge.operand is None:
            uses = sum(scene.outline.box_of[x] is edge.source for x in edge.target.inputs)
            words.append(text(counted(uses, "operand"), MUTED, 11))
        elif mark := notation.operand_mark(edge.target, edge.operand):
            words.append(text(mark, MUTED, 12))
    if edge in scene.slopes:
        words.append(text(f"× {number(scene.slopes[edge])}", GRADIENT, 12))
    return words


def _direction(scene: Scene) -> str:
    """Across while that fits a page, and else whichever way is narrower."""
    breadths = Counter(scene.outline.ranks().values())
    arrays = any(isinstance(box, Tensor) and box.size > 1 for box in scene.outline.boxes)
    across = _ACROSS - 2 if arrays else _ACROSS
    return "LR" if len(breadths) - 1 <= max(across, *breadths.values()) else "TB"


def _homes(scene: Scene) -> dict[Box, list[Scope]]:
    """The frames around each box. A parameter or a constant joins the op that first uses it."""
    homes = {box: _calls(box) for box in scene.outline.boxes}
    for edge in reversed(scene.outline.edges):
        x = edge.source
        if isinstance(x, Tensor) and x.op is None:
            owned = id(x) in scene.names and (isinstance(x, Parameter) or not x.name)
            homes[x] = homes[edge.target] if owned or is_constant(scene, x) else []
    return homes


def _add_grouped(
    graph: graphviz.Digraph,
    scene: Scene,
    ids: dict[Box, str],
    homes: dict[Box, list[Scope]],
    depth: int,
) -> None:
    groups: dict[Scope, dict[Box, list[Scope]]] = {}
    for box, calls in homes.items():
        if len(calls) > depth:
            groups.setdefault(calls[depth], {})[box] = calls
        else:
            label = _fold_label(scene, box) if isinstance(box, Fold) else _label(scene, box)
            graph.node(ids[box], f"<{label}>", id=ids[box], tooltip=" ")
    for call, members in groups.items():
        path, kind = scene.names.get(id(call.module)), type(call.module).__name__
        words = [text(path, INK, 11, bold=True)] if path else []
        frame = graphviz.Digraph(f"cluster_{depth}_{ids[next(iter(members))]}")
        frame.attr(
            label=f"<{text(' ').join([*words, text(kind, MUTED, 11)])}>",
            labeljust="l",
            style="rounded,filled",
            color=tint(LINE, 0.5),
            fillcolor=tint(LINE, 0.11 if depth % 2 else 0.03),
        )
        _add_grouped(frame, scene, ids, members, depth + 1)
        graph.subgraph(frame)


def _label(scene: Scene, x: Tensor) -> str:
    if is_constant(scene, x):
        row = cell(text(_element(x._data)), width=24)
        return table([row], border=1, color=LINE, bgcolor=INPUT, cellpadding=3, style="rounded")
    name = scene.names.get(id(x)) or scene.aliases.get(x)
    if x.op:
        fill, kind = PALE, notation.title(x)
    elif x._needs_grad:
        fill, kind = PARAMETER, "parameter" if isinstance(x, Parameter) else "variable"
    else:
        fill, kind = INPUT, "target" if x in scene.targets else "input"
    words = [text(name, size=13, bold=True)] if name else []
    if x.op or not name:
        words.append(text(kind, MUTED if name else INK, 13, bold=bool(x.op and not name)))
    heading = text("  ").join(words)
    rows = [cell(heading, colspan=3, bgcolor=OUTPUT if x is scene.root else fill, cellpadding=3)]
    if x.ndim:
        rows.append(_row("shape", text(dimensions(x.shape))))
    finite = math.isfinite(peak(x._data))
    rows.append(_row("now" if x in scene.changed else "value", _values(x._data, INK)))
    rows += [] if finite else [_banner("value not finite", "not finite")]
    if x in scene.grads:
        g = scene.grads[x]
        rows.append(_row("grad", _values(g, GRADIENT)))
        if x.op is None and x._grad is not None and not _close(_stored(x), g):
            rows.append(_row(".grad", _values(_stored(x), MUTED)))
        if word := alarm(scene.sizes[x]):
            rows.append(_banner(f"grad {word}" if word == "not finite" else word, word))
    return table(rows, border=1, color=LINE, bgcolor="white", cellpadding=2)


def _close(a: Any, b: Any) -> bool:
    return bool(np.allclose(a, b, rtol=1e-4, atol=0, equal_nan=True))


def _row(key: str, content: str) -> str:
    gap = cell(width=2, cellpadding=0)  # a browser may set text wider than Graphviz measured it
    return cell(text(key, MUTED, 10), align="left") + cell(content, align="right") + gap


def _banner(words: str, kind: str) -> str:
    return cell(text(words, size=11, bold=True), colspan=3, bgcolor=ALARMS[kind])


def _element(value: Any) -> str:
    return number(float(value)) if value.dtype.kind == "f" else str(value).replace("-", "−")


def summary(value: Any) -> str:
    """One number, or the range of an array's."""
    if value.size < 2:
        return _element(value.reshape(())[()]) if value.size else "empty"
    if value.dtype.kind == "b":
        return f"{value.sum():,} of {value.size:,} true"
    if nans := np.isnan(value).sum():
        return f"{nans:,} of {value.size:,} NaN"
    low, high = _element(value.min()), _element(value.max())
    return f"all {low}" if value.min() == value.max() else f"{low} … {high}"


def _values(value: Any, colour: str) -> str:
    """A small array in full; a larger one by its range and its norm."""
    grid = np.atleast_2d(value)
    if value.size > 1 and grid.ndim == 2 and grid.shape[0] <= 4 and grid.shape[1] <= 3:
        lines = [[_element(v) for v in row] for row in grid]
    else:
        sized = value.size > 1 and value.dtype.kind == "f" and colour != INK
        lines = [[summary(value)], *([[f"norm {number(norm(value))}"]] if sized else [])]
    cells = ([cell(text(words, colour), align="right") for words in line] for line in lines)
    return table([cell(width=7).join(line) for line in cells], align="right")


def _fold_label(scene: Scene, fold: Fold) -> str:
    heading = counted(len(fold.ops), "op") if fold.ops else counted(len(fold.leaves), *_LEAF)
    rows = [cell(text(f"{heading} hidden", size=13, bold=True), colspan=3, cellpadding=3)]
    kinds = Counter(node.op.name for node in fold.ops if node.op).most_common()
    if len(kinds) > 5:
        kinds[4:] = [("others", sum(count for _, count in kinds[4:]))]
    kinds += [("leaves", len(fold.leaves))] if fold.ops and fold.leaves else []
    rows += [_row(kind, text(f"{count:,}")) for kind, count in kinds]
    sizes = [scene.sizes[x] for x in (*fold.ops, *fold.leaves) if x in scene.sizes]
    if finite := [size for size in sizes if math.isfinite(size)]:
        rows.append(_row("|grad|", text(summary(np.array(finite)), GRADIENT)))
    alarms = Counter(map(alarm, sizes))
    rows += [_banner(f"{alarms[word]:,} {word}", word) for word in ALARMS if alarms[word]]
    return table(rows, border=1, color=MUTED, bgcolor="white", cellpadding=2, style="dashed")


_LEAF = ("leaf", "leaves")


def _caption(scene: Scene) -> list[str]:
    lines = []
    boxes = scene.outline.boxes
    if scene.exact:
        output = shown(scene.root.name or scene.aliases.get(scene.root, "output")).replace(
            "\n", " "
        )
        lines.append(f"grad is ∂{output}/∂node.")
        if scene.slopes:
            lines[0] += " Arrows carry local derivatives:"
            lines.append("multiply them along a path, and add where paths meet.")
    elif scene.grads:
        lines.append("grad is what backward left in .grad.")
    elif len(scene.inner) > LARGEST:
        lines.append("This graph is too large to differentiate here. Call backward for gradients.")
    elif not scene.inner and not scene.root._needs_grad:
        lines += ["This tensor has no graph: it was made under no_grad or by jit,", _NO_GRAPH]
    if scene.changed:
        lines.append("“now” marks a leaf that has been updated since this graph was computed.")
    lines += alarm_key(map(alarm, scene.sizes.values()), "the largest |grad|")
    if hidden := sum(len(box.ops) + len(box.leaves) for box in boxes if isinstance(box, Fold)):
        total = len(scene.outline.box_of)
        lines.append(f"{hidden:,} of {total:,} nodes are hidden. max_nodes= shows more.")
    return lines


_NO_GRAPH = "or from nothing that requires a gradient."
