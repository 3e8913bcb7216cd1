"""One element of an elementwise op, from the `c` of its record. Without one, it cannot fuse."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..autodiff import Op
from ..autodiff.ops.elementwise import cast
from .values import Value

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

_KINDS = {"f": "float", "i": "int", "u": "int", "b": "bool"}

_TRUNCATED = "(fabs({0}) < 0x1p63 ? (long long){0} : -0x7fffffffffffffff - 1)"
"""C leaves the conversion of NaN and of huge numbers undefined. This is what x86 gives."""

_FEW = 256
"""The C library takes one element at a time, so on more than this NumPy is faster."""


def working_dtype(value: Value) -> np.dtype[Any]:
    """The dtype to which the operands are converted."""
    dtypes = [x.dtype for x in value.inputs]
    return dtypes[0] if value.op is cast else np.result_type(*dtypes, value.dtype)


def _template(op: Op | None, dtype: np.dtype[Any]) -> str:
    c = op and op.c_expression
    return (c.get(_KINDS[dtype.kind]) if isinstance(c, Mapping) else c) or ""


def _truncates(value: Value) -> bool:
    return value.op is cast and value.inputs[0].dtype.kind == "f" and value.dtype == np.int64


def expression(value: Value, operands: Sequence[str]) -> str:
    """The C for one element, on operands of the working dtype."""
    dtype = working_dtype(value)
    if _truncates(value):
        return _TRUNCATED.format(*operands)
    bits, args = dtype.itemsize * 8, {} if value.op is cast else value.args
    numbers = {key: f"(({C_TYPES[dtype]}){float(x)!r})" for key, x in args.items()}
    fields = {"bits": bits, "f": "f" * (dtype == np.float32), **numbers}
    return _template(value.op, dtype).format(*operands, **fields)


def _functions(value: Value) -> set[str]:
    return set(re.findall(r"([\w{}]+)\(", _template(value.op, working_dtype(value))))


def cost(value: Value) -> int:
    """About how many additions one element takes."""
    if _functions(value) - {"fabs{f}", "sqrt{f}"}:
        return 16
    return 4 if re.search("/|sqrt", _template(value.op, working_dtype(value))) else 1


def can_fuse(value: Value, at_any_cost: bool = False) -> bool:
    """Whether the elementwise value can be a member of a loop, and gains by it."""
    op, dtypes = value.op, {value.dtype, *(x.dtype for x in value.inputs)}
    if not (op and op.c_expression and value.size and dtypes <= C_TYPES.keys()):
        return False
    dtype = working_dtype(value)
    template = _template(op, dtype)
    if not template or (dtype.kind == "f" and value.dtype.kind in "iu" and not _truncates(value)):
        return False
    if op.built_in:
        from_library = {name for name in _functions(value) if "{bits}" not in name}
        return at_any_cost or value.size <= _FEW or from_library <= {"sqrt{f}", "fabs{f}"}
    settings = set(re.findall(r"{([^\W\d]\w*)}", template)) - {"f", "bits"}
    return settings == value.args.keys() and all(_fits(x, dtype) for x in value.args.values())


def _fits(setting: Any, dtype: np.dtype[Any]) -> bool:
    """Whether a keyword argument means in the working dtype what it means to NumPy."""
    if not (isinstance(setting, int | float | np.number) and float(setting) == setting):
        return False
    whole = dtype.kind == "f" or np.array(setting).astype(dtype) == setting
    return bool(math.isfinite(setting) and whole and np.result_type(dtype, setting) == dtype)
