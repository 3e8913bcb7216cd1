"""Polynomials, with the highest power first, and convolution, which multiplies them."""

from __future__ import annotations

import numpy as np

from ..tensor import Tensor, TensorLike
from .arranging import flip, pad
from .joining import with_rank
from .registry import spelled
from .sequences import cumprod
from .shapes import broadcast_to, concatenate, operands

__all__ = ["convolve", "correlate", "polyadd", "polyder", "polysub", "polyval", "vander"]

_TERMS_AT_ONCE = 2**22


def _vectors(name: str, *given: TensorLike) -> list[Tensor]:
    if any(isinstance(x, np.poly1d) for x in given):
        raise NotImplementedError(f"{name} takes coefficients, not a poly1d. Pass its .coeffs.")
    vectors = [with_rank(x, 1) for x in operands(*given)]
    if any(x.ndim > 1 or not x.size for x in vectors):
        shapes = " and ".join(str(x.shape) for x in vectors)
        raise ValueError(f"{name} takes vectors that are not empty, but was given {shapes}.")
    return vectors


def _product(a: Tensor, v: Tensor) -> Tensor:
    """Σ vᵢ aⱼ over each i + j. Read in rows that are one shorter, row i moves i to the right."""
    rows, width = len(v), len(a) + len(v) - 1
    terms = pad(v[:, None] * a, ((0, 0), (0, rows)))
    return terms.ravel()[: rows * width].reshape(rows, width).sum(0, terms.dtype)


@spelled(np.convolve)
def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Tensor:
    """Σ a[k − i] v[i] for every k, or for the middle ones: 'full', 'same' or 'valid'.

    It forms all n · m products, and a graph keeps them, so it suits short kernels.
    """
    long, short = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    n, m = len(long), len(short)
    ends = {"full": (0, None), "same": ((m - 1) // 2, (m - 1) // 2 + n), "valid": (m - 1, n)}
    if mode not in ends:
        raise ValueError(f"The mode is 'full', 'same' or 'valid', not {mode!r}.")
    step = max(_TERMS_AT_ONCE // n, 1)
    full = pad(_product(long, short[:step]), (0, max(m - step, 0)))
    for i in range(step, m, step):
        full = full + pad(_product(long, short[i : i + step]), (i, max(m - step - i, 0)))
    return full[slice(*ends[mode])]


@spelled(np.correlate)
def correlate(a: TensorLike, v: TensorLike, mode: str = "valid") -> Tensor:
    """Σ a[k + i] v[i], with the modes of `convolve`."""
    a, v = _vectors("correlate", a, v)
    return convolve(a, flip(v), mode) if len(a) >= len(v) else flip(convolve(v, flip(a), mode))


@spelled(np.polyval)
def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """p[0] xⁿ + … + p[n], by Horner's rule."""
    if isinstance(x, np.poly1d):
        raise NotImplementedError("polyval takes points x, and does not compose with a poly1d.")
    p, x = operands(p, x)
    y = Tensor(np.zeros(x.shape, x.dtype))
    for coefficient in p:
        y = y * x + coefficient
    return y


def _aligned(name: str, a1: TensorLike, a2: TensorLike) -> list[Tensor]:
    vectors = _vectors(name, a1, a2)
    return [pad(p, (max(map(len, vectors)) - len(p), 0)) for p in vectors]


@spelled(np.polyadd)
def polyadd(a1: TensorLike, a2: TensorLike) -> Tensor:
    """The coefficients of a sum. Those of a product are `convolve`."""
    p, q = _aligned("polyadd", a1, a2)
    return p + q


@spelled(np.polysub)
def polysub(a1: TensorLike, a2: TensorLike) -> Tensor:
    """The coefficients of a difference."""
    p, q = _aligned("polysub", a1, a2)
    return p - q


@spelled(np.polyder)
def polyder(p: TensorLike, m: int = 1) -> Tensor:
    """The coefficients of the derivative of order m."""
    if m < 0:
        raise ValueError(f"polyder: the order m must be 0 or more, not {m}.")
    [result] = _vectors("polyder", p)
    for _ in range(m):
        result = result[:-1] * np.arange(len(result) - 1, 0, -1)
    return result


@spelled(np.vander)
def vander(x: TensorLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the powers of x, from N − 1 down to 0."""
    [x] = _vectors("vander", x)
    N = len(x) if N is None else N
    factors = concatenate([np.ones((len(x), 1), int), broadcast_to(x[:, None], (len(x), N))], 1)
    powers = cumprod(factors[:, :N], 1)
    return powers if increasing else flip(powers, 1)
