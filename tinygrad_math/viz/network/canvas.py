"""Pictures whose layout is ours: Graphviz only paints what is placed here. Units are points."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from ...autodiff.internal import Array
from ..labels import caption
from ..render import Picture, blank

Point: TypeAlias = complex
"""x + iy, with y upwards."""


def canvas(lines: Iterable[str]) -> Picture:
    """An empty picture with a caption, which keeps the positions that it is given."""
    return blank(layout="nop2", outputorder="edgesfirst", label=caption(lines))


def position(point: Point) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def along(curve: Array, t: Array) -> Array:
    """The points at the parameters t of a cubic Bézier curve, given by its four control points."""
    a, b, c, d = curve
    s = 1 - t
    return np.asarray(s**3 * a + 3 * s * s * t * b + 3 * s * t * t * c + t**3 * d)


def spline(curve: Array, head: float, pen: float = 1) -> str:
    """An edge's `pos`: the curve, ending in an arrowhead of this length if that is not 0."""
    *start, tip = curve
    way = (tip - start[-1]) / abs(tip - start[-1])
    tip -= 1.2 * pen * way if head else 0  # the head's outline reaches beyond its tip
    end = tip - head * way
    points = " ".join(map(position, [*start, end]))
    return f"e,{position(tip)} {points}" if head else points
