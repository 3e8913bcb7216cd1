"""A sample of weight k counts as k copies of it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(9, 3)), RNG.normal(size=(9, 2)), np.array([1, 0, 3, 2, 1, 5, 0, 1, 2])
LABELS, STEPS = X.argmax(axis=1), RNG.normal(size=(9, 4, 3))


def trained(*data, outputs=2, lr=0.01, **options):
    tm.manual_seed(0)
    model = nn.MLP([3, 4, outputs], "tanh").astype("float64")
    defaults = {"loss": F.mse_loss, "epochs": 4, "progress": False, "backend": "numpy"}
    sgd = optim.SGD(model.parameters(), lr, momentum=0.5)
    history = tm.fit(model, *data, optimizer=sgd, **defaults | options)
    return np.concatenate([*(p.numpy() for p in model.parameters()), *history.values()], axis=None)


def assert_as_repeated(x, y, **options):
    copies = x.repeat(W, 0), y.repeat(W, 0)
    expected = trained(*copies, validation=copies, **options)
    found = trained(x, y, sample_weight=W, validation=(x, y, W), **options)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    found = trained([(x, y, W)], validation=[(x, y, W)], **options)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def by_hand(p, y, sample_weight):
    return (((p - y) ** 2).mean(axis=1) * sample_weight).sum() / sample_weight.sum()


class Own(nn.Module):
    def forward(self, p, y):
        return abs(p - y).mean() + 0.5


@pytest.mark.parametrize(
    "loss",
    [
        *(F.mse_loss, F.rmse_loss, F.l1_loss, partial(F.huber_loss, delta=0.3)),
        *(partial(f, reduction="sum") for f in (F.squared_error, F.rmse_loss)),
        *(by_hand, Own(), lambda p, y: ((p - y) ** 2).mean(), lambda p, y: -(p * y).sum()),
        lambda p, y: ((p - y) ** 4).sum() / len(y),
    ],
)
def test_losses_on_numbers(loss):
    assert_as_repeated(X, Y, loss=loss)


@pytest.mark.parametrize(
    ("x", "y", "loss"),
    [
        (X, LABELS[:, None], partial(F.cross_entropy, label_smoothing=0.1)),
        (X, np.eye(3)[LABELS], F.cross_entropy),
        (STEPS, STEPS.argmax(axis=2), F.cross_entropy),
        (STEPS, STEPS.argmax(axis=2), lambda z, y: F.cross_entropy(z.reshape(-1, 3), y.ravel())),
    ],
)
def test_losses_on_classes(x, y, loss):
    assert_as_repeated(x, y, outputs=3, loss=loss, metrics=[F.accuracy])


def test_a_single_output_and_metrics_of_every_kind():
    metrics = [F.accuracy, F.rmse_loss, F.mean_bias_error, r2_score]
    metrics.append(lambda p, y: float(np.mean(abs(p.numpy() - y.numpy()))))
    loss = lambda p, y: F.mse_loss(p.squeeze(), y.squeeze())  # noqa: E731
    assert_as_repeated(X, np.sign(Y[:, 0]), outputs=1, loss=loss, metrics=metrics)


@pytest.mark.parametrize("loss", [F.mse_loss, lambda p, y: ((p - y) ** 2).mean()])
def test_the_step_runs_in_c(loss):
    found = trained(X, Y, sample_weight=W, loss=loss, backend="c")
    np.testing.assert_allclose(found, trained(X.repeat(W, 0), Y.repeat(W, 0)), rtol=1e-9)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("loss", [F.mse_loss, lambda p, y: ((p - y) ** 2).mean()])
def test_a_batch_counts_by_its_weight(size, loss):
    model, w, weight = nn.Linear(3, 1, False, init=np.zeros).astype("float64"), np.zeros(3), W + 0.5
    y, total = Y[:, 0], 0
    for rows in np.arange(9).reshape(-1, size):
        error = X[rows] @ w - y[rows]
        total += weight[rows] @ error**2
        w = w - 0.2 * X[rows].T @ (weight[rows] * error) / (size * weight.mean())
    options = {"loss": loss, "epochs": 1, "batch_size": size, "shuffle": False, "progress": False}
    sgd = optim.SGD(model.parameters(), 0.1)
    history = tm.fit(model, X, y, sample_weight=weight, optimizer=sgd, **options)
    np.testing.assert_allclose(model.weight.data[0], w)
    assert history["loss"] == [pytest.approx(total / weight.sum())]


@pytest.mark.parametrize("weight", [1, 1e-60, 1e60])
def test_equal_weights_change_nothing(weight):
    found = trained(X, Y, sample_weight=np.full(9, weight), batch_size=4)
    np.testing.assert_allclose(found, trained(X, Y, batch_size=4))


@pytest.mark.parametrize("weight", [W.tolist(), W[:, None], pd.Series(W), tm.Tensor(W, dtype="f4")])
def test_weights_as_users_hold_them(weight):
    found, expected = (trained(X, Y, sample_weight=w, batch_size=4) for w in (weight, W))
    np.testing.assert_array_equal(found, expected)


def test_samples_and_batches_of_weight_zero_are_not_there():
    kept = W > 0
    found = trained(X, Y, sample_weight=kept, batch_size=2)
    np.testing.assert_allclose(found, trained(X[kept], Y[kept], batch_size=2))
    found = trained([(X, Y, W), (X, Y, 0 * W), (X, np.where(kept[:, None], Y, 1e300), W)])
    np.testing.assert_allclose(found, trained([(X, Y, W)] * 2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sample_weight": W - 1}, "sample_weight is -1 in row 1"),
        ({"sample_weight": W * np.nan}, "sample_weight has NaN in row 0"),
        ({"sample_weight": W * 0}, "0 throughout"),
        ({"sample_weight": W[:4]}, "sample_weight has 4 rows and y has 9"),
        ({"sample_weight": Y}, "one number for each sample"),
        ({"validation": (X, Y, -W)}, "validation sample_weight is -1"),
        ({"loss": lambda p, y: ((p - y) ** 2).mean() ** 0.5}, "to the loss.*named sample_weight"),
        ({"loss": lambda p, y: ((p - y) ** 2).sum() + 1}, "neither a mean nor a sum"),
        ({"loss": lambda p, y: (p**2 * (y > 0)).sum() / (y > 0).sum()}, "neither a mean"),
        ({"metrics": {"worst": lambda p, y: abs(p - y).max()}}, "to the metric 'worst'"),
        ({"loss": partial(F.mse_loss, reduction="none")}, "one element"),
        (
            {"loss": lambda p, y, sample_weight: (sample_weight * (p - y)[:, :1] ** 2).mean()},
            r"sample_weight of shape \(7,\) with values of shape \(7, 1\)",
        ),
    ],
)
def test_what_cannot_be_weighted_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        trained(X, Y, **{"sample_weight": W} | options)


def test_weights_in_another_order_are_refused():
    with pytest.raises(ValueError, match="x and sample_weight have the same index"):
        trained(pd.DataFrame(X), Y, sample_weight=pd.Series(W)[::-1])


@pytest.mark.parametrize(("reduce", "divisor"), [(tm.sum, 1), (tm.mean, 8)])
def test_a_loss_of_0_with_a_gradient_is_weighted_too(reduce, divisor):
    x, y, w = np.arange(4.0)[:, None], np.array([[0.0], [1], [-2], [3]]), np.array([1, 2, 1, 4])
    model = nn.Linear(1, 1, False, init=np.zeros)
    options = {"optimizer": optim.SGD(model.parameters(), 1), "epochs": 1, "progress": False}
    tm.fit(model, x, y, loss=lambda z, y: reduce(z * y), sample_weight=w, **options)
    assert model.weight.item() == pytest.approx(-(w @ (x * y)).item() / divisor)
