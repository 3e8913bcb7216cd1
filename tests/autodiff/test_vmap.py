"""vmap against Python loops over the rows."""

import itertools

import numpy as np
import pytest
from scipy import special

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tests.autodiff.table import CASES
from tests.autodiff.test_compiled import every_back_end, third_call
from tinygrad_math import nn
from tinygrad_math.autodiff.ops.effects import uniform
from tinygrad_math.autodiff.ops.registry import BUILT_IN
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
X = np.arange(1.0, 7).reshape(3, 2)


def looped(f, in_axes, *args):
    size = next(len(x) for x, axis in zip(args, in_axes, strict=True) if axis == 0)
    rows = [
        f(*[x if axis is None else x[i] for x, axis in zip(args, in_axes, strict=True)])
        for i in range(size)
    ]
    return tm.stack(rows)


def agrees_with_a_loop(f, in_axes, *arrays):
    """In value and dtype, and in the gradients of all float arguments."""
    args = [tm.Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    found, expected = tm.vmap(f, in_axes)(*args), looped(f, in_axes, *args)
    assert found.dtype == expected.dtype
    close(found, expected.numpy(), 1e-9, 1e-12)
    if expected.requires_grad:
        xs, seed = [x for x in args if x.requires_grad], RNG.normal(size=expected.shape)
        both = (tm.gradients(y, xs, seed, allow_unused=True) for y in (found, expected))
        for ours, theirs in zip(*both, strict=True):
            close(ours, theirs.numpy(), 1e-9, 1e-11)


def some_mapped(count):
    return [axes for axes in itertools.product([0, None], repeat=count) if 0 in axes]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_table(case):
    stacks = [np.stack(x) for x in zip(*(case.inputs(float, i) for i in range(4)), strict=True)]
    for in_axes in some_mapped(len(stacks)):
        arrays = [x if axis == 0 else x[0] for x, axis in zip(stacks, in_axes, strict=True)]
        agrees_with_a_loop(case, in_axes, *arrays)

    def slopes(*xs):
        return tm.concatenate(tm.grad(lambda xs: tm.sin(case(*xs) * 1.0).sum())(xs), None)

    agrees_with_a_loop(slopes, (0,) * len(stacks), *stacks)
    assert tm.vmap(case)(*[x[:0] for x in stacks]).shape == (0, *case(*case.inputs(float)).shape)


def test_no_pure_op_of_ours_falls_back_on_a_loop():
    ruled = [x for x in BUILT_IN.values() if x.elementwise or x.batch_rule or x.expansion_rule]
    assert {x.name for x in BUILT_IN.values() if x.pure and x not in ruled} == {"output"}


@pytest.mark.parametrize("seed", range(80))
def test_random_indices(seed):
    rng, shape = np.random.default_rng(seed), (2, 3, 4, 3)
    parts = [1, slice(None), slice(1, None), "mask", *["array"] * 3]
    key, arrays = [], []
    count, gap = rng.integers([1, 0], [5, 6]).tolist()
    for i in range(count):
        key += [...] * (i == gap) + [None] * (rng.random() < 0.15)
        length, part = shape[i if i < gap else i - count], parts[rng.integers(len(parts))]
        if part == "array":
            arrays.append(rng.integers(-length, length, (5, *[(), (2,), (3, 1)][rng.integers(3)])))
        key.append(np.arange(length) < 2 if part == "mask" else part)

    def pick(x, *arrays):
        given = iter(arrays)
        return x[tuple(next(given) if isinstance(part, str) else part for part in key)]

    stacks = [rng.normal(size=(5, *shape)), *arrays]
    for in_axes in some_mapped(len(stacks))[:: 1 + len(arrays) // 2]:
        given = [x if axis == 0 else x[0] for x, axis in zip(stacks, in_axes, strict=True)]
        agrees_with_a_loop(pick, in_axes, *given)
        agrees_with_a_loop(tm.grad(lambda *x: tm.sin(pick(*x)).sum()), in_axes, *given)


@pytest.mark.parametrize("bias", [(3, 5), (5,)])
def test_an_ensemble_on_shared_rows(bias):
    arrays = [RNG.normal(size=shape) for shape in [(9, 4), (3, 5, 4), bias]]
    agrees_with_a_loop(F.linear, (None, 0, 0 if len(bias) == 2 else None), *arrays)


def test_axes_may_be_nested_prefixes():
    def f(p, scale, *, shift):
        return {"sum": p["a"] + p["b"][0] * p["b"][1] + shift, "fixed": (scale * 2, None, 1.5)}

    in_axes, out_axes = ({"b": (None, -1), "a": 0}, None), {"sum": -1, "fixed": (None, 0, 0)}
    y = tm.vmap(f, in_axes, out_axes)({"a": X, "b": (3.0, X.T)}, 2, shift=[1.0, 2.0, 3.0])
    close(y["sum"], (4 * X + [[1], [2], [3]]).T)
    assert [x if x is None else x.tolist() for x in y["fixed"]] == [4, None, [1.5] * 3]


def test_nested_maps():
    close(tm.vmap(tm.vmap(tm.dot, (None, 0)), (0, None))(X, X[:2]), X @ X[:2].T)
    close(tm.vmap(lambda a: tm.vmap(lambda b: a - b)(X[0]))(X[:, 1]), X[:, 1:] - X[0])


def test_python_may_read_what_the_rows_share():
    def f(x, w, keep):
        return x[keep > 0] * 2 if w > 0 else x

    close(tm.vmap(f, (0, None, None))(X, tm.Tensor(1.0), tm.Tensor([0, 1])), 2 * X[:, 1:])


def test_no_grad_and_detach_hold_inside():
    def f(x):
        with tm.no_grad():
            frozen = x * x
        return x * frozen + x.detach()

    close(tm.grad(lambda x: tm.vmap(f)(x).sum())(X), X * X)


def test_a_result_is_a_snapshot():
    x = tm.Tensor(X)
    y = tm.vmap(lambda row: row)(x)
    x.data = 0 * X
    close(y, X)


def test_a_pullback_from_outside_can_be_mapped():
    _, pullback = tm.vjp(lambda v: tm.sin(X @ v), np.ones(2))
    close(tm.vmap(pullback)(np.eye(3))[0], np.cos(X.sum(1))[:, None] * X)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    z = np.r_[np.zeros((1, 2, 3)), RNG.normal(size=(3, 2, 3))]  # |z| has a kink at 0; no loss has
    for loss, y in [
        (F.mse_loss, RNG.normal(size=z.shape)),
        (F.binary_cross_entropy_with_logits, RNG.random(z.shape)),
        (F.cross_entropy, RNG.integers(3, size=(4, 2))),
    ]:

        def f(z, y, loss=loss):
            return loss(z, y, reduction=reduction)

        agrees_with_a_loop(f, (0, 0), z, y)
        agrees_with_a_loop(f, (0, None), z, y[0])
        agrees_with_a_loop(f, (None, 0), z[0], y)


@every_back_end
def test_gradients_for_each_sample(backend):
    model = nn.MLP([2, 3, 2]).astype("float64")
    params, labels = dict(model.named_parameters()), np.array([0, 1, 1])
    slopes = tm.grad(lambda p, x, y: F.cross_entropy(nn.functional_call(model, p, (x,)), y))
    each = tm.vmap(slopes, (None, 0, 0))
    found = third_call(lambda x: each(params, x, labels), backend, lambda i: tm.Tensor(X + i - 2))
    for i, (name, p) in itertools.product(range(3), params.items()):
        [expected] = tm.gradients(F.cross_entropy(model(X[i]), labels[i]), [p])
        close(found[name][i], expected.numpy(), 1e-9, 1e-12)


def test_each_row_draws_for_itself():
    def in_a_loop():
        return tm.scan(lambda c, _: (c, uniform((), float)), 0.0, length=2)[1]

    noise = tm.Op("noise", lambda x: RNG.random(2), None, pure=False)
    for f in (lambda: uniform((2,), float), in_a_loop, lambda: noise(0.0)):
        draws = tm.vmap(f, axis_size=500)().numpy()
        assert len(np.unique(draws)) == 1000 and abs(draws.mean() - 0.5) < 0.06


def test_a_check_fires_for_any_row():
    with pytest.raises(ValueError, match="7") as alone:
        F.cross_entropy(X[2], 7)
    with pytest.raises(ValueError, match="7") as mapped:
        tm.vmap(F.cross_entropy)(X, [0, 1, 7])
    assert str(mapped.value) == str(alone.value)


def test_a_singular_matrix_in_any_row_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        tm.vmap(tm.linalg.inv)(np.stack([np.eye(2), np.ones((2, 2))]))


def test_users_ops():
    log_gamma = tm.Op(
        "log_gamma", special.gammaln, [lambda g, out, x: g * special.digamma(x)], elementwise=True
    )
    agrees_with_a_loop(log_gamma, (0,), X)
    both = tm.Op(
        "both",
        lambda a, b: (a @ b, a[::-1]),
        lambda g, out, a, b: [g[0] * b + g[1][::-1], g[0] * a],
        outputs=2,
    )
    agrees_with_a_loop(lambda a, b: both(a, b)[0] * both(b, a)[1], (0, None), X, X[0])
    # Its own gradient counts, and not that of its expansion.
    straight = tm.Op("straight", np.sign, [lambda g, out, x: g], expansion=tm.sign)
    close(tm.grad(lambda x: tm.vmap(straight)(x).sum())(X), np.ones((3, 2)))


def safe_log(x):
    return tm.cond(x > 0, tm.log, lambda x: 2 * x, x)


def halved(x):
    return tm.while_loop(lambda x: x > 1, lambda x: tm.sqrt(x - 1) / 2, x)


@every_back_end
def test_a_step_that_a_row_does_not_take_does_no_harm(backend):
    def f(x):
        picked = tm.vmap(lambda i: tm.cond(i < 3, lambda: x[i], lambda: x[0]))(np.array([9, 2, 5]))
        inside = [tm.vmap(tm.grad(g))(x) for g in (safe_log, halved)]
        outside = [tm.grad(lambda x, g=g: tm.vmap(g)(x).sum())(x) for g in (safe_log, halved)]
        return picked, tm.stack(inside), tm.stack(outside)

    x = np.array([-1.0, 0.0, 2.0, 17.0])
    for picked, *slopes in (
        f(tm.Tensor(x)),
        third_call(f, backend, lambda i: tm.Tensor(x + 2 - i)),
    ):
        close(picked, [-1, 2, -1])
        for found in slopes:
            close(found, [[2, 2, 1 / 2, 1 / 17], [1, 1, 1 / 4, 1 / 64]])


def test_a_check_fires_only_in_the_branch_that_its_row_takes():
    f = tm.vmap(lambda ok, y: tm.cond(ok, lambda: F.cross_entropy(np.zeros(2), y), lambda: 0.0))
    close(f([False, True], [7, 1]), [0, np.log(2)])
    with pytest.raises(ValueError, match="7"):
        f([True, True], [1, 7])


def test_one_row_that_never_ends_is_an_error():
    with pytest.raises(ValueError, match="max_steps=5"):
        tm.vmap(lambda x: tm.while_loop(lambda x: x < 3, lambda x: 2 * x, x, 5))([1.0, 0.0])


def test_loops_over_no_rows():
    assert tm.vmap(tm.grad(halved))(np.zeros(0)).shape == (0,)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tm.vmap(tm.dot)(X, X.T), r"lengths \[3, 2\]"),
        (lambda: tm.vmap(tm.sin, None)(X), "axis_size="),
        (lambda: tm.vmap(tm.sin, 2)(X), r"shape \(3, 2\) has no axis 2"),
        (lambda: tm.vmap(lambda m, x: m(x))(nn.ReLU(), X), "ReLU has no axis 0.*None"),
        (lambda: tm.vmap(tm.sin, (0, 0))(X), r"in_axes has \(0, 0\)"),
        (lambda: tm.vmap(tm.sin, 0, None)(X), "differ between rows"),
        (lambda: tm.vmap(tm.sin, 0, 2)(X), "out_axes"),
        (lambda: tm.vmap(lambda x: x[x > 2])(X), "boolean-mask.*tm.where"),
        (lambda: tm.vmap(lambda x: x if x[0] > 2 else -x)(X), "branch on a tensor.*tm.cond"),
        (lambda: tm.vmap(lambda x: x + RNG.random())(X), "different things"),
        (lambda: tm.vmap(lambda x: (x * leaf(1.0)).sum().item())(X), r"\.item\(\)"),
    ],
)
def test_bad_calls_are_explained(call, words):
    with pytest.raises(ValueError, match=words):
        call()
