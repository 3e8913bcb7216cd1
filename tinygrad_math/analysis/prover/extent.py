"""The properties that concern sizes: of a function's values, its slope, and its distance from z."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container
from typing import NamedTuple

from ..findings import Finding, number, stretch
from .algebra import derivative
from .budget import remembered
from .expressions import Expr, Z, bounds, exact
from .intervals import INF, Point, floor
from .pieces import Knot, Pieces
from .search import ANY, NEGATIVE, NIL, POSITIVE, Peak, signs_of, supremum, zones
from .shape import continuous, is_narrow, outward, proved, unknown
from .tails import Value


def _highest(peaks: list[Peak]) -> Peak:
    best = max(peaks, key=lambda peak: (peak.low, -abs(peak.at)))
    return best._replace(high=max(peak.high for peak in peaks))


def _near(z: float) -> str:
    return f"{'at or near' if abs(z) < INF else 'towards'} {number(z, 4)}"


@remembered
def _steepest(p: Pieces) -> Peak:
    """Bounds on the least Lipschitz constant."""
    for knot in p.knots:
        if knot.defined and knot.continuous is False:
            return Peak(INF, INF, floor(knot.low))
    peaks = [Peak(0.0, 0.0 if p.continuous else INF, p.domain[0])]
    for span, sign in itertools.product(p.spans, (1, -1)):
        peaks.append(supremum(sign * derivative(span.form), span.low, span.high))
    for knot in p.knots:
        if knot.low < knot.high:
            peaks.append(Peak(0.0, max(-knot.slope.low, knot.slope.high), floor(knot.low)))
    return _highest(peaks)


def lipschitz(p: Pieces) -> Finding:
    low, high, at = _steepest(p)
    if low == INF:
        reason = continuous(p).reason or f"its slope has no bound {_near(at)}"
        return proved(p, (INF, INF), [at], reason)
    value = outward(low, high)
    return proved(p, value) if is_narrow(low, high) else unknown(p, value)


def contraction(p: Pieces) -> Finding:
    low, high, at = _steepest(p)
    if low >= 1:
        reason = lipschitz(p).reason if low == INF else f"|φ′| comes to {number(low)} {_near(at)}"
        return proved(p, False, [at], reason)
    return proved(p, True) if high < 1 else unknown(p)


@remembered
def _extreme(p: Pieces, sign: int) -> Peak:
    """Bounds on the supremum of sign · φ."""
    peaks = [Peak(-INF, -INF, 0.0)]
    peaks += [supremum(sign * span.form, span.low, span.high) for span in p.spans]
    for knot in p.knots:
        if knot.defined is not False:
            low, high = sorted(sign * x for x in knot.value[:2])
            peaks.append(Peak(low, high, floor(knot.low)))
    return _highest(peaks)


def value_range(p: Pieces) -> Finding:
    bottom, top = _extreme(p, -1), _extreme(p, 1)
    if top.high == -INF:  # it has no values
        return unknown(p, (-INF, INF))
    value = outward(-bottom.high, top.high)
    return proved(p, value) if is_narrow(*bottom[:2]) and is_narrow(*top[:2]) else unknown(p, value)


def bounded(p: Pieces) -> Finding:
    peaks = _extreme(p, 1), _extreme(p, -1)
    for peak in peaks:
        if peak.low == INF:
            return proved(p, False, [peak.at], f"|φ| grows without bound {_near(peak.at)}")
    if p.defined and all(peak.high < INF for peak in peaks):
        return proved(p, True)
    compact = all(map(math.isfinite, p.domain))
    return proved(p, True) if p.continuous and compact else unknown(p)


class _Place(NamedTuple):
    """A zone or a knot, with the signs that some quantity may have there."""

    low: Point
    high: Point
    signs: int
    continuous: bool = True


def _places(p: Pieces, on_span: Callable[[Expr], Expr], at: Callable[[Knot], int]) -> list[_Place]:
    """The whole domain from left to right. An open zone comes after the point at its start."""
    ranked = [((k.low, 0), _Place(k.low, k.high, at(k), bool(k.continuous))) for k in p.knots]
    ranked += [((low, 1), _Place(low, high, NEGATIVE, False)) for low, high in p.holes]
    for span in p.spans:
        found = zones(on_span(span.form), span.low, span.high)
        ranked += [((zone.low, int(zone.low < zone.high)), _Place(*zone)) for zone in found]
    return [place for _, place in sorted(ranked)]


def _where(p: Pieces, places: list[_Place], wanted: Container[int]) -> Finding:
    """The stretches where the sign is a wanted one, which 0 always is. They are settled if each is
    known to hold such a point, and all that is in doubt is narrow."""

    def may(place: _Place) -> bool:
        return any(place.signs & sign and sign in wanted for sign in (NEGATIVE, NIL, POSITIVE))

    def must(place: _Place) -> bool:
        return all(sign in wanted for sign in (NEGATIVE, NIL, POSITIVE) if place.signs & sign)

    found, settled = [], True
    for possible, group in itertools.groupby(range(len(places)), lambda i: may(places[i])):
        run = list(group)
        if possible:
            inner, around = places[run[0] : run[-1] + 1], places[max(run[0] - 1, 0) : run[-1] + 2]
            crosses = {around[0].signs, around[-1].signs} == {NEGATIVE, POSITIVE}
            settled &= any(map(must, inner)) or (crosses and all(x.continuous for x in around))
            for sure, same in itertools.groupby(inner, must):
                doubt = list(same)
                settled &= sure or is_narrow(doubt[0].low, doubt[-1].high)
            found.append(outward(inner[0].low, inner[-1].high))
    return proved(p, found) if settled else unknown(p, found)


def fixed_points(p: Pieces) -> Finding:
    def at(knot: Knot) -> int:
        if not knot.defined:
            return NEGATIVE if knot.defined is False else ANY
        if knot.low == knot.high:
            return int(signs_of(*knot.value.minus(Value.of(exact(knot.low)))))
        gaps = [bounds(form - Z, knot.low, knot.high) for form in knot.forms]
        return int(signs_of(min(gap[0] for gap in gaps), max(gap[1] for gap in gaps)))

    return _where(p, _places(p, lambda form: form - Z, at), [NIL])


def _excess(form: Expr) -> Expr:
    """φ′² − 1, in factors."""
    return (derivative(form) - 1) * (derivative(form) + 1)


def _excess_at(knot: Knot) -> int:
    """The signs of |φ′| − 1. A point with no slope counts as not steep."""
    if knot.low == knot.high and knot.differentiable is False:
        return NEGATIVE
    low, high = knot.slope[:2]
    signs = int(signs_of(max(low, -high, 0) - 1, max(-low, high) - 1))
    return signs if knot.differentiable else signs | NEGATIVE


def steep_regions(p: Pieces) -> Finding:
    return _where(p, _places(p, _excess, _excess_at), [NIL, POSITIVE])


def gradient_preserving(p: Pieces) -> Finding:
    gentle = all(_excess_at(knot) == NEGATIVE for knot in p.knots if knot.low < knot.high)
    for span in p.spans:
        found = zones(_excess(span.form), span.low, span.high)
        for low, high, signs in found:
            if low < high and not signs & NEGATIVE:
                return proved(p, True, (), f"|φ′| ≥ 1 inside {stretch(outward(low, high), 4)}")
        # An analytic |φ′| that never passes 1, and is once below it, is 1 on no stretch.
        signs_seen = {zone.signs for zone in found}
        gentle &= NEGATIVE in signs_seen and not any(signs & POSITIVE for signs in signs_seen)
    return proved(p, False, (), "|φ′| < 1 but for single points") if gentle else unknown(p)
