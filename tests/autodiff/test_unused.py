"""What is not used adds exactly zero, whatever ops lie between it and the place that drops it."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tests.autodiff.test_compiled import every_back_end, third_call
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's, of the forward pass
    pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning"),
]
INF = np.inf


def test_a_row_of_a_jacobian_ignores_the_other_outputs():
    def f(x):
        return tm.stack([3 * x, tm.sqrt(x)])

    close(tm.jacobian(f)(0.0), [3, INF])
    close(tm.jacobian(tm.jacobian(f))(0.0), [0, -INF])
    close(tm.jacobian(tm.sqrt)(np.array([0.0, 4.0])), [[INF, 0], [0, 0.25]])
    close(tm.hessian(lambda x: tm.sqrt(x).sum())(np.array([0.0, 1.0])), [[-INF, 0], [0, -0.25]])
    close(tm.jacobian(lambda w: w @ [INF, 2.0])(np.ones((2, 2)))[0], [[INF, 2], [0, 0]])


@every_back_end
def test_a_compiled_jacobian(backend):
    jacobian = tm.jacobian(lambda x: tm.stack([3 * x, tm.sqrt(x)]))
    close(third_call(jacobian, backend, lambda call: tm.Tensor(2.0 - call)), [3, INF])


def test_a_boolean_index():
    def f(x):
        return tm.log(x)[x > 0]

    for expected in ([0, 0.5], [0, -0.25], [0, 0.25]):
        f = slopes(f)
        close(f(np.array([0.0, 2.0])), expected)


def test_a_nan_that_is_used_still_shows():
    x = leaf([[-1.0, 1.0], [1.0, 1.0]])
    tm.sqrt(x).sum(1)[0].backward()
    np.testing.assert_array_equal(x.grad.numpy(), [[np.nan, 0.5], [0, 0]])


def test_a_user_s_op_of_which_nothing_is_used():
    roots = tm.Op(
        "roots",
        lambda x: (np.sqrt(x), np.cbrt(x)),
        [lambda g, out, x: g[0] / (2 * out[0]) + g[1] / (3 * out[1] ** 2)],
        outputs=2,
    )
    length = tm.Op("length", np.linalg.norm, [lambda g, out, x: g * x / out])
    for f, at_one in [(lambda x: sum(roots(x)), 5 / 6), (length, 1)]:
        slope = slopes(lambda x, f=f: tm.where(x > 0, f(x), 0))
        close(slope([0.0]), [0])
        close(slope([1.0]), [at_one])


def test_detect_anomaly_is_silent_about_what_is_not_read():
    x = leaf([0.0, 4.0])
    with tm.detect_anomaly():
        tm.sqrt(x).reshape(2, 1).sum(1)[1].backward()
    close(x.grad, [0, 0.25])


@pytest.mark.parametrize("order", [0.5, -1, 1, 1.5, 2, 3, INF])
def test_a_norm_has_slope_zero_at_zeros(order):
    close(tm.grad(tm.norm)(np.zeros(3), order), [0, 0, 0])
    close(tm.grad(tm.norm)(np.array([0.0, 2.0]), order), [0, order > 0])


# Each step treats the rows of a 4 × 3 matrix separately, and the last drops row 0. So a row 0 that
# is out of every domain must leave all derivatives as they are with an ordinary row 0.

ROW_BY_ROW = [
    lambda h, w: tm.log(h * h + abs(h)),
    lambda h, w: tm.sqrt(abs(h)) * w[0],
    lambda h, w: tm.arctan(w[1] / h),
    lambda h, w: tm.tanh(h @ w),
    lambda h, w: tm.sin(w @ h.T).T,
    lambda h, w: h * (h @ w[0])[:, None],
    lambda h, w: h + (w[2] @ h.T).reshape(4, 1),
    lambda h, w: (h.reshape(2, 2, 3) @ w).reshape(4, 3),
    lambda h, w: tm.einsum("ij,ik,jk->ij", h, tm.cos(h), w),
    lambda h, w: tm.autodiff.ops.products.linear(h, w, w[0]),
    lambda h, w: h - h.mean(1, keepdims=True) / 2,
    lambda h, w: h / h.norm(axis=1)[:, None],
    lambda h, w: h + h.max(1, keepdims=True),
    lambda h, w: h * tm.cos(h).prod(1, keepdims=True),
    lambda h, w: h / (1 + h.std(1, keepdims=True)),
    lambda h, w: h.cumsum(1),
    lambda h, w: h.softmax(1),
    lambda h, w: h.T.log_softmax(0).T,
    lambda h, w: h + h.logsumexp(1)[:, None],
    lambda h, w: tm.concatenate([h[:, 1:], h[:, :1]], 1),
    lambda h, w: tm.stack(list(h)),
    lambda h, w: h[:, [2, 0, 2]] + h,
    lambda h, w: tm.broadcast_to(h, (2, 4, 3)).sum(0),
    lambda h, w: h + F.leaky_relu(h) + tm.relu(h),
    lambda h, w: F.mse_loss(h, 0 * h + w[0], reduction="none"),
    lambda h, w: F.binary_cross_entropy_with_logits(h, np.ones((4, 3)), reduction="none"),
    lambda h, w: h + F.cross_entropy(h, [0, 1, 2, 0], reduction="none")[:, None],
]
KEPT = np.arange(4) > 0
DROPS = [
    lambda h: h[1:],
    lambda h: h[[3, 1, 1]],
    lambda h: h[2] + h[3, 0],
    lambda h: tm.where(KEPT[:, None], h, 0),
    lambda h: tm.where(KEPT, h.sum(1), 0),
]


def random_case(seed):
    """A function that gives first and second derivatives, and good and spoilt arguments for it."""
    rng = np.random.default_rng(seed)
    steps = [ROW_BY_ROW[i] for i in (seed % len(ROW_BY_ROW), *rng.choice(len(ROW_BY_ROW), 2))]

    def f(point):
        h, w = point
        for step in steps:
            h = step(h, w)
        return tm.sin(DROPS[seed % len(DROPS)](h)).sum()

    x, w = rng.normal(size=(4, 3)), rng.normal(size=(3, 3))
    spoilt = np.where(KEPT[:, None], x, rng.choice([0, np.nan, INF, -INF]))
    v = (rng.normal(size=(4, 3)), rng.normal(size=(3, 3)))
    return lambda point: [*tm.grad(f)(point), *tm.hvp(f, point, v)], f, (x, w), (spoilt, w)


@pytest.mark.parametrize("seed", range(4 * len(ROW_BY_ROW)))
def test_a_dropped_row_changes_no_derivative(seed):
    derivatives, f, good, spoilt = random_case(seed)
    if seed < len(ROW_BY_ROW):  # so that no mask drops too much
        tm.check_gradients(lambda *point: f(point), *good, order=2)
    for found, expected in zip(derivatives(spoilt), derivatives(good), strict=True):
        close(found, expected.numpy(), 1e-9, 1e-12)


@pytest.mark.parametrize(("backend", "every"), [("numpy", 1), ("c", 7)])
def test_nor_does_it_when_compiled(backend, every):
    for seed in range(0, len(ROW_BY_ROW), every):
        derivatives, _, good, spoilt = random_case(seed)
        results = third_call(derivatives, backend, [good, good, spoilt].__getitem__)
        for found, expected in zip(results, derivatives(good), strict=True):
            close(found, expected.numpy(), 1e-8, 1e-10)


def test_a_network_s_own_choices_add_no_work_to_its_products():
    layers = [nn.BatchNorm1d(4), nn.ReLU(), nn.LayerNorm(4), nn.ELU(), nn.LeakyReLU()]
    model = nn.Sequential(*(x for f in layers for x in (nn.Linear(4, 4), f, nn.Dropout())))

    def step(x):
        F.nll_loss(F.log_softmax(model(x)), np.zeros(5, int)).backward()

    program = tm.record(step, np.ones((5, 4), np.float32))
    masked = {x.shape for x in program.nodes if x.op and x.op.name in ("where", "piecewise")}
    assert (5, 4) in masked and (4, 4) not in masked  # activations are, and weights are not


def test_a_scalar_that_a_transform_varies_is_not_taken_for_a_constant_divisor():
    slope = tm.grad(lambda x: tm.relu((-1 / (x * x).sum()).reshape(1)).sum())
    with np.errstate(divide="ignore"):
        assert slope(np.zeros(2)).tolist() == [0, 0]
