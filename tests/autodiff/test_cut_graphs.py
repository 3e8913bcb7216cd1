"""A zero that comes of a missing graph is reported, and a true zero is not."""

import numpy as np
import pytest
from scipy import special

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math import nn

pytestmark = pytest.mark.filterwarnings("error")
THREE = leaf(3.0)


def under_no_grad(x):
    with tm.no_grad():
        return x * x, x


def without_create_graph(x):
    (slope,) = tm.gradients(x**3, [x], create_graph=True)
    return 2 * tm.gradients(slope, [x])[0], x


def from_an_older_x(x):
    h = x * x
    x = leaf(3.0)
    return 2 * h, x


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (under_no_grad, "outside no_grad"),
        (without_create_graph, "create_graph=True"),
        (from_an_older_x, "older tensor"),
        (lambda x: (x * x, leaf(3.0)), "after y"),
    ],
)
def test_gradients_names_the_likely_cause(mistake, cause):
    y, x = mistake(leaf(2.0))
    with pytest.warns(UserWarning, match=rf"xs\[0\].*{cause}.*allow_unused") as caught:
        close(tm.gradients(y, [x])[0], 0)
    assert caught[0].filename == __file__
    close(tm.gradients(y, [x], allow_unused=True)[0], 0)


def test_validation_under_no_grad_warns_after_training_on_the_same_points():
    x = leaf(2.0)
    tm.gradients(tm.sin(x), [x], create_graph=True)
    with tm.no_grad(), pytest.warns(UserWarning, match="runs under no_grad"):
        tm.gradients(tm.sin(x), [x], create_graph=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, t: x - t,
        lambda x, t: 3 * x + 0 * t,
        lambda x, t: x + t * t,
        lambda x, t: leaf(3.0) * x + t,
        lambda x, t: tm.relu(x) + abs(t),
    ],
)
@pytest.mark.parametrize("by", [0, 1])
def test_higher_derivatives_that_are_truly_zero_are_silent(f, by):
    xs = x, _ = leaf(2.0), leaf(1.0)
    (y,) = tm.gradients(f(*xs), [x], create_graph=True)
    for _ in range(3):
        (y,) = tm.gradients(2 * y.sum(), [xs[by]], create_graph=True)
        close(y, 0)


def test_so_is_the_derivative_of_a_transform_s_constant_result():
    x = leaf(2.0)
    close(tm.gradients(tm.grad(lambda z: 3 * z)(x), [x])[0], 0)


@pytest.mark.parametrize(
    "put",
    [
        lambda layer, w: setattr(layer.weight, "data", w),
        lambda layer, w: setattr(layer, "weight", nn.Parameter(w)),
        lambda layer, w: layer.load_state_dict({"weight": w}),
    ],
)
def test_copying_a_transform_s_variable_into_a_parameter_warns(put):
    layer, w = nn.Linear(2, 1, bias=False), np.ones((1, 2), np.float32)

    def f(w, put):
        put(layer, w)
        return layer([[3.0, 4.0]]).sum()

    with pytest.warns(UserWarning, match="drops the gradient.*layer.weight = w"):
        tm.grad(f)(w, put)
    close(tm.grad(f)(w, lambda layer, w: put(layer, w.detach())), [[0, 0]])
    put(layer, 2 * leaf(w))  # outside a transform it is an update
    close(tm.grad(f)(w, lambda layer, w: setattr(layer, "weight", w)), [[3, 4]])


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: 3 * g * x.data**2,
        lambda g, out, x: 3 * g.data * out.numpy() / x.item(),
        lambda g, out, x: g * np.where(x.data > 0, 3 * x * x, 0),
        lambda g, out, x: THREE.item() * g * x * x,
        lambda g, out, x: print(x) or 3 * g * x * x,
    ],
)
def test_a_rule_that_reads_bare_values_has_higher_derivatives(rule):
    cube = tm.Op("cube", lambda x: x**3, [rule])
    x = leaf(3.0)
    (slope,) = tm.gradients(cube(x), [x], create_graph=True)
    close(slope, 27)
    slope.backward()
    close(x.grad, 18)


def test_the_second_derivative_of_such_a_cube():
    cube = tm.Op("cube", lambda x: x**3, [lambda g, out, x: 3 * g * x.data**2])
    close(tm.grad(tm.grad(cube))(2.0), 12)
    close(tm.grad(cube)(3.0), 27)
    close(tm.grad(tm.grad(lambda x: cube(x) ** 2))(2.0), 30 * 2**4)


def test_a_rule_that_needs_bare_values_raises_only_when_it_is_differentiated():
    def rule(g, out, x):
        return g * special.digamma(np.asarray(x.data))

    log_gamma = tm.Op("log_gamma", special.gammaln, [rule])
    x, w = leaf(1.0), leaf(2.0)
    (slope,) = tm.gradients(w * log_gamma(x), [x], create_graph=True)
    close(slope, -2 * np.euler_gamma)
    close(tm.gradients(slope, [w])[0], -np.euler_gamma)
    close(tm.jvp(log_gamma, 1.0, 3.0)[1], -3 * np.euler_gamma)
    for second in (lambda: tm.gradients(slope, [x]), lambda: tm.hessian(log_gamma)(1.0)):
        with pytest.raises(RuntimeError, match=r"log_gamma.*cannot be differentiated"):
            second()
