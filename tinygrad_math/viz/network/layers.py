"""The layers view: a row for each step of a model, like a table that the data flows down."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...autodiff.internal import Shape, TensorLike
from ...nn import Activation, Module, Sequential
from ...nn.diagnosis import diagnose
from ...nn.inputs import InputsLike
from ...nn.module import children_of, members
from ...nn.parts import given_names
from ...nn.probe import FLAT, Layer, measured
from ...nn.run import norm, running
from ...nn.structure import in_sequence, looks_like
from ..labels import (
    ALARMS,
    bar,
    cell,
    counted,
    dimensions,
    extent,
    log_scale,
    number,
    shown,
    table,
    text,
)
from ..render import Picture
from ..style import BLUE, GRADIENT, INK, INPUT, LINE, MUTED, PALE, PARAMETER, VERMILION, tint
from ..wording import verdict_of
from .canvas import canvas, position, spline

_MOST = 32  # rows by default
_BAR = 64
_GAP = 13


@dataclass
class _Entry:
    """One cell: words, and beside them a bar that is filled to a share."""

    words: str = ""
    colour: str = INK
    share: float | None = None
    fill: str = BLUE
    alarm: str | None = None


@dataclass
class _Row:
    entries: dict[str, _Entry]
    fill: str
    folded: bool = False


def draw_layers(
    model: Module,
    x: InputsLike | None,
    y: TensorLike | None,
    loss: Callable[..., Any] | None,
    gradients: bool,
    max_nodes: int | None,
) -> Picture:
    run, diagnosis = None, None
    if x is not None:
        with running(model, x, *((y, loss) if gradients else ())) as whole:
            run, diagnosis = measured(whole), diagnose(whole)
    marks = diagnosis.marks if diagnosis else {}
    layers = _paired(run.layers, run.outputs) if run else _paired(list(_listed(model)), ())
    stored = gradients and loss is None
    sizes = [_stored(layer) if stored else layer.weight_gradient for layer in layers]
    scale = log_scale([*sizes, *(layer.gradient for layer in layers)])

    rows = [_row(layer, size, scale) for layer, size in zip(layers, sizes, strict=True)]
    for row, layer in zip(rows, layers, strict=True):
        row.entries |= {marks[p]: _Entry(alarm=marks[p]) for p in layer.sizes if p in marks}
    links = {(source, i) for i, layer in enumerate(layers) for source in layer.sources}
    shapes = run.inputs if run else {}
    names = given_names(model, x, list(shapes)) if shapes else {}
    starts = [_input_row(names.get(key, key), shape) for key, shape in shapes.items()]
    rows = [*starts, *rows]
    links = {(a + len(starts), b + len(starts)) for a, b in links}
    total = sum(p.size for p in model.parameters())
    lines = [f"{shown(type(model).__name__)}: {counted(total, 'parameter')}"]
    lines[0] += f", loss {number(run.loss)}" if run and run.loss is not None else ""
    lines += _key(rows, stored) if run or stored else []
    lines += verdict_of(diagnosis)
    lines += (
        [] if run else ["Pass a batch as x= to see shapes and flow, and dead or saturated units."]
    )
    if len(rows) > (most := max_nodes or _MOST):
        first, end = most // 2, len(rows) - (most - 1) // 2
        hidden = layers[max(first - len(starts), 0) : max(end - len(starts), 0)]
        lines.append(
            f"{len(hidden):,} of {len(layers):,} layers are hidden. max_nodes= shows more."
        )
        rows[first:end] = [_fold(hidden, rows[first:end])]
        place = [*range(first), *[first] * (end - first), *range(first + 1, most)]
        links = {(place[a], place[b]) for a, b in links if place[a] != place[b]}
    return _paint(rows, sorted(links), lines)


def _input_row(name: str, shape: Shape) -> _Row:
    entries = {"layer": _Entry("input"), "output": _Entry(dimensions(shape))}
    return _Row(entries | ({} if name == "x" else {"name": _Entry(name, MUTED)}), INPUT)


def _paired(layers: list[Layer], outputs: tuple[int, ...]) -> list[Layer]:
    """The steps, with each activation in the row of the layer before it if that feeds it alone."""
    readers = Counter([*outputs, *(source for layer in layers for source in layer.sources)])
    rows: list[Layer] = []
    place: dict[int, int] = {}
    for i, layer in enumerate(layers):
        follows = i and layer.sources == (i - 1,) and readers[i - 1] == 1
        if follows and layer.activation and not layer.parameters and _is_bare(rows[-1]):
            rows[-1] = replace(
                rows[-1], activation=layer.activation, dead=layer.dead, saturated=layer.saturated
            )
        else:
            sources = tuple(place.get(source, source) for source in layer.sources)
            rows.append(replace(layer, sources=sources))
        place[i] = len(rows) - 1
    return rows


def _is_bare(layer: Layer) -> bool:
    return bool(layer.parameters) and not layer.activation


def _listed(model: Module) -> Iterator[Layer]:
    """The innermost modules, and those with parameters of their own, without running any."""
    modules = model.named_modules()
    chain = all(looks_like(m, Sequential) for _, m in modules if children_of(m))
    steps = in_sequence(model) if chain else modules
    count = 0
    for name, module in steps:
        own = [x for _, x in members(module, nested=False) if not isinstance(x, Module)]
        sizes = {id(p): p.size for p in set(own).intersection(module.parameters() if own else ())}
        if sizes or not children_of(module):
            sources = (count - 1,) if chain and count else ()
            function = module.name if isinstance(module, Activation) else None
            kind = type(module).__name__
            yield Layer(
                name, kind, module, None, sum(sizes.values()), sources, sizes, activation=function
            )
            count += 1


def _stored(layer: Layer) -> float | None:
    """The size of the weights' `.grad`."""
    parameters = layer.module.parameters() if layer.module is not None else []
    grads = [p.grad for p in [p for p in parameters if p.ndim > 1] or parameters]
    arrays = [g.numpy() for g in grads if g is not None]
    return norm(*arrays) if arrays else None


def _row(layer: Layer, weights: float | None, scale: Callable[[float], float]) -> _Row:
    entries = {"name": _Entry(layer.name, MUTED), "layer": _Entry(layer.kind)}
    if layer.activation and layer.parameters:
        entries["activation"] = _Entry(layer.activation)
    if layer.shape is not None:
        entries["output"] = _Entry(dimensions(layer.shape))
    elif (weight := getattr(layer.module, "weight", None)) is not None:
        entries["weight"] = _Entry(dimensions(np.shape(weight)))
    if layer.parameters:
        entries["parameters"] = _Entry(f"{layer.parameters:,}")
    signal = layer.gradient if layer.parameters else None
    for column, size in (("‖∂L/∂z‖", signal), ("‖∂L/∂W‖", weights)):
        if size is not None:
            fill, alarm = tint(VERMILION, 0.8), None if math.isfinite(size) else "not finite"
            entries[column] = _Entry(number(size), GRADIENT, scale(size), fill, alarm)
    for column, share in (("dead", layer.dead), ("saturated", layer.saturated)):
        if share is not None:
            words = "< 1%" if 0 < share < 0.01 else "> 99%" if 0.99 < share < 1 else f"{share:.0%}"
            entries[column] = _Entry(words, INK if share else MUTED, share)
    return _Row(entries, PARAMETER if layer.parameters else PALE)


def _fold(layers: list[Layer], rows: list[_Row]) -> _Row:
    entries = {"layer": _Entry(f"{counted(len(layers), 'layer')} hidden")}
    sizes = {key: size for layer in layers for key, size in layer.sizes.items()}
    if parameters := sum(sizes.values()):
        entries["parameters"] = _Entry(f"{parameters:,}")
    alarms = {entry.alarm for row in rows for entry in row.entries.values()}
    entries |= {word: _Entry(alarm=word) for word in ALARMS if word in alarms}
    return _Row(entries, "white", folded=True)


_COLUMNS = (
    *("name", "layer", "activation", "output", "weight", "parameters"),
    *("‖∂L/∂z‖", "‖∂L/∂W‖", "dead", "saturated", "warning"),
)


def _key(rows: list[_Row], stored: bool) -> list[str]:
    used = {column for row in rows for column in row.entries}
    lines = []
    if "‖∂L/∂W‖" in used:
        source = "from .grad" if stored else "at each pre-activation z and weight matrix W"
        lines.append(f"Gradient norms {source}. Their bars share a log scale.")
    if "dead" in used:
        lines.append(f"dead: off for every sample. saturated: slope below {FLAT}, over the batch.")
    return lines


def _paint(rows: list[_Row], links: list[tuple[int, int]], lines: list[str]) -> Picture:
    for row in rows:
        if worst := [word for word in ALARMS if any(e.alarm == word for e in row.entries.values())]:
            row.entries["warning"] = _Entry(worst[-1], alarm=worst[-1])
    widths = {}
    for column in _COLUMNS:
        entries = [row.entries[column] for row in rows if column in row.entries]
        if any(entry.words for entry in entries):
            room = _BAR + 12 if any(entry.share is not None for entry in entries) else 0
            size = 13.5 if column in ("layer", "warning") else 11.5
            longest = max(extent(entry.words, size)[0] for entry in entries) + room
            widths[column] = round(max(longest, extent(column, 11)[0])) + 16
    picture = canvas(lines)
    titles = [
        cell(text("" if c == "warning" else c, MUTED, 11), width=w, align=_side(c), cellpadding=4)
        for c, w in widths.items()
    ]
    picture.node("titles", f"<{table([''.join(titles)])}>", pos="0,12", tooltip=" ")
    bottom, spans = 0.0, []
    for i, row in enumerate(rows):
        height = round(max(extent(entry.words, 12)[1] for entry in row.entries.values())) + 10
        cells = "".join(_cell(row, column, width, height) for column, width in widths.items())
        style = {"style": "dashed"} if row.folded else {}
        label = table([cells], border=1, color=LINE, bgcolor="white", **style)
        centre = position(complex(0, bottom - height / 2 - 1))
        picture.node(f"n{i}", f"<{label}>", pos=centre, tooltip=" ", **{"class": "layer"})
        spans.append((bottom, bottom - height - 2))
        bottom -= height + 2 + _GAP
    left = -sum(widths.values()) / 2 - 1
    spine = left + widths.get("name", 0) + widths.get("layer", 0) / 2
    for a, b in links:
        if b == a + 1:
            curve = spine + 1j * np.linspace(spans[a][1], spans[b][0], 7)[[0, 1, 2, 6]]
        else:  # round the side, leaving below a row's middle and arriving above it
            out, back = np.mean(spans[a]) - 5, np.mean(spans[b]) + 5
            reach = 16 + 14 * math.sqrt(b - a)
            curve = left - reach * np.array([0, 1, 1, 0]) + 1j * np.array([out, out, back, back])
        picture.edge(f"n{a}", f"n{b}", pos=spline(curve, 7), color=MUTED, tooltip=" ")
    return picture


def _side(column: str) -> str:
    if column in ("layer", "activation", "warning"):
        return "center"
    return "left" if column == "name" else "right"


def _cell(row: _Row, column: str, width: int, height: int) -> str:
    entry = row.entries.get(column, _Entry())
    content = text(entry.words, entry.colour, bold=column in ("layer", "warning"))
    colour = row.fill if column in ("name", "layer") else "white"
    if column == "warning" and entry.alarm:
        colour = ALARMS[entry.alarm]
    if entry.share is None:
        return cell(
            content, width=width, height=height, bgcolor=colour, align=_side(column), cellpadding=4
        )
    words = cell(content, width=width - _BAR - 4, align="right", cellpadding=4)
    return words + cell(bar(entry.share, _BAR, entry.fill), width=_BAR + 4, align="left")
