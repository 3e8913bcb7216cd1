"""What `analyze` proves, against values known from mathematics."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.analysis import Finding, analyze
from tinygrad_math.analysis.prover import prover
from tinygrad_math.analysis.prover.prover import Prover
from tinygrad_math.nn import functional as F

INF = math.inf
LINE = (-INF, INF)
STRICT, WEAK = "strictly increasing", "non-decreasing"
THIRD = 1 / math.sqrt(3)


def cube(z):
    return z**3


def logistic(z):
    return 1 / (1 + tm.exp(-z))


def needle(z):
    return tm.tanh(z) - 1e-3 * tm.exp(-(((z - 3.14159) / 1e-6) ** 2))


report = functools.cache(analyze)


def settled(finding):
    assert (finding.status, finding.domain) == ("proved", LINE), finding
    return finding.value


def assert_places(found, expected):
    expected = [x if isinstance(x, tuple) else (x, x) for x in expected]
    np.testing.assert_allclose(np.reshape(found, (-1, 2)), np.reshape(expected, (-1, 2)), 0, 1e-9)


@pytest.mark.parametrize(
    ("phi", "monotonic", "values", "lipschitz", "fixed", "steep"),
    [
        ("step", WEAK, (0, 1), INF, [1], []),
        ("bipolar_step", WEAK, (-1, 1), INF, [-1, 1], []),
        ("relu", WEAK, (0, INF), 1, [(0, INF)], [(0, INF)]),
        ("leaky_relu", STRICT, LINE, 1, [(0, INF)], [(0, INF)]),
        ("sigmoid", STRICT, (0, 1), 0.25, [0.659046068407], []),
        (logistic, STRICT, (0, 1), 0.25, [0.659046068407], []),
        ("tanh", STRICT, (-1, 1), 1, [0], [0]),
        ("softplus", STRICT, (0, INF), 1, [], []),
        ("gelu", "no", (-0.169971207480, INF), 1.128904145185, [0], [(0.751791524694, INF)]),
        (cube, STRICT, LINE, INF, [-1, 0, 1], [(-INF, -THIRD), (THIRD, INF)]),
        ("bounded_relu", WEAK, (0, 6), 1, [(0, 6)], [(0, 6)]),
        ("softsign", STRICT, (-1, 1), 1, [0], [0]),
        ("elu", STRICT, (-1, INF), 1, [(0, INF)], [(0, INF)]),
    ],
)
def test_the_table_of_activations(phi, monotonic, values, lipschitz, fixed, steep):
    r = report(phi)
    assert settled(r.monotonic) == monotonic
    assert_places([settled(r.range), settled(r.lipschitz)], [values, lipschitz])
    assert_places(settled(r.fixed_points), fixed)
    assert_places(settled(r.steep_regions), steep)


SMOOTH = "continuous differentiable universal"


@pytest.mark.parametrize(
    ("phi", "has", "kinks", "jumps"),
    [
        ("step", "bounded preserves_direction universal", [], [0]),
        ("bipolar_step", "bounded preserves_direction universal", [], [0]),
        ("relu", "continuous preserves_direction gradient_preserving universal", [0], []),
        (
            "leaky_relu",
            "continuous injective preserves_direction gradient_preserving universal",
            [0],
            [],
        ),
        (
            "bounded_leaky_relu",
            "continuous injective preserves_direction gradient_preserving universal",
            [0, 6],
            [],
        ),
        ("selu", "continuous injective preserves_direction gradient_preserving universal", [0], []),
        ("sigmoid", f"{SMOOTH} injective bounded contraction preserves_direction", [], []),
        ("tanh", f"{SMOOTH} injective bounded odd preserves_direction", [], []),
        ("softplus", f"{SMOOTH} injective preserves_direction", [], []),
        ("elu", f"{SMOOTH} injective preserves_direction gradient_preserving", [], []),
        ("gelu", f"{SMOOTH} gradient_preserving", [], []),
        ("silu", f"{SMOOTH} gradient_preserving", [], []),
        ("mish", f"{SMOOTH} gradient_preserving", [], []),
        (tm.square, "continuous differentiable polynomial gradient_preserving", [], []),
    ],
)
def test_every_field_is_proved_on_the_whole_line(phi, has, kinks, jumps):
    r = report(phi)
    for finding in vars(r).values():
        assert not isinstance(finding, Finding) or settled(finding) is not None
    assert {name for name, x in vars(r).items() if getattr(x, "value", 0) is True} == {*has.split()}
    assert_places(r.kinks.value, kinks)
    assert_places(r.jumps.value, jumps)


@pytest.mark.parametrize(
    ("phi", "f", "steepest", "lowest"),
    [
        ("gelu", lambda z: z * (1 + mpmath.erf(z * math.sqrt(0.5))) / 2, 1.4, -0.75),
        ("silu", lambda z: z / (1 + mpmath.exp(-z)), 2.4, -1.3),
        ("mish", lambda z: z * mpmath.tanh(mpmath.log1p(mpmath.exp(z))), 1.5, -1.2),
    ],
)
def test_constants_are_enclosed_tightly(phi, f, steepest, lowest):
    with mpmath.workdps(40):
        k = mpmath.diff(f, mpmath.findroot(lambda z: mpmath.diff(f, z, 2), steepest))
        bottom = f(mpmath.findroot(lambda z: mpmath.diff(f, z), lowest))
        low, high = settled(report(phi).lipschitz)
        assert low <= k <= high < low + 1e-10
        assert bottom - 1e-10 < settled(report(phi).range)[0] <= bottom


def test_selu_is_steepest_just_left_of_zero():
    assert settled(report("selu").monotonic) == STRICT
    assert_places([settled(report("selu").lipschitz)], [1.6732632423543772 * 1.0507009873554805])


def assert_turns(phi, finding):
    assert settled(finding) == "no" and sorted(finding.witness) == list(finding.witness)
    a, b, c = phi(tm.Tensor(finding.witness)).numpy()
    assert (b - a) * (b - c) > 0


def test_a_dip_that_a_million_samples_miss():
    assert (np.diff(needle(tm.Tensor(np.linspace(-8, 8, 10**6))).numpy()) >= 0).all()
    found = analyze(needle)
    assert_turns(needle, found.monotonic)
    assert min(abs(z - 3.14159) for z in found.monotonic.witness) < 1e-5
    assert settled(found.lipschitz)[0] == pytest.approx(1e3 * math.sqrt(2 / math.e), abs=0.01)


@pytest.mark.parametrize(
    "phi",
    [
        lambda z: 1 / z,
        lambda z: z - F.step(z),
        lambda z: z - 1e-9 * F.step(z - 0.3),
        lambda z: tm.where(z == 0.1, 5, z),
        lambda z: z - 2 * tm.relu(z - 1e12),
        lambda z: z**3 - 1e-12 * z,
        lambda z: z + 1.000001 * tm.sin(z),
    ],
)
def test_functions_that_only_look_monotonic(phi):
    assert_turns(phi, analyze(phi).monotonic)


@pytest.mark.parametrize(
    ("phi", "field", "value"),
    [
        (lambda z: z + tm.sin(z), "monotonic", STRICT),
        (lambda z: z + tm.sin(z) ** 2, "monotonic", STRICT),
        (lambda z: z + tm.sin(5 * z) ** 2 / 5, "injective", True),
        (lambda z: z + 1.000001 * tm.sin(z) ** 2, "preserves_direction", False),
        (lambda z: z / tm.sqrt(1 + z * z), "monotonic", STRICT),
        (lambda z: z * (1 + 3 * z * z) ** -0.5, "injective", True),
        (lambda z: z * (1 + z * z) ** -0.5001, "monotonic", "no"),
        (lambda z: z + F.step(z), "monotonic", STRICT),
        (lambda z: -tm.arctan(z), "monotonic", "strictly decreasing"),
        (lambda z: tm.minimum(-z, 1), "monotonic", "non-increasing"),
        (lambda z: tm.relu(z) - tm.relu(-z) - z, "monotonic", "constant"),
        (lambda z: z - F.step(z), "injective", False),
        (lambda z: z - F.step(z), "preserves_direction", True),
        (lambda z: tm.relu(z) - tm.relu(-z), "polynomial", True),
        (lambda z: tm.relu(z) ** 2, "polynomial", False),
        (lambda z: tm.relu(z) ** 2, "differentiable", True),
        (tm.cosh, "polynomial", False),
        (tm.sin, "polynomial", False),
        (tm.sign, "odd", True),
        (lambda z: 2 / (1 + tm.exp(-2 * z)) - 1, "odd", True),
        (lambda z: tm.sigmoid(z) - 0.5, "odd", True),
        (lambda z: tm.tanh(z) + tm.where(z == 1e9, 1e-3, 0), "odd", False),
        (lambda z: tm.sign(z) * abs(z) ** 0.3, "continuous", True),
        (lambda z: tm.sign(z) * abs(z) ** 0.3, "lipschitz", (INF, INF)),
        (lambda z: tm.where(z == 0, 1, tm.sin(z) / z), "continuous", True),
        (lambda z: tm.sin(z) / z, "continuous", False),
        (lambda z: z / z, "continuous", False),
        (lambda z: tm.where(z > 0, z * tm.log(z), 0), "continuous", True),
        (lambda z: tm.where((z > 0) & (tm.log(z) > 0), z - 1, 0), "continuous", True),
        (lambda z: tm.where(z > 20, z, F.softplus(z)), "continuous", False),
        (lambda z: tm.where(z > 1, tm.tanh(1.0) * z, tm.tanh(z)), "continuous", True),
        (lambda z: tm.where(z > 1, math.tanh(1) * z, tm.tanh(z)), "continuous", None),
        (lambda z: F.leaky_relu(z - tm.cos(z) / 2), "continuous", True),
        (lambda z: F.step(z * z - 2), "continuous", False),
        (lambda z: (z > 0) + (z > 1), "range", (0, 1)),
        (lambda z: tm.clip(z, 0, None), "range", (0, INF)),
        (lambda z: 2.0**z, "bounded", False),
        (lambda z: 1e-300 * z, "bounded", False),
        (lambda z: z * (1 - 2**-53), "contraction", True),
        (lambda z: tm.sqrt(1 + z * z), "contraction", False),
        (lambda z: z + (F.step(z) - z).detach(), "monotonic", WEAK),
        (lambda z: 3.0, "monotonic", "constant"),
        (lambda z: tm.where(z > 0, tm.sin(tm.minimum(z, 1)), 0), "fixed_points", [(0, 0)]),
    ],
)
def test_awkward_functions(phi, field, value):
    finding = Prover(phi).finding(field)  # as `analyze` does for every field
    assert finding.value == value and finding.domain == LINE
    assert finding.status == ("unknown" if value is None else "proved")


def test_switches_at_numbers_that_no_float_holds():
    hard_sigmoid = analyze(lambda z: tm.clip(0.2 * z + 0.5, 0, 1))
    assert settled(hard_sigmoid.monotonic) == WEAK
    assert_places(settled(hard_sigmoid.kinks), [-2.5, 2.5])
    assert_places(settled(hard_sigmoid.fixed_points), [0.625])
    dottie = analyze(lambda z: tm.maximum(z, tm.cos(z)))
    assert_places(settled(dottie.kinks), [0.7390851332151607])
    assert_places(settled(analyze(lambda z: F.step(z * z - 2)).jumps), [-(2**0.5), 2**0.5])


def test_constants_made_by_ops_are_not_rounded():
    # Rounded, e · e − e² is not 0, and this would be proved strictly monotonic.
    assert math.exp(1.5) ** 2 != math.exp(3)
    assert analyze(lambda z: (tm.exp(1.5) ** 2 - tm.exp(3.0)) * z).monotonic.value in (
        "constant",
        None,
    )


def test_a_finding_falls_back_to_a_domain_on_which_it_can_be_settled():
    wavy = analyze(lambda z: z + tm.sin(z))
    assert wavy.fixed_points.proved and wavy.fixed_points.domain == (-256, 256)
    assert_places(wavy.fixed_points.value, list(np.pi * np.arange(-81, 82)))
    growing = analyze(lambda z: z * tm.sin(z) / 1000)
    assert growing.lipschitz.domain == (-256, 256) and growing.lipschitz.value[1] < 1
    assert growing.bounded.value is not True and growing.contraction.value is not True


def test_a_function_that_oscillates_without_end_exhausts_the_search(monkeypatch):
    monkeypatch.setattr("tinygrad_math.analysis.prover.prover._WORK", 3000)
    found = analyze(lambda z: tm.cos(tm.tan(z)), (-2, 2)).monotonic
    assert found.status == "unknown" and "narrower domain" in found.reason


def test_a_given_domain_is_closed_and_kept():
    soft = analyze("softplus", domain=(-8, 8))
    assert soft.contraction and soft.bounded and soft.universal
    assert_places([soft.lipschitz.value], [1 / (1 + math.exp(-8))])
    assert {x.domain for x in vars(soft).values() if isinstance(x, Finding)} == {(-8, 8)}
    assert analyze("step", (0, 1)).monotonic.value == "constant"
    assert analyze("step", (-1, 0)).jumps.value == [(0, 0)]
    assert analyze("relu", (1, 2)).polynomial and not analyze("relu", (1, 2)).universal
    assert analyze(tm.sqrt, (0, INF)).monotonic.value == STRICT
    assert analyze(tm.log, np.array([0.5, INF])).lipschitz.value == (2, 2)


def test_where_it_is_not_defined_nothing_is_affirmed():
    log = analyze(tm.log)
    assert log.monotonic.status == "unknown" and log.continuous.value is False
    assert "domain=" in log.notes[0]
    assert analyze(lambda z: 1 / z).jumps.value == [(0, 0)]


def test_modules_are_read_with_their_present_settings():
    assert analyze(nn.LeakyReLU(2.0)).lipschitz.value == (2, 2)
    prelu = nn.PReLU()
    assert analyze(prelu).monotonic.value == STRICT
    prelu.weight.data = -prelu.weight
    assert analyze(prelu).monotonic.value == "no"
    assert prelu.weight.grad is None


def test_the_same_call_gives_the_same_report(monkeypatch):
    monkeypatch.setattr(prover, "_WORK", 1500)  # so little that some questions run out
    first, second = (analyze(lambda z: z * tm.sigmoid(1.37 * z), (-9, 9)) for _ in range(2))
    assert "ran too long" in str(first) and first == second


def test_weights_worked_out_from_parameters_are_constants():
    logits = nn.Parameter(np.log([1.0, 3.0]))

    def mixture(z):
        weights = F.softmax(logits)
        return weights[0] * tm.relu(z) + weights[1] * tm.sigmoid(z)

    assert analyze(mixture).lipschitz.value == pytest.approx((1 / 4 + 3 / 16,) * 2)


def test_work_that_the_trace_cannot_see_is_not_taken_for_a_constant():
    with ThreadPoolExecutor(1) as pool:
        found = analyze(lambda z: pool.submit(tm.exp, z).result())
    assert not found.bounded.proved and "another thread" in found.notes[0]


def test_notes_name_what_stands_in_the_way():
    assert "each number on its own" in analyze(lambda z: z[:, 1]).notes[0]
    assert "−1.570796, 1.570796, where it may have a pole" in analyze(tm.tan, (-2, 2)).notes[0]
