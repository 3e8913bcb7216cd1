"""matplotlib, which is imported only when a figure is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def axes(ax: Axes | None) -> Axes:
    """`ax` itself, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plots need matplotlib. Install it: pip install ".[plot]"') from error
    return pyplot.subplots(figsize=(6.4, 4.4), layout="constrained")[1]


def legend(ax: Axes, *others: Axes, loc: Literal["best", "center right"] = "best") -> None:
    """One legend for the labelled artists of these axes, with their labels as plain text."""
    handles: list[Artist] = [h for a in (ax, *others) for h in a.get_legend_handles_labels()[0]]
    if handles:
        top = others[-1] if others else ax
        top.legend(handles=handles, loc=loc, fontsize="small", framealpha=0.9, edgecolor="none")


def plain(text: object) -> str:
    """A user's label, which matplotlib must neither parse as a formula nor hide."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label
