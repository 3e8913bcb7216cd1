"""The properties that concern a function's shape: its direction, breaks and symmetry."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...autodiff.internal import Array
from ..findings import Finding, Range, number, points, stretch
from .algebra import derivative, is_polynomial, is_zero, simplify
from .budget import remembered
from .expressions import Expr, Z, enclose
from .formula import Formula, Oracle
from .intervals import INF, Interval, Point, ceiling, floor, is_finite
from .pieces import Knot, Pieces, Span, samples
from .search import NEGATIVE, NIL, POSITIVE, Zone, signs_of, zones
from .tails import approach, growth, limit

TOLERANCE = 2.5e-7
"""How closely a constant or a place must be pinned down to count as settled: relative above 1."""


def proved(p: Pieces, value: Any, witness: Iterable[Point] = (), reason: str = "") -> Finding:
    return Finding(
        value, "proved", p.domain, tuple(float(floor(z)) + 0.0 for z in witness) or None, reason
    )


def unknown(p: Pieces, value: Any = None) -> Finding:
    reason = "" if p.defined else "it is not known to be defined throughout"
    return Finding(value, "unknown", p.domain, None, reason)


def is_narrow(low: Point, high: Point) -> bool:
    """Whether the two are equal, or finite and within the tolerance."""
    a, b = floor(low), ceiling(high)
    return low == high or b - a <= TOLERANCE * max(1, min(abs(a), abs(b))) < INF


def outward(low: Point, high: Point) -> Range:
    return floor(low) + 0.0, ceiling(high) + 0.0


def inside(low: Point, high: Point) -> float:
    """A float well inside an open interval."""
    a, b = outward(low, high)
    return next(z for z in (a / 2 + b / 2, a + abs(a) + 1, b - abs(b) - 1, 0.0) if abs(z) < INF)


def slope_zones(span: Span) -> tuple[Zone, ...]:
    return zones(derivative(span.form), span.low, span.high)


def _union(signs: Iterable[int]) -> int:
    return functools.reduce(operator.or_, signs, 0)


def _flat(p: Pieces) -> Span | None:
    """A span on which φ is constant."""
    return next((s for s in p.spans if all(z.signs == NIL for z in slope_zones(s))), None)


def _turn(z: Array, values: Interval) -> tuple[float, ...]:
    """Points a < b < c with φ(b) above both of the others or below both, near 0 if there are."""
    for reach, y in itertools.product((4, 64, INF), (values, -values)):
        near = np.abs(z) <= reach
        at, low, high = z[near], y.low[near], y.high[near]
        if len(at) < 3:
            continue
        before, after = np.minimum.accumulate(high), np.minimum.accumulate(high[::-1])[::-1]
        margin = low / 2 - np.maximum(before, after) / 2
        b = int(np.where(margin > 0, margin, 0).argmax())
        if margin[b] > 0:
            lower = np.flatnonzero(
                (high < low[b]) & (high <= max(low[b] - margin[b], before[b], after[b]))
            )
            return at[lower[lower < b][-1]], at[b], at[lower[lower > b][0]]
    return ()


def preserves_direction(p: Pieces) -> Finding:
    found = [zone for span in p.spans for zone in slope_zones(span)]
    found.sort(key=lambda zone: abs(inside(zone.low, zone.high)))
    up, down = (
        [inside(z.low, z.high) for z in found if z.signs == sign and not is_tight(z)]
        for sign in (POSITIVE, NEGATIVE)
    )
    if up and down:
        reason = f"φ′({number(up[0], 12)}) > 0 > φ′({number(down[0], 12)})"
        return proved(p, False, (up[0], down[0]), reason)
    blurred = (signs_of(*knot.slope[:2]) for knot in p.knots if knot.low < knot.high)
    signs = _union([*(zone.signs for zone in found), *blurred])
    return (
        proved(p, True) if p.defined and not (signs & POSITIVE and signs & NEGATIVE) else unknown(p)
    )


def is_tight(zone: Zone) -> bool:
    """Whether the zone is too small to hold a float that could be a witness."""
    return not zone.low < inside(zone.low, zone.high) < zone.high


@remembered
def monotonic(p: Pieces) -> Finding:
    slopes = [[zone.signs for zone in slope_zones(span)] for span in p.spans]
    signs = _union([*itertools.chain(*slopes), *(knot.moves for knot in p.knots)])
    if p.defined and signs == NIL:
        return proved(p, "constant")
    if p.defined and not (signs & POSITIVE and signs & NEGATIVE):
        rising = signs & POSITIVE
        # An analytic φ′ that is not 0 at one point is 0 on no stretch.
        moving = [any(not s & NIL for s in row) for row in slopes]
        if _flat(p) and (any(moving) or any(knot.continuous is False for knot in p.knots)):
            return proved(p, "non-decreasing" if rising else "non-increasing")
        if all(moving) and not any(k.moves & NIL for k in p.knots if k.low < k.high):
            return proved(p, "strictly increasing" if rising else "strictly decreasing")
    if turn := _turn(*p.sampled):
        return proved(p, "no", turn, f"it turns back over z = {points(turn)}")
    direction = preserves_direction(p)
    if direction.value is False:
        return proved(p, "no", direction.witness or (), direction.reason)
    return unknown(p)


def injective(p: Pieces) -> Finding:
    order = monotonic(p)
    if order.proved and order.value.startswith("strictly"):
        return proved(p, True)
    if flat := _flat(p):
        middle = inside(flat.low, flat.high)
        pair = (middle, inside(middle, flat.high))
        return proved(p, False, pair, f"it is constant on {stretch(outward(*flat[:2]), 4)}")
    if order.value == "no" and p.continuous:
        return proved(p, False, order.witness or (), "it is continuous and not monotonic")
    z, values = p.sampled
    for span in p.spans:
        own = (floor(span.low) < z) & (z < ceiling(span.high))
        if turn := _turn(z[own], values[own]):
            return proved(p, False, turn, f"it turns back over z = {points(turn)}")
        low, high = values.high[own].min(initial=INF), values.low[own].max(initial=-INF)
        again = z[~own & (low <= values.low) & (values.high <= high)]
        if again.size:
            twin = again[np.abs(again).argmin()]
            where = stretch(outward(span.low, span.high), 4)
            return proved(
                p, False, [twin], f"it takes the value φ({number(twin)}) again in {where}"
            )
    return unknown(p)


def _throughout(p: Pieces, quality: str, fault: str) -> Finding:
    if p.holes:
        hole = stretch(outward(*p.holes[0]))
        return proved(p, False, [inside(*p.holes[0])], f"it is not defined inside {hole}")
    for knot in sorted(p.knots, key=lambda knot: abs(floor(knot.low))):
        if getattr(knot, quality) is False:
            what = "jumps" if knot.continuous is False else fault
            place = stretch(outward(knot.low, knot.high))
            reason = f"it {what if knot.defined else 'is not defined'} at {place}"
            return proved(p, False, dict.fromkeys(outward(knot.low, knot.high)), reason)
    return proved(p, True) if all(getattr(knot, quality) for knot in p.knots) else unknown(p)


def continuous(p: Pieces) -> Finding:
    return _throughout(p, "continuous", "jumps")


def differentiable(p: Pieces) -> Finding:
    return _throughout(p, "differentiable", "has no slope")


def _listed(p: Pieces, knots: list[Knot], sure: bool) -> Finding:
    places = [outward(knot.low, knot.high) for knot in knots]
    if p.holes:
        return unknown(p, sorted(places + [outward(*hole) for hole in p.holes]))
    return proved(p, places) if sure and all(is_narrow(*x) for x in places) else unknown(p, places)


def jumps(p: Pieces) -> Finding:
    knots = [knot for knot in p.knots if not knot.continuous]
    return _listed(p, knots, all(knot.continuous is False for knot in knots))


def kinks(p: Pieces) -> Finding:
    def has_none(knot: Knot) -> bool:
        return bool(knot.differentiable) or (knot.continuous is False and knot.low == knot.high)

    knots = [knot for knot in p.knots if not has_none(knot)]
    return _listed(p, knots, all(k.continuous and k.differentiable is False for k in knots))


def _evened(formula: Formula) -> Formula:
    def both(z: Expr, sign: Oracle) -> Expr | None:
        right, left = formula(z, sign), formula(-z, sign)
        return right and left and right + left

    return both


def odd(p: Pieces) -> Finding:
    """Whether φ(z) + φ(−z) is 0, on the least symmetric domain that holds the one asked."""
    reach = max(map(abs, p.domain))
    sums = Pieces(_evened(p.formula), -reach, reach)
    z, values = sums.sampled
    wrong = z[signs_of(*values.ends) & NIL == 0]
    if wrong.size:
        at = abs(wrong[np.abs(np.abs(wrong) - 1).argmin()])
        return proved(sums, False, [at], f"φ(−z) ≠ −φ(z) at z = {number(at)}")
    for knot in sums.knots:
        if not signs_of(*knot.value[:2]) & NIL:
            place = outward(knot.low, knot.high)
            return proved(sums, False, place, f"φ(−z) ≠ −φ(z) at z = {stretch(place)}")
    forms = [span.form for span in sums.spans]
    for knot in sums.knots:
        forms += knot.forms or [knot.value.formula or Z]
    return proved(sums, True) if sums.defined and all(map(is_zero, forms)) else unknown(sums)


def _is_nonzero(e: Expr, span: Span) -> bool:
    z = samples(span)
    return bool((signs_of(*enclose(e, Interval(z, z)).ends) & NIL == 0).any())


def _unlike_polynomials(span: Span) -> Iterator[Point]:
    """The ends of the span at which its formula behaves as no polynomial does."""
    for end, side in ((span.low, 1), (span.high, -1)):
        if is_finite(end):
            if any(limit(e, end, side).infinite for e in (span.form, derivative(span.form))):
                yield end
            continue
        scaled = approach(span.form, end, side)
        low, high = scaled.factor.pair(-1)
        degree = max(math.ceil(scaled.growth[-2]), 0)
        at_least, at_most = low > 0 or high < 0, math.isfinite(high - low)  # as fast as its scale
        exponential = scaled.growth > growth(degree + 1, 0)
        if at_least and (exponential or (at_most and scaled.growth != growth(degree, 0))):
            yield end
        elif at_most and scaled.growth <= growth(degree, 0) and degree < 5:
            e = (
                span.form
            )  # a polynomial that grows no faster than zⁿ has no derivative past the nth
            for _ in range(degree + 1):
                e = derivative(e)
            if _is_nonzero(e, span):
                yield end


def polynomial(p: Pieces) -> Finding:
    smooth = differentiable(p)
    if smooth.value is False:
        return proved(p, False, smooth.witness or (), smooth.reason)
    written = [span for span in p.spans if is_polynomial(simplify(span.form))]
    for a, b in itertools.pairwise(written):
        if _is_nonzero(a.form - b.form, a):
            return proved(
                p, False, [a.high], f"it changes polynomial after {number(floor(a.high))}"
            )
    forms = [span.form for span in p.spans] + [form for knot in p.knots for form in knot.forms]
    if p.continuous and written and all(is_zero(form - written[0].form) for form in forms):
        return proved(p, True)
    # An analytic function that is a polynomial anywhere is one as far as it stays analytic.
    whole = p if p.domain == (-INF, INF) else Pieces(p.formula, -INF, INF)
    for span in whole.spans:
        if span.low < p.domain[1] and p.domain[0] < span.high:
            for end in _unlike_polynomials(span):
                reason = f"no polynomial behaves as it does towards {number(floor(end))}"
                return proved(p, False, [end], reason)
    return unknown(p)
