"""The arguments of the kernels in gathers.c and along.c."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ...values import Value, View


def call(value: Value, pointer: Callable[[View], Any]) -> tuple[list[str], str, list[Any]]:
    """The files that have the value's kernel, the kernel's name, and its arguments."""
    assert value.op is not None
    x, *indices = value.inputs
    if value.kind == "along":
        axis = value.args.get("axis", -1)
        shape, axis = ((x.size,), 0) if axis is None else (x.shape, axis % len(x.shape))
        sizes = [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])]
        pointers = [pointer(value.whole()), pointer(x)]
        return (
            ["along.c"],
            value.op.name,
            [*pointers, x.dtype.itemsize * (x.dtype.kind == "f"), *sizes],
        )
    table, rows = (x, value.whole()) if value.kind == "gather" else (value.whole(), x)
    arguments: list[Any] = [pointer(table), pointer(rows), value.dtype.itemsize, *rows.shape]
    arguments += [table.strides[0], table.strides[-1], table.size, len(indices)]
    for index, length, stride in zip(indices, table.shape[1:], table.strides[1:], strict=False):
        arguments += [pointer(index), length, stride]
    return ["copy.h", "gathers.c"], value.kind, arguments
