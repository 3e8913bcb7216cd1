"""Numbers that a tape can follow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..mode import MODE
from ..tensor import Tensor, tick
from .dispatch import array_function
from .tree import is_data, leaves_of


class Weak(Tensor):
    """Stands for a Python number or list while a tape records, so that it can vary between replays.

    Like what it stands for, it never widens a float tensor, and arithmetic among numbers gives
    another number.
    """

    __slots__ = ()
    _weak = True

    def _read(self, how: str) -> Any:
        return super()._read(f"{how}, where the tensor stands for a number or a list,")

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
        if name in ("append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"):
            raise AttributeError(
                f"A list of numbers reaches a compiled function as a tensor, which has no {name}. "
                "Return the values, and change the list outside."
            )
        return getattr(self.tolist(), name)


def _weakened(result: Any, operands: Iterable[Any]) -> Any:
    firm = any(isinstance(x, Tensor | np.ndarray) and type(x) is not Weak for x in operands)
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


def _on_the_number(name: str) -> Callable[..., Any]:
    """What numbers can do and tensors cannot is done on the value, which the tape is told of."""

    def method(self: Weak, *others: Any) -> Any:
        return getattr(self.item(), name)(*[x.item() if type(x) is Weak else x for x in others])

    return method


_BINARY = ("add", "sub", "mul", "truediv", "pow", "matmul", "and", "or")
_OTHERS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem")
for _name in (*(side + x for side in ("", "r", "i") for x in _BINARY), *_OTHERS, "array_ufunc"):
    _method, _counts = getattr(Tensor, f"__{_name}__"), _name.endswith(("add", "sub", "neg"))
    setattr(Weak, f"__{_name}__", _staying_weak(_method, counts=_counts))
for _name in ("floordiv", "rfloordiv", "mod", "rmod", "divmod", "round", "trunc"):
    setattr(Weak, f"__{_name}__", _on_the_number(f"__{_name}__"))


def is_number(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def as_input(argument: Any) -> Tensor | None:
    """The tensor that stands for an argument of a recorded function, or None if it is static."""
    if isinstance(argument, Tensor):
        return argument
    if is_number(argument) or (isinstance(argument, list) and argument):
        return Weak(argument)
    static = isinstance(argument, np.generic | list | type) or not is_data(argument)
    return None if static else Tensor(argument)


def as_number(tensor: Tensor) -> Any:
    """A 0-d float tensor for use in formulas: a Python number, or under a tape its stand-in."""
    return Weak(tensor) if MODE.get().tapes else float(tensor._data)


def set_number(tensor: Tensor, number: Any) -> None:
    """`tensor.data = number` for what `as_number` gives, without the checks where it can be."""
    if isinstance(number, Tensor):
        tensor.data = number
    else:
        tensor._data, tensor._stamp = tensor.dtype.type(number), tick()
