"""Whole programs, compiled, against JAX in float64. Each is written once, for either library."""

from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_math as tm

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")

OURS = SimpleNamespace(np=tm, linalg=tm.linalg, scan=tm.scan, cond=tm.cond, loop=tm.while_loop)
JAX = SimpleNamespace(
    np=jax.numpy,
    linalg=jax.numpy.linalg,
    scan=jax.lax.scan,
    cond=jax.lax.cond,
    loop=jax.lax.while_loop,
)


def rk4_fit(lib, p, data):
    """The squared error of a driven, damped pendulum's path."""
    h = 0.02

    def slope(t, y):
        return lib.np.stack([y[1], p[2] * lib.np.cos(t) - p[0] * lib.np.sin(y[0]) - p[1] * y[1]])

    def step(y, t):
        a = slope(t, y)
        b = slope(t + h / 2, y + h / 2 * a)
        c = slope(t + h / 2, y + h / 2 * b)
        d = slope(t + h, y + h * c)
        y = y + h / 6 * (a + 2 * b + 2 * c + d)
        return y, y

    return ((lib.scan(step, p[3:5], h * np.arange(len(data)))[1] - data) ** 2).mean()


def kalman_likelihood(lib, p, data):
    """Three hidden states, of which two mixtures are seen."""
    motion = 0.5 * np.eye(3) + p[0] * np.eye(3, k=1) - p[1] * np.eye(3, k=-1)
    sensor = np.eye(2, 3) + p[2] * np.eye(2, 3, k=1)

    def step(belief, seen):
        mean = motion @ belief["mean"]
        covariance = motion @ belief["covariance"] @ motion.T + p[3] * np.eye(3)
        surprise, spread = seen - sensor @ mean, sensor @ covariance @ sensor.T + p[4] * np.eye(2)
        gain = lib.linalg.solve(spread, sensor @ covariance).T
        belief = {"mean": mean + gain @ surprise, "covariance": covariance - gain @ spread @ gain.T}
        return belief, surprise @ lib.linalg.solve(spread, surprise) + lib.linalg.slogdet(spread)[1]

    return -lib.scan(step, {"mean": np.zeros(3), "covariance": np.eye(3)}, data)[1].sum() / 2


def gp_likelihood(lib, p, data):
    x, y = data[:, 0], data[:, 1] - p[3] - p[4] * data[:, 0]
    kernel = p[0] * lib.np.exp(-(((x[:, None] - x) / p[1]) ** 2) / 2) + p[2] * np.eye(len(x))
    lower = lib.linalg.cholesky(kernel)
    white = lib.linalg.solve(lower, y)
    return -white @ white / 2 - lib.np.log(lib.np.diag(lower)).sum()


def switching_scan(lib, p, data):
    """Each branch is NaN where the other is taken."""

    def step(level, row):
        level = lib.cond(
            row[0] > 0,
            lambda level: p[0] * level + p[1] * lib.np.sqrt(row[0]),
            lambda level: lib.np.tanh(p[2] * level) + p[3] * lib.np.log(-row[0]),
            level,
        )
        return level, level * row[1]

    last, products = lib.scan(step, p[4], data, reverse=True)
    return last + products.sum()


def newton(lib, p, data):
    """Solves Kepler's equation, E − e sin E = M, for many M at once."""
    eccentricity, anomaly = p[0], p[1] + p[2] * data[:, 0]

    def residual(x):
        return x - eccentricity * lib.np.sin(x) - anomaly

    root = lib.loop(
        lambda x: abs(residual(x)).max() > 1e-12,
        lambda x: x - residual(x) / (1 - eccentricity * lib.np.cos(x)),
        anomaly,
    )
    return (p[3] * lib.np.cos(root) + p[4] * root * data[:, 1]).sum()


@pytest.mark.parametrize(
    ("program", "rows"),
    [
        (rk4_fit, 1000),
        (kalman_likelihood, 100),
        (gp_likelihood, 20),
        (gp_likelihood, 60),  # too large for the factorisations in C
        (switching_scan, 100),
        (newton, 10),
    ],
)
def test_values_and_gradients(program, rows):
    # JAX's while_loop has forward mode only.
    derivative = jax.jacfwd if program is newton else jax.grad

    @jax.jit
    def theirs(p, data):
        return program(JAX, p, data), derivative(program, (1, 2))(JAX, p, data)

    ours = tm.jit(tm.value_and_grad(lambda *xs: program(OURS, *xs), (0, 1)), backend="c")
    rng = np.random.default_rng(0)
    for _ in range(4):  # two calls are recorded, and two replayed
        p, data = rng.uniform(0.2, 0.7, 5), rng.normal(size=(rows, 2))
        with jax.enable_x64():
            expected = jax.tree.leaves(theirs(p, data))
        value, gradients = ours(p, data)
        for found, reference in zip([value, *gradients], expected, strict=True):
            assert found.dtype == reference.dtype == np.float64
            np.testing.assert_allclose(found, reference, rtol=1e-8, atol=1e-12, equal_nan=False)
    assert ours.source
