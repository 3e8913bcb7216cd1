"""A loop's carry that only adds up products is made after the loop, by one product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_math as tm
from tinygrad_math.compiler import lower

from .test_groups import three_calls

RNG = np.random.default_rng(0)
XS, START = RNG.integers(-4, 5, (6, 2, 9)).astype(float), RNG.integers(-4, 5, (9, 9)).astype(float)
SUMS = START + np.cumsum(XS.mT @ (XS + 1), axis=0)


@pytest.fixture
def moved(monkeypatch):
    found, find = [], lower.summed_products
    monkeypatch.setattr(lower, "summed_products", lambda *x: found.extend(y := find(*x)) or y)
    return found


@pytest.mark.parametrize(
    ("row", "rows"),
    [
        (lambda old, new, x: x, XS),
        (lambda old, new, x: new, SUMS),
        (lambda old, new, x: old, [START, *SUMS[:-1]]),
        (lambda old, new, x: 2 * new, 2 * SUMS),
    ],
)
def test_the_sum_and_each_use_of_it_in_the_loop(row, rows, backend):
    def body(old, x):
        new = old + x.T @ (x + 1)
        return new, row(old, new, x)

    _, (last, ys) = three_calls(lambda start, xs: tm.scan(body, start, xs), backend, START, XS)
    assert_array_equal(last.numpy(), SUMS[-1])
    assert_array_equal(ys.numpy(), rows)


def unrolled(step, h, xs):
    for x in xs:
        h, _ = step(h, x)
    return h, None


def until_the_third(step, h, xs):
    """Its gradient's loop leaves some rows out."""
    start = tm.Tensor(0), h
    go_on = lambda s: (s[0] + 1, step(s[1], xs[s[0]])[0])  # noqa: E731
    return tm.while_loop(lambda s: s[0] < 3, go_on, start, max_steps=6)[1], None


@pytest.mark.parametrize(("loop", "steps"), [(tm.scan, 6), (until_the_third, 3)])
def test_first_and_second_derivatives_in_a_recurrent_weight(loop, steps, backend, moved):
    def derivatives(loop, w, xs):
        def loss(w):
            return (loop(lambda h, x: (tm.tanh(h @ w + x), None), xs[0], xs)[0] ** 2).sum()

        return tm.grad(loss)(w), tm.grad(lambda w: (tm.grad(loss)(w) ** 2).sum())(w)

    _, found = three_calls(lambda w, xs: derivatives(loop, w, xs), backend, START / 9, XS / 4)
    expected = derivatives(unrolled, tm.Tensor(START / 9), tm.Tensor(XS[:steps] / 4))
    for ours, right in zip(found, expected, strict=True):
        assert_allclose(ours.numpy(), right.numpy(), 1e-10, 1e-12)
    assert moved
