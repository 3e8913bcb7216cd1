"""What Python and NumPy may ask of a tensor's value: its shape, its numbers, a text or a copy."""

from __future__ import annotations

import warnings
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .. import tensor
from ..mode import MODE, user_frame
from ..printing import printable
from ..recipe import at_hand
from . import copying, dispatch
from .arrays import Array, Shape
from .size import size_of

if TYPE_CHECKING:
    from ..op import Op
    from ..tensor import Tensor, TensorLike

_PRINTING = "Printing a tensor"

READS: ContextVar[list[Any] | None] = ContextVar("reads", default=None)
"""While a user's rule runs, the tensors with a gradient whose bare values it has taken."""


class Conversions:
    """A base of Tensor. Every value that leaves for Python goes through `_read`."""

    __slots__ = ()
    op: Op | None
    name: str | None
    _value: Any
    _needs_grad: bool | None
    _weak: ClassVar[bool] = False  # see weak.py

    __array__ = dispatch.array
    __array_ufunc__ = dispatch.UfuncHook()
    __array_function__ = dispatch.array_function
    __pandas_priority__ = 5000  # above a data frame's, so that `frame * tensor` comes to us
    __reduce__ = copying.reduce
    __setstate__ = copying.set_state
    __copy__ = copying.shallow_copy

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._value.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._value.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements. Called, as in PyTorch, it gives the shape or an axis's length."""
        return size_of(self._value.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self._value.dtype  # type: ignore[no-any-return]

    def _read(self, how: str) -> Any:
        """The value, for Python's eyes. A tape cannot follow it from there."""
        for observer in MODE.get().observers:
            observer.escaped(how, self)  # type: ignore[arg-type]
        if self._needs_grad and (reads := READS.get()) is not None and how != _PRINTING:
            reads.append(self)
        return at_hand(self._value)

    def _warn_if_gradient_is_dropped(self, how: str, remedy: str) -> None:
        if self._needs_grad and MODE.get().grad:
            message = f"{how} drops the gradient of a tensor that requires one. {remedy}"
            warnings.warn(message, stacklevel=user_frame()[1])

    def _warn_if_transform_is_cut(self, how: str) -> None:
        """Elsewhere, to copy a result into a leaf is how a parameter is made or updated."""
        if MODE.get().transform:
            self._warn_if_gradient_is_dropped(
                f"Inside a transform, {how}",
                "To keep it, use the tensor itself, as in layer.weight = w. To drop it on purpose, "
                "use w.detach().",
            )

    def _single(self, how: str, remedy: str) -> Any:
        if self.size != 1:
            raise ValueError(f"{how} needs one element, but the shape is {self.shape}. {remedy}")
        return self._read(how).item()

    def numpy(self) -> Array:
        """A copy of the value."""
        return np.array(self._read(".numpy()"))

    def tolist(self) -> Any:
        """The value as nested Python lists."""
        return self._read(".tolist()").tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._single(".item()", "Reduce or index it first, or use .numpy().")

    def __bool__(self) -> bool:
        return bool(self._single("A branch on a tensor", "Use .any(), .all() or tm.where."))

    def __float__(self) -> float:
        value = self._single("float()", "Reduce or index it first.")
        self._warn_if_gradient_is_dropped(
            "Converting to a Python float",
            "To keep it, use tm's functions (tm.exp, not math.exp) and build arrays with tm.stack. "
            "For the bare number, use t.item().",
        )
        return float(value)

    def __int__(self) -> int:
        return int(self._single("int()", "Reduce or index it first."))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"Only a 0-d integer tensor is an int, not {self.dtype}{self.shape}.")
        return int(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A 0-d tensor has no length and no rows. Use t.item() for its value.")
        return self.shape[0]

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if self.size == 1:
            return format(self.item(), spec)
        value = self._read(_PRINTING)
        return np.array2string(value, separator=", ", formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        start = f"{type(self).__name__}("
        value = np.asarray(self._read(_PRINTING))
        parts = [np.array2string(value, 80, 4, None, ", ", start, threshold=24, edgeitems=2)]
        if self.size > 24 or not self.size:
            parts.append(f"shape={self.shape}")
        if self.dtype.name not in ("float64", "int64", "bool"):
            parts.append(f"dtype={self.dtype}")
        if self.name is not None:
            parts.append(printable(f"name={self.name!r}"))
        if self._needs_grad:
            parts.append(f"op={self.op.name}" if self.op else "requires_grad=True")
        return f"{start}{', '.join(parts)})"


def conformed(value: TensorLike, like: Tensor, target: str) -> Tensor:
    """A plain copy of `value` in the dtype of `like`, if it has its shape."""
    if isinstance(value, tensor.Tensor):
        value._warn_if_transform_is_cut(f"assigning to {target}")
    new = value.detach() if isinstance(value, tensor.Tensor) else tensor.Tensor(value)
    if new.shape != like.shape:
        raise ValueError(
            f"Cannot assign a value of shape {new.shape} to {target}, which has shape "
            f"{like.shape}. Reshape the value, or make a new tensor."
        )
    if new.dtype.kind == "f" and like.dtype.kind != "f":
        raise TypeError(
            f"Assigning {new.dtype} to {target}, which is {like.dtype}, would cut off "
            "fractions. Make the tensor with dtype=float."
        )
    return new.astype(like.dtype, copy=False)
