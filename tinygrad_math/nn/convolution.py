"""Convolutions, as functions and as layers.

One op, `windows`, lists the elements under each position of a kernel, and a convolution is their
matrix product with the kernels. Its gradient, `overlap_add`, adds them back where they came from.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.internal import Shape, Tensor, TensorLike, as_float, as_tensor
from ..autodiff.ops.convolutions import Sliding, convolve, convolve_transposed
from ..autodiff.ops.shapes import operands
from ..autodiff.ops.windows import spans
from .arguments import count, flag
from .layer import Layer, drawn
from .padding import padded
from .spatial import as_batch, check_fits, each_axis, lengths, like_input, sliding

Size: TypeAlias = int | Sequence[int]


def _sliding(
    who: str, rank: int, size: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Sliding:
    named = isinstance(padding, str)
    how = sliding(who, rank, size, stride, 0 if named else padding, dilation)
    if named and padding not in ("same", "valid"):
        raise ValueError(f"{who}: padding must be 'same', 'valid' or numbers, not {padding!r}.")
    if named and padding == "same":
        if max(how.stride) > 1:
            raise ValueError(f"{who}: padding='same' needs stride=1. Give the padding in numbers.")
        widths = tuple(((n - 1) // 2, n // 2) for n in spans(how.size, how.dilation))
        how = how._replace(padding=widths)
    return how._replace(groups=count(f"{who}: groups", groups))


def _operands(who: str, rank: int, groups: int, *given: TensorLike | None) -> list[Tensor]:
    """The input, the weight and any bias, in one float dtype."""
    tensors = operands(*(x for x in given if x is not None))
    shape = tensors[1].shape
    if len(shape) != rank + 2 or 0 in shape or shape[0] % count(f"{who}: groups", groups):
        raise ValueError(
            f"{who} takes a weight with {rank + 2} axes, none empty, and the first a multiple of "
            f"groups={groups}, but it has shape {shape}. Reshape it."
        )
    dtype = np.result_type(*(x.dtype for x in tensors))
    return [as_float(x.astype(dtype, copy=False)) for x in tensors]


def _biased(who: str, y: Tensor, bias: Sequence[Tensor]) -> Tensor:
    if bias and bias[0].shape != y.shape[1:2]:
        raise ValueError(
            f"{who} takes a bias of shape {y.shape[1:2]}, one for each output channel, but it has "
            f"shape {bias[0].shape}."
        )
    return y + bias[0].reshape((-1, *[1] * (y.ndim - 2))) if bias else y


def _convolved(who: str, how: Sliding, mode: str, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    rank = len(how.size)
    batch = as_batch(who, rank, x, w.shape[1] * how.groups)
    check_fits(who, x, how)
    if mode != "zeros":
        batch, how = padded(who, batch, how.padding, mode), how._replace(padding=((0, 0),) * rank)
    return like_input(_biased(who, convolve(batch, w, how=how), bias), x)


def _output_lengths(how: Sliding, x: Tensor) -> Shape:
    covered = how.covered(x.shape[-len(how.size) :])
    return tuple(n - sum(pair) for n, pair in zip(covered, how.padding, strict=True))


def _with_output_padding(who: str, how: Sliding, output_padding: Any) -> Sliding:
    extra = lengths(f"{who}: output_padding", output_padding, len(how.size), 0)
    if any(n >= max(s, d) for n, s, d in zip(extra, how.stride, how.dilation, strict=True)):
        raise ValueError(
            f"{who}: output_padding must be smaller than the stride {how.stride} or the dilation "
            f"{how.dilation}, not {extra}."
        )
    return how.extended([-n for n in extra])


def _transposed(who: str, how: Sliding, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    batch = as_batch(who, len(how.size), x, w.shape[0])
    if min(_output_lengths(how, x)) < 1:
        raise ValueError(
            f"{who}: the padding leaves the size {_output_lengths(how, x)} of an input of shape "
            f"{x.shape}, and an output needs 1 or more. Use less padding or a larger input."
        )
    return like_input(_biased(who, convolve_transposed(batch, w, how=how), bias), x)


def conv1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Kernels of shape (out, in / groups, k) slid along (N, in, L), without flipping them."""
    x, w, *b = _operands("conv1d", 1, groups, input, weight, bias)
    how = _sliding("conv1d", 1, w.shape[2:], stride, padding, dilation, groups)
    return _convolved("conv1d", how, "zeros", x, w, *b)


def conv2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Kernels of shape (out, in / groups, h, w) slid over (N, in, H, W), without flipping them."""
    x, w, *b = _operands("conv2d", 2, groups, input, weight, bias)
    how = _sliding("conv2d", 2, w.shape[2:], stride, padding, dilation, groups)
    return _convolved("conv2d", how, "zeros", x, w, *b)


def conv_transpose2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """The transpose of `conv2d`: each pixel adds kernels of shape (in, out / groups, h, w)."""
    who = "conv_transpose2d"
    x, w, *b = _operands(who, 2, groups, input, weight, bias)
    how = sliding(who, 2, w.shape[2:], stride, padding, dilation)._replace(groups=int(groups))
    return _transposed(who, _with_output_padding(who, how, output_padding), x, w, *b)


class _Kernels(Layer):
    """A `weight` and a `bias`, both at first uniform within ±1 / √(size of weight[0])."""

    _modes: tuple[str, ...] = ("zeros", "reflect", "replicate", "circular")
    in_channels: int
    out_channels: int
    kernel_size: Shape
    stride: Shape
    padding: Shape | str
    dilation: Shape
    groups: int
    padding_mode: str

    def _set_up(self, n_in: int, n_out: int, how: Sliding, padding: Any, mode: str) -> None:
        who = type(self).__name__
        n_in, n_out = count(f"{who}: in_channels", n_in), count(f"{who}: out_channels", n_out)
        if n_in % how.groups or n_out % how.groups:
            raise ValueError(
                f"{who}: groups={how.groups} must divide both in_channels={n_in} and "
                f"out_channels={n_out}."
            )
        if mode not in self._modes:
            raise ValueError(f"{who}: padding_mode must be one of {self._modes}, not {mode!r}.")
        padding = padding if isinstance(padding, str) else tuple(n for n, _ in how.padding)
        self._keep(in_channels=n_in, out_channels=n_out, kernel_size=how.size, stride=how.stride)
        self._keep(padding=padding, dilation=how.dilation, groups=how.groups, padding_mode=mode)

    def _draw(self, rows: int, columns: int, bias: bool) -> None:
        shape = (rows, columns // self.groups, *self.kernel_size)
        bound = math.prod(shape[1:]) ** -0.5
        self.weight = drawn(*shape, bound=bound)
        self.bias = drawn(self.out_channels, bound=bound) if flag("bias", bias) else None

    def _how(self) -> Sliding:
        size = self.weight.shape[2:]
        settings = self.stride, self.padding, self.dilation, self.groups
        return _sliding(type(self).__name__, len(size), size, *settings)

    def _tensors(self, input: TensorLike) -> list[Tensor]:
        x = as_tensor(input).astype(self.weight.dtype, copy=False)
        return [x, self.weight] if self.bias is None else [x, self.weight, self.bias]

    def _settings(self) -> dict[str, Any]:
        """As the constructor keeps them, even after `conv.stride = 1`."""
        settings = super()._settings() | {"bias": self.bias is not None}
        for name in {"stride", "padding", "dilation", "output_padding"} & settings.keys():
            if not isinstance(settings[name], str):
                settings[name] = each_axis(name, settings[name], len(self.kernel_size))
        return settings


class _Conv(_Kernels):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        who = type(self).__name__
        how = _sliding(who, self._rank, kernel_size, stride, padding, dilation, groups)
        self._set_up(in_channels, out_channels, how, padding, padding_mode)
        self._draw(self.out_channels, self.in_channels, bias)

    def forward(self, input: TensorLike) -> Tensor:
        """From `in_channels` to `out_channels`, for a batch or for one sample."""
        tensors = self._tensors(input)
        return _convolved(type(self).__name__, self._how(), self.padding_mode, *tensors)


class Conv1d(_Conv):
    """Learned kernels slid along (N, C, L). `weight` has the shape (out, in / groups, k).

    `padding` may also be "same" or "valid". One sample may come without N.
    """

    _rank = 1


class Conv2d(_Conv):
    """Learned kernels slid over (N, C, H, W). `weight` has the shape (out, in / groups, h, w).

    `padding` may also be "same" or "valid". One sample may come without N.
    """

    _rank = 2


class ConvTranspose2d(_Kernels):
    """The transpose of `Conv2d`, which enlarges. `weight` is (in, out / groups, h, w).

    A call may give `output_size=`, to pick among the sizes that the stride allows.
    """

    _modes = ("zeros",)
    output_padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
    ) -> None:
        who = type(self).__name__
        padding = lengths(f"{who}: padding", padding, 2, 0)
        how = _sliding(who, 2, kernel_size, stride, padding, dilation, groups)
        _with_output_padding(who, how, output_padding)
        self._set_up(in_channels, out_channels, how, padding, padding_mode)
        self._keep(output_padding=lengths("output_padding", output_padding, 2, 0))
        self._draw(self.in_channels, self.out_channels, bias)

    def forward(self, input: TensorLike, output_size: Sequence[int] | None = None) -> Tensor:
        """Like `output_padding`, an `output_size` picks among the sizes that the stride allows."""
        who, how, extra = type(self).__name__, self._how(), self.output_padding
        x, *parameters = self._tensors(input)
        if output_size is not None:
            least = _output_lengths(how, as_batch(who, 2, x))
            wanted = output_size[-2:] if np.size(output_size) == x.ndim else output_size
            extra = tuple(np.subtract(lengths(f"{who}: output_size", wanted, 2), least).tolist())
            if not all(0 <= n < step for n, step in zip(extra, how.stride, strict=True)):
                most = tuple(n + step - 1 for n, step in zip(least, how.stride, strict=True))
                raise ValueError(
                    f"{who}: for an input of shape {x.shape}, output_size must be from {least} to "
                    f"{most}, not {output_size}."
                )
        return _transposed(who, _with_output_padding(who, how, extra), x, *parameters)
