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

LARGEST_SIDE: dict[Op | None, int] = {
    matrices.solve: 32,
    matrices.solve_triangular: 32,
    matrices.cholesky: 32,
    matrices.det: 32,
    matrices.cofactors: 32,
    matrices.slogdet: 32,
    matrices.qr: 32,
    matrices.expm: 32,
    matrices.eigh: 16,
    matrices.svd: 16,
}
"""32 is the C's SIDE, which fits the stack. Beyond 16, LAPACK overtakes Jacobi's rotations."""


LARGEST_TRIANGLE = 1024
"""Of `solve_triangular` and `cholesky`, which triangular.c takes up to this size."""


def instruction(value: Value, pointer: Callable[[View], Any], threads: int) -> Instruction | None:
    """The kernel that has the name of the value's op, if there is one for such operands."""
    if value.op not in LARGEST_SIDE or not value.size or value.dtype not in FLOATS:
        return None
    if value.op is matrices.cofactors and len(value.inputs) > 1:  # det's higher derivatives
        return None
    sides = value.inputs[0].shape[-2:]
    if not (value.op and min(sides) and all(x.dtype == value.dtype for x in value.inputs)):
        return None
    # The size of an element, the op's one setting, the number of axes, and then each operand.
    arguments = [value.dtype.itemsize, int(any(value.args.values())), len(value.shape)]
    for view in (value.whole(), *value.inputs):
        arguments += [pointer(view), *view.shape, *view.strides]
    if (n := max(sides)) <= LARGEST_SIDE[value.op]:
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
