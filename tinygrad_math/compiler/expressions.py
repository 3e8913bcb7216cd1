"""The C for each elementwise op. An op or dtype that is not here runs through NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autodiff.op import Op

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype("bool"): "_Bool",
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
    np.dtype("int8"): "signed char",
    np.dtype("int16"): "short",
    np.dtype("int32"): "int",
    np.dtype("int64"): "long long",
    np.dtype("uint8"): "unsigned char",
    np.dtype("uint16"): "unsigned short",
    np.dtype("uint32"): "unsigned",
}

COMPARISONS = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "isnan": "{0} != {0}",
    "isfinite": "{0} - {0} == 0",
}

_ANY_TYPE = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}",
    "relu": "{0} <= 0 ? 0 : {0}",
    "maximum": "({0} > {1}) | ({0} != {0}) ? {0} : {1}",
    "minimum": "({0} < {1}) | ({0} != {0}) ? {0} : {1}",
    "where": "{0} ? {1} : {2}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "~{0}",
    "astype": "{0}",
    **COMPARISONS,
}

SCALAR_ONLY = {
    "sin": "__builtin_sin{f}({0})",
    "cos": "__builtin_cos{f}({0})",
    "tan": "__builtin_tan{f}({0})",
    "arctan": "__builtin_atan{f}({0})",
    "sinh": "__builtin_sinh{f}({0})",
    "cosh": "__builtin_cosh{f}({0})",
    "power": "__builtin_pow{f}({0}, {1})",
}
"""Calls of the C library, one element at a time. On all but small arrays NumPy is faster."""

INLINED = ("exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid", "softplus")
"""The functions of c/elementary.h."""

_FLOATS = {
    **_ANY_TYPE,
    **SCALAR_ONLY,
    **{name: name + "_{bits}({0})" for name in INLINED},
    "divide": "{0} / {1}",
    "sqrt": "__builtin_sqrt{f}({0})",
    "abs": "__builtin_fabs{f}({0})",
    "step": "{0} >= 0 ? 1 : {0} < 0 ? 0 : {0}",
}

_BY_KIND = {"f": _FLOATS, "i": _ANY_TYPE, "u": _ANY_TYPE, "b": _ANY_TYPE | {"not": "!{0}"}}


def working_dtype(op: Op, inputs: Sequence[np.dtype[Any]], out: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype to which the operands are converted."""
    return np.result_type(*inputs) if op.name in COMPARISONS else out


def has_rule(op: Op, inputs: Sequence[np.dtype[Any]], out: np.dtype[Any], size: int) -> bool:
    if not op._built_in or any(dtype not in C_TYPES for dtype in (*inputs, out)):
        return False
    if op.name == "astype" and inputs[0].kind == "f" and out.kind in "iu":
        return False  # C leaves a NaN's conversion undefined
    if op.name in SCALAR_ONLY and size > 256:
        return False
    return op.name in _BY_KIND[working_dtype(op, inputs, out).kind]


def expression(op: Op, operands: Sequence[str], dtype: np.dtype[Any]) -> str:
    """The op's C on operands of the working dtype."""
    bits = dtype.itemsize * 8
    return _BY_KIND[dtype.kind][op.name].format(*operands, bits=bits, f="f" * (bits == 32))
