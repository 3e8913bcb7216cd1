"""The two questions that all properties come down to: where is a formula positive, and how large
does it get. The formula must be analytic on the open interval that is asked about."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...autodiff.internal import Array
from .algebra import derivative, is_zero, root_of_line, simplify, size
from .budget import remembered
from .expressions import FUNCTIONS, Expr, bounds, content, enclose, enclosures
from .intervals import INF, Interval, Point, ceiling, floor, is_finite
from .tails import STARTS, approach, is_regular, limit

# A set of signs that a value may have is a sum of these.
NEGATIVE, NIL, POSITIVE = 1, 2, 4
ANY = NEGATIVE | NIL | POSITIVE
CERTAIN = (NEGATIVE, NIL, POSITIVE)

_CUTS = np.array([0, *(sign * 2.0**k for k in range(-3, 63) for sign in (-1, 1))])
_CUTS.sort()
_PARTS = 8  # into which a cell is cut
_ROUNDS, _CELLS_A_ROUND, _CELLS = 24, 384, 20_000
_DEPTH, _RETRIES, _MAX_SIZE = 3, 8, 150  # of the argument from the derivative's sign


def signs_of(low: Any, high: Any) -> Any:
    """The signs that a value between the bounds may have. A NaN rules none out."""
    return ANY - NEGATIVE * (low >= 0) - NIL * ((low > 0) | (high < 0)) - POSITIVE * (high <= 0)


def flipped(signs: int) -> int:
    """The signs of the negative."""
    return (
        signs & NIL | (POSITIVE if signs & NEGATIVE else 0) | (NEGATIVE if signs & POSITIVE else 0)
    )


def _times(a: int, b: int) -> int:
    return (b if a & POSITIVE else 0) | (flipped(b) if a & NEGATIVE else 0) | a & NIL


def _times_square(a: int, b: int) -> int:
    return _times(a, b & NIL | (POSITIVE if b & ~NIL else 0))


def signs_of_constant(e: Expr) -> int:
    """The signs that a formula without z may have."""
    if e.is_number:
        return int(signs_of(e.constant, e.constant))
    signs = int(signs_of(*bounds(e)))
    return NIL if signs & NIL and is_zero(e) else signs


class Zone(NamedTuple):
    """An open interval, or a point if low = high, and the signs a formula may have there."""

    low: Point
    high: Point
    signs: int


class _Cells:
    """Encloses a formula on cells of the open interval (low, high), as tightly as is cheap."""

    def __init__(self, e: Expr, low: Point, high: Point) -> None:
        self.e, self.slope = e, derivative(e)
        self.low, self.high = floor(low), ceiling(high)
        inner = _CUTS[(self.low < _CUTS) & (self.high > _CUTS)]
        self.cuts = np.concatenate([[self.low], inner, [self.high]])
        ends = [(-INF, 1)] if low < -STARTS[0] else []
        ends += [(INF, -1)] if high > STARTS[0] else []
        singular = [
            (z, s)
            for z, s in ((low, 1), (high, -1))
            if is_finite(z) and not is_regular(e, Interval.around(z))
        ]
        self.tails = [(end, side, approach(e, end, side)) for end, side in [*ends, *singular]]

    def __call__(self, cells: Interval) -> tuple[Interval, Array, Array, Interval]:
        """Bounds and signs on each closed cell; a point inside each, and bounds at that point."""
        n, middle = len(cells.low), cells.low / 2 + cells.high / 2
        inside = (cells.low < middle) & (middle < cells.high)
        middle = np.where(inside, middle, 0.0)
        both = Interval(np.append(cells.low, middle), np.append(cells.high, middle))
        found = enclosures(both, self.e, self.slope)
        values, centre = found[self.e][:n], found[self.e][n:].only_where(inside)
        values &= centre + found[self.slope][:n] * (cells - Interval(middle, middle))
        signs = np.full(n, ANY)
        for end, side, scaled in self.tails:
            if abs(end) == INF:
                t = (cells if side < 0 else -cells).low
            else:
                t = (abs(cells - Interval.around(end)) ** -1).low
            index = np.searchsorted(STARTS, t, "right") - 1
            values &= scaled.values()[index].only_where(index >= 0)
            signs &= signs_of(*scaled.factor[index].only_where(index >= 0).ends)
        return values, signs & signs_of(*values.ends), middle, centre


def _divisible(cells: Interval, values: Interval, centre: Interval) -> Any:
    """Whether cutting a cell can help: it is finite, and rounding is not all that is left."""
    width = cells.high - cells.low
    wide = (width < INF) & (width > 2.0**-48 * np.maximum(abs(cells).high, 2.0**-30))
    return wide & ~(values.high - values.low <= 2 * (centre.high - centre.low))


def _cut(cells: Interval) -> Interval:
    cuts = np.minimum(np.linspace(cells.low, cells.high, _PARTS + 1), cells.high)
    return Interval(cuts[:-1].ravel(), cuts[1:].ravel())


def _first(wanted: Array, cells: Interval, *urgency: Array) -> Array:
    """Marks the wanted cells that one round can take: the most urgent, then those nearest to 0."""
    order = np.lexsort([abs(cells).low, *(-x for x in urgency)])
    chosen = np.zeros_like(wanted)
    chosen[order[wanted[order]][:_CELLS_A_ROUND]] = True
    return chosen


@remembered
def zones(e: Expr, low: Point, high: Point, depth: int = 0) -> tuple[Zone, ...]:
    """The signs of e on (low, high), in open zones that alternate with the points between them."""
    scale, e = content(simplify(e))
    if not (scale and e.varies):
        return (Zone(low, high, signs_of_constant(scale * e)),)
    sign = FUNCTIONS[e.kind].sign if e.kind in FUNCTIONS else None
    found: Sequence[Zone]
    if (root := root_of_line(e)) is not None:
        found = _tiled([low, root, high] if low < root < high else [low, high])
        found = [
            Zone(a, b, NIL if a == b else POSITIVE if a >= root else NEGATIVE) for a, b, _ in found
        ]
    elif e.kind == "product":
        found = [Zone(low, high, POSITIVE)]
        for base, n in e.parts:
            found = _overlaid(
                found, zones(base, low, high, depth), _times if n % 2 else _times_square
            )
    elif sign == "positive" or e.kind == "power":
        found = [Zone(low, high, POSITIVE)]
    elif sign == "argument":
        found = zones(e.argument, low, high, depth)
    else:
        found = _searched(e, low, high, depth)
    return _merged(z if scale > 0 else z._replace(signs=flipped(z.signs)) for z in found)


def _tiled(cuts: Sequence[Point]) -> list[Zone]:
    pairs = itertools.pairwise(cuts)
    return [zone for a, b in pairs for zone in (Zone(a, a, ANY), Zone(a, b, ANY))][1:]


def _merged(found: Iterable[Zone]) -> tuple[Zone, ...]:
    kept: list[Zone] = []
    for zone in found:
        if (
            len(kept) > 1
            and zone.low < zone.high
            and kept[-2].signs == kept[-1].signs == zone.signs
        ):
            kept[-2:] = [Zone(kept[-2].low, zone.high, zone.signs)]
        else:
            kept.append(zone)
    return tuple(kept)


def _overlaid(
    left: Sequence[Zone], right: Sequence[Zone], combine: Callable[[int, int], int]
) -> list[Zone]:
    """Two tilings of one interval, cut at the points of both."""

    def signs_on(found: Sequence[Zone], zone: Zone) -> int:
        key = (zone.low, zone.low < zone.high)
        return found[bisect.bisect(found, key, key=lambda z: (z.low, z.low < z.high)) - 1].signs

    tiles = _tiled(sorted({end for z in (*left, *right) for end in z[:2]}))
    return [z._replace(signs=combine(signs_on(left, z), signs_on(right, z))) for z in tiles]


@np.errstate(all="ignore")
def _searched(e: Expr, low: Point, high: Point, depth: int) -> list[Zone]:
    """Cut cells until each has one sign, then argue about those that are left."""
    cover = _Cells(e, low, high)
    cells, spent = Interval(cover.cuts[:-1], cover.cuts[1:]), 0
    starts, marks = [], []
    for turn in range(_ROUNDS):
        values, signs, _, centre = cover(cells)
        nonzero = bool((signs_of(*centre.ends) & NIL == 0).any())
        if turn == 0 and not nonzero and is_zero(e):
            return [Zone(low, high, NIL)]
        spent += len(signs)
        wanted = ~np.isin(signs, CERTAIN) & _divisible(cells, values, centre)
        wanted &= turn < _ROUNDS - 1 and spent < _CELLS >> 2 * depth
        chosen = _first(wanted, cells)
        starts.append(cells.low[~chosen])
        marks.append(signs[~chosen])
        if not chosen.any():
            break
        cells = _cut(cells[chosen])
    start, order = np.unique(np.concatenate(starts), return_index=True)
    mark = np.concatenate(marks)[order]
    changes = np.flatnonzero(np.diff(mark)) + 1
    found = _tiled([low, *start[changes].tolist(), high])
    runs = mark[[0, *changes]].tolist()
    found = [z._replace(signs=runs[i // 2] & runs[(i + 1) // 2]) for i, z in enumerate(found)]
    return found if depth == _DEPTH or size(e) > _MAX_SIZE else _sharpened(e, found, depth)


def _sharpened(e: Expr, found: list[Zone], depth: int) -> list[Zone]:
    """Argue about the doubtful zones nearest to 0. Those that nearly touch are taken as one."""
    doubts: list[Zone] = []
    for low, high, signs in found:
        if low < high and signs not in CERTAIN:
            if doubts and floor(low) - floor(doubts[-1].high) < 1e-6:
                low, signs = doubts.pop().low, ANY
            doubts.append(Zone(low, high, signs))
    nonzero = any(not zone.signs & NIL for zone in found)
    start, end = found[0].low, found[-1].high
    for zone in sorted(doubts, key=lambda z: max(z.low, -z.high))[: _RETRIES >> depth]:
        rest = _tiled(sorted({start, zone.low, zone.high, end}))
        argued = [
            new
            for z in rest
            for new in (_argued(e, zone, nonzero, depth) if z[:2] == zone[:2] else [z])
        ]
        found = _overlaid(found, argued, operator.and_)
    return found


def _argued(e: Expr, zone: Zone, nonzero: bool, depth: int) -> list[Zone]:
    """Where e′ keeps one sign, e lies between its limits at the ends. If e is not 0 throughout,
    then being analytic it is not 0 on any stretch, so it cannot touch 0 without crossing."""
    cuts = [zone.low, zone.high]
    simple = _simplest(zone.low, zone.high)
    if zone.low < simple < zone.high and limit(e, simple, 1)[:2] == (0, 0):
        cuts.insert(1, simple)
    found = []
    for a, b, _ in _tiled(cuts):
        parts = zones(derivative(e), a, b, depth + 1) if a < b else ()
        slopes = functools.reduce(operator.or_, (part.signs for part in parts), 0) or ANY
        whole = slopes | NIL != ANY or not 0 < len(parts) <= _RETRIES
        for part in [Zone(a, b, slopes)] if whole else parts:
            signs = zone.signs
            if part.low == part.high or part.signs | NIL != ANY:
                ends = limit(e, part.low, 1), limit(e, part.high, -1)
                first, last = ends if part.signs & POSITIVE else ends[::-1]
                signs &= signs_of(first.low, last.high)
                strict = part.low < part.high and (nonzero or not part.signs & NIL)
                if strict and signs != ANY:
                    signs &= ~NIL
            found.append(part._replace(signs=signs))
    return found


def _simplest(low: Point, high: Point) -> Point:
    """The point of the interval with the fewest binary digits, where an exact zero would be."""
    if low < 0 < high or INF in (-low, high):
        return 0.0
    middle = (Fraction(low) + Fraction(high)) / 2
    candidates = (Fraction(round(middle * 2**k), 2**k) for k in range(24))
    return next((x for x in candidates if low < x < high), low)


class Peak(NamedTuple):
    """Bounds on a supremum, and the place at or near which the lower one is reached."""

    low: float
    high: float
    at: float


@remembered
@np.errstate(all="ignore")
def supremum(e: Expr, low: Point, high: Point) -> Peak:
    """The least upper bound of e on (low, high), by branch and bound."""
    ends = [(limit(e, low, 1).low, floor(low)), (limit(e, high, -1).low, ceiling(high))]
    best, at = max(ends)
    if best == INF or not e.varies:
        return Peak(best, limit(e, low, 1).high if best < INF else INF, at)
    cover = _Cells(e, low, high)
    cells, spent, bound = Interval(cover.cuts[:-1], cover.cuts[1:]), 0, -INF
    cuts = cover.cuts[1:-1]
    best, at = max([(best, at), *zip(enclose(e, Interval(cuts, cuts)).low, cuts, strict=True)])
    for turn in range(_ROUNDS):
        values, _, middle, centre = cover(cells)
        best, at = max((best, at), (centre.low.max(), middle[centre.low.argmax()]))
        spent += len(middle)
        slack = 1e-12 * abs(best) + 1e-16 if math.isfinite(best) else 0
        wanted = (values.high > best + slack) & _divisible(cells, values, centre)
        chosen = _first(wanted & (turn < _ROUNDS - 1 and spent < _CELLS), cells, values.high)
        bound = max(bound, values.high[~chosen].max(initial=-INF))
        if not chosen.any():
            break
        cells = _cut(cells[chosen])
    return Peak(float(best), float(bound), float(at))
