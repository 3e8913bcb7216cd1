"""Users' own ops, and the checker that tests their rules."""

import numpy as np
import pytest
from scipy import special

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

cube = tm.Op("cube", lambda x: x**3, [lambda g, out, x: 3 * g * x * x], elementwise=True)
hypot = tm.Op("hypot", np.hypot, lambda g, h, a, b: [g * a / h, g * b / h], elementwise=True)


def test_a_new_op_has_higher_derivatives():
    close(tm.grad(tm.grad(lambda x: cube(x) + x**2))(2.0), 14)


def test_an_elementwise_op_may_leave_broadcasting_to_be_undone():
    a, b = leaf([3, -3], np.float32), leaf(4, np.float32)
    hypot(a, b).sum().backward()
    close(a.grad, [0.6, -0.6], 1e-6)
    close(b.grad, 1.6, 1e-6)
    tm.check_gradients(hypot, [[1.0], [2.0]], [3.0, 4.0], order=3)


def test_keyword_arguments_are_static_snapshots():
    scale = tm.Op("scale", lambda x, by: x * by, [lambda g, out, x, by: g * by])
    x, factors = leaf([1.0, 1.0]), np.array([2.0, 3.0])
    y = scale(x, by=factors).sum()
    factors[:] = 0
    y.backward()
    close(x.grad, [2, 3])
    with pytest.raises(TypeError, match="static"):
        scale(x, by=x)


def test_a_rule_may_call_the_op_itself_and_this_package_s_functions():
    def rule(g, out, x, n):
        return g * tm.Tensor(0.5) * (bessel(x, n=n - 1) - bessel(x, n=n + 1))

    bessel = tm.Op("bessel", lambda x, n: special.jv(n, x), [rule], elementwise=True)
    close(tm.grad(tm.grad(lambda x: bessel(x, n=0)))(1.5), special.jvp(0, 1.5, 2))


def test_an_op_that_returns_its_input_shares_no_memory_with_it():
    x = leaf([1.0])
    y = tm.Op("same", lambda x: x, [lambda g, out, x: x])(x)
    y.backward([1.0])
    x.data += 1
    assert (y.item(), x.grad.item()) == (1, 1)


def test_a_rule_for_arrays_only_serves_first_order_and_refuses_second():
    log_gamma = tm.Op("log_gamma", special.gammaln, [lambda g, out, x: g * special.polygamma(0, x)])
    close(tm.grad(log_gamma)(1.0), -np.euler_gamma)
    with pytest.raises(TypeError, match="would drop the gradient"):
        tm.hessian(log_gamma)(1.0)


def doubled_in_place(g, *_):
    g *= 2
    return g


@pytest.mark.parametrize(
    ("forward", "rules", "error", "words"),
    [
        (np.sum, [lambda g, out, x: g], ValueError, r"faulty.*shape \(\).*\(2,\)"),
        (np.sin, [lambda g, out, x: None], TypeError, "faulty.*returned None"),
        (np.sin, lambda g, out, x: g, TypeError, "faulty.*must return a list"),
        (np.sin, [None, None], TypeError, "faulty has 2 gradient rule"),
        (np.sin, [doubled_in_place], ValueError, "read-only"),
        (doubled_in_place, [None], ValueError, "read-only"),
    ],
)
def test_faulty_ops_are_explained(forward, rules, error, words):
    x = leaf([1.0, 2.0])
    with pytest.raises(error, match=words):
        tm.Op("faulty", forward, rules)(x).sum().backward()
    assert x.grad is None and x.tolist() == [1, 2]


def off_by(factor):
    """The identity, with a slope that is wrong by a factor."""
    return tm.Op("off", lambda x: x, [lambda g, out, x: g * factor], elementwise=True)


POINTS = np.random.default_rng(0).normal(size=(4, 5))
MODEL = nn.MLP([5, 8, 3], activation="tanh")

# Correct functions that strain finite differences.
STRAINING = {
    "plain": (tm.tanh, POINTS),
    "tiny values": (lambda x: 1e-12 * tm.sin(x), POINTS),
    "huge values": (lambda x: 1e12 * tm.sin(x), POINTS),
    "outputs of unlike size": (tm.exp, [40.0, -40.0]),
    "an offset": (lambda x: tm.sin(x) + 1e4, POINTS),
    "a hidden offset": (lambda x: ((x + 1e4) - 1e4) ** 2, POINTS),
    "near a pole": (tm.log, [1e-7, 1e-3]),
    "far out": (tm.sin, [1e5, -3e4]),
    "fast waves": (lambda x: tm.sin(1e4 * x), POINTS[0]),
    "near a kink": (lambda x: tm.relu(x) ** 2 + abs(x), [1e-6, -1e-6]),
    "a long sum": (lambda x: tm.sin(x * np.linspace(0, 1, 5000)[:, None]).sum(), POINTS[0]),
    "masked outputs": (lambda x: F.log_softmax(x + np.array([0, 0, -np.inf])), POINTS[0, :3]),
}
FLAT = {
    "softmax sums to 1": (lambda x: F.softmax(x).sum(), POINTS),
    "deviations sum to 0": (lambda x: ((x - x.mean()) / x.std()).sum(), POINTS),
    "sin² + cos²": (lambda x: tm.sin(x) ** 2 + tm.cos(x) ** 2 - 1, POINTS),
    "saturated": (lambda x: tm.sigmoid(x) + tm.tanh(x), [15.0, 30.0, -30.0]),
    "stationary": (lambda x: x**3 + x**4, 0.0),
    "a float32 model": (lambda x: MODEL(x) * np.ones(3), POINTS),
}


@pytest.mark.parametrize("name", STRAINING | FLAT)
def test_the_checker_raises_no_false_alarm(name):
    f, x = (STRAINING | FLAT)[name]
    tm.check_gradients(f, x, order=2)


@pytest.mark.parametrize("factor", [1.001, 0.999, np.nan])
@pytest.mark.parametrize("name", STRAINING)
def test_the_checker_catches_a_rule_that_is_a_thousandth_wrong(name, factor):
    f, x = STRAINING[name]
    with pytest.raises(AssertionError, match="order 1 is wrong"):
        tm.check_gradients(lambda x: f(off_by(factor)(x)), x)


def test_the_checker_names_the_worst_element_however_small_its_output():
    wrong = off_by(np.array([[1, 1.0005], [1.002, 1]]))
    with pytest.raises(AssertionError, match=r"input 1, element \[1, 0\] \(value -30\)"):
        tm.check_gradients(lambda a, b: a * tm.exp(wrong(b)), 2, [[30, 1], [-30, 1]])


def test_the_checker_catches_a_fault_of_second_order_only():
    sine = tm.Op("sine", np.sin, [lambda g, out, x: g * np.cos(off_by(1.001)(x))])
    tm.check_gradients(sine, POINTS)
    with pytest.raises(AssertionError, match="order 2 is wrong"):
        tm.check_gradients(sine, POINTS, order=2)


def test_the_checker_catches_a_dropped_gradient_and_a_transposed_one():
    with pytest.raises(AssertionError, match=r"rules give -?0 "):
        tm.check_gradients(lambda x: x.detach() ** 2, 3.0)
    with pytest.raises(AssertionError):
        tm.check_gradients(tm.Op("flip", np.transpose, [lambda g, out, x: g]), POINTS[:2, :2])


def test_the_checker_does_not_pass_a_function_that_ignores_its_argument():
    w = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match="ignores its argument 0"):
        tm.check_gradients(lambda _: (w * w).sum(), w)
    with tm.no_grad():
        tm.check_gradients(slopes(cube), w)
    assert w.grad is None and w.tolist() == [1, 2]


def test_a_shape_rule_refuses_inputs_and_is_held_to_the_forward():
    def halved(shape):
        if shape[0] % 2:
            raise ValueError("pairs needs an even length")
        return (shape[0] // 2,)

    pairs = tm.Op("pairs", lambda x: x[::2] + x[1::2], None, shape=halved)
    assert pairs([1, 2, 3, 4]).tolist() == [3, 7]
    with pytest.raises(ValueError, match="needs an even length"):
        pairs([1, 2, 3])
    with pytest.raises(ValueError, match=r"gave the shape \(4,\), but the shape rule \(2,\)"):
        tm.Op("whole", lambda x: x, None, shape=halved)([1, 2, 3, 4])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"c": "{0}"}, "needs elementwise=True"),
        ({"expansion": abs, "pure": False}, "need pure=True"),
        ({"onnx": np.abs}, "onnx= takes text"),
        ({"shape": (3,)}, "shape= takes a function"),
        ({"onnx": "Abs", "pure": False}, "need pure=True"),
        ({"c": {"double": "{0}"}}, "c= takes text, or a dict"),
        ({"c": {"float": 3}}, "c= takes text, or a dict"),
        ({"outputs": None}, "takes a count"),
        ({"outputs": 0}, "1 or more"),
    ],
)
def test_a_record_that_makes_no_sense_is_refused(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tm.Op("odd", np.abs, None, **fields)
