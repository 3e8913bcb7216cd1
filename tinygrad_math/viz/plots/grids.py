"""Grids of images, filters, feature maps and attention maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff.internal import Array, TensorLike
from ...autodiff.ops.convolutions import convolve, convolve_transposed
from ...nn import Module
from ...nn.heads import attentions
from ...nn.inputs import InputsLike
from ...nn.run import predicting
from ...nn.unrolling import unroll
from ..figure import figure_of, plain
from ..labels import counted
from ..style import BLUE, INK
from .tiles import MOST, as_image, chosen, numbers, tiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WORDS = 40  # the most tokens that are written beside a map


def _some(shown: int, total: int, noun: str) -> str:
    return counted(total, noun) if shown >= total else f"the first {shown} of {total:,} {noun}s"


def images(
    x: TensorLike,
    titles: Sequence[object] | None = None,
    *,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A grid of the first 256 images, on one colour scale, each under its title.

    `x` is (images, height, width), or has 1 or 3 channels before the height or after the width.
    """
    data = numbers(x)
    data = data[None] if data.ndim == 2 else data
    if data.ndim < 3 or not data.size or as_image(data[0]) is None:
        raise ValueError(
            "Images have the shape (images, height, width), with 1 or 3 channels before the height "
            f"or after the width if any, not {data.shape}. For the channels of one, pass x[0]."
        )
    captions = [] if titles is None else _listed(titles)
    if titles is not None and len(captions) != len(data):
        raise ValueError(f"There are {len(data)} images, but {len(captions)} titles.")
    ax, _ = tiles(ax, [as_image(image) for image in data[:MOST]], columns, captions)
    if len(data) > MOST:
        ax.set_title(_some(MOST, len(data), "image"))
    return figure_of(ax)


def _listed(items: Any) -> list[Any]:
    return items.tolist() if hasattr(items, "tolist") else list(items)


def filters(
    layer: Module | TensorLike, *, columns: int | None = None, ax: Axes | None = None
) -> Figure:
    """The filters of a 2-D convolution, of the first in a model, or of a weight.

    Those with three input channels are in colour, with grey for 0. With any other number above
    one, each filter is a column, and each of its channels a row.

    It draws at most 256 filters, or 16 filters of 16 channels.
    """
    name, weight = "", layer
    if isinstance(layer, Module):
        found = [(name, p) for name, p in layer.named_parameters() if p.ndim == 4]
        name, weight = found[0] if found else ("", np.zeros(0))
    w = numbers(weight)
    if w.ndim != 4 or not w.size:
        raise ValueError(
            "Filters are a weight of shape (filters, channels, height, width), and none was given. "
            "For a Linear layer on pixels, write plot.images(weight.reshape(-1, height, width))."
        )
    if w.shape[1] in (1, 3):
        if w.shape[1] == 3:
            w = 0.5 + w / (2 * np.abs(w[np.isfinite(w)]).max(initial=0) or 1)
        ax, _ = tiles(ax, [as_image(x) for x in w[:MOST]], columns)
        title = _some(MOST, len(w), "filter")
    else:
        part = w[: columns or 16, :16].swapaxes(0, 1)
        ax, _ = tiles(ax, [x for row in part for x in row], part.shape[1], inches=0.45)
        ax.set(xlabel="filter", ylabel=_some(len(part), w.shape[1], "channel"))
        title = _some(part.shape[1], len(w), "filter")
    ax.set_title(f"{plain(name)}: {title}" if name else title)
    return figure_of(ax)


def feature_maps(
    model: Module,
    x: InputsLike,
    layer: str | Module | None = None,
    *,
    sample: int = 0,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Each channel of a layer's output, for one sample of the batch `x`, in evaluation mode.

    `layer` is a module or its name, and by default the first 2-D convolution.

    It draws the first 256 channels.
    """
    with predicting(model, x) as run:
        names = {id(module): name for name, module in model.named_modules()}
        calls = [
            (call.scope.module, call.outputs[0])
            for call in run.tape.calls
            if id(call.scope.module) in names and call.outputs and call.outputs[0].ndim in (3, 4)
        ]
        wanted: Any = layer
        if layer is None:
            convolutions = (n for n in run.program.nodes if n.op in (convolve, convolve_transposed))
            wanted = next((n.scope.module for n in convolutions if n.ndim == 4 and n.scope), None)
        found = [(m, out) for m, out in calls if m is wanted or names[id(m)] == str(wanted)]
        if not found:
            known = list(dict.fromkeys(names[id(module)] for module, _ in calls))
            raise ValueError(
                f"No {'2-D convolution' if layer is None else f'layer {layer!r:.60}'} gave maps of "
                f"shape (channels, height, width). These layers did: {known!r:.400}."
            )
        module, maps = found[0][0], numbers(run.tensors[found[0][1]])
    maps = maps[None] if maps.ndim == 3 else maps
    maps = maps[chosen(sample, len(maps))]
    ax, _ = tiles(ax, list(maps[:MOST]), columns)
    name = f"{names[id(module)]} ({type(module).__name__})".strip()
    ax.set_title(f"{plain(name)}: {_some(MOST, len(maps), 'channel')}")
    return figure_of(ax)


def attention(
    model: Module,
    x: InputsLike,
    tokens: Sequence[object] | None = None,
    *,
    layer: str | None = None,
    sample: int = 0,
    ax: Axes | None = None,
) -> Figure:
    """The weight that each query gives each key, for one sample of `x`, in evaluation mode.

    There is a row of maps for each call of attention, or for those inside the module named
    `layer`, and a column for each head. `tokens` label the queries and keys, up to 40 of them.

    It draws at most 12 layers of 16 heads.
    """
    with predicting(model, x) as run:
        unroll(run)
        found = list(attentions(run))
    if not found:
        raise ValueError(
            "The model computed no attention: no softmax over the last axis of q @ kᵀ went on to "
            "multiply values. To draw weights that you have, pass them to plot.images."
        )
    calls = [a for a in found if layer is None or f"{a.name}.".startswith(f"{layer}.")]
    if not calls:
        known = list(dict.fromkeys(a.name for a in found))
        raise ValueError(f"There is no attention in layer {layer!r}. There is in {known!r:.400}.")
    heads = max(a.weights.shape[1] for a in calls)
    columns = min(heads, 16)
    shown = calls[: min(12, MOST // columns)]
    rows = [numbers(a.weights[chosen(sample, len(a.weights)), :columns]) for a in shown]
    words = [] if tokens is None else [plain(word) for word in _listed(tokens)]
    lengths = sorted({length for row in rows for length in row.shape[1:]})
    if tokens is not None and len(words) not in lengths:
        raise ValueError(f"There are {len(words)} tokens, but the maps have sides of {lengths}.")
    words = words if len(words) <= _WORDS else []

    pictures = [row[i] if i < len(row) else None for row in rows for i in range(columns)]
    captions = [f"head {i}" if i < len(row) else "" for row in rows for i in range(columns)]
    inches = max(1.5, 0.15 * len(words))
    ax, boxes = tiles(
        ax,
        pictures,
        columns,
        captions,
        colours=("white", BLUE, INK),
        key="weight",
        inches=inches,
        margin=0.9,
    )
    _label(ax, boxes, rows, words)
    side, middles = ax.secondary_yaxis("left"), [(b[2] + b[3]) / 2 for b in boxes[::columns]]
    names = [a.name if len(a.name) <= 24 else f"…{a.name[-23:]}" for a in shown]
    side.set_yticks(middles, map(plain, names), rotation=90, va="center")
    longest = max(map(len, words), default=0)
    side.tick_params(length=0, pad=10 + 5 * longest, labelsize="small")
    side.spines["left"].set_visible(False)
    ax.set_xlabel("key (each row of a map is a query)")
    if len(shown) < len(calls) or columns < heads:
        ax.set_title(f"{_some(len(shown), len(calls), 'call')}, {_some(columns, heads, 'head')}")
    return figure_of(ax)


def _label(ax: Axes, boxes: list[Any], rows: list[Array], words: list[str]) -> None:
    """Write the tokens left of the first column and under the last row, where their number fits."""
    columns, centres = len(boxes) // len(rows), (np.arange(len(words)) + 0.5) / (len(words) or 1)
    pairs = zip(boxes[::columns], rows, strict=True)
    down = [b[3] + centres * (b[2] - b[3]) for b, row in pairs if row.shape[1] == len(words)]
    across = [b[0] + centres for b in boxes[-columns:] if rows[-1].shape[2] == len(words)]
    size = min(8.0, 72 * 9 / (max(columns, len(rows)) * len(words) or 1))
    if size >= 4:
        ax.set_yticks(np.ravel(down), words * len(down))
        ax.set_xticks(np.ravel(across), words * len(across))
        ax.tick_params(length=0, labelsize=size)
        ax.tick_params(axis="x", rotation=90 if max(map(len, words), default=0) > 1 else 0)
