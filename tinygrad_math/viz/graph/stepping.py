"""`draw_backward`: a page to explore a computation, and to step through both of its passes."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff import Op, Tensor
from ...autodiff.internal import (
    Observer,
    ancestors,
    changed_inputs,
    observing,
    set_aside,
    set_line,
    user_line,
    using,
)
from ...nn import Module
from ...nn.structure import undisturbed
from ..style import LINE
from .explorer.page import page_of
from .explorer.unrolling import unrolled
from .outline import generous_outline
from .scene import LARGEST, check_options, survey_by

MOST = 2_000
"""The most ops that a page holds one by one."""

if TYPE_CHECKING:
    _LocalPath = Path
else:
    _LocalPath = type(Path())  # Path itself cannot be subclassed before Python 3.12


class PagePath(_LocalPath):
    """The path of a page, which shows that page in a notebook."""

    def _repr_html_(self) -> str | None:
        if not (self.suffix.lower() in (".html", ".htm") and self.is_file()):
            return None
        return (
            f'<div><iframe srcdoc="{html.escape(self.read_text("utf-8"))}" sandbox="allow-scripts" '
            'title="The backward pass" style="box-sizing: border-box; width: 100%; '
            f'height: 640px; border: 1px solid {LINE}"></iframe></div>'
        )


def draw_backward(
    loss: Tensor | Callable[[], Tensor],
    path: str | os.PathLike[str],
    *,
    max_nodes: int | None = None,
    direction: str | None = None,
) -> Path:
    """Write one HTML file that steps through a loss and its `backward()`, and return its path.

    The page needs no network, the path shows it in a notebook, and no `.grad` changes.

    loss: a tensor, or a function of no arguments that computes it. Given a function, the page
        also shows the line of code that made each tensor.
    max_nodes: groups start open as far as this many boxes. By default, as far as fits the window.
    direction: "LR" (across) or "TB" (down). By default it suits the window.

    The page's ? button lists its keys. `page.html#7` opens at backward step 7, and `#f7` at forward
    step 7. A gradient reads "so far" until every op that uses the tensor has added its part.
    Tensors with no name are v1 (a result), w1 (a leaf with a gradient) or c1 (data).

    A Python loop is known by ops that repeat, so its rounds may differ from yours. `scan`,
    `while_loop`, `cond` and `checkpoint` are written out if there is room. Of more than 2,000 ops,
    the page keeps 1,000 at each end, the first NaN, and up to 100 named tensors between.
    """
    if (path := Path(path)).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"draw_backward writes a web page, so end {str(path)!r} in .html.")
    check_options(max_nodes, direction)
    with undisturbed(None), using(grad=True), ExitStack() as undo:
        with observing(_Witness(undo)):
            root = _checked(loss() if callable(loss) and not isinstance(loss, Module) else loss)
        with np.errstate(all="ignore"):
            root = unrolled(root, MOST)
            scene = survey_by(root, True, lambda inner, sizes: generous_outline(inner, sizes, MOST))
            page = page_of(scene, max_nodes and int(max_nodes), direction)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return PagePath(path)


class _Witness(Observer):
    """Notes the line that makes each tensor, and has assignments undone afterwards."""

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo

    def created(self, tensor: Tensor, source: Tensor | None) -> None:
        set_line(tensor, user_line())

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        set_line(out, user_line())

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        self.undo.callback(set_aside(tensor))


def _checked(loss: object) -> Tensor:
    if not isinstance(loss, Tensor):
        raise TypeError(
            "draw_backward takes the loss, a Tensor, or a function that returns it, not a "
            f"{type(loss).__name__}."
        )
    if loss.op is None:
        raise ValueError(
            "This tensor has no graph to step through. Compute it from a tensor that has "
            "requires_grad=True, outside no_grad and jit."
        )
    if loss.size != 1:
        raise ValueError(
            f"The backward pass starts from one number, but this tensor has shape {loss.shape}. "
            "Reduce it with .sum() or .mean()."
        )
    inner, _ = ancestors(loss)
    if changed_inputs(inner):
        raise RuntimeError(
            "A leaf was updated after this loss was computed, so its backward pass cannot be "
            "retraced. Draw it before the optimizer's step, or compute the loss again."
        )
    if len(inner) > LARGEST:
        raise ValueError(
            f"draw_backward steps through at most {LARGEST:,} ops, and this graph has "
            f"{len(inner):,}. Draw a smaller case, or use tm.draw."
        )
    return loss
