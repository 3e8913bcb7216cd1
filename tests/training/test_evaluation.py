"""Metrics and validation, for data of any shape and sets of any size."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import log_softmax

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)


class Bigram(nn.Module):
    def __init__(self, size=5):
        self.table = nn.Parameter(RNG.normal(size=(size, size)))

    def forward(self, ids):
        return self.table[ids]


def fit(model, *data, **options):
    defaults = {"loss": F.cross_entropy, "epochs": 1, "progress": False}
    history = tm.fit(model, *data, optimizer=optim.SGD(model.parameters(), 0), **defaults | options)
    return {name: values[0] for name, values in history.items()}


def flat(z, y):
    return F.cross_entropy(z.reshape(-1, z.shape[-1]), y.reshape(-1))


def expected(model, ids, labels):
    z = model.table.numpy()[np.concatenate(ids, axis=None)]
    labels = np.concatenate(labels, axis=None)
    return -log_softmax(z, -1)[np.arange(len(z)), labels].mean(), np.mean(z.argmax(-1) == labels)


@pytest.fixture(params=[2**24, 300])
def budget(request, monkeypatch):
    for module in ("outputs", "evaluation"):
        monkeypatch.setattr(f"tinygrad_math.training.{module}.BYTES", request.param)


@pytest.mark.parametrize("loss", [F.cross_entropy, flat])
@pytest.mark.parametrize(("steps", "others"), [(3, 3), (1, 1), (6, 7)])
def test_a_label_for_each_step_of_a_sequence(loss, steps, others, budget):
    train, held = RNG.integers(5, size=(2, 21, steps)), RNG.integers(5, size=(2, 43, others))
    model, metrics = Bigram(), {"right": F.accuracy, "own": lambda z, y: tm.exp(flat(z, y))}
    found = fit(model, *train, loss=loss, validation=tuple(held), metrics=metrics, batch_size=4)
    for prefix, data in (("", train), ("val_", held)):
        entropy, right = expected(model, *data)
        figures = [found[prefix + name] for name in ("loss", "right", "own")]
        assert figures == pytest.approx([entropy, right, np.exp(entropy)])


def test_batches_of_several_lengths():
    batches = [tuple(RNG.integers(5, size=(2, n, t))) for n, t in [(4, 3), (5, 3), (2, 9), (3, 1)]]
    model = Bigram()
    found = fit(model, batches, validation=batches, metrics=[F.accuracy, flat])
    entropy, right = expected(model, *zip(*batches, strict=True))
    figures = [found[name] for name in ("val_loss", "val_flat", "val_accuracy", "accuracy")]
    assert figures == pytest.approx([entropy, entropy, right, right])
    with pytest.raises(ValueError, match=r"differ in shape.*'perplexity'.*Pad"):
        fit(model, batches, metrics={"perplexity": lambda z, y: tm.exp(flat(z, y))})


class Several(nn.Module):
    """As a recurrent layer, whose state has the samples along its second axis; and a penalty."""

    def __init__(self):
        self.w = nn.Parameter(2.0)

    def forward(self, x):
        h = self.w * x.mean(axis=(1, 2))
        return {"out": h, "state": (tm.stack([h, 3 * h]), None), "penalty": (h**2).mean()}


def test_an_output_of_several_parts_reaches_the_loss_and_metrics(budget, monkeypatch):
    monkeypatch.setattr(tm.training.evaluation, "_ROWS", 16)
    x, y = RNG.normal(size=(70, 2, 3, 1)), RNG.normal(size=(70, 1))
    h = 2 * x.mean(axis=(1, 2))
    options = {"loss": lambda out, y: F.mse_loss(out["out"], y) + out["penalty"], "batch_size": 4}
    worst = {"worst": lambda out, y: abs(out["state"][0][-1] - y).max()}
    found = fit(Several(), x, y, validation=(x, y), metrics=worst, **options)
    loss, error = np.mean((h - y) ** 2 + h**2), abs(3 * h - y).max()
    assert found == pytest.approx(
        {"loss": loss, "val_loss": loss, "worst": error, "val_worst": error}
    )
    with pytest.raises(TypeError, match="no row for each sample"):
        fit(Several(), x, y, metrics=[lambda out, y: 2 * out["penalty"]], **options)
    with pytest.raises(TypeError, match=r"returns a dict.*one tensor"):
        fit(Several(), x, y, loss=F.mse_loss)
    with pytest.raises(ValueError, match="each sample against every other"):
        fit(Several(), x, y.ravel(), loss=lambda out, y: ((out["out"] - y) ** 2).mean())


@pytest.mark.parametrize("loss", [F.cross_entropy, flat])
def test_memory_does_not_grow_with_the_validation_set(loss, monkeypatch):
    for module in ("outputs", "evaluation"):
        monkeypatch.setattr(f"tinygrad_math.training.{module}.BYTES", 2**18)
    model, ids = Bigram(64), RNG.integers(64, size=(1500, 32))
    options = {"loss": loss, "metrics": [F.accuracy], "batch_size": 8}
    fit(model, ids[:8], ids[:8], **options)
    tracemalloc.start()
    found = fit(model, ids[:8], ids[:8], validation=(ids, ids), **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ids.nbytes * 64 / 5
    assert (found["val_loss"], found["val_accuracy"]) == pytest.approx(expected(model, ids, ids))
