"""How far to go along a direction of descent, where each look at the loss is costly."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ..autodiff.internal import Array

_TRIALS = 25
_DECREASE, _FLATTENING = 1e-4, 0.9
"""Wolfe's c₁ and c₂."""


class Point(NamedTuple):
    """The weights w + t · direction. Their loss is +∞ if anything there is not finite."""

    t: float
    loss: float
    slope: float  # ∂loss/∂t
    weights: Array
    gradient: Array


Line: TypeAlias = Callable[[float], Point]


def first_finite(line: Line, start: Point, t: float, resolution: float) -> Point:
    """The first point of t, t / 10, t / 100, ... that has a finite loss, or else the start."""
    for _ in range(_TRIALS):
        if (trial := line(t)).loss < math.inf:
            return trial
        if (t := t / 10) <= resolution:
            break
    return start


def strong_wolfe(line: Line, start: Point, t: float, resolution: float) -> Point:
    """A point where the loss has fallen enough and the slope has flattened, or else the best seen.

    It goes further and further from t until a minimum lies between the best point and another, and
    then narrows that bracket, at most until it is `resolution` wide.
    """
    best, beyond, was_at_edge = start, None, False
    for _ in range(_TRIALS):
        trial, previous = line(t), best
        if trial.loss > start.loss + _DECREASE * t * start.slope or trial.loss >= best.loss:
            beyond = trial
        elif abs(trial.slope) <= _FLATTENING * -start.slope:
            return trial
        else:
            onward = 1 if beyond is None else beyond.t - best.t
            best, beyond = trial, best if trial.slope * onward >= 0 else beyond

        if beyond is None:
            t = _cubic_minimum(previous, best, t + (t - previous.t) / 100, 10 * t)
            continue
        left, right = sorted([best.t, beyond.t])
        if right - left <= resolution:
            break
        if beyond.loss == math.inf:  # there is nothing to interpolate
            t = best.t + (beyond.t - best.t) / 10
            continue
        t, margin = _cubic_minimum(best, beyond, left, right), (right - left) / 10
        inside = min(max(t, left + margin), right - margin)
        if was_at_edge or t in (left, right):  # twice at an edge, the bracket would hardly shrink
            t = inside
        was_at_edge = t != inside
    return best


def _cubic_minimum(a: Point, b: Point, left: float, right: float) -> float:
    """Where the cubic with both points' losses and slopes has its minimum, held to [left, right].

    If it has none, the middle of that range.
    """
    width = b.t - a.t
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        root = math.copysign(math.sqrt(bend * bend - a.slope * b.slope), width)
        t = b.t - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return min(max(t, left), right) if math.isfinite(t) else (left + right) / 2
