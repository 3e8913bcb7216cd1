"""The operations view: a box for each node of a graph or a program, with what is known of it."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import graphviz
import numpy as np

from ...autodiff.internal import Scope, Tensor, grad_array
from ...autodiff.ops.products import linear
from ...nn import Activation
from ...nn.run import norm
from ..labels import (
    ALARMS,
    caption,
    cell,
    counted,
    dimensions,
    number,
    shown,
    table,
    text,
)
from ..render import Picture, blank
from ..style import GRADIENT, INK, INPUT, LINE, MUTED, OUTPUT, PALE, PARAMETER, tint
from . import notation
from .outline import NEAT, Box, Edge, Fold, Vertex, peak, value_of
from .scene import Scene, calls_of

_TINY, _HUGE = 1e-6, 1e3
_BANNERS = dict(zip(("tiny", "huge", "not finite"), ALARMS.values(), strict=True))
_ACROSS = 8  # the most ranks after the first that read well from left to right on a page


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
    _add_grouped(picture, scene, ids, _homes(scene, direction), 0)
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
        return scene.is_parameter(x) and id(x) in scene.names and not x.name
    return x in scene.targets


def _edge_words(scene: Scene, edge: Edge) -> list[str]:
    words = [text(f"× {number(scene.slopes[edge])}", GRADIENT)] if edge in scene.slopes else []
    if not isinstance(edge.target, Fold):
        if edge.operand is None:
            uses = sum(scene.outline.box_of[x] is edge.source for x in edge.target.inputs)
            words.append(text(counted(uses, "operand"), MUTED, 11))
        elif mark := notation.operand_mark(edge.target, edge.operand):
            words.append(text(mark, MUTED, 12))
    return words


def _direction(scene: Scene) -> str:
    """Across while that fits a page, and else whichever way is narrower."""
    breadths = Counter(scene.outline.ranks().values())
    arrays = any(not isinstance(box, Fold) and box.size > 1 for box in scene.outline.boxes)
    across = _ACROSS - 2 if arrays else _ACROSS
    return "LR" if len(breadths) - 1 <= max(across, *breadths.values()) else "TB"


def _homes(scene: Scene, direction: str) -> dict[Box, list[Scope]]:
    """The frames around each box. A parameter joins the op that first uses it."""
    homes = {box: calls_of(box) for box in scene.outline.boxes}
    members = Counter(call for calls in homes.values() for call in calls)
    for calls in homes.values() if direction == "TB" else ():
        if calls and members[calls[-1]] == 1 and isinstance(calls[-1].module, Activation):
            calls.pop()  # its arrow would run through the title, which only repeats the op's
    readers: dict[Box, list[list[Scope]]] = {}
    for edge in scene.outline.edges:
        readers.setdefault(edge.source, []).append(homes[edge.target])
    for x, places in readers.items():
        if isinstance(x, Fold) or x.op:
            continue
        if id(x) in scene.names and (scene.is_parameter(x) or not x.name):
            homes[x] = places[0]
        elif scene.is_constant(x):
            homes[x] = [call for call in places[0] if all(call in place for place in places)]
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
        path, kind = scene.name_of_call(call), type(call.module).__name__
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


def _label(scene: Scene, x: Vertex) -> str:
    value = value_of(x)
    if scene.is_constant(x):
        row = cell(text(element(value[()])), width=24)
        return table([row], border=1, color=LINE, bgcolor=INPUT, cellpadding=3, style="rounded")
    name = scene.names.get(id(x)) or scene.aliases.get(x)
    if x.op:
        fill, kind = PALE, notation.title(x)
    elif x.requires_grad:
        fill, kind = PARAMETER, "parameter" if scene.is_parameter(x) else "variable"
    elif scene.state is not None and (value is not None or x in scene.state):
        fill, kind = INPUT, "state" if value is None else "constant"
    else:
        fill, kind = INPUT, "target" if x in scene.targets else "input"
    words = [text(name, size=13, bold=True)] if name else []
    if x.op or not name:
        words.append(text(kind, MUTED if name else INK, 13, bold=bool(x.op and not name)))
    heading = text("  ").join(words)
    fill = OUTPUT if x in set(scene.ends) else fill
    rows = [cell(heading, colspan=2, bgcolor=fill, cellpadding=3)]
    if x.dtype.names:
        rows.append(_row("outputs", text(len(x.dtype.names))))
    elif x.ndim or value is None:
        rows.append(_row("shape", text(dimensions(x.shape))))
    if value is not None:
        rows.append(_row("now" if x in scene.changed else "value", _values(value, INK)))
    rows += [] if math.isfinite(peak(value)) else [_banner("value not finite", "not finite")]
    if x in scene.grads:
        g = scene.grads[x]
        rows.append(_row("grad", _values(g, GRADIENT)))
        stored = grad_array(x) if isinstance(x, Tensor) and x.op is None else None
        if stored is not None and not np.allclose(stored, g, rtol=1e-4, atol=0, equal_nan=True):
            rows.append(_row(".grad", _values(stored, MUTED)))
        if word := _alarm(scene.sizes[x]):
            rows.append(_banner(f"grad {word}", word))
    return table(rows, border=1, color=LINE, bgcolor="white", cellpadding=2)


def _row(key: str, content: str) -> str:
    return cell(text(key, MUTED, 10), align="left") + cell(content, align="right", cellpadding=3)


def _alarm(size: float) -> str | None:
    """A remark on a size, and no verdict: a model that fits its data has tiny gradients too."""
    if not math.isfinite(size):
        return "not finite"
    return "tiny" if 0 < size < _TINY else "huge" if size > _HUGE else None


def _banner(words: str, kind: str) -> str:
    return cell(text(words, size=11, bold=True), colspan=2, bgcolor=_BANNERS[kind])


def element(value: Any) -> str:
    return number(float(value)) if value.dtype.kind == "f" else str(value).replace("-", "−")


def summary(value: Any) -> str:
    """One number, or the range of an array's."""
    if value.size < 2:
        return element(value.reshape(())[()]) if value.size else "empty"
    if value.dtype.kind == "b":
        return f"{value.sum():,} of {value.size:,} true"
    if nans := np.isnan(value).sum():
        return f"{nans:,} of {value.size:,} NaN"
    low, high = element(value.min()), element(value.max())
    return f"all {low}" if value.min() == value.max() else f"{low} … {high}"


def _values(value: Any, colour: str) -> str:
    """A small array in full; a larger one by its range and its norm."""
    grid = np.atleast_2d(value)
    if value.size > 1 and grid.ndim == 2 and grid.shape[0] <= 4 and grid.shape[1] <= 3:
        lines = [[element(v) for v in row] for row in grid]
    else:
        sized = value.size > 1 and value.dtype.kind == "f" and colour != INK
        lines = [[summary(value)], *([[f"norm {number(norm(value))}"]] if sized else [])]
    cells = ([cell(text(words, colour), align="right") for words in line] for line in lines)
    return table([cell(width=7).join(line) for line in cells], align="right")


def _fold_label(scene: Scene, fold: Fold) -> str:
    leaves = counted(len(fold.leaves), "leaf", "leaves")
    heading = counted(len(fold.ops), "op") if fold.ops else leaves
    rows = [cell(text(f"{heading} hidden", size=13, bold=True), colspan=2, cellpadding=3)]
    kinds = Counter(node.op.name for node in fold.ops if node.op).most_common()
    if len(kinds) > 5:
        kinds[4:] = [("others", sum(count for _, count in kinds[4:]))]
    kinds += [("leaves", len(fold.leaves))] if fold.ops and fold.leaves else []
    rows += [_row(kind, text(f"{count:,}")) for kind, count in kinds]
    sizes = [scene.sizes[x] for x in (*fold.ops, *fold.leaves) if x in scene.sizes]
    if finite := [size for size in sizes if math.isfinite(size)]:
        rows.append(_row("|grad|", text(summary(np.array(finite)), GRADIENT)))
    alarms = Counter(map(_alarm, sizes))
    rows += [_banner(f"{alarms[word]:,} {word}", word) for word in _BANNERS if alarms[word]]
    return table(rows, border=1, color=MUTED, bgcolor="white", cellpadding=2, style="dashed")


def _caption(scene: Scene) -> list[str]:
    lines = []
    boxes, root = scene.outline.boxes, scene.root
    if scene.state is not None:
        lines.append("A recorded program. Yellow marks what it returns, or writes as “new”.")
    elif scene.exact:
        output = shown(root.name or scene.aliases.get(root, "output")).replace("\n", " ")
        lines.append(f"grad is ∂{output}/∂node.")
        if scene.slopes:
            lines[0] += " Arrows carry local derivatives:"
            lines.append("multiply them along a path, and add where paths meet.")
    elif scene.grads:
        lines.append("grad is what backward left in .grad.")
    elif scene.too_large:
        lines.append("This graph is too large to differentiate here. Call backward for gradients.")
    elif not scene.inner and not root.requires_grad:
        lines.append("This tensor has no graph: it was made under no_grad or by jit,")
        lines.append("or from nothing that requires a gradient.")
    if scene.changed:
        lines.append("“now” marks a leaf that has been updated since this graph was computed.")
    raised = set(map(_alarm, scene.sizes.values()))
    limits = {"tiny": f"< {number(_TINY)}", "huge": f"> {number(_HUGE)}"}
    lines += [f"{word}: the largest |grad| {x}" for word, x in limits.items() if word in raised]
    if hidden := sum(len(box.ops) + len(box.leaves) for box in boxes if isinstance(box, Fold)):
        total = len(scene.outline.box_of)
        lines.append(f"{hidden:,} of {total:,} nodes are hidden. max_nodes= shows more.")
    return lines
