"""The forwards of the matrix primitives, on NumPy's LAPACK. compiler/backends/c has them in C.

Like NumPy, each computes in float64. Unlike it, none raises: a matrix that has no result, or is not
finite, gets NaN throughout, and the rest of its batch is unharmed.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..interface.arrays import Array

Forward: TypeAlias = Callable[..., Array]

MATRIX = (-2, -1)
ROUNDING = 16 * 2.0**-52
"""A sum that is this small beside the sizes of its terms may as well be 0."""
BLOCK = 64
"""Rows up to which a triangular system is not split."""


def _forward(function: Forward) -> Forward:
    """`function` as this file promises. It gets the identity for a matrix that it cannot take."""

    def attempt(a: Array, others: list[Array], args: Any) -> Array:
        good: Any = np.isfinite(a).all(MATRIX, keepdims=True)
        try:
            if good.all():
                return function(a, *others, **args)
            harmless = np.where(good, a, np.eye(*a.shape[-2:]))
            return np.where(good, function(harmless, *others, **args), np.nan)
        except np.linalg.LinAlgError:
            if a.ndim == 2:
                return function(np.eye(*a.shape), *others, **args) * np.nan
            return np.stack([attempt(x, rest, args) for x, *rest in zip(a, *others, strict=True)])

    @functools.wraps(function)
    @np.errstate(all="ignore")
    def forward(*inputs: Array, **args: Any) -> Array:
        a, *others = (x.astype(np.float64, copy=False) for x in inputs)
        return attempt(a, others, args).astype(np.result_type(*inputs), "C", copy=False)

    return forward


@_forward
def solve(a: Array, b: Array) -> Array:
    """Rounding can hide a zero pivot. Then a column of x is so large that a sends it to noise."""
    x = np.linalg.solve(a, b)
    terms = np.abs(a) @ np.abs(x)
    is_null = (np.abs(b) <= ROUNDING * terms).all(-2) & x.any(-2)
    x[is_null.any(-1)] = np.nan
    return x


def _substitute(a: Array, b: Array, lower: bool) -> Array:
    """NumPy has no triangular solver, but its general one exchanges no rows of an upper matrix.

    That would spread a NaN in b to the rows that do not depend on it, so then it gets single rows.
    """
    if a.shape[-1] <= (BLOCK if np.isfinite(b).all() else 1):
        order = slice(None, None, -1 if lower else 1)
        return np.linalg.solve(a[..., order, order], b[..., order, :])[..., order, :]
    half = a.shape[-1] // 2
    first, rest = (np.s_[:half], np.s_[half:]) if lower else (np.s_[half:], np.s_[:half])
    x = np.empty(b.shape)
    x[..., first, :] = _substitute(a[..., first, first], b[..., first, :], lower)
    remainder = b[..., rest, :] - a[..., rest, first] @ x[..., first, :]
    x[..., rest, :] = _substitute(a[..., rest, rest], remainder, lower)
    return x


solve_triangular = _forward(_substitute)
cholesky = _forward(np.linalg.cholesky)


@_forward
def det(a: Array) -> Array:
    return np.asarray(np.linalg.det(a))[..., None, None]


@_forward
def slogdet(a: Array) -> Array:
    return np.stack(np.linalg.slogdet(a), -1)[..., None, :]


@_forward
def eigh(a: Array, vectors: bool) -> Array:
    if not vectors:
        return np.linalg.eigvalsh(a)[..., None, :]
    w, v = np.linalg.eigh(a)
    return np.concatenate([w[..., None, :], v], -2)


@_forward
def svd(a: Array, vectors: bool) -> Array:
    if not vectors:
        return np.linalg.svd(a, compute_uv=False)[..., None, :]
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([s[..., None, :], u, vh.mT], -2)


@_forward
def qr(a: Array) -> Array:
    return np.concatenate(np.linalg.qr(a), -2)


@_forward
def expm(a: Array) -> Array:
    """The series of exp(a / 2ᵏ) to degree 19, squared k times.

    k goes by the sizes of a⁴ and a⁵, which bound the series' tail more tightly than a's own does.
    """
    powers = list(itertools.accumulate([a] * 5, np.matmul, initial=np.eye(a.shape[-1])))
    sizes = [np.abs(powers[p]).sum(-1).max(-1, initial=0) ** (1 / p) for p in (4, 5)]
    k = np.maximum(np.frexp(np.maximum(*sizes))[1], 0)[..., None, None]
    *low, fifth = (np.ldexp(x, -p * k) for p, x in enumerate(powers))
    blocks = [sum(x / math.factorial(p) for p, x in enumerate(low, i)) for i in (15, 10, 5, 0)]
    out: Any = functools.reduce(lambda high, block: high @ fifth + block, blocks)
    for i in range(k.max(initial=0)):
        out = np.where(i < k, out @ out, out)
    return np.where(np.isfinite(fifth).all(MATRIX, keepdims=True), out, np.nan)


# The derivatives of det. They divide by nothing that can vanish, so they hold at any rank.


@_forward
def cofactors(a: Array, *directions: Array) -> Array:
    """The gradient of det, differentiated along each of the directions.

    With a = X D Y for a diagonal D, det(a + E) = det X · det Y · det(D + X⁻¹ E Y⁻¹).
    """
    if not a.size:
        return a.copy()
    rows = _balance(a, -1)  # or else the SVD would lose the rows and columns that are small
    columns = _balance(a / rows, -2)
    u, d, vh = np.linalg.svd(a / rows / columns)
    left, right = u / rows, vh / columns  # X⁻ᵀ and Y⁻ᵀ
    sign = np.sign(np.linalg.det(u @ vh))[..., None, None]
    return np.asarray(
        sign * left @ _at_diagonal(d, [left.mT @ e @ right.mT for e in directions]) @ right
    )


def _balance(a: Array, axis: int) -> Array:
    """Factors in proportion to the sizes along an axis, whose product is 1."""
    sizes = np.abs(a).max(axis, keepdims=True)
    logs = np.log(np.where(sizes > 0, sizes, 1))
    return np.asarray(np.exp(logs - logs.mean(MATRIX, keepdims=True)))


def _at_diagonal(d: Array, directions: list[Array]) -> Array:
    """`cofactors` of diag(d), by Leibniz's formula.

    Each term takes one row from the result and one from each direction, with their columns
    permuted, and the diagonal from all other rows.
    """
    n, k = d.shape[-1], len(directions)
    *rows, own = np.ix_(*[range(n)] * (k + 1))
    others = d.reshape(*d.shape[:-1], *[1] * k, n)
    for row in rows:
        others = np.where(row == own, 1, others)
    weights = np.ones(others.shape)  # the products of `others` before each place, and after it
    weights[..., 1:] *= others[..., :-1].cumprod(-1)
    weights[..., :-1] *= others[..., :0:-1].cumprod(-1)[..., ::-1]
    for row, other in itertools.combinations([*rows, own], 2):
        weights = np.where(row == other, 0, weights)

    out = np.zeros((*d.shape, n))
    for columns in itertools.permutations(range(k + 1)):
        sign = (-1) ** sum(i > j for i, j in itertools.combinations(columns, 2))
        operands: list[Any] = [weights, [..., *range(k + 1)], np.eye(n), [columns[k], k + 1]]
        for i, direction in enumerate(directions):
            operands += [direction, [..., i, columns[i]]]
        out += sign * np.einsum(*operands, [..., k, k + 1], optimize=n > 16)
    return out
