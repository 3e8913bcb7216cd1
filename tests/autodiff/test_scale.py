"""Deep graphs, long runs and many reads: no recursion, no leak, and no quadratic work."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.ops import indexing
from tinygrad_math.nn import functional as F


@pytest.fixture(autouse=True)
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_million_ops_are_built_differentiated_and_freed():
    x = y = leaf(0.5)
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    assert x.grad.item() == 1_000_001
    bottom = weakref.ref(x)
    del x, y
    assert bottom() is None


@pytest.mark.parametrize("step", [lambda y, x: y + x, lambda y, x: y * 0.999, lambda y, x: y.sin()])
def test_an_op_takes_under_600_bytes_and_900_at_the_peak(step):
    n = 22_000  # just past a size at which sets and dicts grow, where they are emptiest
    x = y = leaf(0.5)
    tracemalloc.start()
    try:
        for _ in range(n):
            y = step(y, x)
        built, _ = tracemalloc.get_traced_memory()
        y.backward()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert built / n < 600 and peak / n < 900


def test_memory_stays_flat_over_ten_thousand_steps():
    model, x, y = nn.MLP([2, 4, 1]), np.eye(2), np.ones((2, 1))
    adam = optim.Adam(model.parameters())

    def train(steps):
        for _ in range(steps):
            adam.zero_grad()
            F.mse_loss(model(x), y).backward()
            adam.step()
        return sys.getallocatedblocks()

    warm = train(2500)  # until Python's free lists are full
    assert train(10_000) - warm < 500


def test_transforms_leave_no_cycles():
    w = leaf([1.0, 2.0])
    calls = [tm.hessian(lambda x: (w * x).max() ** 3), tm.grad(lambda x: tm.jvp(tm.norm, x, w)[1])]
    for _ in range(2):  # the first round fills caches
        gc.collect()
        for call in calls:
            call(np.ones(2)).sum().backward()
    assert gc.collect() == 0


@pytest.mark.parametrize("create_graph", [False, True])
def test_n_reads_of_a_vector_fill_one_vector_and_not_n(monkeypatch, create_graph):
    filled, scatter = [], indexing.scatter.forward

    def counting(*inputs, keys, shape):
        filled.append(shape)
        return scatter(*inputs, keys=keys, shape=shape)

    monkeypatch.setattr(indexing.scatter, "forward", counting)
    x = leaf(np.arange(2000))
    h = x * x
    (g,) = tm.gradients(tm.stack([h[i] for i in range(2000)]).sum(), [x], None, create_graph)
    close(g, 2 * np.arange(2000))
    assert filled == [(2000,)]


def test_a_transform_inside_a_long_graph_does_not_walk_it():
    def calls_made(depth):
        y, events = leaf(0.5), []
        for _ in range(depth):
            y = -y
        sys.setprofile(lambda *event: events.append(None))
        try:
            tm.grad(tm.sin)(y)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls_made(3000) < 1.5 * calls_made(10)
