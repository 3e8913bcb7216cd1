"""Which boxes and arrows stand for a model's parts, given the parts that are open."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...nn.parts import Anatomy, Part

_JOINS = ("add", "concatenate", "stack")


@dataclass(eq=False, repr=False)
class Box:
    """A frame, if it has children. Else a part, and the light steps that follow from it alone."""

    parts: list[Part]
    children: list[Box] = field(default_factory=list)
    repeat: Part | None = None
    hides: bool = False
    """Whether it stands for the middle of a row that is too long."""
    goes_round: bool = False
    """Whether it has no children, and runs again and again on its own result."""

    def all(self) -> Iterator[Box]:
        yield self
        for child in self.children:
            yield from child.all()

    def leaves(self) -> list[Box]:
        return [box for box in self.all() if not box.children]

    @property
    def is_end(self) -> bool:
        return self.parts[0].is_end


class Link(NamedTuple):
    """An arrow. One that goes from each copy to the next is `within` their repeat."""

    source: Box
    target: Box
    within: Box | None = None


Copies = dict[tuple[str, Part], set[int]]
"""For each repeat that an arrow comes "from" or goes "to", the copies that it holds for."""


def diagram(
    anatomy: Anatomy, opened: Collection[Part], most: int | None
) -> tuple[Box, dict[Link, Copies]]:
    """The boxes, with at most so many in a frame, and the arrows between the innermost."""
    root = _box(anatomy.root, {anatomy.root, *opened}, most)
    starts, ends = ([Box([part]) for part in row] for row in (anatomy.inputs, anatomy.outputs))
    root.children = [*starts, *root.children, *ends]
    fuser = _Fuser(_links(root))
    for box in reversed(list(root.all())):
        box.children = fuser.fused(box.children)
        if box.repeat and len(box.children) == 1:
            box.parts, box.children = box.children[0].parts, box.children[0].children
    links = _links(root)
    looped = {
        a for a, b, within in links if a is b and within and within.repeat and within.repeat.shared
    }
    for box in root.leaves():
        box.goes_round = box in looped or bool(box.parts[0].steps and not box.hides)
    return root, links


def _box(part: Part, opened: Collection[Part], most: int | None) -> Box:
    if not (part.copies or part in opened):
        return Box([part])
    children = [_box(child, opened, most) for child in part.children]
    if most and len(children) > most:
        middle = slice(most // 2, len(children) - (most - 1) // 2)
        children[middle] = [Box(part.children[middle], hides=True)]
    return Box([part], children, part if part.copies else None)


def _links(root: Box) -> dict[Link, Copies]:
    calls = [(box, twin) for box in root.leaves() for part in box.parts for twin in part.twins]
    maker = {node: (box, call) for box, call in calls for node in call.nodes}
    repeats = {twin: box for box in root.all() if box.repeat for twin in box.repeat.twins}
    links: dict[Link, Copies] = {}
    for target, reader in calls:
        for source, call in dict.fromkeys(maker[x] for x in reader.reads if x in maker):
            before, after = dict(call.place), dict(reader.place)
            within = next(
                (repeats[r] for r in before if after.get(r, before[r]) != before[r]), None
            )
            if source is target and not within:
                continue
            copies = links.setdefault(Link(source, target, within), {})
            for way, own, other in (("from", before, after), ("to", after, before)):
                for repeat in (r for r in own if r not in other):
                    copies.setdefault((way, repeats[repeat].repeat or repeat), set()).add(
                        own[repeat]
                    )
    return links


class _Fuser:
    """Puts steps in one box where that hides no branch between layers."""

    def __init__(self, links: Collection[Link]) -> None:
        self.sources: dict[Box, set[Box]] = defaultdict(set)
        self.readers: dict[Box, set[Box]] = defaultdict(set)
        for source, target, within in links:
            self.sources[target].add(within or source)
            self.readers[source].add(within or target)

    def fused(self, boxes: list[Box]) -> list[Box]:
        kept: dict[Box, int] = {}
        for i, box in enumerate(boxes):
            kept[box] = i
            if not _is_plain(box):
                continue
            while feeders := [x for x in self._feeders(box, kept) if self._prepares(x, box)]:
                last = max(feeders, key=kept.__getitem__)
                box.parts = last.parts + box.parts
                self._merge(kept, last, box)
            for feeder in self._feeders(box, kept) if len(self.sources[box]) == 1 else ():
                if _trails(box, feeder):
                    feeder.parts = feeder.parts + box.parts
                    self._merge(kept, box, feeder)
        return list(kept)

    def _feeders(self, box: Box, among: Collection[Box]) -> list[Box]:
        """The boxes beside it that feed it and nothing else."""
        sources = self.sources[box]
        return [x for x in sources if x in among and _is_plain(x) and self.readers[x] == {box}]

    def _prepares(self, feeder: Box, box: Box) -> bool:
        """Whether it is a piece of the box's formula, as are W.T in x @ W.T and σ(x) in x σ(x)."""
        if not (_is_formula(feeder) and _is_formula(box)):
            return False
        has_weights, sources = any(x.weights for x in feeder.parts), self.sources[feeder]
        if not sources:
            return has_weights
        return not has_weights and sources <= self.sources[box] and box.parts[0].kind not in _JOINS

    def _merge(self, kept: dict[Box, int], gone: Box, box: Box) -> None:
        del kept[gone]
        for ends, backwards in ((self.sources, self.readers), (self.readers, self.sources)):
            for other in ends[gone] - {box}:
                backwards[other] = backwards[other] - {gone} | {box}
            ends[box] = (ends[box] | ends[gone]) - {box, gone}


def _is_plain(box: Box) -> bool:
    return not (box.children or box.repeat or box.hides or box.is_end or box.parts[0].steps)


def _is_formula(box: Box) -> bool:
    return all(part.module is None for part in box.parts)


def _trails(box: Box, feeder: Box) -> bool:
    """Whether it is light: a function, an activation or a dropout, or a bias after a product."""
    if _is_formula(box):
        weights = [p for part in box.parts for p in part.weights]
        return not weights or (_is_formula(feeder) and all(p.ndim < 2 for p in weights))
    part = box.parts[0]
    shapes = [x.shape for x in part.results]
    keeps_shape = shapes == [x.shape for x in feeder.parts[-1].results]
    reshapes = all(node.op and node.op.name == "reshape" for node in part.nodes)
    return not (part.weights or part.has_layers) and (keeps_shape or reshapes)
