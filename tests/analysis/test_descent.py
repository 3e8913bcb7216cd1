"""The smoothness constant, and the bound on descent that rests on it."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.analysis import convergence_bound, smoothness


@pytest.mark.parametrize(
    "spectrum",
    [
        [3.0],
        [1, 1, 1],
        [-5, 1, 4.999],
        [5, -5],
        [1e-30, 2e-30],
        np.linspace(0, 7, 300),
        np.logspace(-6, 6, 40),
    ],
)
def test_smoothness_is_the_largest_eigenvalue_in_size(spectrum):
    n = len(spectrum)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]
    hessian = rotation * spectrum @ rotation.T
    k = smoothness(lambda w: w @ hessian @ w / 2, np.ones(n))
    assert k == pytest.approx(np.abs(spectrum).max(), rel=1e-6, abs=0)


def test_smoothness_takes_points_as_users_hold_them():
    assert smoothness(lambda w: w**4, 2) == pytest.approx(48)
    assert smoothness(lambda w: (3 * w).sum(), [1, 2]) == 0
    nested = {"w": np.ones((2, 2), np.float32), "b": tm.Tensor(1.0, requires_grad=True)}
    assert smoothness(lambda p: p["w"].sum() * p["b"], nested) == pytest.approx(2)
    assert nested["b"].grad is None
    with pytest.raises(ValueError, match="smooth"):
        smoothness(lambda w: w**1.5, 0.0)
    with pytest.raises(ValueError, match="no number"):
        smoothness(tm.sum, np.zeros(0))


@pytest.mark.parametrize("seed", range(3))
def test_descent_stays_under_the_bound(seed):
    rng = np.random.default_rng(seed)
    x, y, w0 = rng.normal(size=(30, 4)) * [1, 3, 0.2, 1], rng.normal(size=30), rng.normal(size=4)
    best = np.linalg.lstsq(x, y)[0]

    def cost(w):
        return ((x @ w - y) ** 2).sum() / 2

    lr = 1 / smoothness(cost, w0)
    gaps = optim.gradient_descent(cost, w0, lr, 60).values[1:] - cost(best)
    assert (gaps <= convergence_bound(w0, best, lr, np.arange(1, 61))).all()


def test_convergence_bound():
    assert convergence_bound([3, 4], tm.Tensor([0, 0]), 0.5, 5) == 5
    assert convergence_bound({"a": 3, "b": [4]}, {"a": 0, "b": [0]}, 0.5, 5) == 5
    assert list(convergence_bound(2, 0, 1, range(1, 3))) == [2, 1]
    for arguments, cause in [
        (([1, 2], 0, 0.1, 1), "shaped alike"),
        ((1, 0, 0, 1), "above 0"),
        ((1, 0, "backtracking", 1), "fixed rate"),
        ((1, 0, 0.1, 0), "at least 1"),
        ((1, 0, 0.1, 1.5), "whole"),
    ]:
        with pytest.raises(ValueError, match=cause):
            convergence_bound(*arguments)


def test_smoothness_in_a_models_parameters():
    x, model = np.random.default_rng(0).normal(size=(30, 3)), nn.Linear(3, 1)
    design = np.c_[x, np.ones(30)]

    def cost(m):
        return (m(x) ** 2).sum() / 2

    with tm.no_grad():
        assert smoothness(cost, model) == pytest.approx(np.linalg.norm(design, 2) ** 2, rel=1e-5)
    model.bias.requires_grad = False
    assert smoothness(tm.jit(cost), model) == pytest.approx(np.linalg.norm(x, 2) ** 2, rel=1e-5)
    assert model.weight.grad is None
    with pytest.raises(ValueError, match="pass the model"):
        smoothness(lambda _: cost(model), model.parameters())
