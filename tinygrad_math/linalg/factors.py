"""Factorisations."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..autodiff import Tensor, concatenate, norm, where
from ..autodiff.internal import TensorLike
from ..autodiff.ops import matrices as ops
from ..autodiff.ops import spectra
from ..autodiff.ops.registry import spelled
from ..autodiff.ops.spectra import transposed
from .operands import INDEFINITE, checked, matrices

__all__ = ["cholesky", "eigh", "eigvalsh", "qr", "svd", "svdvals"]


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


@spelled(np.linalg.cholesky)
def cholesky(a: TensorLike, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L Lᵀ = a, from a's lower triangle; or Lᵀ, from its upper one."""
    a = ops.mirrored(matrices("cholesky", a), lower=not upper)
    factor = checked("cholesky", INDEFINITE, ops.cholesky(a), a)
    return transposed(factor) if upper else factor


def _symmetric(name: str, a: TensorLike, triangle: str) -> Tensor:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: UPLO names the triangle to read, 'L' or 'U', not {triangle!r}.")
    return ops.mirrored(matrices(name, a), lower=triangle in "Ll")  # type: ignore[no-any-return]


def _signs(vectors: Tensor) -> Tensor:
    """±1 for each column, so that no result depends on which algorithm found the vectors.

    The weights are powers of a transcendental number, so no vector with a pattern is on the fence.
    """
    weights = np.exp(-np.arange(vectors.shape[-2]) / vectors.shape[-2], dtype=vectors.dtype)
    leaning = (vectors.detach() * weights[:, None]).sum(-2, keepdims=True)
    return where(leaning < 0, -1, np.ones((), vectors.dtype))


@spelled(np.linalg.eigh)
def eigh(a: TensorLike, UPLO: str = "L") -> EighResult:
    """A symmetric matrix's eigenvalues in rising order, and its eigenvectors as columns.

    Values count as repeated within 2e-13 of the largest, or 2e-6 in float32. They share their
    gradient evenly, and a gradient that uses their vectors is NaN. That holds even for a smooth
    function such as `V * f(w) @ V.T`, whose gradient is a limit that the chain rule cannot find.
    Higher derivatives there are NaN too, except the second of a weighted sum of `eigvalsh` or
    `svdvals` outside a loop. `solve`, `cholesky`, `slogdet`, `pinv` and `expm` have no such limit.

    The vectors' signs are the same with and without `jit`, and may differ from NumPy's. For
    repeated values, C and LAPACK may choose different bases.
    """
    w, v = spectra.eigh_factors(_symmetric("eigh", a, UPLO))
    return EighResult(w[..., 0, :], v * _signs(v))


@spelled(np.linalg.eigvalsh)
def eigvalsh(a: TensorLike, UPLO: str = "L") -> Tensor:
    """A symmetric matrix's eigenvalues in rising order."""
    return ops.eigh(_symmetric("eigvalsh", a, UPLO), vectors=False)[..., 0, :]


def _completed(q: Tensor) -> Tensor:
    """Orthonormal columns, with more that make the matrix square."""
    m, n = q.shape[-2:]
    if m == n:
        return q
    padded = concatenate([q.detach(), np.zeros((*q.shape[:-1], m - n), q.dtype)], -1)
    rest = ops.qr(padded)[..., :m, n:]
    rest = rest - q @ (transposed(q) @ rest)  # it changes nothing, but makes them follow q
    if m == n + 1:
        return concatenate([q, rest / norm(rest, axis=-2, keepdims=True)], -1)
    return concatenate([q, spectra.arbitrary(rest, True)], -1)


@spelled(np.linalg.svd)
def svd(
    a: TensorLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """U, S and Vh, with a = U diag(S) Vh and S falling. U and Vh are square if `full_matrices`.

    Signs and repeated values are as in `eigh`. If two or more vectors only fill out a square
    factor, a gradient that uses them is NaN.
    """
    a = ops.mirrored(matrices("svd", a)) if hermitian else matrices("svd", a, square=False)
    if not compute_uv:
        return svdvals(a)
    if a.shape[-2] < a.shape[-1]:
        v, s, uh = svd(transposed(a), full_matrices)
        return SVDResult(transposed(uh), s, transposed(v))
    u, s, v = spectra.svd_factors(a)
    signs = _signs(v)
    u, v = u * signs, v * signs
    return SVDResult(_completed(u) if full_matrices else u, s[..., 0, :], transposed(v))


@spelled(np.linalg.svdvals)
def svdvals(x: TensorLike) -> Tensor:
    """The singular values, from the largest down."""
    return spectra.singular_values(matrices("svdvals", x, square=False))


@spelled(np.linalg.qr)
def qr(a: TensorLike, mode: str = "reduced") -> Any:
    """Q with orthonormal columns and R triangular: a = Q R. `mode` may be "complete" or "r".

    If two or more columns only fill out a square Q, a gradient that uses them is NaN.
    """
    if mode not in ("reduced", "complete", "r"):
        raise (NotImplementedError if mode == "raw" else ValueError)(
            f"qr: mode is 'reduced', 'complete' or 'r', not {mode!r}."
        )
    a = matrices("qr", a, square=False)
    m, n = a.shape[-2:]
    both = ops.qr(a[..., :m])
    q, r = both[..., :m, :], both[..., m:, :]
    if m < n:
        r = concatenate([r, transposed(q) @ a[..., m:]], -1)
    elif mode == "complete":
        q, r = _completed(q), concatenate([r, np.zeros((*a.shape[:-2], m - n, n), a.dtype)], -2)
    return r if mode == "r" else QRResult(q, r)
