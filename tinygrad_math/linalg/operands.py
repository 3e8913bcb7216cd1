"""What the matrix primitives leave to their callers: dtypes, shapes, broadcasting and errors."""

from __future__ import annotations

import numpy as np
from numpy.linalg import LinAlgError

from ..autodiff import Tensor, broadcast_to
from ..autodiff.interface.operands import as_operands
from ..autodiff.internal import Array, TensorLike, as_float, require
from ..autodiff.ops.matrices import succeeded

SINGULAR = (
    "is singular, or within rounding of it. Use lstsq or pinv, or add a small multiple of the "
    "identity."
)
ZERO_ON_DIAGONAL = "is singular: it has a zero on its diagonal. Use lstsq or pinv."
INDEFINITE = (
    "is not positive definite. If only rounding is to blame, add a small multiple of the identity."
)


def matrices(name: str, a: TensorLike, *, square: bool = True) -> Tensor:
    """`a` as a float tensor of at least two axes."""
    x = as_float(a)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise LinAlgError(
            f"{name} takes matrices of shape (..., {'n' if square else 'm'}, n), not {x.shape}. "
            + ("Reshape it." if x.ndim < 2 else "For other shapes there are lstsq, pinv and svd.")
        )
    return x


def system(
    name: str, a: TensorLike, b: TensorLike, *, square: bool = True
) -> tuple[Tensor, Tensor, bool]:
    """a and b as matrices with one dtype and one batch, and whether b was a vector."""
    left, right = map(as_float, as_operands((a, b)))
    left, shape = matrices(name, left, square=square), right.shape
    right = right[:, None] if len(shape) == 1 else right
    batches = zip(left.shape[-3::-1], right.shape[-3::-1], strict=False)
    if not shape or left.shape[-2] != right.shape[-2] or any(1 != i != j != 1 for i, j in batches):
        n = left.shape[-2]
        raise ValueError(
            f"{name}: the shapes {left.shape} and {shape} do not fit. b must be ({n},) or "
            f"(..., {n}, k), with leading axes that broadcast. For a batch of vectors, pass "
            "b[..., None]."
        )
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    dtype = np.promote_types(left.dtype, right.dtype)
    left, right = (batched(x.astype(dtype, copy=False), batch) for x in (left, right))
    return left, right, len(shape) == 1


def batched(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    return x if x.shape[:-2] == batch else broadcast_to(x, batch + x.shape[-2:])


def checked(name: str, fault: str, result: Tensor, *inputs: Tensor) -> Tensor:
    """The result, unless finite inputs gave NaN. Those that were not finite just pass it on."""
    ok = succeeded(result, *inputs)
    require(ok, _explain, ok, name=name, fault=fault, error=LinAlgError)
    return result


def _explain(ok: Array, name: str, fault: str) -> str:
    place = f" at {np.argwhere(~ok)[0, :-2].tolist()} of the batch" if ok.ndim > 2 else ""
    return f"{name}: the matrix{place} {fault}"
