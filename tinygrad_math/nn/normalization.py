"""Layers that bring features to mean 0 and variance 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..autodiff import Tensor
from ..autodiff.internal import Shape, TensorLike, array_of, as_float, as_tensor
from .arguments import as_input, check_finite, count, flag, number
from .frames import columns_of
from .layer import Layer, zeros
from .module import Module, Parameter
from .norms import (
    as_shape,
    batch_norm,
    channels_last_hint,
    check_ending,
    group_norm,
    layer_norm,
    rms_norm,
)

_REMEDY = " Give one sample as x[None], or build the layer to match."


def _affine(shape: Shape, weight: bool, bias: bool) -> tuple[Parameter | None, Parameter | None]:
    """A weight of ones and a bias of zeros, where they are wanted."""
    return (
        Parameter(zeros(*shape) + 1) if weight else None,
        Parameter(zeros(*shape)) if weight and bias else None,
    )


class LayerNorm(Layer):
    """(x − mean) / √(variance + eps) · weight + bias, over the last axes of each sample."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = as_shape(normalized_shape), number("eps", eps, 0)
        self.weight, self.bias = _affine(self.normalized_shape, elementwise_affine, bias)

    def forward(self, x: TensorLike) -> Tensor:
        """Each sample normalised by its own mean and variance."""
        check_ending("LayerNorm", x := as_float(x), self.normalized_shape)
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

    def _settings(self) -> dict[str, Any]:
        return {
            "normalized_shape": list(self.normalized_shape),
            "eps": self.eps,
            "elementwise_affine": self.weight is not None,
            "bias": self.bias is not None,
        }


class RMSNorm(Layer):
    """x / √(mean(x²) + eps) · weight, over the last axes. eps is by default the machine's."""

    normalized_shape: Shape
    eps: float | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        self._keep(
            normalized_shape=as_shape(normalized_shape),
            eps=None if eps is None else number("eps", eps, 0),
            elementwise_affine=flag("elementwise_affine", elementwise_affine),
        )
        self.weight, _ = _affine(self.normalized_shape, elementwise_affine, False)

    def forward(self, x: TensorLike) -> Tensor:
        """Each sample divided by its own root mean square."""
        check_ending("RMSNorm", x := as_float(x), self.normalized_shape)
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Layer):
    """(x − mean) / √(variance + eps) · weight + bias, over each group of a sample's channels."""

    num_groups: int
    num_channels: int
    eps: float

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self._keep(
            num_groups=count("num_groups", num_groups),
            num_channels=count("num_channels", num_channels),
            eps=number("eps", eps, 0),
            affine=flag("affine", affine),
        )
        if num_channels % num_groups:
            raise ValueError(
                f"GroupNorm cannot make {num_groups} equal groups of {num_channels} channels. Give "
                "num_groups first, and choose one that divides num_channels."
            )
        self.weight, self.bias = _affine((self.num_channels,), affine, flag("bias", bias))

    def forward(self, input: TensorLike) -> Tensor:
        """For the shape (batch, channels, ...)."""
        x, channels = as_float(input), self.num_channels
        if x.shape[1:2] != (channels,):
            raise ValueError(
                f"GroupNorm takes the shape (batch, {channels}, ...), not {x.shape}."
                f"{channels_last_hint(x, channels) or _REMEDY}"
            )
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"bias": self.bias is not None}


class BatchNorm(Layer):
    """What BatchNorm1d and BatchNorm2d share, which is all but the shapes that they take."""

    track_running_stats = True

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features = n = count("num_features", num_features)
        self.eps = number("eps", eps, 0)
        self.momentum = None if momentum is None else number("momentum", momentum, 0, 1)
        self.track_running_stats = tracks = flag("track_running_stats", track_running_stats)
        self.weight, self.bias = _affine((n,), affine, flag("bias", bias))
        self.running_mean = Tensor(zeros(n)) if tracks else None
        self.running_var = Tensor(zeros(n) + 1) if tracks else None
        self.num_batches_tracked = Tensor(0, dtype=np.int64) if tracks else None

    def _channels(self) -> int:
        """Old pickles have no `num_features`."""
        return self.num_features if self.running_mean is None else self.running_mean.size

    def _normalised(self, x: Tensor, layouts: dict[int, str]) -> Tensor:
        """`layouts` has the names of the axes after the channels, for each ndim that is taken."""
        channels, mean, variance = self._channels(), self.running_mean, self.running_var
        if x.ndim not in layouts or x.shape[1] != channels:
            wanted = " or ".join(f"(batch, {channels}{rest})" for rest in layouts.values())
            hint = channels_last_hint(x, channels) if x.ndim in layouts else ""
            raise ValueError(
                f"{type(self).__name__} takes the shape {wanted}, not {x.shape}.{hint or _REMEDY}"
            )
        if mean is not None and not self.training:
            return batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        if not self.track_running_stats or (seen := self.num_batches_tracked) is None:
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        share = 1 / (seen + 1) if self.momentum is None else self.momentum
        y = batch_norm(x, mean, variance, self.weight, self.bias, True, share, self.eps)
        seen.data = seen + 1
        return y

    def _settings(self) -> dict[str, Any]:
        settings = {
            "num_features": self._channels(),
            "eps": self.eps,
            "momentum": self.momentum,
            "affine": self.weight is not None,
        }
        if self.running_mean is None:
            settings["track_running_stats"] = False
        if self.weight is not None and self.bias is None:
            settings["bias"] = False
        return settings


class BatchNorm1d(BatchNorm):
    """(x − mean) / √(variance + eps) · weight + bias, for each feature of (batch, features).

    Training uses the batch's statistics, and moves the running ones towards them by the share
    `momentum`, or with None keeps their plain average. Evaluation uses the running ones, if they
    are tracked. (batch, features, length) is accepted too.
    """

    def forward(self, x: TensorLike) -> Tensor:
        """The normalised batch. In training, the running statistics learn from it."""
        return self._normalised(as_tensor(x), {2: "", 3: ", length"})


class BatchNorm2d(BatchNorm):
    """As BatchNorm1d, for each channel of (batch, channels, height, width)."""

    def forward(self, input: TensorLike) -> Tensor:
        """The normalised batch. In training, the running statistics learn from it."""
        return self._normalised(as_tensor(input), {4: ", height, width"})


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
