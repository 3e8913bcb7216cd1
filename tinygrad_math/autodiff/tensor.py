"""Tensor: a value, and a node of the directed graph that computed it.

This is the first of the three core files. op.py makes nodes, and backward.py walks them.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import ops
from .interface.arrays import Array, to_array
from .interface.conversions import conformed
from .interface.lookalikes import refuse_array_habit, warn_if_alike
from .interface.methods import Methods
from .interface.updates import is_update
from .mode import MODE, Scope

if TYPE_CHECKING:
    from .op import Op

TensorLike: TypeAlias = Any
"""A tensor, or a number, list, array or data frame."""

tick = itertools.count().__next__
"""The next stamp. A tensor is stamped when it is made or assigned to, so sorting by stamp puts
each node after its inputs, and an input with a later stamp has changed since it was used."""

LOST = None
"""In `_needs_grad`, marks a result of `jit`, and all that is made from it. It depends on tensors
that need a gradient but has no graph back to them, so `backward` raises instead of giving 0."""

NO_ARGS: Mapping[str, Any] = {}


class Tensor(Methods):
    """An n-dimensional array that remembers how it was computed.

    `op`, `inputs` and `args` are the graph: the primitive that made this tensor, its operands in
    order, and its static keyword arguments. A leaf has `op` None. No two tensors share memory.

    It copies the number, list, array or data frame that it is given. A result keeps its inputs only
    if one of them needs a gradient. A graph of any depth is freed with its output, and can be
    deep-copied, or pickled if its ops are built in or made of importable functions.

    `float(t)` warns where it drops a gradient, as `copy.copy` and `copy.deepcopy` do inside a
    transform. `t.copy()` keeps the gradient, and `item`, `numpy` and `detach` drop it on purpose.
    """

    # The base, in interface/, adds what any array has: shape, item, exp, sum, reshape and so on.
    # Skip `observers` and `inference` at first. Those lines report to whatever is watching, such as
    # the tape that records a program, and most of the time nothing is.

    __slots__ = (
        *("op", "inputs", "args", "name", "_value", "_grad", "_needs_grad", "_stamp"),
        *("_scope", "_line", "__weakref__"),
    )

    op: Op | None
    inputs: tuple[Tensor, ...]
    args: Mapping[str, Any]
    name: str | None
    _value: Any  # an array, or a NumPy scalar, whose arithmetic is ten times as fast
    _grad: Any  # None, a Tensor, or an array from `backward`, which `grad` copies when first read
    _needs_grad: bool | None  # or LOST
    _stamp: int
    _scope: Scope | None  # the module call that made an inner node, for pictures
    _line: str  # the user's line that made it, set by `detect_anomaly`

    def __init__(
        self,
        data: TensorLike,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        if type(data) is int:
            warn_if_alike("Tensor", data, requires_grad)
        source = data if isinstance(data, Tensor) else None
        if source is not None and not requires_grad:
            source._warn_if_gradient_is_dropped("Tensor(t)", "Use t itself, or t.detach().")
        elif source is not None:
            source._warn_if_transform_is_cut("making a new leaf, such as Parameter(w),")
        value = to_array(data if source is None else source._value, dtype)
        if requires_grad and dtype is None and value.dtype.kind != "f":
            value = value.astype(np.float64)
        wrap(value if value.ndim else value[()], self)  # this sets the fields
        self.name = name
        for observer in MODE.get().observers:
            observer.created(self, source)
        if requires_grad:
            self.requires_grad = True

    # Each operator applies an op, and so makes a node.

    def __add__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.add(self, other)

    def __sub__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.subtract(self, other)

    def __mul__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.multiply(self, other)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.divide(self, other)

    def __pow__(self, other: TensorLike) -> Tensor:
        return ops.elementwise.power(self, other)

    def __matmul__(self, other: TensorLike) -> Tensor:
        return ops.products.matmul(self, other)

    def __neg__(self) -> Tensor:
        return ops.elementwise.negative(self)

    def backward(self, grad: TensorLike | None = None) -> None:
        """Add ∂self/∂leaf to each leaf's `.grad`, and leave on each inner node its own gradient.

        A non-scalar needs `grad`, the gradient of some scalar with respect to it.

        It may be called again on the same graph. A gradient has its tensor's shape and dtype.
        """
        if inference := MODE.get().inference:
            inference.before_backward(self)
        backward(self, grad)

    def detach(self) -> Tensor:
        """A snapshot of the value, with no graph."""
        return ops.elementwise.detach(self)

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor build a graph. It can be set on a leaf."""
        return bool(self._needs_grad)

    @requires_grad.setter
    def requires_grad(self, on: bool) -> None:
        if self.op is not None and not on:
            raise RuntimeError("Only a leaf can stop requiring a gradient. Use t.detach().")
        if on and self.dtype.kind != "f":
            raise TypeError(
                f"A tensor of {self.dtype} cannot have a gradient. Make it a float one, as "
                "Tensor(data, requires_grad=True) does when no dtype is given."
            )
        for observer in MODE.get().observers:
            observer.setting_requires_grad(self)
        if self.op is None:
            if on and not self._needs_grad:
                if inference := MODE.get().inference:
                    inference.wake()
                self._stamp = tick()  # older graphs lack paths to it, so they must be refused
            self._needs_grad = bool(on)

    @property
    def grad(self) -> Tensor | None:
        """The gradient left by `backward`: accumulated on a leaf, the latest on an inner node."""
        if isinstance(self._grad, np.ndarray | np.generic):
            self._grad = wrap(np.array(self._grad, order="C"))
        for observer in MODE.get().observers:
            observer.reading_grad(self)
        return self._grad  # type: ignore[no-any-return]

    @grad.setter
    def grad(self, value: TensorLike | None) -> None:
        value = None if value is None else conformed(value, self, ".grad")
        for observer in MODE.get().observers:
            observer.setting_grad(self)
        self._grad = value

    @property
    def data(self) -> Array:
        """The array itself. Assigning to it updates a leaf."""
        if MODE.get().tapes and is_update(sys._getframe(1)):
            return self.detach()  # type: ignore[return-value]
        refuse_array_habit()
        array = self._value = np.asarray(self._read(".data"))
        return array

    @data.setter
    def data(self, value: TensorLike) -> None:
        if self.op is not None:
            raise RuntimeError(
                f"Only a leaf can be assigned to, and this tensor is the result of {self.op.name}. "
                "Assign to the leaf it came from, or to t.detach()."
            )
        if inference := MODE.get().inference:
            inference.before_assigning(self, value)
        if value is not self._value:  # else `t.data -= step` has just written into it
            value = conformed(value, self, ".data")
            for observer in MODE.get().observers:
                observer.assigning(self, value)
            if MODE.get().tapes and self.ndim and is_update(sys._getframe(1)):
                self._value[...] = value._value
            else:
                self._value = value._value
        self._stamp = tick()


def wrap(value: Any, blank: Tensor | None = None) -> Tensor:
    """A leaf that takes over the array `value`, uncopied and unchecked: a new one, or `blank`."""
    x = object.__new__(Tensor) if blank is None else blank
    x._value = value
    x.op = x.name = x._grad = None
    x.inputs = ()
    x.args = NO_ARGS
    x._needs_grad = False
    x._stamp = tick()
    return x


def as_tensor(data: TensorLike) -> Tensor:
    """`data` itself if it is a tensor, else a tensor that copies it."""
    return data if isinstance(data, Tensor) else Tensor(data)


from .backward import backward  # noqa: E402 (it is built on Tensor, so it comes last)
