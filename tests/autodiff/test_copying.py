"""deepcopy and pickle."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math import nn


@pytest.fixture(params=["deepcopy", "pickle"])
def clone(request):
    return copy.deepcopy if request.param == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))


def test_a_leaf_keeps_all_it_has_and_shares_nothing(clone):
    w = nn.Parameter([1, 2], dtype=np.float32, name="w")
    (w * w).sum().backward()
    twin = clone(w)
    w.data *= 0
    w.grad.data *= 0
    assert (type(twin), twin.dtype, twin.name) == (nn.Parameter, np.float32, "w")
    twin.sum().backward()
    assert (twin.tolist(), twin.grad.tolist()) == ([1, 2], [3, 5])


def test_a_graph_keeps_its_sharing_and_its_static_arguments(clone):
    x = leaf([2.0, 5.0])
    h = 3 * x[:1].sum()
    first, x2, h2, second = clone([h * h + h, x, h, tm.maximum(h, 0) ** 3])
    (first + second * x2[1]).backward()
    close(x2.grad, [39 + 5 * 324, 216])
    assert h2.grad.item() == 13 + 5 * 108 and x.grad is None


def test_a_deep_graph(clone):
    x = y = leaf(0.5)
    for _ in range(5000):
        y = y + x
    y, x = clone((y, x))
    y.backward()
    assert x.grad.item() == 5001


def test_a_list_of_all_a_chain_s_nodes_pickles_to_a_size_linear_in_its_length():
    def size(n):
        chain = [leaf(0.5)]
        for _ in range(n):
            chain.append(-chain[-1])
        return len(pickle.dumps(chain))

    assert size(2000) < 11 * size(200)


def test_a_stale_graph_stays_stale(clone):
    w = leaf(2.0)
    y = w * w
    w.data = 3.0
    with pytest.raises(RuntimeError, match="was changed"):
        clone(y).backward()


def test_a_model(clone):
    model, x = nn.MLP([2, 3, 1], activation=tm.tanh), np.ones((4, 2))
    twin = clone(model)
    close(twin(x), model(x).numpy())
    twin(x).sum().backward()
    assert all(p.grad is not None for p in twin.parameters())
    assert all(p.grad is None for p in model.parameters())


def test_deepcopy_takes_an_op_made_of_lambdas():
    cube = tm.Op("cube", lambda x: x**3, [lambda g, out, x: 3 * g * x * x])
    y = copy.deepcopy(cube(leaf(2.0)))
    y.backward()
    assert y.inputs[0].grad.item() == 12


def test_a_shallow_copy_has_the_same_inputs():
    x = leaf(3.0)
    copy.copy(x * x).backward()
    assert x.grad.item() == 6


def test_a_graph_goes_on_in_another_process():
    x = leaf(3.0)
    script = (
        "import pickle, sys; x, y = pickle.load(sys.stdin.buffer);"
        "(y * x).backward(); print(x.grad.item())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((x, x * x)))
    assert float(output) == 27


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_inside_a_transform_does_not_drop_the_gradient_silently(duplicate):
    with pytest.warns(UserWarning, match=r"drops the gradient.*t\.copy\(\)"):
        tm.grad(lambda x: duplicate(x) * x)(3.0)
    assert tm.grad(lambda x: x.copy() * x)(3.0).item() == 6
