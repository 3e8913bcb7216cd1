"""The generated C against NumPy and mpmath."""

import itertools
import tracemalloc

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_math as tm
from tinygrad_math.compiler.backends.c import threads
from tinygrad_math.nn import functional as F

DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])

ULPS = {
    "exp": (tm.exp, mpmath.exp, 1.5),
    "expm1": (tm.expm1, mpmath.expm1, 2),
    "log": (tm.log, mpmath.log, 1),
    "log1p": (tm.log1p, mpmath.log1p, 1.5),
    "tanh": (tm.tanh, mpmath.tanh, 3),
    "erf": (tm.erf, mpmath.erf, 1.5),
    "sigmoid": (tm.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x)), 3),
    "sin": (tm.sin, mpmath.sin, 2),
    "cos": (tm.cos, mpmath.cos, 2),
    "tan": (tm.tan, mpmath.tan, 3),
    "arctan": (tm.arctan, mpmath.atan, 3),
    "arcsin": (tm.arcsin, mpmath.asin, 3),
    "arccos": (tm.arccos, mpmath.acos, 3),
    "softplus": (F.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), 3),
}

HARDEST = 16367173 * 2.0**72  # the float32 that is nearest to a multiple of π / 2


def replayed(f, *arrays):
    """f's results from C, for inputs that it was not recorded on."""
    step = tm.jit(f, "c")
    for _ in range(2):
        step(*(np.ones_like(x) for x in arrays))
    return [y.numpy() for y in step(*arrays)]


ELEMENTARY = [f for f, _, _ in ULPS.values()]


def elementary(x):
    return [f(x) for f in ELEMENTARY]


@DTYPES
@np.errstate(all="ignore")
def test_the_error_of_the_inlined_functions(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    top = np.log(info.max) - 1
    sizes = np.exp(rng.uniform(np.log(info.smallest_subnormal), top, 600))
    parts = [rng.normal(0, 1, 1200), rng.uniform(-top, top, 400), sizes, -sizes[:200]]
    x = np.concatenate([*parts, rng.normal(1, 0.01, 100), np.arange(1, 60) * np.pi / 2, [HARDEST]])
    x = x.astype(dtype)
    for (name, (_, exact, bound)), y in zip(ULPS.items(), replayed(elementary, x), strict=True):
        low = {"log": 0, "log1p": -1, "sigmoid": -top}.get(name, -2 * top)
        high = np.inf if "log" in name or name in ("sin", "cos", "tan", "arctan") else top
        inside = abs(x) <= 1 if name in ("arcsin", "arccos") else (x > low) & (x < high)
        with mpmath.workdps(30):
            for a, b in zip(x[inside].tolist(), y[inside].tolist(), strict=True):
                right = exact(mpmath.mpf(a))
                ulp = float(np.spacing(abs(np.dtype(dtype).type(right))))
                assert abs(b - right) / ulp <= bound, (name, a)


@DTYPES
@np.errstate(all="ignore")
def test_nan_infinity_and_extremes_are_numpys(dtype):
    info = np.finfo(dtype)
    edge = float(np.log(info.max))
    special = [0, 1, 1000, edge - 0.01, edge + 0.01, info.max, info.smallest_subnormal, np.inf]
    values = np.array([np.nan, *special, *np.negative(special)], dtype)
    a, b = np.array(list(itertools.product(values, repeat=2))).T

    def f(a, b):
        table = a.reshape(17, 17) + b.reshape(17, 17) * (b.reshape(17, 17) > 999)
        return [
            *elementary(a),
            *(tm.sqrt(a), tm.relu(a), tm.sign(a), abs(a), F.step(a), a**3, a**-1, a**0),
            *(a**0.5, a**-0.5, (-a) ** -0.5),
            *(a + b, a * b, a / b, a * 0, a - a, tm.maximum(a, b), tm.minimum(a, b)),
            *(a < b, a <= b, a == b, a != b, ~(a > b), tm.isfinite(a), a.astype(bool)),
            *(a.max(), a[17:].min(), table.max(axis=0), table[:, 1:].min(axis=1)),
            table[:, 1:4].max(axis=1),
        ]

    for i, (y, expected) in enumerate(zip(replayed(f, a, b), f(tm.Tensor(a), tm.Tensor(b)))):  # noqa: B905
        assert y.dtype == expected.dtype
        assert_allclose(y, expected.numpy(), 4 * info.eps, info.smallest_subnormal, err_msg=str(i))


def test_long_sums_are_as_accurate_as_numpys():
    x = np.random.default_rng(0).random(1_000_000, np.float32) + np.float32(0.1)

    def sums(x):
        wide = x.reshape(-1, 4) * np.float32([1, 2, 3, 4])
        return x.sum(), wide.sum(), x.reshape(2, -1).sum(axis=1), (x * 0 + 0.1).sum()

    for y, numpys, exact in zip(replayed(sums, x), sums(x), sums(x.astype(float)), strict=True):
        assert (abs(y - exact) <= np.maximum(abs(numpys - exact), np.spacing(y))).all()


def products(x):
    """Every tile and remainder, in every layout."""
    results = []
    sizes = [(1, 2, 5, 7, 13, 33), (1, 3, 16, 131), (1, 2, 16, 17, 40, 64, 70, 150)]
    for i, (m, k, n) in enumerate(itertools.product(*sizes)):
        a = (x[:m, :k], x[:k, :m].T, x[1 : m + 1, 2 : k + 2])[i % 3]
        b = (x[:k, :n], x[:n, :k].T, x.reshape(-1)[: k * n].reshape(k, n))[i // 3 % 3]
        results += [a @ b] if 1 not in (m, k, n) or i % 7 == 0 else []
    stack = x[:60, :20].reshape(3, 20, 20)
    results += [x[:50, :19].T @ x[:50, :3], stack.swapaxes(1, 2) @ stack[..., :2]]  # narrow
    results += [(stack[:, :9] @ stack[::-1]).swapaxes(1, 2), (stack[:1] @ stack).swapaxes(1, 2)]
    return [*results, stack @ stack, stack @ x[:20, :7], x[:7, :20] @ stack, x @ x.T, x[::-1] @ x]


@DTYPES
def test_products_of_every_shape_and_layout(dtype):
    x = np.random.default_rng(0).integers(-9, 9, (160, 160)).astype(dtype)
    for y, expected in zip(replayed(products, x), products(x), strict=True):
        assert_array_equal(y, expected, strict=True)


@DTYPES
def test_large_products_of_every_shape_that_is_packed_split_or_streamed(dtype):
    x = np.random.default_rng(0).integers(-9, 9, (541, 530)).astype(dtype)

    def f(x):
        flat = x.reshape(-1)
        deep, rows = flat[: 4104 * 13].reshape(4104, 13), x[:540].reshape(3, 180, 530)
        return [
            *(x @ x[:131].T, x.T @ x[:, :259], deep.T @ deep, flat[:99_991] @ flat[5:99_996]),
            *(x[0] @ x.T, x[:, 0] @ x, x[0, :301] @ x[:301, :527], x @ x[0], x[:3] @ x[:530]),
            *(rows[:, :1, :180] @ rows, rows[:, :1] @ rows.swapaxes(1, 2)),
        ]

    for y, expected in zip(replayed(f, x), f(x), strict=True):
        assert_array_equal(y, expected, strict=True)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    x = np.random.default_rng(0).normal(size=(403, 301)).astype("f")

    def f(x):
        h = tm.tanh(x @ x.T / 17)
        lower = tm.linalg.solve_triangular(h / 99 + np.eye(403, dtype="f"), x, lower=True)
        deep, sums = x[:400].reshape(-1, 7), (h.reshape(13, 31, -1).sum(axis=1), h.sum(axis=0))
        return [
            *(h, tm.exp(h).sum(axis=1), (h + h[0]) * h, h.softmax(-1), lower, *sums),
            *(deep.T @ deep / 999, x[0] @ x.T, h[0] @ x),
        ]

    results = []
    for count in (1, 2, 5):
        monkeypatch.setattr(threads, "count", lambda count=count: count)
        results.append(replayed(f, x))
    for one, two, five, eager in zip(*results, f(tm.Tensor(x)), strict=True):
        assert one.tobytes() == two.tobytes() == five.tobytes()
        assert_allclose(one, eager.numpy(), rtol=1e-4, atol=1e-4)


@np.errstate(all="ignore")
def test_integers_booleans_and_half_floats_are_numpys():
    def f(a, b, u, h):
        return [
            *(a * b + a, -u, u * u, abs(a), ~a, a & b, a / b, a > u, (a > 0) + (b > 0), ~(a > 0)),
            *(a.sum(), u.sum(), (a > 0).sum(), a.max(), np.maximum(a, u), a * 0.5, h * h + 1),
            *(h.astype(int), u.astype("int8"), np.where(a > 0, u, b), b**2, np.sign(a)),
        ]

    arrays = [
        np.array([100, -128, 0, 7], "int8"),
        np.array([2**62, -3, 0, 2**40]),
        np.array([200, 255, 0, 1], "uint8"),
        np.array([0.1, 300, -2.5, 0], "float16"),
    ]
    for y, expected in zip(replayed(f, *arrays), f(*arrays), strict=True):
        assert_array_equal(y, expected, strict=True)


def test_half_floats_are_summed_in_float32(backend):
    step = tm.jit(lambda x: x.sum(axis=0), backend)
    assert [step(np.ones((3000, 2), "float16")).tolist() for _ in range(3)] == [[3000] * 2] * 3


def test_a_long_graph_builds_from_a_few_kernels():
    choices = np.random.default_rng(0).integers(0, 4, 3000).tolist()

    def f(x):
        y = x
        for choice in choices:
            y = (tm.tanh, lambda y: y + x, lambda y: y * 0.9, lambda y: x - y)[choice](y)
        return [y]

    step = tm.jit(f, "c")
    for x in (0.1, 0.2, 0.3):
        assert_allclose(step(np.array(x))[0].item(), f(tm.Tensor(x))[0].item(), rtol=1e-9)
    assert step.source.count("KERNEL(k") < 10


def test_a_replay_allocates_only_its_results():
    model = tm.nn.MLP([300, 300, 3])
    adam, x = tm.optim.Adam(model.parameters()), np.ones((200, 300), "f")

    @tm.jit(backend="c")
    def step(x):
        adam.zero_grad()
        loss = tm.nn.functional.cross_entropy(model(x), np.zeros(200, int))
        loss.backward()
        adam.step()
        return loss

    for _ in range(4):
        step(x)
    tracemalloc.start()
    try:
        for _ in range(20):
            step(x)
        assert tracemalloc.get_traced_memory()[1] < 2000
    finally:
        tracemalloc.stop()


def test_state_holds_no_subnormal_numbers():
    m = tm.Tensor(np.float32([1e-36, 1, np.nan]))
    step = tm.jit(lambda: setattr(m, "data", m * 0.25), "c")
    for _ in range(5):
        step()
    assert_array_equal(m.numpy(), [0, 0.25**5, np.nan])


def test_no_text_of_a_users_reaches_the_source():
    text = "*/ int broken; /*"
    op = tm.Op(text, lambda x, note: x + 1, None)
    w = tm.Tensor([1.0, 2.0], name=text)
    step = tm.jit(lambda x, label: op(x["'" + text] * w, note=label) * 2, "c")
    for i in range(4):
        assert step({"'" + text: np.full(2, i)}, text).tolist() == [2 * i + 2, 4 * i + 2]
    assert "KERNEL(k0)" in step.source and "broken" not in step.source


def test_a_users_op_is_not_mistaken_for_the_built_in_of_its_name(backend):
    step = tm.jit(tm.Op("exp", lambda x: x + 1, None, elementwise=True), backend)
    assert [step(np.array(float(i))).item() for i in range(4)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((600_000, 2), 0), ((3, 200_000, 2), 1), ((200_000, 2, 3), (0, 2)), ((2, 600_000), 1)],
)
def test_long_float32_sums_are_accurate_along_every_axis(shape, axis, backend):
    x = np.random.default_rng(0).uniform(1000, 1001, shape).astype("float32")
    reverse = tuple(len(shape) - 1 - np.atleast_1d(axis))

    def sums(x):
        return x.sum(axis), x.mean(axis), x.T.sum(reverse).T, x.reshape(-1).cumsum()

    step = tm.jit(sums, backend)
    for results in (sums(tm.Tensor(x)), [step(x) for _ in range(3)][-1]):
        for y, exact in zip(results, sums(x.astype(float)), strict=True):
            assert y.dtype == np.float32
            assert_allclose(y.numpy(), exact, rtol=3e-7)


def test_long_half_float_means_and_the_gradient_of_a_bias_are_accurate(backend):
    def f(x, half):
        return half.mean(0), (half / 1024).sum(0), tm.grad(lambda b: (x * b).sum())(x[0])

    x, half = np.full((600_000, 2), 1000.3, "float32"), np.full((600_000, 2), 100.1, "float16")
    step, term = tm.jit(f, backend), float(half[0, 0])
    for mean, total, slope in [step(x, half) for _ in range(3)]:
        assert mean.tolist() == [term] * 2
        assert total.tolist() == [np.float16(term / 1024 * 600_000)] * 2
        assert_allclose(slope.numpy(), float(x[0, 0]) * 600_000, rtol=1e-7)
