"""Loops that are joined into one kernel, and what a scan's steps keep for its gradient."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_math as tm
from tinygrad_math.nn import functional as F

from .test_kernels import replayed

RANDOM = np.random.default_rng(0).normal(size=(6, 5, 37, 37))


def three_calls(f, backend, *arrays):
    step = tm.jit(f, backend)
    for scale in (0.5, 0.7):
        step(*(x * scale for x in arrays))
    return step, step(*arrays)


def test_softmax_and_layer_norm_are_each_one_kernel():
    mask, centred = RANDOM[0, 0], RANDOM - RANDOM.mean(-1, keepdims=True)
    for f, expected in [
        (lambda x: (x + mask).softmax(-1), scipy.special.softmax(RANDOM + mask, -1)),
        (lambda x: F.layer_norm(x, (37,), eps=0), centred / RANDOM.std(-1, keepdims=True)),
    ]:
        step, y = three_calls(f, "c", RANDOM)
        assert_allclose(y.numpy(), expected, 1e-12, 1e-14)
        assert step.source.count("KERNEL(k") == 1


@np.errstate(all="ignore")
def test_loops_that_reach_past_the_edges_of_their_rows_are_not_joined():
    def f(x):
        h = x - x.max(-1, keepdims=True)
        square = x.reshape(-1)[: 37 * 37 * 16].reshape(148, 148) * 2
        sums = square.sum(-1)
        return [
            *(h * h[::-1], h + h.swapaxes(-1, -2), h * h[..., ::-1], h / h.sum(0), h - h[:1, :1]),
            *(square / sums, square / sums[:, None], np.concatenate([h[..., 1:], h[..., :1]], -1)),
        ]

    x = RANDOM.copy()
    x[5, 4, 3, 2] = np.nan
    for y, expected in zip(replayed(f, x), f(x), strict=True):
        assert_allclose(y, expected, 1e-9)


def test_state_is_not_overwritten_while_other_rows_need_it():
    w, expected = tm.Tensor(RANDOM), RANDOM

    def advanced(w):
        return w - w.mean(-1, keepdims=True) + w[::-1].max(-1, keepdims=True)

    step = tm.jit(lambda: setattr(w, "data", advanced(w)), "c")
    for _ in range(5):
        step()
        expected = advanced(expected)
    assert_allclose(w.numpy(), expected, 1e-12, 1e-12)


@pytest.mark.parametrize("n", [2, 37])
def test_carries_that_trade_places_or_read_their_own_edges(n, backend):
    def step(carry, x):
        a, b, c, d = carry
        return (b, a + x, c[::-1] + a, d), (a, c.sum(), a + x)

    xs, start = RANDOM[0, 0, :9, :n], tuple(RANDOM[1, 0, :4, :n])
    carry, rows = start, []
    for x in xs:
        carry, row = step(carry, x)
        rows.append(row)
    _, (last, ys) = three_calls(lambda xs, *start: tm.scan(step, start, xs), backend, xs, *start)
    for y, expected in zip([*last, *ys], [*carry, *zip(*rows, strict=True)], strict=True):
        assert_allclose(y.numpy(), expected, 1e-12)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_gradient_of_a_scan_repeats_no_deep_product(reverse, backend):
    def loss(w, xs):
        cell = lambda h, x: (tm.tanh(h @ w + x), h)  # noqa: E731
        return tm.scan(cell, tm.Tensor(np.zeros((5, 37))), xs, reverse=reverse)[0].sum()

    w, xs = RANDOM[0, 0] / 6, RANDOM[:, :, 0]
    states = [np.zeros((5, 37))]
    for x in xs[:: -1 if reverse else 1]:
        states.append(np.tanh(states[-1] @ w + x))
    expected, g = 0, 1
    for before, after in zip(states[-2::-1], states[::-1], strict=False):
        g = g * (1 - after**2)
        expected, g = expected + before.T @ g, g @ w.T

    step, found = three_calls(tm.grad(loss), backend, w, xs)
    assert_allclose(found.numpy(), expected, 1e-10, 1e-12)
    bodies = step._variants[0].plan.bodies.values()
    kinds = [getattr(x, "kind", "") for body in bodies for x in body.schedule.steps]
    assert kinds.count("product") == 2  # one forward, and one back. That for w comes after the loop


def test_a_loop_multiplies_by_the_weights_as_they_are_now():
    w = tm.Tensor(np.eye(9))
    step = tm.jit(lambda h: tm.scan(lambda h, _: (h @ w.T, ()), h, length=3)[0], "c")
    for shift in range(6):
        w.data[...] = np.roll(np.eye(9), shift, 0)
        assert_array_equal(step(np.eye(9)).numpy(), np.roll(np.eye(9), 3 * shift, 1))
