"""Functions of a matrix: determinants, powers, the exponential and measures of size."""

from __future__ import annotations

import functools
import math
import operator
from typing import NamedTuple

import numpy as np

from ..autodiff import Tensor, concatenate, norm, where
from ..autodiff.interface.operands import as_operands
from ..autodiff.internal import TensorLike, as_float, as_tensor
from ..autodiff.ops import matrices as ops
from ..autodiff.ops.lapack import MATRIX
from ..autodiff.ops.registry import spelled
from ..autodiff.ops.shapes import Axes
from .factors import svd, svdvals
from .operands import batched, matrices
from .systems import inv

__all__ = [
    "block_diag",
    "cond",
    "det",
    "expm",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "slogdet",
    "toeplitz",
    "vector_norm",
]


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@spelled(np.linalg.det)
def det(a: TensorLike) -> Tensor:
    """The determinant. Its derivatives hold at singular matrices too."""
    return ops.det(matrices("det", a))[..., 0, 0]


@spelled(np.linalg.slogdet)
def slogdet(a: TensorLike) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size: 0 and −∞ for a singular matrix."""
    both = ops.slogdet(matrices("slogdet", a))
    return SlogdetResult(both[..., 0, 0].detach(), both[..., 0, 1])


def expm(a: TensorLike) -> Tensor:
    """The matrix exponential, Σ aᵏ / k!."""
    return ops.expm(matrices("expm", a))


@spelled(np.linalg.matrix_power)
def matrix_power(a: TensorLike, n: int) -> Tensor:
    """The product of n factors a, or for a negative n of its inverse."""
    matrices("matrix_power", a := as_tensor(a))  # for the check alone: integers stay integers
    if not hasattr(n, "__index__"):
        raise TypeError(f"matrix_power takes a whole exponent, not {n!r}. For others, use eigh.")
    if (n := operator.index(n)) == 0:
        return batched(Tensor(ops.identity(a)), a.shape[:-2])
    base = power = inv(a) if n < 0 else a.copy()
    for bit in bin(abs(n))[3:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


@spelled(np.linalg.multi_dot)
def multi_dot(arrays: list[TensorLike]) -> Tensor:
    """The product of the matrices, from left to right. The first and the last may be vectors."""
    return functools.reduce(operator.matmul, as_operands(tuple(arrays)))


@spelled(np.linalg.matrix_norm)
def matrix_norm(x: TensorLike, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """`norm` over the last two axes: "fro", "nuc", ±1, ±2 or ±inf."""
    return norm(matrices("matrix_norm", x, square=False), ord, MATRIX, keepdims)


@spelled(np.linalg.vector_norm)
def vector_norm(
    x: TensorLike, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The p-norm of the elements along any axes, or of all."""
    x = as_float(x)
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    others = [i for i in range(x.ndim) if i not in axes]
    count = math.prod(x.shape[i] for i in axes)
    rows = x.transpose([*others, *axes]).reshape([*(x.shape[i] for i in others), count])
    lengths = norm(rows, ord, -1)
    return lengths.expand_dims(axes) if keepdims else lengths


@spelled(np.linalg.cond)
def cond(x: TensorLike, p: float | str | None = None) -> Tensor:
    """The condition number ‖x‖ ‖x⁻¹‖, by default in the 2-norm. It is ∞ if x is singular."""
    x = matrices("cond", x, square=p not in (None, 2, -2))
    with np.errstate(all="ignore"):
        if p in (None, 2, -2):
            s = svdvals(x)
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            inverse = ops.solve(x, batched(Tensor(ops.identity(x)), x.shape[:-2]))
            ratio = norm(x, p, MATRIX) * norm(inverse, p, MATRIX)
    return where((ratio != ratio) & (x == x).all(MATRIX), np.inf, ratio)


@spelled(np.linalg.matrix_rank)
def matrix_rank(
    A: TensorLike,
    tol: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """How many singular values exceed `tol`, or `rtol` times the largest, or else rounding."""
    a = as_float(A).detach()
    a = a if a.ndim > 1 else a.reshape((1, a.size))
    s = svd(a, compute_uv=False, hermitian=hermitian)
    rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    limit = s[..., :1] * as_tensor(rtol)[..., None] if tol is None else as_tensor(tol)[..., None]
    return (s > limit).sum(-1)  # type: ignore[no-any-return]


def block_diag(*arrs: TensorLike) -> Tensor:
    """The matrices along the diagonal of one, with zeros elsewhere. A vector counts as a row."""
    blocks = [x if x.ndim > 1 else x.reshape((1, x.size)) for x in as_operands(arrs or ([],))]
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in blocks))
    rows = [
        [
            batched(x, batch) if i == j else np.zeros((*batch, x.shape[-2], y.shape[-1]), x.dtype)
            for j, y in enumerate(blocks)
        ]
        for i, x in enumerate(blocks)
    ]
    return concatenate([concatenate(row, -1) for row in rows], -2)


def toeplitz(c: TensorLike, r: TensorLike | None = None) -> Tensor:
    """The matrix with constant diagonals, first column c and first row r, which by default is c."""
    column, row = as_operands((c, c if r is None else r))
    diagonals = concatenate([row[..., :0:-1], column], -1)
    m, n = column.shape[-1], row.shape[-1]
    return diagonals[..., np.arange(m)[:, None] - np.arange(n) + n - 1]
