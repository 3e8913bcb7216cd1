"""Spellings from NumPy and PyTorch that could give a wrong number without a word."""

import operator

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("dtype", ["uint8", "int8", "bool"])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: a ** np.int64(2),
        lambda a: np.power(a, np.uint16(2)),
        lambda a: a ** np.float32(2),
        lambda a: a**3,
        lambda a: np.dot(a, 3),
        lambda a: np.outer(3, a),
        lambda a: np.einsum("i,", a, 3),
        lambda a: np.clip(a, np.int64(300), None),
    ],
)
def test_a_number_widens_small_integers_as_in_numpy(f, dtype):
    a = np.array([100, 1]).astype(dtype)
    np.testing.assert_array_equal(f(tm.Tensor(a)).numpy(), f(a), strict=True)


@pytest.mark.parametrize(
    ("operation", "slope"),
    [
        (operator.add, 1),
        (operator.sub, -1),
        (operator.mul, 3),
        (operator.truediv, -3 / 4),
        (operator.pow, 9 * np.log(3)),
        (operator.matmul, 3),
    ],
)
def test_a_masked_array_on_the_left_keeps_the_gradient(operation, slope):
    t = leaf([2.0])
    operation(np.ma.array([3.0]), t).backward()
    close(t.grad, [slope])
    with pytest.raises(ValueError, match="filled"):
        operation(np.ma.array([3.0], mask=True), t)


@pytest.mark.parametrize("axes", [(-2, -1), (0, 1)])
def test_a_transpose_that_pytorch_would_swap_warns(axes):
    a = np.arange(6).reshape(2, 3)
    with pytest.warns(UserWarning, match="swapaxes") as caught:
        close(tm.Tensor(a).transpose(*axes), a)
    assert caught[0].filename == __file__
    close(tm.Tensor(a).transpose(axes), a)
    close(tm.Tensor(a).transpose(*axes[::-1]), a.T)
