"""The ground that every proof stands on, against exact fractions and mpmath."""

import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from mpmath import mpf

import tinygrad_math as tm
from tinygrad_math.analysis.prover import intervals
from tinygrad_math.analysis.prover.algebra import derivative, expand, is_zero, together
from tinygrad_math.analysis.prover.expressions import (
    FUNCTIONS,
    Z,
    bounds,
    call,
    enclose,
    substitute,
)
from tinygrad_math.analysis.prover.formula import RULES
from tinygrad_math.analysis.prover.intervals import Interval
from tinygrad_math.analysis.prover.tails import STARTS, approach, limit
from tinygrad_math.autodiff.ops import elementwise
from tinygrad_math.autodiff.ops.registry import BUILT_IN

INF = math.inf
EXACT = {
    **{
        name: getattr(mpmath, name)
        for name in ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "sinh", "cosh"]
    },
    "arctan": mpmath.atan,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "sech2": lambda x: mpmath.sech(x) ** 2,
    "erf1p": lambda x: mpmath.erfc(-x),
}


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workdps(50), np.errstate(all="ignore"):
        yield


def arguments(name):
    rng = np.random.default_rng(0)
    largest = 300 if name in ("sin", "cos", "log", "log1p", "arctan") else 3
    sizes = 10 ** np.concatenate([rng.uniform(-320, largest, 150), rng.uniform(-3, 3, 350)])
    near_zeros = [*(np.pi / 2 * np.arange(1, 40)), *(1 + rng.normal(0, 1e-9, 10))]
    x = np.array(
        [0, *sizes, *-sizes, *near_zeros, *np.arange(-760, -700, 3), *np.arange(-28, -25, 0.1)]
    )
    return x[x > {"log": 0, "log1p": -1}.get(name, -INF)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_stays_within_a_quarter_of_the_padding(name, monkeypatch):
    monkeypatch.setattr(intervals, "PADDING", intervals.PADDING / 4)
    x = arguments(name)
    for z, low, high in zip(x, *FUNCTIONS[name].enclose(Interval(x, x)).ends, strict=True):
        assert low <= EXACT[name](mpf(z)) <= high, z
        assert high - low <= 1e-14 * abs(high) + 1e-300 or max(-low, high) == INF or abs(z) > 1e6


@pytest.mark.parametrize(
    "exponent", [Fraction(0.3), Fraction(0.3) - 1, Fraction(1, 3), Fraction(-7, 2)]
)
def test_real_powers(exponent):
    x = arguments("log")
    for z, low, high in zip(x, *intervals.real_power(Interval(x, x), exponent).ends, strict=True):
        assert low <= mpf(z) ** (mpf(exponent.numerator) / exponent.denominator) <= high


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_interval_holds_the_values_inside_it(name):
    rng = np.random.default_rng(1)
    low = rng.uniform(0.01 if name.startswith("log") else -9, 9, 60)
    high = low + rng.exponential(2, 60)
    found = FUNCTIONS[name].enclose(Interval(low, high))
    for i in range(60):
        for z in np.linspace(low[i], high[i], 9):
            assert found.low[i] <= EXACT[name](mpf(z)) <= found.high[i]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_the_table_says_of_each_function(name):
    function, f = FUNCTIONS[name], EXACT[name]
    for z in (0.3, 1.7) if name.startswith("log") else (-2.1, 0.3, 1.7):
        low, high = bounds(derivative(call(name, Z)), z, z)
        assert low <= mpmath.diff(f, z) <= high < low + 1e-12
        assert function.parity is None or f(-z) == {"odd": -1, "even": 1}[function.parity] * f(z)
        assert function.sign is None or f(z) * {"positive": 1, "argument": z}[function.sign] > 0
    assert function.through is None or f(function.through[0]) == function.through[1]


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, lambda a, b: a * b**-3])
def test_arithmetic_rounds_outward(op):
    rng = np.random.default_rng(2)
    special = [1, 0.5, 3, 0.1, 2**24 + 1, 2.0**-1074, 2.0**-537, 2.0**1023, 1.7e308]
    pool = np.array([*special, *rng.normal(size=9), *10 ** rng.uniform(-320, 308, 9)])
    a, b = (x.ravel() for x in np.meshgrid([0, *pool, *-pool], [*pool, *-pool]))
    found = op(Interval(a, a), Interval(b, b))
    for x, y, low, high in zip(*(v.tolist() for v in (a, b, *found.ends)), strict=True):
        assert low <= op(Fraction(x), Fraction(y)) <= high, (x, y)


def test_exact_results_stay_exact():
    assert (Interval(0, 1) * Interval(0.25, 0.25) + Interval(1, 1)).pair() == (1, 1.25)
    assert (Interval(-2, 1) ** 2).pair() == (0, 4)
    assert (Interval(0, 1) * Interval(1, INF)).pair() == (0, INF)
    assert (Interval(0, 2) ** -1).pair() == (0.5, INF)
    assert (Interval(-1, 2) ** -1).pair() == (-INF, INF)
    assert Interval.around(Fraction(1, 3)).pair() == (1 / 3, math.nextafter(1 / 3, 1))
    assert Interval.around(Fraction(-(10**400))).pair() == (-INF, -intervals.LARGEST)


def test_every_elementwise_primitive_has_a_rule_or_is_meant_not_to():
    ops = {op for op in vars(elementwise).values() if isinstance(op, tm.Op)}
    assert ops <= set(BUILT_IN.values())
    unread = {op.name for op in ops - set(RULES) if not op.expansion_rule}
    assert unread == {"isnan", "isfinite", "copy", "detach"}


def test_algebra_keeps_the_value():
    e = (1 + Z) ** -1 - Z * (1 + Z) ** -2 + (call("tanh", Z) - 2) ** 3 * (Z + 0.1)
    z = Interval([0.5, 3], [0.5, 3])
    expected = [1 / (1 + x) ** 2 + (math.tanh(x) - 2) ** 3 * (x + 0.1) for x in (0.5, 3)]
    for form in (e, expand(e), together(e), substitute(substitute(e, Z - 1), Z + 1)):
        np.testing.assert_allclose(enclose(form, z).ends, [expected] * 2, rtol=1e-11)
    assert is_zero(1 + call("tanh", Z) - 2 * call("sigmoid", 2 * Z))
    assert not is_zero(1 + call("tanh", Z) - 2 * call("sigmoid", Z))


TAILS = [
    (Z * call("exp", -Z), lambda z: z * mpmath.exp(-z), 0),
    (Z**20 * call("exp", -Z), lambda z: z**20 * mpmath.exp(-z), 0),
    (call("softplus", Z) - Z, lambda z: mpmath.log1p(mpmath.exp(-z)), 0),
    (Z * (call("erf", Z - 6) - 1), lambda z: -z * mpmath.erfc(z - 6), 0),
    (Z * call("sin", Z**-1), lambda z: z * mpmath.sin(1 / z), 1),
    (call("log", Z) * Z**-0.5, lambda z: mpmath.log(z) / mpmath.sqrt(z), 0),
    (call("log", call("cosh", Z)) / Z, lambda z: mpmath.log(mpmath.cosh(z)) / z, 1),
    (call("tanh", Z - 10), lambda z: mpmath.tanh(z - 10), 1),
    (call("exp", Z * call("log", 2 + 0 * Z)), lambda z: 2**z, INF),
    (Z - 100 * call("log", Z), lambda z: z - 100 * mpmath.log(z), INF),
]


@pytest.mark.parametrize(("e", "f", "end"), TAILS)
def test_tails_hold_every_later_value(e, f, end):
    values = approach(e, INF, -1).values()
    for i, start in enumerate(STARTS[:8]):
        for z in start * np.array([1, 1.3, 2, 5, 40]):
            assert values.low[i] <= f(mpf(z)) <= values.high[i], z
    assert limit(e, INF, -1)[:2] == (end, end)


@pytest.mark.parametrize(
    ("e", "reached"),
    [
        (call("sin", Z), (-1, 1)),
        (Z * (1 + call("sin", Z)), (0, INF)),
        (((Z**2 + Z) ** 0.5 - Z), (0.5, 0.5)),
        (((Z**2 - 1) ** 0.5 - Z) ** -1, (-INF, -INF)),
        (call("exp", call("exp", Z)) * call("exp", -call("exp", Z)), (1, 1)),
    ],
)
def test_a_limit_that_is_hard_to_see_is_never_misjudged(e, reached):
    found = limit(e, INF, -1)
    assert found.low <= reached[0] and reached[1] <= found.high
