"""Checks of the arguments and inputs of layers that act on signals and images.

Their `rank` is the number of axes after the channels, and `who` is the name that errors give.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..autodiff.internal import Shape, Tensor
from ..autodiff.ops.convolutions import Sliding
from ..autodiff.ops.windows import Widths, spans
from .arguments import count

_AXES = {1: "L", 2: "H, W"}


def each_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    """A setting for each axis, from one for all or a sequence of them."""
    values = tuple(value) if np.iterable(value) and not isinstance(value, str) else (value,)
    if len(values) not in (1, rank):
        raise ValueError(f"{name} takes one number, or one for each of {rank} axes, not {value!r}.")
    return values * (rank // len(values))


def lengths(name: str, value: Any, rank: int, least: int = 1) -> Shape:
    """A whole number for each axis."""
    return tuple(count(name, n, least) for n in each_axis(name, value, rank))


def plain(value: Any) -> Any:
    """A checked setting as a layer keeps it: in Python's numbers, and a sequence as a tuple."""
    value = np.asarray(value).tolist()
    return tuple(value) if isinstance(value, list) else value


def sliding(who: str, rank: int, size: Any, stride: Any, padding: Any, dilation: Any) -> Sliding:
    """The arguments that convolutions and pooling share."""
    widths: Widths = tuple((n, n) for n in lengths(f"{who}: padding", padding, rank, 0))
    return Sliding(
        lengths(f"{who}: kernel_size", size, rank),
        lengths(f"{who}: stride", stride, rank),
        widths,
        lengths(f"{who}: dilation", dilation, rank),
    )


def as_batch(who: str, rank: int, x: Tensor, channels: int | None = None) -> Tensor:
    """x with a batch axis, if it is a batch or one sample, with the channels before the rest."""
    axes, shape = _AXES[rank], x.shape
    if x.ndim - rank in (1, 2) and channels in (None, shape[-1 - rank]) and all(shape[-rank:]):
        return x if x.ndim == rank + 2 else x[None]
    if x.ndim - rank in (1, 2) and not all(shape[-rank:]):
        remedy = "An axis after the channels is empty."
    elif x.ndim - rank in (1, 2) and shape[-1] == channels:
        remedy = f"Its channels seem to come last. {_moving(rank)}"
    elif x.ndim - rank in (0, 1) and channels in (1, None):
        remedy = "If it has no axis for its one channel, add it: "
        remedy += "x[None]." if x.ndim == rank and rank > 1 else f"x[..., None{', :' * rank}]."
    else:
        remedy = "Reshape it, or build the layer to match."
    wanted = f"{channels or 'C'}, {axes}"
    raise ValueError(
        f"{who} takes the shape (N, {wanted}) or ({wanted})"
        f"{f', with {channels} channel(s)' if channels else ''}, but the input has shape {shape}. "
        f"{remedy}"
    )


def _moving(rank: int) -> str:
    return f"Move them with tm.moveaxis(x, -1, {-1 - rank})."


def like_input(y: Tensor, x: Tensor) -> Tensor:
    """The batch y, or its one sample if x had no batch axis."""
    return y if y.ndim == x.ndim else y[0]


def check_fits(who: str, x: Tensor, how: Sliding) -> None:
    """Refuse an input that has no room for one window."""
    rank = len(how.size)
    if min(how.slack(x.shape[-rank:])) < 0:
        padded = tuple(n + sum(pair) for n, pair in zip(x.shape[-rank:], how.padding, strict=True))
        last = x.shape[-1] in (1, 3) and x.shape[-rank - 1] > 4 and x.shape[-2] > 4 and rank > 1
        raise ValueError(
            f"{who} needs ({_AXES[rank]}) of at least {spans(how.size, how.dilation)} for one "
            f"window, but the input of shape {x.shape} has {padded} with its padding. "
            + (
                f"Its channels seem to come last. {_moving(rank)}"
                if last
                else "Use a larger input, more padding or a smaller kernel."
            )
        )


def refuse(who: str, name: str, given: Any, remedy: str) -> None:
    """Refuse an option of PyTorch's that is not supported, if it is switched on."""
    if given:
        raise NotImplementedError(f"{who} does not support {name}={given!r}. {remedy}")
