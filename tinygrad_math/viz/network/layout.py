"""Placing nested boxes so that the data flows down, in columns that fit a given height.

Each frame is planned by itself, from the inside out. To the plan around it, it is one block with
wires that enter at the top and leave at the bottom. Here y grows downwards.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .boxes import Box, Link
from .canvas import Point
from .column import GAP, TRACK, Column, Plan, Wire, ranks, wire_of

PAD = 9
LOOP = 20  # the room beside a box for its back edge
_GUTTER = 22
_LONGEST = 40  # blocks in a column


@dataclass
class Planner:
    """Knows the size of each box, or of each frame's heading, and the arrows to route."""

    sizes: Mapping[Box, Point]
    links: Iterable[Link]
    into: dict[Box, list[Link]] = field(default_factory=dict)
    out_of: dict[Box, list[Link]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for link in self.links:
            self.into.setdefault(link.target, []).append(link)
            self.out_of.setdefault(link.source, []).append(link)

    def level(self, boxes: list[Box], height: float) -> Plan:
        """The boxes, in as few columns of that height as will hold them."""
        blocks = {box: self._block(box, height) for box in boxes}
        home = {leaf: box for box in boxes for leaf in box.leaves()}
        feeders = {
            box: [home[x.source] for x in plan.inward if not x.within and x.source in home]
            for box, plan in blocks.items()
        }
        columns = []
        for run in _cut(_ordered(boxes, feeders), feeders, blocks, height):
            layers = [box for box in run if not (box.children or box.is_end)]
            width = max((self.sizes[box].real for box in layers), default=0)
            blocks |= {box: self._leaf(box, width) for box in layers}
            plans = {box: blocks[box] for box in run}
            columns.append(Column(plans, ranks(run, feeders), self._leaving(run)).plan())
        return _joined(columns, self._leaving(boxes)) if len(columns) > 1 else columns[0]

    def _leaving(self, boxes: list[Box]) -> list[Box]:
        """The boxes within these that something outside them reads."""
        inside = dict.fromkeys(x for box in boxes for x in box.all())
        links = (link for box in inside for link in self.out_of.get(box, ()))
        return list(dict.fromkeys(x.source for x in links if (x.within or x.target) not in inside))

    def _block(self, box: Box, height: float) -> Plan:
        return self._frame(box, height) if box.children else self._leaf(box, 0)

    def _leaf(self, box: Box, width: float) -> Plan:
        size = complex(max(width, self.sizes[box].real), self.sizes[box].imag)
        plan = Plan(size + LOOP * box.goes_round, {box: (0j, size)})
        plan.inward = {link: [] for link in self.into.get(box, ())}
        plan.outward = {box: [complex(size.real / 2, size.imag)]}
        return plan

    def _frame(self, box: Box, height: float) -> Plan:
        heading = self.sizes[box]
        inner = self.level(box.children, height - heading.imag - 2 * PAD)
        back = [link for link in inner.inward if link.within is box]
        lanes = {wire: TRACK * i for i, wire in enumerate(dict.fromkeys(map(wire_of, back)), 1)}
        room = TRACK * (len(lanes) + 1) if lanes else 0
        width = max(heading.real, inner.size.real + room + 2 * PAD)
        top = heading.imag + room + (0 if inner.inward else PAD)
        corner = complex((width - inner.size.real - room) / 2, top)
        size = complex(width, top + inner.size.imag + room + PAD)
        plan = Plan(size, {box: (0j, size)})
        plan.take(inner, corner)
        plan.inward = {link: moved(path, corner) for link, path in inner.inward.items()}
        outward = {source: moved(path, corner) for source, path in inner.outward.items()}
        plan.outward = {source: outward[source] for source in self._leaving([box])}
        for link in back:
            start, end, lane = outward[link.source], plan.inward.pop(link), lanes[wire_of(link)]
            far = corner + inner.size + complex(lane + TRACK / 2, lane)
            round_ = [(start[-1].real, far.imag), (far.real, far.imag), (far.real, top - lane)]
            turns = [complex(*point) for point in [*round_, (end[0].real, top - lane)]]
            plan.routes[link] = start + turns + end
        return plan


def moved(path: list[Point], by: Point) -> list[Point]:
    return [point + by for point in path]


def _ordered(boxes: list[Box], feeders: Mapping[Box, list[Box]]) -> list[Box]:
    """As they ran, but with each input just before its first reader."""
    read = {x for box in boxes for x in feeders[box]}
    order: dict[Box, None] = {}
    for box in boxes:
        if not (box.is_end and box in read):
            order |= dict.fromkeys([*feeders[box], box])
    return list(order)


def _cut(
    boxes: list[Box], feeders: Mapping[Box, list[Box]], blocks: Mapping[Box, Plan], height: float
) -> list[list[Box]]:
    """Columns that are few, even, and joined by few wires."""
    last_read = {x: i for i, box in enumerate(boxes) for x in feeders[box]}
    best: list[tuple[float, int]] = [(0, 0)]  # the cost up to each box, and where its column starts
    for end in range(1, len(boxes) + 1):
        wires = sum(last_read.get(box, 0) >= end for box in boxes[:end])
        options = []
        for start in reversed(range(max(0, end - _LONGEST), end)):
            rows: dict[int, list[Point]] = {}
            for box, rank in ranks(boxes[start:end], feeders).items():
                size = blocks[box].size  # an input or output is never sent to a column of its own
                rows.setdefault(rank, []).append(size.real if box.is_end else size + GAP * 1j)
            heights = [h for row in rows.values() if (h := max(x.imag for x in row))]
            tall = sum(heights) - GAP
            if tall > height and len(heights) > 1:
                break
            wide = max(sum(x.real for x in row) for row in rows.values())
            options.append((best[start][0] + wide + 70 * wires + 40 * (tall / height) ** 2, start))
        best.append(min(options))
    cuts = [len(boxes)]
    while cuts[0]:
        cuts.insert(0, best[cuts[0]][1])
    return [boxes[a:b] for a, b in itertools.pairwise(cuts)]


def _joined(columns: list[Plan], leaving: list[Box]) -> Plan:
    """The columns side by side. A wire to a later one goes up the gutter and along the top."""
    ports: dict[Wire, list[float]] = {}  # the x of each place where a wire enters a column
    risers: dict[Wire, tuple[float, float]] = {}  # where it goes up, and from how far below
    lefts = [0.0]
    for i, column in enumerate(columns):
        for link, path in column.inward.items():
            ports.setdefault(wire_of(link), []).append(lefts[i] + path[0].real)
        wanted = {wire_of(link) for later in columns[i + 1 :] for link in later.inward}
        onward = [box for box in column.outward if (box, None) in wanted]
        onward.sort(key=lambda box: -column.outward[box][-1].real)
        right = lefts[i] + column.size.real + _GUTTER / 2
        risers |= {(box, None): (right + TRACK * k, TRACK * k + 10) for k, box in enumerate(onward)}
        lefts.append(right + TRACK * len(onward) + _GUTTER / 2 - TRACK)
    starts = {wire: risers[wire][0] if wire in risers else min(xs) for wire, xs in ports.items()}
    tracks: dict[Wire, int] = {}
    for wire in sorted(ports, key=lambda wire: max(ports[wire]) - starts[wire]):
        span = starts[wire], max(ports[wire])
        taken = {k for w, k in tracks.items() if starts[w] <= span[1] and span[0] <= max(ports[w])}
        tracks[wire] = min(set(range(len(taken) + 1)) - taken) if span[0] < span[1] else -1
    top = TRACK * (max(tracks.values(), default=0) + 1)

    plan, trunks = Plan(complex(lefts[-2] + columns[-1].size.real)), dict[Wire, list[Point]]()
    for left, column in zip(lefts, columns, strict=False):
        corner = complex(left, top)
        plan.take(column, corner)
        bottom = top + column.size.imag
        for link, path in column.inward.items():
            wire = wire_of(link)
            level = top - TRACK * tracks[wire] - 2
            across = [complex(starts[wire], level), complex(left + path[0].real, level)]
            into = plan.routes if wire in trunks else plan.inward
            into[link] = trunks.get(wire, []) + across + moved(path, corner)
        lowest = bottom
        for box, path in column.outward.items():
            path = moved(path, corner)
            if box in leaving:
                plan.outward[box] = path
            if (box, None) in risers:
                x, below = risers[box, None]
                y, lowest = bottom + below, max(lowest, bottom + below)
                trunks[box, None] = [*path, complex(path[-1].real, y), complex(x, y)]
        plan.size = complex(plan.size.real, max(plan.size.imag, math.ceil(lowest)))
    return plan
