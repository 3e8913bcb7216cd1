"""Validation and metrics in C give the figures of the plain model on the whole set."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.internal import mapped
from tinygrad_math.nn import functional as F
from tinygrad_math.training import forward

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(75, 3)), RNG.normal(size=(75, 2))


@pytest.fixture(autouse=True)
def in_c(monkeypatch):
    """Gets the number of rows of each set that goes through the compiled model."""
    sizes, pair = [], forward.paired_with
    monkeypatch.setattr(forward, "_LARGE", 0)
    monkeypatch.setattr(forward, "paired_with", lambda p, d: sizes.append(len(d.y)) or pair(p, d))
    return sizes


class Model(nn.Module):
    def __init__(self, formula):
        self.layer, self.formula = nn.Linear(3, 2).astype(np.float64), formula
        self.seen = []

    def forward(self, x, *others):
        return self.formula(self, x, *others)


def check(model, x=X, loss=F.mse_loss, metric=F.l1_loss, first=lambda p: p, **options):
    """Each epoch's figures against those of `predict`, worked out in NumPy."""
    train, held = mapped(lambda a: a[:50], x), mapped(lambda a: a[50:], x)
    expected = []

    def measure(_):
        errors = first(model.predict(train)) - Y[:50], first(model.predict(held)) - Y[50:]
        expected.append([abs(errors[0]).mean(), np.square(errors[1]).mean()])

    history = tm.fit(
        model,
        train,
        Y[:50],
        loss=loss,
        optimizer=optim.SGD(model.parameters(), 0.05),
        validation=(held, Y[50:]),
        metrics={"m": lambda p, y: metric(first(p), y)},
        callback=measure,
        **{"epochs": 10, "batch_size": 10, "backend": "c", "progress": False} | options,
    )
    np.testing.assert_allclose(np.c_[history["m"], history["val_loss"]], expected, rtol=1e-9)


def slope(model, x):
    x = tm.Tensor(x.detach(), requires_grad=True)
    return tm.gradients(tm.tanh(model.layer(x)).sum(), [x], create_graph=True)[0][:, :2]


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda: nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Dropout(0.5)), X),
        (lambda: Model(lambda m, a, b: m.layer(a) * b), (X, X[:, :1])),
        (lambda: Model(slope), X),
    ],
)
def test_both_sets_run_in_c(model, x, in_c):
    check(model().astype(np.float64), x)
    assert in_c == [50, 25] * 10


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x: m.layer(x - x.mean(0)),
        lambda m, x: m.layer(x) + np.arange(len(x))[:, None] / 50,
        lambda m, x: m.layer(x / abs(x).max()),
    ],
)
def test_a_model_that_mixes_samples_sees_whole_sets(formula, in_c):
    check(Model(formula))
    assert in_c


def test_several_outputs(in_c):
    model = Model(lambda m, x: (m.layer(x), x))
    check(model, loss=lambda p, y: F.mse_loss(p[0], y), first=lambda p: p[0])
    assert in_c


def test_a_model_that_always_draws_has_the_eager_history(in_c):
    def history(backend):
        tm.manual_seed(0)
        model = Model(lambda m, x: m.layer(F.dropout(x, 0.5)))
        options = {"loss": F.mse_loss, "epochs": 10, "backend": backend, "progress": False}
        sgd = optim.SGD(model.parameters(), 0.05)
        return list(tm.fit(model, X, Y, optimizer=sgd, validation=(X, Y), **options).values())

    np.testing.assert_allclose(history("c"), history("eager"))
    assert in_c


def test_a_model_that_keeps_a_log_has_an_entry_for_each_pass():
    def logging(model, x):
        if not model.training:
            model.seen.append(len(x))
        return model.layer(x)

    check(model := Model(logging))
    assert model.seen == [50, 25] * 20  # ours, and then those of `check`


@pytest.mark.parametrize("options", [{"backend": "eager"}, {"backend": "numpy"}, {"epochs": 9}])
def test_it_follows_the_training_step_and_spares_a_short_run(options, in_c):
    check(nn.Linear(3, 2).astype(np.float64), **options)
    assert not in_c


def test_a_metric_may_differentiate_the_prediction():
    model = nn.Linear(3, 2).astype(np.float64)

    def scaled(p, y):  # the slope is the number of rows, so the scale is 1
        return F.l1_loss(p, y) * tm.gradients(p.sum(), [model.bias])[0][0] / len(y)

    check(model, metric=scaled)


def test_a_bad_index_in_the_validation_set_still_raises():
    model, ids = nn.Embedding(4, 2), np.arange(40) % 4
    options = {"loss": F.mse_loss, "epochs": 10, "batch_size": 4, "backend": "c", "progress": False}
    with pytest.raises(IndexError, match="9"):
        tm.fit(
            model,
            ids,
            Y[:40],
            optimizer=optim.SGD(model.parameters(), 0.1),
            validation=(np.r_[ids, 9], Y[:41]),
            metrics=[F.l1_loss],
            **options,
        )
