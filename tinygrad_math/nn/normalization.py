"""Layers that bring features to mean 0 and variance 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..autodiff import Tensor, no_grad, sqrt, square
from ..autodiff.internal import Shape, TensorLike, array_of, as_float, as_tensor
from ..autodiff.ops.shapes import shaped
from .arguments import as_input, check_finite, count, number
from .frames import columns_of
from .layer import Layer, zeros
from .module import Module, Parameter


def _moments(x: Tensor, axis: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and the variance."""
    mean = x.mean(axis=axis, keepdims=True)
    deviations = x - mean
    return mean, deviations, square(deviations).mean(axis=axis, keepdims=True)


class LayerNorm(Layer):
    """(x − mean) / √(variance + eps) · weight + bias, over the last axes of each sample."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        lengths = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self.normalized_shape = shape = tuple(count("normalized_shape", n) for n in lengths)
        self.eps = number("eps", eps, 0)
        self.weight = Parameter(zeros(*shape) + 1) if elementwise_affine else None
        self.bias = Parameter(zeros(*shape)) if elementwise_affine and bias else None

    def forward(self, x: TensorLike) -> Tensor:
        """Each sample normalised by its own mean and variance."""
        x = as_float(x)
        x = x if self.weight is None else x.astype(self.weight.dtype, copy=False)
        n = len(self.normalized_shape)
        if x.shape[-n:] != self.normalized_shape:
            raise ValueError(
                f"LayerNorm takes inputs whose shape ends in {self.normalized_shape}, not "
                f"{x.shape}. Build it with the width of the layer before it."
            )
        _, deviations, variance = _moments(x, tuple(range(-n, 0)))
        y = deviations / sqrt(variance + self.eps)
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias

    def _settings(self) -> dict[str, Any]:
        return {
            "normalized_shape": list(self.normalized_shape),
            "eps": self.eps,
            "elementwise_affine": self.weight is not None,
            "bias": self.bias is not None,
        }


class BatchNorm1d(Layer):
    """(x − mean) / √(variance + eps) · weight + bias, for each feature of (batch, features).

    Training uses the batch's statistics, and moves the running ones towards them by the share
    `momentum`. Evaluation uses the running ones. (batch, features, length) is accepted too.
    """

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        n = count("num_features", num_features)
        self.eps, self.momentum = number("eps", eps, 0), number("momentum", momentum, 0, 1)
        self.weight = Parameter(zeros(n) + 1) if affine else None
        self.bias = Parameter(zeros(n)) if affine else None
        self.running_mean, self.running_var = Tensor(zeros(n)), Tensor(zeros(n) + 1)
        self.num_batches_tracked = Tensor(0, dtype=np.int64)

    def forward(self, x: TensorLike) -> Tensor:
        """The normalised batch. In training, the running statistics learn from it."""
        x = as_tensor(x).astype(self.running_mean.dtype, copy=False)
        features = self.running_mean.size
        if x.ndim not in (2, 3) or x.shape[1] != features:
            raise ValueError(
                f"BatchNorm1d takes the shape (batch, {features}) or (batch, {features}, length), "
                f"not {x.shape}. Give one sample as x.reshape(1, -1)."
            )
        shape = (features, 1)[: x.ndim - 1]
        if self.training:
            deviations, variance = self._observe(x)
        else:
            deviations = x - shaped(self.running_mean, shape)
            variance = shaped(self.running_var, shape)
        spread = sqrt(variance + self.eps)
        y = deviations * ((1 if self.weight is None else shaped(self.weight, shape)) / spread)
        return as_tensor(y if self.bias is None else y + shaped(self.bias, shape))

    def _observe(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's deviations and variance, after the running statistics have learned them."""
        n, share = x.size // x.shape[1], self.momentum
        if n < 2:
            raise ValueError(
                f"BatchNorm1d cannot take a variance over a batch of shape {x.shape}. Train on two "
                "samples or more, and call model.eval() or model.predict(x) to evaluate."
            )
        mean, deviations, variance = _moments(x, (0, 2)[: x.ndim - 1])
        with no_grad():
            unbiased = variance.ravel() * (n / (n - 1))
            self.running_mean.data = (1 - share) * self.running_mean + share * mean.ravel()
            self.running_var.data = (1 - share) * self.running_var + share * unbiased
            self.num_batches_tracked.data = self.num_batches_tracked + 1
        return deviations, variance

    def _settings(self) -> dict[str, Any]:
        return {
            "num_features": self.running_mean.size,
            "eps": self.eps,
            "momentum": self.momentum,
            "affine": self.weight is not None,
        }


class Standardize(Module):
    """(x − mean) / std, with fixed statistics for each feature. Make one with `Standardize.fit(x)`.

    The mean is kept and subtracted in float64, so that a feature far from 0, such as a timestamp,
    keeps its digits.
    """

    def __init__(self, mean: TensorLike, std: TensorLike) -> None:
        self.mean, self.std = Tensor(mean, dtype=np.float64), Tensor(std, dtype=np.float32)
        if self.mean.ndim != 1 or self.std.shape != self.mean.shape:
            raise ValueError(
                f"Standardize takes a mean and a std for each feature, not the shapes "
                f"{self.mean.shape} and {self.std.shape}. Standardize.fit(x) finds them."
            )
        means, spreads = array_of(self.mean), array_of(self.std)
        if not (np.isfinite([means, spreads]).all() and (spreads > 0).all()):
            raise ValueError("Each mean must be finite, and each std a positive float32.")

    @classmethod
    def fit(cls, x: TensorLike) -> Self:
        """A new layer with the statistics of the columns of `x`. A constant column gets std 1."""
        data = as_tensor(x).numpy().astype(np.float64, copy=False)
        if data.ndim < 2 or not data.size:
            raise ValueError(
                f"Standardize.fit takes a row per sample and a column per feature, not the shape "
                f"{data.shape}. Give a single feature as x.reshape(-1, 1)."
            )
        data = data.reshape(-1, data.shape[-1])
        check_finite("Standardize.fit: x", data)
        offsets = data - data[0]
        mean, std = data[0] + offsets.mean(axis=0), offsets.std(axis=0)
        constant = std <= 2 * np.spacing(abs(mean))  # only rounding varies
        layer = cls(mean, np.where(constant, 1, std))
        layer._columns = columns_of(x)
        return layer

    def _never_cast(self) -> list[Tensor]:
        return [self.mean]

    def forward(self, x: TensorLike) -> Tensor:
        """The standardised features, in the dtype of `std`."""
        return (as_input(self, x, self.mean) - self.mean).astype(self.std.dtype) / self.std

    def _settings(self) -> dict[str, Any]:
        return {"num_features": self.mean.size}
