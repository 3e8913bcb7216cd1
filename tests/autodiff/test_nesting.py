"""Transforms nested in random order, against Python loops and branches with reverse mode alone.

Every function takes a vector x of two elements and a scalar c, and gives such a vector. A layer
makes one from another: in `ours` with the transform, and in `plain` without.
"""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close

V, STEPS = np.array([0.7, -0.4]), np.array([0.3, -0.5])
ROWS = np.array([[0.9, 1.0], [-1.1, 0.4]])


def innermost(x, c):
    return tm.sin(x * c + x[::-1]) + c * tm.tanh(x @ x)


def gradient(f, x, c):
    return tm.grad(lambda x: f(x, c) @ V)(x)


def plain_jvp(f, x, c):
    pullback = tm.vjp(f, x, c)[1]
    return tm.stack([by_x @ V + by_c for by_x, by_c in map(pullback, np.eye(2))])


def scan(f, x, c):
    last, ys = tm.scan(lambda h, s: (f(h, c + s), h * s), x, STEPS, reverse=True)
    return last + ys[0]


def plain_scan(f, x, c):
    h = f(x, c + STEPS[1])
    return f(h, c + STEPS[0]) + h * STEPS[0]


def while_loop(f, x, c):
    def body(state):
        return state[0] + 1, f(state[1], c)

    return tm.while_loop(lambda state: state[0] < 1, body, (tm.sin(5 * x[0]) + 0.5, x), 2)[1]


def plain_while_loop(f, x, c):
    t = tm.sin(5 * x[0]) + 0.5
    while t < 1:
        t, x = t + 1, f(x, c)
    return x


LAYERS = {
    "grad": (gradient, gradient),
    "jvp": (lambda f, x, c: tm.jvp(f, (x, c), (V, 1.0))[1], plain_jvp),
    "vmap": (
        lambda f, x, c: V @ tm.vmap(f, (0, None))(x * ROWS, c),
        lambda f, x, c: V @ tm.stack([f(x * row, c) for row in ROWS]),
    ),
    "vmap_c": (
        lambda f, x, c: V @ tm.vmap(lambda c: f(x, c))(c + STEPS),
        lambda f, x, c: V @ tm.stack([f(x, c + s) for s in STEPS]),
    ),
    "scan": (scan, plain_scan),
    "cond": (
        lambda f, x, c: tm.cond(x[0] * c > 0, f, lambda x, c: tm.sqrt(-x[0] * c) * x, x, c),
        lambda f, x, c: f(x, c) if x[0] * c > 0 else tm.sqrt(-x[0] * c) * x,
    ),
    "while_loop": (while_loop, plain_while_loop),
    "jit": (lambda f, x, c: tm.jit(f, backend="numpy")(x, c), lambda f, x, c: f(x, c)),
}


def nested(names, side):
    if not names:
        return innermost
    inner = nested(names[1:], side)
    return lambda x, c: LAYERS[names[0]][side](inner, x, c)


def random_names(seed):
    rng = np.random.default_rng(seed)
    return rng.choice(list(LAYERS), rng.integers(3, 5)).tolist()


@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of a branch that is traced
@pytest.mark.parametrize("seed", range(60), ids=lambda seed: "-".join(random_names(seed)))
def test_any_nesting(seed):
    names, rng = random_names(seed), np.random.default_rng([seed, 1])
    ours, plain = nested(names, 0), nested(names, 1)
    is_compiled = seed % 3 == 0
    ours = tm.jit(ours, backend="numpy") if is_compiled else ours
    for _ in range(3 if is_compiled else 1):  # the third call is a replay
        x, c = tm.Tensor(rng.normal(size=2)), tm.Tensor(rng.normal())
        close(ours(x, c), plain(x, c).numpy(), 1e-8, 1e-10)
