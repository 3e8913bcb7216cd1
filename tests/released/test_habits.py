"""Uses of the first release that go beyond its signatures, and must keep working."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math import nn


@pytest.mark.parametrize("name", ["shape", "c", "outputs", "expansion", "onnx", "ufunc"])
def test_a_subclass_of_op_keeps_its_own_attributes(name):
    class Scale(tm.Op):
        def __init__(self):
            setattr(self, name, 3.0)
            rules = [lambda g, out, x: g * getattr(self, name)]
            super().__init__("scale", lambda x: x * getattr(self, name), rules, elementwise=True)

    compiled = tm.jit(tm.value_and_grad(Scale()), backend="numpy")
    for x in (1.0, 2.0, 3.0, 4.0):
        assert [y.item() for y in compiled(x)] == [3 * x, 3]


def test_a_subclass_of_op_may_be_a_dataclass():
    @dataclass(eq=False)
    class Scale(tm.Op):
        k: float

        def __post_init__(self):
            super().__init__("scale", lambda x: self.k * x, None)

    close(Scale(2.0)(4.0), 8.0)


def test_augmented_assignment_does_not_call_a_subclasses_operator():
    class Vector(tm.Tensor):
        def __add__(self, other):
            self += other
            return self

    close(Vector([1.0]) + 1, [2.0])


def test_freezing_a_leaf_after_the_forward_pass_leaves_the_inner_gradients():
    w = leaf([1.0, 2.0])
    y = (h := 2 * w).sum()
    w.requires_grad = False
    y.backward()
    assert h.grad.tolist() == [1, 1] and w.grad is None


def test_a_weight_that_forward_clips_is_no_layer():
    class Clipped(nn.Module):
        def __init__(self):
            self.a, self.b = nn.Linear(3, 3), nn.Linear(3, 1)

        def forward(self, x):
            with tm.no_grad():
                self.a.weight.data = self.a.weight.clip(-0.5, 0.5)
            return self.b(self.a(x).tanh())

    flow = tm.analysis.gradient_flow(Clipped(), np.eye(3), np.ones((3, 1)), nn.functional.mse_loss)
    assert [layer.name for layer in flow.layers] == ["a", "b"]


def test_the_neurons_of_a_layer_that_wraps_its_call_are_drawn():
    class Logged(nn.Linear):
        def __call__(self, x):
            return super().__call__(x)

    assert "h1_2" in tm.draw(nn.Sequential(Logged(3, 3), nn.Linear(3, 1)), view="neurons").source


def test_the_search_for_nan_keeps_no_array_for_each_use():
    w, h = leaf(np.eye(100)), np.ones((1, 100))
    for _ in range(200):
        h = (h @ w).tanh()
    tracemalloc.start()
    with tm.detect_anomaly():
        h.sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * w.data.nbytes


def test_the_search_for_nan_forgets_a_pass_that_failed():
    failing, x = tm.Op("failing", lambda x: x, [lambda g, out, x: 1 / 0]), leaf(0.0)
    with tm.detect_anomaly():
        with pytest.raises(ZeroDivisionError):
            (failing(x) + x.sqrt()).backward()
        (2 * x).backward()
    assert x.grad.item() == 2


@pytest.mark.parametrize("function", [np.sort, np.arcsin, np.diff, np.linalg.inv, np.atleast_1d])
def test_numpy_gives_an_array_to_write_into_where_no_graph_is_at_stake(function):
    x = np.array([[0.5, 0.25], [0.0, 1.0]])
    found = function(tm.Tensor(x))
    assert type(found) is np.ndarray and (found == function(x)).all()
    assert function(tm.Tensor(x, requires_grad=True)).requires_grad
