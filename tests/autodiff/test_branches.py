"""The branch not taken adds exactly zero to derivatives of every order."""

import math

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of the forward pass
E, LN2 = math.e, math.log(2)


def elu(z):
    return tm.where(z > 0, z, tm.exp(z) - 1)


def shared_by_two_choices(x):
    h = tm.log(x)
    return tm.where(x > 1, h, 0) + tm.where(x > 3, h * h, 0)


def broadcast_into_the_branch(x):
    return tm.where(np.array([[False, True], [False, False]]), tm.sqrt(x) * [[1], [2]], 0)


cube_root = tm.Op("cube_root", np.cbrt, [lambda g, out, x: g / (3 * out * out)], elementwise=True)

# (function, point, the first three derivatives of its sum). The compiled tests read this too.
BRANCHES = {
    "x log x": (
        lambda x: tm.where(x > 0, x * tm.log(x), 0),
        [0, 2],
        [[0, 1 + LN2], [0, 0.5], [0, -0.25]],
    ),
    "elu": (elu, [1000, -1], [[1, 1 / E], [0, 1 / E], [0, 1 / E]]),
    "elu squared": (lambda z: elu(z) ** 2, [1000], [[2000], [2], [0]]),
    "scalar elu": (elu, 1000, [1, 0, 0]),
    "sinc": (lambda x: tm.where(x == 0, 1, tm.sin(x) / x), [0], [[0], [0], [0]]),
    "nested": (
        lambda x: tm.where(x >= 0, tm.where(x > 0, tm.sqrt(x), x), -x),
        [-1, 0, 1],
        [[-1, 1, 0.5], [0, 0, -0.25], [0, 0, 0.375]],
    ),
    "maximum": (lambda x: tm.maximum(tm.log(x), -5), [0, 1], [[0, 1], [0, -1], [0, 2]]),
    "minimum": (lambda x: tm.minimum(5, tm.exp(x)), [1000, 0], [[0, 1], [0, 1], [0, 1]]),
    "clip": (lambda x: (1 / x).clip(-2, 2), [0, 1], [[0, -1], [0, 2], [0, -6]]),
    "relu": (lambda x: tm.relu(tm.log(x)), [0, 2], [[0, 0.5], [0, -0.25], [0, 0.25]]),
    "max": (lambda x: tm.log(x).max(), [0, 1], [[0, 1], [0, -1], [0, 2]]),
    "downstream": (lambda x: tm.sqrt(tm.relu(x)), [-1, 1], [[0, 0.5], [0, -0.25], [0, 0.375]]),
    "shared": (shared_by_two_choices, [0, 2], [[0, 0.5], [0, -0.25], [0, 0.25]]),
    "broadcast": (broadcast_into_the_branch, [-1, 1], [[0, 0.5], [0, -0.25], [0, 0.375]]),
    "cast": (
        lambda x: tm.where(x > 0, tm.log(x).astype("float32"), 0),
        [0, 1],
        [[0, 1], [0, -1], [0, 2]],
    ),
    "a row of −∞": (
        lambda x: x.logsumexp(1)[1],
        [[-np.inf, -np.inf], [0, 0]],
        [[[0, 0], [0.5, 0.5]], [[0, 0], [0, 0]], [[0, 0], [0, 0]]],
    ),
    "through a sum": (
        lambda x: tm.where([False, True], tm.log(x).sum(1), 0),
        [[0, 1], [1, 2]],
        [[[0, 0], [1, 0.5]], [[0, 0], [-1, -0.25]], [[0, 0], [2, 0.25]]],
    ),
    "relu through a product": (
        lambda x: tm.relu(tm.log(x) @ np.ones(2)),
        [[0, 1], [1, 2]],
        [[[0, 0], [1, 0.5]], [[0, 0], [-1, -0.25]], [[0, 0], [2, 0.25]]],
    ),
    "max through a mean": (
        lambda x: tm.sqrt(x).T.mean(0).max(),
        [[0, 1], [1, 1]],
        [[[0, 0], [1 / 4, 1 / 4]], [[0, 0], [-1 / 8, -1 / 8]], [[0, 0], [3 / 16, 3 / 16]]],
    ),
    "an index that varies": (
        lambda x: tm.log(x)[x.argmax()],
        [0, 2],
        [[0, 0.5], [0, -0.25], [0, 0.25]],
    ),
    "sign": (lambda x: tm.sign(tm.sqrt(x)), [0], [[0], [0], [0]]),
    "a user's op": (
        lambda x: tm.where(x > 0, cube_root(x), 0),
        [0, 1],
        [[0, 1 / 3], [0, -2 / 9], [0, 10 / 27]],
    ),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_three_derivatives(name):
    f, point, derivatives = BRANCHES[name]
    for expected in derivatives:
        x = leaf(point)
        f(x).sum().backward()
        close(x.grad, expected)
        f = slopes(f)
        close(f(x), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
def test_large_arrays(dtype):
    z = np.tile([1000, 0], 500).astype(dtype)
    close(slopes(elu)(z), np.ones(1000))
    close(slopes(slopes(elu))(z), np.tile([0, 1], 500))


def test_forward_mode_and_hessians():
    z = np.array([1000.0, 0.0])
    close(tm.jvp(elu, z, np.array([2.0, 3.0]))[1], [2, 3])
    close(tm.hessian(lambda z: elu(z).sum())(z), [[0, 0], [0, 1]])


def test_a_parameter_inside_the_branch():
    w, x = leaf(2.0), np.array([0.0, E])
    tm.where(x > 0, w * tm.log(x), 0).sum().backward()
    close(w.grad, 1)


def test_an_infinite_slope_on_a_path_that_is_taken_still_shows():
    def also_used_outside(x):
        h = tm.sqrt(x)
        return tm.where(x > 0, h, 0) + h

    close(slopes(also_used_outside)([0.0, 1.0]), [np.inf, 1])


def test_a_gradient_that_merely_is_zero_is_not_discarded():
    close(tm.hessian(lambda x: tm.where(x > -1, x, 0) ** 2)(0.0), 2)
