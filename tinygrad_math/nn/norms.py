"""Normalisations, as functions. Each computes in the dtype of its weight, if it has one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..autodiff import no_grad, norm, sqrt, square
from ..autodiff.internal import Array, Block, Shape, Tensor, TensorLike, as_float
from ..autodiff.ops.elementwise import piecewise
from ..autodiff.ops.reductions import kept_shape
from ..autodiff.ops.shapes import shaped
from .arguments import count, flag, number

Values = TypeVar("Values", Tensor, Array)

# The formulas. In each, `affine` is (), (weight,) or (weight, bias).


def _moments(x: Tensor, axis: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and the variance, in float32 or wider."""
    x = widened(x)
    mean = x.mean(axis=axis, keepdims=True)
    deviations = x - mean
    return mean, deviations, square(deviations).mean(axis=axis, keepdims=True)


def _scaled(y: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _along_channels(vector: Tensor, x: Tensor) -> Tensor:
    return shaped(vector, (vector.size, *[1] * (x.ndim - 2)))  # type: ignore[no-any-return]


def _by_sample(x: Tensor, *affine: Tensor, ndim: int, eps: float) -> Tensor:
    _, deviations, variance = _moments(x, tuple(range(-ndim, 0)))
    return _scaled((deviations / sqrt(variance + eps)).astype(x.dtype, copy=False), *affine)


def _by_channel(deviations: Tensor, variance: Tensor, *affine: Tensor, eps: float) -> Tensor:
    spread = sqrt(variance + eps)
    y = deviations * ((_along_channels(affine[0], deviations) if affine else 1) / spread)
    return y + _along_channels(affine[1], y) if affine[1:] else y


def _by_statistics(x: Tensor, mean: Tensor, var: Tensor, *affine: Tensor, eps: float) -> Tensor:
    return _by_channel(x - _along_channels(mean, x), _along_channels(var, x), *affine, eps=eps)


LAYER_NORM = Block("layer_norm", _by_sample)
INSTANCE_NORM = Block("instance_norm", partial(_by_sample, ndim=1))
BATCH_NORM = Block("batch_norm", _by_statistics)

# Their arguments


def as_shape(normalized_shape: int | Sequence[int]) -> Shape:
    lengths = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    return tuple(count("normalized_shape", n) for n in lengths)


def check_ending(who: str, x: Tensor, shape: Shape) -> None:
    if x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{who} takes inputs whose shape ends in {shape}, not {x.shape}. Give it the width of "
            "the layer before it."
        )


def channels_last_hint(x: Tensor, channels: int) -> str:
    """A sentence for an error, if x has that many channels along its last axis and not axis 1."""
    if x.ndim < 3 or x.shape[-1] != channels or x.shape[1] == channels:
        return ""
    order = (0, x.ndim - 1, *range(1, x.ndim - 1))
    return f" The channels seem to be last. Move them to axis 1 with x.transpose{order}."


def _channels(who: str, x: Tensor) -> int:
    if x.ndim < 2:
        raise ValueError(
            f"{who} takes the shape (batch, channels, ...), not {x.shape}. Give one sample as "
            "x[None]."
        )
    return x.shape[1]


def _fitted(who: str, x: Tensor, shape: Shape, **given: TensorLike | None) -> list[Tensor]:
    """x and those of the named tensors that are given, all in the dtype of the first of them."""
    if given.get("bias") is not None and given["weight"] is None:
        given["weight"] = np.ones(shape, x.dtype)
    tensors = {name: as_float(value) for name, value in given.items() if value is not None}
    for name, tensor in tensors.items():
        if tensor.shape != shape:
            hint = "" if shape == x.shape[-len(shape) :] else channels_last_hint(x, tensor.size)
            raise ValueError(
                f"{who} takes a {name} of shape {shape} for an input of shape {x.shape}, not "
                f"{tensor.shape}.{hint}"
            )
    dtype = next(iter(tensors.values()), x).dtype
    return [tensor.astype(dtype, copy=False) for tensor in (x, *tensors.values())]


def widened(x: Values) -> Values:
    """x, in float32 if it is in float16, where squares overflow from 256 and sums at 65,504.

    A list that `jit` passes as a tensor gets a firm dtype here too, as it does eagerly.
    """
    return x.astype(np.float32 if x.dtype.char == "e" else x.dtype, copy=False)


# The functions


def layer_norm(
    input: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x − mean) / √(variance + eps) · weight + bias, over the last axes of each sample."""
    x, shape = as_float(input), as_shape(normalized_shape)
    check_ending("layer_norm", x, shape)
    tensors = _fitted("layer_norm", x, shape, weight=weight, bias=bias)
    y: Tensor = LAYER_NORM(*tensors, ndim=len(shape), eps=number("eps", eps, 0))
    return y


def rms_norm(
    input: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """x / √(mean(x²) + eps) · weight, over the last axes. eps is by default the machine's."""
    x, shape = as_float(input), as_shape(normalized_shape)
    check_ending("rms_norm", x, shape)
    x, *affine = _fitted("rms_norm", x, shape, weight=weight)
    wide = widened(x)
    eps = float(np.finfo(wide.dtype).eps) if eps is None else number("eps", eps, 0)
    power = square(wide).mean(axis=tuple(range(-len(shape), 0)), keepdims=True)
    return _scaled((wide / sqrt(power + eps)).astype(x.dtype, copy=False), *affine)


def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x − mean) / √(variance + eps) · weight + bias, over each group of a sample's channels."""
    x, groups = as_float(input), count("num_groups", num_groups)
    channels = _channels("group_norm", x)
    x, *affine = _fitted("group_norm", x, (channels,), weight=weight, bias=bias)
    if channels % groups:
        raise ValueError(
            f"group_norm cannot make {groups} equal groups of the {channels} channels along axis 1 "
            f"of the shape {x.shape}. Choose a num_groups that divides them."
        )
    grouped = x.reshape((len(x), groups, math.prod(x.shape[1:]) // groups))
    y = INSTANCE_NORM(grouped, eps=number("eps", eps, 0))
    return _scaled(y.reshape(x.shape), *(_along_channels(vector, x) for vector in affine))


def batch_norm(
    input: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(x − mean) / √(variance + eps) · weight + bias, for each channel along axis 1.

    Training uses the batch's statistics, and moves the running ones, if given, towards them by the
    share `momentum`. Evaluation uses the running ones.
    """
    x, eps, training = as_float(input), number("eps", eps, 0), flag("training", training)
    running = [statistic for statistic in (running_mean, running_var) if statistic is not None]
    if len(running) == 1 or not (running or training):
        raise ValueError(
            "batch_norm takes both running_mean and running_var, or neither with training=True, "
            "which uses the batch's own statistics."
        )
    given = {"running_mean": running_mean, "running_var": running_var}
    shape = (_channels("batch_norm", x),)
    x, *vectors = _fitted("batch_norm", x, shape, **given, weight=weight, bias=bias)
    if not training:
        y: Tensor = BATCH_NORM(x, *vectors, eps=eps)
        return y
    n = len(x) * math.prod(x.shape[2:])
    if n < 2:
        remedy = ", and call model.eval() or model.predict(x) to evaluate" if running else ""
        raise ValueError(
            f"Batch normalisation cannot take a variance over a batch of shape {x.shape}. Give it "
            f"two samples or more{remedy}."
        )
    mean, deviations, variance = _moments(x, (0, *range(2, x.ndim)))
    if running:
        with no_grad():
            _move(running, [mean.ravel(), variance.ravel() * (n / (n - 1))], momentum)
    y = _by_channel(deviations, variance, *vectors[len(running) :], eps=eps)
    return y.astype(x.dtype, copy=False)


def _move(running: list[TensorLike], seen: list[Tensor], momentum: float | Tensor) -> None:
    share = momentum if isinstance(momentum, Tensor) else number("momentum", momentum, 0, 1)
    tensors = [x for x in running if isinstance(x, Tensor) and x.dtype.kind == "f"]
    if len(tensors) < len(running):
        raise TypeError(
            "In training, batch_norm updates running_mean and running_var, so they must be tensors "
            "of floats. Make each once, with tm.Tensor(...), and keep it."
        )
    for old, new in zip(tensors, seen, strict=True):
        old.data = (1 - share) * old + share * new


def normalize(
    input: TensorLike, p: float = 2.0, dim: int | Sequence[int] | None = 1, eps: float = 1e-12
) -> Tensor:
    """x / max(‖x‖ₚ, eps), with the norm taken along `dim`, or over several axes as one vector."""
    x, eps = as_float(input), number("eps", eps, 0)
    axes = normalize_axis_tuple(range(x.ndim) if dim is None else dim, x.ndim, "normalize's dim")
    others, kept = [i for i in range(x.ndim) if i not in axes], kept_shape(x.shape, axes)
    size = math.prod(x.shape[i] for i in axes)
    vectors = widened(x).transpose([*others, *axes]).reshape((math.prod(kept), size))
    short = norm(vectors.detach(), p, axis=1, keepdims=True) < eps
    length = norm(piecewise(short, 1, vectors), p, axis=1, keepdims=True)  # ‖x‖ has a kink at 0
    return (x / piecewise(short, eps, length).reshape(kept)).astype(x.dtype, copy=False)
