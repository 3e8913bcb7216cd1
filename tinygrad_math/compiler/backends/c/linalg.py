"""Which calls of the matrix primitives linalg.c takes, and the arguments that it needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....autodiff import Op
from ....autodiff.ops import matrices
from ...values import FLOATS, Value, View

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


def takes(value: Value) -> bool:
    """Whether linalg.c has a kernel for the value, under the name of its op."""
    if value.op not in LARGEST_SIDE or not value.size or value.dtype not in FLOATS:
        return False
    if value.op is matrices.cofactors and len(value.inputs) > 1:  # det's higher derivatives
        return False
    sides = value.inputs[0].shape[-2:]
    alike = all(x.dtype == value.dtype for x in value.inputs)
    return alike and min(sides) > 0 and max(sides) <= LARGEST_SIDE[value.op]


def words(value: Value, pointer: Callable[[View], Any]) -> list[Any]:
    """The size of an element, the op's one setting, the number of axes, and then each operand."""
    setting = int(any(value.args.values()))
    arguments = [value.dtype.itemsize, setting, len(value.shape)]
    for view in (value.whole(), *value.inputs):
        arguments += [pointer(view), *view.shape, *view.strides]
    return arguments
