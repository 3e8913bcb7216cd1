"""Pictures: graphs drawn by Graphviz, and figures drawn by matplotlib."""

from . import plot
from .graph.stepping import draw_backward
from .views import draw

__all__ = ["draw", "draw_backward", "plot"]
