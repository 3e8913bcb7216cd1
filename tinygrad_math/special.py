"""Special functions, as in `scipy.special`, whose ufuncs of these names come here given tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from .autodiff import Tensor, erf, log, log1p, logsumexp, sigmoid, where
from .autodiff.interface.operands import as_operands
from .autodiff.internal import TensorLike, as_float, require
from .autodiff.ops import elementwise, reductions
from .autodiff.ops import transcendental as ops
from .autodiff.ops.registry import SCIPY_SPELLINGS, spelled
from .autodiff.ops.shapes import Axes

__all__ = [
    "beta",
    "betainc",
    "betaln",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "expit",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "rel_entr",
    "softmax",
    "xlog1py",
    "xlogy",
]

_ROOT_HALF = math.sqrt(0.5)


def _ufunc(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Like SciPy's ufunc of its name, it computes in float64 and returns the operands' dtype."""

    @functools.wraps(function)
    def in_float64(*operands: TensorLike) -> Tensor:
        tensors = [as_float(x) for x in as_operands(operands)]
        result = function(*(x.astype(np.float64, copy=False) for x in tensors))
        return result.astype(np.result_type(*(x.dtype for x in tensors)), copy=False)

    SCIPY_SPELLINGS[function.__name__] = in_float64
    return in_float64


# The gamma function and its kin


@_ufunc
def gamma(x: TensorLike, /) -> Tensor:
    """Γ(x), which is (x − 1)! for a whole number."""
    return ops.gamma(x)


@_ufunc
def gammaln(x: TensorLike, /) -> Tensor:
    """The logarithm of the size of Γ(x)."""
    return ops.gammaln(x)


@_ufunc
def psi(x: TensorLike, /) -> Tensor:
    """ψ(x), the digamma function: the derivative of `gammaln`."""
    return ops.digamma(x)


digamma = psi


def polygamma(n: int, x: TensorLike) -> Tensor:
    """The nth derivative of ψ, for one whole number n."""
    if not isinstance(n, int | np.integer) or n < 0:
        raise ValueError(f"polygamma(n, x) takes one whole number n, 0 or more, not {n!r}.")
    return ops.polygamma(as_float(x), n=int(n)) if n else digamma(x)


def multigammaln(a: TensorLike, d: int) -> Tensor:
    """The logarithm of the multivariate gamma function in d dimensions, for a > (d − 1) / 2."""
    a = as_float(a)
    require(~(a <= (d - 1) / 2), _too_small, d=d)
    terms = gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return terms.sum(-1) + d * (d - 1) / 4 * math.log(math.pi)


def _too_small(d: int) -> str:
    return f"multigammaln: in {d} dimensions, a must exceed (d − 1) / 2 = {(d - 1) / 2}."


@_ufunc
def betaln(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The logarithm of the size of `beta`."""
    return ops.betaln(a, b)


@_ufunc
def beta(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Γ(a) Γ(b) / Γ(a + b)."""
    return ops.beta(a, b)


@_ufunc
def gammainc(a: TensorLike, x: TensorLike, /) -> Tensor:
    """The gamma distribution's probability below x. It is differentiable in x alone."""
    return ops.gammainc(a, x)


@_ufunc
def gammaincc(a: TensorLike, x: TensorLike, /) -> Tensor:
    """1 − `gammainc`, accurate in the tail. It is differentiable in x alone."""
    return ops.gammaincc(a, x)


@_ufunc
def betainc(a: TensorLike, b: TensorLike, x: TensorLike, /) -> Tensor:
    """The beta distribution's probability below x. It is differentiable in x alone."""
    return ops.betainc(a, b, x)


# The error function and the normal distribution


@_ufunc
def erfc(x: TensorLike, /) -> Tensor:
    """1 − erf(x), accurate in the tail."""
    return ops.erfc(x)


@_ufunc
def erfcx(x: TensorLike, /) -> Tensor:
    """exp(x²) erfc(x), which does not underflow."""
    return ops.erfcx(x)


@_ufunc
def erfinv(y: TensorLike, /) -> Tensor:
    """The inverse of `erf`."""
    return ops.erfinv(y)


@_ufunc
def erfcinv(y: TensorLike, /) -> Tensor:
    """The inverse of `erfc`."""
    return -_ROOT_HALF * ops.ndtri(y / 2)


@_ufunc
def ndtr(x: TensorLike, /) -> Tensor:
    """Φ(x), the standard normal distribution's probability below x."""
    return ops.erfc(-_ROOT_HALF * x) / 2


@_ufunc
@np.errstate(all="ignore")
def log_ndtr(x: TensorLike, /) -> Tensor:
    """ln Φ(x). It and its derivatives are accurate in both tails."""
    z = _ROOT_HALF * x
    return where(x < 0, log(ops.erfcx(-z) / 2) - z * z, log1p(ops.erfc(z) / -2))


@_ufunc
def ndtri(p: TensorLike, /) -> Tensor:
    """The inverse of Φ: the standard normal distribution's quantile."""
    return ops.ndtri(p)


# Logarithms and probabilities


@_ufunc
def expit(x: TensorLike, /) -> Tensor:
    """1 / (1 + e⁻ˣ), which is `tm.sigmoid`."""
    return sigmoid(x)


@_ufunc
def log_expit(x: TensorLike, /) -> Tensor:
    """ln expit(x), accurate in both tails."""
    return -elementwise.softplus(-x)


@_ufunc
def logit(p: TensorLike, /) -> Tensor:
    """ln(p / (1 − p)), the inverse of `expit`."""
    return ops.logit(p)


@_ufunc
def xlogy(x: TensorLike, y: TensorLike, /) -> Tensor:
    """x ln y, and 0 where x is 0."""
    return ops.xlogy(x, y)


@_ufunc
def xlog1py(x: TensorLike, y: TensorLike, /) -> Tensor:
    """x ln(1 + y), and 0 where x is 0."""
    return ops.xlog1py(x, y)


@_ufunc
def entr(x: TensorLike, /) -> Tensor:
    """−x ln x, a term of an entropy. It is 0 at 0, and −∞ below."""
    return where(x < 0, -np.inf, -ops.xlogy(x, x))


@_ufunc
@np.errstate(all="ignore")
def rel_entr(x: TensorLike, y: TensorLike, /) -> Tensor:
    """x ln(x / y), a term of a Kullback–Leibler divergence. It is 0 where x is, and ∞ below."""
    is_near = abs(x - y) < y / 2
    terms = where(is_near, x * log1p((x - y) / y), ops.xlogy(x, x) - ops.xlogy(x, y))
    return where(np.minimum(x, y) < 0, np.inf, terms)


def softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """eˣ / Σ eˣ. As in SciPy, the sum is over all axes by default."""
    return reductions.softmax(x, axis)


def log_softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """x − ln Σ eˣ. As in SciPy, the sum is over all axes by default."""
    return reductions.log_softmax(x, axis)


# Modified Bessel functions of the first kind


@spelled(np.i0)
@_ufunc
def i0(x: TensorLike, /) -> Tensor:
    """I₀(x), the modified Bessel function of order 0."""
    return ops.bessel(x, n=0, scaled=False)


@_ufunc
def i1(x: TensorLike, /) -> Tensor:
    """I₁(x), the modified Bessel function of order 1."""
    return ops.bessel(x, n=1, scaled=False)


@_ufunc
def i0e(x: TensorLike, /) -> Tensor:
    """I₀(x) / exp(abs(x)), which does not overflow."""
    return ops.bessel(x, n=0, scaled=True)


@_ufunc
def i1e(x: TensorLike, /) -> Tensor:
    """I₁(x) / exp(abs(x)), which does not overflow."""
    return ops.bessel(x, n=1, scaled=True)


SCIPY_SPELLINGS.update(erf=erf, log1p=log1p, expm1=elementwise.expm1)
