"""One column of blocks in rows, with square wires between them. Here y grows downwards.

The heaviest path is the spine. Each other path is kept straight too, and set beside those before.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from .boxes import Box, Link
from .canvas import Point

GAP = 15  # between rows
TRACK = 7  # between wires
_APART = 14  # between neighbours in a row

Wire: TypeAlias = tuple[Box, Box | None]
"""What the arrows from one box have in common: their `source` and `within`."""

Spot: TypeAlias = Box | tuple[Wire, int]
"""A block, or the place where a wire passes through a row."""


def wire_of(link: Link) -> Wire:
    return link.source, link.within


@dataclass
class Plan:
    """Boxes and arrows that have been placed, in a block whose top left corner is 0."""

    size: Point
    places: dict[Box, tuple[Point, Point]] = field(default_factory=dict)  # corner and size
    routes: dict[Link, list[Point]] = field(default_factory=dict)
    inward: dict[Link, list[Point]] = field(default_factory=dict)
    """The rest of each arrow that comes down into it. A bare box lets them land anywhere."""
    outward: dict[Box, list[Point]] = field(default_factory=dict)
    """The start of the arrows that leave it downwards."""

    def take(self, other: Plan, corner: Point) -> None:
        """Copy in what is complete in another plan."""
        self.places |= {box: (at + corner, size) for box, (at, size) in other.places.items()}
        self.routes |= {link: [p + corner for p in path] for link, path in other.routes.items()}


def ranks(boxes: list[Box], feeders: Mapping[Box, list[Box]]) -> dict[Box, int]:
    """Each box's row: just above its first reader, or with no reader just below its sources."""
    rank: dict[Box, int] = {}
    for box in boxes:
        rank[box] = max((rank[x] + 1 for x in feeders[box] if x in rank), default=0)
    latest: dict[Box, int] = {}
    for box in reversed(boxes):
        rank[box] = latest.get(box, rank[box])
        for x in feeders[box]:
            latest[x] = min(latest.get(x, rank[box]), rank[box] - 1)
    return rank


class _Hop(NamedTuple):
    """A wire's way from one row to the next."""

    wire: Wire
    start: Spot
    end: Spot


class Column:
    def __init__(
        self, blocks: Mapping[Box, Plan], rank: Mapping[Box, int], leaving: Collection[Box]
    ) -> None:
        self.blocks, self.leaving, self.last = blocks, leaving, max(rank.values()) + 1
        self.row: dict[Spot, int] = dict(rank.items())
        self.hops: list[_Hop] = []
        home: dict[Wire, Box] = {(x, None): box for box in blocks for x in blocks[box].outward}
        readers: dict[Wire, dict[Box, None]] = {(box, None): {} for box in leaving}
        for box, plan in blocks.items():
            for link in plan.inward:
                readers.setdefault(wire_of(link), {})[box] = None
        for wire, boxes in readers.items():
            spot: Spot = home.get(wire, (wire, -1))
            leaves = wire in home and wire[0] in leaving
            end = self.last + 1 if leaves else max(rank[box] for box in boxes)
            for row in range(self.row.setdefault(spot, -1) + 1, end + 1):
                self.hops += [_Hop(wire, spot, box) for box in boxes if rank[box] == row]
                if row < end:
                    self.hops.append(_Hop(wire, spot, (wire, row)))
                    spot = wire, row
                    self.row[spot] = row
        self.hops.sort(key=lambda hop: self.row[hop.start])
        self.x: dict[Spot, float] = {}
        self._place()

    def _width(self, spot: Spot) -> float:
        return self.blocks[spot].size.real if isinstance(spot, Box) else 0

    def _ends(self, hop: _Hop) -> tuple[float, float]:
        """Where it leaves one spot and enters the other, from the left edge of each."""
        start = end = 0.0
        if isinstance(hop.start, Box):
            start = self.blocks[hop.start].outward[hop.wire[0]][-1].real
        if isinstance(hop.end, Box):
            plan = self.blocks[hop.end]
            path = next(path for link, path in plan.inward.items() if wire_of(link) == hop.wire)
            end = path[0].real if path else plan.places[hop.end][1].real / 2
        return start, end

    def _paths(self) -> list[dict[Spot, float]]:
        """All the spots in straight paths, heaviest first. Each has its x within its path."""
        free, paths = dict.fromkeys(self.row), []
        while free:
            own = {s: (9 if s.is_end else 10) if isinstance(s, Box) else 1 for s in free}
            weight, via = dict(own), dict[Spot, _Hop]()
            for hop in self.hops:
                total = weight[hop.start] + own[hop.end] if {*hop[1:]} <= free.keys() else 0
                if total > weight.get(hop.end, 0):
                    weight[hop.end], via[hop.end] = total, hop
            spot = max(free, key=weight.__getitem__)
            path = {spot: 0.0}
            while spot in via:
                start, end = self._ends(via[spot])
                path[via[spot].start], spot = path[spot] + end - start, via[spot].start
            free = {spot: None for spot in free if spot not in path}
            paths.append(path)
        return paths

    def _place(self) -> None:
        spine, *others = self._paths()
        self.x |= spine
        for path in sorted(others, key=len):  # so that long ways go round short ones
            near = [(s, t) for s in path for t in self.x if self.row[s] == self.row[t]]
            barred = [  # the shifts at which it would touch each neighbour
                (self.x[t] - self._width(s) - path[s], self.x[t] + self._width(t) - path[s])
                for s, t in near
            ]
            shifts = [
                max((right + _APART for _, right in barred), default=0),
                min((left - _APART for left, _ in barred), default=0),
                *(x for x in self._straight(path) if all(not a - 6 < x < b + 6 for a, b in barred)),
            ]
            self.x |= min(({s: x + by for s, x in path.items()} for by in shifts), key=self._cost)
        least = min(self.x.values())
        self.x = {spot: x - least for spot, x in self.x.items()}

    def _straight(self, path: dict[Spot, float]) -> Iterator[float]:
        """The shifts that would put a path in line with the frames that it leaves or enters."""
        for hop in self.hops:
            if hop.start in self.x and hop.end in path:
                start, end = self._ends(hop)
                yield self.x[hop.start] + start - end - path[hop.end]
            elif hop.start in path and hop.end in self.x:
                start, end = self._ends(hop)
                yield self.x[hop.end] + end - start - path[hop.start]

    def _cost(self, path: dict[Spot, float]) -> float:
        """Of setting a path there: the crossings that it adds, and a little for length."""
        x, spans = self.x | path, []
        for hop in self.hops:
            if hop.start in x and hop.end in x:
                start, end = self._ends(hop)
                is_new = hop.start in path or hop.end in path
                spans.append((is_new, self.row[hop.start], x[hop.start] + start, x[hop.end] + end))
        return sum(
            math.ceil(abs(a - b) / 60 - 0.01) / 10
            + sum(r == row and (a - c) * (b - d) < 0 for _, r, c, d in spans)
            for is_new, row, a, b in spans
            if is_new
        )

    def _landings(self) -> tuple[dict[_Hop, tuple[float, float]], set[_Hop]]:
        """The x of each hop's ends, and the hops that enter a box from the side."""
        spans, sideways = {}, set()
        arriving: dict[Box, list[_Hop]] = {}
        for hop in self.hops:
            start, end = self._ends(hop)
            spans[hop] = self.x[hop.start] + start, self.x[hop.end] + end
            if isinstance(hop.end, Box) and not hop.end.children:
                arriving.setdefault(hop.end, []).append(hop)
        for box, hops in arriving.items():
            hops.sort(key=lambda hop: spans[hop][0])
            left, width = self.x[box], self.blocks[box].places[box][1].real
            middle = left + width / 2
            for hop, edge in ((hops[0], left), (hops[-1], left + width)):
                x = spans[hop][0]
                is_beside = (x - edge) * (edge - middle) > 0 and abs(x - edge) > 12
                is_plain = width == self._width(box) and not box.repeat
                if len(hops) > 1 and is_beside and is_plain and self._is_clear(hop, x, edge):
                    hops.remove(hop)
                    sideways.add(hop)
                    spans[hop] = x, edge
            main = min(range(len(hops)), key=lambda i: abs(spans[hops[i]][0] - middle))
            step = min(20, (width / 2 - 8) / max(main, len(hops) - 1 - main, 1))
            spans |= {h: (spans[h][0], middle + (i - main) * step) for i, h in enumerate(hops)}
        return spans, sideways

    def _is_clear(self, hop: _Hop, a: float, b: float) -> bool:
        """Whether nothing else lies between these x in the row where the hop ends."""
        return not any(
            x - 4 < max(a, b) and min(a, b) < x + self._width(spot) + 4
            for spot, x in self.x.items()
            if self.row[spot] == self.row[hop.end]
            and spot not in (hop.end, (hop.wire, self.row[spot]))
        )

    def plan(self) -> Plan:
        spans, sideways = self._landings()
        plan, y = Plan(0j), 0.0
        ways: dict[Spot, list[Point]] = {s: [complex(x)] for s, x in self.x.items()}
        entering = {spot[0] for spot, row in self.row.items() if row < 0 and type(spot) is tuple}
        for row in range(self.last + 1):
            hops = [hop for hop in self.hops if self.row[hop.end] == row]
            tracks = _tracks({hop: spans[hop] for hop in hops if hop not in sideways})
            room = GAP if hops and row < self.last else 0
            top, y = y, y + room + TRACK * len(tracks) + (3 if tracks else 0)
            boxes = [box for box in self.blocks if self.row[box] == row]
            for box in boxes:
                plan.take(self.blocks[box], complex(self.x[box], y))
            for hop in hops:
                way, (start, end) = ways[hop.start], spans[hop]
                if isinstance(hop.start, Box):
                    corner = plan.places[hop.start][0]
                    way = [p + corner for p in self.blocks[hop.start].outward[hop.wire[0]]]
                if hop in sideways:
                    level = y + 13
                else:
                    level = top + TRACK * (tracks.index(hop.wire) + 1) if hop.wire in tracks else y
                way = [*way, complex(start, level), complex(end, level)]
                ways[hop.end] = way = way if hop in sideways else [*way, complex(end, y)]
                if isinstance(hop.end, Box):
                    into = plan.inward if hop.wire in entering else plan.routes
                    for link, rest in self.blocks[hop.end].inward.items():
                        if wire_of(link) == hop.wire:
                            into[link] = way + [p + plan.places[hop.end][0] for p in rest]
            y += max((self.blocks[box].size.imag for box in boxes), default=0)
        plan.outward = {box: ways[(box, None), self.last] for box in self.leaving}
        plan.size = complex(max(x + self._width(spot) for spot, x in self.x.items()), y)
        return plan


def _tracks(spans: Mapping[_Hop, tuple[float, float]]) -> list[Wire]:
    """The wires that go across between two rows, from the highest to the lowest."""
    bent = [(hop.wire, a, b) for hop, (a, b) in spans.items() if abs(a - b) > 0.5]
    bent.sort(key=lambda span: -span[1] if span[2] > span[1] else span[1])
    order = list(dict.fromkeys(wire for wire, _, _ in bent))
    for (above, start, _), (below, _, end) in itertools.permutations(bent, 2):
        if abs(start - end) < 3 and order.index(above) > order.index(below):  # or they would merge
            order.remove(above)
            order.insert(order.index(below), above)
    return order
