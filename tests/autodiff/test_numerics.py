"""Points where a formula, taken at its word, gives NaN, overflows or is not defined."""

import math

import mpmath
import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")
INF = np.inf

# (function, point, gradient of its sum). The compiled tests read this too.
SPECIAL_POINTS = {
    "variable exponent": (lambda v: v[0] ** v[1], [3, 2], [6, 9 * math.log(3)]),
    "power at zero": (lambda x: x ** [0.0, 1.0, 2.0], 0, 1),
    "fixed powers at zero": (lambda x: x**0 + x**1 + x**2 + x**2.5, 0, 1),
    "unsigned exponent": (lambda x: x ** np.array([0, 1], np.uint8), 100, 1),
    "exponent of zero": (lambda b: 0**b, [0, 2], [0, 0]),
    "negative base": (lambda x: x ** np.array([2, 3]), -2, 8),
    "norm at an exact fit": (lambda x: tm.norm(x - [2, -1]) ** 2, [2, -1], [0, 0]),
    "norms at zero": (lambda x: x.norm(1) + x.norm(3) + x.norm(INF), [0, 0], [0, 0]),
    "norm of one zero row": (lambda x: x.norm(axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "std of equals": (tm.std, [2, 2, 2], [0, 0, 0]),
    "zero in a product": (tm.prod, [3, 0, 5], [0, 15, 0]),
    "two zeros in a product": (tm.prod, [0, 0, 5], [0, 0, 0]),
    "repeated index": (lambda x: x[[2, 0, 2, 2]], [4, 5, 6], [1, 0, 3]),
    "relu": (tm.relu, [-1, -0.0, 0, 1], [0, 0, 0, 1]),
    "abs": (abs, [-1, -0.0, 0, 1], [-1, 0, 0, 1]),
    "clip": (lambda x: x.clip(0, 1), [-1, -0.0, 1, 2], [0, 1, 1, 0]),
    "maximum": (lambda x: tm.maximum(x, 0), [-1, -0.0, 0, 1], [0, 0.5, 0.5, 1]),
    "minimum of itself": (lambda x: tm.minimum(x, x), 3, 1),
    "max": (tm.max, [1, 4, 4, 4, 4], [0, 0.25, 0.25, 0.25, 0.25]),
    "min": (lambda x: x.min(0), [[1, 2], [1, 3]], [[0.5, 1], [0.5, 0]]),
    "max of infinities": (tm.max, [-INF, -INF], [0.5, 0.5]),
    "sigmoid": (tm.sigmoid, [-1000, 0, 1000], [0, 0.25, 0]),
    "softplus": (F.softplus, [-1000, 0, 1000], [0, 0.5, 1]),
    "tanh": (tm.tanh, [-1000, 1000], [0, 0]),
    "erf": (tm.erf, [-INF, 1000], [0, 0]),
    "logsumexp": (tm.logsumexp, [-1000, 1000, 1000, -INF], [0, 0.5, 0.5, 0]),
    "log_softmax": (lambda z: F.log_softmax(z)[0], [-1000, 1000, -INF], [1, -1, 0]),
    "softmax": (lambda z: F.softmax(z)[0], [1000, 1000, -INF], [0.25, -0.25, 0]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SPECIAL_POINTS)
def test_gradients_at_special_points(name, dtype):
    f, point, expected = SPECIAL_POINTS[name]
    x = leaf(point, dtype)
    f(x).sum().backward()
    close(x.grad, expected, 4 * np.finfo(dtype).eps)
    close(slopes(f)(x), expected, 4 * np.finfo(dtype).eps)  # the same rules, on tensors


def test_values_at_extreme_inputs():
    z = [-1000.0, 1000.0]
    close(tm.sigmoid(z), [0, 1])
    close(tm.sigmoid(-100.0), math.exp(-100))
    close(F.softplus(z), [0, 1000])
    close(F.softplus(-100.0), math.exp(-100))
    close(tm.logsumexp([[1000, 1000], [-INF, -INF], [INF, 0]], 1), [1000 + math.log(2), -INF, INF])
    close(F.log_softmax([*z, -INF]), [-2000, 0, -INF])
    close(F.softmax([2.3, 0.7]), [0.832018385134, 0.167981614866], 1e-11)


def test_second_derivatives_at_special_points():
    close(tm.hessian(tm.prod)([3.0, 0.0, 0.0]), [[0, 0, 0], [0, 0, 3], [0, 3, 0]])
    close(tm.hessian(lambda x: (x ** [0.0, 1.0, 2.0, 3.0]).sum())(0.0), 2)
    close(tm.hessian(F.softplus)(0.0), 0.25)
    masked = tm.hessian(tm.logsumexp)([0.0, 0.0, -INF])
    close(masked, [[0.25, -0.25, 0], [-0.25, 0.25, 0], [0, 0, 0]])


def test_the_unbounded_curvature_of_a_norm_at_zero_is_not_passed_off_as_a_number():
    assert not np.isfinite(tm.hessian(tm.norm)([0.0, 0.0]).numpy()).any()


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f2", 1e3), ("f2", 1e-4), ("f4", 1e37), ("f4", 1e-37), ("f8", 1e307), ("f8", 1e-307)],
)
def test_norms_neither_overflow_nor_vanish(dtype, scale):
    x, tolerance = leaf([3 * scale, -4 * scale], dtype), 8 * np.finfo(dtype).eps
    close(x.norm(), 5 * scale, tolerance)
    close(x.norm(3), 91 ** (1 / 3) * scale, tolerance)
    close(x.std(), 3.5 * scale, tolerance)
    close(slopes(tm.norm)(x), [0.6, -0.8], tolerance)
    assert x.norm().dtype == x.std().dtype == dtype


def test_float16_counts_past_2048():
    bias, ones = leaf([0, 0], np.float16), np.ones((4096, 2), np.float16)
    y = ones + bias
    y.backward(ones)
    close(bias.grad, [4096, 4096])
    close(y.sum(0), [4096, 4096])
    close(y.cumsum(0)[-1], [4096, 4096])
    close((100 * y).mean(0), [100, 100])
    close(tm.var(np.array([-200, 200] * 10, np.float16)), 40000)


@pytest.mark.parametrize("name", ["exp", "erf", "sigmoid", "sqrt", "tanh", "mean", "std", "norm"])
def test_integers_give_what_floats_give(name):
    close(getattr(tm, name)([0, 1, 3]), getattr(tm, name)([0.0, 1.0, 3.0]).numpy())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_erf_is_within_three_ulp(dtype):
    rng = np.random.default_rng(0)
    farthest_from_the_table = (np.arange(0, 200) + 0.5) / 256
    x = np.r_[rng.uniform(-7, 7, 400), 10 ** rng.uniform(-4, 0, 400), farthest_from_the_table]
    x = x.astype(dtype)
    found = tm.erf(x).numpy()
    with mpmath.workdps(30):
        errors = [abs(mpmath.erf(a) - b) for a, b in zip(x.tolist(), found.tolist(), strict=True)]
    assert found.dtype == dtype and np.abs(found).max() == 1
    assert (np.array(errors, float) <= 3 * np.spacing(np.abs(found)).astype(float)).all()


def test_erf_at_the_ends():
    found = tm.erf([-INF, -0.0, 1e-300, INF, np.nan]).numpy()
    np.testing.assert_allclose(found, [-1, 0, 2e-300 / math.sqrt(math.pi), 1, np.nan], 1e-15)
    assert np.signbit(found[1])


@pytest.mark.parametrize(
    "f", [tm.relu, abs, tm.max, tm.norm, lambda x: x.clip(0, 1), lambda x: tm.minimum(1, x)]
)
def test_a_choice_hides_no_nan(f):
    x = leaf([np.nan])
    y = f(x * x).sum()
    y.backward()
    assert np.isnan(y.item()) and np.isnan(x.grad.item())


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (2, 2)])
def test_zero_times_nan_is_nan_in_a_product_of_any_shape(shape):
    x = leaf(np.ones((shape[0], 3)))
    (x @ np.full((3, shape[1]), np.nan)).backward(np.zeros(shape))
    assert np.isnan(x.grad.numpy()).all()


@pytest.mark.parametrize("value", [-2.0, -0.0, 0.0, 2.0, np.nan, INF])
def test_relu_of_a_scalar_is_relu_of_an_array(value):
    scalar, array = leaf(value, np.float32), leaf([value], np.float32)
    for x in (scalar, array):
        (3 * x.relu()).backward()
    np.testing.assert_array_equal(scalar.relu().numpy(), array.relu()[0].numpy(), strict=True)
    np.testing.assert_array_equal(scalar.grad.numpy(), array.grad[0].numpy(), strict=True)
