"""detect_anomaly names the op, the element, its inputs and the user's line."""

import inspect

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tests.autodiff.test_numerics import SPECIAL_POINTS
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def detecting():
    with tm.detect_anomaly():
        yield


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_the_forward_pass():
    with pytest.raises(FloatingPointError) as caught:
        line = next_line()
        tm.log(leaf([[1.0, 2.0], [-1.0, -2.0]])) ** 2
    assert str(caught.value) == f"log made nan in element [1, 0] from the input(s) -1., at {line}"


def test_the_backward_pass_names_the_line_of_the_forward_op_and_leaves_no_gradient():
    x = leaf([0.0, 0.0])
    line = next_line()
    y = tm.sqrt((x * x).sum())
    with pytest.raises(FloatingPointError, match=r"gradient of sqrt.*made inf") as caught:
        y.backward()
    assert str(caught.value).endswith(line) and x.grad is None


reciprocal = tm.Op("reciprocal", np.reciprocal, [lambda g, out, x: -g * out * out])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tm.exp(np.float32(100)), "exp made inf"),
        (lambda: leaf([[1.0], [2.0]]) / [1, 0], r"divide made inf in element \[0, 1\].* 1\., 0\."),
        (lambda: tm.Tensor([np.inf]) - np.inf, "subtract made nan"),
        (lambda: tm.sum([1e308, 1e308]), "sum made inf"),
        (lambda: leaf(1e300).astype("float32"), "astype made inf"),
        (lambda: reciprocal(0.0), "reciprocal made inf"),
        (lambda: tm.grad(reciprocal)(1e-200), "gradient of reciprocal"),
        (lambda: tm.grad(lambda x: tm.sqrt(x[0]))([0.0, 1.0]), "gradient of sqrt"),
        (lambda: tm.grad(tm.sqrt)(leaf(0.0)), "gradient of sqrt"),
        (lambda: tm.hessian(lambda x: x**1.5)(0.0), "gradient of pow"),
        (lambda: tm.grad(lambda x: x * 1e308 + x * 1e308)(0.0), "Adding the gradients"),
        (lambda: slopes(lambda x: x * [1e308, 1e308])(0.0), "Adding the gradients"),
        (lambda: slopes(lambda x: x[[0, 0]] * 1e308)([0.0]), "Adding the gradients"),
    ],
)
def test_the_maker_is_named(call, words):
    with pytest.raises(FloatingPointError, match=words):
        call()


@pytest.mark.parametrize("name", SPECIAL_POINTS)
def test_the_insides_of_built_ins_raise_nothing(name):
    f, point, expected = SPECIAL_POINTS[name]
    close(slopes(f)(point), expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: tm.where(x > 0, tm.sqrt(abs(x)), 0),
        lambda x: tm.sqrt(tm.where(x > 0, x, 0)),
        lambda x: tm.sqrt(tm.relu(x)),
        lambda x: tm.where(x > 0, tm.sqrt(tm.maximum(x, 0)), x * tm.sqrt(tm.Tensor(0.0))),
    ],
)
def test_a_discarded_gradient_raises_nothing(f):
    close(slopes(f)([0.0, 4.0]), [0, 0.25])


def test_an_infinity_that_the_user_brought_raises_nothing():
    z = leaf([1.0, 1.0, 1.0])
    F.log_softmax(tm.where([True, True, False], z, -np.inf))[0].backward()
    close(z.grad, [0.5, -0.5, 0])
