"""While `jit` records, large values give way to recipes. Nothing but the memory may show it."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math.compiler import forgetting
from tinygrad_math.compiler.forgetting import LARGE

START = np.linspace(-1, 1, LARGE)


def peak_of(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_recording_takes_far_less_than_its_graph():
    w, log = tm.Tensor(np.tile(START, 8), requires_grad=True), []

    def step():
        h = w
        for _ in range(30):
            h = tm.tanh(h * 0.9)
        log.append(h.sum())
        log[-1].backward()
        w.data -= w.grad

    values_and_gradients = 2 * 60 * w.numpy().nbytes
    assert peak_of(tm.jit(step, "numpy")) < values_and_gradients / 4


def descending(look):
    """One recorded step. `look` gets h = sin(2w) and 2w, after w has been updated in place."""
    w = tm.Tensor(START, requires_grad=True)

    def step():
        doubled = (-w) * -2
        h = tm.sin(doubled)
        (tm.square(h) * 3).sum().backward()
        w.data -= w.grad
        for _ in range(8):  # so that neither is among the recent values
            tm.exp(w)
        return look(h, doubled)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tm.NotCompiledWarning)
        return tm.jit(step, "numpy")()


def check(h, doubled, h_grad, doubled_grad):
    np.testing.assert_allclose(h, np.sin(2 * START))
    np.testing.assert_allclose(doubled, 2 * START)
    np.testing.assert_allclose(h_grad, 6 * np.sin(2 * START))
    np.testing.assert_allclose(doubled_grad, 3 * np.sin(4 * START), atol=1e-14)


def everything(h, doubled):
    return [x.numpy() for x in (h, doubled, h.grad, doubled.grad)]


def in_another_thread(h, doubled):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(everything, h, doubled).result()


def computed_in_another_thread(h, doubled):
    with ThreadPoolExecutor(1) as pool:
        ops = (lambda: h * 1, lambda: doubled.reshape(2, -1).ravel(), lambda: h.grad[::1])
        return [pool.submit(op).result().numpy() for op in (*ops, lambda: doubled.grad + 0)]


def after_a_write(h, doubled):
    """Neither h nor a gradient may follow what it was computed from."""
    before = doubled.numpy()
    doubled.data[:] = 0
    return h.numpy(), before, h.grad.numpy(), doubled.grad.numpy()


def after_an_update_of_a_gradient(h, doubled):
    h.grad.data *= 2
    return h, doubled, h.grad / 2, doubled.grad


@pytest.mark.parametrize(
    "look",
    [
        lambda h, doubled: (h, doubled, h.grad, doubled.grad),
        everything,
        in_another_thread,
        computed_in_another_thread,
        after_a_write,
        after_an_update_of_a_gradient,
    ],
)
def test_values_and_gradients_read_during_the_call(look):
    check(*map(np.asarray, descending(look)))


@pytest.mark.parametrize("fails", [False, True])
def test_tensors_that_outlive_the_call_have_their_own_arrays(fails):
    kept = []

    def keep(*tensors):
        kept.extend(tensors)
        if fails:
            raise KeyError

    with pytest.raises(KeyError) if fails else warnings.catch_warnings():
        descending(keep)
    h, doubled = kept
    values = everything(h, doubled)
    doubled.data[:] = h.grad.data[:] = 0
    check(h.numpy(), values[1], values[2], doubled.grad.numpy())


def test_a_loop_over_the_rows_of_a_forgotten_value_does_not_compute_it_each_time(monkeypatch):
    w, calls = tm.Tensor(START, requires_grad=True), []
    monkeypatch.setattr(tm.tanh, "forward", lambda x: calls.append(1) or np.tanh(x))

    def step():
        h, xs = w, tm.tanh(tm.broadcast_to(w, (40, LARGE)))
        for t in range(40):
            h = tm.sin(h * xs[t] + 1) * 2

    tm.jit(step, "numpy")()
    assert len(calls) < 10


@pytest.mark.parametrize("size", [3, LARGE])
def test_no_two_gradients_share_memory(size):
    w = tm.Tensor(np.ones(size), requires_grad=True)

    def step(seed):
        a, b = -w, w * w
        (y := a + b + 1).backward(seed)
        seed.data *= 3
        tm.square(z := a + b + 1).sum().backward()
        w.grad = None
        a.grad.data *= 5
        return [x.grad.mean() for x in (y, z, a, b)]

    step = tm.jit(step, "numpy")
    for _ in range(4):
        assert [x.item() for x in step(tm.ones(size, dtype=float))] == [1, 2, 10, 2]


def test_an_interrupt_while_it_remembers_leaves_no_recipe(monkeypatch):
    kept, errors, set_array = [], [KeyboardInterrupt], forgetting.set_array

    def interrupted(x, value):
        if errors and type(value) is np.ndarray:
            raise errors.pop()
        set_array(x, value)

    monkeypatch.setattr(forgetting, "set_array", interrupted)
    with pytest.raises(KeyboardInterrupt):
        descending(lambda *tensors: kept.extend(tensors))
    h, doubled = kept
    doubled.data[:] = 0
    np.testing.assert_allclose(h.numpy(), np.sin(2 * START))
