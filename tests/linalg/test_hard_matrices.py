"""Singular, indefinite, badly scaled and large matrices, and repeated eigenvalues."""

import itertools

import numpy as np
import pytest
import scipy.linalg

import tinygrad_math as tm
from tests.autodiff.helpers import close
from tinygrad_math import linalg
from tinygrad_math.autodiff.ops import matrices

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0).normal(size=(150, 150))
TURN = np.linalg.qr(RANDOM[:4, :4])[0]
COUNTING = np.arange(1.0, 10).reshape(3, 3)  # singular, though no pivot need round to 0


@pytest.fixture(params=["eager", "c"])
def run(request):
    """Calls a function, or replays it after two recordings on harmless matrices."""

    def run(f, a):
        compiled = tm.jit(f, backend=request.param)
        for _ in range(2):
            compiled(tm.Tensor(np.broadcast_to(np.eye(*np.shape(a)[-2:]), np.shape(a))))
        return compiled(tm.Tensor(a, dtype=float))

    return run


def with_eigenvalues(*values):
    return TURN * values @ TURN.T


def of_symmetric(f):
    return lambda a: f((a + a.T) / 2)


@pytest.mark.parametrize(
    ("f", "a", "message"),
    [
        (linalg.inv, np.ones((3, 3)), "inv: the matrix is singular.*lstsq"),
        (linalg.inv, COUNTING / 7, "inv: the matrix is singular"),
        (lambda a: linalg.solve(a, [1, 0, 0]), COUNTING / 7, "solve: the matrix is singular"),
        (linalg.inv, [np.eye(2), np.zeros((2, 2))], r"at \[1\] of the batch is singular"),
        (linalg.cholesky, [[1, 2], [2, 1]], "not positive definite.*multiple of the identity"),
        (lambda a: linalg.solve_triangular(a, [1, 1]), [[1, 2], [3, 0]], "zero on its diagonal"),
    ],
)
def test_a_matrix_with_no_result_raises(run, f, a, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        run(f, a)


def test_bad_scaling_is_not_taken_for_singularity(run):
    scales = np.array([1e-30, 1, 1e30])
    good = RANDOM[:3, :3]
    a = [scales[:, None] * good, good * scales, np.eye(3) + np.diag([1e20, 0], 1)]
    inverse = np.linalg.inv(good)
    close(run(linalg.inv, a), [inverse / scales, inverse / scales[:, None], 2 * np.eye(3) - a[2]])


def test_no_primitive_raises_and_a_bad_matrix_harms_only_itself(run):
    good = np.array([[2.0, 1], [1, 3]])

    def everything(a):
        fallible = [matrices.solve(a, a), matrices.cholesky(a)]
        fallible += [matrices.solve_triangular(matrices.triangle(a), a, lower=True)]
        total = [matrices.det, matrices.slogdet, matrices.cofactors, matrices.qr, matrices.expm]
        spectra = [op(a, vectors=True) for op in (matrices.eigh, matrices.svd)]
        return fallible, [op(a) for op in total] + spectra + [linalg.pinv(a)]

    fallible, total = run(everything, [good, [[np.nan, 0], [0, 1]], good * np.inf, 0 * good])
    for results, bad in [(fallible, [0, 1, 1, 1]), (total, [0, 1, 1, 0])]:
        for result in results:
            assert np.isnan(result.numpy()).mean((1, 2)).tolist() == bad


def test_a_nan_passes_through_and_stays_out_of_the_gradient_if_it_is_discarded():
    a = np.array([np.diag([2.0, 4]), np.full((2, 2), np.nan)])
    slope = tm.grad(lambda a: linalg.solve(a, [1, 1])[0].sum())(a)
    close(slope, [[[-1 / 4, -1 / 8], [-1 / 8, -1 / 16]], np.zeros((2, 2))])


def leibniz(a):
    n = len(a)
    orders = [list(order) for order in itertools.permutations(range(n))]
    return sum(round(np.linalg.det(np.eye(n)[p])) * a[range(n), p].prod() for p in orders)


@pytest.mark.parametrize("rank", range(5))
def test_det_has_its_derivatives_at_every_rank(rank):
    a = RANDOM[:4, :rank] @ RANDOM[:rank, 4:8]
    ours, exact = linalg.det, leibniz
    for direction in RANDOM[:16, :4].reshape(4, 4, 4):
        close(tm.grad(ours)(a), tm.grad(exact)(a).numpy(), atol=1e-12)
        ours, exact = (lambda a, f=f, d=direction: (tm.grad(f)(a) * d).sum() for f in (ours, exact))


def test_the_gradient_of_det_at_singular_and_graded_matrices(run):
    scales = np.array([1e-9, 1, 1e9])
    a = [COUNTING, [[0, 1, 2], [0, 3, 4], [0, 5, 7]], scales[:, None] * RANDOM[:3, :3] * scales]
    slopes = run(tm.grad(lambda a: linalg.det(a).sum()), a)
    for found, x, floor in zip(slopes, a, [1e-13, 1e-13, 0], strict=True):
        close(found, np.cross(np.roll(x, -1, 0), np.roll(x, -2, 0)), atol=floor)


def test_slogdet_of_a_singular_matrix_has_no_gradient(run):
    value, slope = run(tm.value_and_grad(lambda a: linalg.slogdet(a)[1]), np.ones((2, 2)))
    assert value.item() == -np.inf and np.isnan(slope.numpy()).all()


def test_gradients_that_exist_at_repeated_values(run):
    a = with_eigenvalues(2, 2, 2, 5)
    top, pull = TURN[:, 3], RANDOM[0, :4]
    moved = np.outer((pull - top * (top @ pull)) / 3, top) * (top @ pull)  # by the resolvent
    exact = [
        (lambda a: linalg.eigvalsh(a).sum(), np.eye(4)),
        (lambda a: linalg.eigh(a)[0].log().sum(), np.linalg.inv(a)),
        (lambda a: linalg.eigvalsh(a)[0], (np.eye(4) - np.outer(top, top)) / 3),  # shared evenly
        (lambda a: (linalg.eigh(a)[1][:, 3] @ pull) ** 2, moved + moved.T),
        (lambda a: (linalg.svd(a).Vh[0] @ pull) ** 2, moved + moved.T),
        (lambda a: (linalg.svd(a).S ** 2).sum(), 2 * a),
        (lambda a: tm.norm(a, "nuc"), np.eye(4)),
        (lambda a: tm.norm(a, 2), np.outer(top, top)),
    ]
    slopes = run(lambda a: [tm.grad(of_symmetric(f))(a) for f, _ in exact], a)
    for found, (_, expected) in zip(slopes, exact, strict=True):
        close(found, expected, atol=1e-13)


def test_matrix_norms_have_slope_0_at_0_as_other_norms_do():
    close(tm.grad(lambda a: tm.norm(a, 2) + tm.norm(a, "nuc"))(np.zeros((2, 3))), np.zeros((2, 3)))


def test_small_eigenvalues_are_not_taken_for_repeated():
    slope = tm.grad(lambda d: linalg.eigvalsh(d * np.eye(3)).log().sum())([1e-20, 1e-19, 1])
    close(slope, [1e20, 1e19, 1])


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.eigvalsh(a).sum(),
        lambda a: linalg.eigvalsh(a)[-1],
        lambda a: tm.norm(a, "nuc"),
        linalg.pinv,
        linalg.expm,
    ],
)
def test_second_derivatives_at_repeated_values(f):
    tm.check_gradients(f, with_eigenvalues(1, 1, 1, 2), order=2)


def test_what_the_chain_rule_cannot_find_is_nan(run):
    def logarithm(a):
        w, v = linalg.eigh(a)
        return (v * w.log() @ v.T)[0, 1]

    functions = [
        logarithm,
        lambda a: linalg.eigh(a)[1].sum(),
        lambda a: linalg.svd(a).U[0, 2],
        lambda a: linalg.svd(a[:, :1]).U[0, 2],  # a column that only fills U out
        lambda a: tm.grad(lambda a: (linalg.eigvalsh(a) ** 2).sum())(a)[1, 0],
        lambda a: tm.grad(lambda a: (linalg.svdvals(a) ** 2).sum())(a)[1, 0],
    ]
    a = with_eigenvalues(1, 1, 2, 3)
    for slope in run(lambda a: [tm.grad(f)(a) for f in functions], a):
        assert np.isnan(slope.numpy()).any()


def test_pinv_and_lstsq_at_a_lower_rank():
    left, right, b = RANDOM[:4, :2], RANDOM[:2, 4:7], RANDOM[9, :4]
    x, _, rank, _ = linalg.lstsq(left @ right, b)
    close(x, np.linalg.lstsq(left @ right, b)[0])
    assert rank.item() == 2
    tm.check_gradients(lambda u, v: linalg.pinv(u @ v, 1e-10), left, right, order=2)


def test_expm_far_from_the_identity(run):
    a = [[[1, 1e8], [0, -1]], [[-60, 0], [0, -50]], [[0, 100], [-100, 0]]]
    c, s = np.cos(100), np.sin(100)
    exact = [
        [[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]],
        np.diag(np.exp([-60, -50])),
        [[c, s], [-s, c]],
    ]
    close(run(linalg.expm, a), exact)


def test_the_gradient_of_expm_is_accurate_at_any_scale():
    a, g = RANDOM[:3, :3], RANDOM[3:6, :3] * 1e100
    close(tm.grad(lambda a: (linalg.expm(a) * g).sum())(a), scipy.linalg.expm_frechet(a.T, g)[1])


@pytest.mark.parametrize("lower", [True, False])
def test_a_large_triangular_system(lower):
    a, b = RANDOM + 20 * np.eye(150), RANDOM[:, :3]
    expected = scipy.linalg.solve_triangular(a, b, lower=lower)
    close(linalg.solve_triangular(a, b, lower=lower), expected, atol=1e-14)


def test_lists_and_integers_are_taken_as_numpy_takes_them():
    a = [[2, 1], [1, 1]]
    close(linalg.solve(a, [1, 0]), [1, -1])
    np.testing.assert_array_equal(linalg.matrix_power(a, 3), [[13, 8], [8, 5]], strict=True)
    assert linalg.det(a).dtype == linalg.solve(np.float32(a), np.ones(2)).dtype == np.float64
    assert linalg.cond([[1, 1], [1, 1]], 1).item() == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.det(np.ones((2, 3))), r"\(\.\.\., n, n\), not \(2, 3\)"),
        (lambda: linalg.qr(np.ones(3)), "Reshape it"),
        (lambda: linalg.solve(np.ones((5, 2, 2)), np.ones((5, 2))), r"b\[\.\.\., None\]"),
        (lambda: linalg.cho_solve(np.eye(2), [1, 1]), "takes a pair"),
        (lambda: linalg.matrix_power(np.eye(2), 0.5), "whole exponent"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
