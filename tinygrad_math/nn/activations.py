"""Activation functions, each written as its formula."""

from __future__ import annotations

import math
from typing import Any

from ..autodiff.internal import Tensor, TensorLike, as_float, as_tensor
from ..autodiff.ops import elementwise as e
from .arguments import flag, number

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _refuse_in_place(name: str, inplace: bool) -> None:
    if inplace is not False and flag("inplace", inplace):
        raise ValueError(
            f"{name} cannot change its input in place. Leave out inplace=True and keep the "
            f"result, as in x = F.{name}(x)."
        )


def check_options(approximate: str = "none", beta: Any = 1, **_: Any) -> None:
    """Refuse a value that `gelu` or `softplus` has no meaning for."""
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r:.60}.")
    if not (isinstance(beta, Tensor) or number("beta", beta)):
        raise ValueError("softplus divides by beta, so that cannot be 0.")


def identity(z: TensorLike) -> Tensor:
    """z."""
    return as_tensor(z)


def step(z: TensorLike) -> Tensor:
    """1 if z ≥ 0, else 0. The gradient is 0."""
    return e.step(z)


def bipolar_step(z: TensorLike) -> Tensor:
    """1 if z ≥ 0, else −1. The gradient is 0."""
    return 2 * e.step(z) - 1


def relu(z: TensorLike, inplace: bool = False) -> Tensor:
    """max(0, z), with slope 0 at 0."""
    _refuse_in_place("relu", inplace)
    return e.relu(z)


def leaky_relu(
    z: TensorLike,
    slope: TensorLike = 0.01,
    inplace: bool = False,
    *,
    negative_slope: TensorLike | None = None,
) -> Tensor:
    """z if z > 0, else slope · z. `negative_slope` is another name for the slope."""
    _refuse_in_place("leaky_relu", inplace)
    if negative_slope is not None:
        if not (isinstance(slope, float) and slope == 0.01):
            raise TypeError("leaky_relu: slope and negative_slope are one option. Give only one.")
        slope = negative_slope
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


def softplus(z: TensorLike, beta: float = 1.0, threshold: float | None = None) -> Tensor:
    """ln(1 + eᵝᶻ) / β, or z itself where βz is above a `threshold`. It needs none to be stable."""
    if threshold is None and isinstance(beta, float) and beta == 1:
        return e.softplus(z)
    check_options(beta=beta)
    x = as_float(z)
    smooth = e.softplus(beta * x) / beta
    return smooth if threshold is None else e.piecewise(beta * x > threshold, x, smooth)


def softsign(z: TensorLike) -> Tensor:
    """z / (1 + |z|)."""
    x = as_float(z)
    return x / (1 + abs(x))


def elu(z: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """z if z > 0, else α(eᶻ − 1)."""
    _refuse_in_place("elu", inplace)
    z = as_float(z)
    positive = z > 0
    return e.piecewise(
        positive, z, alpha * e.expm1(e.piecewise(positive, 0, z))
    )  # eᶻ must not overflow


def selu(z: TensorLike, inplace: bool = False) -> Tensor:
    """1.0507 · elu(z, α = 1.6733), which keeps mean 0 and variance 1 from layer to layer."""
    _refuse_in_place("selu", inplace)
    return _SELU_SCALE * elu(z, _SELU_ALPHA)


def gelu(z: TensorLike, approximate: str = "none") -> Tensor:
    """z (1 + erf(z / √2)) / 2. approximate="tanh" puts tanh(√(2/π) (z + 0.044715 z³)) for erf."""
    x = as_float(z)
    if approximate == "none":
        return x * (0.5 * (1 + e.erf(x * math.sqrt(0.5))))
    check_options(approximate)
    return x * (0.5 * (1 + e.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * e.square(x)))))


def silu(z: TensorLike, inplace: bool = False) -> Tensor:
    """z σ(z)."""
    _refuse_in_place("silu", inplace)
    x = as_float(z)
    return x * e.sigmoid(x)


def mish(z: TensorLike, inplace: bool = False) -> Tensor:
    """z tanh(softplus(z))."""
    _refuse_in_place("mish", inplace)
    x = as_float(z)
    return x * e.tanh(e.softplus(x))
