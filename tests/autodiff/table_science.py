"""The table's rows for `linalg` and `special`, which test_science.py crosses with the tests.

Each row makes well-conditioned operands of the table's inputs, and its result is one tensor.
"""

from types import SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.special

import tinygrad_math as tm
from tests.autodiff import table

ONLY_IN_SCIPY = ["solve_triangular", "cho_factor", "cho_solve", "expm", "block_diag", "toeplitz"]
NUMPY_S = {name: getattr(np.linalg, name, None) for name in tm.linalg.__all__}
SCIPY_S = {name: getattr(scipy.linalg, name) for name in ONLY_IN_SCIPY}
OURS = {name: getattr(tm.linalg, name) for name in ONLY_IN_SCIPY}
reference = SimpleNamespace(**NUMPY_S | SCIPY_S, special=scipy.special)
ours = SimpleNamespace(**vars(tm.linalg), special=tm.special)

# What is spelled in NumPy or SciPy and still reaches us. The rest are plain functions of arrays.
UFUNCS = {k: f for k, f in vars(scipy.special).items() if isinstance(f, np.ufunc)}
spelled = SimpleNamespace(**NUMPY_S | OURS, special=SimpleNamespace(**vars(tm.special) | UFUNCS))


class Case(table.Case):
    def __call__(self, *xs):
        return self.function(ours, *xs)


CASES: list[Case] = []


def add(name, function, *shape_sets, positive=False):
    CASES.extend(Case(name, function, shapes, positive) for shapes in shape_sets)


def regular(x):
    """With a diagonal that keeps the singular values apart, and that makes elimination pivot."""
    m, n = x.shape[-2:]
    return x / 2 + (np.eye(m, n) * np.arange(2, 2 + 2 * n, 2))[::-1].astype(x.dtype)


def definite(x):
    """Either triangle is that of a positive definite matrix, and the two differ."""
    return x / 2 + np.diag(np.arange(2, 2 + 2 * x.shape[-1], 2)).astype(x.dtype)


def joined(*parts):
    return np.concatenate([x.reshape(-1) for x in parts])


def unsigned(vectors, axis):
    """The vectors along an axis, without the signs that LAPACK happens to give them."""
    return vectors * np.sign(vectors.sum(axis, keepdims=True))


def eigh(m, x, triangle="L"):
    w, v = m.eigh(definite(x), triangle)
    return joined(w, unsigned(v, -2))


def svd(m, x, full=False):
    u, s, vh = m.svd(regular(x), full)
    k = s.shape[-1]
    return joined(unsigned(u, -2), s, unsigned(vh, -1), u[..., :k] @ vh[..., :k, :])


def lstsq(m, a, b):
    x, residuals, rank, s = m.lstsq(regular(a), b)
    return joined(x, residuals, s * rank.astype(s.dtype))


SQUARE, BATCH, EMPTY = ((3, 3),), ((2, 2, 2),), ((0, 0),)
TALL, WIDE = ((3, 2),), ((2, 3),)
SYSTEMS = [((3, 3), (3,)), ((2, 1, 2, 2), (2, 2, 1))]

add("solve", lambda m, a, b: m.solve(regular(a), b), *SYSTEMS, ((2, 2, 2), (2,)), ((2, 2), (2, 0)))
add("inv", lambda m, x: m.inv(regular(x)), SQUARE, BATCH, ((1, 1),), EMPTY, ((0, 2, 2),))
for options in [{}, {"lower": True}, {"lower": True, "trans": "T"}, {"unit_diagonal": True}]:
    add(
        f"solve_triangular{list(options)}",
        lambda m, a, b, options=options: m.solve_triangular(definite(a), b, **options),
        *SYSTEMS[: 1 if options else 2],
    )
for lower in [False, True]:
    add(
        f"cho_solve{lower}",
        lambda m, a, b, lower=lower: m.cho_solve(m.cho_factor(definite(a), lower), b),
        ((2, 2), (2,) if lower else (2, 3)),
    )
add("cholesky", lambda m, x: m.cholesky(definite(x)), SQUARE, BATCH, EMPTY)
add("cholesky_upper", lambda m, x: m.cholesky(definite(x), upper=True), SQUARE)
add("det", lambda m, x: m.det(x), SQUARE, BATCH, ((1, 1),), EMPTY)
add("slogdet", lambda m, x: joined(*m.slogdet(regular(x))), SQUARE, BATCH)
add("eigh", eigh, SQUARE, BATCH, EMPTY)
add("eigh_upper", lambda m, x: eigh(m, x, "U"), ((2, 2),))
add("eigvalsh", lambda m, x: m.eigvalsh(definite(x)), SQUARE, BATCH)
add("svd", svd, SQUARE, TALL, WIDE, BATCH)
add("svd_full", lambda m, x: svd(m, x, True), TALL, WIDE)
add("svdvals", lambda m, x: m.svdvals(regular(x)), TALL, ((2, 2, 3),))
add("qr", lambda m, x: joined(*m.qr(regular(x))), SQUARE, TALL, WIDE, BATCH)
add("qr_complete", lambda m, x: joined(*m.qr(regular(x), "complete")), TALL)
add("qr_r", lambda m, x: m.qr(regular(x), "r"), TALL)
add("pinv", lambda m, x: m.pinv(regular(x)), TALL, WIDE, BATCH, ((0, 2),))
add("pinv_truncated", lambda m, x: m.pinv(regular(x), rtol=0.5), SQUARE)
add("lstsq", lstsq, ((3, 2), (3,)), ((2, 3), (2, 2)))
add("expm", lambda m, x: m.expm(x), SQUARE, BATCH, ((1, 1),), EMPTY)
for n in [0, 1, 5, -2]:
    add(f"matrix_power{n}", lambda m, x, n=n: m.matrix_power(regular(x) / 3, n), BATCH)
for order in [2, -2, "nuc"]:
    add(f"norm{order}", lambda m, x, p=order: m.norm(x, p, (2, 0), True), ((2, 2, 3),))
add("matrix_norm", lambda m, x: m.matrix_norm(x, ord=2), WIDE)
add("vector_norm", lambda m, x: m.vector_norm(x, axis=(0, 2), keepdims=True, ord=3), BATCH)
for order in [None, 1]:
    add(f"cond{order}", lambda m, x, p=order: m.cond(regular(x), p), BATCH)
add("matrix_rank", lambda m, x: m.matrix_rank(x @ x.T), TALL)
add("multi_dot", lambda m, *xs: m.multi_dot(xs), ((2,), (2, 3), (3, 2)))
add("block_diag", lambda m, *xs: m.block_diag(*xs), ((2, 1), (2,), ()))
add("toeplitz", lambda m, *xs: m.toeplitz(*xs), ((3,),), ((2,), (3,)))


def special(name, *shapes, operands=lambda *xs: xs, positive=False):
    add(name, lambda m, *xs: getattr(m.special, name)(*operands(*xs)), shapes, positive=positive)


for name in "erf erfc i0 i1 i0e i1e expit log_expit softmax log_softmax logsumexp".split():  # noqa: SIM905
    special(name, (2, 2))
for name in ["ndtr", "log_ndtr"]:
    special(name, (6,), operands=lambda x: [4 * x])
special("erfcx", (6,), operands=lambda x: [3 * x + 2.5])
for name in ["gamma", "gammaln", "digamma", "psi"]:
    special(name, (4,), operands=lambda x: [x / 8 + np.array([-1.5, -0.5, 1, 3], x.dtype)])
for name in ["erfinv", "erfcinv", "ndtri", "logit", "entr"]:
    special(name, (4,), operands=lambda x: [x / 1.5], positive=True)
for name in ["beta", "betaln", "xlogy", "xlog1py", "rel_entr"]:
    special(name, (2, 1), (3,), operands=lambda a, b: [a + 0.5, b + 0.5], positive=True)
for name in ["gammainc", "gammaincc"]:
    special(name, (3,), operands=lambda x: [2.5, x], positive=True)
special("betainc", (3,), operands=lambda x: [2.5, 1.5, x / 1.5], positive=True)
special("polygamma", (3,), operands=lambda x: [2, x + 1], positive=True)
special("multigammaln", (2,), operands=lambda x: [x + 1.5, 3], positive=True)
