"""Turning what an op is given into tensors of the right dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..mode import MODE
from ..tensor import Tensor, TensorLike, as_tensor, wrap
from .size import Size

_NUMBERS = (float, int, Size)


def as_operands(operands: tuple[TensorLike, ...]) -> tuple[Tensor, ...]:
    """Tensors for all operands. A number or a list takes the float dtype of the others."""
    if len(operands) == 2:  # by far the commonest case: a float tensor and a Python number
        a, b = operands
        number, x = (a, b) if type(a) in _NUMBERS else (b, a)
        if type(number) in _NUMBERS and type(x) is Tensor and x._value.dtype.kind == "f":
            constant = _constant(number, x._value.dtype)
            return (x, constant) if x is a else (constant, x)
    if all(isinstance(x, Tensor) and not x._weak for x in operands):
        return operands
    firm = [None if _is_weak(x) else as_tensor(x) for x in operands]
    dtypes = [x.dtype for x in firm if x is not None]
    common = np.result_type(*dtypes) if dtypes else np.dtype(bool)
    return tuple(_adapt(x, common) if t is None else t for x, t in zip(operands, firm, strict=True))


def _constant(number: float, dtype: np.dtype[Any]) -> Tensor:
    tensor = wrap(dtype.type(number))
    for observer in MODE.get().observers:
        observer.created(tensor, None)
    return tensor


def _is_weak(x: TensorLike) -> bool:
    if isinstance(x, Tensor):
        return x._weak
    return isinstance(x, int | float | np.number | list | tuple | range)


def _adapt(x: TensorLike, common: np.dtype[Any]) -> Tensor:
    x = int(x) if type(x) is Size else x
    if common.kind == "f" and type(x) in _NUMBERS:
        return _constant(x, common)
    if common.kind in "iu" and type(x) is int and np.iinfo(common).min <= x <= np.iinfo(common).max:
        return _constant(x, common)
    tensor = Tensor(x)
    if common.kind == "f" and tensor.dtype.kind != "b":
        return tensor.astype(common, copy=False)
    return tensor


def as_float(data: TensorLike) -> Tensor:
    """`data` as a tensor, with integers and booleans turned into float64."""
    tensor = as_tensor(data)
    return tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64)
