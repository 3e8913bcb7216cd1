"""The neurons view: a network as its directed graph, with each neuron in its place."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ...autodiff.internal import Array
from ..labels import cell, counted, extent, number, table, text
from ..render import Picture
from ..style import BLUE, INK, INPUT, LINE, MUTED, OUTPUT, VERMILION, tint
from .canvas import Point, along, canvas, position, spline
from .units import Unit

_T = TypeVar("_T")

_WHOLE, _ROWS = 10, 8  # by default, a column of more than 10 neurons shows 8
_COLUMNS = 7
_SMALL = tint(INK, 0.85)
_ARROWS = 8000  # the most that draw in good time
_LABELLED = 16  # the most arrows between two columns that have room for their numbers


@dataclass
class _Arrow:
    source: Unit
    target: Unit
    weight: float
    grad: float | None


@dataclass
class _Layout:
    """Each drawn unit is an ellipse with a centre and half-axes, both given as x + iy."""

    centres: dict[Unit, Point]
    radii: dict[Unit, Point]
    notes: list[tuple[Point, str]]

    def depth(self, points: Array, units: list[Unit], margin: Point) -> Array:
        """Each point's distance from the nearest unit, grown by a margin. It is 1 on a rim."""
        offsets = points[:, None] - np.array([self.centres[unit] for unit in units])
        radii = np.array([self.radii[unit] for unit in units]) + margin
        distances = np.hypot(offsets.real / radii.real, offsets.imag / radii.imag)
        return np.asarray(distances.min(axis=1, initial=np.inf))

    def rim(self, unit: Unit, towards: Point) -> Point:
        way, radius = towards - self.centres[unit], self.radii[unit]
        return self.centres[unit] + way / math.hypot(way.real / radius.real, way.imag / radius.imag)


def draw_neurons(columns: list[list[Unit]], max_nodes: int | None) -> Picture:
    grid = _elided(columns, max_nodes)
    column_of = {u: k for k, column in enumerate(grid) for u in column if isinstance(u, Unit)}
    drawn = {unit.name: unit for unit in column_of}
    pairs = [(drawn[a], b, i) for b in column_of for a, i in b.sources.items() if a in drawn]
    if len(pairs) > _ARROWS:
        return draw_neurons(columns, len(drawn) * 2 // 3)
    arrows = [_Arrow(a, b, float(b.weights[i]), _grad(b, i)) for a, b, i in pairs]
    crossing = np.zeros(len(grid), int)
    for arrow in arrows:
        crossing[column_of[arrow.source] : column_of[arrow.target]] += 1
    labelled = crossing.max() <= _LABELLED and len(arrows) <= _LABELLED * _COLUMNS
    graded = any(arrow.grad is not None for arrow in arrows)
    gaps = (80 + 50 * graded + (22 + 10 * graded) * crossing) if labelled else [230] * len(grid)
    spacing = (34 + 30 * graded + 3 * crossing.max()) if labelled else 7
    layout = _lay_out(grid, list(gaps), spacing, labelled)

    values = [(a.grad or 0.0) if graded and not labelled else a.weight for a in arrows]
    scale = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    subject = "Gradients of the weights" if graded and not labelled else "Weights"
    widest = "" if labelled else f", up to {number(scale)}"
    key = f"{subject}: blue is positive, orange negative, and wider is larger{widest}."
    picture = canvas([key, *_caption(columns, list(column_of), len(arrows), graded)])
    ids = {unit: f"n{i}" for i, unit in enumerate(column_of)}
    for column in grid:
        units = [unit for unit in column if isinstance(unit, Unit)]
        for unit in units:
            picture.node(
                ids[unit],
                f"<{table(cell(text(*line)) for line in _lines(unit, units))}>",
                pos=position(layout.centres[unit]),
                shape="ellipse",
                fixedsize="shape",
                width=f"{layout.radii[unit].real / 36:.3f}",
                height=f"{layout.radii[unit].imag / 36:.3f}",
                style="filled",
                fillcolor=_fill(unit, units),
                color=MUTED,
                penwidth="1.2",
                tooltip=" ",
                **{"class": "neuron"},
            )
    for i, (point, label) in enumerate(layout.notes):
        picture.node(f"t{i}", f"<{label}>", pos=position(point), tooltip=" ")

    curves = [
        _route(a, layout)
        if labelled
        else _thread(a, layout, column_of[a.target] - column_of[a.source])
        for a in arrows
    ]
    for i in np.argsort(np.abs(values), kind="stable"):  # the strongest on top
        arrow, share = arrows[i], min(1, abs(values[i]) / scale)
        pen = 0.9 + 2.8 * share if labelled else 0.4 + 2.2 * share
        note = "" if arrow.grad is None else f", gradient {number(arrow.grad)}"
        picture.edge(
            ids[arrow.source],
            ids[arrow.target],
            pos=spline(curves[i], 7 if labelled else 0, pen),
            dir="forward" if labelled else "none",
            color=tint(_colour(values[i]), 1 if labelled else 0.22 + 0.78 * share),
            penwidth=f"{pen:.2f}",
            tooltip=f"weight {number(arrow.weight)}{note}",
        )
    for i, point in enumerate(_label_places(arrows, curves, layout) if labelled else ()):
        rows = [cell(text(*line)) for line in _weight_lines(arrows[i])]
        outline = tint(_colour(arrows[i].weight), 0.55)
        label = table(
            [cell(table(rows), cellpadding=2)],
            border=1,
            color=outline,
            bgcolor="white",
            style="rounded",
        )
        picture.node(f"w{i}", f"<{label}>", pos=position(point), tooltip=" ", **{"class": "weight"})
    return picture


def _grad(unit: Unit, i: int) -> float | None:
    return None if unit.grads is None or unit.grads[i] is None else float(unit.grads[i])


def _colour(value: float) -> str:
    return BLUE if value > 0 else VERMILION if value < 0 else LINE if value == 0 else INK


def _fill(unit: Unit, column: list[Unit]) -> str:
    """By its state against the largest in its column, or else by its role."""
    if unit.state is None:
        return OUTPUT if unit.is_output else "white" if unit.sources else INPUT
    sizes = [abs(other.state) for other in column if other.state and math.isfinite(other.state)]
    return tint(_colour(unit.state), 0.3 * min(1, abs(unit.state) / max(sizes, default=1)))


def _ends(items: list[_T], most: int) -> tuple[list[_T], list[_T], list[_T]]:
    """The first few, those to hide and the last few."""
    if len(items) <= most:
        return items, [], []
    first, last = most - most // 2, len(items) - most // 2
    return items[:first], items[first:last], items[last:]


def _elided(columns: list[list[Unit]], max_nodes: int | None) -> list[list[Unit | str]]:
    """The units to draw, with a few words wherever some are left out."""
    rows, across = _ROWS, _COLUMNS
    if max_nodes is not None:
        whole = sum(map(len, columns)) <= max_nodes
        across = len(columns) if whole else min(len(columns), max(2, max_nodes // 3))
        rows = max_nodes if whole else max_nodes // across
    before, hidden, after = _ends(columns, across)
    grid: list[list[Unit | str]] = []
    for column in (*before, *after):
        top, middle, bottom = _ends(column, rows if max_nodes or len(column) > _WHOLE else _WHOLE)
        grid.append([*top, *([f"⋮\n{len(middle):,} more"] if middle else []), *bottom])
    if hidden:
        neurons = counted(sum(map(len, hidden)), "neuron")
        grid.insert(len(before), [f"· · ·\n{counted(len(hidden), 'layer')} hidden,\n{neurons}"])
    return grid


def _lines(unit: Unit, column: list[Unit]) -> list[tuple[str, str, float, bool]]:
    """What is written inside a neuron: the words, their colour, their size, and whether bold."""
    lines = [(unit.name, INK, 12.0, True)]
    if any(other.function != unit.function for other in column):
        lines.append((unit.function, _SMALL, 10, False))
    if unit.state is not None:
        lines.append((number(unit.state), INK, 13, False))
    if unit.bias is not None:
        lines.append((f"b = {number(unit.bias)}", _SMALL, 10, False))
    if unit.bias_grad is not None:
        lines.append((f"∇ {number(unit.bias_grad)}", _SMALL, 10, False))
    return lines


def _weight_lines(arrow: _Arrow) -> list[tuple[str, str, float, bool]]:
    weight = (number(arrow.weight), _colour(arrow.weight) if arrow.weight else MUTED, 12.0, False)
    return [weight] if arrow.grad is None else [weight, (f"∇ {number(arrow.grad)}", INK, 10, False)]


def _radius(lines: list[tuple[str, str, float, bool]]) -> float:
    """That of a circle around the lines, each of which is narrower the further out it lies."""
    sizes = [extent(words, size * (1.1 if bold else 0.88)) for words, _, size, bold in lines]
    edges = np.cumsum([0, *(height for _, height in sizes)])
    reach = np.abs(edges - edges[-1] / 2)
    return max(math.hypot(w / 2, max(reach[i : i + 2]) - 2) for i, (w, _) in enumerate(sizes)) + 2


def _lay_out(
    grid: list[list[Unit | str]], gaps: list[float], spacing: float, roomy: bool
) -> _Layout:
    columns = [[unit for unit in column if isinstance(unit, Unit)] for column in grid]
    needs = {unit: _lines(unit, column) for column in columns for unit in column}
    # Circles of one size, but a column with a long name is widened instead of all being grown.
    short = [[(_narrow(lines[0][0]), *lines[0][1:]), *lines[1:]] for lines in needs.values()]
    least = height = max(24, *map(_radius, short))
    if not roomy:  # flatter, to fit more in a column
        tallest = max(sum(extent(line[0], line[2])[1] for line in lines) for lines in short)
        height = min(least, max(20, tallest / 2 + 7))
        least *= 1.1 if height < least else 1
    pitch = 2 * height + spacing
    top = (max(map(len, grid)) - 1) / 2 * pitch + height + 20
    layout, x = _Layout({}, {}, []), 0.0
    for column, units, gap in zip(grid, columns, gaps, strict=True):
        width = max([_radius(needs[unit]) for unit in units], default=20)
        width = least if width <= least else 1.1 * width
        functions = {unit.function for unit in units}
        heading = functions.pop().replace(" → ", "\n→ ") if len(functions) == 1 else ""
        half = max(width, extent(heading, 13)[0] / 2 - 40)
        x += half
        if heading:
            lift = extent(heading, 13)[1] / 2 - 8
            layout.notes.append((complex(x, top + lift), table([cell(text(heading, INK, 13))])))
        for row, unit in enumerate(column):
            centre = complex(x, ((len(column) - 1) / 2 - row) * pitch)
            if isinstance(unit, Unit):
                layout.centres[unit], layout.radii[unit] = centre, complex(width, height)
            else:
                words = [cell(text(unit, MUTED, 12))]
                layout.notes.append((centre, table(words, bgcolor="white", cellpadding=2)))
        x += half + (gap if units else 60)
    return layout


def _narrow(name: str) -> str:
    return "\n".join(line[:6] for line in name.split("\n"))


def _thread(arrow: _Arrow, layout: _Layout, columns: int) -> Array:
    """One of many lines, which all meet a neuron at one point so as not to cut its neighbours."""
    start = layout.centres[arrow.source] + layout.radii[arrow.source].real
    end = layout.centres[arrow.target] - layout.radii[arrow.target].real
    bend = 40j if columns > 1 else 0
    return np.array([start, (2 * start + end) / 3 + bend, (start + 2 * end) / 3 + bend, end])


def _route(arrow: _Arrow, layout: _Layout) -> Array:
    """The straightest curve from rim to rim that passes through no other neuron."""
    a, b = layout.centres[arrow.source], layout.centres[arrow.target]
    between = [unit for unit, c in layout.centres.items() if a.real < c.real < b.real]
    outward = 1j if (a + b).imag >= 0 else -1j
    best, best_room = np.array([]), -1.0
    for bend in (0, *(side * size for size in range(15, 330, 15) for side in (1, -1))):
        first, second = (a + share * (b - a) + bend * outward for share in (1 / 3, 2 / 3))
        start = layout.rim(arrow.source, first)
        end = layout.rim(arrow.target, second)
        if not bend:
            first, second = (start + share * (end - start) for share in (1 / 3, 2 / 3))
        curve = np.array([start, first, second, end])
        if not between:
            return curve
        room = layout.depth(along(curve, np.linspace(0, 1, 60)), between, 8 + 8j).min()
        if room >= 1:
            return curve
        if room > best_room:
            best, best_room = curve, room
    return best


def _label_places(arrows: list[_Arrow], curves: list[Array], layout: _Layout) -> list[Point]:
    """For each arrow, the point on it where its number covers least: no text, then no arrow."""
    t = np.linspace(0, 1, 121)
    paths = np.array([along(curve, t) for curve in curves])
    sizes = [[extent(words, 0.9 * size) for words, _, size, _ in _weight_lines(a)] for a in arrows]
    halves = np.array(
        [complex(max(w for w, _ in s), sum(h for _, h in s)) / 2 + 3 + 3j for s in sizes]
    )

    def overlap(offsets: Array, reach: Array) -> Array:
        return np.asarray((abs(offsets.real) < reach.real) & (abs(offsets.imag) < reach.imag))

    costs = []
    for i, (path, half) in enumerate(zip(paths, halves, strict=True)):
        others = np.delete(paths, i, axis=0)[:, ::2].ravel()
        offsets = path[:, None] - others
        covered = sum(
            cost * overlap(offsets, half + room * (1 + 1j)).sum(axis=1)
            for room, cost in ((1, 3), (7, 0.5), (14, 0.15))
        )
        cramped = layout.depth(path, list(layout.centres), half + 14 + 8j) < 1
        costs.append(covered + 1000 * cramped + 3 * abs(t - 0.5))
    places = np.full(len(arrows), complex(np.inf, 0))
    for i in [*range(len(arrows))] * 3:  # later rounds let the first labels give way
        places[i] = np.inf
        clashes = overlap(paths[i][:, None] - places, halves[i] + halves + 6 + 3j).sum(axis=1)
        places[i] = paths[i][np.argmin(costs[i] + 1000 * clashes)]
    return list(places)


def _caption(columns: list[list[Unit]], drawn: list[Unit], arrows: int, graded: bool) -> list[str]:
    lines = []
    keys = {
        "the shade and large number are its state": any(unit.state is not None for unit in drawn),
        "b is its bias": any(unit.bias is not None for unit in drawn),
    }
    if parts := [words for words, used in keys.items() if used]:
        lines.append(f"In a neuron, {', and '.join(parts)}.")
        lines[-1] += " ∇ marks a gradient." if graded else ""
    units = [unit for column in columns for unit in column]
    if len(drawn) < len(units):
        weights = sum(len(unit.sources) for unit in units)
        lines.append(
            f"{len(units) - len(drawn):,} of {len(units):,} nodes and {weights - arrows:,} of "
            f"{weights:,} weights are hidden. max_nodes= shows more."
        )
    return lines
