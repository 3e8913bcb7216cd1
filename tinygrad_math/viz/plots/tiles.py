"""Many small pictures on one pair of axes, with one colour scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff.internal import Array, TensorLike, as_tensor
from ...nn.arguments import count
from ..figure import axes, plain, shades
from ..style import BLUE, LINE, VERMILION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST = 256
"""The most tiles in one figure."""

_GAP = 0.08  # inches between tiles


def numbers(data: TensorLike) -> Array:
    return np.asarray(as_tensor(data).numpy(), np.float64)


def chosen(sample: int, samples: int) -> int:
    if not isinstance(sample, int | np.integer) or not -samples <= sample < samples:
        raise ValueError(f"sample={sample!r} is not among the {samples} of this batch.")
    return sample % samples


def as_image(x: Array) -> Array | None:
    """(height, width) or (height, width, 3), from an array with or without channels, if it can."""
    if x.ndim == 3 and (x.shape[0] in (1, 3) or x.shape[-1] in (1, 3)):
        x = np.moveaxis(x, 0, -1) if x.shape[0] in (1, 3) else x
        return x[..., 0] if x.shape[-1] == 1 else x
    return x if x.ndim == 2 else None


def tiles(
    ax: Axes | None,
    pictures: Sequence[Array | None],
    columns: int | None = None,
    captions: Sequence[object] = (),
    *,
    colours: Sequence[str] | None = None,
    key: str | None = "",
    inches: float = 0.9,
    margin: float = 0.0,
) -> tuple[Axes, list[tuple[float, float, float, float]]]:
    """Draw the pictures in rows, and return the axes and each one's left, right, bottom and top.

    `colours` run from 0 to the greatest value. Without them, signed values run from blue through
    white at 0 to red, and others from black to white. `key` labels the colour bar, or is None.
    """
    shown = [x for x in pictures if x is not None]
    if columns is None:
        columns = len(pictures) if len(pictures) <= 8 else math.ceil(math.sqrt(2 * len(pictures)))
        columns = 8 if 8 < len(pictures) <= 64 else columns
    columns = min(count("columns", columns), len(pictures))
    rows = math.ceil(len(pictures) / columns)
    height = float(np.clip(shown[0].shape[0] / shown[0].shape[1], 0.25, 4))
    inches = min(max(inches, 3 / max(columns, rows * height)), 11 / max(columns, rows * height))
    gap = min(_GAP / inches, 0.2)  # on the axes, a tile is 1 wide
    pitch = 1 + gap, height + gap + (0.2 / inches if len(captions) else 0)
    wide, tall = columns * pitch[0] * inches + 1 + margin, rows * pitch[1] * inches + 0.6 + margin
    ax = axes(ax, (max(wide, 4.5), max(tall, 1.6)))

    finite = np.concatenate([x[np.isfinite(x)] for x in shown])
    low, high = finite.min(initial=np.inf), finite.max(initial=-np.inf)
    style: dict[str, Any] = {"interpolation": "nearest" if max(shown[0].shape) < 128 else None}
    if shown[0].ndim == 3:
        low, high = _range_of_colours(finite, low, high)
    elif colours is None and low < 0:
        most = max(-low, high)
        style |= {"cmap": shades(BLUE, "white", VERMILION), "vmin": -most, "vmax": most}
    else:
        style |= {
            "cmap": shades(*colours or ("black", "white")),
            "vmin": 0,
            "vmax": max(high, 0) or 1,
        }
    boxes = []
    for i, picture in enumerate(pictures):
        left, top = i % columns * pitch[0], i // columns * pitch[1]
        boxes.append(box := (left, left + 1, top + height, top))
        if picture is None:
            continue
        if picture.ndim == 3:
            picture = np.nan_to_num((picture - low) / (high - low or 1)).clip(0, 1)
        image = ax.imshow(picture, extent=box, **style)
        ax.fill(np.take(box, [0, 1, 1, 0]), np.take(box, [2, 2, 3, 3]), fill=False, ec=LINE, lw=0.5)
        if len(captions):
            caption = plain(captions[i])
            ax.text(left + 0.5, top - 0.02, caption, ha="center", va="bottom", fontsize="small")
    bottom = (rows - 1) * pitch[1] + height
    ax.set(xlim=(-0.01, columns * pitch[0] - gap + 0.01), xticks=[], yticks=[], frame_on=False)
    ax.set_ylim(bottom + 0.01, height + gap - pitch[1] - 0.01)
    if key is not None and shown[0].ndim == 2:
        bar = ax.inset_axes((columns * pitch[0], 0, 0.13 / inches, bottom), transform=ax.transData)
        ax.figure.colorbar(image, cax=bar, label=key).outline.set_visible(False)
        bar.tick_params(labelsize="small")
    return ax, boxes


def _range_of_colours(values: Array, low: float, high: float) -> tuple[float, float]:
    """What black and white are: 0 and 1, or 0 and 255, or else the least and greatest values."""
    if low >= 0 and high <= 1:
        return 0, 1
    is_bytes = low >= 0 and high <= 255 and (values == values.round()).all()
    return (0, 255) if is_bytes else (low, high)
