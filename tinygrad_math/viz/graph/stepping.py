"""`draw_backward`: a page that steps through the backward pass, one op at a time."""

from __future__ import annotations

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import (
    Observer,
    dense,
    observing,
    pull_back,
    unbroadcast,
    using,
)
from ...nn.structure import undisturbed
from ..labels import counted, dimensions, number, shown
from ..render import render
from ..style import GRADIENT
from . import notation
from .operations import draw_operations, summary
from .outline import Box, Fold, Vertex, value_of
from .scene import LARGEST, Scene, check_options, survey

_LINES = 8  # the most operands that one step spells out

Use = tuple[Box, Vertex, int | None]
"""A box, a tensor that it reads, and as which operand. A fold's uses of a tensor count as one."""


def draw_backward(
    loss: Tensor,
    path: str | os.PathLike[str],
    *,
    max_nodes: int | None = None,
    direction: str | None = None,
) -> Path:
    """Write one HTML file that steps through `loss.backward()`, and return its path.

    Each step lights an op and spells out the chain rule for its operands. The page needs no
    network, and no `.grad` changes. `max_nodes` and `direction` are those of `draw`.
    """
    if not isinstance(loss, Tensor):
        raise TypeError(f"draw_backward takes the loss, a Tensor, not a {type(loss).__name__}.")
    if (path := Path(path)).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"draw_backward writes a web page, so end {str(path)!r} in .html.")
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
    check_options(max_nodes, direction)
    with undisturbed(None), using(grad=True), np.errstate(all="ignore"):
        scene = survey(loss, True, max_nodes)
        if scene.changed:
            raise RuntimeError(
                "A leaf was updated after this loss was computed, so its backward pass cannot be "
                "retraced. Draw it before the optimizer's step, or compute the loss again."
            )
        if scene.too_large:
            raise ValueError(
                f"draw_backward steps through at most {LARGEST:,} ops, and this graph has "
                f"{len(scene.inner):,}. Draw a smaller case, or use tm.draw."
            )
        _name_the_rest(scene)
        data = {
            "gradientColour": GRADIENT.lower(),
            "steps": list(_steps(scene, _Shares(scene, loss).found)),
        }
        svg = render(draw_operations(scene, direction), "svg").decode()
    template = resources.files(__package__).joinpath("stepping.html").read_text("utf-8")
    start, middle, end = template.split("<!-- insert -->")
    script = json.dumps(data).replace("<", "\\u003c")  # so that no name can end the script
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(start + svg[svg.index("<svg") :] + middle + script + end, "utf-8")
    return path


def _name_the_rest(scene: Scene) -> None:
    taken = set(scene.names.values())
    fresh = (f"v{i}" for i in itertools.count(1) if f"v{i}" not in taken)
    for x in scene.outline.boxes:
        if isinstance(x, Tensor) and id(x) not in scene.names and not scene.is_constant(x):
            usual = "L" if x is scene.root else "target" if x in scene.targets else None
            scene.aliases[x] = usual if usual and usual not in taken else next(fresh)
            taken.add(scene.aliases[x])


def _name(scene: Scene, x: Vertex) -> str:
    if isinstance(scene.outline.box_of[x], Fold):
        return "hidden"
    if scene.is_constant(x):
        return _factor(summary(value_of(x)))
    return shown(scene.names.get(id(x)) or scene.aliases[x])


def _factor(digits: str) -> str:
    return f"({digits})" if digits.startswith("−") else digits


class _Shares(Observer):
    """What each use adds to a gradient, as seen in a backward pass of the engine itself."""

    def __init__(self, scene: Scene, loss: Tensor) -> None:
        self.box_of = scene.outline.box_of
        uses = [self.use(node, i) for node in scene.inner for i in range(len(node.inputs))]
        self.found = {
            (box, x, i): np.zeros(x.shape, x.dtype)
            for box, x, i in dict.fromkeys(uses)
            if x in scene.grads and self.box_of[x] is not box
        }
        with observing(self):
            pull_back(loss, [x for x in scene.grads if isinstance(x, Tensor) and not x.op])

    def use(self, node: Vertex, i: int) -> Use:
        box = self.box_of[node]
        return box, node.inputs[i], i if box is node else None

    def passed(self, node: Tensor, position: int, g: Any, part: Any) -> None:
        if (use := self.use(node, position)) in self.found:
            self.found[use] += dense(unbroadcast(part, node.inputs[position]))


def _steps(scene: Scene, shares: dict[Use, Any]) -> Iterator[dict[str, Any]]:
    """For each step: what to light, what to say, and the gradients that it sets or adds to."""
    drawn, root = scene.outline, _name(scene, scene.root)
    ids = {box: f"n{i}" for i, box in enumerate(drawn.boxes)}
    uses: dict[Box, list[Use]] = {}
    for use in shares:
        uses.setdefault(use[0], []).append(use)
    waiting = Counter(x for _, x, _ in shares)
    totals: dict[Vertex, Any] = {}
    yield {
        "node": ids[scene.root],
        "title": f"Start at the output, {root}",
        "lines": [[f"∂{root}/∂{root}", "=", "1", "", ""]],
        "done": [ids[scene.root]],
    }
    for box in reversed(drawn.boxes):
        if isinstance(box, Tensor) and not box.op:
            continue
        lines: list[list[str]] = []
        done, partial = [ids[box]], {}
        for use in uses.get(box, ()):
            x = use[1]
            earlier = x in totals
            totals[x] = totals[x] + shares[use] if earlier else shares[use]
            waiting[x] -= 1
            if len(lines) < _LINES:
                lines.append(_line(scene, use, shares[use], totals[x] if earlier else None))
            if x in ids and not waiting[x]:
                done.append(ids[x])
            elif x in ids and x.size == 1:
                partial[ids[x]] = summary(totals[x])
        if (more := len(uses.get(box, ())) - _LINES) > 0:
            lines.append(["", "", f"and {counted(more, 'more operand')}", "", ""])
        fed = {drawn.box_of[x] for _, x, _ in uses.get(box, ())}
        edges = [i for i, e in enumerate(drawn.edges) if e.target is box and e.source in fed]
        if not isinstance(box, Fold) or box.ops:
            yield {
                "node": ids[box],
                "edges": [f"e{i}" for i in edges],
                "sources": sorted(ids[source] for source in fed),
                "title": _title(scene, box),
                "lines": lines,
                "done": done + [ids[s] for s in drawn.boxes if s in fed and _holds_leaves(s)],
                "partial": partial,
            }


def _holds_leaves(box: Box) -> bool:
    return isinstance(box, Fold) and not box.ops


def _title(scene: Scene, box: Box) -> str:
    if isinstance(box, Fold):
        return f"Back through {counted(len(box.ops), 'hidden op')}"
    operands = [_name(scene, x) for x in box.inputs[:7]]
    return f"{_name(scene, box)} = {shown(notation.expression(box, operands))}"


def _line(scene: Scene, use: Use, share: Any, total: Any) -> list[str]:
    """One use's chain rule: the gradient, = or +=, the formula, its numbers, and a remark."""
    node, x, i = use
    root, name = _name(scene, scene.root), _name(scene, x)
    numbers = summary(share)
    remarks = [f"shape {dimensions(x.shape)}"] if x.size != 1 else []
    if isinstance(node, Fold) or i is None:
        formula = "the sum over the hidden paths"
    else:
        out, operands = _name(scene, node), [_name(scene, t) for t in node.inputs[:3]]
        g, local = f"∂{root}/∂{out}", f"∂{out}/∂{name}"
        formula = notation.product(node, i, g, operands) or f"{g} × {local}"
        if slope := notation.slope(node, i, out, operands):
            remarks.insert(0, f"{local} = {slope}")
        if node.op and node.op.elementwise and x.size != node.size:
            remarks.append("summed over the axes that were broadcast")
        slopes = [s for e, s in scene.slopes.items() if e.target is node and e.operand == i]
        if slopes and not np.isfinite(slopes[0]) and not share.any():
            remarks.append("this branch was not taken, so it adds nothing")
        elif slopes:
            numbers = f"{summary(scene.grads[node])} × {_factor(number(slopes[0]))} = {numbers}"
    if total is not None:
        remarks.append(f"the total is now {summary(total)}")
    sign = "=" if total is None else "+="
    return [f"∂{root}/∂{name}", sign, formula, f"= {numbers}", "; ".join(remarks)]
