"""Resampling signals and images to another size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..autodiff import broadcast_to, expand_dims
from ..autodiff.internal import Array, Block, Shape, Tensor, TensorLike, as_float, as_tensor
from ..autodiff.ops.sorting import along
from .arguments import flag, number
from .convolution import Size
from .layer import Layer
from .spatial import each_axis, lengths, plain, refuse

Scale: TypeAlias = float | Sequence[float]

_RANKS = {"nearest": (1, 2, 3), "linear": (1,), "bilinear": (2,)}
_SHAPES = {1: "(N, C, L)", 2: "(N, C, H, W)", 3: "(N, C, D, H, W)"}


def nearest_sources(n: int, m: int, step: float) -> Array:
    """⌊i · step⌋ for each of m new elements. It is rounded in float32, as PyTorch's is."""
    places = np.arange(m, dtype=np.float32) * np.float32(step)
    return np.minimum(places.astype(np.intp), n - 1)


def _nearest(x: Tensor, axis: int, m: int, step: float) -> Tensor:
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    sources = nearest_sources(n, m, step)
    if not np.array_equal(sources, np.arange(n).repeat(m // n)):
        return along(x, axis, sources)
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, n, m // n, *after))
    return copies.reshape((*before, m, *after))


def _linear(x: Tensor, axis: int, m: int, step: float, align_corners: bool) -> Tensor:
    n = x.shape[axis]
    if m == n:
        return x.copy()
    places = np.linspace(0, n - 1, m) if align_corners else (np.arange(m) + 0.5) * step - 0.5
    share, left = np.modf(places.clip(0, n - 1))
    share = share.astype(x.dtype).reshape(m, *[1] * (x.ndim - axis - 1))
    low, high = (along(x, axis, np.minimum(left + i, n - 1).astype(np.intp)) for i in (0, 1))
    blend: Tensor = low * (1 - share) + high * share
    return blend


def _resampled(
    x: Tensor, size: Shape, steps: tuple[float, ...], mode: str, align_corners: bool
) -> Tensor:
    """One axis at a time. `steps` are the distances between new elements, counted in old ones."""
    for axis, m, step in reversed(list(zip(range(2, x.ndim), size, steps, strict=True))):
        if mode == "nearest":
            x = _nearest(x, axis, m, step)
        else:
            x = _linear(x, axis, m, step, align_corners)
    return x


resampled = Block("interpolate", _resampled)


def _check(who: str, size: Any, scale: Any, mode: str, corners: Any, recompute: Any) -> None:
    if mode not in _RANKS:
        raise ValueError(f"{who}: mode must be one of {tuple(_RANKS)}, not {mode!r}.")
    if (size is None) == (scale is None):
        raise ValueError(f"{who} takes either size= or scale_factor=. Give exactly one of them.")
    if flag("align_corners", corners) and mode == "nearest":
        raise ValueError(f"{who}: align_corners is for the modes 'linear' and 'bilinear'.")
    if flag("recompute_scale_factor", recompute) and scale is None:
        raise ValueError(f"{who}: recompute_scale_factor is for scale_factor=, and not for size=.")


def _factors(who: str, scale: Any, rank: int) -> list[float]:
    name = f"{who}: scale_factor"
    return [number(name, factor, 0) for factor in each_axis(name, scale, rank)]


def _interpolated(
    who: str, input: TensorLike, size: Any, scale: Any, mode: str, corners: Any, recompute: Any
) -> Tensor:
    _check(who, size, scale, mode, corners, recompute)
    x = as_tensor(input) if mode == "nearest" else as_float(input)
    old, rank = x.shape[2:], x.ndim - 2
    if rank not in _RANKS[mode] or 0 in old:
        wanted = " or ".join(_SHAPES[n] for n in _RANKS[mode])
        raise ValueError(
            f"{who} with mode={mode!r} takes the shape {wanted}, not empty after C, but the input "
            f"has shape {x.shape}. Give it axes for the batch and the channels first, as x[None] "
            "does for one sample, or choose another mode."
        )
    if scale is None:
        new = lengths(f"{who}: size", size, rank)
    else:
        factors = _factors(who, scale, rank)
        new = tuple(math.floor(n * factor) for n, factor in zip(old, factors, strict=True))
        if 0 in new:
            raise ValueError(
                f"{who}: scale_factor={scale} leaves nothing of the shape {x.shape}. Use a larger "
                "factor, or give size=."
            )
    steps = [n / m for n, m in zip(old, new, strict=True)]
    if scale is not None and not recompute:
        # In small images alone, PyTorch's nearest mode rounds a factor just over 1 or 2 down.
        whole = (1, 0.5) if mode == "nearest" and rank == 2 and sum(new) <= 128 else ()
        steps = [s if s in whole else 1 / f for s, f in zip(steps, factors, strict=True)]
    y: Tensor = resampled(x, size=new, steps=tuple(steps), mode=mode, align_corners=bool(corners))
    return y


def interpolate(
    input: TensorLike,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """(N, C, ...) resampled to a `size`, or by a factor: 'nearest', 'linear' or 'bilinear'."""
    refuse("interpolate", "antialias", antialias, "To shrink smoothly, use adaptive_avg_pool2d.")
    settings = size, scale_factor, mode, align_corners, recompute_scale_factor
    return _interpolated("interpolate", input, *settings)


class Upsample(Layer):
    """(N, C, ...) resampled to a `size`, or by a factor: 'nearest', 'linear' or 'bilinear'."""

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: Scale | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        who = type(self).__name__
        _check(who, size, scale_factor, mode, align_corners, recompute_scale_factor)
        if size is None:
            _factors(who, scale_factor, np.size(scale_factor))  # type: ignore[arg-type]
        else:
            lengths(f"{who}: size", size, np.size(size))
        self._keep(size=plain(size), scale_factor=plain(scale_factor), mode=mode)
        self._keep(align_corners=align_corners, recompute_scale_factor=recompute_scale_factor)

    def forward(self, input: TensorLike) -> Tensor:
        """The batch at its new size."""
        settings = [getattr(self, name) for name in self._arguments]
        return _interpolated(type(self).__name__, input, *settings)
