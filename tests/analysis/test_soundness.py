"""No enclosure or verdict about a random expression may be contradicted by mpmath."""

import contextlib
import dataclasses
import functools
import itertools
import math
import random

import mpmath
import pytest
from mpmath import mpf

from tests.analysis.random_functions import (
    CONSTANTS,
    DIGITS,
    Doubtful,
    Undefined,
    as_function,
    exactly,
    random_tree,
)
from tinygrad_math import analysis

STEP = mpf(2) ** -200  # of difference quotients
NOISE = mpf(2) ** -700  # above mpmath's own rounding
DOMAINS = [None, None, None, (-3, 3), (0.25, 40), (-math.inf, 1)]


class Judge:
    """Holds a report against the function's values at points chosen to catch it out."""

    def __init__(self, tree, report, rng):
        self.report = report
        self.f = functools.cache(functools.partial(exactly, tree))
        points = {*CONSTANTS, *(rng.gauss(0, scale) for scale in (1, 3, 12) * 8)}
        points |= {sign * 10.0**k for sign in (1, -1) for k in (-9, -3, 1, 2, 4, 9)}
        for name in ("fixed_points", "kinks", "jumps", "steep_regions"):
            for low, high in (getattr(report, name).value or [])[:3]:
                points |= {low, high, (low + high) / 2, low - 1e-5, high + 1e-5}
        self.points = sorted(mpf(z) for z in points if math.isfinite(z))

    def each(self, finding, check, points=None):
        low, high = finding.domain
        for z in points or self.points:
            if low <= z <= high:
                with contextlib.suppress(Undefined, Doubtful):
                    assert check(z), (finding, float(z))

    def neighbours(self, finding, check):
        kept = []
        self.each(finding, lambda z: [self.f(z), kept.append(z)])
        for a, b in itertools.pairwise(kept):
            slack = NOISE * (1 + abs(self.f(a)))
            assert check(a, b, self.f(b) - self.f(a), slack), (finding, float(a), float(b))

    def slopes(self, z, step=STEP):
        if not self.report.domain[0] < z < self.report.domain[1]:
            raise Doubtful
        if abs(self.f(z)) > 1e100:
            raise Doubtful
        return (self.f(z) - self.f(z - step)) / step, (self.f(z + step) - self.f(z)) / step

    def breaks(self, z):
        """Whether the difference quotients grow as they do at a jump."""
        coarse, fine = (max(map(abs, self.slopes(z, step))) for step in (STEP, STEP**2))
        return fine * STEP**2 > 1e-60 and fine * STEP > coarse * (1 - mpf(10) ** -30)

    def bends(self, z):
        """Whether the two sides' slopes differ, by no less as the step shrinks."""
        coarse, fine = (abs(mpmath.fsub(*self.slopes(z, step))) for step in (STEP, STEP**2))
        return fine > 1e-30 and fine > coarse * (1 - mpf(10) ** -30)

    def is_steep(self, z):
        """Whether φ has a slope at z, and it is clearly above 1 in size."""
        coarse, fine = (min(map(abs, self.slopes(z, step))) for step in (STEP, STEP**2))
        return 1 + 1e-9 < fine < 2 * coarse and not self.bends(z)

    def is_defined(self, z):
        try:
            return self.f(z) is not None
        except Undefined:
            return False

    def rule(self):
        r, f = self.report, self.f
        self.each(r.range, lambda z: at_most(r.range.value[0], f(z), r.range.value[1]))
        k = r.lipschitz.value[1]
        self.neighbours(r.lipschitz, lambda a, b, rise, slack: abs(rise) <= k * (b - a) + slack)
        self.each(r.lipschitz, lambda z: max(map(abs, self.slopes(z))) <= k * (1 + STEP) + 1e-100)
        if r.contraction.value:
            assert k < 1
        self.rule_on_direction()
        self.rule_on_places()
        self.rule_on_witnesses()
        for finding in (r.continuous, r.differentiable, r.bounded, r.injective, r.odd):
            if finding.value:
                self.each(finding, self.is_defined)
        if r.continuous.value:
            self.each(r.continuous, lambda z: not self.breaks(z))
        if r.differentiable.value:
            self.each(r.differentiable, lambda z: not self.bends(z))
        if r.odd.value:
            self.each(r.odd, lambda z: abs(f(z) + f(-z)) <= NOISE * (1 + abs(f(z))))
        if r.odd.value is False and len(r.odd.witness) == 1:
            self.each(r.odd, lambda z: f(z) != -f(-z), [mpf(r.odd.witness[0])])
        if r.polynomial.value:
            self.each(r.polynomial, lambda z: abs(difference(f, z, 30)) < 1e-200, [mpf(0.5)])

    def rule_on_witnesses(self):
        """A refutation must be borne out at, or on the way to, the place that it names."""
        r, f = self.report, self.f

        def beside(z, step=STEP):
            near = [mpmath.sign(z) / step**0.2] if math.isinf(z) else [z - step, z, z + step]
            return [mpf(x) for x in near if r.domain[0] < x < r.domain[1] and self.is_defined(x)]

        def size(z, step):
            return max(abs(f(x)) for x in beside(z, step) if x != z)

        def confirm(finding, check):
            if finding.value is False and len(finding.witness) == 1:
                self.each(finding, check, [mpf(finding.witness[0])])

        def is_exact(z):  # else the place is a fraction, and the witness only its nearest float
            return math.isinf(z) or z * 2**20 % 1 == 0

        confirm(r.continuous, lambda z: not is_exact(z) or not self.is_defined(z) or self.parts(z))
        confirm(r.bounded, lambda z: not is_exact(z) or size(z, STEP**2) > size(z, STEP))
        if r.continuous.value and r.lipschitz.value[0] < math.inf:
            confirm(
                r.contraction,
                lambda z: (
                    not is_exact(z)
                    or max(abs(s) for x in beside(z) for s in self.slopes(x, STEP**2)) > 0.999
                ),
            )
        for low, high in r.kinks.value[:3] if r.kinks.proved else []:
            if low == high:
                self.each(r.kinks, lambda z: self.bends(z) or self.is_vertical(z), [mpf(low)])

    def parts(self, z):
        """Whether φ stays away from φ(z) on one side."""
        return max(map(abs, self.slopes(z))) * STEP > 1e-30

    def is_vertical(self, z):
        return abs(self.slopes(z, STEP**2)[0]) > 1.5 * abs(self.slopes(z)[0])

    def rule_on_direction(self):
        order, direction = self.report.monotonic, self.report.preserves_direction
        if order.value == "no" and len(order.witness) == 3:
            with contextlib.suppress(Doubtful):
                a, b, c = map(self.f, order.witness)
                assert sorted(order.witness) == list(order.witness) and (b - a) * (b - c) > 0, order
        elif order.proved and order.value != "no":
            self.each(order, self.is_defined)
            if order.value in ("strictly increasing", "non-decreasing", "constant"):
                self.neighbours(order, lambda a, b, rise, slack: rise >= -slack)
            if order.value in ("strictly decreasing", "non-increasing", "constant"):
                self.neighbours(order, lambda a, b, rise, slack: rise <= slack)
            if order.value.startswith("strictly"):
                self.neighbours(
                    order, lambda a, b, rise, _: rise or not 0.1 < abs(a) < 1 or b - a < 0.01
                )
        if direction.value is False:
            up, down = map(mpf, direction.witness)
            self.each(direction, lambda z: self.slopes(z)[0] > -1e-50, [up])
            self.each(direction, lambda z: self.slopes(z)[0] < 1e-50, [down])
        elif direction.value:
            seen = []
            self.each(direction, lambda z: self.breaks(z) or [seen.extend(self.slopes(z))])
            assert not min(seen, default=0) < -1e-30 < 1e-30 < max(seen, default=0), direction

    def rule_on_places(self):
        r, f = self.report, self.f
        fixed, steep = r.fixed_points, r.steep_regions

        def crosses(a, b):
            return (f(a) - a) * (f(b) - b) < 0 and min(abs(f(a) - a), abs(f(b) - b)) > NOISE * 1e9

        if r.continuous.value and r.continuous.domain == r.domain:
            self.neighbours(fixed, lambda a, b, *_: not crosses(a, b) or meets(fixed, a, b))
        self.each(r.jumps, lambda z: not self.breaks(z) or meets(r.jumps, z, z))
        self.each(r.kinks, lambda z: not self.bends(z) or meets(r.kinks, z, z) or self.breaks(z))
        self.each(steep, lambda z: not self.is_steep(z) or meets(steep, z, z))
        for low, high in fixed.value[:3] if fixed.proved else []:
            inner = [z for z in self.points if low + 1e-6 < z < high - 1e-6]
            self.each(fixed, lambda z: abs(f(z) - z) < 1e-200, inner or [math.nan])
            if high - low < 1e-6 and not meets(r.jumps, low, high):
                self.each(fixed, lambda z, b=high: (f(z) - z) * (f(b) - b) < 1e-60, [mpf(low)])
        for low, high in steep.value[:3] if steep.proved else []:
            inner = [
                z for z in self.points if low + 1e-6 * (1 + abs(z)) < z < high - 1e-6 * (1 + abs(z))
            ]
            self.each(steep, lambda z: abs(self.slopes(z)[0]) > 1 - 1e-9, inner or [math.nan])
        if r.gradient_preserving.value is False:
            self.each(r.gradient_preserving, lambda z: not self.is_steep(z))


def at_most(low, x, high):
    slack = NOISE * (1 + abs(x))
    return low - slack <= x <= high + slack


def meets(finding, a, b):
    """Whether a listed interval reaches into [a, b], or the finding says nothing about it."""
    silent = finding.value is None or a < finding.domain[0] or b > finding.domain[1]
    return silent or any(low <= b and a <= high for low, high in finding.value)


def difference(f, z, n):
    return sum((-1) ** i * math.comb(n, i) * f(z + mpf(i) / 64) for i in range(n + 1))


def try_seed(seed):
    rng = random.Random(seed)
    tree = random_tree(rng, rng.choice([2, 3, 3]))
    report = analysis.analyze(as_function(tree), rng.choice(DOMAINS))
    with mpmath.workdps(DIGITS):
        Judge(tree, report, rng).rule()
    return report


@pytest.mark.parametrize("seed", range(40))
def test_mpmath_contradicts_nothing(seed, monkeypatch):
    monkeypatch.setattr("tinygrad_math.analysis.prover.prover._WORK", 12_000)  # give up sooner
    report = try_seed(seed)
    assert "Nothing could be proved" not in str(report)


@pytest.mark.parametrize(
    ("tree", "field", "lie"),
    [
        (("tanh", "z"), "range", (-1.0, 0.999999)),
        (("tanh", "z"), "lipschitz", (0.999999, 0.999999)),
        (("tanh", "z"), "monotonic", "non-increasing"),
        (("sigmoid", "z"), "fixed_points", []),
        (("sigmoid", "z"), "fixed_points", [(0.6590461, 0.6590462)]),
        (("sigmoid", "z"), "odd", True),
        (("sigmoid", "z"), "polynomial", True),
        (("relu", "z"), "monotonic", "strictly increasing"),
        (("relu", "z"), "differentiable", True),
        (("relu", "z"), "kinks", []),
        (("step", "z"), "continuous", True),
        (("step", "z"), "jumps", []),
        (("square", "z"), "preserves_direction", True),
        (("square", "z"), "steep_regions", []),
        (("square", "z"), "kinks", [(0.0, 0.0)]),
        (("square", "z"), "gradient_preserving", False),
    ],
)
def test_the_judge_catches_a_lie(tree, field, lie):
    report = analysis.analyze(as_function(tree))
    forged = dataclasses.replace(getattr(report, field), value=lie)
    with mpmath.workdps(DIGITS), pytest.raises(AssertionError):
        Judge(tree, dataclasses.replace(report, **{field: forged}), random.Random(0)).rule()
