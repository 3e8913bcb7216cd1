"""Float16 parameters, whose gradients' squares and whose eps lie below float16's range."""

import pickle

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim

pytestmark = pytest.mark.filterwarnings("error")

START = np.array([0.5, 0.25, -0.125, 1.0], "float16")
SLOPES = np.array([0, 1e-3, -1e-5, 30000], "float16")


def stepper(w, optimizer):
    def step():
        optimizer.zero_grad()
        (w * SLOPES).backward(np.ones(4))
        optimizer.step()

    return step


@pytest.mark.parametrize("backend", [None, "numpy", "c"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": 1e-7, "momentum": 0.9}),
        ("Adagrad", {}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adam", {"lr": 0.01, "amsgrad": True}),
        ("AdamW", {"lr": 0.01, "weight_decay": 0.5}),
    ],
)
def test_each_step_is_pytorchs_in_float64_rounded_once(name, settings, backend):
    torch = pytest.importorskip("torch")
    w, theirs = nn.Parameter(START), torch.tensor(START, dtype=torch.float64)
    step = stepper(w, getattr(optim, name)([w], **settings))
    step = tm.jit(step, backend=backend) if backend else step
    reference = getattr(torch.optim, name)([theirs], **settings)
    for _ in range(8):
        step()
        theirs.grad = torch.tensor(SLOPES, dtype=torch.float64)
        reference.step()
        theirs.copy_(theirs.half())
    assert w.dtype == np.float16
    np.testing.assert_allclose(w.numpy(), theirs.numpy(), rtol=2e-3)


class Weights(nn.Module):
    def __init__(self, dtype):
        self.w = nn.Parameter(START, dtype=dtype)


@pytest.mark.parametrize("route", ["astype", "checkpoint", "state_dict", "old pickle"])
def test_the_state_keeps_its_small_numbers(route, tmp_path):
    model = Weights("float64" if route == "astype" else "float16")
    adam = optim.Adam(model.parameters(), lr=1 / 64)
    if route == "old pickle":  # the first release kept the state in the parameter's dtype
        adam._state = (tuple(x.astype("float16") for x in adam._state[0]),)
        model, adam = pickle.loads(pickle.dumps((model, adam)))
    stepper(model.w, adam)()
    if route == "checkpoint":
        tm.save(model, tmp_path / "run", adam)
        tm.load(tmp_path / "run", model, adam := optim.Adam(model.parameters()))
    elif route == "state_dict":
        state, adam = adam.state_dict(), optim.Adam(model.parameters())
        adam.load_state_dict(state)
    stepper(model.astype("float16").w, adam)()
    # On a constant gradient, each of Adam's steps has the length lr.
    np.testing.assert_allclose(model.w.numpy(), START - np.sign(SLOPES) / 32, atol=2e-4)


@pytest.mark.parametrize("backend", [None, "numpy", "c"])
def test_clipping_by_a_factor_below_float16s_range(backend):
    w = nn.Parameter(np.zeros(2, "float16"))

    def clip(g):
        w.grad = g
        return optim.clip_grad_norm([w], 1e-3)

    clip = tm.jit(clip, backend=backend) if backend else clip
    for _ in range(4):
        assert clip(np.array([48000, 64000], "float16")).item() == 80000
        np.testing.assert_allclose(w.grad.numpy(), [6e-4, 8e-4], rtol=1e-3)
