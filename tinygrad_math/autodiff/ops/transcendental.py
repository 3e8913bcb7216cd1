"""The elementwise primitives of `tm.special`. SciPy gives their values, and loads on first use.

A family with a static order n holds its own derivatives. In the C, a function that begins with
special_ is one of the compiler's own.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..op import Op, Rule
from .elementwise import broadcast_shape
from .registry import compute, primitive

ROOT_PI = math.sqrt(math.pi)


def _scipy() -> Any:
    try:
        import scipy.special
    except ImportError as error:
        raise ImportError(
            'This special function needs SciPy. Install it: pip install ".[special]"'
        ) from error
    return scipy.special


def _op(name: str, *rules: Rule, forward: Any = None, steep: bool = True, **fields: Any) -> Op:
    """An op on floats, whose forward is by default SciPy's function of that name."""

    @np.errstate(all="ignore")
    def in_their_dtype(*inputs: Any, **args: Any) -> Any:
        result = (forward or getattr(_scipy(), name))(*inputs, **args)
        return np.asarray(result, np.result_type(*inputs))[()]

    return primitive(
        name, in_their_dtype, rules, elementwise=True, shape=broadcast_shape, steep=steep, **fields
    )


# The gamma function and its kin

gamma = _op("gamma", lambda g, out, x: g * out * compute(digamma, x), c="tgamma({0})")
gammaln = _op(
    "gammaln", lambda g, out, x: g * compute(digamma, x), c="isinf({0}) ? {0} : lgamma({0})"
)
digamma: Op = _op(
    "digamma", lambda g, out, x: g * compute(polygamma, x, n=1), c="special_digamma({0})"
)
polygamma: Op = _op(
    "polygamma",
    lambda g, out, x, n: g * compute(polygamma, x, n=n + 1),
    forward=lambda x, n: _scipy().polygamma(n, x.astype(np.float64)),
)
betaln = _op(
    "betaln",
    lambda g, out, a, b: g * (compute(digamma, a) - compute(digamma, a + b)),
    lambda g, out, a, b: g * (compute(digamma, b) - compute(digamma, a + b)),
    c="special_betaln({0}, {1})",
)
beta = _op(
    "beta",
    lambda g, out, a, b: g * out * (compute(digamma, a) - compute(digamma, a + b)),
    lambda g, out, a, b: g * out * (compute(digamma, b) - compute(digamma, a + b)),
)


def _no_rule(name: str) -> Rule:
    def refuse(*_: Any) -> Any:
        raise NotImplementedError(
            f"{name} has a derivative in its last argument only. Detach the others."
        )

    return refuse


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(compute(xlogy, a - 1, x) - x - compute(gammaln, a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(compute(xlogy, a - 1, x) + compute(xlog1py, b - 1, -x) - compute(betaln, a, b))


gammainc = _op("gammainc", _no_rule("gammainc"), lambda g, out, a, x: g * _gamma_density(a, x))
gammaincc = _op("gammaincc", _no_rule("gammaincc"), lambda g, out, a, x: -g * _gamma_density(a, x))
betainc = _op(
    "betainc", *[_no_rule("betainc")] * 2, lambda g, out, a, b, x: g * _beta_density(a, b, x)
)

# The error function's kin


def _erfcx_derivative(x: Any, n: int) -> Any:
    """By yₖ₊₁ = 2x yₖ + 2k yₖ₋₁. For large x that cancels, so it runs backwards, on ratios."""
    x = x.astype(np.float64)
    far = before = _scipy().erfcx(x)
    near, ratio = 2 * x * before - 2 / ROOT_PI, 0
    for k in range(1, n):
        before, near = near, 2 * x * near + 2 * k * before
    for k in range(n + 40, 0, -1):
        ratio = 2 * k / (ratio - 2 * x)  # yₖ / yₖ₋₁
        far = far * ratio if k <= n else far
    return np.where(x < 3, near, far)


erfc = _op("erfc", lambda g, out, x: -2 / ROOT_PI * g * np.exp(-x * x), c="erfc({0})", steep=False)
erfcx = _op(
    "erfcx", lambda g, out, x: g * compute(erfcx_derivative, x, n=1), c="special_erfcx({0}, 0)"
)
erfcx_derivative: Op = _op(
    "erfcx_derivative",
    lambda g, out, x, n: g * compute(erfcx_derivative, x, n=n + 1),
    forward=_erfcx_derivative,
    c="special_erfcx({0}, {n})",
)
erfinv = _op("erfinv", lambda g, out, x: ROOT_PI / 2 * g * np.exp(out * out))
ndtri = _op("ndtri", lambda g, out, x: math.sqrt(2 * math.pi) * g * np.exp(out * out / 2))

# Logarithms. A weight x of 0 gives 0 whatever y is, and so do all the derivatives in y.

logit = _op(
    "logit",
    lambda g, out, p: g / (p * (1 - p)),
    c="{0} < 0.25 ? log({0} / (1.0 - {0})) : log1p((2.0 * {0} - 1) / (1.0 - {0}))",
)
xlogy = _op(
    "xlogy",
    lambda g, out, x, y: g * np.log(y),
    lambda g, out, x, y: g * compute(over_power, x, y, n=1),
    c="{0} == 0 && {1} == {1} ? 0 : {0} * log({1})",
)
xlog1py = _op(
    "xlog1py",
    lambda g, out, x, y: g * np.log1p(y),
    lambda g, out, x, y: g * compute(over_power, x, 1 + y, n=1),
    c="{0} == 0 && {1} == {1} ? 0 : {0} * log1p({1})",
)
over_power: Op = _op(
    "over_power",
    lambda g, out, x, y, n: g / y**n,
    lambda g, out, x, y, n: -n * g * compute(over_power, x, y, n=n + 1),
    forward=lambda x, y, n: np.where((x == 0) & (y == y), 0, x / y**n),
    c="{0} == 0 && {1} == {1} ? 0 : {0} / pow({1}, {n})",
)
"""x / yⁿ."""

# Modified Bessel functions


def _bessel(x: Any, n: int, scaled: bool) -> Any:
    if n < 2:  # these have faster routines, with a wider range
        return getattr(_scipy(), f"i{n}" + "e" * scaled)(x)
    return (_scipy().ive if scaled else _scipy().iv)(n, x)


def _bessel_rule(g: Any, out: Any, x: Any, n: int, scaled: bool) -> Any:
    below, above = (compute(bessel, x, n=abs(k), scaled=scaled) for k in (n - 1, n + 1))
    return g * ((below + above) / 2 - np.sign(x) * out if scaled else (below + above) / 2)


bessel = _op("bessel_i", _bessel_rule, forward=_bessel)
"""Iₙ(x), times exp(−|x|) if it is `scaled`."""
