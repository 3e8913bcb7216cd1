"""Initial weights of shape (out, in), drawn from the library's random stream."""

from __future__ import annotations

import math

from ..autodiff.arrays import Shape
from ..autodiff.effects import uniform
from ..autodiff.tensor import Tensor

__all__ = ["he", "lecun", "xavier"]


def _with_variance(shape: Shape, variance: float) -> Tensor:
    return (2 * uniform(shape) - 1) * math.sqrt(3 * variance)


def xavier(shape: Shape) -> Tensor:
    """Uniform, with variance 2 / (in + out): for tanh and sigmoid."""
    return _with_variance(shape, 2 / (shape[0] + shape[1]))


def he(shape: Shape) -> Tensor:
    """Uniform, with variance 2 / in: for ReLU and its kin."""
    return _with_variance(shape, 2 / shape[1])


def lecun(shape: Shape) -> Tensor:
    """Uniform, with variance 1 / in: for SELU."""
    return _with_variance(shape, 1 / shape[1])
