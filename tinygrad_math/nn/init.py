"""Initial weights of shape (out, in), in float32, drawn from the library's random stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from ..autodiff.internal import Shape, Tensor, TensorLike, uniform
from .arguments import count

__all__ = ["he", "lecun", "xavier"]

Initialiser: TypeAlias = Callable[[Shape], TensorLike]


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
