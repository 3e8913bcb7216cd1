"""Making tensors as PyTorch does, in float32 unless told, and its names for what we have.

Each name is `tm.name` too. `import *` leaves them out, so that NumPy's and Python's stay in place.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import random
from .autodiff import ops
from .autodiff.interface.hints import HINTS
from .autodiff.interface.keywords import check_device
from .autodiff.interface.torch_methods import mark_new, spread_out
from .autodiff.internal import Shape, Tensor, TensorLike, Weak, as_tensor, unwrapped

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "flatten",
    "full",
    "full_like",
    "numel",
    "ones",
    "ones_like",
    "permute",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "tensor",
    "unsqueeze",
    "zeros",
    "zeros_like",
]


class Options(TypedDict, total=False):
    dtype: DTypeLike | None
    device: Any
    requires_grad: bool


def _new(
    x: Tensor,
    default: DTypeLike,
    *,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
    **others: Any,
) -> Tensor:
    """x, which nothing else holds, with the options applied."""
    for key in others:
        hint = HINTS.get(("zeros()", key), "It takes dtype, device and requires_grad.")
        raise TypeError(f"A new tensor takes no {key}=. {hint}")
    check_device(device)
    x = mark_new(x.astype(default if dtype is None else dtype, copy=False))
    return x.requires_grad_() if requires_grad else x


def _shape(lengths: Sequence[Any], size: Any = None) -> Shape:
    try:
        shape = tuple(
            map(operator.index, spread_out(lengths if size is None else (*lengths, size)))
        )
    except (TypeError, ValueError):
        raise TypeError(
            f"A shape is whole numbers, in a tuple or not, but this is {lengths or size}. "
            "A dtype goes by keyword: tm.zeros(2, 3, dtype=tm.long)."
        ) from None
    if any(n < 0 for n in shape):
        raise ValueError(f"The lengths of a shape are 0 or more, but this is {shape}.")
    return shape


def _dtype(options: Options, default: DTypeLike = np.float32) -> np.dtype[Any]:
    dtype = options.get("dtype")
    return np.dtype(default if dtype is None else dtype)


def _holds_float64(data: Any) -> bool:
    """Whether an array or a NumPy number in the data has that dtype. Python's floats have none."""
    if type(data) in (float, int, bool) or isinstance(data, Weak):
        return isinstance(unwrapped(data), np.float64)
    if isinstance(data, list | tuple):
        return any(map(_holds_float64, data))
    return as_tensor(data).dtype == np.float64


def tensor(data: TensorLike, **options: Unpack[Options]) -> Tensor:
    """A copy of the data, with no graph. Python's floats become float32, but an array's stay."""
    x = Tensor(data)
    if x.dtype != np.float64 or options.get("dtype") is not None:
        return _new(x, x.dtype, **options)
    return _new(x, np.float64 if _holds_float64(data) else np.float32, **options)


def arange(start: Any, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """From `start` up to `end`, or from 0 up to the only bound. Whole numbers give int64."""
    bounds = (0, start, step) if end is None else (start, end, step)
    x = Tensor(np.arange(*(n.item() if isinstance(n, Tensor) else n for n in bounds)))
    return _new(x, np.float32 if x.dtype.kind == "f" else np.int64, **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Ones on the diagonal, in n rows and m columns, which are n by default."""
    return _new(Tensor(np.eye(n, m, dtype=bool)), np.float32, **options)


def full(size: Sequence[int], fill_value: TensorLike, **options: Unpack[Options]) -> Tensor:
    """One value throughout, in the dtype that `tensor` gives it."""
    value = tensor(fill_value, dtype=options.get("dtype"))
    return _new(ops.broadcast_to(value, _shape([size])), value.dtype, **options)


def zeros(*lengths: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Zeros, in a shape given as a tuple or as separate lengths."""
    return full(_shape(lengths, size), 0.0, **options)


def ones(*lengths: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Ones, in a shape given as a tuple or as separate lengths."""
    return full(_shape(lengths, size), 1.0, **options)


def empty(*lengths: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor for `nn.init` to fill. Until then it holds zeros."""
    return zeros(*lengths, size=size, **options)


def _number(value: float, options: Options) -> Tensor:
    if (dtype := _dtype(options)).kind != "f":
        raise TypeError(f"rand and randn draw floats, not {dtype}. For whole numbers, use randint.")
    return Tensor(value, dtype=dtype)


def rand(*lengths: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Even draws from [0, 1)."""
    return _new(random.uniform(0, _number(1, options), _shape(lengths, size)), "f", **options)


def randn(*lengths: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Gaussian draws with mean 0 and variance 1."""
    return _new(random.normal(0, _number(1, options), _shape(lengths, size)), "f", **options)


def randint(
    low: Any = None, high: Any = None, size: Any = None, **options: Unpack[Options]
) -> Tensor:
    """Even draws of whole numbers: `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        high, size = None, high
    if not np.ndim(size) or (low is None and high is None):
        raise TypeError("randint takes bounds and then a shape: tm.randint(0, 10, (2, 3)).")
    return _new(random.integers(0 if low is None else low, high, _shape([size])), "i8", **options)


def randperm(n: int, **options: Unpack[Options]) -> Tensor:
    """The numbers 0 to n − 1 in a random order."""
    return _new(random.permutation(operator.index(n)), np.int64, **options)


def _like(x: TensorLike, options: Options) -> Options:
    return {**options, "dtype": _dtype(options, as_tensor(x).dtype)}


def full_like(input: TensorLike, fill_value: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`full`, in the shape and dtype of a tensor."""
    return full(np.shape(input), fill_value, **_like(input, options))


def zeros_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`zeros`, in the shape and dtype of a tensor."""
    return full_like(input, 0, **options)


def ones_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`ones`, in the shape and dtype of a tensor."""
    return full_like(input, 1, **options)


def empty_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`empty`, in the shape and dtype of a tensor."""
    return full_like(input, 0, **options)


def rand_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`rand`, in the shape and dtype of a tensor."""
    return rand(np.shape(input), **_like(input, options))


def randn_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`randn`, in the shape and dtype of a tensor."""
    return randn(np.shape(input), **_like(input, options))


def flatten(input: TensorLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """With the axes from the one to the other merged."""
    return as_tensor(input).flatten(start_dim, end_dim)


def unsqueeze(input: TensorLike, dim: int) -> Tensor:
    """With a new axis of length 1."""
    return ops.expand_dims(input, dim)


def permute(input: TensorLike, dims: Sequence[int]) -> Tensor:
    """The axes in the order given."""
    return ops.transpose(input, dims)


def numel(input: TensorLike) -> int:
    """The number of elements."""
    return as_tensor(input).numel()
