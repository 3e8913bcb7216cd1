"""Numbers that a tape can follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .methods import OPERATORS
from .mode import MODE
from .tensor import Tensor


class Weak(Tensor):
    """Stands for a Python number or list while a tape records, so that it can vary between replays.

    Like what it stands for, it never widens a float tensor, and arithmetic among numbers gives
    another number.
    """

    __slots__ = ()
    _weak = True


def _staying_weak(method: Callable[..., Any]) -> Callable[..., Any]:
    def weak_method(*operands: Any, **options: Any) -> Any:
        result = method(*operands, **options)
        firm = any(isinstance(x, Tensor | np.ndarray) and type(x) is not Weak for x in operands)
        if type(result) is Tensor and not firm:
            result.__class__ = Weak
        return result

    return weak_method


def _on_the_number(name: str) -> Callable[..., Any]:
    """What numbers can do and tensors cannot is done on the value, which the tape is told of."""

    def method(self: Weak, *others: Any) -> Any:
        return getattr(self.item(), name)(*[x.item() if type(x) is Weak else x for x in others])

    return method


for _name, _method in OPERATORS.items():
    setattr(Weak, _name, _staying_weak(_method))
for _name in ("floordiv", "rfloordiv", "mod", "rmod", "divmod", "round", "trunc"):
    setattr(Weak, f"__{_name}__", _on_the_number(f"__{_name}__"))


def as_number(tensor: Tensor) -> Any:
    """A 0-d tensor for use in formulas: a Python number, or under a tape its stand-in."""
    return Weak(tensor) if MODE.get().tape else tensor._data.item()
