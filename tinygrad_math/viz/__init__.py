"""Pictures: graphs drawn by Graphviz, and figures drawn by matplotlib."""

from . import plot
from ._backward import draw_backward
from ._draw import draw

__all__ = ["draw", "draw_backward", "plot"]
