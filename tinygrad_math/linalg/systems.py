"""Linear systems, exact and by least squares."""

from __future__ import annotations

import numpy as np

from ..autodiff import Tensor, where
from ..autodiff.internal import TensorLike, as_tensor
from ..autodiff.ops import matrices as ops
from ..autodiff.ops.registry import spelled
from ..autodiff.ops.spectra import singular_values, transposed
from .factors import cholesky
from .operands import SINGULAR, ZERO_ON_DIAGONAL, batched, checked, matrices, system

__all__ = ["cho_factor", "cho_solve", "inv", "lstsq", "pinv", "solve", "solve_triangular"]

_EPS = 2.0**-52


@spelled(np.linalg.solve)
def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """The x with a @ x = b. A b with one axis is a vector, and any other holds matrices.

    A singular matrix raises LinAlgError. Unlike in NumPy, so does a solution so large that the
    matrix sends it to rounding error. The same holds for `inv`.
    """
    a, b, vector = system("solve", a, b)
    x = checked("solve", SINGULAR, ops.solve(a, b), a, b)
    return x[..., 0] if vector else x


@spelled(np.linalg.inv)
def inv(a: TensorLike) -> Tensor:
    """The inverse. `solve(a, b)` is faster and more accurate than `inv(a) @ b`."""
    a = matrices("inv", a)
    eye = batched(Tensor(ops.identity(a)), a.shape[:-2])
    return checked("inv", SINGULAR, ops.solve(a, eye), a)


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Tensor:
    """`solve` that reads one triangle of a. With trans="T" it solves aᵀ x = b, as in SciPy."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"solve_triangular: trans is 'N' for a or 'T' for aᵀ, not {trans!r}.")
    a, b, vector = system("solve_triangular", a, b)
    a = ops.triangle(where(ops.identity(a), 1, a) if unit_diagonal else a, lower)
    if trans not in (0, "N"):
        a, lower = transposed(a), not lower
    x = ops.solve_triangular(a, b, lower=bool(lower))
    checked("solve_triangular", ZERO_ON_DIAGONAL, x, a, b)
    return x[..., 0] if vector else x


def cho_factor(a: TensorLike, lower: bool = False) -> tuple[Tensor, bool]:
    """The Cholesky factor and `lower`, which is what `cho_solve` takes."""
    return cholesky(a, upper=not lower), lower


def cho_solve(c_and_lower: tuple[TensorLike, bool], b: TensorLike) -> Tensor:
    """`solve(a, b)`, given the pair (a's Cholesky factor, whether it is the lower one)."""
    if not (isinstance(c_and_lower, tuple | list) and np.ndim(c_and_lower[-1]) == 0):
        raise TypeError("cho_solve takes a pair first: cho_solve((cholesky(a), True), b).")
    factor, lower = c_and_lower
    factor, b, vector = system("cho_solve", factor, b)
    half = solve_triangular(factor, b, "N" if lower else "T", lower)
    x = solve_triangular(factor, half, "T" if lower else "N", lower)
    return x[..., 0] if vector else x


@spelled(np.linalg.pinv)
def pinv(
    a: TensorLike,
    rcond: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` or `rcond` times the largest count as 0.

    It has derivatives of every order where the rank is constant, as `lstsq` does.
    """
    a = matrices("pinv", a, square=False)
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: rtol is another name for rcond. Give one of them.")
    if a.shape[-2] < a.shape[-1]:
        return pinv(transposed(a), rcond, rtol=rtol).swapaxes(-1, -2)
    a, given = ops.mirrored(a) if hermitian else a, rcond if rtol is None else rtol
    rounding = max(1e-15, a.shape[-2] * _EPS)
    limit = as_tensor(1e-15 if given is None else given).detach().astype(a.dtype)
    limit = batched(limit[..., None, None], a.shape[:-2])
    x = ops.pinv(a, limit)
    if given is None or (isinstance(given, int | float) and given <= rounding):
        return x
    s = singular_values(a.detach())[..., None, :] if a.size else limit
    drops_more = ((s <= limit * s[..., :1]) & (s > rounding * s[..., :1])).any(-1, keepdims=True)
    return where(drops_more, ops.pinv_by_svd(a, limit), x)  # equal, but for their derivatives


@spelled(np.linalg.lstsq)
def lstsq(
    a: TensorLike, b: TensorLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest x that minimises ‖a x − b‖, its squared residuals, a's rank and singular values.

    The residuals are empty unless a is tall. Unlike NumPy's, they do not go by its rank.
    """
    a, b, vector = system("lstsq", a, b, square=False)
    dtype, (m, n) = a.dtype, a.shape[-2:]
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    limit = max(m, n) * _EPS if rcond is None else rcond
    limit = where(limit < 0, _EPS, limit) if isinstance(limit, Tensor) else max(limit, _EPS)
    inverse, s = pinv(a, limit), singular_values(a)
    x = inverse @ b
    x = x + inverse @ (b - a @ x)  # which wins back the digits that an explicit inverse loses
    residuals = ((b - a @ x) ** 2).sum(-2) if m > n else b[..., :0, :].sum(-1)
    rank = (s > limit * s[..., :1]).sum(-1)
    return (
        (x[..., 0] if vector else x).astype(dtype),
        residuals.astype(dtype),
        rank,
        s.astype(dtype),
    )
