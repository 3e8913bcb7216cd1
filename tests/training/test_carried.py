"""State that starts as an array or a number, and that `forward` replaces with a tensor."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

X = np.array([4.0, 8.0])


class Running(nn.Module):
    def __init__(self, start):
        self.gain, self.mean, self.last = nn.Parameter(1.0), start, None

    def forward(self, x):
        self.last = self.gain * x
        if self.training:
            self.mean = (self.mean + self.last) / 2
        return x - self.mean


def made(start, calls):
    model = nn.Sequential(Running(start))
    for _ in range(calls):
        model(X)
    return model


@pytest.mark.parametrize("start", [np.zeros(2), np.float64(0), 0.0, 0])
@pytest.mark.parametrize("calls_before_loading", [0, 1])
@pytest.mark.parametrize("calls_before_saving", [0, 2])
@pytest.mark.parametrize("route", ["file", "state_dict"])
def test_it_is_saved_and_loaded(start, calls_before_loading, calls_before_saving, route, tmp_path):
    saved, model = made(start, calls_before_saving), made(start, calls_before_loading)
    for _ in range(2):
        if route == "file":
            tm.save(saved, tmp_path / "model")
            tm.load(tmp_path / "model", into=model)
        else:
            model.load_state_dict(saved.state_dict())
        left = X / 2**calls_before_saving  # each call halves the distance from the mean to X
        np.testing.assert_allclose(model.predict(X), left)
        assert model.state_dict().keys() == saved.state_dict().keys()
        np.testing.assert_allclose(model(X).numpy(), left / 2)
        assert set(model.state_dict()) == {"0.gain", "0.mean"}


def test_a_state_that_does_not_fit_leaves_it_alone():
    model = made(0.0, 1)
    with pytest.raises(ValueError, match=r"unexpected \['0.other'\]"):
        model.load_state_dict({"0.gain": 1.0, "0.mean": X, "0.other": X})
    assert model.predict(X).tolist() == [2, 4]


@pytest.mark.parametrize("start", [0.0, tm.Tensor(0.0)])
@pytest.mark.filterwarnings("ignore::tinygrad_math.NotCompiledWarning")
def test_early_stopping_puts_it_back_with_the_weights(start):
    class Counting(nn.Linear):
        def forward(self, x):
            self.seen = self.seen + x.sum()
            return super().forward(x)

    model, x = Counting(1, 1), np.ones((4, 1))
    model.seen, still = start, tm.optim.SGD(model.parameters(), 0)
    options = {"loss": nn.functional.mse_loss, "epochs": 9, "patience": 2, "progress": False}
    assert tm.fit(model, x, x, optimizer=still, **options).best_epoch == 0
    assert model.seen.item() == 4
