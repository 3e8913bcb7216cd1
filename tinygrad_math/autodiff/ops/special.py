"""The error function, which NumPy lacks."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..interface.arrays import Array

STEPS = 256  # table entries in each unit of x
LIMIT = 6  # from here on erf rounds to 1


@functools.cache
def taylor_table(dtype: np.dtype[Any]) -> list[Array]:
    """Coefficients of erf's series about each k / STEPS, highest first.

    The nth derivative is (−1)ⁿ⁻¹ Hₙ₋₁(x) · 2/√π · exp(−x²), for the Hermite polynomials H.
    """
    x = np.arange(LIMIT * STEPS + 1) / STEPS
    rows = [np.array([math.erf(centre) for centre in x])]
    before, derivative = np.zeros_like(x), 2 / math.sqrt(math.pi) * np.exp(-x * x)
    for n in range(1, 4 if dtype.itemsize <= 4 else 6):
        rows.append(derivative / math.factorial(n))
        before, derivative = derivative, -2 * x * derivative - 2 * (n - 1) * before
    return [row.astype(dtype) for row in reversed(rows)]


@np.errstate(under="ignore")
def erf(x: Any) -> Any:
    """erf of a float array, within 3 ulp: a short series about the nearest table entry."""
    size = np.minimum(np.abs(x), LIMIT, dtype=np.promote_types(x.dtype, np.float32))
    nearest = np.rint(np.fmin(size, LIMIT) * STEPS)  # a NaN lives on in `offset`
    offset, index = size - nearest / STEPS, nearest.astype(np.intp)
    highest, *rows = taylor_table(size.dtype)
    total = highest.take(index)
    for row in rows:
        total *= offset
        total += row.take(index)
    return np.copysign(total, x, dtype=x.dtype)
