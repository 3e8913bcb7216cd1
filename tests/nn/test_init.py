"""The initialisers that fill a tensor in place."""

import inspect

import numpy as np
import pytest
from scipy import stats

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import init

SHAPE = (40, 15, 3, 5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("normal_", (1, 0.02)),
        ("uniform_", (-2, 5)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (5**0.5,)),
        ("kaiming_normal_", ()),
        ("kaiming_normal_", (0, "fan_out", "relu")),
        ("kaiming_uniform_", (0, "fan_out", "tanh")),
        ("constant_", (0.3,)),
        ("zeros_", ()),
        ("ones_", ()),
    ],
)
def test_it_has_pytorchs_arguments_and_distribution(name, arguments):
    torch = pytest.importorskip("torch")
    ours, theirs = getattr(init, name), getattr(torch.nn.init, name)
    for seed in (tm.manual_seed, torch.manual_seed):
        seed(0)
    p = nn.Parameter(tm.full(SHAPE, 9.0))
    assert ours(p, *arguments) is p and p.dtype == np.float32
    expected = theirs(torch.empty(SHAPE), *arguments).numpy()
    assert stats.ks_2samp(p.numpy().ravel(), expected.ravel()).statistic < 0.025
    np.testing.assert_allclose(p.numpy().std(), expected.std(), rtol=0.03)
    a, b = (
        [(x.name, x.default) for x in inspect.signature(f).parameters.values()]
        for f in (ours, theirs)
    )
    assert a == [pair for pair in b if pair[0] != "generator"]


def test_the_gains_are_pytorchs():
    theirs = pytest.importorskip("torch").nn.init.calculate_gain
    for name in ("linear", "conv2d", "sigmoid", "tanh", "relu", "selu", "leaky_relu"):
        assert init.calculate_gain(name) == pytest.approx(theirs(name))
    assert init.calculate_gain("leaky_relu", 0.2) == pytest.approx(theirs("leaky_relu", 0.2))


def test_it_fills_data_and_a_part_of_data():
    p, scalar = nn.Parameter(np.zeros((2, 2)), requires_grad=False), nn.Parameter(0.0)
    init.uniform_(p.data, 1, 2)
    init.constant_(p.data[0], 7)
    init.ones_(scalar.data)
    assert p[0].tolist() == [7, 7] and (p[1] >= 1).all() and scalar.item() == 1
    assert init.ones_(p).tolist() == init.ones_(tm.empty(2, 2)).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("part", [lambda p: p[0], lambda p: p.T, lambda p: p.detach()])
def test_a_copy_is_refused(part):
    p = nn.Parameter(np.ones((2, 2)))
    with tm.no_grad():
        quiet = part(p)
    for copy in (part(p), quiet, part(tm.empty(2, 2))):
        with pytest.raises(TypeError, match="is a copy"):
            init.zeros_(copy)


def test_a_graph_from_before_is_refused():
    p = nn.Parameter(1.0)
    y = p * p
    init.normal_(p)
    with pytest.raises(RuntimeError, match="was changed"):
        y.backward()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: init.xavier_normal_(tm.empty(3)), "For a bias"),
        (lambda: init.kaiming_normal_(tm.empty(3, 3), mode="in"), "fan_in"),
        (lambda: init.kaiming_normal_(tm.empty(3, 3), nonlinearity="gelu"), "no gain"),
        (lambda: init.normal_(tm.arange(3)), "draws floats"),
        (lambda: init.normal_(tm.empty(3), std=-1), "std"),
        (lambda: init.uniform_(tm.empty(3), 1, 0), "b must"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
