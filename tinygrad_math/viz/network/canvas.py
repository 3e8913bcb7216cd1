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


def polyline(points: list[Point]) -> str:
    """An edge's `pos`: straight lines with round corners, ending in an arrowhead."""
    corners = points[:1]
    for point in points[1:]:
        if abs(point - corners[-1]) > 0.6:
            turn = len(corners) < 2 or abs(_way(*corners[-2:]) - _way(corners[-1], point)) > 0.1
            corners[len(corners) - (not turn) :] = [point]
    tip = corners[-1] - 1.2 * _way(*corners[-2:])
    corners[-1] = tip - 6.5 * _way(*corners[-2:])
    curve = corners[:1]
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        radius = min(5, abs(corner - before) / 2, abs(after - corner) / 2)
        start, end = corner + radius * _way(corner, before), corner + radius * _way(corner, after)
        curve += [curve[-1], start, start, corner, corner, end]
    curve += [curve[-1], corners[-1], corners[-1]]
    return f"e,{position(tip)} {' '.join(map(position, curve))}"


def _way(start: Point, end: Point) -> Point:
    return (end - start) / (abs(end - start) or 1)
