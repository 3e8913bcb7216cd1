"""`draw`: which view a thing gets, and which options that view takes."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import graphviz
import numpy as np

from ..autodiff.internal import Tensor, TensorLike, using
from ..autodiff.program import Program
from ..nn import Module, NeuronGraph, Perceptron
from ..nn.inputs import InputsLike
from ..nn.parts import check_depth, dissect
from ..nn.repeats import folded
from ..nn.structure import undisturbed
from .graph.operations import draw_operations
from .graph.scene import check_options, survey, survey_program
from .network.architecture import draw_architecture
from .network.layers import draw_layers
from .network.neurons import draw_neurons
from .network.units import read
from .render import FORMATS, write

# The first view of each kind is its default.
_VIEWS = {
    Tensor: ("operations",),
    Program: ("operations",),
    Perceptron: ("neurons",),
    NeuronGraph: ("neurons", "layers"),
    Module: ("layers", "architecture", "neurons"),
}


def draw(
    thing: Tensor | Program | Module | Perceptron,
    path: str | os.PathLike[str] | None = None,
    *,
    view: str | None = None,
    x: InputsLike | None = None,
    y: TensorLike | None = None,
    loss: Callable[..., Any] | None = None,
    gradients: bool | None = None,
    max_nodes: int | None = None,
    direction: str | None = None,
    depth: int | None = None,
) -> graphviz.Digraph:
    """Draw a tensor's computation, a recorded program or a network, and change nothing.

    The picture shows itself in a notebook. A `path` that ends in .svg, .png, .pdf or .dot gets it
    as a file.

    view: a tensor or a program has the "operations" view. A module has "layers",
        "architecture" and "neurons", which is the default for a NeuronGraph or a Perceptron.
    x: one sample, for the neurons' states, or a batch, for shapes, flow and activity.
        A model of several inputs takes a tuple or dict of them.
    y, loss: gradients are those of `loss(model(x), y)`. Without a loss they are read from `.grad`.
    gradients: whether to show them. The neurons view does so only if asked, or given a loss.
    max_nodes: the most boxes, neurons or rows to draw. The rest are folded away, and counted.
    direction: "LR" or "TB", for the operations view. By default it suits the graph's shape.
    depth: the levels of modules that the architecture view shows. By default it fits a slide.

    Graphviz's `dot` renders the file, or else the copy in the `plot` extra. With neither, it writes
    the .dot file and raises. The same graph gives the same DOT. Numbers have three significant
    digits, and names appear as typed, up to 120 characters, with control characters spelled out.

    Operations: an array of at most 4 × 3 shows its elements. A leaf whose `.grad` differs from the
    derivative shows both. If leaves have been updated since, it shows what `backward` left, and
    their values now.

    Neurons: the model runs in evaluation mode, and a Perceptron's bias is minus its threshold.
    Arrows too many to label show the gradients in place of the weights, if those are asked for.

    Architecture: the model runs in its present mode. A module that changes nothing has no box.
    Copies marked ×N agree in ops, shapes, wiring, settings and constants, though a loop's constants
    may differ. They show the first and the last copy's gradient, with a bar for the smallest. A
    solid arrow enters the first copy or leaves the last, unless a box names another. The caption
    gives the line at which `forward` takes a value out of the graph. Every input has a box, so a
    dozen may be wider than a slide.

    Layers: the model runs in its present mode. A row is an input, a call of an innermost module
    with its activation, or the plain ops between such calls. Without x, it lists the modules and
    their parameters, with arrows only for a Sequential.
    """
    view = _view(thing, view)
    check_options(max_nodes, direction)
    check_depth(depth)
    if path is not None and Path(path).suffix[1:].lower() not in FORMATS:
        raise ValueError(
            f"Cannot tell a format from {str(path)!r}. End the name in .svg, .png, .pdf or .dot; "
            "for a page that steps through the backward pass, use tm.draw_backward."
        )
    if direction is not None and view != "operations":
        raise ValueError(f"direction= belongs to the operations view, not to the {view} view.")
    if depth is not None and view != "architecture":
        raise ValueError(f'depth= belongs to view="architecture", not to the {view} view.')
    if x is None and view == "architecture":
        raise ValueError(
            "The architecture view follows the data through the model. Pass a batch as x=: one "
            "sample will do, and its values may be zeros."
        )
    if view == "operations" and any(given is not None for given in (x, y, loss)):
        kind = "tensor" if isinstance(thing, Tensor) else "program"
        raise ValueError(f"A {kind} is already computed: x=, y= and loss= are for drawing a model.")
    if (loss is not None and x is None) or (y is not None and loss is None):
        raise ValueError("Gradients come from loss(model(x), y): y= needs loss=, which needs x=.")
    if gradients is None:
        gradients = view != "neurons" or loss is not None
    with undisturbed(None), using(grad=True), np.errstate(all="ignore"):
        if isinstance(thing, Tensor):
            picture = draw_operations(survey(thing, gradients, max_nodes), direction)
        elif isinstance(thing, Program):
            picture = draw_operations(survey_program(thing, max_nodes), direction)
        elif isinstance(thing, Module) and view == "layers":
            picture = draw_layers(thing, x, y, loss, gradients, max_nodes)
        elif isinstance(thing, Module) and view == "architecture":
            anatomy = dissect(thing, x, y, loss, diagnosed=True) if gradients else dissect(thing, x)
            picture = draw_architecture(folded(anatomy), depth, max_nodes)
        else:
            picture = draw_neurons(read(thing, x, y, loss, gradients), max_nodes)
    if path is not None:
        write(picture, Path(path))
    return picture


def _view(thing: object, view: str | None) -> str:
    views = next((views for kind, views in _VIEWS.items() if isinstance(thing, kind)), None)
    if views is None:
        raise TypeError(
            f"draw takes a Tensor, a Program, a Module or a Perceptron, not a "
            f"{type(thing).__name__}. To see a function, draw its result, as in "
            "tm.draw(f(tm.Tensor(1.0, requires_grad=True))), or its program, tm.record(f, 1.0)."
        )
    if view not in (None, *views):
        raise ValueError(
            f"A {type(thing).__name__} has the view {' or '.join(map(repr, views))}, not {view!r}."
            + (" For a model's operations, draw its output." if view == "operations" else "")
        )
    return view or views[0]
