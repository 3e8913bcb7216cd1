"""Tensor: a value, and a node of the directed graph that computed it."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, Shape, to_array
from .mode import MODE, Scope, user_frame

if TYPE_CHECKING:
    from .op import Op

TensorLike: TypeAlias = Any
"""A tensor, or a number, list, array or data frame."""

Method: TypeAlias = "Callable[..., Tensor]"

tick = itertools.count().__next__
"""Stamps a tensor when it is made or assigned to. Stamps order the graph, and an input stamped
later than its consumer has changed since it was used."""

NO_ARGS: Mapping[str, Any] = {}


class Tensor:
    """An n-dimensional array that remembers how it was computed.

    `op`, `inputs` and `args` are the graph: the primitive that made this tensor, its operands in
    order, and its static keyword arguments. A leaf has `op` None. No two tensors share memory.
    """

    __slots__ = (
        "__weakref__",
        "_data",
        "_grad",
        "_line",
        "_needs_grad",
        "_scope",
        "_stamp",
        "args",
        "inputs",
        "name",
        "op",
    )

    op: Op | None
    inputs: tuple[Tensor, ...]
    args: Mapping[str, Any]
    name: str | None
    _data: Any  # an array, or a NumPy scalar, whose arithmetic is ten times as fast
    _grad: Any  # None, a Tensor, or a borrowed array that `grad` copies when it is first read
    _needs_grad: bool | None  # None: it depends on a parameter, but `jit` kept no graph
    _stamp: int
    _scope: Scope | None  # inner nodes only
    _line: str  # under `detect_anomaly` only
    _weak: ClassVar[bool] = False

    def __init__(
        self,
        data: TensorLike,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        source = data if isinstance(data, Tensor) else None
        if source is not None and not requires_grad:
            source._warn_if_gradient_is_dropped("Tensor(t)", "Use t itself, or t.detach().")
        value = to_array(data if source is None else source._data, dtype)
        if requires_grad and dtype is None and value.dtype.kind != "f":
            value = value.astype(np.float64)
        self._start(value if value.ndim else value[()])
        self.name = name
        if tape := MODE.get().tape:
            tape.created(self, source)
        if requires_grad:
            self.requires_grad = True

    def _start(self, value: Any) -> Self:
        """Become a plain leaf that owns `value`."""
        self._data = value
        self.op = self.name = self._grad = None
        self.inputs = ()
        self.args = NO_ARGS
        self._needs_grad = False
        self._stamp = tick()
        return self

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._data.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._data.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self._data.dtype  # type: ignore[no-any-return]

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor build a graph. It can be set on a leaf."""
        return bool(self._needs_grad)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if self.op is not None and not wanted:
            raise RuntimeError("Only a leaf can stop requiring a gradient. Use t.detach().")
        if tape := MODE.get().tape:
            tape.touching(self)
        if wanted and self.dtype.kind != "f":
            raise TypeError(
                f"A tensor of {self.dtype} cannot have a gradient. Make it a float one, as "
                "Tensor(data, requires_grad=True) does when no dtype is given."
            )
        if self.op is None:
            if wanted and not self._needs_grad:
                self._stamp = tick()  # earlier graphs kept only some of the paths from here
            self._needs_grad = bool(wanted)

    @property
    def grad(self) -> Tensor | None:
        """The gradient left by `backward`: accumulated on a leaf, the latest on an inner node."""
        if self._grad is not None and not isinstance(self._grad, Tensor):
            self._grad = wrap(np.array(self._grad, order="C"))
        if tape := MODE.get().tape:
            tape.touching_grad(self, read=True)
        return self._grad

    @grad.setter
    def grad(self, value: TensorLike | None) -> None:
        value = None if value is None else self._conform(value, ".grad")
        if tape := MODE.get().tape:
            tape.touching_grad(self, read=False)
        self._grad = value

    @property
    def data(self) -> Array:
        """The array itself. Assigning to it updates a leaf."""
        array = self._data = np.asarray(self._read(".data"))
        return array

    @data.setter
    def data(self, value: TensorLike) -> None:
        if self.op is not None:
            raise RuntimeError(
                f"Only a leaf can be assigned to, and this tensor is the result of {self.op.name}. "
                "Assign to the leaf it came from, or to t.detach()."
            )
        if value is not self._data:  # else `t.data -= step` has just written into it
            value = self._conform(value, ".data")
            if tape := MODE.get().tape:
                tape.assigning(self, value)
            self._data = value._data.copy() if tape else value._data
        self._stamp = tick()

    def _conform(self, value: TensorLike, target: str) -> Tensor:
        """A plain copy of `value` in this tensor's dtype, if it has this tensor's shape."""
        new = value.detach() if isinstance(value, Tensor) else Tensor(value)
        if new.shape != self.shape:
            raise ValueError(
                f"Cannot assign a value of shape {new.shape} to {target}, which has shape "
                f"{self.shape}. Reshape the value, or make a new tensor."
            )
        if new.dtype.kind == "f" != self.dtype.kind:
            raise TypeError(
                f"Assigning {new.dtype} to {target}, which is {self.dtype}, would cut off "
                "fractions. Make the tensor with dtype=float."
            )
        return new.astype(self.dtype, copy=False)

    def _read(self, how: str) -> Any:
        """The value, for Python's eyes. A tape cannot follow it from there."""
        if tape := MODE.get().tape:
            tape.escaped(how)
        return self._data

    def _warn_if_gradient_is_dropped(self, how: str, remedy: str) -> None:
        if self._needs_grad and MODE.get().grad:
            message = f"{how} drops the gradient of a tensor that requires one. {remedy}"
            warnings.warn(message, stacklevel=user_frame()[1])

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

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: TensorLike) -> bool:
        return bool((self == value).any())

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(
            "A tensor cannot be written into, since its graph would no longer describe it. "
            "Build a new one with tm.where(mask, new, old) or tm.stack(parts)."
        )

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if self.size == 1:
            return format(self.item(), spec)
        value = self._read("Printing a tensor")
        return np.array2string(value, separator=", ", formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        start = f"{type(self).__name__}("
        value = np.asarray(self._read("Printing a tensor"))
        parts = [np.array2string(value, 80, 4, None, ", ", start, threshold=24, edgeitems=2)]
        if self.size > 24 or not self.size:
            parts.append(f"shape={self.shape}")
        if self.dtype.name not in ("float64", "int64", "bool"):
            parts.append(f"dtype={self.dtype}")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        if self._needs_grad:
            parts.append(f"op={self.op.name}" if self.op else "requires_grad=True")
        return f"{start}{', '.join(parts)})"

    __hash__ = object.__hash__
    __pandas_priority__ = 5000  # above a data frame's, so that `frame * tensor` comes to us

    if TYPE_CHECKING:  # methods.py attaches these, since they are made of ops
        # fmt: off
        def __add__(self, other: TensorLike) -> Tensor: ...
        def __radd__(self, other: TensorLike) -> Tensor: ...
        def __sub__(self, other: TensorLike) -> Tensor: ...
        def __rsub__(self, other: TensorLike) -> Tensor: ...
        def __mul__(self, other: TensorLike) -> Tensor: ...
        def __rmul__(self, other: TensorLike) -> Tensor: ...
        def __truediv__(self, other: TensorLike) -> Tensor: ...
        def __rtruediv__(self, other: TensorLike) -> Tensor: ...
        def __pow__(self, other: TensorLike) -> Tensor: ...
        def __rpow__(self, other: TensorLike) -> Tensor: ...
        def __matmul__(self, other: TensorLike) -> Tensor: ...
        def __rmatmul__(self, other: TensorLike) -> Tensor: ...
        def __and__(self, other: TensorLike) -> Tensor: ...
        def __or__(self, other: TensorLike) -> Tensor: ...
        def __lt__(self, other: TensorLike) -> Tensor: ...
        def __le__(self, other: TensorLike) -> Tensor: ...
        def __gt__(self, other: TensorLike) -> Tensor: ...
        def __ge__(self, other: TensorLike) -> Tensor: ...
        def __eq__(self, other: TensorLike) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: TensorLike) -> Tensor: ...  # type: ignore[override]
        def __neg__(self) -> Tensor: ...
        def __abs__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def __getitem__(self, key: Any) -> Tensor: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array: ...
        def __getattr__(self, function: str) -> Method: ...
        def backward(self, grad: TensorLike | None = None) -> None: ...
        def detach(self) -> Tensor: ...
        def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor: ...
        @property
        def T(self) -> Tensor: ...
        # fmt: on


def wrap(value: Any) -> Tensor:
    """A plain leaf that takes over `value`, with no copy and no word to the tape."""
    return object.__new__(Tensor)._start(value)


def as_tensor(data: TensorLike) -> Tensor:
    """`data` itself if it is a tensor, else a tensor that copies it."""
    return data if isinstance(data, Tensor) else Tensor(data)


def as_float(data: TensorLike) -> Tensor:
    """`data` as a tensor, with integers and booleans turned into float64."""
    tensor = as_tensor(data)
    return tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64)
