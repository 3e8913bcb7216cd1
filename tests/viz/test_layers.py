"""The layers view, and the probe that measures for it."""

import math

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F
from tinygrad_math.nn.probe import measured
from tinygrad_math.nn.run import norm, running

X = np.array([[1.0, 0.0], [0.0, 1.0]])


def probe(*args, **options):
    with running(*args, **options) as run:
        return measured(run)


def layer(weight):
    linear = nn.Linear(*np.shape(weight)[::-1], bias=False)
    linear.weight.data = weight
    return linear


class Functional(nn.Module):
    def __init__(self, first, second, activation):
        self.first, self.second, self.activation = first, second, activation

    def forward(self, x):
        return self.second(self.activation(self.first(x)))


class Residual(nn.Module):
    def __init__(self):
        self.embed, self.block = nn.Linear(2, 3), nn.Linear(3, 3)
        self.scale = nn.Parameter(np.ones(3, "float32"))

    def forward(self, x):
        h = self.embed(x)
        return h + self.scale * self.block(h)


class Raw(nn.Module):
    def __init__(self, first, second, activation):
        self.w1, self.w2, self.activation = first.weight, second.weight, activation

    def forward(self, x):
        return self.activation(x @ self.w1.T) @ self.w2.T


class Recurrent(nn.Module):
    def __init__(self):
        self.read, self.keep = nn.Linear(1, 2), nn.Linear(2, 2)

    def forward(self, x):
        h = tm.Tensor(np.zeros((len(x), 2)))
        for t in range(x.shape[1]):
            h = tm.tanh(self.read(x[:, t : t + 1]) + self.keep(h))
        return h


BUILDS = [lambda a, b, f: nn.Sequential(a, f, b), Functional, Raw]


@pytest.mark.parametrize("build", BUILDS)
def test_gradient_norms_are_those_of_backpropagation_by_hand(build):
    rng = np.random.default_rng(0)
    w1, w2, x, y = (rng.normal(size=shape) for shape in [(4, 2), (3, 4), (5, 2), (5, 3)])
    h = np.tanh(x @ w1.T)
    d2 = 2 * (h @ w2.T - y) / y.size
    d1 = d2 @ w2 * (1 - h * h)
    first, second = probe(build(layer(w1), layer(w2), F.tanh), x, y, F.mse_loss).weighted()
    found = [first.gradient, first.weight_gradient, second.gradient, second.weight_gradient]
    expected = [np.linalg.norm(g) for g in (d1, d1.T @ x, d2, d2.T @ h)]
    assert found == pytest.approx(expected, rel=1e-5)
    assert (first.activation, second.activation) == ("tanh", None)


@pytest.mark.parametrize(
    ("activation", "dead", "saturated"),
    [
        (F.relu, 0.25, 0),
        (F.leaky_relu, 0, 0),
        (nn.PReLU(4), 0, 0),
        (F.tanh, 0, 3 / 8),  # at -20 its slope rounds to 0, and it is still not dead
        (F.bounded_relu, 0.25, 1 / 8),
        (lambda z: 1 / (1 + tm.exp(-z)), 0, 3 / 8),
    ],
)
@pytest.mark.parametrize("build", BUILDS)
def test_dead_and_saturated_shares(build, activation, dead, saturated):
    first = layer([[-20, -20], [1, -1], [0.5, 9], [1, 2]])  # a row is one unit's z on both samples
    row = probe(build(first, nn.Linear(4, 1), activation), X).weighted()[0]
    assert (row.dead, row.saturated, row.gradient) == (dead, saturated, None)


@pytest.mark.parametrize("other", [nn.Dropout(0.5), nn.LayerNorm(3), nn.BatchNorm1d(3), "softmax"])
def test_what_is_not_an_activation_has_no_dead_units(other):
    assert [row.dead for row in probe(nn.Sequential(nn.Linear(2, 3), other), X).layers] == [
        None
    ] * 2


def test_a_lone_neuron_is_one_unit_on_many_samples():
    net = nn.NeuronGraph(["a", "b"])
    net.add("y", {"a": 1, "b": -1}, activation="relu")
    neuron, activation, _ = probe(net, X).layers
    assert (neuron.name, neuron.parameters, activation.dead) == ("neurons.y", 3, 0)


def test_a_recurrent_model(see):
    rows = probe(Recurrent(), X).layers
    assert [row.kind for row in rows] == ["index", "Linear", "Linear", "add, tanh"] * 2
    assert [row.sources for row in rows] == [(-1,), (0,), (), (1, 2), (-1,), (4,), (3,), (5, 6)]
    fold = see(Recurrent(), x=np.ones((2, 30)), max_nodes=5).parts("layer")[2]
    assert fold.words == ["117 layers hidden", "10"]  # shared parameters count once


def test_frozen_layers_and_integer_data_are_measured_alike():
    model = nn.MLP([2, 8, 1])
    expected = probe(model, X, loss=tm.sum)
    for parameter in model.parameters():
        parameter.requires_grad = False
    with tm.no_grad():
        assert probe(model, X.astype(int).tolist(), loss=tm.sum) == expected
    assert not any(parameter.requires_grad for parameter in model.parameters())


@pytest.mark.parametrize("size", [np.float32(1e-30), np.float32(1e30), 1e-200, 1e200])
def test_norms_neither_overflow_nor_underflow(size):
    assert norm(np.full(3, size), np.full(1, size)) == pytest.approx(
        2 * float(size), rel=1e-12, abs=0
    )


def test_rows_show_shapes_counts_gradients_and_shares(see, renderer):
    model = nn.Sequential(layer([[-1, -1], [1, 2]]), "relu", layer([[5, 3]]))
    picture = see(model, x=X, loss=tm.sum)  # h = (0, 1), (0, 2), and ∂L/∂z = (0, 3) on both
    both, root2 = f"{3 * math.sqrt(2):.3g}", f"{math.sqrt(2):.3g}"
    assert [row.words for row in picture.parts("layer")] == [
        ["input", "2 × 2"],
        ["0", "Linear", "relu", "2 × 2", "4", both, both, "50%", "0%"],
        ["2", "Linear", "2 × 1", "2", root2, "3"],
    ]
    assert "6 parameters, loss 9" in picture.caption
    assert not picture.overlaps()


def test_a_skip_connection_and_a_loose_parameter(see):
    picture = see(Residual(), x=X)
    assert picture.node("multiply, add").words[-1] == "3"
    assert picture.between("embed", "multiply, add") and picture.between("block", "multiply, add")
    assert len(picture.edges) == 4


def test_without_a_batch_only_a_sequential_has_arrows(see):
    shared = nn.Linear(3, 3)
    picture = see(nn.Sequential(shared, "tanh", shared))
    assert [row.words for row in picture.parts("layer")] == [
        ["0", "Linear", "tanh", "3 × 3", "12"],
        ["2", "Linear", "3 × 3", "12"],
    ]
    assert len(picture.edges) == 1 and "12 parameters" in picture.caption
    picture = see(Residual())
    assert [row.words[-1] for row in picture.parts("layer")] == ["3", "9", "12"]
    assert not picture.edges


def test_without_a_loss_gradients_come_from_grad(see):
    model = nn.Sequential(layer([[1.0, 1.0]]))
    model([3.0, 4.0]).sum().backward()
    assert see(model).node("Linear").words[-1] == "5"
    assert see(model, gradients=False).node("Linear").words[-1] == "2"


def test_a_deep_model_folds_and_flags_vanishing_gradients(see):
    picture = see(nn.MLP([4] * 31, "sigmoid"), x=np.ones((3, 4)), loss=tm.sum, max_nodes=7)
    rows = picture.parts("layer")
    assert len(rows) == 7 and len(picture.edges) == 6
    assert rows[3].words[:2] == ["25 layers hidden", "500"]
    assert "vanishing" in rows[1].words and "vanishing" not in rows[-1].words


@pytest.mark.parametrize("x", [None, X])
@pytest.mark.parametrize("model", [nn.Identity(), nn.Sequential(), nn.gate("and")])
def test_any_module_has_a_layers_view(see, model, x):
    assert type(model).__name__ in see(model, view="layers", x=x).caption
