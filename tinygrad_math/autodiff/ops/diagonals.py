"""Diagonals and triangles, and NumPy's other products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ..tensor import Tensor, TensorLike
from . import products
from .arranging import moveaxis
from .elementwise import where
from .indexing import ARRAY, scatter
from .joining import unstack, with_rank
from .registry import spelled
from .shapes import operands, stack

__all__ = [
    "cross",
    "diag",
    "diagflat",
    "diagonal",
    "inner",
    "kron",
    "matvec",
    "tensordot",
    "trace",
    "tril",
    "triu",
    "vdot",
    "vecdot",
    "vecmat",
]

_factors = products._factors


def _diagonal_places(rows: int, columns: int, k: int) -> tuple[Any, Any]:
    row = np.arange(max(-k, 0), min(rows, columns - k))
    return row, row + k


@spelled(np.diagonal)
def diagonal(a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements a[i, i + offset] of two axes, along a new last axis."""
    x = moveaxis(a, (axis1, axis2), (-2, -1))
    return x[(..., *_diagonal_places(x.shape[-2], x.shape[-1], offset))]


@spelled(np.trace)
def trace(
    a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of a `diagonal`."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@spelled(np.diagflat)
def diagflat(v: TensorLike, k: int = 0) -> Tensor:
    """The square matrix with the elements of v on diagonal k, and zeros elsewhere."""
    [v] = operands(v)
    n = v.size + abs(k)
    return scatter(v.ravel(), *_diagonal_places(n, n, k), keys=((ARRAY, ARRAY),), shape=(n, n))


@spelled(np.diag)
def diag(v: TensorLike, k: int = 0) -> Tensor:
    """Diagonal k of a matrix, or the matrix that has a vector there."""
    [v] = operands(v)
    if v.ndim not in (1, 2):
        raise ValueError(
            f"diag takes a vector or a matrix, not the shape {v.shape}. For a batch, use diagonal."
        )
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def _triangle(m: TensorLike, k: int, lower: bool) -> Tensor:
    [m] = operands(m)
    if not m.ndim:
        raise ValueError("A 0-d tensor has no triangle. Give a matrix.")
    below = np.tri(m.shape[-2:][0], m.shape[-1], k, bool)
    return where(below if lower else ~below, m, np.zeros((), m.dtype))


@spelled(np.tril)
def tril(m: TensorLike, k: int = 0) -> Tensor:
    """`m` with zeros above diagonal k of its last two axes."""
    return _triangle(m, k, lower=True)


@spelled(np.triu)
def triu(m: TensorLike, k: int = 0) -> Tensor:
    """`m` with zeros below diagonal k of its last two axes."""
    return _triangle(m, k - 1, lower=False)


@spelled(np.tensordot)
def tensordot(a: TensorLike, b: TensorLike, axes: Any = 2) -> Tensor:
    """Σ a · b over the last so many axes of `a` and the first of b, or over two lists of axes."""
    a, b = _factors(a, b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    lengths = [a.shape[i] for i in left]
    if lengths != [b.shape[i] for i in right]:
        raise ValueError(
            f"tensordot: the axes {left} of the shape {a.shape} and {right} of {b.shape} differ "
            "in length. Give axes that match in pairs."
        )
    a, b = moveaxis(a, left, range(-len(left), 0)), moveaxis(b, right, range(len(right)))
    rows, columns, n = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(lengths)
    product: Tensor = a.reshape(math.prod(rows), n) @ b.reshape(n, math.prod(columns))
    return product.reshape(rows + columns)


@spelled(np.inner)
def inner(a: TensorLike, b: TensorLike) -> Tensor:
    """Σ a · b over the last axis of each, for every pair of rows."""
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@spelled(np.vdot)
def vdot(a: TensorLike, b: TensorLike) -> Tensor:
    """Σ a · b of the flattened operands."""
    left, right = _factors(a, b)
    return left.ravel() @ right.ravel()


@spelled(np.vecdot)
def vecdot(x1: TensorLike, x2: TensorLike, *, axis: int = -1) -> Tensor:
    """Σ x1 · x2 along an axis, with the other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in operands(x1, x2))
    return (a[..., None, :] @ b[..., None])[..., 0, 0]


@spelled(getattr(np, "matvec", None))  # from NumPy 2.2, as is vecmat
def matvec(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Each matrix of a batch times each vector."""
    matrices, vectors = operands(x1, x2)
    return (matrices @ vectors[..., None])[..., 0]


@spelled(getattr(np, "vecmat", None))
def vecmat(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Each vector of a batch times each matrix."""
    vectors, matrices = operands(x1, x2)
    return (vectors[..., None, :] @ matrices)[..., 0, :]


@spelled(np.kron)
def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product: a copy of b for each element of `a`, scaled by it."""
    left, right = _factors(a, b)
    pairs = list(
        zip(with_rank(left, right.ndim).shape, with_rank(right, left.ndim).shape, strict=True)
    )
    left = left.reshape([length for m, _ in pairs for length in (m, 1)])
    right = right.reshape([length for _, n in pairs for length in (1, n)])
    return (left * right).reshape([m * n for m, n in pairs])


@spelled(np.cross)
def cross(
    a: TensorLike,
    b: TensorLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """The cross product of vectors of length 3. Two of length 2 give its one component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = operands(a, b)
    u, v = unstack(a, axis=axisa), unstack(b, axis=axisb)
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    if not len(u) == len(v) == 3:
        raise NotImplementedError(
            f"cross takes two vectors of length 3, or two of length 2, not {len(u)} and {len(v)}."
        )
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)
