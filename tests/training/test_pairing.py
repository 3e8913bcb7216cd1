"""Each prediction meets its own target, whatever the loss and however the data is labelled."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(12, 3))
Y = X @ [1, -2, 3]
FRAME = pd.DataFrame(X, columns=list("abc"), index=np.random.default_rng(1).permutation(12))
SERIES, REORDERED = pd.Series(Y, FRAME.index), FRAME[["c", "b", "a"]]


def zeros(outputs=1):
    return nn.Linear(3, outputs, bias=False, init=np.zeros).astype("float64")


def fit(model, x=X, y=Y, **options):
    defaults = {"loss": F.mse_loss, "epochs": 1, "progress": False, "backend": "numpy"}
    defaults["optimizer"] = optim.SGD(model.parameters(), 0.1)
    return tm.fit(model, x, y, **defaults | options)


@pytest.mark.parametrize(
    ("outputs", "y", "loss"),
    [
        (1, Y, lambda p, t: ((p - t) ** 2).mean()),
        (1, Y, lambda p, t: ((p.ravel() - t.ravel()) ** 2).mean()),
        (2, Y, lambda p, t: ((p[:, 0] - t) ** 2).mean()),
        (2, Y[:, None], lambda p, t: ((p[:, :1] - t) ** 2).mean()),
    ],
)
def test_a_loss_of_ones_own_takes_the_least_squares_step(outputs, y, loss):
    fit(model := zeros(outputs), y=y, loss=loss)
    np.testing.assert_allclose(model.weight.data[0], 0.2 * Y @ X / 12)


@pytest.mark.parametrize(
    ("outputs", "crossed"),
    [
        (1, lambda p, t: ((p.squeeze() - t) ** 2).mean()),
        (1, lambda p, t: ((1 - t) * tm.exp(p[:, 0])).mean()),
        (2, lambda p, t: abs(p[:, :1] - t).mean()),
    ],
)
def test_broadcasting_in_a_loss_or_a_metric_is_refused(outputs, crossed):
    model = zeros(outputs)
    with pytest.raises(ValueError, match="each sample against every other"):
        fit(model, loss=crossed)
    with pytest.raises(ValueError, match="each sample against every other"):
        fit(model, loss=lambda p, t: p.mean(), metrics={"crossed": crossed})
    assert not model.weight.data.any()


def test_a_loss_over_pairs_is_allowed():
    history = fit(zeros(), loss=lambda p, t: (((p - p.ravel()) - (t - t.ravel())) ** 2).mean())
    assert history["loss"] == [pytest.approx(2 * Y.var())]


def test_a_loss_of_ones_own_follows_its_closure_once_compiled():
    scale = 1.0

    def callback(history):
        nonlocal scale
        scale = 3.0 if len(history["loss"]) >= 5 else 1.0

    def loss(p, t):
        return scale * ((p - t) ** 2).mean()

    model = zeros()
    still = optim.SGD(model.parameters(), 0)
    history = fit(model, loss=loss, optimizer=still, epochs=6, callback=callback)
    np.testing.assert_allclose(history["loss"], np.mean(Y**2) * np.array([1, 1, 1, 1, 1, 3]))


def test_a_scikit_learn_metric_gets_the_target_first():
    history = fit(model := zeros(), metrics=[r2_score])
    errors = model.predict(X)[:, 0] - Y
    assert history["r2_score"] == [pytest.approx(1 - np.mean(errors**2) / Y.var())]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda y: fit(zeros(), FRAME, y),
        lambda y: fit(zeros(), validation=(FRAME, y)),
        lambda y: nn.Perceptron().fit(FRAME, y > 0),
        lambda y: F.mse_loss(SERIES, y),
        lambda y: F.accuracy(SERIES > 0, y > 0),
        lambda y: F.cross_entropy(FRAME, y > 0),
    ],
)
def test_one_index_in_two_orders_is_refused(attempt):
    attempt(SERIES)
    attempt(pd.Series(Y, range(100, 112)))  # unrelated labels, so the positions count
    with pytest.raises(ValueError, match="same index in different orders"):
        attempt(SERIES.sort_index())


def fitted():
    fit(model := zeros(), FRAME, SERIES)
    return model


def graph():
    net = nn.NeuronGraph(["a", "b", "c"])
    net.add("y", {"a": 1, "b": 2, "c": 3})
    return net


@pytest.mark.parametrize(
    "make", [fitted, graph, lambda: nn.Sequential(nn.Standardize.fit(FRAME), zeros())]
)
def test_known_columns_in_another_order_are_refused(make, tmp_path):
    model = make()
    tm.save(model, tmp_path / "model")
    for twin in (model, tm.load(tmp_path / "model")):
        np.testing.assert_array_equal(twin.predict(FRAME), twin.predict(X))
        for attempt in (twin, twin.predict, lambda x, twin=twin: fit(twin, x)):
            with pytest.raises(ValueError, match="another order"):
                attempt(REORDERED)
        with pytest.raises(ValueError, match="another order"):
            twin.predict(REORDERED.iloc[0])


def test_columns_are_checked_wherever_a_frame_is_read(tmp_path):
    tm.save(fitted(), tmp_path / "model")
    for attempt in (
        tm.load(tmp_path / "model", into=zeros()),
        graph().states,
        nn.Perceptron().fit(FRAME, Y > 0).predict,
        lambda y: F.mse_loss(FRAME, y),
        lambda y: fit(zeros(3), X, FRAME, validation=(X, y)),
    ):
        attempt(FRAME)
        with pytest.raises(ValueError, match="another order"):
            attempt(REORDERED)
