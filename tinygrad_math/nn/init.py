"""Initial weights, drawn from the library's random stream.

`he`, `lecun` and `xavier` make float32 weights of a shape (out, in). The rest fill a tensor.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..autodiff import broadcast_to
from ..autodiff.interface.torch_methods import is_new
from ..autodiff.internal import Array, Shape, Tensor, TensorLike, as_tensor, uniform
from .arguments import count, number

__all__ = [
    "calculate_gain",
    "constant_",
    "he",
    "kaiming_normal_",
    "kaiming_uniform_",
    "lecun",
    "normal_",
    "ones_",
    "uniform_",
    "xavier",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Initialiser: TypeAlias = Callable[[Shape], TensorLike]
_Filled = TypeVar("_Filled", bound=Tensor | Array)


def _with_variance(shape: Shape, variance: Callable[[int, int], float]) -> Tensor:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise TypeError(
            f"An initialiser takes a shape (out, in), not {shape!r:.60}. To reset a layer, write "
            "layer.weight.data = nn.init.he(layer.weight.shape)."
        )
    n_out, n_in = count("n_out", shape[0]), count("n_in", shape[1])
    return (2 * uniform((n_out, n_in)) - 1) * math.sqrt(3 * variance(n_out, n_in))


def xavier(shape: Shape) -> Tensor:
    """Uniform, with variance 2 / (in + out): for tanh and sigmoid."""
    return _with_variance(shape, lambda n_out, n_in: 2 / (n_in + n_out))


def he(shape: Shape) -> Tensor:
    """Uniform, with variance 2 / in: for ReLU and its kin."""
    return _with_variance(shape, lambda n_out, n_in: 2 / n_in)


def lecun(shape: Shape) -> Tensor:
    """Uniform, with variance 1 / in: for SELU."""
    return _with_variance(shape, lambda n_out, n_in: 1 / n_in)


def suited_to(activation: str) -> Initialiser:
    """The initialiser that keeps signals at one scale through layers of the named activation."""
    rectifiers = "relu leaky_relu bounded_relu bounded_leaky_relu prelu elu gelu silu mish softplus"
    return he if activation in rectifiers.split() else lecun if activation == "selu" else xavier


# PyTorch's, which fill a tensor in place


def _target(tensor: Any) -> Any:
    """The tensor or array, unless it may be a copy of the one that is meant."""
    if isinstance(tensor, np.ndarray) or (isinstance(tensor, Tensor) and _is_own(tensor)):
        return tensor
    raise TypeError(
        "nn.init fills a parameter, a new tensor such as tm.empty(2, 3), or an array. A slice, a "
        "transpose or a detach() is a copy, and filling it would leave its source as it is. Pass "
        "p.data[index] for a part of p, and t.data for a tensor that is no copy."
    )


def _is_own(x: Tensor) -> bool:
    return x.op is None and (type(x) is not Tensor or x.requires_grad or is_new(x))


def _fill(tensor: _Filled, values: TensorLike) -> _Filled:
    target = _target(tensor)
    if isinstance(target, Tensor):
        target.data = broadcast_to(values, target.shape).astype(target.dtype, copy=False)
    else:
        target[...] = as_tensor(values).numpy()
    return tensor


def _unit(tensor: Any) -> Tensor:
    """A draw from [0, 1) for each element."""
    if _target(tensor).dtype.kind != "f":
        raise TypeError(f"nn.init draws floats, and this tensor is {tensor.dtype}. Use float32.")
    return uniform(tensor.shape, np.promote_types(tensor.dtype, np.float32))


def constant_(tensor: _Filled, val: float) -> _Filled:
    """Fill a parameter or an array with one value, and return it."""
    return _fill(tensor, val)


def zeros_(tensor: _Filled) -> _Filled:
    """Fill it with 0."""
    return _fill(tensor, 0)


def ones_(tensor: _Filled) -> _Filled:
    """Fill it with 1."""
    return _fill(tensor, 1)


def uniform_(tensor: _Filled, a: float = 0.0, b: float = 1.0) -> _Filled:
    """Fill it with even draws from a to b."""
    a = number("a", a)
    return _fill(tensor, a + (number("b", b, a) - a) * _unit(tensor))


def normal_(tensor: _Filled, mean: float = 0.0, std: float = 1.0) -> _Filled:
    """Fill it with Gaussian draws."""
    mean, std = number("mean", mean), number("std", std, 0)
    radius = (-2 * (1 - _unit(tensor)).log()).sqrt()  # Box and Muller's method
    return _fill(tensor, mean + std * radius * (2 * math.pi * _unit(tensor)).cos())


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that suits an activation. `param` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + number("The slope", 0.01 if param is None else param) ** 2))
    gains = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
    if nonlinearity not in gains and not re.fullmatch("conv(_transpose)?[123]d", nonlinearity):
        raise ValueError(f"{nonlinearity!r} has no gain. Choose from {[*gains, 'leaky_relu']}.")
    return gains.get(nonlinearity, 1.0)


def _fans(tensor: Any) -> dict[str, int]:
    """How many inputs reach an output, and the reverse, for weights of shape (out, in, *kernel)."""
    shape = _target(tensor).shape
    if len(shape) < 2 or 0 in shape:
        raise ValueError(
            f"Xavier's and Kaiming's weights have a shape (out, in, ...), not {shape}. For a bias, "
            "use zeros_."
        )
    return {"fan_in": math.prod(shape[1:]), "fan_out": shape[0] * math.prod(shape[2:])}


def _xavier_std(tensor: Any, gain: float) -> float:
    return number("gain", gain, 0) * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Any, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in (fans := _fans(tensor)):
        raise ValueError(f"mode is 'fan_in' or 'fan_out', not {mode!r}.")
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def xavier_uniform_(tensor: _Filled, gain: float = 1.0) -> _Filled:
    """Fill it evenly, with variance gain² · 2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: _Filled, gain: float = 1.0) -> _Filled:
    """Fill it with Gaussian draws of that variance."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: _Filled, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> _Filled:
    """Fill it evenly, with variance gain² / fan, where a is the slope of a leaky ReLU."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: _Filled, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> _Filled:
    """Fill it with Gaussian draws of that variance."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))
