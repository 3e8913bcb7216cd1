"""How a formula behaves as z runs off to infinity, or up to a point where it is singular.

Plain intervals fail there: z · e⁻ᶻ on [T, ∞) is ∞ · 0. So z is written as ±t or as a ± 1/t, and
each value as an interval times a scale exp(c₄t⁴ + … + c₁t) · tᵖ · (ln t)ˡ. A sum takes its
fastest-growing term's scale. The intervals come in a row: one that holds for all t ≥ T for each T
of STARTS, and a last one that holds every limit point as t → ∞.
"""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from .algebra import expand, is_zero, terms, together
from .budget import remembered, spend
from .expressions import (
    FUNCTIONS,
    ONE,
    Expr,
    Z,
    bounds,
    call,
    enclose,
    enclosures,
    exact,
    nodes,
    rebuild,
    substitute,
)
from .intervals import INF, LARGEST, ZERO, Interval, Point, is_finite, real_power

STARTS = 2.0 ** np.arange(2, 63)

Growth: TypeAlias = tuple[Fraction, ...]
"""(c₄, c₃, c₂, c₁, p, l). Tuples compare as the scales that they stand for do."""

_DEGREE = 4
_IS_LIMIT = np.arange(len(STARTS) + 1) == len(STARTS)


def growth(*last: Fraction | int) -> Growth:
    """The growth that ends in these entries: growth(p, 0) stands for tᵖ."""
    return tuple(map(Fraction, (0,) * (_DEGREE + 2 - len(last)) + last))


LEVEL = growth()


def _row(x: Interval) -> Interval:
    return Interval(*np.broadcast_to(x.ends, (2, len(_IS_LIMIT))))


def _times(a: Interval, b: Interval) -> Interval:
    """a · b. In the limit an infinite end may be reached, and then 0 · ∞ can be anything."""
    (a0, a1), (b0, b1) = a.pair(-1), b.pair(-1)
    open_ended = (INF in (-a0, a1) and b0 <= 0 <= b1) or (INF in (-b0, b1) and a0 <= 0 <= a1)
    return (a * b).only_where(~(_IS_LIMIT & open_ended))


@remembered
def _scale(g: Growth) -> Interval:
    """The values that a scale takes."""
    if g == LEVEL:
        return _row(Interval(1, 1))
    *polynomial, p, q = g
    log = call("log", Z)
    exponent, rate = p * log + q * call("log", log), exact(0)
    for n, c in zip(range(_DEGREE, 0, -1), polynomial, strict=True):
        exponent, rate = exponent + c * Z**n, (rate + n * c) * Z
    first = enclose(call("exp", exponent), Interval(STARTS, STARTS))
    trend = enclose(rate + p + q * log**-1, Interval(STARTS, STARTS + INF))  # t · exponent′
    if g > LEVEL:
        low = np.append(np.where(trend.low >= 0, first.low, 0), LARGEST)
        return Interval(low, low + INF)
    high = np.append(np.where(trend.high <= 0, first.high, INF), 0)
    return Interval(np.zeros_like(high), high)


class Scaled(NamedTuple):
    """A value that lies in `factor` times the scale of `growth`."""

    factor: Interval
    growth: Growth = LEVEL

    def over(self, g: Growth) -> Interval:
        """The value divided by the scale of g."""
        return _times(
            self.factor, _scale(tuple(a - b for a, b in zip(self.growth, g, strict=True)))
        )

    def values(self) -> Interval:
        return self.over(LEVEL)

    def heading(self) -> int:
        """1 or −1 if the value is shown to tend to +∞ or −∞, else 0."""
        low, high = self.factor.pair(-1)
        return (low > 0) - (high < 0) if self.growth > LEVEL else 0

    def times(self, other: Scaled) -> Scaled:
        g = tuple(a + b for a, b in zip(self.growth, other.growth, strict=True))
        return Scaled(_times(self.factor, other.factor), g)

    def to_the(self, n: Fraction | int) -> Scaled:
        low, high = self.factor.pair(-1)
        factor = self.factor ** int(n) if n == int(n) else real_power(self.factor, Fraction(n))
        valid = ~(_IS_LIMIT & (n < 0 and low <= 0 <= high))  # 0 may be approached from either side
        return Scaled(factor.only_where(valid), tuple(n * c for c in self.growth))


def _sum(parts: list[Scaled]) -> Scaled:
    g = max((part.growth for part in parts), default=LEVEL)
    return Scaled(sum((part.over(g) for part in parts), _row(ZERO)), g)


def _number(k: Fraction, g: Growth = LEVEL) -> Scaled:
    return Scaled(_row(Interval.around(k)), g)


class _Tail:
    """Evaluates formulas in t, remembering each node."""

    def __init__(self) -> None:
        self.known: dict[Expr, Scaled] = {Z: _number(Fraction(1), growth(1, 0))}

    def __call__(self, e: Expr) -> Scaled:
        if e not in self.known:
            for node in nodes(e):
                if node not in self.known:
                    spend(5 * len(node.parts))
                    self.known[node] = self.evaluate(node)
        return self.known[e]

    def unsaturated(self, e: Expr) -> Expr:
        """A function of a growing argument as its asymptote plus a part that dies away."""
        if e.kind not in FUNCTIONS or not (side := self(e.argument).heading()):
            return e
        u = e.argument
        small = call("sigmoid", -2 * side * u)
        return {
            "sigmoid": e if side < 0 else 1 - call("sigmoid", -u),
            "softplus": e if side < 0 else u + call("softplus", -u),
            "tanh": side * (1 - 2 * small),
            "sech2": 4 * small * (1 - small),
            "erf": side * (1 - call("erf1p", -side * u)),
            "expm1": call("exp", u) - 1,
            "sinh": (call("exp", u) - call("exp", -u)) / 2,
            "cosh": (call("exp", u) + call("exp", -u)) / 2,
            "log1p": call("log", 1 + u),
        }.get(e.kind, e)

    def evaluate(self, e: Expr) -> Scaled:
        if e.kind == "sum":
            parts = [self(u).times(_number(k)) for u, k in e.parts]
            return _sum([*parts, _number(e.constant)] if e.constant else parts)
        if e.kind == "product":
            return functools.reduce(Scaled.times, (self(u).to_the(n) for u, n in e.parts))
        u, inner = e.argument, self(e.argument)
        if e.kind == "power":
            return inner.to_the(e.constant)
        if e.kind == "exp":
            return self.exponential(u)
        function, x = FUNCTIONS[e.kind], inner.values()
        if e.kind == "log" and not inner.growth[-1]:
            *polynomial, p, _ = inner.growth
            parts = [_number(c, growth(_DEGREE - i, 0)) for i, c in enumerate(polynomial) if c]
            parts += [_number(p, growth(1))] if p else []
            return _sum([Scaled(function.enclose(inner.factor)), *parts])
        if e.kind in ("sigmoid", "softplus") and inner.heading() < 0:
            ratio = FUNCTIONS["sigmoid"].enclose(-x)  # σ(u) = eᵘ σ(−u) ≤ softplus(u) ≤ eᵘ
            return self.exponential(u).times(Scaled(ratio | Interval(1, 1)))
        if e.kind == "erf1p" and inner.heading() < 0:
            # For u < 0, 1 + erf(u) is erf′(u) / (−2u) times a number in [1 − 1/(2u²), 1].
            ratio = (enclose(1 - Z**-2 / 2, x) | Interval(1, 1)).only_where(x.high < 0)
            return self(function.slope(u) / (-2 * u)).times(Scaled(ratio))
        if function.through == (0, 0) and inner.growth < LEVEL:  # f(u) = u f′(ξ), ξ in [0, u]
            return inner.times(Scaled(enclose(function.slope(Z), x | ZERO)))
        return Scaled(function.enclose(x))

    def exponential(self, u: Expr) -> Scaled:
        """exp(u). The polynomial part of u goes into the scale, and the rest into the factor."""
        weights = dict(terms(expand(u)))
        polynomial = [weights.get(Z**n, Fraction(0)) for n in range(_DEGREE, 0, -1)]
        rest = expand(u) - sum(c * Z ** (_DEGREE - i) for i, c in enumerate(polynomial))
        if self(rest).heading() and self(rest).growth >= growth(1, 0):
            pace = abs(self(rest).over(growth(1, 0))).pair(-1)[0]
            shift = self(rest).heading() * Fraction(min(pace / 2, 1))
            polynomial[-1] += shift
            rest -= shift * Z
        return Scaled(FUNCTIONS["exp"].enclose(self(rest).values()), growth(*polynomial, 0, 0))


@remembered
@np.errstate(all="ignore")
def approach(e: Expr, end: Point, side: int) -> Scaled:
    """e as z nears `end` from above (side 1) or below (side −1): z = ±t, or z = end + side / t."""
    tail = _Tail()
    e = substitute(e, -side * Z if abs(end) == INF else exact(end) + side * Z**-1)
    try:
        return tail(expand(together(rebuild(e, tail.unsaturated))))
    except ZeroDivisionError:  # e is defined nowhere
        return Scaled(_row(Interval(-INF, INF)))


class Value(NamedTuple):
    """A number or a limit: bounds on it, and its formula if it has one. (∞, ∞) is a proved ∞."""

    low: float
    high: float
    formula: Expr | None = None

    @staticmethod
    def of(constant: Expr) -> Value:
        return Value(*bounds(constant), constant)

    @property
    def infinite(self) -> bool:
        return self.low == INF or self.high == -INF

    def minus(self, other: Value) -> tuple[float, float]:
        """Bounds on the difference, whose sign is what counts."""
        if self.formula is None or other.formula is None:
            low, high = self.low - other.high, self.high - other.low
            return -INF if math.isnan(low) else low, INF if math.isnan(high) else high
        difference = self.formula - other.formula
        low, high = bounds(difference)
        return (0.0, 0.0) if low <= 0 <= high and is_zero(difference) else (low, high)


def is_regular(e: Expr, z: Interval) -> bool:
    """Whether every part of e is finite and no divisor is 0, so that e is continuous on z."""
    values = enclosures(z, e)
    divisors = [u for node in values if node.kind == "product" for u, n in node.parts if n < 0]
    finite = all(np.isfinite(x.ends).all() for x in values.values())
    return finite and all(abs(values[u]).low.all() for u in divisors)


@remembered
@np.errstate(all="ignore")
def limit(e: Expr, end: Point, side: int) -> Value:
    """Bounds on every limit point of e as z nears `end` from above (side 1) or below (side −1)."""
    if not e.varies:
        return Value.of(e)
    if is_finite(end) and is_regular(e, Interval.around(end)):
        return Value.of(substitute(e, end))
    scaled = approach(e, end, side)
    if heading := scaled.heading():
        return Value(heading * INF, heading * INF)
    values = scaled.values()
    low, high = (values[-1] & values[-2]).pair()
    return Value(low, high, low * ONE if low == high else None)
