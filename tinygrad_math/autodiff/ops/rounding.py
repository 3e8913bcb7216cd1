"""Whole numbers and remainders. A step has slope 0, at its jumps too."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..interface.operands import as_float, as_operands
from ..tensor import Tensor, TensorLike, as_tensor
from . import elementwise
from .elementwise import where
from .registry import spelled

__all__ = [
    "ceil",
    "floor",
    "floor_divide",
    "fmod",
    "heaviside",
    "mod",
    "remainder",
    "rint",
    "round",
    "trunc",
]

_op, _same, _zero = elementwise._op, elementwise._same, elementwise._zero

_floor = _op("floor", np.floor, _zero, c="floor{f}({0})", onnx="Floor")
rint = _op("rint", np.rint, _zero, c="rint{f}({0})", onnx="Round")


@spelled(np.floor)
def floor(x: TensorLike) -> Tensor:
    """The nearest whole number at or below x."""
    x = as_tensor(x)
    return _floor(x) if x.dtype.kind == "f" else x.copy()


@spelled(np.ceil)
def ceil(x: TensorLike) -> Tensor:
    """The nearest whole number at or above x."""
    x = as_tensor(x)
    return -_floor(-x) if x.dtype.kind == "f" else x.copy()


@spelled(np.trunc, np.fix)
def trunc(x: TensorLike) -> Tensor:
    """x without its fraction."""
    x = as_tensor(x)
    return where(x < 0, ceil(x), floor(x))


@spelled(np.round, np.around)
def round(a: TensorLike, decimals: int = 0) -> Tensor:
    """Rounded to so many decimals, with halves going to the even neighbour."""
    x, scale = as_tensor(a), 10.0 ** abs(operator.index(decimals))
    if decimals < 0:
        return (rint(x / scale) * scale).astype(x.dtype, copy=False)
    if x.dtype.kind != "f":
        return x.copy()
    return rint(x * scale) / scale if decimals else rint(x)


@spelled(np.heaviside)
def heaviside(x1: TensorLike, x2: TensorLike) -> Tensor:
    """0 where x1 is negative, 1 where it is positive, and x2 where it is 0."""
    x1, x2 = as_operands((x1, x2))
    return where(x1 == 0, x2, (as_float(x1).sign() + 1) / 2)


def _divisor_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    return -g * np.rint((a - out) / b)


# C traps on an integer's division by 0, and on the lowest integer's by −1.

fmod = _op(
    "fmod",
    np.fmod,
    _same,
    _divisor_rule,
    c={"float": "fmod{f}({0}, {1})", "int": "{1} == 0 || ({1} < 0 && {1} == -1) ? 0 : {0} % {1}"},
    steep=True,
)


@spelled(np.mod)
def mod(x1: TensorLike, x2: TensorLike) -> Tensor:
    """x1 % x2, which has the sign of x2. That of `fmod` is x1's."""
    x1, x2 = as_operands((x1, x2))
    rest = fmod(x1, x2)
    return rest + where((rest != 0) & ((rest < 0) != (x2 < 0)), x2, np.zeros((), rest.dtype))


remainder = mod

floor_divide = _op(
    "floor_divide",
    np.floor_divide,
    _zero,
    _zero,
    c={
        "float": "{1} == 0 ? {0} / {1} : rint{f}(({0} - fmod{f}({0}, {1})) / {1})"
        " - (fmod{f}({0}, {1}) != 0 && ({0} < 0) != ({1} < 0))",
        "int": "{1} == 0 ? 0 : {1} < 0 && {1} == -1 ? -{0}"
        " : {0} / {1} - ({0} % {1} != 0 && ({0} < 0) != ({1} < 0))",
    },
)
