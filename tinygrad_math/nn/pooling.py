"""Pooling: the largest element or the mean of each window, as functions and as layers.

One sample may come without N. A NaN in a window is its maximum. Padding counts in a mean, unless
`count_include_pad=False`. Adaptive bins overlap where they do not divide the length evenly.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.internal import Array, Block, Shape, Tensor, TensorLike, as_float
from ..autodiff.ops.convolutions import Sliding
from ..autodiff.ops.elementwise import piecewise
from ..autodiff.ops.sorting import along
from ..autodiff.ops.windows import tap_axes, window_max, windows, zero_padded
from .arguments import count, flag
from .convolution import Size
from .layer import Layer
from .padding import bordered
from .spatial import as_batch, check_fits, each_axis, like_input, plain, refuse, sliding

OutputSize: TypeAlias = int | Sequence[int | None]


def _maxima(x: Tensor, how: Sliding) -> Tensor:
    x = bordered.formula(x, how.padding, "constant", -math.inf)
    return window_max(windows(x, **how.geometry()), rank=len(how.size))


def _means(x: Tensor, how: Sliding) -> Tensor:
    taps = windows(zero_padded(x, how.padding), **how.geometry())
    return taps.mean(tap_axes(taps, len(how.size)))


def _bin_means(x: Tensor, size: Shape) -> Tensor:
    """Of n elements, bin i of m has those from ⌊i n / m⌋ up to ⌈(i + 1) n / m⌉."""
    if max(size) == 1:
        return x.mean(range(2, x.ndim), keepdims=True)
    for axis, m in enumerate(size, 2):
        n, after = x.shape[axis], [1] * (x.ndim - axis - 1)
        starts, ends = np.arange(m) * n // m, -(np.arange(1, m + 1) * n // -m)
        places = starts + np.arange((ends - starts).max())[:, None]
        inside = (places < ends).reshape(*places.shape, *after)
        bins = piecewise(inside, along(x, axis, np.minimum(places, n - 1)), 0)
        x = bins.sum(axis) / inside.sum(0).astype(x.dtype)
    return x


maxima, means = Block("max_pool", _maxima), Block("avg_pool", _means)
bin_means = Block("adaptive_avg_pool", _bin_means)


def _sliding(who: str, rank: int, size: Any, stride: Any, padding: Any, dilation: Any) -> Sliding:
    how = sliding(who, rank, size, size if stride is None else stride, padding, dilation)
    if any(2 * n > k for (n, _), k in zip(how.padding, how.size, strict=True)):
        raise ValueError(
            f"{who}: padding can be half of kernel_size={size} at most, not {padding}."
        )
    return how


def _fitted(who: str, x: Tensor, how: Sliding, ceil_mode: bool) -> Sliding:
    """`ceil_mode` adds room for a last partial window, unless that starts past the input."""
    if flag("ceil_mode", ceil_mode):
        lengths = x.shape[-len(how.size) :]
        axes = zip(lengths, how.slack(lengths), how.stride, how.padding, strict=True)
        how = how.extended(
            [
                -slack % step if -step < slack and slack + -slack % step < before + n else 0
                for n, slack, step, (before, _) in axes
            ]
        )
    check_fits(who, x, how)
    return how


def _max_pooled(who: str, input: TensorLike, how: Sliding, ceil_mode: bool) -> Tensor:
    batch = as_batch(who, len(how.size), x := as_float(input))
    return like_input(maxima(batch, how=_fitted(who, x, how, ceil_mode)), x)


def _terms(lengths: Shape, counts: Shape, how: Sliding, with_padding: bool) -> Array:
    """How many elements of the input each window holds, or of the padded input."""
    sizes = []
    for n, m, k, step, (pad, _) in zip(
        lengths, counts, how.size, how.stride, how.padding, strict=True
    ):
        starts, border = np.arange(m) * step - pad, pad * with_padding
        sizes.append(np.minimum(starts + k, n + border) - np.maximum(starts, -border))
    return functools.reduce(np.multiply.outer, sizes)


def _avg_pooled(
    who: str,
    input: TensorLike,
    how: Sliding,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None = None,
) -> Tensor:
    batch = as_batch(who, len(how.size), x := as_float(input))
    y = means(batch, how=_fitted(who, x, how, ceil_mode))
    terms = _terms(batch.shape[2:], y.shape[2:], how, flag("count_include_pad", count_include_pad))
    scale = math.prod(how.size) / np.asarray(_divisor(who, divisor) or terms)
    return like_input(y if (scale == 1).all() else y * scale.astype(y.dtype), x)


def _divisor(who: str, divisor: int | None) -> int | None:
    return None if divisor is None else count(f"{who}: divisor_override", divisor)


def _bins(who: str, rank: int, output_size: OutputSize) -> list[int | None]:
    name = f"{who}: output_size"
    return [None if m is None else count(name, m) for m in each_axis(name, output_size, rank)]


def _adaptively_pooled(who: str, rank: int, input: TensorLike, output_size: OutputSize) -> Tensor:
    batch = as_batch(who, rank, x := as_float(input))
    pairs = [
        (n, m or n) for n, m in zip(batch.shape[2:], _bins(who, rank, output_size), strict=True)
    ]
    if all(m == 1 for _, m in pairs) or any(n % m for n, m in pairs):
        return like_input(bin_means(batch, size=tuple(m for _, m in pairs)), x)
    size = [n // m for n, m in pairs]
    return like_input(means(batch, how=sliding(who, rank, size, size, 0, 1)), x)


def _refuse_indices(who: str, return_indices: bool) -> None:
    refuse(who, "return_indices", return_indices, "To enlarge the result again, use Upsample.")


def max_pool1d(
    input: TensorLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window along (N, C, L). The first of equals gets the gradient."""
    _refuse_indices("max_pool1d", return_indices)
    how = _sliding("max_pool1d", 1, kernel_size, stride, padding, dilation)
    return _max_pooled("max_pool1d", input, how, ceil_mode)


def max_pool2d(
    input: TensorLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window of (N, C, H, W). The first of equals gets the gradient."""
    _refuse_indices("max_pool2d", return_indices)
    how = _sliding("max_pool2d", 2, kernel_size, stride, padding, dilation)
    return _max_pooled("max_pool2d", input, how, ceil_mode)


def avg_pool1d(
    input: TensorLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window along (N, C, L)."""
    how = _sliding("avg_pool1d", 1, kernel_size, stride, padding, 1)
    return _avg_pooled("avg_pool1d", input, how, ceil_mode, count_include_pad)


def avg_pool2d(
    input: TensorLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, H, W), or its sum over `divisor_override`."""
    how = _sliding("avg_pool2d", 2, kernel_size, stride, padding, 1)
    return _avg_pooled("avg_pool2d", input, how, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """The means of `output_size` bins along (N, C, L)."""
    return _adaptively_pooled("adaptive_avg_pool1d", 1, input, output_size)


def adaptive_avg_pool2d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """The means of a grid of bins over (N, C, H, W). A size of None leaves that axis as it is."""
    return _adaptively_pooled("adaptive_avg_pool2d", 2, input, output_size)


class _Pool(Layer):
    _rank: int
    kernel_size: Size
    stride: Size
    padding: Size
    dilation: Size = 1
    ceil_mode: bool

    def _set_up(
        self, kernel_size: Size, stride: Size | None, ceil_mode: bool, **more: Size
    ) -> None:
        sizes = {"kernel_size": kernel_size, "stride": kernel_size if stride is None else stride}
        vars(self).update(sizes | more)
        self._how()  # which checks them
        self._keep(**{name: plain(value) for name, value in (sizes | more).items()})
        self._keep(ceil_mode=flag("ceil_mode", ceil_mode))

    def _how(self) -> Sliding:
        settings = self.kernel_size, self.stride, self.padding, self.dilation
        return _sliding(type(self).__name__, self._rank, *settings)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        _refuse_indices(type(self).__name__, return_indices)
        self._set_up(kernel_size, stride, ceil_mode, padding=padding, dilation=dilation)

    def forward(self, input: TensorLike) -> Tensor:
        """The maxima, for a batch or for one sample."""
        return _max_pooled(type(self).__name__, input, self._how(), self.ceil_mode)


class MaxPool1d(_MaxPool):
    """The largest element of each window along (N, C, L). The stride is by default its size."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest element of each window of (N, C, H, W). The stride is by default its size."""

    _rank = 2


class _AvgPool(_Pool):
    count_include_pad: bool
    divisor_override: int | None = None

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self._set_up(kernel_size, stride, ceil_mode, padding=padding)
        self._keep(count_include_pad=flag("count_include_pad", count_include_pad))

    def forward(self, input: TensorLike) -> Tensor:
        """The means, for a batch or for one sample."""
        settings = self.ceil_mode, self.count_include_pad, self.divisor_override
        return _avg_pooled(type(self).__name__, input, self._how(), *settings)


class AvgPool1d(_AvgPool):
    """The mean of each window along (N, C, L). The stride is by default its size."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of (N, C, H, W), or its sum over `divisor_override`."""

    _rank = 2

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self._keep(divisor_override=_divisor(type(self).__name__, divisor_override))


class _AdaptiveAvgPool(Layer):
    _rank: int
    output_size: OutputSize

    def __init__(self, output_size: OutputSize) -> None:
        _bins(type(self).__name__, self._rank, output_size)
        self._keep(output_size=plain(output_size))

    def forward(self, input: TensorLike) -> Tensor:
        """The means, for a batch or for one sample."""
        return _adaptively_pooled(type(self).__name__, self._rank, input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` bins along (N, C, L), whatever L is."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of a grid of bins over (N, C, H, W). A size of None leaves that axis as it is."""

    _rank = 2
