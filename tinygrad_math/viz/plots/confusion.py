"""Which classes a classifier mistakes for which."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import Array
from ..figure import axes, figure_of, plain, shades
from ..style import BLUE, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST, _NAMED, _COUNTED = 1000, 50, 20  # classes that are drawn, named, and have their numbers


def confusion_matrix(
    y: Any,
    predictions: Any,
    names: Sequence[object] | None = None,
    *,
    normalize: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """How many samples of each true class, a row, were given each class, a column.

    `y` and `predictions` are labels, or rows with a score for each class, numbered from 0. `names`
    are those of the classes in order. With `normalize`, each row is shares that add up to 1.

    It takes at most 1,000 classes.
    """
    (true, width), (given, scores) = _labels("y", y), _labels("predictions", predictions)
    if len(true) != len(given):
        raise ValueError(f"y has {len(true)} samples, but there are {len(given)} predictions.")
    if (true.dtype.kind == "U") != (given.dtype.kind == "U"):
        raise ValueError(
            "One of y and predictions is text, and the other numbers. Turn the numbers into the "
            "same labels, as with classes[scores.argmax(axis=1)]."
        )
    classes = np.union1d(true, given)
    numbered = np.arange(max(width, scores) or (0 if names is None else len(names)))
    if classes.dtype.kind != "U" and np.isin(classes, numbered).all():
        classes = numbered  # with those that never occur
    elif width or scores:
        raise ValueError(
            f"There are scores for {len(numbered)} classes, but the labels run from {classes[0]} "
            f"to {classes[-1]}. Number the classes from 0, in the order of the scores."
        )
    if (n := len(classes)) > _MOST:
        raise ValueError(f"There are {n:,} classes, and at most {_MOST:,} can be drawn.")
    if names is not None and len(names) != n:
        raise ValueError(f"There are {n} classes, but {len(names)} names.")
    cells = np.searchsorted(classes, true) * n + np.searchsorted(classes, given)
    counts = np.bincount(cells, minlength=n * n).reshape(n, n)
    shown = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) if normalize else counts

    side = float(np.clip(2 + 0.36 * n, 4.4, 9))
    ax = axes(ax, (side + 0.8 * (n > _COUNTED), side))
    image = ax.imshow(shown, cmap=shades("white", BLUE), vmin=0, vmax=1 if normalize else None)
    if n > _COUNTED:
        ax.figure.colorbar(image, ax=ax, shrink=0.8, label="share" if normalize else "samples")
    for i, j in np.argwhere(counts) if n <= _COUNTED else ():
        words = f"{shown[i, j]:.2f}" if normalize else str(counts[i, j])
        colour = "white" if shown[i, j] > 0.6 * image.get_clim()[1] else INK
        ax.text(j, i, words, ha="center", va="center", color=colour, fontsize="small")
    ticks = range(0, n, -(-n // _NAMED))
    labels = [plain(name) for name in (classes if names is None else names)][:: ticks.step]
    ax.set_xticks(ticks, labels, rotation=90 * (len(labels) * max(map(len, labels)) > 40))
    ax.set_yticks(ticks, labels)
    ax.tick_params(length=0, labelsize="small")
    right = int(counts.trace())
    title = f"{right:,} of {len(true):,} right ({100 * right / len(true):.3g}%)"
    ax.set(xlabel="predicted", ylabel="true", title=title)
    return figure_of(ax)


def _labels(name: str, data: Any) -> tuple[Array, int]:
    """A label for each sample, and the number of scores that they were chosen from, or 0."""
    x = np.asarray(data.numpy() if isinstance(data, Tensor) else data)
    x = np.array(x.tolist()) if x.dtype == object else x
    x = x[:, 0] if x.shape[1:] == (1,) else x
    if x.ndim not in (1, 2) or not x.size or x.dtype.kind not in ("biuf" + "U" * (x.ndim == 1)):
        raise ValueError(
            f"{name} must be labels of shape (samples,) or scores of shape (samples, classes), "
            f"with none missing, not {x.dtype} of shape {x.shape}."
        )
    if x.dtype.kind == "f" and np.isnan(x).any():
        raise ValueError(f"{name} has NaN, which is no class. Drop those samples.")
    if x.ndim == 2:
        return x.argmax(axis=1), x.shape[1]
    if x.dtype.kind == "f" and (np.isinf(x) | (x != x.round())).any():
        raise ValueError(
            f"{name} has fractions, which are no labels. Cut a single score first, as with "
            "probabilities > 0.5 or logits > 0."
        )
    return x if x.dtype.kind == "U" else x.astype(np.int64), 0
