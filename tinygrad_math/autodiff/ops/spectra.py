"""Eigenvalues, singular values and their vectors, with derivatives where values are repeated.

Repeated values share their gradient evenly, as the ties of `max` do. Their vectors are any basis of
a subspace, and have no derivative. A function of them may have one, but it is the limit of 0 / 0,
which the chain rule cannot find. So a gradient that uses such a vector is NaN, and no other is.

Values come as a row, which broadcasts against the vectors in the columns of a matrix.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ops
from ..mode import MODE
from ..tensor import Tensor
from .registry import composite, compute

arbitrary = composite(
    "arbitrary",
    lambda x, at: x.copy(),
    [lambda g, out, x, at: g * np.where(at, np.nan, np.ones((), g.dtype)), None],
    elementwise=True,
    steep=True,
)
"""x, with the slope NaN `at` the elements that are one choice among many."""


def transposed(x: Any) -> Any:
    """Each matrix of an array or a tensor, transposed."""
    return x.swapaxes(-1, -2)


def _noise(values: Any) -> Any:
    """How far rounding may have moved the sorted values, in their dtype or in LAPACK's sums."""
    size = np.maximum(np.abs(values[..., :1]), np.abs(values[..., -1:]))
    return size * max(16 * float(np.finfo(values.dtype).eps), 2.0**-42)


def _ties(values: Any) -> Any:
    """For each pair of values, whether rounding can account for their difference."""
    return np.abs(values - transposed(values)) <= _noise(values)


def _is_repeated(values: Any) -> Any:
    return _ties(values).sum(-2, keepdims=True) > 1


def _inverse_unless(zero: Any, x: Any) -> Any:
    return np.where(zero, 0, 1 / np.where(zero, 1, x))


def _inverse_gaps(values: Any) -> Any:
    return _inverse_unless(_ties(values), values - transposed(values))


def _shared(g: Any, values: Any) -> Any:
    """g averaged over equal values. Small ones must agree in their own digits, to suit ln λ."""
    apart = np.abs(values - transposed(values))
    equal = apart <= np.abs(values) * (16 * float(np.finfo(values.dtype).eps))
    count = equal.astype(g.dtype).sum(-2, keepdims=True)
    return np.where(equal, transposed(g), 0).sum(-2, keepdims=True) / count


def _is_constant(g: Any) -> bool:
    """Whether g is known not to vary with the values, as for their sum or the largest of them.

    Then V diag(g) Vᵀ is the same for any basis nearby too, and so has its derivative.
    """
    return isinstance(g, Tensor) and MODE.get().grad and not g.requires_grad


def _skew(x: Any) -> Any:
    return x - transposed(x)


# Symmetric matrices


def _eigh_parts(out: Any, marked: bool = True) -> tuple[Any, Any]:
    w, v = out[..., :1, :], out[..., 1:, :]
    return w, arbitrary(v, _is_repeated(w)) if marked and isinstance(v, Tensor) else v


def eigh_factors(a: Any) -> tuple[Any, Any]:
    """w and V, such that a = V * w @ Vᵀ."""
    return _eigh_parts(compute(ops.matrices.eigh, a, vectors=True))


def eigh_rule(g: Any, out: Any, a: Any, vectors: bool) -> Any:
    if not vectors:
        w, v = _eigh_parts(compute(ops.matrices.eigh, a, vectors=True), not _is_constant(g))
        return v * _shared(g, w) @ transposed(v)
    w, v = _eigh_parts(out)
    turning = _skew(transposed(v) @ g[..., 1:, :]) * _inverse_gaps(w) / 2
    return (v * _shared(g[..., :1, :], w) + v @ turning) @ transposed(v)


# Tall and square matrices


def _svd_parts(out: Any, marked: bool = True) -> tuple[Any, Any, Any]:
    n = out.shape[-1]
    m = out.shape[-2] - n - 1
    s, u, v = out[..., :1, :], out[..., 1 : m + 1, :], out[..., m + 1 :, :]
    if not (marked and isinstance(out, Tensor)):
        return u, s, v
    repeated = _is_repeated(s)  # and for a tall matrix, 0 is repeated beyond the end of s
    return arbitrary(u, repeated | (s <= _noise(s)) & (m > n)), s, arbitrary(v, repeated)


def svd_factors(a: Any) -> tuple[Any, Any, Any]:
    """U, s and V, such that a = U * s @ Vᵀ."""
    return _svd_parts(compute(ops.matrices.svd, a, vectors=True))


def svd_rule(g: Any, out: Any, a: Any, vectors: bool) -> Any:
    if not vectors:
        u, s, v = _svd_parts(compute(ops.matrices.svd, a, vectors=True), not _is_constant(g))
        return u * _shared(g, s) @ transposed(v)
    (u, s, v), (of_u, of_s, of_v) = _svd_parts(out), _svd_parts(g, marked=False)
    along_u = transposed(u) @ of_u
    left, right, sums = _skew(along_u), _skew(transposed(v) @ of_v), s + transposed(s)
    together = (left + right) * _inverse_gaps(s)
    opposed = (left - right) * _inverse_unless(sums <= _noise(s), sums)
    times_v = u * _shared(of_s, s) + u @ (together + opposed) / 2
    if a.shape[-2] > a.shape[-1]:  # U can also leave the space that it spans
        times_v = times_v + (of_u - u @ along_u) * _inverse_unless(s <= _noise(s), s)
    return times_v @ transposed(v)


def singular_values(a: Tensor) -> Tensor:
    """Of float matrices of any shape, along one axis and from the largest down."""
    tall = a if a.shape[-2] >= a.shape[-1] else transposed(a)
    return ops.matrices.svd(tall, vectors=False)[..., 0, :]
