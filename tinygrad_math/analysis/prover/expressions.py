"""Smooth formulas in one variable, with exact rational coefficients.

Like terms and like factors are collected as a formula is built, and equal formulas are one object.
So z − z is 0 and tanh(−z) is −tanh(z) with no rounding, which intervals alone could never show.
"""

from __future__ import annotations

import functools
import math
import weakref
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, TypeAlias

import numpy as np

from ...autodiff.internal import Array
from .budget import spend
from .intervals import INF, Interval, Point, increasing, real_power, wave

Operand: TypeAlias = "Expr | Fraction | float"
Parts: TypeAlias = "tuple[tuple[Expr, Any], ...]"

_MAX_BITS = 200_000


class OutOfReach(Exception):
    """The function cannot be analysed. The message says why."""


class Expr:
    """One of: the variable "z"; a "sum", constant + Σ weight · part; a "product", Π part^weight
    with whole weights; a "power", argument^constant; or a function of FUNCTIONS at an argument."""

    def __init__(self, kind: str, constant: Fraction, parts: Parts) -> None:
        self.kind, self.constant, self.parts = kind, constant, parts
        self.varies: bool = kind == "z" or any(part.varies for part, _ in parts)
        # Orders parts, and is the same in every run, so that rounding is too.
        self.rank: int = hash(
            (zlib.crc32(kind.encode()), constant, *[(p.rank, w) for p, w in parts])
        )

    @property
    def argument(self) -> Expr:
        return self.parts[0][0]

    @property
    def is_number(self) -> bool:
        return self.kind == "sum" and not self.parts

    def __add__(self, other: Operand) -> Expr:
        return total([(self, 1), (exact(other), 1)])

    def __sub__(self, other: Operand) -> Expr:
        return total([(self, 1), (exact(other), -1)])

    def __rsub__(self, other: Operand) -> Expr:
        return exact(other) - self

    def __neg__(self) -> Expr:
        return total([(self, -1)])

    def __mul__(self, other: Operand) -> Expr:
        return product([(self, 1), (exact(other), 1)])

    def __truediv__(self, other: Operand) -> Expr:
        return product([(self, 1), (exact(other), -1)])

    def __pow__(self, exponent: Fraction | float) -> Expr:
        """A fractional exponent needs a base that is not negative."""
        exponent = Fraction(exponent)
        if exponent.denominator == 1:
            return product([(self, int(exponent))])
        if self is ONE or (self is ZERO and exponent > 0):
            return self
        return _make("power", exponent, ((self, 1),))

    __radd__, __rmul__ = __add__, __mul__


_made: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()


def _make(kind: str, constant: Fraction = Fraction(0), parts: Parts = ()) -> Expr:
    spend((1 + len(parts)) / 8)
    key = (kind, constant, parts)
    return _made.get(key) or _made.setdefault(key, Expr(*key))


def exact(x: Operand) -> Expr:
    """A number as a formula. A float stands for precisely its own value."""
    return x if isinstance(x, Expr) else _make("sum", Fraction(x))


Z, ZERO, ONE = _make("z"), exact(0), exact(1)


def _ordered(weights: dict[Expr, Any]) -> Parts:
    return tuple(sorted(((p, w) for p, w in weights.items() if w), key=lambda item: item[0].rank))


def total(terms: Iterable[tuple[Expr, Any]], constant: Fraction = Fraction(0)) -> Expr:
    """constant + Σ weight · term."""
    weights: dict[Expr, Any] = {}
    for term, weight in terms:
        if term.kind == "sum":
            constant += weight * term.constant
        for part, inner in term.parts if term.kind == "sum" else [(term, Fraction(1))]:
            weights[part] = weights.get(part, 0) + weight * inner
    parts = _ordered(weights)
    if not constant and len(parts) == 1 and parts[0][1] == 1:
        return parts[0][0]
    return _make("sum", constant, parts)


def content(e: Expr) -> tuple[Fraction, Expr]:
    """(k, u) with e = k · u, where all multiples of e have the same u."""
    if e.kind != "sum":
        return Fraction(1), e
    if e.is_number:
        return e.constant, ONE
    scale = e.parts[0][1]
    return scale, total([(e, 1 / scale)])


def factors(e: Expr) -> Parts:
    """The (base, exponent) pairs of a formula whose content is 1."""
    return e.parts if e.kind == "product" else () if e is ONE else ((e, 1),)


def product(powers: Iterable[tuple[Expr, int]]) -> Expr:
    """Π base^exponent. It cancels u / u, so the caller must know that no divisor is 0."""
    scale = Fraction(1)
    exponents: dict[Expr, Any] = {}
    for base, exponent in powers:
        k, base = content(base)
        if abs(exponent) * (k.numerator.bit_length() + k.denominator.bit_length()) > _MAX_BITS:
            raise OutOfReach("Its powers are too high to work with exactly.")
        scale *= k**exponent
        for part, inner in factors(base):
            exponents[part] = exponents.get(part, 0) + exponent * inner
    parts = _ordered(exponents)
    if not parts:
        return exact(scale)
    alone = len(parts) == 1 and parts[0][1] == 1
    return total([(parts[0][0] if alone else _make("product", parts=parts), scale)])


@dataclass(frozen=True)
class Function:
    """What is known of a function that is analytic wherever it is defined."""

    enclose: Callable[[Interval], Interval]
    slope: Callable[[Expr], Expr]
    through: tuple[float, float] | None
    """A point of its graph that floats hold exactly."""
    parity: Literal["odd", "even"] | None = None
    sign: Literal["positive", "argument"] | None = None


def _rising(
    f: Callable[[Array], Array],
    slope: Callable[[Expr], Expr],
    through: tuple[float, float] | None,
    within: tuple[float, float] = (-INF, INF),
    start: float = -INF,
    parity: Literal["odd"] | None = None,
) -> Function:
    sign: Any = "positive" if within[0] >= 0 else "argument" if through == (0, 0) else None
    return Function(
        lambda x: increasing(f, x, through, within, start), slope, through, parity, sign
    )


def _sigmoid(x: Array) -> Any:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def _bell(u: Expr) -> Expr:
    """2 exp(−u²) / √π, with π as 4 arctan 1 so that it is not rounded."""
    return call("exp", -(u**2)) * call("arctan", ONE) ** -0.5


_erf, _erfc = np.vectorize(math.erf, "d"), np.vectorize(math.erfc, "d")

# The slopes are exact, unlike the engine's gradient rules, which hold rounded constants. They are
# also written so as not to cancel: sech² keeps its sign and precision where 1 − tanh² has neither.
FUNCTIONS: dict[str, Function] = {
    "exp": _rising(np.exp, lambda u: call("exp", u), (0, 1), (0, INF)),
    "expm1": _rising(np.expm1, lambda u: call("exp", u), (0, 0), (-1, INF)),
    "log": _rising(np.log, lambda u: u**-1, (1, 0), start=0),
    "log1p": _rising(np.log1p, lambda u: (1 + u) ** -1, (0, 0), start=-1),
    "sigmoid": _rising(_sigmoid, lambda u: call("sech2", u / 2) / 4, (0, 0.5), (0, 1)),
    "softplus": _rising(lambda x: np.logaddexp(x, 0), lambda u: call("sigmoid", u), None, (0, INF)),
    "tanh": _rising(np.tanh, lambda u: call("sech2", u), (0, 0), (-1, 1), parity="odd"),
    "erf": _rising(_erf, _bell, (0, 0), (-1, 1), parity="odd"),
    "arctan": _rising(np.arctan, lambda u: (1 + u**2) ** -1, (0, 0), parity="odd"),
    "sinh": _rising(np.sinh, lambda u: call("cosh", u), (0, 0), parity="odd"),
    "sin": Function(lambda x: wave(np.sin, x, 0.5), lambda u: call("cos", u), (0, 0), "odd"),
    "cos": Function(lambda x: wave(np.cos, x, 0), lambda u: -call("sin", u), (0, 1), "even"),
    "cosh": Function(
        lambda x: increasing(np.cosh, abs(x), (0, 1)),
        lambda u: call("sinh", u),
        (0, 1),
        "even",
        "positive",
    ),
    "sech2": Function(
        lambda x: increasing(lambda v: np.cosh(v) ** -2.0, -abs(x), (0, 1), (0, 1)),
        lambda u: -2 * call("sech2", u) * call("tanh", u),
        (0, 1),
        "even",
        "positive",
    ),
    "erf1p": _rising(lambda x: _erfc(-x), _bell, (0, 1), (0, 2)),  # 1 + erf
}


def call(name: str, u: Expr) -> Expr:
    """The named function of u."""
    function = FUNCTIONS[name]
    if function.through and u is exact(function.through[0]):
        return exact(function.through[1])
    if function.parity and content(u)[0] < 0:
        return call(name, -u) * (-1 if function.parity == "odd" else 1)
    return _make(name, parts=((u, 1),))


def nodes(*roots: Expr) -> list[Expr]:
    """Every formula inside the roots once, each after its parts."""
    done: dict[Expr, None] = {}
    pending = list(roots)
    while pending:
        if pending[-1] in done:
            pending.pop()
        elif missing := [part for part, _ in pending[-1].parts if part not in done]:
            pending += missing
        else:
            done[pending.pop()] = None
    spend(len(done) / 32)
    return list(done)


def rebuild(e: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The formula with `change` applied to every node, from the inside out."""
    new: dict[Expr, Expr] = {}
    for node in nodes(e):
        parts = [(new[part], weight) for part, weight in node.parts]
        if tuple(parts) == node.parts:
            made = node
        elif node.kind == "sum":
            made = total(parts, node.constant)
        elif node.kind == "product":
            made = product(parts)
        elif node.kind == "power":
            made = parts[0][0] ** node.constant
        else:
            made = call(node.kind, parts[0][0])
        new[node] = change(made)
    return new[e]


def substitute(e: Expr, value: Operand) -> Expr:
    """e with `value` in place of z."""
    inner = exact(value)
    marker = _make("substituted")  # else a z that `value` brings in could be replaced again
    hidden = rebuild(e, lambda node: marker if node is Z else node)
    return rebuild(hidden, lambda node: inner if node is marker else node)


def differentiate(e: Expr) -> Expr:
    """de/dz."""
    slopes: dict[Expr, Expr] = {}
    for node in nodes(e):
        if node is Z or not node.varies:
            slope = ONE if node is Z else ZERO
        elif node.kind == "sum":
            slope = total((slopes[part], weight) for part, weight in node.parts)
        elif node.kind == "product":
            slope = total((product([(node, 1), (u, -1), (slopes[u], 1)]), n) for u, n in node.parts)
        elif node.kind == "power":
            slope = node.constant * node.argument ** (node.constant - 1) * slopes[node.argument]
        else:
            slope = FUNCTIONS[node.kind].slope(node.argument) * slopes[node.argument]
        slopes[node] = slope
    return slopes[e]


@np.errstate(all="ignore")
def enclosures(z: Interval, *roots: Expr) -> dict[Expr, Interval]:
    """For every node of the formulas, intervals that hold its values while z is in each of `z`."""
    values: dict[Expr, Interval] = {}
    order = nodes(*roots)
    spend(sum(len(node.parts) + 1 for node in order) * (1 + len(z.low) / 500))
    for node in order:
        if node is Z:
            value = z
        elif node.kind == "sum":
            terms = [values[u] if k == 1 else values[u] * Interval.around(k) for u, k in node.parts]
            if node.constant or not terms:
                terms.append(Interval.around(node.constant))
            value = functools.reduce(Interval.__add__, terms)
        elif node.kind == "product":
            value = functools.reduce(Interval.__mul__, (values[u] ** n for u, n in node.parts))
        elif node.kind == "power":
            value = real_power(values[node.argument], node.constant)
        else:
            value = FUNCTIONS[node.kind].enclose(values[node.argument])
        values[node] = value
    for root in roots:
        values[root] = Interval(*np.broadcast_to(values[root].ends, z.ends.shape))
    return values


def enclose(e: Expr, z: Interval) -> Interval:
    """Intervals that hold the values of e while z is in each of `z`."""
    return enclosures(z, e)[e]


def bounds(e: Expr, low: Point = 0.0, high: Point = 0.0) -> tuple[float, float]:
    """Bounds on e for low ≤ z ≤ high. A constant needs no range."""
    return enclose(e, Interval.around(low, high)).pair()
