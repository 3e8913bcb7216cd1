"""Numbers that a tape can follow."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import ops
from ..mode import MODE, PACKAGE
from ..tensor import Tensor, tick
from .dispatch import array_function
from .tree import leaves_of


def user_asks() -> bool:
    """Whether it is code outside this package that led to the caller of this function."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") == "abc":
        frame = frame.f_back
    return not frame.f_code.co_filename.startswith(PACKAGE)


class Weak(Tensor):
    """Stands for a Python number or list while a tape records, so that it can vary between replays.

    Like what it stands for, it never widens a float tensor, and arithmetic among numbers gives
    another number. To the user's `isinstance`, it is that number.
    """

    __slots__ = ()
    _weak = True

    def _read(self, how: str) -> Any:
        return super()._read(
            f"{how}, which stands for a {'list' if self.ndim else 'float'} argument,"
        )

    def _stands_for(self) -> Any:
        return self.args.get("type", lambda x: x)(self._value.tolist())  # as for np.float32

    def original(self, how: str) -> Any:
        """What it stands for. The tape is told that Python has seen it."""
        Tensor._read(self, how)
        return self._stands_for()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._stands_for() if user_asks() else self)

    def __hash__(self) -> int:
        if type(self) is Weak and not self.ndim and user_asks():
            return hash(self._read("Hashing").item())
        return id(self) >> 4

    def __str__(self) -> str:
        return str(self.tolist())

    def __repr__(self) -> str:
        return repr(self.tolist())

    def __format__(self, spec: str) -> str:
        return format(self.tolist(), spec)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = array_function(self, function, types, args, kwargs)
        number = function is not np.where and type(result) is Tensor and not result.ndim
        return _weakened(result, leaves_of((args, kwargs))) if number else result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list if self.ndim else float, name):
            raise AttributeError(f"A tensor has no attribute {name!r}.")
        return getattr(self.tolist(), name)


def unwrapped(value: Any) -> Any:
    """The number or list that a weak tensor stands for, unseen by the tape, or else `value`."""
    return value._stands_for() if isinstance(value, Weak) else value


def _weakened(result: Any, operands: Iterable[Any]) -> Any:
    firm = any(isinstance(x, Tensor | np.ndarray) and not isinstance(x, Weak) for x in operands)
    if type(result) is Tensor and not firm:
        result.__class__ = Weak
    return result


def _staying_weak(method: Callable[..., Any], *, counts: bool) -> Callable[..., Any]:
    """An operator that `counts` takes a truth value for an int, as Python's True + True does."""

    def weak_method(self: Weak, *others: Any, **options: Any) -> Any:
        if counts and self.dtype.kind == "b" and not self.ndim:
            self = _weakened(self.astype(int), ())
        return _weakened(method(self, *others, **options), others)

    return weak_method


def _refuse_zero() -> str:
    raise ZeroDivisionError("float division by zero")


def _dividing(method: Callable[..., Any], *, reflected: bool) -> Callable[..., Any]:
    """Python's floats raise where a tensor gives inf."""

    def divide(self: Weak, other: Any) -> Any:
        kinds = {type(unwrapped(x)) for x in (self, other)}
        if kinds <= {float, int, bool} and user_asks():
            divisor = self if reflected else other
            if isinstance(divisor, Weak) or not divisor:
                ops.effects.require(Tensor(divisor) != 0, _refuse_zero)
        return method(self, other)

    return divide


def _on_the_number(name: str) -> Callable[..., Any]:
    """What numbers can do and tensors cannot is done on the value, which the tape is told of."""

    def method(self: Weak, *others: Any) -> Any:
        return getattr(self.item(), name)(*[x.item() if type(x) is Weak else x for x in others])

    return method


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
_OTHERS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem")
for _name in (*(side + x for side in ("", "r", "i") for x in _BINARY), *_OTHERS, "array_ufunc"):
    _method, _counts = getattr(Tensor, f"__{_name}__"), _name.endswith(("add", "sub", "neg"))
    setattr(Weak, f"__{_name}__", _staying_weak(_method, counts=_counts))
for _side in ("", "r", "i"):
    for _name in (f"__{_side}{x}__" for x in ("truediv", "floordiv", "mod")):
        setattr(Weak, _name, _dividing(getattr(Weak, _name), reflected=_side == "r"))
for _name in ("divmod", "round", "trunc"):
    setattr(Weak, f"__{_name}__", _on_the_number(f"__{_name}__"))


def is_number(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def as_number(tensor: Tensor) -> Any:
    """A 0-d float tensor for use in formulas: a Python number, or under a tape its stand-in."""
    return Weak(tensor) if MODE.get().tapes else float(tensor._value)


def set_number(tensor: Tensor, number: Any) -> None:
    """`tensor.data = number` for what `as_number` gives, without the checks where it can be."""
    if isinstance(number, Tensor):
        tensor.data = number
    else:
        tensor._value, tensor._stamp = tensor.dtype.type(number), tick()
