"""Rows of plain text, laid out for a terminal, a notebook or a Markdown page."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from ..autodiff.internal import in_ascii, printable


class Layout(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


class Tabular:
    """A result that shows itself as a table, with notes below. As text it is in ASCII."""

    def _layout(self) -> Layout:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, header, rows, notes = self._layout()
        header, *rows = [[in_ascii(x) for x in row] for row in (header, *rows)]
        title, notes = in_ascii(title), [in_ascii(note) for note in notes]
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        table = [header, ["-" * width for width in widths], *rows] if rows else []
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        prose = [textwrap.fill(f"- {note}", 96, subsequent_indent="  ") for note in notes]
        return "\n\n".join(filter(None, [title, "\n".join(lines), "\n".join(prose)]))

    def _repr_html_(self) -> str:
        def tags(name: str, texts: Sequence[str]) -> str:
            start = f'<{name} style="text-align:left">'
            return "".join(f"{start}{html.escape(text)}</{name}>" for text in texts)

        title, header, rows, notes = self._layout()
        body = "".join(f"<tr>{tags('td', row)}</tr>" for row in rows)
        table = f"<table><thead><tr>{tags('th', header)}</tr></thead><tbody>{body}</tbody></table>"
        return f"<div>{tags('p', [title])}{table if rows else ''}<ul>{tags('li', notes)}</ul></div>"

    def markdown(self) -> str:
        """The table alone, as Markdown."""
        _, header, rows, _ = self._layout()
        markup = re.compile(r"[\\|*`<&]|\b_|_\b|(?<=\])\(")
        table = [
            [markup.sub(r"\\\g<0>", " ".join(x.split())) for x in row] for row in (header, *rows)
        ]
        table.insert(1, ["---"] * len(header))
        return printable("\n".join(f"| {' | '.join(row)} |" for row in table), "xmlcharrefreplace")
