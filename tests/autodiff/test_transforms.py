"""grad, vjp, jvp, hvp, jacobian and hessian."""

import math
from collections import namedtuple

import numpy as np
import pytest
from scipy import optimize

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math import nn

pytestmark = pytest.mark.filterwarnings("error")
A = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]])
X, V = np.array([0.3, -0.2]), np.array([1.0, 2.0])
JACOBIAN = np.cos(A @ X)[:, None] * A


def wave(x):
    return tm.sin(A @ x)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def test_any_order():
    f = tm.sin
    for n in range(1, 10):
        f = tm.grad(f)
        close(f(1), math.sin(1 + n * math.pi / 2))


def test_derivatives_of_a_constant_are_zero():
    close(tm.grad(tm.grad(lambda x: 5 * x + 1))(3.0), 0)
    close(tm.grad(lambda x: 7)(X), [0, 0])
    close(tm.hessian(lambda x: x.sum())(X), np.zeros((2, 2)))
    close(tm.jvp(lambda x: A, X, V)[1], 0 * A)


def test_an_inner_variable_is_never_taken_for_an_outer_one():
    close(tm.grad(lambda x: x * tm.grad(lambda y: x + y)(1.0))(1.0), 1)
    close(tm.grad(lambda x: x * tm.grad(lambda y: x * y)(x))(3.0), 6)
    close(tm.grad(lambda x: x * tm.grad(lambda y: x)(x))(3.0), 0)
    close(tm.grad(lambda x: x * tm.jvp(lambda y: x * y, x, x)[1])(2.0), 12)
    w = leaf(3.0)
    close(tm.grad(lambda x: x * w)(w), 3)
    first, second = tm.grad(lambda a, b: a * b * b, (0, 1))(w, w)
    assert (first.item(), second.item(), w.grad) == (9, 18, None)


def test_an_empty_argument_leaves_an_outer_variable_alone():
    assert tm.grad(lambda x: tm.value_and_grad(lambda _: x * x)({})[0])(3.0).item() == 6


def test_nested_arguments_keep_their_nesting():
    pair = namedtuple("pair", "left right")

    def f(scale, p, *, power):
        return scale * (p["w"] @ p["rest"][0] + p["rest"][1].left ** power)

    value, g = tm.value_and_grad(f, 1)(2, {"w": X, "rest": [V, pair(3, 4)]}, power=2)
    close(value, 2 * (X @ V + 9))
    close(g["w"], 2 * V)
    close(g["rest"][0], 2 * X)
    assert isinstance(g["rest"], list) and [x.item() for x in g["rest"][1]] == [12, 0]
    assert isinstance(g["rest"][1], pair)


def test_a_function_may_use_augmented_assignment_on_its_argument():
    def f(x):
        x *= x
        return x

    close(tm.grad(f)(3.0), 6)


def test_vjp_can_be_pulled_back_again():
    y, pullback = tm.vjp(wave, X)
    close(y, np.sin(A @ X))
    for row, unit in zip(JACOBIAN, np.eye(3), strict=True):
        close(*pullback(unit), row)


def test_jvp():
    for xs, vs in [((X,), (V,)), ([X], [V]), (X, V), ((X.tolist(),), (V.tolist(),))]:
        y, dy = tm.jvp(wave, xs, vs)
        close(y, np.sin(A @ X))
        close(dy, JACOBIAN @ V)
    close(tm.jvp(lambda a, p: a * p["b"], (2.0, {"b": 3.0}), (1.0, {"b": 10.0}))[1], 23)
    assert tm.jvp(tm.sin, np.float32(1), 1.0)[1].dtype == np.float32


def test_jacobian_and_hessian_have_the_output_s_axes_first():
    close(tm.jacobian(wave)(X), JACOBIAN)
    close(tm.hessian(wave)(X), np.einsum("k,ki,kj->kij", -np.sin(A @ X), A, A))
    close(tm.jacobian(lambda m: m @ X)(A), np.einsum("ij,k->ijk", np.eye(3), X))
    close(tm.jacobian(lambda x: [x[0] * x[1], x[0]])(V), [[2, 1], [1, 0]])
    assert tm.jacobian(lambda x: x[:0])(X).shape == (0, 2)


def test_hessian_blocks():
    (xx, xy), (yx, yy) = tm.hessian(lambda x, y: (x @ x) * y**3, (0, 1))(V, 2.0)
    close(xx, 16 * np.eye(2))
    close(xy, 24 * V)
    close(yx, 24 * V)
    close(yy, 60)


def test_against_scipy_s_rosenbrock():
    x, v = np.array([1.3, 0.7, 0.8, 1.9]), np.array([1.0, -2.0, 0.5, 3.0])
    close(tm.grad(rosenbrock)(x), optimize.rosen_der(x))
    close(tm.hessian(rosenbrock)(x), optimize.rosen_hess(x))
    close(tm.hvp(rosenbrock, x, v), optimize.rosen_hess_prod(x, v))


@pytest.mark.parametrize(
    "method",
    [
        "BFGS",
        "L-BFGS-B",
        "CG",
        "SLSQP",
        "TNC",
        "Newton-CG",
        "trust-exact",
        "trust-constr",
        "dogleg",
    ],
)
def test_scipy_minimises_with_them_as_they_stand(method):
    second = method in ("Newton-CG", "dogleg") or "trust" in method
    hess = tm.hessian(rosenbrock) if second else None
    both = tm.value_and_grad(rosenbrock)
    result = optimize.minimize(both, [1.2, 1.1], jac=True, hess=hess, method=method, tol=1e-9)
    np.testing.assert_allclose(result.x, [1, 1], atol=1e-3)


TRANSFORMS = {
    "grad": lambda f, x: tm.grad(f)(x),
    "value": lambda f, x: tm.value_and_grad(f)(x)[0],
    "vjp": lambda f, x: tm.vjp(f, x)[1](1.0)[0],
    "jvp": lambda f, x: tm.jvp(f, x, 1.0)[1],
    "hvp": lambda f, x: tm.hvp(f, x, 1.0),
    "jacobian": lambda f, x: tm.jacobian(f)(x),
    "hessian": lambda f, x: tm.hessian(f)(x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_result_is_differentiable_in_what_else_it_depends_on_and_otherwise_plain(name):
    transform, w, x = TRANSFORMS[name], leaf(3.0), leaf(0.0)  # each derivative of w eˣ is w eˣ
    transform(lambda x: w * tm.exp(x), x).backward()
    assert (w.grad.item(), x.grad.item()) == (1, 3)
    with tm.no_grad():
        under_no_grad = transform(lambda x: w * tm.exp(x), x)
    for plain in (transform(lambda x: 3 * tm.exp(x), 0.0), under_no_grad):
        assert (plain.item(), plain.requires_grad, plain.op) == (3, False, None)


@pytest.mark.parametrize("outer", TRANSFORMS)
@pytest.mark.parametrize("inner", TRANSFORMS)
def test_every_transform_nests_in_every_other(outer, inner):
    order = sum({"value": 0, "hvp": 2, "hessian": 2}.get(name, 1) for name in (outer, inner))
    result = TRANSFORMS[outer](lambda x: TRANSFORMS[inner](lambda y: tm.exp(2 * y), x), 0.5)
    close(result, 2**order * math.e)
    assert not result.requires_grad


def test_a_direction_is_differentiable_too():
    close(tm.jacobian(lambda v: tm.jvp(wave, X, v)[1])(V), JACOBIAN)
    close(tm.jacobian(lambda u: tm.vjp(wave, X)[1](u)[0])(np.ones(3)), JACOBIAN.T)


def test_a_penalty_on_a_model_s_slope_trains_its_parameters():
    model = nn.Linear(2, 1).astype("float64")
    (tm.grad(lambda x: model(x).sum())(X) ** 2).sum().backward()
    close(model.weight.grad, 2 * model.weight.numpy())
    assert model.bias.grad is None


def test_differentiating_through_descent():
    def descended(rate):
        w = 1.0
        for _ in range(50):
            w = w - rate * tm.grad(lambda w: w * w / 2)(w)
        return w

    close(tm.grad(descended)(0.1), -50 * 0.9**49)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tm.grad(wave)(X), ValueError, r"shape \(3,\).*jacobian"),
        (lambda: tm.grad(lambda x: None)(X), TypeError, "returned NoneType"),
        (lambda: tm.grad(lambda x: (x, x))(1.0), TypeError, "returned tuple"),
        (lambda: tm.grad(tm.sum, 1)(X), ValueError, "argnums=1"),
        (lambda: tm.hessian(tm.sum, 1)(X), ValueError, "argnums=1"),
        (lambda: tm.grad(tm.dot, (0, 0))(X, X), ValueError, "distinct"),
        (lambda: tm.jvp(wave, X, np.ones(3)), ValueError, r"\(3,\).*\(2,\)"),
        (lambda: tm.jvp(wave, [1.0, 2.0], [1.0, 0.0]), TypeError, "single vector"),
        (lambda: tm.hvp(rosenbrock, X, 1.0), ValueError, "shaped like the point"),
        (lambda: tm.vjp(wave, X)[1](V), ValueError, r"\(2,\).*\(3,\)"),
    ],
)
def test_bad_calls_are_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
