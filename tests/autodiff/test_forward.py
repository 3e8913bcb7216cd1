"""Forward mode against reverse mode and mathematics; batched Jacobians; nested outputs and aux."""

import tracemalloc

import numpy as np
import pytest
from scipy import linalg, optimize, special

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tests.autodiff.table import CASES
from tests.autodiff.test_compiled import every_back_end, third_call
from tests.autodiff.test_transforms import JACOBIAN, A, V, X, rosenbrock, wave
from tests.autodiff.test_unused import ROW_BY_ROW, random_case
from tinygrad_math.autodiff.transforms import jacobians

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's, of discarded branches
]
RNG = np.random.default_rng(0)
INF = np.inf
both_modes = pytest.mark.parametrize("jacobian", [tm.jacfwd, tm.jacrev])


@pytest.fixture(params=[0, INF], ids=["batched", "one by one"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(jacobians, "FEW_ON_ARRAYS", request.param)
    monkeypatch.setattr(jacobians, "FEW_ON_TENSORS", request.param)


def inner(xs, vs):
    return sum((x * v).sum() for x, v in zip(xs, vs, strict=True))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_table(case):
    """⟨u, Jv⟩ = ⟨Jᵀu, v⟩, and the two have the same gradient too."""
    xs = tuple(case.inputs(float))
    u, vs = RNG.normal(size=case(*xs).shape), tuple(RNG.normal(size=x.shape) for x in xs)

    def f(*xs):
        return tm.sin(case(*[x if isinstance(x, tm.Tensor) else tm.Tensor(x) for x in xs]) * 1.0)

    def forward(xs):
        return (u * tm.jvp(f, xs, vs)[1]).sum()

    def reverse(xs):
        return inner(tm.vjp(f, *xs)[1](u), vs)

    close(forward(xs), reverse(xs).numpy(), 1e-9, 1e-12)
    for found, expected in zip(tm.grad(forward)(xs), tm.grad(reverse)(xs), strict=True):
        close(found, expected.numpy(), 1e-8, 1e-11)
    for i in range(len(xs)):  # one input at a time, with masks, as a tape always has them
        columns = tm.record(tm.jacfwd(f, i), *xs)(*xs)
        close(columns, tm.jacrev(f, i)(*xs).numpy(), 1e-9, 1e-12)
    y, dy = tm.jvp(case, tuple(case.inputs(np.float32)), vs)
    assert dy.dtype == y.dtype


@pytest.mark.parametrize("seed", range(len(ROW_BY_ROW)))
def test_a_dropped_row_changes_no_tangent(seed):
    _, f, good, spoilt = random_case(seed)
    v = tuple(RNG.normal(size=x.shape) for x in good)
    close(tm.jvp(f, (spoilt,), (v,))[1], inner(tm.grad(f)(good), v).numpy(), 1e-9, 1e-12)
    for found, expected in zip(
        tm.jvp(tm.grad(f), (spoilt,), (v,))[1], tm.hvp(f, good, v), strict=True
    ):
        close(found, expected.numpy(), 1e-9, 1e-11)


@pytest.mark.parametrize(
    "zeros_first",
    [
        tm.relu,
        lambda x: tm.where(x > 0, x, 0),
        lambda x: tm.concatenate([[0.0], x[1:]]),
        lambda x: tm.relu(x).cumsum(),
        lambda x: tm.relu(x)[:, None].max(1),
        lambda x: tm.relu(x)[:, None] @ np.ones(1),
    ],
)
def test_what_cannot_move_meets_an_infinite_slope_without_harm(zeros_first):
    close(tm.jvp(lambda x: tm.sqrt(zeros_first(x)), np.array([-1.0, 4.0]), V)[1], [0, 0.5])


def test_nor_does_a_division_by_a_zero_that_cannot_move():
    close(tm.jvp(lambda x: 1 / tm.relu(x).sum(), -V, V)[1], 0)


def test_a_tangent_that_merely_is_zero_gives_no_wrong_number():
    assert np.isnan(tm.jvp(lambda x: (x**3) ** (1 / 3), 0.0, 1.0)[1].item())  # the slope is 1


@both_modes
def test_an_entry_of_a_jacobian_ignores_the_others(jacobian, either_way):
    close(jacobian(tm.sqrt)(np.array([0.0, 4.0])), [[INF, 0], [0, 0.25]])
    close(jacobian(lambda w: w @ [INF, 2.0])(np.ones((2, 2)))[0], [[INF, 2], [0, 0]])
    second = jacobian(jacobian(lambda x: tm.sqrt(x).sum()))
    close(second(np.array([0.0, 1.0])), [[-INF, 0], [0, -0.25]])


@both_modes
def test_python_may_branch_on_values(jacobian, either_way):
    calls = []

    def f(x):
        calls.append(x)
        return wave(x)[x[0] * A[:, 0] > 0.5] if x[0] > 0 else x

    close(jacobian(f)(X), JACOBIAN[1:])
    assert len(calls) == 1


@both_modes
def test_users_ops(jacobian, either_way):
    log_gamma = tm.Op("log_gamma", special.gammaln, [lambda g, out, x: g * special.digamma(x)])
    close(jacobian(log_gamma)(V), np.diag(special.digamma(V)))
    times = tm.Op(
        "times",
        np.multiply,
        [lambda g, out, a, b: (g * b).sum(), lambda g, out, a, b: g * a],
        elementwise=True,
    )
    close(jacobian(times)(2.0, V), V)
    pair = tm.Op(
        "pair", lambda x: (x * x, x.sum()), [lambda g, out, x: 2 * x * g[0] + g[1]], outputs=2
    )
    close(jacobian(lambda x: pair(x)[0] * pair(x)[1])(V), [[7, 1], [4, 16]])


def test_a_rule_that_needs_g_as_an_array(either_way):
    solve = tm.Op(
        "solve", lambda b: linalg.solve(A[:2], b), [lambda g, out, b: linalg.solve(A[:2].T, g)]
    )
    close(tm.jacobian(solve)(V), linalg.inv(A[:2]))


def test_a_change_after_use_is_refused():
    w = leaf(A)

    def f(x):
        y = w @ x
        w.data = 2 * A
        return y

    with pytest.raises(RuntimeError, match="was changed"):
        tm.jvp(f, X, V)


def test_detect_anomaly_follows_tangents():
    with tm.detect_anomaly():
        close(tm.jvp(lambda x: tm.sqrt(x)[1], np.array([0.0, 4.0]), V)[1], 0.5)
        with pytest.raises(FloatingPointError, match="made inf"):
            tm.jvp(tm.sqrt, 0.0, 1.0)


@every_back_end
def test_compiled(backend):
    def f(x):
        return tm.hessian(rosenbrock)(x), tm.jacfwd(tm.grad(rosenbrock))(x)

    x = RNG.normal(size=6)
    for found in third_call(f, backend, lambda i: tm.Tensor(x + 2 - i)):
        close(found, optimize.rosen_hess(x), 1e-10)


def peak_bytes(f):
    tracemalloc.start()
    try:
        return f(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@both_modes
def test_a_jacobian_with_a_wide_middle_is_found_in_batches(jacobian, monkeypatch):
    monkeypatch.setattr(jacobians, "BATCH_BYTES", 2**21)
    x, scales = RNG.normal(size=101), np.linspace(0, 1, 200)[:, None]
    found, peak = peak_bytes(lambda: jacobian(lambda x: tm.sin(scales * x).sum(0))(x))
    close(found, np.diag((scales * np.cos(scales * x)).sum(0)), 1e-10)
    assert peak < 200 * 101 * 101 * 8 / 3  # of one value for all the unit vectors


def test_the_tangent_of_a_loop_keeps_no_history():
    def f(x):
        return tm.scan(lambda c, _: (1.001 * c, None), x, length=1000)[0]

    (_, dy), peak = peak_bytes(lambda: tm.jvp(f, np.ones(1000), np.ones(1000)))
    close(dy, np.full(1000, 1.001**1000))
    assert peak < 1000 * 1000 * 8 / 10


def several(x):
    return {"wave": wave(x), "rest": [(x @ x).astype("float32"), None, 1.0]}


def test_nested_outputs():
    y, dy = tm.jvp(several, X, V)
    close(y["wave"], np.sin(A @ X))
    close(dy["wave"], JACOBIAN @ V)
    close(dy["rest"][0], 2 * X @ V, 1e-6)
    assert (dy["rest"][0].dtype, dy["rest"][1], dy["rest"][2].item()) == (np.float32, None, 0)
    pullback = tm.vjp(several, X)[1]
    close(*pullback({"wave": A[:, 0], "rest": [2, None, 5]}), A[:, 0] @ JACOBIAN + 4 * X)
    with pytest.raises(ValueError, match="shaped like the output"):
        pullback(A[:, 0])
    close(tm.hessian(several)(X)["rest"][0], 2 * np.eye(2))
    (xx, xy), (_, yy) = tm.hessian(lambda p: p[0] ** 2 * p[1])([tm.Tensor(3.0), tm.Tensor(5.0)])
    assert (xx.item(), xy.item(), yy.item()) == (10, 6, 0)


@both_modes
def test_a_jacobian_is_nested_like_the_result_and_then_the_arguments(jacobian, either_way):
    [(ax, ac), (bx, bc)] = jacobian(lambda x, c: [c * wave(x), c], (0, 1))(X, 2.0)
    close(ax, 2 * JACOBIAN)
    close(ac, np.sin(A @ X))
    close(bx, [0, 0])
    close(bc, 1)


WITH_AUX = {
    "grad": lambda f, x: tm.grad(f, has_aux=True)(x),
    "value_and_grad": lambda f, x: (y := tm.value_and_grad(f, has_aux=True)(x))[1:] + y[0][1:],
    "vjp": lambda f, x: (y := tm.vjp(f, x, has_aux=True))[1](1.0) + y[2:],
    "jvp": lambda f, x: tm.jvp(f, x, 1.0, has_aux=True)[1:],
    **{
        x.__name__: lambda f, at, x=x: x(f, has_aux=True)(at)
        for x in (tm.jacobian, tm.jacfwd, tm.jacrev, tm.hessian)
    },
}


@pytest.mark.parametrize("name", WITH_AUX)
def test_aux_is_handed_back_and_is_differentiable_from_outside_only(name):
    def f(x):
        return tm.exp(x), {"cube": x**3, "note": "text"}

    slope, aux = WITH_AUX[name](f, 2.0)
    close(slope, np.exp(2))
    assert (aux["cube"].item(), aux["cube"].requires_grad, aux["note"]) == (8, False, "text")
    close(tm.grad(lambda x: WITH_AUX[name](f, x)[1]["cube"])(2.0), 12)
    with pytest.raises(TypeError, match="return y, aux"):
        WITH_AUX[name](tm.exp, 2.0)
