"""Activation functions, each written as its formula."""

from __future__ import annotations

import math

from ..autodiff.internal import Tensor, TensorLike, as_float, as_tensor
from ..autodiff.ops import elementwise as e

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def identity(z: TensorLike) -> Tensor:
    """z."""
    return as_tensor(z)


def step(z: TensorLike) -> Tensor:
    """1 if z ≥ 0, else 0. The gradient is 0."""
    return e.step(z)


def bipolar_step(z: TensorLike) -> Tensor:
    """1 if z ≥ 0, else −1. The gradient is 0."""
    return 2 * e.step(z) - 1


def relu(z: TensorLike) -> Tensor:
    """max(0, z), with slope 0 at 0."""
    return e.relu(z)


def leaky_relu(z: TensorLike, slope: TensorLike = 0.01) -> Tensor:
    """z if z > 0, else slope · z."""
    z = as_float(z)
    return e.piecewise(z > 0, z, slope * z)


def bounded_relu(z: TensorLike, bound: float = 6) -> Tensor:
    """min(max(0, z), bound), with slope 0 at both kinks."""
    z = as_float(z)
    return e.piecewise(z >= bound, bound, e.relu(z))


def bounded_leaky_relu(z: TensorLike, bound: float = 6, slope: float = 0.01) -> Tensor:
    """z on [0, bound], and continued with the leak's slope on both sides. It is not bounded."""
    z = as_float(z)
    return e.piecewise(z > bound, bound + slope * (z - bound), e.piecewise(z < 0, slope * z, z))


def sigmoid(z: TensorLike) -> Tensor:
    """1 / (1 + e⁻ᶻ)."""
    return e.sigmoid(z)


def tanh(z: TensorLike) -> Tensor:
    """(eᶻ − e⁻ᶻ) / (eᶻ + e⁻ᶻ)."""
    return e.tanh(z)


def softplus(z: TensorLike) -> Tensor:
    """ln(1 + eᶻ)."""
    return e.softplus(z)


def softsign(z: TensorLike) -> Tensor:
    """z / (1 + |z|)."""
    x = as_float(z)
    return x / (1 + abs(x))


def elu(z: TensorLike, alpha: float = 1.0) -> Tensor:
    """z if z > 0, else α(eᶻ − 1)."""
    z = as_float(z)
    positive = z > 0
    return e.piecewise(
        positive, z, alpha * e.expm1(e.piecewise(positive, 0, z))
    )  # eᶻ must not overflow


def selu(z: TensorLike) -> Tensor:
    """1.0507 · elu(z, α = 1.6733), which keeps mean 0 and variance 1 from layer to layer."""
    return _SELU_SCALE * elu(z, _SELU_ALPHA)


def gelu(z: TensorLike) -> Tensor:
    """z (1 + erf(z / √2)) / 2."""
    x = as_float(z)
    return x * (0.5 * (1 + e.erf(x * math.sqrt(0.5))))


def silu(z: TensorLike) -> Tensor:
    """z σ(z)."""
    x = as_float(z)
    return x * e.sigmoid(x)


def mish(z: TensorLike) -> Tensor:
    """z tanh(softplus(z))."""
    x = as_float(z)
    return x * e.tanh(e.softplus(x))
