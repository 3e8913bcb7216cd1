"""`step.profile()`. No test depends on how long anything takes."""

import gc
import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.ops.effects import uniform
from tinygrad_math.compiler import profile

X = np.random.default_rng(0).normal(size=(4, 3, 5)).astype("f")


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(profile, "_SECONDS", 0)


class Model(nn.Module):
    def __init__(self):
        self.cell, self.drop, self.head = nn.GRU(5, 6), nn.Dropout(0.3), nn.Linear(6, 1)

    def forward(self, x):
        return self.head(self.drop(self.cell(x)[0]))


def training(backend):
    tm.manual_seed(0)
    model = Model()
    adam = tm.optim.Adam(model.parameters())

    @tm.jit(backend=backend)
    def step(x):
        adam.zero_grad()
        loss = (model(x) ** 2).sum()
        loss.backward()
        adam.step()
        return loss

    return model, step


def test_all_the_time_is_blamed_on_lines_modules_and_ops(backend):
    _, step = training(backend)
    for _ in range(3):
        step(X)
    found = step.profile()
    for table in (found.lines, found.modules, found.ops):
        assert sum(table.values()) == pytest.approx(found.total)
        assert list(table.values()) == sorted(table.values(), reverse=True)
    assert {"cell: GRU", "drop: Dropout", "head: Linear"} <= found.modules.keys()
    assert f"{__file__}:{inspect.getsourcelines(Model.forward)[1] + 1}" in found.lines
    assert sum(found.in_numpy.values()) == pytest.approx(found.total * (backend == "numpy"))
    assert "cell: GRU" in repr(found)


def test_a_profile_changes_nothing(backend):
    def run(profiled):
        model, step = training(backend)
        seen = []
        for i in range(6):
            seen.append(step(X).numpy())
            if profiled and i >= 2:
                step.profile()
            seen += [x.numpy() for p in model.parameters() for x in (p, p.grad)]
        return seen

    for a, b in zip(run(False), run(True), strict=True):
        assert_array_equal(a, b)


def test_it_names_what_runs_in_numpy():
    mine = tm.Op("mine", np.flip, None)
    step = tm.jit(lambda x: mine(x * 2) + 1, "c")
    with pytest.raises(RuntimeError, match="three times"):
        step.profile()
    for _ in range(3):
        step(X)
    assert [key.split(":")[0] for key in step.profile().in_numpy] == [f"mine at {__file__}"]


def test_lookups_draws_and_sines_make_no_call_to_numpy():
    table = tm.Tensor(np.ones((9, 400), "f"))

    def f(ids):
        noise = uniform((3, 400)), uniform((3,), "float64")
        return *noise, tm.grad(lambda t: tm.sin(t[ids] * noise[0]).sum())(table)

    step = tm.jit(f, "c")
    tm.manual_seed(5)
    stream = np.random.default_rng(5)
    for _ in range(5):
        narrow, wide, _ = step(np.array([1, 8, 1]))
        assert_array_equal(narrow.numpy(), stream.random((3, 400), "f"))
        assert_array_equal(wide.numpy(), stream.random(3))
    assert step.profile().in_numpy == {}


def test_after_a_failed_call_it_writes_to_no_freed_memory():
    step = tm.jit(lambda x, i: (y := x * 2, (y + 1)[i]), "c")
    x = np.ones(2**16, "f")
    for _ in range(3):
        step(x, np.array([0]))
    with pytest.raises(IndexError):
        step(x, np.array([len(x)]))
    gc.collect()
    others = [np.zeros_like(x) for _ in range(20)]
    with pytest.raises(IndexError):
        step.profile()
    assert not np.any(others)
