"""Borders around signals and images."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

import numpy as np

from ..autodiff import broadcast_to, concatenate
from ..autodiff.internal import Block, Tensor, TensorLike, as_tensor
from ..autodiff.ops.sorting import along
from ..autodiff.ops.windows import Widths, cropped


def _border(x: Tensor, axis: int, width: int, is_end: bool, mode: str, value: float) -> Tensor:
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant":
        return broadcast_to(np.array(value, x.dtype), shape)
    if mode == "replicate":
        return broadcast_to(along(x, axis, slice(-1, None) if is_end else slice(1)), shape)
    if mode == "reflect":
        return along(x, axis, slice(-2, -2 - width, -1) if is_end else slice(width, 0, -1))
    return along(x, axis, slice(width) if is_end else slice(-width, None))


def _bordered(x: Tensor, widths: Widths, mode: str, value: float) -> Tensor:
    for axis, pair in enumerate(widths, x.ndim - len(widths)):
        before, after = (
            [_border(x, axis, width, is_end, mode, value)] if width > 0 else []
            for width, is_end in zip(pair, (False, True), strict=True)
        )
        x = concatenate([*before, x, *after], axis) if before or after else x
    return x


bordered = Block("pad", _bordered)
"""x with what the positive widths add."""


def padded(who: str, x: Tensor, widths: Widths, mode: str, value: float = 0) -> Tensor:
    """x with a border along its last axes, or cropped where a width is negative."""
    for axis, pair in enumerate(widths, x.ndim - len(widths)):
        n = x.shape[axis]
        left = n + sum(min(width, 0) for width in pair)
        most = {"reflect": n - 1, "circular": left, "replicate": math.inf if n else 0}
        if left < 0 or max(0, *pair) > max(most.get(mode, math.inf), 0):
            limit = f"only {n} can be removed" if left < 0 else f"at most {most[mode]} can be added"
            raise ValueError(
                f"{who} cannot pad axis {axis} of the shape {x.shape} by {pair}: in the mode "
                f"{mode!r}, {limit}. Use smaller widths."
            )
    if mode == "circular":  # what wraps round is what is left
        x = cropped(x, widths)
    if np.max(widths, initial=0) > 0:
        x = bordered(x, widths=widths, mode=mode, value=value)
    return x if mode == "circular" else cropped(x, widths)


def pad(
    input: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """The input with a border: 'constant', 'reflect', 'replicate' or 'circular'.

    Unlike in `tm.pad`, the widths start at the last axis: (left, right, top, bottom, ...). A
    negative one crops.
    """
    x, flat = as_tensor(input), list(pad) if np.iterable(pad) else [pad]
    whole = all(isinstance(n, int | np.integer) for n in flat)
    if not whole or len(flat) % 2 or len(flat) > 2 * x.ndim:
        raise ValueError(
            f"pad takes two whole numbers for each axis from the last, as in (left, right, top, "
            f"bottom), not {pad!r} for the shape {x.shape}. For NumPy's order, use tm.pad."
        )
    if mode not in (modes := ("constant", "reflect", "replicate", "circular")):
        raise ValueError(f"pad: mode must be one of {modes}, not {mode!r}.")
    if not isinstance(value, numbers.Real | None):
        raise TypeError(f"pad: value must be a number, not {value!r:.60}.")
    if value and mode != "constant":
        raise ValueError(f"pad: value is for the mode 'constant', not {mode!r}.")
    if value and x.dtype.kind != "f" and not (math.isfinite(value) and value == int(value)):
        raise ValueError(f"pad: {x.dtype} cannot hold value={value}. Cast the input to float.")
    widths = tuple((int(a), int(b)) for a, b in zip(flat[::2], flat[1::2], strict=True))[::-1]
    y = padded("pad", x, widths, mode, value or 0)
    return y.copy() if y is x else y
