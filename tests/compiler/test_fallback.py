"""What cannot be replayed runs eagerly, with one warning that names the line."""

import cProfile
import gc
import inspect
import itertools
import pstats
import random
import time

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

CALLS = 0
INPUTS = [np.array([1.0, -2.0]) * k for k in (1, 1, 1, -1, 2, -3, 1, 5)]


def branch():
    def f(x):
        if x.sum() > 0:  # here
            return x * 2
        return x

    return f


def mask():
    return lambda x: x[x > 0]  # here


def item():
    return lambda x: x * x[0].item()  # here


def data():
    return lambda x: x + x.data  # here


def global_counter():
    globals()["CALLS"] = 0

    def f(x):
        global CALLS
        CALLS += 1  # here
        return x * (CALLS > 5)

    return f


def closure_counter():
    calls = 0

    def f(x):
        nonlocal calls
        calls += 1  # here
        return x * (calls > 5)

    return f


def attribute_counter():
    class Warming(nn.Module):
        def __init__(self):
            self.calls = 0

        def forward(self, x):
            self.calls += 1  # here
            return x * (self.calls > 5)

    return Warming()


def tally():
    runs = {"count": 0}

    def f(x):
        runs["count"] += 1  # here
        return x

    return f


def printing():
    return lambda x: print("step") or x  # here


def clock():
    return lambda x: x * (time.time() > 0)  # here


def iterator():
    count = itertools.count()
    return lambda x: x * next(count)  # here


def numpy_random():
    np.random.seed(0)
    return lambda x: x * (np.random.rand() < 0.5)  # here


def generator():
    rng = np.random.default_rng(0)
    return lambda x: x * (rng.random() < 0.7)  # here


def seeding():
    dropout = nn.Dropout(0.5)
    return lambda x: tm.manual_seed(3) or dropout(x)  # here


def python_random():
    random.seed(0)
    return lambda x: x * (random.random() < 0.5)  # here


@pytest.mark.parametrize(
    "make",
    [
        *(branch, mask, item, data, global_counter, closure_counter, attribute_counter),
        *(tally, printing, clock, iterator, numpy_random, generator, seeding, python_random),
    ],
)
def test_it_runs_eagerly_and_names_the_line(make):
    lines, first = inspect.getsourcelines(make)
    line = first + next(i for i, text in enumerate(lines) if "# here" in text)
    eager = make()
    expected = [eager(tm.Tensor(x)).tolist() for x in INPUTS]
    step = tm.jit(make(), "numpy")
    with pytest.warns(tm.NotCompiledWarning, match=f"test_fallback.py:{line}") as caught:
        assert [step(x).tolist() for x in INPUTS] == expected
    assert len(caught) == 1 and caught[0].filename == __file__


def test_a_graph_built_outside_is_differentiated_eagerly():
    w = tm.Tensor(2.0, requires_grad=True)
    h = w * w
    step = tm.jit(lambda k: (h * k).backward())
    with pytest.warns(tm.NotCompiledWarning, match="built outside"):
        for k in (1.0, 2.0, 3.0, 4.0):
            step(k)
    assert w.grad.item() == 40


def test_an_object_that_hides_tensors_is_returned_eagerly():
    class Box:
        def __init__(self, value):
            self.value = value

    step = tm.jit(lambda x: Box(x * 2))
    with pytest.warns(tm.NotCompiledWarning, match="return only tensors"):
        assert [step(np.array(i)).value.item() for i in range(5)] == [0, 2, 4, 6, 8]


def test_state_that_is_set_up_once_still_compiles(recordings):
    class Lazy(nn.Module):
        layer = None

        def forward(self, x):
            self.layer = self.layer or nn.Linear(2, 1)
            return self.layer(x)

    cache, model = {}, Lazy()

    def f(x):
        if "scale" not in cache:
            cache["scale"] = tm.Tensor(3.0)
        return model(x) * cache["scale"]

    step = tm.jit(f, "numpy")
    for x in INPUTS:
        np.testing.assert_allclose(step(x).numpy(), 3 * model(x).numpy())
    assert len(recordings) == 3


def test_closures_and_objects_made_inside_are_not_state(recordings):
    def f(x):
        parts, total = [x], 0

        def add(k):
            nonlocal total
            total = total + k * x
            parts.append(total)

        for k in (1, 2):
            add(k)
        return nn.LeakyReLU(0.5)(sum(parts))

    step = tm.jit(f, "numpy")
    for x in INPUTS:
        assert step(x).tolist() == np.where(x > 0, 5 * x, 2.5 * x).tolist()
    assert len(recordings) == 2


def test_an_error_while_recording_leaves_the_function_usable():
    step = tm.jit(lambda x, y: x @ y, "numpy")
    with pytest.raises(ValueError, match="do not fit"):
        step(np.ones(2), np.ones(3))
    assert [step(np.ones(2), np.full(2, i)).item() for i in range(4)] == [0, 2, 4, 6]


def test_the_garbage_collector_is_not_taken_for_the_function(recordings):
    collections = 0

    def count(*_):
        nonlocal collections
        collections += 1

    step = tm.jit(lambda x: sum(x * i for i in range(1000)), "numpy")
    gc.callbacks.append(count)
    try:
        assert [step(np.array(i)).item() for i in range(4)] == [499500 * i for i in range(4)]
    finally:
        gc.callbacks.remove(count)
    assert collections and len(recordings) == 2


def test_a_profiler_keeps_running():
    with cProfile.Profile() as profile:
        tm.jit(tm.exp)(np.ones(2))
        branch()
    assert "branch" in pstats.Stats(profile).get_stats_profile().func_profiles
