"""What each box of the architecture view says."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...autodiff.internal import Tensor
from ...nn.parts import Anatomy, Part
from ..labels import ALARMS, bar, cell, counted, extent, table, text
from ..style import BLUE, GRADIENT, INK, MUTED, SHARED, VERMILION, tint
from ..wording import copies_of, gradient_of, kind_of, name_of, owner_of, settings_of, shapes_of
from .boxes import Box, Copies, Link
from .canvas import Point

_ROW = 16
_BAR = 40
_MARGIN = 8
_LONGEST = 30  # letters in a name


class Words(NamedTuple):
    words: str = ""
    colour: str = INK
    bold: bool = False

    @property
    def width(self) -> float:
        usual = extent(self.words, 12)[0] * (1.04 if self.bold else 0.94)
        return usual + 4 * sum(map(self.words.count, "×→…"))

    @property
    def markup(self) -> str:
        return text(self.words, self.colour, 12, self.bold) if self.words else ""


class Row(NamedTuple):
    left: Words
    right: Words = Words()
    share: float | None = None  # of a bar, in place of the words on the right
    fill: str | None = None


@dataclass
class Card:
    rows: list[Row]

    @property
    def size(self) -> Point:
        widths = (
            left.width + (_BAR + 6 if share is not None else right.width and right.width + 12)
            for left, right, share, _ in self.rows
        )
        return complex(2 * math.ceil(max(widths) / 2 + _MARGIN), _ROW * len(self.rows) + 6)

    def label(self, width: float) -> str:
        rows = []
        for left, right, share, fill in self.rows:
            after = right.markup if share is None else bar(share, _BAR, tint(VERMILION, 0.8))
            room = _BAR if share is not None else math.ceil(right.width)
            sides = [(left.markup, "left", width - 2 * _MARGIN - room), (after, "right", room)]
            cells = "".join(cell(x, align=side, width=int(w), height=_ROW) for x, side, w in sides)
            rows.append(cell(table([cells], **({"bgcolor": fill} if fill else {}))))
        return f"<{table(rows)}>"


class Cards:
    """Writes the cards of one diagram."""

    def __init__(
        self,
        anatomy: Anatomy,
        root: Box,
        links: Mapping[Link, Copies],
        scale: Callable[[float], float],
    ) -> None:
        self.anatomy, self.scale = anatomy, scale
        self.users: dict[Tensor, set[Box]] = {}
        for box in root.leaves():
            for twin in (twin for part in box.parts for twin in part.twins):
                for p in twin.weights:
                    self.users.setdefault(p, set()).add(box)
        self.notes: dict[Box, list[str]] = {}
        for link, copies in links.items():
            for (way, repeat), some in copies.items():
                if reach(way, repeat, some) == "some":
                    which = ", ".join(str(k + 1) for k in sorted(some))
                    box, verb = (link.target, "reads") if way == "from" else (link.source, "feeds")
                    note = f"{verb} copy {which} of {len(repeat.copies)}"
                    self.notes.setdefault(box, []).append(note)
        self.of: dict[Box, Card] = {}
        self._write(root, "")

    def _write(self, frame: Box, path: str) -> None:
        for box in frame.children:
            rows = self._hidden(box, path) if box.hides else self._rows(box, path)
            notes = dict.fromkeys(self.notes.get(box, ()))
            rows += [Row(Words(_cut(note), BLUE)) for note in notes]
            if not box.children:
                rows += self._sharing(box) + self._gradient(box)
            self.of[box] = Card(rows)
            self._write(box, box.parts[0].name if box.parts[0].module is not None else path)

    def _rows(self, box: Box, path: str) -> list[Row]:
        head, times = box.parts[0], f" ×{len(box.repeat.copies):,}" if box.repeat else ""
        how = [Row(Words(copies_of(box.repeat), BLUE))] if box.repeat else []
        if head.copies:
            return [Row(Words(times.strip(), bold=True), how[0].left)]
        if box.repeat and box.repeat.chained and not box.repeat.shared:
            how = []  # as ×N is read anyway
        own = list(itertools.takewhile(lambda part: part.module is None, box.parts)) or [head]
        weights = frozenset[Tensor]().union(*(part.weights for part in own))
        name = Words(_cut(name_of(own, self.anatomy, path, box.repeat)), MUTED)
        *title, last = _lines(own)
        rows = [Row(Words(line, bold=True)) for line in title]
        shape = Words(_cut(shapes_of(own[-1], "×")))
        if weights or name.words:
            count = self._count(weights, bool(box.repeat and not box.repeat.shared))
            rows += [Row(Words(last + times, bold=True), name), Row(shape, Words(count, MUTED))]
        else:
            rows.append(Row(Words(last + times, bold=True), shape))
        steps = counted(head.steps, "step") if head.steps else ""
        if steps or settings_of(head):
            rows.append(Row(Words(settings_of(head), MUTED), Words(steps, BLUE)))
        if tail := box.parts[len(own) :]:
            after = _cut(shapes_of(tail[-1], "×"))
            *lines, last = _lines(tail, "→ ")
            rows += [Row(Words(line)) for line in lines]
            rows.append(Row(Words(last), Words("" if after == shape.words else after)))
        return rows + how

    def _hidden(self, box: Box, path: str) -> list[Row]:
        calls = sum(len(part.copies) * len(part.children) or 1 for part in box.parts)
        weights = frozenset[Tensor]().union(*(part.weights for part in box.parts))
        shape = _cut(shapes_of(box.parts[-1], "×"))
        return [
            Row(Words(f"{calls:,} more calls", bold=True)),
            Row(Words(shape), Words(self._count(weights, False), MUTED)),
        ]

    def _count(self, weights: Collection[Tensor], each: bool) -> str:
        n = sum(p.size for p in weights)
        unit, letter = (1e9, "B") if n >= 999.5e6 else (1e6, "M") if n >= 999.5e3 else (1e3, "K")
        figure = f"{n:,}" if n < 10_000 else f"{n / unit:.3g}{letter}"
        noun = "frozen" if self.anatomy.frozen.issuperset(weights) else "param" + "s" * (n != 1)
        return f"{figure} {noun}{' each' * each}" if n else ""

    def _sharing(self, box: Box) -> list[Row]:
        """A note if other boxes use its weights, or if its copies have some in common."""
        twins = [twin for part in box.parts for twin in part.twins]
        shared = {p for twin in twins for p in twin.weights if len(self.users[p]) > 1}
        for part in box.parts:
            stacks = [repeat for repeat, _ in part.place if not repeat.shared]
            later = (x for x in part.twins if any(k and r in stacks for r, k in x.place))
            shared.update(*(part.weights & twin.weights for twin in later))
        words = f"shares {_cut(owner_of(shared, self.anatomy))}"
        return [Row(Words(words, SHARED))] if shared else []

    def _gradient(self, box: Box) -> list[Row]:
        """Its size at the box's output: in the first copy and the last, if there are several."""
        if self.anatomy.loss is None:
            return []
        sizes = [x for x in map(self.anatomy.gradient, box.parts[-1].twins) if x is not None]
        rows = [] if box.is_end else [Row(Words("no gradient", GRADIENT))]
        if sizes:
            words = Words(f"grad {gradient_of(sizes)}", GRADIENT)
            rows = [Row(words, share=self.scale(min(sizes)))]
        marks = self.anatomy.diagnosis.marks if self.anatomy.diagnosis else {}
        found = {marks.get(id(p)) for part in box.parts for x in part.twins for p in x.weights}
        alarms: list[str] = [x for x in ALARMS if x in found]
        alarms += [] if all(map(math.isfinite, sizes)) else ["not finite"]
        return rows + [Row(Words(x, bold=True), fill=ALARMS[x]) for x in alarms]


def reach(way: str, repeat: Part, some: set[int]) -> str:
    """Whether an arrow holds for the copy at that "end" of a chain, for "each", or for "some"."""
    count = len(repeat.copies)
    if repeat.chained and some == {count - 1 if way == "from" else 0}:
        return "end"
    return "each" if len(some) == count else "some"


def _lines(parts: list[Part], start: str = "") -> list[str]:
    """What the parts are, in a few short lines."""
    words = [_cut(kind) for kind, _ in itertools.groupby(map(kind_of, parts))]
    if len(words) > 5:
        words[3:-1] = [f"{len(words) - 4} more"]
    joined = ", ".join(word.replace(" ", "\xa0") for word in words)
    lines = textwrap.wrap(start.replace(" ", "\xa0") + joined, 24, break_long_words=False)
    return [line.replace("\xa0", " ") for line in lines] or [""]


def _cut(words: str) -> str:
    words = " ".join(words.split())
    return words if len(words) <= _LONGEST else f"{words[:14]}…{words[15 - _LONGEST :]}"
