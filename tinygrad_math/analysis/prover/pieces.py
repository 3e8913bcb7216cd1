"""A domain cut into open spans, on each of which φ is one analytic formula, and knots between."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ...autodiff.internal import Array
from .algebra import derivative, is_polynomial
from .budget import Budget, Exhausted
from .expressions import Expr, Z, bounds, content, enclose, exact, factors
from .formula import Formula, Unsettled
from .intervals import INF, Interval, Point, ceiling, floor, is_finite
from .search import ANY, CERTAIN, NEGATIVE, NIL, POSITIVE, signs_of, signs_of_constant, zones
from .tails import Value, is_regular, limit

_MAX_SPANS, _MAX_CURVED, _MAX_BRANCHES, _WORK = 64, 24, 81, 60_000
_SIGN = {NEGATIVE: -1, NIL: 0, POSITIVE: 1}
_UNKNOWN = Value(-INF, INF)

_Stretch: TypeAlias = "tuple[Point, Point, Expr | None]"


class Span(NamedTuple):
    """An open interval on which φ is the analytic formula `form`."""

    low: Point
    high: Point
    form: Expr


@dataclass(frozen=True)
class Knot:
    """A point between spans, or a closed stretch in which the switches could not be pinned down.

    At each of its points φ equals one of the `forms`. None stands for "not known".
    """

    low: Point
    high: Point
    defined: bool | None
    continuous: bool | None = None
    differentiable: bool | None = None
    value: Value = _UNKNOWN
    slope: Value = _UNKNOWN
    moves: int = ANY
    """The signs that a change of φ across the knot, from left to right, may have."""
    forms: tuple[Expr, ...] = ()


class _Open(Exception):
    """The sign of `switch` has not been decided yet."""

    def __init__(self, switch: Expr) -> None:
        self.switch = switch


def _read(formula: Formula, z: Expr, known: dict[Expr, int], abrupt_ones: set[Expr]) -> Expr | None:
    def sign(e: Expr, abrupt: bool = False) -> int:
        scale, switch = content(e)
        if e.is_number:
            return (scale > 0) - (scale < 0)
        if switch not in known:
            raise _Open(switch)
        if abrupt:
            abrupt_ones.add(switch)
        return _SIGN[known[switch]] * (1 if scale > 0 else -1)

    return formula(z, sign)


def _stretches(formula: Formula, low: Point, high: Point) -> Iterator[_Stretch]:
    """From left to right, the open intervals on which every switch keeps one sign."""
    pending: list[tuple[Point, Point, dict[Expr, int]]] = [(low, high, {})]
    while pending:
        a, b, known = pending.pop()
        try:
            yield a, b, _read(formula, Z, known, set())
        except Unsettled:
            continue
        except _Open as stop:
            pending += [
                (zone.low, zone.high, known | {stop.switch: zone.signs})
                for zone in reversed(zones(stop.switch, a, b))
                if zone.low < zone.high and zone.signs in CERTAIN
            ]


def _few_stretches(formula: Formula, low: Point, high: Point) -> list[_Stretch]:
    """The stretches, or none if they are too many to study: the whole domain is then one knot."""
    try:
        with Budget(_WORK).question():
            found = list(itertools.islice(_stretches(formula, low, high), _MAX_SPANS + 1))
    except Exhausted:
        return []
    curved = sum(not is_polynomial(form) for _, _, form in found if form)
    return found if len(found) <= _MAX_SPANS and curved <= _MAX_CURVED else []


class _Branches(NamedTuple):
    forms: list[Expr | None]
    guessed: set[Expr]
    """The switches whose sign had to be tried every way."""
    abrupt: bool


def _branches(formula: Formula, z: Expr, signs: Callable[[Expr], int]) -> _Branches | None:
    """Every formula that φ may be, where each switch may have the given signs."""
    forms: dict[Expr | None, None] = {}
    guessed: set[Expr] = set()
    abrupt: set[Expr] = set()
    pending: list[dict[Expr, int]] = [{}]
    tried = 0
    while pending and tried <= _MAX_BRANCHES:
        known = pending.pop()
        try:
            forms[_read(formula, z, known, abrupt)] = None
            tried += 1
        except Unsettled:
            return None
        except _Open as stop:
            possible = signs(stop.switch)
            pending += [known | {stop.switch: one} for one in CERTAIN if possible & one]
            guessed |= set() if possible in CERTAIN else {stop.switch}
    return None if pending else _Branches(list(forms), guessed, bool(guessed & abrupt))


def _hull(values: Sequence[tuple[float, float] | Value]) -> Value:
    return Value(min(value[0] for value in values), max(value[1] for value in values))


def _equal(pairs: Sequence[tuple[Value, Value]]) -> bool | None:
    signs = [signs_of(*a.minus(b)) for a, b in pairs]
    if any(not s & NIL for s in signs) or any(x.infinite for pair in pairs for x in pair):
        return False
    return True if all(s == NIL for s in signs) else None


def _point(formula: Formula, z: Point, sides: dict[int, Expr | None]) -> Knot:
    """The knot at z, from φ(z) and the limits of the spans on its sides (−1 left, 1 right)."""
    found = _branches(formula, exact(z), signs_of_constant)
    if found is None or None in found.forms:
        defined = False if found and found.forms == [None] else None
        return Knot(z, z, defined, defined, defined)
    values = [Value.of(form) for form in found.forms if form]
    value = values[0] if len(values) == 1 else _hull(values)
    if None in sides.values():
        return Knot(z, z, True, value=value)
    limits = {side: limit(form, z, side) for side, form in sides.items() if form}
    slopes = [limit(derivative(form), z, side) for side, form in sides.items() if form]
    moves = 0
    for side, near in limits.items():
        moves |= signs_of(*(near.minus(value) if side > 0 else value.minus(near)))
    continuous = _equal([(near, value) for near in limits.values()])
    if len(slopes) == 1 and slopes[0].formula is not None:
        smooth: bool | None = True
    else:
        smooth = _equal([(slopes[0], slopes[-1])])
    differentiable = False if smooth is False else continuous and smooth
    return Knot(z, z, True, continuous, differentiable, value, _hull(slopes), moves)


def _skips(taken: Sequence[tuple[float, float]], before: Value, after: Value) -> bool:
    """Whether some number between the two values is in none of the intervals."""
    reach, goal = min(before.high, after.high), max(before.low, after.low)
    for low, high in sorted(taken):
        reach = max(reach, high) if low <= reach else reach
    return reach < goal


def _meet(found: _Branches, forms: Sequence[Expr], cell: Interval) -> bool:
    """Whether the forms agree where a lone switch is 0, because they differ by a multiple of it."""
    if len(found.guessed) != 1:
        return False
    [switch] = found.guessed
    if not all(is_regular(form, cell) for form in forms):
        return False
    differences = [content(form - forms[0])[1] for form in forms[1:]]
    return all(d is switch or dict(factors(d)).get(switch, 0) > 0 for d in differences)


def _blur(formula: Formula, low: Point, high: Point, sides: dict[int, Expr | None]) -> Knot:
    """The knot on [low, high], read a little way into the spans beside it."""
    a = math.nextafter(floor(low), -INF) if -1 in sides else low
    b = math.nextafter(ceiling(high), INF) if 1 in sides else high
    found = _branches(formula, Z, lambda switch: signs_of(*bounds(switch, a, b)))
    if found is None or None in found.forms:
        return Knot(low, high, None)
    forms = tuple(form for form in found.forms if form)
    values = [bounds(form, a, b) for form in forms]
    slopes = [bounds(derivative(form), a, b) for form in forms]
    slope, left, right = _hull(slopes), sides.get(-1), sides.get(1)
    steady = math.isfinite(slope.low) and math.isfinite(slope.high)
    continuous = True if not found.abrupt or _meet(found, forms, Interval.around(a, b)) else None
    differentiable = True if continuous and steady and len(forms) == 1 else None
    if left and right:
        # A continuous function takes every value in between, and so does any derivative.
        if _skips(values, limit(left, low, -1), limit(right, high, 1)):
            continuous = differentiable = False
        ends = limit(derivative(left), low, -1), limit(derivative(right), high, 1)
        if steady and _skips(slopes, *ends):
            differentiable = False
    moves = signs_of(slope.low, slope.high) if continuous else ANY
    return Knot(low, high, True, continuous, differentiable, _hull(values), slope, moves, forms)


def _knot(
    formula: Formula, low: Point, high: Point, sides: dict[int, Expr | None], work: float
) -> Knot:
    try:
        with Budget(4 * work).question():
            return _blur(formula, low, high, sides) if low < high else _point(formula, low, sides)
    except Exhausted:
        return Knot(low, high, None)


def samples(span: Span) -> Array:
    """Floats inside the span, in order: round ones, some near its ends, and where φ′ turns."""
    low, high = floor(span.low), ceiling(span.high)
    steps = 2.0 ** np.arange(-44, 62)
    turns = np.array([floor(zone.low) for zone in zones(derivative(span.form), *span[:2])] + [high])
    with np.errstate(all="ignore"):
        between = turns[:-1] / 2 + turns[1:] / 2
    grid = np.arange(-64, 65) / 8
    points = np.unique([*grid, *steps, *-steps, *(low + steps), *(high - steps), *turns, *between])
    return points[(low < points) & (points < high)]


class Pieces:
    """φ on the closed domain [low, high]."""

    @np.errstate(all="ignore")
    def __init__(self, formula: Formula, low: float, high: float) -> None:
        self.formula, self.domain = formula, (low, high)
        stretches = _few_stretches(formula, low, high)
        self.spans = [Span(a, b, form) for a, b, form in stretches if form]
        self.holes = [(a, b) for a, b, form in stretches if not form]
        """The open intervals on which φ is not defined."""
        self.knots: list[Knot] = []
        for before, after in itertools.pairwise([None, *stretches, None]):
            a, b = before[1] if before else low, after[0] if after else high
            sides = {side: near[2] for side, near in ((-1, before), (1, after)) if near}
            if a < b or is_finite(a):
                self.knots.append(_knot(formula, a, b, sides, _WORK / (len(stretches) + 1)))
        self.defined = not self.holes and all(knot.defined for knot in self.knots)
        self.continuous = self.defined and all(knot.continuous for knot in self.knots)

    @functools.cached_property
    def sampled(self) -> tuple[Array, Interval]:
        """Points of the domain in order, and bounds on φ at each."""
        rows = [np.zeros((3, 0))]
        for span in self.spans:
            z = samples(span)
            rows.append(np.vstack([z, enclose(span.form, Interval(z, z)).ends]))
        for knot in self.knots:
            if knot.defined and knot.high == floor(knot.low):
                rows.append(np.array([[floor(knot.low)], [knot.value.low], [knot.value.high]]))
        table = np.hstack(rows)
        z, low, high = table[:, table[0].argsort()]
        return z, Interval(low, high)
