"""Turning DOT into a file: by the system's `dot`, or else by the Graphviz inside pygraphviz."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import graphviz

from .style import INK, LINE

FORMATS = ("svg", "png", "pdf", "dot")


class NoRendererError(RuntimeError):
    """Neither Graphviz is installed."""


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A Digraph that shows itself in a notebook through either renderer."""

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        return {"image/svg+xml": render(self, "svg").decode()}


def blank(**settings: str) -> Picture:
    """An empty picture in the house style."""
    font = {"fontname": "Helvetica", "fontcolor": INK}
    return Picture(
        "picture",
        graph_attr={**font, "pad": "0.2", "bgcolor": "white", "tooltip": " ", **settings},
        node_attr={**font, "shape": "plain"},
        edge_attr={**font, "color": LINE, "arrowsize": "0.65"},
    )


def render(picture: Picture, kind: str) -> bytes:
    """The bytes of a file of this kind."""
    if kind == "dot":
        return str(picture.source).encode()
    if kind == "png":  # twice a screen's resolution, within what a viewer opens with ease
        picture = picture.copy()
        picture.graph_attr.update(dpi="144", size="36,36")
    if shutil.which("dot"):
        return bytes(picture.pipe(format=kind, quiet=True))
    try:
        import pygraphviz
    except ImportError:
        raise NoRendererError(
            'Drawing needs Graphviz. Install it with pip install ".[plot]", or install the `dot` '
            "program (apt install graphviz, brew install graphviz)."
        ) from None
    return bytes(pygraphviz.AGraph(string=picture.source).draw(format=kind, prog="dot"))


def write(picture: Picture, path: Path) -> None:
    """Write the file that the suffix names. With no renderer, write the DOT beside it and raise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.write_bytes(render(picture, path.suffix[1:].lower()))
    except NoRendererError as error:
        source = path.with_suffix(".dot")
        source.write_bytes(render(picture, "dot"))
        raise NoRendererError(f"{error} The picture's source is in {source}.") from None
