"""Pictures: graphs drawn by Graphviz, and figures drawn by matplotlib."""

from . import plot

__all__ = ["plot"]
