import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import optim
from tinygrad_math.optim import schedules

CURVATURES = np.array([1.0, 10.0])


def bowl(w):
    return (CURVATURES * w * w).sum() / 2


def test_fixed_steps_follow_the_closed_form():
    run = optim.gradient_descent(bowl, [2, 1], lr=0.05, steps=20)
    expected = [2, 1] * (1 - 0.05 * CURVATURES) ** np.arange(21)[:, None]
    np.testing.assert_allclose(run.path, expected)
    np.testing.assert_allclose(run.values, [bowl(w) for w in expected])
    assert run.w.tolist() == run.path[-1].tolist() and not run.converged


def test_the_bound_has_the_norm_squared():
    gap = optim.gradient_descent(lambda w: w**2 / 2, 10, lr=0.5, steps=1).values[-1]
    assert gap == 12.5
    assert 10 / (2 * 0.5) < gap < 10**2 / (2 * 0.5)
    k = np.linalg.eigvalsh(tm.hessian(bowl)([2.0, 1.0]).numpy()).max()
    assert k == 10
    gaps = optim.gradient_descent(bowl, [2, 1], lr=1 / k, steps=50).values[1:]
    assert (gaps <= 5 * k / (2 * np.arange(1, 51))).all()


def test_the_gradient_is_normal_to_the_level_set_and_steepest():
    w, angles = np.array([2.0, 1.0]), np.linspace(0, 2 * np.pi, 3601)
    run = optim.gradient_descent(bowl, w, lr=1e-6, steps=1)
    move = run.w - w
    assert move @ [10 * w[1], -w[0]] == pytest.approx(0, abs=1e-13)
    others = w + np.linalg.norm(move) * np.c_[np.cos(angles), np.sin(angles)]
    assert run.values[1] <= min(map(bowl, others))


def test_too_long_a_step_diverges():
    run = optim.gradient_descent(lambda w: w**2, 1.0, lr=1.1, steps=30)
    np.testing.assert_allclose(run.path, (-1.2) ** np.arange(31))
    assert not run.converged
    with pytest.warns(RuntimeWarning, match="step 155.*Lower lr"):
        run = optim.gradient_descent(lambda w: w**2, 1.0, lr=5.5, steps=1000)
    assert len(run.path) == 155 and np.isfinite(run.values).all() and not run.converged


def test_tol_stops_early():
    run = optim.gradient_descent(lambda w: w**2 / 2, 1.0, lr=0.5, steps=100, tol=0.1)
    assert run.path.tolist() == [1, 0.5, 0.25, 0.125, 0.0625] and run.converged


def test_scheduled_steps():
    run = optim.gradient_descent(lambda w: w, 0.0, lr=lambda i: i + 1, steps=3)
    assert run.path.tolist() == [0, -1, -3, -6] and run.rates.tolist() == [1, 2, 3]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_backtracking_finds_the_scale_and_never_climbs(scale):
    run = optim.gradient_descent(lambda w: scale * bowl(w), [2, 1], "backtracking", 150)
    assert (np.diff(run.values) <= 0).all()
    np.testing.assert_allclose(run.w, 0, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_backtracking_stays_in_the_domain_and_rests_at_the_minimum():
    run = optim.gradient_descent(lambda w: 10 * w - tm.log(w), 3.0, "backtracking", 200)
    assert run.w == pytest.approx(0.1, abs=1e-8) and len(run.path) == 201 and run.converged


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((bowl, [1, 1], "armijo", 5), "'backtracking'"),
        ((bowl, [1, 1], -0.1, 5), "learning rate"),
        ((bowl, [1, 1], 0.1, 2.5), "whole number"),
        ((tm.log, -1.0, 0.1, 5), "At w0"),
        ((tm.sin, [1, 1], 0.1, 5), "scalar"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        optim.gradient_descent(*arguments)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.step(8, 2, 0.5), [8, 8, 4, 4, 2]),
        (schedules.exponential(8, 0.5), [8, 4, 2, 1, 0.5]),
        (schedules.inverse_time(6, 0.5), [6, 4, 3, 2.4, 2]),
        (schedules.cosine(5, 3, final=1), [5, 4, 2, 1, 1]),
        (schedules.warmup(6, 3), [2, 4, 6, 6, 6]),
        (schedules.warmup(schedules.exponential(8, 0.5), 2), [4, 8, 8, 4, 2]),
    ],
)
def test_schedules(schedule, rates):
    assert [schedule(i) for i in range(5)] == pytest.approx(rates)


def test_a_schedule_of_no_steps_is_refused():
    with pytest.raises(ValueError, match="1 or more"):
        schedules.cosine(0.1, 0)
