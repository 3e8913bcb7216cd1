"""Graphviz's HTML-like labels. All text enters them through `text`, so that a name stays text."""

from __future__ import annotations

import html
import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from ..autodiff.internal import Shape
from .style import INK, LINE, MUTED, ORANGE, PURPLE, VERMILION, tint

LONGEST = 120

ALARMS = {
    "vanishing": tint(PURPLE, 0.5),
    "exploding": tint(ORANGE, 0.7),
    "not finite": tint(VERMILION, 0.62),
}


def shown(name: object) -> str:
    """A name as it appears: cut short if huge, and with characters that XML bans spelled out."""
    typed = str(name)
    typed = typed if len(typed) <= LONGEST else typed[: LONGEST - 1] + "…"
    return "".join(
        ascii(c)[1:-1]
        if c != "\n" and (unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff")
        else c
        for c in typed
    )


def text(words: object, colour: str = INK, size: float = 12, bold: bool = False) -> str:
    """Markup that displays the words."""
    return markup(shown(words), colour, size, bold)


def markup(words: str, colour: str = INK, size: float = 12, bold: bool = False) -> str:
    """`text`, for words that have been through `shown` or are our own."""
    lines = [html.escape(line).replace("\\", "\\\\") or " " for line in words.split("\n")]
    body = "<BR/>".join(f"<B>{line}</B>" if bold else line for line in lines)
    return f'<FONT COLOR="{colour}" POINT-SIZE="{size:g}">{body}</FONT>'


def cell(content: str = "", **attributes: object) -> str:
    return f"<TD{_attributes(attributes)}>{content}</TD>"


def table(rows: Iterable[str], **attributes: object) -> str:
    """A table with no lines or gaps but those asked for. A row is a string of cells."""
    settings = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0} | attributes
    return f"<TABLE{_attributes(settings)}>{''.join(f'<TR>{row}</TR>' for row in rows)}</TABLE>"


def _attributes(attributes: dict[str, object]) -> str:
    return "".join(f' {key.upper()}="{value}"' for key, value in attributes.items())


def bar(share: float, width: int, colour: str) -> str:
    """A bar that is filled to that share."""
    filled = math.ceil(width * share)
    parts = [(filled, colour), (width - filled, tint(LINE, 0.2))]
    pieces = "".join(cell(width=w, height=9, bgcolor=c, fixedsize="true") for w, c in parts if w)
    return table([pieces], width=width, height=9, fixedsize="true")


def log_scale(sizes: Sequence[float | None]) -> Callable[[float], float]:
    """The length of a gradient's bar. The scale spans at least four powers of ten."""
    powers = [math.log10(size) for size in sizes if size and math.isfinite(size)] or [0]
    top = max(powers)
    span = max(4, 1.05 * (top - min(powers)))
    return lambda size: 1 + (math.log10(size) - top) / span if 0 < size < math.inf else size != 0


def caption(lines: Iterable[str]) -> str:
    """The label under a picture, which says how to read it and what it hides."""
    rows = [cell(markup(line, MUTED, 11)) for line in lines]
    return f"<{table([cell(height=10), *rows], cellpadding=1)}>"


def extent(words: str, size: float) -> tuple[float, float]:
    """A width and a height, in points, that the words fit into in any common sans-serif font."""
    lines = shown(words).split("\n")
    ems = (
        sum(1.05 if unicodedata.east_asian_width(c) in "WF" or c in "mwMW" else 0.66 for c in line)
        for line in lines
    )
    return size * max(ems), 1.25 * size * len(lines)


def number(value: float) -> str:
    """Three significant digits, or a whole number in full, with a true minus sign."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    digits = f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"
    return digits.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−")


def dimensions(shape: Shape) -> str:
    return " × ".join(map(str, shape)) or "scalar"


def counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
