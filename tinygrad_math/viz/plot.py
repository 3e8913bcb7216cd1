"""Figures drawn by matplotlib. Each takes `ax=`.

The four in this file return the axes. Those from plots/ may have several, and return the figure.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autodiff import Tensor, gradients
from ..autodiff.internal import Array, TensorLike, as_tensor, infer, using
from ..nn.activation_modules import ActivationLike, as_activation
from ..nn.structure import name_of, undisturbed
from .figure import axes, legend, plain
from .plots.confusion import confusion_matrix
from .plots.grids import attention, feature_maps, filters, images
from .plots.layers import histograms, updates
from .plots.saliency import saliency
from .style import INK, LINE, MUTED, SERIES, tint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "activation",
    "attention",
    "confusion_matrix",
    "decision_boundary",
    "descent",
    "feature_maps",
    "filters",
    "histograms",
    "history",
    "images",
    "saliency",
    "updates",
]

_MARKERS = "os^DvP<X>*"
_DASHES = ("-", "--", ":", "-.")


def activation(
    phi: ActivationLike,
    domain: tuple[float, float] = (-4, 4),
    *,
    order: int = 1,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """φ and its first `order` derivatives, which the engine computes. Jumps are left open.

    `phi` is a name, a module or any elementwise function.
    """
    if not -np.inf < domain[0] < domain[1] < np.inf:
        raise ValueError(f"domain must be two finite numbers, the lower first, not {domain}.")
    module = as_activation(phi)
    z = Tensor(np.linspace(*domain, 1601), requires_grad=True)
    with undisturbed(module), using(grad=True), np.errstate(all="ignore"):
        curves = [as_tensor(module.eval()(z))]
        whole, part = curves[0].numpy(), as_tensor(module(z[1::3])).numpy()
        if whole.shape != z.shape or not np.allclose(part, whole[1::3], equal_nan=True):
            raise ValueError(
                "This function has no curve, since it does not act on each number alone. To see "
                "softmax, plot one output: lambda z: F.softmax(tm.stack([z, 0 * z], -1))[:, 0]."
            )
        for _ in range(order):
            curves += gradients(curves[-1].sum(), z, create_graph=True, allow_unused=True)
    name = label or name_of(module).replace("<lambda>", "φ")
    ax = axes(ax)
    if not ax.lines:
        ax.axhline(0, color=LINE, linewidth=0.7)
        ax.axvline(0, color=LINE, linewidth=0.7)
    drawn = len(ax.get_legend_handles_labels()[0])
    for n, curve in enumerate(curves):
        ax.plot(
            *_open_at_jumps(z.numpy(), curve.numpy()),
            color=SERIES[(drawn + n) % len(SERIES)],
            linestyle=_DASHES[n % len(_DASHES)],
            linewidth=1.7 if n else 2.3,
            label=plain(name) + "′" * n,
        )
    ax.set(xlabel="z", xlim=domain)
    legend(ax)
    return ax


def _open_at_jumps(z: Array, values: Array) -> tuple[Array, Array]:
    """The curve with a gap wherever one step is far steeper than those around it."""
    values = np.where(np.isfinite(values), values, np.nan)
    rise = np.abs(np.diff(values))
    around = np.pad(rise, 2, mode="reflect")
    # Two steps away, since a value on the jump itself, such as sign(0), splits it in two.
    steep = rise > 20 * np.maximum(around[:-4], around[4:])
    gaps = np.flatnonzero(steep & (rise > 1e-3 * np.nanmax(np.abs(values), initial=0))) + 1
    return np.insert(z, gaps, np.nan), np.insert(values, gaps, np.nan)


def decision_boundary(
    model: Any,
    x: TensorLike,
    y: Any,
    *,
    threshold: float | None = None,
    resolution: int = 250,
    ax: Axes | None = None,
) -> Axes:
    """The plane coloured by the class that the model predicts, under the samples `x` of labels `y`.

    `model` has a `predict` method or is a function, and gives labels, a score for each class, or
    one score. One score is cut at `threshold`, which the legend states. By default that is 0.5 for
    probabilities, midway between the labels for a model fitted to them, and otherwise 0.
    """
    points, labels = as_tensor(x).numpy().astype(float), _plain_array(y)
    if points.ndim != 2 or points.shape[1] != 2 or not points.size or not np.isfinite(points).all():
        raise ValueError(
            f"A decision boundary is drawn in the plane, so x must be finite numbers of shape "
            f"(n, 2); it has shape {points.shape}. Train the model on two features."
        )
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    if labels.shape != points.shape[:1]:
        raise ValueError(f"x has {len(points)} rows, but y has shape {labels.shape}.")
    classes = np.unique(labels)
    if len(classes) > 20:
        raise ValueError(f"y has {len(classes)} different labels; at most 20 can be told apart.")
    us, vs = (np.linspace(*_padded(column, 0.2), resolution) for column in points.T)
    grid = np.stack(np.meshgrid(us, vs), axis=-1).reshape(-1, 2)
    predict = getattr(model, "predict", model)
    if hasattr(model, "decision_function") and len(classes) == 2:  # labels alone give a staircase
        predict, threshold = model.decision_function, threshold or 0.0
    with undisturbed(model):
        output = _plain_array(infer(predict, np.concatenate([points, grid])))
    scores, classes, level = _class_scores(output, len(points), classes, threshold)
    scores = scores[len(points) :].reshape(resolution, resolution, -1)

    ax = axes(ax)
    for k, name in enumerate(classes):
        colour = SERIES[k % len(SERIES)]
        lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1, initial=-1e300)
        if (lead > 0).any():
            ax.contourf(us, vs, lead, [0, np.inf], colors=[tint(colour, 0.17)])
        if (lead > 0).any() and (lead < 0).any():
            ax.contour(us, vs, lead, [0], colors=[INK], linewidths=1.1)
        ax.scatter(
            points[labels == name, 0],
            points[labels == name, 1],
            s=np.clip(3000 / len(points), 12, 110),
            color=colour,
            marker=_MARKERS[k % len(_MARKERS)],
            edgecolors="white",
            linewidths=0.6,
            zorder=3,
            label=plain(f"{name:g}" if classes.dtype.kind == "f" else name),
        )
    if level is not None:
        ax.plot([], [], color=INK, linewidth=1.1, label=f"output = {level:g}")
    names = [plain(name) for name in _columns(x)]
    ax.set(xlim=us[[0, -1]], ylim=vs[[0, -1]], xlabel=names[0], ylabel=names[1])
    legend(ax)
    return ax


def _columns(x: Any) -> Iterable[object]:
    return x.columns if hasattr(type(x), "columns") else ("x₁", "x₂")


def _plain_array(data: Any) -> Array:
    return data.numpy() if isinstance(data, Tensor) else np.asarray(data)


def _class_scores(
    output: Array, samples: int, classes: Array, threshold: float | None
) -> tuple[Array, Array, float | None]:
    """A column of scores for each class, those classes, and the level that cut a single score."""
    if output.ndim == 2 and output.shape[1] > 1:
        if np.isin(classes, np.arange(output.shape[1])).all():
            classes = np.arange(output.shape[1])
        if output.shape[1] != len(classes):
            raise ValueError(
                f"The model gives {output.shape[1]} scores, but y has the {len(classes)} labels "
                f"{classes.tolist()}. Number the classes from 0, in the order of the scores."
            )
        return output.astype(float), classes, None
    output = output.reshape(-1)
    if threshold is None and np.isin(output, classes).all():
        return (output[:, None] == classes).astype(float), classes, None
    if len(classes) != 2 or output.dtype.kind not in "biuf":
        raise ValueError(
            f"The model gives one value a sample, which is not one of the labels "
            f"{classes.tolist()}. A single score can part exactly two classes."
        )
    if threshold is None:
        threshold = 0.5 if ((output >= 0) & (output <= 1)).all() else 0.0
        if not threshold and classes.dtype.kind in "biuf":
            low, high = classes.astype(float)
            if np.quantile(np.abs(output[:samples] - (low + high) / 2), 0.9) < high - low:
                threshold = (low + high) / 2
    margin = output.astype(float) - threshold
    return np.stack([-margin, margin], axis=1), classes, threshold


def _padded(values: Array, margin: float) -> tuple[float, float]:
    room = margin * (np.ptp(values) or 5.0)
    return values.min() - room, values.max() + room


def descent(
    f: Callable[[Tensor], Any],
    paths: Any,
    *,
    bounds: Sequence[Any] | None = None,
    levels: int | Sequence[float] = 16,
    ax: Axes | None = None,
) -> Axes:
    """Paths of descent over the level sets of f(w), or along its graph if w is one number.

    `paths` is a result of `gradient_descent`, an array of points, or a dict of either by label.
    `bounds` is (low, high) for each coordinate; by default the view holds every path.
    """
    named = paths if isinstance(paths, Mapping) else {"": paths}
    tracks = {name: _points(getattr(path, "path", path)) for name, path in named.items()}
    shapes = {track.shape[1:] for track in tracks.values()}
    if len(shapes) != 1 or (size := int(np.prod(shape := shapes.pop()))) not in (1, 2):
        raise ValueError(
            "Every path must be a row of points with one or two coordinates each, but the shapes "
            f"are {[track.shape for track in tracks.values()]}."
        )
    tracks = {name: track.reshape(-1, size) for name, track in tracks.items()}
    if bounds is None:
        seen = np.concatenate(list(tracks.values()))
        bounds = [_padded(column, 0.15) for column in seen[np.isfinite(seen).all(axis=1)].T]
    spans = np.reshape(bounds, (size, 2))

    def heights(points: Array) -> Array:
        with undisturbed(f), np.errstate(all="ignore"):
            values = (infer(f, Tensor(w.reshape(shape))) for w in points)
            return np.array([as_tensor(y).item() for y in values], float)

    ax = axes(ax)
    if size == 1:
        ws = np.linspace(spans[0, 0], spans[0, 1], 400)
        ax.plot(ws, heights(ws), color=MUTED, linewidth=1.2)
        tracks = {name: np.column_stack([track, heights(track)]) for name, track in tracks.items()}
        ax.set(xlabel="w", ylabel="f(w)", xlim=spans[0])
    else:
        us, vs = (np.linspace(low, high, 90) for low, high in spans)
        surface = heights(np.stack(np.meshgrid(us, vs), axis=-1).reshape(-1, 2))
        _level_sets(ax, us, vs, surface.reshape(len(vs), len(us)), levels)
        ax.set(xlabel="w₁", ylabel="w₂", xlim=spans[0], ylim=spans[1])
    for k, (name, track) in enumerate(tracks.items()):
        style: dict[str, Any] = {"color": SERIES[k % len(SERIES)], "marker": _MARKERS[k % 10]}
        every = -(-len(track) // 40)
        ax.plot(*track.T, **style, markersize=3.5, markevery=every, label=plain(name))
        ax.plot(*track[-1], **style, markersize=8, markeredgecolor="white", zorder=4)
        ax.plot(*track[0], "o", color="white", markeredgecolor=INK, markersize=7, zorder=5)
    legend(ax)
    return ax


def _points(path: Any) -> Array:
    if isinstance(path, list | tuple):
        path = [_plain_array(getattr(point, "path", point)) for point in path]
    return _plain_array(path).astype(float)


def _level_sets(ax: Axes, us: Array, vs: Array, surface: Array, levels: Any) -> None:
    """Levels that close in on the lowest ground, where even steps in height would show none."""
    finite = surface[np.isfinite(surface)]
    if not finite.size or not np.ptp(finite):
        return
    if np.ndim(levels) == 0:
        levels = np.quantile(finite, np.linspace(0, 1, levels + 2)[1:-1] ** 2)
    inner = np.unique(levels)
    shades = [tint(LINE, strength) for strength in np.linspace(0, 0.42, len(inner) + 1)]
    ax.contourf(us, vs, surface, [-np.inf, *inner, np.inf], colors=shades)
    ax.contour(us, vs, surface, inner, colors=[LINE], linewidths=0.6, linestyles="solid")


def history(
    history: Any,
    keys: str | Iterable[str] | None = None,
    *,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The curves of a History, or of any dict of them, by epoch. Validation curves are dashed.

    `keys` picks curves by name. Beside the loss, metrics have an axis of their own on the right.
    The left axis is logarithmic if `log`; by default, when its values span a factor of 50.
    """
    known = list(history.keys())
    chosen = known if keys is None else [keys] if isinstance(keys, str) else list(keys)
    if not chosen or not set(chosen) <= set(known):
        raise ValueError(f"Cannot plot the curves {chosen} of a history that has {known}.")
    curves = {key: _points(history[key]) for key in chosen}
    kinds = list(dict.fromkeys(key.removeprefix("val_") for key in chosen))
    left = ["loss"] if "loss" in kinds else kinds
    right = [kind for kind in kinds if kind not in left]
    ax = axes(ax)
    twins: list[Any] = [ax.twinx()] if right else []
    for key, values in curves.items():
        kind = key.removeprefix("val_")
        (ax if kind in left else twins[0]).plot(
            np.arange(1, len(values) + 1),
            values,
            color=SERIES[kinds.index(kind) % len(SERIES)],
            linestyle="-" if key == kind else "--",
            marker="o" if len(values) == 1 else None,
            label=plain(key),
        )
    if log is None:
        seen = np.concatenate([v for key, v in curves.items() if key.removeprefix("val_") in left])
        seen = seen[np.isfinite(seen)]
        log = bool(seen.size and 0 < 50 * seen.min() < seen.max())
    ax.set(xlabel="epoch", ylabel=plain(", ".join(left)), yscale="log" if log else "linear")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    for twin in twins:
        twin.set_ylabel(plain(", ".join(right)))
    legend(ax, *twins, loc="center right" if twins else "best")
    return ax
