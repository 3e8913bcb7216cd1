"""Which calls of the matrix primitives run in C, and the arguments that they need."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ....autodiff import Op
from ....autodiff.ops import matrices
from ...memory import aligned
from ...values import FLOATS, Value, View
from .sources import Instruction, library

SIDE = 32
"""Up to this, the matrices of linalg.c fit the stack."""

LARGEST_SIDE: dict[Op | None, int] = {
    matrices.solve: SIDE,
    matrices.solve_triangular: SIDE,
    matrices.cholesky: SIDE,
    matrices.det: SIDE,
    matrices.cofactors: SIDE,
    matrices.slogdet: SIDE,
    matrices.qr: SIDE,
    matrices.expm: SIDE,
    matrices.eigh: 16,
    matrices.svd: 16,
}
"""Beyond 16, LAPACK overtakes Jacobi's rotations."""


LARGEST_TRIANGLE = 1024
"""Of `solve_triangular` and `cholesky`, which triangular.c takes up to this size."""


def side(value: Value) -> int:
    """The longer side of the matrices, or 0 if no kernel takes such operands at any size."""
    if value.op not in LARGEST_SIDE or not value.size or value.dtype not in FLOATS:
        return 0
    if value.op is matrices.cofactors and len(value.inputs) > 1:  # det's higher derivatives
        return 0
    sides = value.inputs[0].shape[-2:]
    return max(sides) if min(sides) and all(x.dtype == value.dtype for x in value.inputs) else 0


def words(value: Value, pointer: Callable[[View], Any]) -> list[Any]:
    """The size of an element, the op's one setting, the number of axes, and then each operand."""
    arguments = [value.dtype.itemsize, int(any(value.args.values())), len(value.shape)]
    for view in (value.whole(), *value.inputs):
        arguments += [pointer(view), *view.shape, *view.strides]
    return arguments


def instruction(value: Value, pointer: Callable[[View], Any], threads: int) -> Instruction | None:
    """The kernel that has the name of the value's op, if there is one for such operands."""
    if not (value.op and (n := side(value))):
        return None
    arguments = words(value, pointer)
    if n <= LARGEST_SIDE[value.op]:
        source = library("matrices.h", "linalg.c")
        return Instruction((source, value.op.name), 1, arguments)
    if n > LARGEST_TRIANGLE or value.op not in (matrices.cholesky, matrices.solve_triangular):
        return None
    source = library("matrices.h", "triangular.c", bits=64)
    kernel, count = (source, value.op.name), math.prod(value.shape[:-2])
    if value.op is matrices.cholesky:
        return Instruction(kernel, count, [1, aligned((n, n + 16), FLOATS[1]), *arguments])
    parts = min(threads, -(-value.shape[-1] // 16))
    return Instruction(kernel, count * parts, [parts, 0, *arguments], n * value.size / 30_000)
