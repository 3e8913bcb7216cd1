"""Small matrices are compiled to C alone, and give what LAPACK gives."""

import numpy as np
import pytest
import scipy.linalg

import tinygrad_math as tm
from tests.autodiff.helpers import close
from tests.autodiff.test_compiled import third_call
from tinygrad_math import linalg
from tinygrad_math.compiler import plan
from tinygrad_math.compiler.backends.c.linalg import LARGEST_SIDE

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0).normal(size=(2, 2, 40, 40))


def replayed(f, a):
    return third_call(f, "c", lambda call: tm.Tensor(a))


def test_small_matrices_and_their_gradients_make_no_call_to_numpy(monkeypatch):
    def loss(a):
        p = a @ a.T
        parts = [linalg.inv(a), linalg.cho_solve(linalg.cho_factor(p), a), linalg.det(a)]
        parts += [linalg.slogdet(a)[1], linalg.expm(a), linalg.eigvalsh(p), tm.norm(a, 2)]
        parts += [*linalg.eigh(p), *linalg.svd(a[:2]), *linalg.qr(a), linalg.pinv(a)]
        parts += [tm.special.gammaln(p), tm.special.log_ndtr(a)]
        return sum(x.sum() for x in parts)

    monkeypatch.delattr(plan, "numpy_call")
    a = RANDOM[0, 0, :3, :3]
    close(replayed(tm.grad(loss), a), tm.grad(loss)(a).numpy(), 1e-9)


@pytest.mark.parametrize("n", sorted({*LARGEST_SIDE.values(), max(LARGEST_SIDE.values()) + 1}))
def test_each_limit_of_size_on_a_strided_batch(n):
    def results(m, x):
        a = x[::-1, :, :n, n - 1 :: -1].swapaxes(-1, -2) / 4
        p, expm = a @ a.swapaxes(-1, -2), getattr(m, "expm", scipy.linalg.expm)
        (w, v), (u, s, vh) = m.eigh(p), m.svd(a)
        factors = [m.cholesky(p), *m.qr(a), w, abs(v), abs(u), s, abs(vh)]
        return [m.solve(a, x[0, :, :n]), *m.slogdet(a), m.det(a), expm(a), *factors]

    found = replayed(lambda x: results(linalg, x), RANDOM)
    for ours, expected in zip(found, results(np.linalg, RANDOM), strict=True):
        close(ours, expected, 1e-9, 1e-10)


def test_factorisations_of_low_rank_and_extreme_size():
    a = RANDOM[0, 0, :5, :2] @ RANDOM[0, 1, :2, :4]
    scales = np.array([1, 1e-200, 1e200])[:, None, None]
    batch = np.array([a, np.ones((5, 4)), np.eye(5, 4), 0 * a])[:, None] * scales
    (u, s, vh), (q, r), (w, v) = replayed(
        lambda a: (linalg.svd(a, False), linalg.qr(a), linalg.eigh(a[..., :4, :])), batch
    )
    symmetric = np.tril(batch[..., :4, :]) + np.tril(batch[..., :4, :], -1).mT
    close(u * s[..., None, :] @ vh / scales, batch / scales, atol=1e-14)
    close(q @ r / scales, batch / scales, atol=1e-14)
    close(v * w[..., None, :] @ v.swapaxes(-1, -2) / scales, symmetric / scales, atol=1e-14)
    for x in (u, vh, q, v):
        close(x.swapaxes(-1, -2) @ x, np.broadcast_to(np.eye(4), (4, 3, 4, 4)), atol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [33, 48, 101, 333])
def test_large_triangles(n, dtype, monkeypatch):
    x = np.random.default_rng(n).normal(size=(2, n, n)).astype(dtype)
    p, tolerance = x @ x.mT / n + np.eye(n, dtype=dtype), 50 * np.finfo(dtype).eps

    def f(p):
        systems = [(p, p[:, :, :19], True), (p.swapaxes(1, 2), p[:, ::-1], False)]
        solved = [linalg.solve_triangular(a, b, lower=lower) for a, b, lower in systems]
        return [linalg.cholesky(p), *solved, linalg.solve_triangular(p[0], p[1, 0])]

    monkeypatch.delattr(plan, "numpy_call")
    wide = p.astype(float)
    expected = [np.linalg.cholesky(wide), np.linalg.solve(np.tril(wide), wide[:, :, :19])]
    expected += [np.linalg.solve(np.triu(wide.mT), wide[:, ::-1])]
    expected += [np.linalg.solve(np.triu(wide[0]), wide[1, 0])]
    for ours, right in zip(replayed(f, p), expected, strict=True):
        close(ours, right, tolerance, tolerance)


@pytest.mark.parametrize("f", [linalg.cholesky, lambda a: linalg.solve_triangular(a, a)])
def test_a_large_triangle_that_is_singular_raises_and_one_with_nan_spoils_only_itself(f):
    step, a = tm.jit(f, "c"), np.array([np.eye(45)] * 2)
    for _ in range(3):
        step(a)
    a[1, 40, 40] = 0
    with pytest.raises(np.linalg.LinAlgError):
        step(a)
    a[1, 40, 40] = np.nan
    good, bad = step(a).numpy()
    assert (good == np.eye(45)).all() and np.isnan(bad).all()


@pytest.mark.parametrize("n", [4, 40])
def test_nan_on_the_right_reaches_only_the_rows_that_depend_on_it(n):
    a, b = np.tril(RANDOM[0, 0, :n, :n]) + 9 * np.eye(n), RANDOM[0, 1, :n, :2].copy()
    b[2, 0] = np.nan
    expected = scipy.linalg.solve_triangular(a, b, lower=True, check_finite=False)
    assert np.isfinite(expected[:2]).all()

    def solve(b):
        return linalg.solve_triangular(a, b, lower=True)

    for found in (solve(b), replayed(solve, b)):
        np.testing.assert_allclose(found.numpy(), expected)
