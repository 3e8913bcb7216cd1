"""matplotlib, which is imported only when a figure is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from .style import YELLOW

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """`ax` itself, or the axes of a new figure of so many inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plots need matplotlib. Install it: pip install ".[plot]"') from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def panels(ax: Axes | None, count: int, size: tuple[float, float]) -> list[Axes]:
    """Axes side by side, which take the place of `ax` or fill a new figure."""
    ax = axes(ax, size)
    if count == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError("This plot splits ax in two, so ax must come from plt.subplots.")
    parent = ax.figure
    ax.remove()
    return [parent.add_subplot(part) for part in place.subgridspec(1, count)]  # type: ignore[attr-defined]


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even if the axes are in a subfigure."""
    parent: Any = ax.figure
    return parent.figure  # type: ignore[no-any-return]


def shades(*colours: str) -> Colormap:
    """A colour map through the colours. What is not a number is yellow."""
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("shades", colours).with_extremes(bad=YELLOW)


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
