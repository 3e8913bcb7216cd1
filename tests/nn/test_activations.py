import math

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

FORMULAS = {
    "identity": lambda z: z,
    "step": lambda z: float(z >= 0),
    "bipolar_step": lambda z: 1.0 if z >= 0 else -1.0,
    "relu": lambda z: max(0, z),
    "leaky_relu": lambda z: z if z > 0 else 0.01 * z,
    "bounded_relu": lambda z: min(max(0, z), 6),
    "bounded_leaky_relu": lambda z: 0.01 * z + 0.99 * min(max(0, z), 6),
    "sigmoid": lambda z: 1 / (1 + math.exp(-z)),
    "tanh": math.tanh,
    "softplus": lambda z: math.log(1 + math.exp(z)),
    "softsign": lambda z: z / (1 + abs(z)),
    "elu": lambda z: z if z > 0 else math.exp(z) - 1,
    "selu": lambda z: 1.0507009873554805 * (z if z > 0 else 1.6732632423543772 * math.expm1(z)),
    "gelu": lambda z: z * (1 + math.erf(z / math.sqrt(2))) / 2,
    "silu": lambda z: z / (1 + math.exp(-z)),
    "mish": lambda z: z * math.tanh(math.log(1 + math.exp(z))),
}
GRID = np.arange(-8000, 8001) / 1000


def slope(phi, z):
    return tm.grad(lambda z: phi(z).sum())(z).numpy()


@pytest.mark.parametrize("name", FORMULAS)
def test_function_and_module_follow_the_formula(name):
    z = np.array([-7.0, -1.5, -0.25, 0.0, 0.25, 1.5, 6.0, 7.0])
    expected = [FORMULAS[name](value) for value in z]
    for phi in (getattr(F, name), nn.Sequential(name)):
        np.testing.assert_allclose(phi(z).numpy(), expected, rtol=1e-11, atol=1e-15)
        assert phi(z.astype("float32")).dtype == np.float32
    tm.check_gradients(getattr(F, name), z + 0.1, order=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [*FORMULAS, "softmax", "log_softmax"])
def test_extreme_inputs_stay_finite_and_nan_stays_nan(name, dtype):
    phi, z = getattr(F, name), np.array([-1000, 1000], dtype)
    assert np.isfinite(phi(z).numpy()).all() and np.isfinite(slope(phi, z)).all()
    with np.errstate(invalid="ignore"):
        assert np.isnan(phi(np.array([np.nan], dtype)).item())


@pytest.mark.parametrize(
    ("name", "strictly", "low", "high", "lipschitz"),
    [
        ("step", False, 0, 1, 0),
        ("bipolar_step", False, -1, 1, 0),
        ("relu", False, 0, 1000, 1),
        ("leaky_relu", True, -10, 1000, 1),
        ("sigmoid", True, 0, 1, 0.25),
        ("tanh", True, -1, 1, 1),
        ("softplus", True, 0, 1000, 1),
    ],
)
def test_monotonic_activations(name, strictly, low, high, lipschitz):
    phi = getattr(F, name)
    rises = np.diff(phi(GRID).numpy())
    assert rises.min() > 0 if strictly else rises.min() == 0
    assert phi([-1000.0, 1000.0]).tolist() == [low, high]
    assert slope(phi, np.append(GRID, 1000)).max() == lipschitz


@pytest.mark.parametrize(
    ("phi", "fixed", "steep"),
    [
        (F.step, GRID == 1, GRID > 8),
        (F.bipolar_step, abs(GRID) == 1, GRID > 8),
        (F.relu, GRID >= 0, GRID > 0),
        (F.leaky_relu, GRID >= 0, GRID > 0),
        (F.sigmoid, GRID > 8, GRID > 8),
        (F.tanh, GRID == 0, GRID == 0),
        (F.softplus, GRID > 8, GRID > 8),
        (F.gelu, GRID == 0, GRID > 0.751791524694),
        (lambda z: tm.power(z, 3), np.isin(GRID, [-1, 0, 1]), abs(GRID) >= 1 / math.sqrt(3)),
    ],
)
def test_fixed_points_and_steep_regions(phi, fixed, steep):
    np.testing.assert_array_equal(phi(GRID).numpy() == GRID, fixed)
    np.testing.assert_array_equal(abs(slope(phi, GRID)) >= 1, steep)


def test_reference_values():
    assert F.sigmoid(0.659046068407).item() == pytest.approx(0.659046068407, abs=1e-12)
    assert F.gelu(-0.751791524694).item() == pytest.approx(-0.169971207480, abs=1e-12)
    assert F.gelu(GRID).min().item() >= -0.169971207480
    assert slope(F.gelu, math.sqrt(2)) == pytest.approx(1.128904145185, abs=1e-12)
    assert slope(F.gelu, 0.751791524694) == pytest.approx(1, abs=1e-12)
    assert F.softmax([2.3, 0.7]).tolist() == pytest.approx([0.832018385134, 0.167981614866], 1e-11)
    assert F.softmax([10, 1]).tolist() == pytest.approx([0.999876605424, 1.23394576e-4], abs=1e-12)
    assert (-F.log_softmax([10, 1])).tolist() == pytest.approx([1.23402190e-4, 9.00012340], 1e-8)


def test_identities_of_sigmoid_and_tanh():
    s, t = F.sigmoid(GRID).numpy(), F.tanh(GRID).numpy()
    np.testing.assert_allclose(slope(F.sigmoid, GRID), s * (1 - s))
    np.testing.assert_allclose(slope(F.tanh, GRID), 1 - t**2)
    np.testing.assert_allclose(1 + t, 2 * F.sigmoid(2 * GRID).numpy(), atol=1e-15)


def test_slopes_at_kinks():
    z = np.array([-1.0, 0.0, 3.0, 6.0, 7.0])
    assert slope(F.relu, z).tolist() == [0, 0, 1, 1, 1]
    assert slope(F.leaky_relu, z).tolist() == [0.01, 0.01, 1, 1, 1]
    assert slope(F.bounded_relu, z).tolist() == [0, 0, 1, 0, 0]
    assert slope(F.bounded_leaky_relu, z).tolist() == [0.01, 1, 1, 1, 0.01]
    assert slope(F.softplus, 0.0) == 0.5
    assert slope(F.elu, 0.0) == 1


def test_modules_take_their_functions_options():
    assert nn.LeakyReLU(0.2)(-1.0).item() == -0.2
    assert nn.BoundedLeakyReLU(bound=2, slope=0.5)([-2.0, 4.0]).tolist() == [-1, 3]
    assert nn.Softmax(axis=0)([[1.0, 2.0]]).tolist() == [[1, 1]]
    with pytest.raises(TypeError, match="keepdim"):
        nn.Softmax(keepdim=True)


def test_prelu_learns_its_leak():
    for n, expected in ((1, [-7]), (2, [-2, -5])):
        layer = nn.PReLU(n)
        y = layer([[-2, 3], [4, -5]])
        y.sum().backward()
        assert y.tolist() == [[-0.5, 3], [4, -1.25]]
        assert layer.weight.grad.tolist() == expected
