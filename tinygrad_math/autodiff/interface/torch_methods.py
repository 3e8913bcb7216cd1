"""Tensor's methods that only PyTorch has, each with PyTorch's meaning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import ops, tensor
from .array_methods import ArrayMethods
from .keywords import check_device, split_by_size

if TYPE_CHECKING:
    from ..tensor import Tensor, TensorLike


def mark_new(x: Tensor) -> Tensor:
    """Note that the leaf was made afresh, and is no copy that PyTorch would have made a view."""
    x.args = {"is_new": True}
    return x


def is_new(x: Tensor) -> bool:
    return "is_new" in x.args


def spread_out(lengths: Sequence[Any]) -> Any:
    """A shape or an order of axes, given as one sequence or as separate numbers."""
    return lengths[0] if len(lengths) == 1 and np.ndim(lengths[0]) else lengths


def dtype_wanted(targets: Sequence[Any], dtype: Any, device: Any) -> np.dtype[Any] | None:
    """The dtype that the arguments of `to` ask for, if any. A device must be the CPU."""
    check_device(device)
    dtypes = [] if dtype is None else [np.dtype(dtype)]
    for target in targets:
        if isinstance(target, tensor.Tensor | np.ndarray):
            dtypes.append(target.dtype)
        elif isinstance(target, np.dtype | type) or str(target) in np.sctypeDict:
            dtypes.append(np.dtype(target))
        elif type(target).__name__ == "dtype":
            raise TypeError(f"to takes this package's dtypes, such as tm.float32, not {target}.")
        else:
            check_device(target)
    if len(dtypes) > 1:
        raise TypeError(f"to takes one dtype, not {' and '.join(map(str, dtypes))}.")
    return dtypes[0] if dtypes else None


class TorchMethods(ArrayMethods):
    """A base of Tensor."""

    __slots__ = ()

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def view(self, *shape: Any) -> Tensor:
        """As `reshape`, so the result is a copy."""
        if any(isinstance(x, np.dtype | type | str) for x in shape):
            raise TypeError("view takes a shape, and cannot reinterpret bits. To cast, use to.")
        return ops.reshape(self, spread_out(shape))

    def view_as(self, other: TensorLike) -> Tensor:
        """In the shape of `other`."""
        return ops.reshape(self, np.shape(other))

    def unsqueeze(self, dim: int) -> Tensor:
        """With a new axis of length 1."""
        return ops.expand_dims(self, dim)

    def permute(self, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
        """The axes in the order given, as a tuple or separately."""
        return ops.transpose(self, spread_out(order) if dims is None else dims)

    def t(self) -> Tensor:
        """The transpose of a matrix."""
        if self.ndim > 2:
            raise ValueError(f"t takes a matrix, not the shape {self.shape}. Use transpose(i, j).")
        return ops.transpose(self)

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Parts of that length, or of those lengths. `tm.split` takes a number of parts."""
        return split_by_size(self, split_size, dim)

    def masked_fill(self, mask: TensorLike, value: TensorLike) -> Tensor:
        """With `value` where the boolean mask is true."""
        mask = tensor.as_tensor(mask)
        if mask.dtype.kind != "b":
            raise TypeError(f"masked_fill takes a boolean mask, not {mask.dtype}. Use mask != 0.")
        filled = ops.where(mask, value, self)
        if filled.dtype.kind == "f" != self.dtype.kind:
            raise TypeError(f"masked_fill cannot put a float in {self.dtype}. Use t.float() first.")
        return filled.astype(self.dtype, copy=False)

    def pow(self, exponent: TensorLike) -> Tensor:
        """As `**`."""
        return ops.power(self, exponent)

    def eq(self, other: TensorLike) -> Tensor:
        """As `==`."""
        return ops.elementwise.equal(self, other)

    def clone(self) -> Tensor:
        """As `copy`."""
        return ops.elementwise.copy(self)

    def contiguous(self) -> Self:
        """The tensor itself, since every tensor is contiguous."""
        return self

    def cpu(self) -> Self:
        """The tensor itself, since every tensor is on the CPU."""
        return self

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad`, and return the tensor."""
        self.requires_grad = requires_grad
        return tensor.as_tensor(self)

    def to(
        self,
        *targets: Any,
        dtype: DTypeLike | None = None,
        device: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> Tensor:
        """In a dtype, or in another tensor's. The only device is "cpu"."""
        wanted = dtype_wanted(targets, dtype, device)
        return ops.elementwise.astype(self, self.dtype if wanted is None else wanted, copy=copy)

    # These come last, since from here on their names are not Python's.

    def float(self) -> Tensor:
        """In float32."""
        return self.to(np.float32)

    def double(self) -> Tensor:
        """In float64."""
        return self.to(np.float64)

    def long(self) -> Tensor:
        """In int64."""
        return self.to(np.int64)

    def int(self) -> Tensor:
        """In int32."""
        return self.to(np.int32)

    def bool(self) -> Tensor:
        """As booleans."""
        return self.to(np.bool_)
