"""Claims that circulate and are false, each with its counterexample."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.analysis import analyze, convergence_bound, gradient_flow, is_injective
from tinygrad_math.nn import functional as F

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def test_affine_layers_collapse_so_a_last_activation_cannot_give_xor():
    model = nn.MLP([2, 8, 8, 1], "identity", output="sigmoid").astype("float64")
    optimizer, xor = optim.Adam(model.parameters(), lr=0.05), np.array([[0], [1], [1], [0]])
    for _ in range(100):
        optimizer.zero_grad()
        F.mse_loss(model(CORNERS), xor).backward()
        optimizer.step()
    z = model[:-1].predict(CORNERS).ravel()
    assert z[0] + z[3] == pytest.approx(z[1] + z[2])  # so both of 01, 10 cannot be above 00, 11
    assert ((model.predict(CORNERS) > 0.5) != xor).any()
    assert (nn.gate("xor").predict(CORNERS) == xor).all()


def test_the_leak_has_a_positive_slope():
    assert F.leaky_relu(-100.0).item() == -1 and analyze("leaky_relu").injective
    assert analyze(lambda z: tm.where(z > 0, z, -0.01 * z)).monotonic.value == "no"


def test_the_slope_of_the_sigmoid_has_no_minus_sign():
    assert tm.grad(tm.sigmoid)(0.0).item() == 0.25
    wrong = tm.Op("wrong", lambda z: 1 / (1 + np.exp(-z)), [lambda g, s, z: -g * s * (1 - s)])
    with pytest.raises(AssertionError):
        tm.check_gradients(wrong, 0.0)


def test_leaky_relu_is_not_zero_centred():
    odd = analyze("leaky_relu").odd
    [z] = odd.witness
    assert not odd and F.leaky_relu(-z).item() != -F.leaky_relu(z).item()


def test_bounded_leaky_relu_is_not_bounded():
    assert not analyze("bounded_leaky_relu").bounded and F.bounded_leaky_relu(1e9).item() > 1e6


def test_the_bound_on_descent_needs_the_squared_distance():
    gap = optim.gradient_descent(lambda w: w**2 / 2, 10.0, 0.5, 1).values[-1]
    unsquared = 10 / (2 * 0.5 * 1)
    assert unsquared < gap == 12.5 < convergence_bound(10, 0, 0.5, 1) == 100


def test_descent_need_not_reach_a_minimum():
    run = optim.gradient_descent(lambda w: w**2, 1.0, 1.1, 20)
    np.testing.assert_allclose(run.path, (-1.2) ** np.arange(21))
    assert not run.converged


def test_the_perceptron_rule_is_not_descent_on_the_squared_error():
    x, d = np.hstack([-np.ones((4, 1)), CORNERS]), np.array([-1, -1, -1, 1])
    learned = nn.Perceptron(lr=0.5).fit(CORNERS, d).weights
    assert list(learned) == [3, 2, 1]
    assert tm.relu(-d * (x @ learned)).sum().item() == 0
    squared = tm.grad(lambda w: F.squared_error(x @ w, d, reduction="sum"))(learned)
    assert tm.norm(squared).item() > 1  # the delta rule would not stop here


@pytest.mark.parametrize("name", ["tanh", "softplus"])
def test_a_slope_of_at_most_1_makes_no_contraction(name):
    report = analyze(name)
    assert report.lipschitz.value == (1, 1) and not report.contraction


def test_the_lipschitz_constant_does_not_decide_whether_gradients_are_preserved():
    relu, tanh = analyze("relu"), analyze("tanh")
    assert relu.lipschitz.value == tanh.lipschitz.value
    assert relu.preserves_direction and tanh.preserves_direction
    assert relu.gradient_preserving and not tanh.gradient_preserving


def test_an_injective_activation_may_have_a_fixed_point():
    report = analyze("sigmoid")
    [(low, high)] = report.fixed_points.value
    assert report.injective and tm.sigmoid(low).item() > low and tm.sigmoid(high).item() < high


def test_an_injective_activation_makes_no_injective_network():
    model = nn.Sequential(nn.Linear(2, 1), "tanh")
    model[0].weight.data = [[1, 1]]
    assert analyze("tanh").injective and is_injective(model) is False
    assert model([0, 1]).item() == model([1, 0]).item()


def test_equal_weight_gradients_can_both_have_vanished():
    model = nn.MLP([1] * 15, "identity", init=lambda shape: np.full(shape, 0.1))
    flow = gradient_flow(model, [[1.0]], [[0.5]], F.mse_loss)
    ends = [flow.layers[0].weight_gradient, flow.layers[-1].weight_gradient]
    assert ends == pytest.approx([1e-13, 1e-13], rel=1e-4, abs=0) and flow.verdict == "vanishing"
