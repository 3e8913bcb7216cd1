"""`fit` with losses that weigh classes, ignore labels, or have their classes along axis 1."""

from functools import partial

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

from .test_weighting import LABELS, STEPS, W, X, Y, assert_as_repeated

pytestmark = pytest.mark.filterwarnings("error")

CLASSES = [0.5, 2.0, 1.0]
PADDED = np.where(np.arange(4) < np.arange(9)[:, None] % 5, STEPS.argmax(axis=2), -100)


@pytest.mark.parametrize(
    ("x", "y", "loss"),
    [
        (X, LABELS, partial(F.cross_entropy, weight=CLASSES, label_smoothing=0.1)),
        (X, LABELS, partial(F.nll_loss, ignore_index=1)),
        (X, np.eye(3)[LABELS], nn.CrossEntropyLoss(CLASSES)),
        (X, LABELS, nn.CrossEntropyLoss(CLASSES, reduction="sum")),
        (X, LABELS, partial(nn.CrossEntropyLoss(ignore_index=0), reduction="sum")),
        (STEPS, PADDED, F.cross_entropy),
        (STEPS, PADDED, nn.CrossEntropyLoss(CLASSES, axis=-1)),
        (X, np.eye(3)[LABELS], nn.KLDivLoss(reduction="batchmean")),
    ],
)
def test_weighted_samples_count_as_copies(x, y, loss):
    assert_as_repeated(x, y, outputs=3, loss=loss, metrics=[F.accuracy])


@pytest.mark.parametrize("loss", [nn.BCEWithLogitsLoss(pos_weight=[3.0]), nn.MSELoss()])
def test_weighted_samples_with_one_score(loss):
    assert_as_repeated(X, 1.0 * (Y[:, 0] > 0), outputs=1, loss=loss, metrics=[F.accuracy])


class Shift(nn.Module):
    def __init__(self):
        self.b = nn.Parameter(0.0)

    def forward(self, x):
        return x + self.b


@pytest.mark.parametrize("budget", [2**24, 200])
@pytest.mark.parametrize("weight", [None, W])
def test_validation_has_pytorchs_layout_and_leaves_padding_out(budget, weight, monkeypatch):
    torch = pytest.importorskip("torch")
    for module in ("outputs", "evaluation"):
        monkeypatch.setattr(f"tinygrad_math.training.{module}.BYTES", budget)
    z, y, model = STEPS.swapaxes(1, 2), np.roll(PADDED, 1, axis=0), Shift()
    history = tm.fit(
        model,
        z[2:3],
        y[2:3],
        loss=nn.CrossEntropyLoss(CLASSES),
        optimizer=optim.SGD(model.parameters(), 0),
        epochs=1,
        validation=(z, y, weight),
        metrics=[F.accuracy],
        progress=False,
    )
    z, y = (a.repeat(1 if weight is None else weight, 0) for a in (z, y))
    loss = torch.nn.functional.cross_entropy(*map(torch.tensor, (z, y, np.array(CLASSES))))
    assert history["val_loss"] == [pytest.approx(loss.item())]
    assert history["val_accuracy"] == [pytest.approx((z.argmax(axis=1) == y)[y >= 0].mean())]


@pytest.mark.parametrize("weight", [None, [1, 1, 1, 1]])
@pytest.mark.parametrize(
    ("loss", "blank"),
    [
        (F.cross_entropy, -100),
        (nn.CrossEntropyLoss(ignore_index=2), 2),
        (nn.CrossEntropyLoss([1, 1, 0]), 2),
        (lambda z, y: F.cross_entropy(z, y), -100),
    ],
)
def test_a_batch_in_which_no_label_counts_is_no_divergence(loss, blank, weight):
    x, y, model = np.ones((4, 1)), np.array([blank, blank, 0, 0]), nn.Linear(1, 3, bias=False)
    model.weight.data = np.zeros((3, 1))
    options = {"loss": loss, "epochs": 1, "batch_size": 2, "shuffle": False, "progress": False}
    options["optimizer"] = optim.SGD(model.parameters(), 1)
    history = tm.fit(model, x, y, sample_weight=weight, validation=(x, y), **options)
    assert model.weight.numpy().ravel() == pytest.approx([2 / 3, -1 / 3, -1 / 3])
    assert history["loss"] == [pytest.approx(np.log(3))]
    assert history["val_loss"] == [pytest.approx(np.log(1 + 2 / np.e))]
    with pytest.raises(ValueError, match="no sample counts"):
        tm.fit(model, x[:2], y[:2], **options)
