"""Random graphs against finite differences, and compiled against eager."""

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_math as tm
from tests.autodiff.helpers import leaf
from tests.autodiff.random_graphs import graphs

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's, of the discarded branch
    pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning"),
]
seeded = settings(derandomize=True, database=None, deadline=None)


def agree(found, expected, graph):
    tolerance = 1e-4 if any(dtype == "f" for _, dtype in graph.types) else 1e-11
    for a, b in zip(found, expected, strict=True):
        atol = tolerance * (1 + np.abs(b.numpy()).max())
        np.testing.assert_allclose(a.numpy(), b.numpy(), 0, atol, equal_nan=False)


@settings(seeded, max_examples=25)
@given(graphs)
def test_first_and_second_derivatives_match_finite_differences(graph):
    tm.check_gradients(graph, *graph.inputs(), order=2)


@settings(seeded, max_examples=50)
@given(graphs)
def test_mixed_dtypes_follow_float64_and_backward_follows_grad(graph):
    xs = [leaf(x) for x in graph.inputs()]
    found = graph.derivatives(*xs)
    assert [g.dtype for g in found[1:]] == [x.dtype for x in xs] * 2
    agree(found, graph.derivatives(*(x.astype(float) for x in graph.inputs())), graph)
    graph(*xs).backward()
    agree([x.grad for x in xs], found[1 : 1 + len(xs)], graph)


def replays_like_eager(graph, backend):
    compiled = tm.jit(graph.derivatives, backend=backend)
    for call in range(4):
        found = compiled(*graph.inputs(call))
        expected = graph.derivatives(*graph.inputs(call))
        assert [x.dtype for x in found] == [x.dtype for x in expected]
        agree(found, expected, graph)


@settings(seeded, max_examples=12)
@given(graphs)
def test_the_numpy_back_end_follows_eager(graph):
    replays_like_eager(graph, "numpy")


@settings(seeded, max_examples=4)
@given(graphs)
def test_the_c_back_end_follows_eager(graph):
    replays_like_eager(graph, "c")
