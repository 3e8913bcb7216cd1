"""Layer by layer: the spread of activations and gradients, and the size of updates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff.internal import Array, TensorLike, array_of
from ...nn import Module
from ...nn.inputs import InputsLike
from ...nn.probe import by_weights, measured
from ...nn.run import running
from ...nn.unrolling import unroll
from ..figure import axes, figure_of, legend, panels, plain, shades
from ..style import BLUE, GRADIENT, GREEN, INK, LINE, MUTED, ORANGE, SERIES, tint
from .tiles import numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROWS = 24
_BINS = 40


def histograms(
    model: Module,
    x: InputsLike,
    y: TensorLike | None = None,
    loss: Callable[..., Any] | None = None,
    *,
    layers: str | Iterable[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The activations of each layer with weights on one batch, and given a loss their ∂L/∂z.

    Each histogram has the same height, and states its share of zeros in place of drawing them.
    `layers` picks by name; of more than 24, that many are taken at even intervals.
    """
    with running(model, x, y, loss) as run:
        unroll(run)
        groups = by_weights([step for step in measured(run).weighted() if step.value])
        names = [calls[0].name or calls[0].kind for calls in groups]
        wanted = names if layers is None else [layers] if isinstance(layers, str) else list(layers)
        if not wanted or not set(wanted) <= set(names):
            raise ValueError(
                f"Cannot plot the layers {wanted} of a model whose layers with weights are "
                f"{names!r:.400}."
            )
        rows = [(name, calls) for name, calls in zip(names, groups, strict=True) if name in wanted]
        total = len(rows)
        rows = [rows[round(i)] for i in np.linspace(0, total - 1, min(total, _ROWS))]
        found = run.gradients(x for _, calls in rows for step in calls for x in step.ends)
        values = [
            _joined(array_of(run.tensors[step.value]) for step in calls if step.value)
            for _, calls in rows
        ]
        slopes = [
            _joined(g for step in calls for g in _read([found[x] for x in step.ends if x in found]))
            for _, calls in rows
        ]
    size = 6.4 if loss is None else 10, max(2.6, 1.1 + 0.34 * len(rows))
    left, *right = panels(ax, 1 + (loss is not None), size)
    peaks = [peak for v in values if (peak := np.abs(v[np.isfinite(v)]).max(initial=0))]
    is_log = bool(peaks) and max(peaks) > 30 * min(peaks)
    _ridges(left, values, BLUE, is_log)
    left.set(title="Activations", xlabel="|activation|" if is_log else "activation")
    labels = [f"{name} {calls[0].activation or ''}".strip() for name, calls in rows]
    left.set_yticks(range(0, -len(rows), -1), map(plain, labels), fontsize="small", va="bottom")
    left.set_ylabel("layer" if len(rows) == total else f"{len(rows)} of {total} layers")
    for panel in right:
        _ridges(panel, slopes, GRADIENT, is_log=True)
        panel.set(title="Gradients", xlabel="|∂L/∂z|")
    return figure_of(left)


def _read(gradients: list[Array]) -> list[Array]:
    """Leaves out the outputs that the loss ignores, as it often does an LSTM's last state."""
    return [g for g in gradients if g.any()] or gradients


def _joined(arrays: Iterable[Any]) -> Array:
    return np.concatenate([np.zeros(0), *arrays], axis=None)


def _ridges(ax: Axes, rows: list[Array], colour: str, is_log: bool) -> None:
    """A histogram for each row, from the top down, on one scale."""
    style: dict[str, Any] = {"facecolor": tint(colour, 0.5), "edgecolor": colour}
    for i, row in enumerate(rows):
        if (values := row[np.isfinite(row) & (row != 0)]).size:
            if is_log:  # a few magnitudes always lie far to the left, and join the first bin
                values = np.log10(np.abs(values))
                values = np.maximum(values, np.quantile(values, 0.002, method="lower"))
            low, high = values.min(), values.max()
            room = 1e-3 * (abs(high) or 1) if np.isclose(low, high, 1e-9, 0) else 0
            counts, edges = np.histogram(values, _BINS, (low - room, high + room))
            heights = 0.88 * counts / counts.max() - i
            ax.stairs(
                heights, 10**edges if is_log else edges, baseline=-i, fill=True, lw=0.7, **style
            )
        ax.axhline(-i, color=LINE, linewidth=0.5, zorder=0)
        odd = {"zero": np.sum(row == 0), "not finite": np.sum(~np.isfinite(row))}
        words = [f"{_share(n / row.size)} {name}" for name, n in odd.items() if n]
        at = ax.get_yaxis_transform()
        ax.text(1.01, -i, ", ".join(words), transform=at, color=MUTED, size="x-small", va="bottom")
    ax.set(xscale="log" if is_log else "linear", yticks=[], ylim=(0.85 - len(rows), 1))
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "right", "top"]].set_visible(False)


def _share(share: float) -> str:
    return "< 1%" if share < 0.01 else "> 99%" if 0.99 < share < 1 else f"{share:.0%}"


def updates(ratios: Mapping[str, Sequence[float]], *, ax: Axes | None = None) -> Figure:
    """‖ΔW‖ / ‖W‖ over a run for each weight, from an `analysis.UpdateRatios` or a dict of curves.

    By step, a line marks 0.001, around which training usually goes well.
    """
    if not isinstance(ratios, Mapping) or not any(len(curve) for curve in ratios.values()):
        raise ValueError(
            "There are no updates to plot. Make ratios = analysis.UpdateRatios(model) before "
            "training, and call ratios() after each step or pass callback=ratios to fit."
        )
    ax, unit = axes(ax), getattr(ratios, "unit", "step")
    curves = {name: numbers(curve) for name, curve in ratios.items()}
    colours: Any = SERIES
    if len(curves) > len(SERIES):  # then the colour tells the depth, and a few are named
        colours = shades(BLUE, GREEN, ORANGE)(np.linspace(0, 1, len(curves)))
    named = np.linspace(0, len(curves) - 1, len(SERIES)).round()
    for i, (name, curve) in enumerate(curves.items()):
        label = plain(name) + ("" if (curve != 0).any() else " (never moves)")
        ax.plot(
            np.arange(1, len(curve) + 1),
            np.where(curve > 0, curve, np.nan),
            color=colours[i],
            linewidth=1.2,
            marker="o" if len(curve) == 1 else None,
            label=label if i in named else None,
        )
    if unit == "step":
        ax.axhline(1e-3, color=INK, linestyle="--", linewidth=0.8, label="rule of thumb")
    if unit == "step" or any((curve > 0).any() for curve in curves.values()):
        ax.set_yscale("log")
    ax.set(xlabel=unit, ylabel=f"‖ΔW‖ / ‖W‖ in one {unit}")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    legend(ax)
    return figure_of(ax)
