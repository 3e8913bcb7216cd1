import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

X = np.random.default_rng(0).normal(1, 2, (6, 3))


def test_an_mlp_is_its_formula():
    model = nn.MLP([3, 4, 2], "tanh", output="sigmoid").astype("float64")
    model[0].bias.data = np.arange(4.0)
    w1, b1, w2, b2 = (p.numpy() for p in model.parameters())
    assert w1.shape == (4, 3)
    expected = 1 / (1 + np.exp(-(np.tanh(X @ w1.T + b1) @ w2.T + b2)))
    np.testing.assert_allclose(model.predict(X), expected)
    np.testing.assert_allclose(model.predict(X[0]), expected[0])
    np.testing.assert_allclose(model.predict(X.reshape(2, 3, 3)), expected.reshape(2, 3, 2))


def test_the_bias_is_a_weight_on_one_and_places_the_boundary():
    neuron, wider = nn.Linear(2, 1), nn.Linear(3, 1, bias=False)
    neuron.load_state_dict({"weight": [[3, 4]], "bias": [-10]})
    wider.load_state_dict({"weight": [[3, 4, -10]]})
    assert neuron([5, 7]).item() == wider([5, 7, 1]).item() == 33
    assert neuron(np.array([3, 4]) / 5 * (10 / 5)).item() == pytest.approx(0, abs=1e-6)


def test_affine_layers_collapse_into_one():
    model = nn.MLP([2, 8, 8, 1], "identity").astype("float64")
    a, b, c, d = model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).ravel()
    assert a + d == pytest.approx(b + c)  # so no monotone function of them is XOR


def test_data_as_users_hold_it():
    model, x = nn.MLP([3, 4, 1]), np.arange(12).reshape(4, 3)
    expected = model.predict(x.astype("float32"))
    frame = pd.DataFrame(x).astype({1: "float64", 2: "Int64"})
    for data in (x, x.tolist(), x * 1.0, np.asfortranarray(x), frame, tm.Tensor(x)):
        np.testing.assert_array_equal(model.predict(data), expected, strict=True)


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({"activation": "relu"}, 2 / 300),
        ({"activation": nn.GELU()}, 2 / 300),
        ({"activation": tm.relu}, 2 / 300),
        ({"activation": "selu"}, 1 / 300),
        ({"activation": "tanh"}, 2 / 400),
        ({"activation": tm.sin}, 2 / 400),
        ({"activation": tm.sin, "init": nn.init.he}, 2 / 300),
    ],
)
def test_initialisation_suits_the_activation(options, variance):
    weight = nn.MLP([300, 100, 1], **options)[0].weight.numpy()
    assert weight.dtype == np.float32
    assert (weight**2).mean() == pytest.approx(variance, rel=0.02)
    assert abs(weight.mean()) < 0.002


def test_a_name_makes_a_module_for_each_layer_and_an_instance_is_shared():
    assert len(nn.MLP([1, 2, 2, 1], "prelu").parameters()) == 8
    assert len(nn.MLP([1, 2, 2, 1], nn.PReLU()).parameters()) == 7


def test_a_sequential_is_a_sequence():
    model = nn.MLP([3, 4, 2])
    assert len(model) == 3 and model[:2][0] is model[0]
    model[-2] = "step"
    assert set(model[:2].predict(X).flat) == {0, 1}


def test_dropout():
    x = tm.Tensor(np.ones(20_000, "float32"), requires_grad=True)
    y = nn.Dropout(0.75)(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4} and y.dtype == np.float32
    assert y.mean().item() == pytest.approx(1, abs=0.04)
    assert x.grad.tolist() == y.tolist()
    assert nn.Dropout(1)(X).tolist() == (X * 0).tolist()
    assert nn.Dropout(0.75).eval()(X).tolist() == X.tolist()


def test_layer_norm():
    layer = nn.LayerNorm(3).astype("float64")
    layer.load_state_dict({"weight": [1, 2, 3], "bias": [4, 5, 6]})
    unit = (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(layer.predict(X), unit * [1, 2, 3] + [4, 5, 6])
    whole = nn.LayerNorm((6, 3), eps=0, elementwise_affine=False)
    np.testing.assert_allclose(whole.predict(X), (X - X.mean()) / X.std())
    tm.check_gradients(layer, X)


@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: x.reshape(2, 3, 3).swapaxes(1, 2)])
def test_batch_norm(arrange):
    layer = nn.BatchNorm1d(3).astype("float64")
    layer.weight.data, layer.bias.data = [1, 2, 3], [4, 5, 6]

    def expected(mean, variance):
        return arrange((X - mean) / np.sqrt(variance + 1e-5) * [1, 2, 3] + [4, 5, 6])

    np.testing.assert_allclose(layer(arrange(X)).numpy(), expected(X.mean(0), X.var(0)))
    running = expected(0.1 * X.mean(0), 0.9 + 0.1 * X.var(0, ddof=1))
    np.testing.assert_allclose(layer.predict(arrange(X)), running)
    assert layer.num_batches_tracked.item() == 1
    tm.check_gradients(layer, arrange(X))


def test_standardize_keeps_the_digits_of_a_distant_feature_and_survives_a_constant_one():
    x = np.c_[X[:, 0], 1.7e9 + X[:, 1], np.full(6, 0.1)]
    layer = nn.Standardize.fit(pd.DataFrame(x))
    assert layer(x).dtype == np.float32 and not layer.parameters()
    np.testing.assert_allclose(layer.predict(x), (X - X.mean(0)) / X.std(0) * [1, 1, 0], atol=1e-5)
    assert layer.std.tolist()[2] == 1


def test_a_long_column_far_from_zero_is_not_taken_for_a_constant():
    x = 1.7e12 + np.tile([[-1.0], [1.0]], (50_000, 1))
    assert nn.Standardize.fit(x * 2).std.item() == pytest.approx(2, 1e-3)


@pytest.mark.parametrize("offset", [0, 1000])
def test_rbf_is_a_gaussian_of_the_distance(offset):
    layer, x = nn.RBF(3, 4), (X + offset).astype("float32")
    layer.centres.data, layer.log_width.data = x[:4], np.log([1, 2, 3, 4])
    distances = np.linalg.norm(x[:, None] - x[:4], axis=-1)
    np.testing.assert_allclose(layer.predict(x), np.exp(-((distances / [1, 2, 3, 4]) ** 2)), 1e-5)


def test_rbf_has_derivatives_at_a_centre():
    layer = nn.RBF(3, 4).astype("float64")
    layer.centres.data = X[:4]
    tm.check_gradients(layer, X, order=2)


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda: nn.Linear(0, 2), ValueError, "n_in must be 1 or more"),
        (lambda: nn.Linear(2, 2.5), TypeError, "n_out must be a whole number"),
        (lambda: nn.Linear(2, 2, init="he"), TypeError, "nn.init.he"),
        (lambda: nn.Linear(2, 2)(X), ValueError, r"2 feature.*\(6, 3\)"),
        (lambda: nn.RBF(2, 2)(X), ValueError, r"2 feature.*\(6, 3\)"),
        (lambda: nn.PReLU(3)(X[:, :1]), ValueError, r"3 feature.*\(6, 1\)"),
        (lambda: nn.LayerNorm(3)(X[:, :1]), ValueError, r"\(3,\).*\(6, 1\)"),
        (lambda: nn.BatchNorm1d(2)(X), ValueError, r"\(batch, 2\).*\(6, 3\)"),
        (lambda: nn.BatchNorm1d(3)(X[:1]), ValueError, "model.eval"),
        (lambda: nn.Standardize.fit(X)(X[:, :1]), ValueError, "3 feature"),
        (lambda: nn.Standardize.fit(X[0]), ValueError, r"reshape\(-1, 1\)"),
        (lambda: nn.Standardize.fit([[1, np.nan]]), ValueError, "row 0, column 1"),
        (lambda: nn.Standardize([0], [0]), ValueError, "positive"),
        (lambda: nn.Standardize([0, 0], 1), ValueError, "for each feature"),
        (lambda: nn.MLP([3]), ValueError, "list of sizes"),
        (lambda: nn.MLP(3, 4), ValueError, "list of sizes"),
        (lambda: nn.MLP([3, 1], "rleu"), ValueError, "'rleu'.*relu"),
        (lambda: nn.Sequential([nn.ReLU()]), TypeError, r"\*layers"),
        (lambda: nn.Dropout(1.5), ValueError, r"\[0, 1\]"),
        (lambda: nn.init.he(tm.Tensor(X)), TypeError, "takes a shape"),
    ],
)
def test_bad_arguments_are_named(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt()


def test_append_and_zero_grad_as_in_pytorch():
    model = nn.Sequential(nn.Linear(2, 3)).append("tanh").append(nn.Linear(3, 1))
    assert list(model.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    model(np.ones(2)).backward()
    tm.optim.SGD(model.parameters()).zero_grad(set_to_none=False)
    assert model[2].bias.grad.tolist() == [0]


def test_a_state_that_is_not_strict_says_what_it_left_out():
    layer = nn.Linear(1, 1)
    with pytest.warns(UserWarning, match="bias"):
        missing, unexpected = layer.load_state_dict({"weight": [[2]], "gain": 1}, strict=False)
    assert (missing, unexpected, layer.weight.item()) == (["bias"], ["gain"], 2)
