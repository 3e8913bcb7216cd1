"""The primitives of `tm.linalg`, and their rules.

Each acts on the last two axes of its inputs, whose leading axes are equal, and has one result with
two such axes. A factorisation stacks its factors' rows. Their forwards are in lapack.py.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..op import Op
from ..sparse import Mask, any_to
from ..tensor import Tensor
from . import lapack
from .lapack import MATRIX
from .reductions import largest
from .registry import compute, primitive
from .spectra import eigh_rule, svd_factors, svd_rule, transposed


def _matrix_usage(used: Mask, *inputs: Any, **_: Any) -> list[Mask]:
    """Each element of a result uses all of its own matrices, and no others of the batch."""
    return [any_to(used, (*inputs[0].shape[:-2], 1, 1))] * len(inputs)


def _op(name: str, forward: Any, gradients: Any, **fields: Any) -> Op:
    return primitive(name, forward, gradients, steep=True, usage=_matrix_usage, **fields)


def identity(x: Any) -> Any:
    """The matrix that leaves x as it is in x @ I."""
    return np.eye(x.shape[-1], dtype=x.dtype)


def triangle(x: Any, lower: bool = True) -> Any:
    """The square x with zeros beyond its diagonal."""
    below = np.tri(x.shape[-1], dtype=bool)
    return np.where(below if lower else below.T, x, 0)


def mirrored(x: Any, lower: bool = True) -> Any:
    """The symmetric matrix that has one triangle of x."""
    below = np.tri(x.shape[-1], dtype=bool)
    return np.where(below if lower else below.T, x, transposed(x))


def _solve_rule(g: Any, x: Any, a: Any, b: Any) -> list[Any]:
    of_b = compute(solve, transposed(a), g)
    return [-of_b @ transposed(x), of_b]


def _triangular_rule(g: Any, x: Any, a: Any, b: Any, lower: bool) -> list[Any]:
    of_b = compute(solve_triangular, transposed(a), g, lower=not lower)
    return [-of_b @ transposed(x), of_b]


def _cholesky_rule(g: Any, factor: Any, a: Any) -> Any:
    """L⁻ᵀ M L⁻¹ / 2, where the symmetric M has the lower triangle of Lᵀ g."""
    upper = transposed(factor)
    half = compute(solve_triangular, upper, mirrored(upper @ g), lower=False)
    return compute(solve_triangular, upper, transposed(half), lower=False) / 2


def _slogdet_rule(g: Any, out: Any, a: Any) -> Any:
    return compute(solve, transposed(a), g[..., 1:] * identity(a))


def _cofactors_rule(g: Any, out: Any, a: Any, *directions: Any) -> list[Any]:
    """A derivative of det is symmetric in its directions, and g is one more of them."""
    others = [directions[:i] + directions[i + 1 :] for i in range(len(directions))]
    return [compute(cofactors, a, g, *some) for some in (directions, *others)]


def _qr_rule(g: Any, out: Any, a: Any) -> Any:
    m = a.shape[-2]
    q, r, of_q, of_r = out[..., :m, :], out[..., m:, :], g[..., :m, :], g[..., m:, :]
    times_r = of_q + q @ mirrored(r @ transposed(of_r) - transposed(of_q) @ q)
    return transposed(compute(solve_triangular, r, transposed(times_r), lower=False))


def _expm_rule(g: Any, out: Any, a: Any) -> Any:
    """The upper right block of exp [[aᵀ, g], [0, aᵀ]], which is linear in g.

    A large g would cost squarings, and with them digits, so it is scaled down meanwhile.
    """
    n, a = a.shape[-1], transposed(a)
    sizes = np.abs(g.detach() if isinstance(g, Tensor) else g)
    scale = np.maximum(compute(largest, sizes, axis=_last_two(g), keepdims=True), 1) if n else 1
    rows = [np.concatenate(row, -1) for row in ([a, g / scale], [np.zeros(a.shape, a.dtype), a])]
    return scale * compute(expm, np.concatenate(rows, -2))[..., :n, n:]


def _last_two(x: Any) -> tuple[int, ...]:
    return tuple(x.ndim + i for i in MATRIX)


def pinv_by_svd(a: Any, rtol: Any) -> Any:
    """V S⁻¹ Uᵀ, without the singular values that are at most `rtol` times the largest."""
    u, s, v = svd_factors(a)
    dropped = s <= rtol * s[..., :1]
    return v * np.where(dropped, 0, 1 / np.where(dropped, 1, s)) @ transposed(u)


def _pinv_rule(g: Any, x: Any, a: Any, rtol: Any) -> Any:
    """Exact where the dropped singular values are 0. It holds where others are repeated, too."""
    xt, gt = transposed(x), transposed(g)
    beside_columns, beside_rows = gt @ x @ xt, xt @ (x @ gt)
    beside_columns = beside_columns - a @ (x @ beside_columns)
    beside_rows = beside_rows - beside_rows @ x @ a
    return beside_columns + beside_rows - xt @ (g @ xt)


def _succeeded(result: Any, *inputs: Any) -> Any:
    ok = ~np.isnan(result).any(MATRIX, keepdims=True)
    for x in inputs:
        ok = ok | ~np.isfinite(x).all(MATRIX, keepdims=True)
    return ok


solve = _op("solve", lapack.solve, _solve_rule)
"""a⁻¹ b, for a matrix b."""
solve_triangular = _op("solve_triangular", lapack.solve_triangular, _triangular_rule)
"""The same, for an `a` with zeros beyond its diagonal."""
cholesky = _op("cholesky", lapack.cholesky, [_cholesky_rule])
"""The lower factor of a symmetric matrix."""
det = _op("det", lapack.det, [lambda g, out, a: g * compute(cofactors, a)])
"""[[det a]]."""
cofactors: Op = _op("cofactors", lapack.cofactors, _cofactors_rule)
"""The gradient of det at its first input, differentiated along the others."""
slogdet = _op("slogdet", lapack.slogdet, [_slogdet_rule])
"""[[sign det a, ln |det a|]]."""
eigh = _op("eigh", lapack.eigh, [eigh_rule])
"""A row of a symmetric matrix's eigenvalues, and below it V if `vectors`. Use spectra.py."""
svd = _op("svd", lapack.svd, [svd_rule])
"""A row of a tall or square matrix's singular values, and below it U and V if `vectors`."""
qr = _op("qr", lapack.qr, [_qr_rule])
"""Q above R, for a tall or square matrix."""
expm = _op("expm", lapack.expm, [_expm_rule])
"""The matrix exponential."""
pinv = _op("pinv", pinv_by_svd, [_pinv_rule, None], expansion=pinv_by_svd)
"""The pseudo-inverse of a tall or square matrix, given [[rtol]]."""
succeeded = _op("succeeded", _succeeded, None, expansion=_succeeded)
"""[[False]] where a result has NaN, though the inputs that follow it are finite."""

OVER_MATRICES = (
    *(solve, solve_triangular, cholesky, det, cofactors, slogdet),
    *(eigh, svd, qr, expm, pinv, succeeded),
)
