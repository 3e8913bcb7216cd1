"""A model as a table: what the architecture view shows, a row for each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..autodiff.internal import Shape, Tensor, TensorLike
from ..nn import Module
from ..nn.inputs import InputsLike
from ..nn.parts import Anatomy, Part, check_depth, dissect
from ..nn.repeats import folded
from ..viz.labels import counted, number, shown
from ..viz.wording import (
    copies_of,
    gaps_of,
    gradient_of,
    kind_of,
    name_of,
    owner_of,
    settings_of,
    shapes_of,
)
from .table import Layout, Tabular


class Row(NamedTuple):
    """One call of a module or a function, or one of the `copies` that are alike."""

    name: str
    kind: str
    level: int
    shapes: list[Shape]
    parameters: int
    copies: int
    gradients: list[float]
    """The norm of the loss's gradient at the output of each copy."""


@dataclass(repr=False)
class Summary(Tabular):
    """What `summary` returns. It prints as a table, and shows as one in a notebook."""

    rows: list[Row]
    parameters: int
    trainable: int
    _table: Layout

    def _layout(self) -> Layout:
        return self._table


def summary(
    model: Module,
    x: InputsLike,
    y: TensorLike | None = None,
    loss: Callable[..., Any] | None = None,
    *,
    depth: int | None = None,
) -> Summary:
    """A table of the model's calls on the batch x, with output shapes and parameter counts.

    Blocks that repeat are listed once. Given a loss, each row has the size of its gradient.
    `depth` is the number of levels of modules to list, which is by default all. Nothing changes.

    The result has `rows`, `parameters`, `trainable` and `markdown()`.
    """
    check_depth(depth)
    anatomy = folded(dissect(model, x, y, loss))
    lister = _Lister(anatomy, depth)
    parts = [*anatomy.inputs, *anatomy.root.children, *anatomy.outputs]
    rows, cells = zip(*lister.rows(parts, "", 0, 1), strict=True)
    header = ["name", "layer", "output", "parameters", "gradient", "notes"]
    columns = [list(column) for column in zip(header, *cells, strict=True)]
    columns[3] = [words.rjust(max(map(len, columns[3]))) if words else "" for words in columns[3]]
    header_, *body = zip(*(x for x in columns if any(x[1:])), strict=True)

    total = sum(p.size for p in anatomy.names)
    trainable = total - sum(p.size for p in anatomy.frozen)
    title = f"{shown(anatomy.root.kind)}: {counted(total, 'parameter')}"
    title += f", {trainable:,} trainable" if trainable != total else ""
    title += "" if anatomy.loss is None else f", loss {number(anatomy.loss)}"
    return Summary(
        list(rows), total, trainable, Layout(title, header_, body, _notes(anatomy, rows))
    )


def _notes(anatomy: Anatomy, rows: tuple[Row, ...]) -> list[str]:
    notes = []
    if any(row.copies > 1 for row in rows):
        notes.append("Under ×N, the figures are those of one copy.")
    if anatomy.loss is not None:
        notes.append("gradient: its norm at the output. a … b: in the first copy and the last.")
    idle = anatomy.unused()
    if unused := [name for p, name in anatomy.names.items() if p in idle]:
        more = f" and {len(unused) - 6:,} more" if len(unused) > 6 else ""
        notes.append(f"Took no part in this run: {', '.join(map(shown, unused[:6]))}{more}.")
    return notes + gaps_of(anatomy)


class _Lister:
    def __init__(self, anatomy: Anatomy, depth: int | None) -> None:
        self.anatomy, self.depth = anatomy, depth
        self.listed: set[Tensor] = set()

    def rows(
        self, parts: list[Part], path: str, indent: int, level: int, repeat: Part | None = None
    ) -> Iterator[tuple[Row, list[str]]]:
        """Each part's row with its cells, and then those of what is inside it."""
        for part in parts:
            if part.copies and len(part.children) == 1:
                yield from self.rows(part.children, path, indent, level, part)
                continue
            is_wanted = level < self.depth if self.depth else part.has_layers
            is_open = bool(part.copies or (part.children and is_wanted))
            yield self._row(part, path, indent, part if part.copies else repeat, is_open)
            if is_open:
                inner = path if part.copies else part.name
                yield from self.rows(part.children, inner, indent + 1, level + (not part.copies))

    def _row(
        self, part: Part, path: str, indent: int, repeat: Part | None, is_open: bool
    ) -> tuple[Row, list[str]]:
        first = part.children if part.copies else [part]
        name = "" if part.copies else name_of(first, self.anatomy, path, repeat)
        weights = frozenset[Tensor]().union(*(x.weights for x in first))
        size, copies = sum(p.size for p in weights), len(repeat.copies) if repeat else 1
        sizes = [x for x in map(self.anatomy.gradient, first[-1].twins) if x is not None]
        row = Row(name, part.kind, indent, [x.shape for x in part.results], size, copies, sizes)

        kind = kind_of(part) + f" ×{copies:,}" * bool(repeat)
        notes = [copies_of(repeat) if repeat else "", settings_of(part)]
        notes += [counted(part.steps, "step")] if part.steps else []
        notes += ["frozen"] if weights and weights <= self.anatomy.frozen else []
        used = set() if is_open else {p for twin in part.twins for p in twin.weights}
        if again := used & self.listed:
            notes.append(f"shares {owner_of(again, self.anatomy)}")
        self.listed |= used
        count, remarks = f"{size:,}" * bool(size), ", ".join(filter(None, notes))
        cells = [name, kind, shapes_of(part), count, gradient_of(sizes), remarks]
        cells = [" ".join(shown(words).split()) for words in cells]
        return row, ["│ " * indent + cells[0], *cells[1:]]
