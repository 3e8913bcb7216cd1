"""A loop in C reads and writes its rows where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_math as tm

from .test_kernels import replayed

XS = np.arange(60.0).reshape(5, 12)


@pytest.mark.parametrize("reverse", [False, True])
def test_rows_that_are_returned_twice_unchanged_or_in_part(reverse):
    def step(total, x):
        twice = 2 * x
        return total + x[3:7], (x, twice, twice, twice + 0, x[::-1] + 1, total)

    def f(xs):
        return list(tm.scan(step, xs[0, :4] * 0, xs, reverse=reverse)[1])

    order = slice(None, None, -1 if reverse else 1)
    before = (XS[order].cumsum(0) - XS[order])[order, 3:7]
    expected = XS, 2 * XS, 2 * XS, 2 * XS, XS[:, ::-1] + 1, before
    for found, right in zip(replayed(f, XS), expected, strict=True):
        assert_array_equal(found, right)


def test_a_step_that_fails_is_the_one_that_is_reported():
    """Step 2 fails only on the carry that the steps before it leave."""
    table = tm.Tensor(np.arange(10.0))
    step = tm.jit(lambda xs: tm.scan(lambda i, x: (i + x, table[i + x]), xs[0] * 0, xs)[1], "c")
    for _ in range(3):
        assert step(np.array([1, 2, 3, 1])).tolist() == [1, 3, 6, 7]
    with pytest.raises(IndexError, match="11"):
        step(np.array([1, 2, 8, 1]))
    assert step(np.array([2, 2, 2, 2])).tolist() == [2, 4, 6, 8]
