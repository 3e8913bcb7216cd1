"""Evaluation belongs to the thread that asked for it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.internal import MODE

pytestmark = pytest.mark.filterwarnings("error")

X = np.ones((4, 2), "float32")


@pytest.mark.parametrize("compiled", [False, True])
def test_predict_leaves_another_thread_training(compiled):
    inside, done = threading.Event(), threading.Event()

    def pause(x):
        if threading.current_thread() is not threading.main_thread():
            inside.set()
            done.wait(60)
        return x

    pause = tm.Op("pause", pause, None, pure=False)
    model = nn.Sequential(pause, nn.Dropout(1), norm := nn.BatchNorm1d(2, eps=0.25))
    step = tm.jit(model, backend="numpy") if compiled else model
    with ThreadPoolExecutor(1) as pool:
        prediction = pool.submit(model.predict, X)
        try:
            inside.wait(60)
            assert model.training and [step(X).sum().item() for _ in range(4)] == [0] * 4
        finally:
            done.set()
    assert norm.num_batches_tracked.item() == 4
    np.testing.assert_allclose(prediction.result(), X / np.sqrt(0.9**4 + 0.25), rtol=1e-6)


def test_a_compiled_part_follows_the_mode():
    class Outer(nn.Module):
        def __init__(self):
            self.drop = nn.Dropout(1)
            self.part = tm.jit(self.drop, backend="numpy")

        def forward(self, x):
            return self.part(x)

    model = Outer()
    for _ in range(5):
        with tm.no_grad():
            assert model(X).sum().item() == 0
        assert model.predict(X).sum() == 8


def test_an_override_of_train_is_heeded_and_then_undone():
    class Noisy(nn.Module):
        def __init__(self):
            self.drop, self.offset = nn.Dropout(1), 5

        def train(self, mode=True):
            super().train(mode)
            self.drop.train()
            self.offset = 5 if mode else 2
            return self

        def forward(self, x):
            return self.drop(x) + self.offset

    model = Noisy()
    model.drop.eval()
    assert model.predict(1.0) == 2
    assert (model.offset, model.training, model.drop.training) == (5, True, False)


def test_threads_that_predict_do_not_undo_each_others_override_of_train():
    class Offset(nn.Module):
        offset = 5

        def train(self, mode=True):
            self.offset = 5 if mode else 2
            return super().train(mode)

        def forward(self, x):
            time.sleep(0.001)
            return x + self.offset

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(Offset().predict, [1.0] * 100)) == [3] * 100


def test_each_mode_has_switches_of_its_own_to_hash():
    class Spy(nn.Module):
        def forward(self, x):
            seen.add(MODE.get().switches)
            with tm.no_grad():
                seen.add(MODE.get().switches)
                self.train()
                seen.add(MODE.get().switches)
            return x

    seen, model = set(), Spy()
    for _ in range(2):
        model(X), model.predict(X)
    assert len(seen) == 2 + 3


def test_a_forward_that_switches_modes_does_so_for_that_call():
    class Sampling(nn.Dropout):
        def forward(self, x):
            before = super().forward(x)
            with tm.no_grad():
                self.train()
            return tm.stack([before, super().forward(x)])

    model = Sampling(1).eval()
    assert model.predict(1.0).tolist() == [1, 0] and not model.training


def test_a_subclass_may_set_its_own_default():
    class Quiet(nn.Dropout):
        training = False

    model = Quiet(1).train()
    assert model.predict(1.0) == 1 and model(tm.Tensor(1.0)).item() == 0


@pytest.mark.parametrize("part", ["member", "method"])
def test_a_part_that_forward_hands_to_a_thread_is_not_left_training_in_silence(part):
    class Ensemble(nn.Module):
        def __init__(self):
            self.member = nn.Dropout(1)

        def method(self, x):
            return 0 * x if self.training else x

        def forward(self, x):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(getattr(self, part), x).result()

    with pytest.raises(RuntimeWarning, match=r"another thread.*eval\(\)"):
        Ensemble().predict(X)
    assert Ensemble().eval().predict(X).sum() == 8
