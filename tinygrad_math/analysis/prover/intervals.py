"""Interval arithmetic on NumPy arrays, rounded outward wherever a result is not exact.

An interval holds real numbers, so an infinite end only means "no bound" and 0 · ∞ is 0. A function
encloses its values at the points where it is defined; whether it is defined is decided elsewhere.
Callers switch NumPy's floating-point warnings off.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from ...autodiff.internal import Array

Point: TypeAlias = Fraction | float
"""An exact place on the extended real line. Python compares the two types exactly."""

PADDING = 2.0**-48
"""The relative error allowed to an elementary function: 16 to 32 units in the last place."""

INF = math.inf
LARGEST, SMALLEST = sys.float_info.max, sys.float_info.min


def floor(x: Point) -> float:
    """The greatest float that is at most x."""
    if isinstance(x, float):
        return x
    try:
        near = x.numerator / x.denominator
    except OverflowError:
        return LARGEST if x > 0 else -INF
    n, d = near.as_integer_ratio()
    return near if n * x.denominator <= x.numerator * d else math.nextafter(near, -INF)


def is_finite(x: Point) -> bool:
    return -INF < x < INF


def ceiling(x: Point) -> float:
    """The least float that is at least x."""
    return 0.0 - floor(-x)


class Interval:
    """A row of closed intervals. `ends` has shape (2, n): the lower ends, then the upper ones."""

    __slots__ = ("ends",)

    def __init__(self, low: Any, high: Any) -> None:
        self.ends: Array = np.array([low, high], np.float64).reshape(2, -1)

    @staticmethod
    def around(low: Point, high: Point | None = None) -> Interval:
        """The narrowest interval that holds an exact number, or all between two."""
        return Interval(floor(low), ceiling(low if high is None else high))

    @property
    def low(self) -> Array:
        return self.ends[0]  # type: ignore[no-any-return]

    @property
    def high(self) -> Array:
        return self.ends[1]  # type: ignore[no-any-return]

    def pair(self, index: int = 0) -> tuple[float, float]:
        """One of the intervals, as Python floats."""
        return float(self.low[index]) + 0.0, float(self.high[index]) + 0.0

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.low[index], self.high[index])

    def __and__(self, other: Interval) -> Interval:
        return Interval(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def __or__(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def only_where(self, valid: Any) -> Interval:
        """These intervals where they are valid, and the whole line elsewhere."""
        return Interval(np.where(valid, self.low, -INF), np.where(valid, self.high, INF))

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __abs__(self) -> Interval:
        nearest = np.maximum(np.maximum(self.low, -self.high), 0.0)
        return Interval(nearest, np.maximum(-self.low, self.high))

    def __add__(self, other: Interval) -> Interval:
        a, b = self.ends, other.ends
        total = a + b
        part = total - a
        error = (a - (total - part)) + (b - part)  # exactly a + b − total, unless it overflows
        safe = np.isfinite(error) & (error * np.sign(_OUTWARD) <= 0)
        return Interval(*np.where(safe, total, np.nextafter(total, _OUTWARD)))

    def __sub__(self, other: Interval) -> Interval:
        return self + -other

    def __mul__(self, other: Interval) -> Interval:
        a, b = self.ends[:, None], other.ends[None]
        zero = (a == 0) | (b == 0)
        product = np.where(zero, 0.0, a * b)
        short = (a == a.astype(np.float32)) & (b == b.astype(np.float32))  # 48 bits in all
        low, high = _outward(product, zero | short | (np.abs(a) == 1) | (np.abs(b) == 1))
        return Interval(low.min((0, 1)), high.max((0, 1)))

    def __pow__(self, n: int) -> Interval:
        if n < 0:
            return (self**-n)._reciprocal()
        if n <= 1:
            return self if n else ONE
        if n % 2:
            return self * self ** (n - 1)
        half = abs(self) ** (n // 2)
        return half * half

    def _reciprocal(self) -> Interval:
        inverse = 1 / self.ends
        exact = (np.abs(np.frexp(self.ends)[0]) == 0.5) & np.isfinite(inverse)
        low, high = _outward(inverse, exact)
        return Interval(
            np.where(self.high == 0, -INF, low[1]), np.where(self.low == 0, INF, high[0])
        ).only_where((self.low >= 0) | (self.high <= 0))


_OUTWARD = np.array([[-INF], [INF]])
ZERO, ONE = Interval(0, 0), Interval(1, 1)


def _outward(x: Array, exact: Array) -> tuple[Array, Array]:
    """Bounds on the numbers that were rounded to x. One that underflowed keeps its sign."""
    zero, negative = x == 0, np.signbit(x)
    return (
        np.where(exact | (zero & ~negative), x, np.nextafter(x, -INF)),
        np.where(exact | (zero & negative), x, np.nextafter(x, INF)),
    )


def _padded(low: Array, high: Array) -> Interval:
    low, high = np.minimum(low, LARGEST), np.maximum(high, -LARGEST)
    return Interval(
        low - (np.abs(low) * PADDING + SMALLEST), high + (np.abs(high) * PADDING + SMALLEST)
    )


def increasing(
    f: Callable[[Array], Array],
    x: Interval,
    through: tuple[float, float] | None,
    within: tuple[float, float] = (-INF, INF),
    start: float = -INF,
) -> Interval:
    """f(x), for an f that rises from `start` on, exactly `through` a point and `within` bounds."""
    ends = np.maximum(x.ends, start)
    y = _padded(*f(ends)) & Interval(*within)
    if through is None:
        return y
    at, value = through
    return y & Interval(np.where(ends[0] >= at, value, -INF), np.where(ends[1] <= at, value, INF))


def real_power(x: Interval, exponent: Fraction) -> Interval:
    """xᵖ for x ≥ 0. The exponent need not be a float: the result is monotonic in it."""
    sign = 1 if exponent > 0 else -1
    within = (0, INF) if sign > 0 else (-INF, 0)

    def rising(p: float) -> Interval:
        return increasing(lambda v: sign * np.abs(v) ** p, x, (1, sign), within, start=0)

    y = rising(floor(exponent)) | rising(ceiling(exponent))
    return y if sign > 0 else -y


def wave(f: Callable[[Array], Array], x: Interval, crest: float) -> Interval:
    """sin or cos, which is 1 at `crest` half turns and alternates with −1 at each half turn."""
    y = f(np.where(np.isfinite(x.ends), x.ends, 0.0))
    turns = x.ends / np.pi - crest
    first, last = turns + np.sign(_OUTWARD) * (np.abs(turns) + 1) * PADDING

    def reaches(parity: int) -> Any:
        return ~(np.ceil((first - parity) / 2) > np.floor((last - parity) / 2))

    low, high = _padded(y.min(0), y.max(0)).ends
    low, high = np.where(reaches(1), -1, low), np.where(reaches(0), 1, high)
    origin = (x.low == 0) & (x.high == 0)
    return Interval(np.where(origin, y[0], low), np.where(origin, y[0], high)) & Interval(-1, 1)
