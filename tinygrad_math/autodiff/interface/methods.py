"""Tensor's methods. Each hands its tensor to an op, or to the function of the same name."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .. import ops, tensor
from ..mode import MODE, user_frame
from .keywords import Dim, given
from .reducing_methods import ReducingMethods

if TYPE_CHECKING:
    from ..ops.shapes import Axes
    from ..tensor import Tensor, TensorLike


def _is_unrelated(other: object) -> bool:
    """`t == None` and `t != "auto"` are answered by Python, as for any two unrelated objects."""
    return other is None or isinstance(other, str)


def _augmented(symbol: str, operator: str) -> Callable[[Any, Any], Tensor]:
    def method(self: Tensor, other: TensorLike) -> Tensor:
        """Updates a leaf that requires a gradient, under `no_grad`. Else it makes a new tensor."""
        function: Callable[..., Tensor] = getattr(tensor.Tensor, operator)  # never a subclass's
        if self.op is not None or not self.requires_grad:
            return function(self, other)
        if MODE.get().grad:
            raise RuntimeError(
                f"{symbol}= would overwrite a leaf that requires a gradient. To update it, do so "
                f"under `with tm.no_grad():`. For a new node, write t = t {symbol} value."
            )
        self.data = function(self, other)
        return self

    return method


class Methods(ReducingMethods):
    """A base of Tensor."""

    __slots__ = ()

    # Operators beyond those in tensor.py

    def __radd__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.add(other, self)

    def __rsub__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.subtract(other, self)

    def __rmul__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.multiply(other, self)

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.divide(other, self)

    def __rpow__(self, other: TensorLike) -> Tensor:
        return ops.power(other, self)

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return ops.matmul(other, self)

    def __and__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.bitwise_and(self, other)

    def __or__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.bitwise_or(self, other)

    __rand__, __ror__ = __and__, __or__

    def __lt__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.less(self, other)

    def __le__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.less_equal(self, other)

    def __gt__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.greater(self, other)

    def __ge__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.greater_equal(self, other)

    def __eq__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return NotImplemented if _is_unrelated(other) else ops.elementwise.equal(self, other)

    def __ne__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return NotImplemented if _is_unrelated(other) else ops.elementwise.not_equal(self, other)

    __hash__ = object.__hash__

    def __invert__(self) -> Tensor:
        return ops.elementwise.invert(self)

    def __getitem__(self: Any, key: Any) -> Tensor:
        return ops.indexing.getitem(self, key)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: TensorLike) -> bool:
        return bool((self == value).any())

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(
            "A tensor cannot be written into, since its graph would no longer describe it. "
            "Write t = t.at[index].set(v) or .add(v), or use tm.where or tm.stack."
        )

    __iadd__ = _augmented("+", "__add__")
    __isub__ = _augmented("-", "__sub__")
    __imul__ = _augmented("*", "__mul__")
    __itruediv__ = _augmented("/", "__truediv__")
    __ifloordiv__ = _augmented("//", "__floordiv__")
    __imod__ = _augmented("%", "__mod__")
    __ipow__ = _augmented("**", "__pow__")
    __imatmul__ = _augmented("@", "__matmul__")
    __iand__, __ior__ = __and__, __or__

    # Element by element

    def exp(self) -> Tensor:
        """eˣ."""
        return ops.exp(self)

    def expm1(self) -> Tensor:
        """eˣ − 1, accurate near 0."""
        return ops.expm1(self)

    def log(self) -> Tensor:
        """ln x."""
        return ops.log(self)

    def log1p(self) -> Tensor:
        """ln(1 + x), accurate near 0."""
        return ops.log1p(self)

    def sqrt(self) -> Tensor:
        """√x."""
        return ops.sqrt(self)

    def square(self) -> Tensor:
        """x²."""
        return ops.square(self)

    def abs(self) -> Tensor:
        """|x|, with slope 0 at 0."""
        return ops.abs(self)

    def sign(self) -> Tensor:
        """−1, 0 or 1, with slope 0."""
        return ops.sign(self)

    def sin(self) -> Tensor:
        """The sine."""
        return ops.sin(self)

    def cos(self) -> Tensor:
        """The cosine."""
        return ops.cos(self)

    def tan(self) -> Tensor:
        """The tangent."""
        return ops.tan(self)

    def arctan(self) -> Tensor:
        """The inverse tangent."""
        return ops.arctan(self)

    def sinh(self) -> Tensor:
        """The hyperbolic sine."""
        return ops.sinh(self)

    def cosh(self) -> Tensor:
        """The hyperbolic cosine."""
        return ops.cosh(self)

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""
        return ops.tanh(self)

    def arcsinh(self) -> Tensor:
        """The inverse hyperbolic sine."""
        return ops.arcsinh(self)

    def erf(self) -> Tensor:
        """The error function."""
        return ops.erf(self)

    def sigmoid(self) -> Tensor:
        """1 / (1 + e⁻ˣ)."""
        return ops.sigmoid(self)

    def relu(self) -> Tensor:
        """max(0, x), with slope 0 at 0."""
        return ops.relu(self)

    def copy(self) -> Tensor:
        """A new node with the same value, through which gradients flow."""
        return ops.elementwise.copy(self)

    __abs__, __pos__ = abs, copy

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        """In another dtype. With copy=False, a leaf that has the dtype is returned itself."""
        return ops.elementwise.astype(self, dtype, copy=copy)

    def maximum(self, other: TensorLike) -> Tensor:
        """The larger of the two. Ties share the gradient evenly."""
        return ops.maximum(self, other)

    def minimum(self, other: TensorLike) -> Tensor:
        """The smaller of the two. Ties share the gradient evenly."""
        return ops.minimum(self, other)

    def where(self, condition: TensorLike, other: TensorLike) -> Tensor:
        """This tensor where the condition holds, else `other`."""
        return ops.where(condition, self, other)

    def clip(
        self, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
    ) -> Tensor:
        """Held within the bounds, either of which may be None."""
        return ops.clip(self, a_min, a_max, min=min, max=max)

    # Products and shapes

    def matmul(self, other: TensorLike) -> Tensor:
        """The matrix product, as `@`."""
        return ops.matmul(self, other)

    def dot(self, b: TensorLike) -> Tensor:
        """The sum over this tensor's last axis and the last but one of `b`."""
        return ops.dot(self, b)

    def outer(self, b: TensorLike) -> Tensor:
        """The matrix xᵢ bⱼ of the flattened operands."""
        return ops.outer(self, b)

    def reshape(self, *lengths: Any, shape: Any = None) -> Tensor:
        """The same elements in another shape, given as a tuple or as separate lengths."""
        if shape is None:
            shape = lengths[0] if len(lengths) == 1 else lengths
        return ops.reshape(self, shape)

    def transpose(self, *axes: Any) -> Tensor:
        """The axes in the order given, or else reversed. Two of three or more are exchanged."""
        if len(axes) == 2 < self.ndim:
            return ops.swapaxes(self, *axes)
        if self.ndim == len(axes) == 2 and axes in ((0, 1), (-2, -1), (0, -1), (-2, 1)):
            warnings.warn(
                f"transpose{axes} lists the axes in their new order, as in NumPy, so it leaves a "
                f"matrix as it is. To exchange them, as PyTorch does, use swapaxes{axes} or t.T.",
                stacklevel=user_frame()[1],
            )
        as_one = len(axes) == 1 and not isinstance(axes[0], int)
        return ops.transpose(self, axes[0] if as_one else axes or None)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return ops.transpose(self)

    def ravel(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """With the axes from the one to the other merged, which by default is all of them."""
        shape = self.shape or (1,)
        first, last = (normalize_axis_index(i, len(shape)) for i in (start_dim, end_dim))
        if first > last:
            raise ValueError(f"flatten: start_dim={start_dim} comes after end_dim={end_dim}.")
        merged = math.prod(shape[first : last + 1])
        return ops.reshape(self, (*shape[:first], merged, *shape[last + 1 :]))

    flatten = ravel  # a checkpoint knows nn.Activation(Tensor.flatten) by the name ravel

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """With two axes exchanged."""
        return ops.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axes = None, **torch: Unpack[Dim]) -> Tensor:
        """Without the given axes of length 1, or without all of them."""
        return given(ops.squeeze, torch)(self, axis)

    def expand_dims(self, axis: int | Sequence[int]) -> Tensor:
        """With new axes of length 1."""
        return ops.expand_dims(self, axis)

    def broadcast_to(self, shape: int | Iterable[int]) -> Tensor:
        """Repeated along new axes and axes of length 1."""
        return ops.broadcast_to(self, shape)
