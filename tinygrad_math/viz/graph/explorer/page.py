"""The page as one file: its markup, style and scripts, and the data that they show."""

from __future__ import annotations

import json
import linecache
import os
from collections import Counter
from importlib import resources
from typing import Any

from ....autodiff import Tensor
from ....autodiff.internal import line_of
from ....nn import Module
from ... import style
from ...labels import ALARMS, counted, dimensions, number, shown
from ..outline import Box, Fold, Vertex, value_of
from ..scene import Scene, calls_of
from . import equations
from .equations import Equation, Parts
from .groups import Group, Item, grouped
from .symbols import Symbols, described

_SCRIPTS = ("model.js", "layout.js", "camera.js", "canvas.js", "panels.js", "controls.js")
_COLOURS = ("INK", "MUTED", "LINE", "PALE", "BLUE", "GRADIENT", "PARAMETER", "INPUT", "OUTPUT")
_HINT = "Next applies the chain rule, op by op. Click a box to look inside it."


def page_of(scene: Scene, max_nodes: int | None, direction: str | None) -> str:
    def read(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text("utf-8")

    data = _Contents(scene).data() | {"maxNodes": max_nodes, "direction": direction}
    colours = {name.lower(): getattr(style, name) for name in _COLOURS}
    colours["broken"] = ALARMS["not finite"]
    variables = "".join(f"--{name}: {value}; " for name, value in colours.items())
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    inserts = [
        f":root {{ {variables}}}\n{read('canvas.css')}{read('page.css')}",
        text.replace("<", "\\u003c"),  # so that no name can end the script
        "\n".join(map(read, _SCRIPTS)),
        "",
    ]
    pieces = read("page.html").split("/* insert */")
    return "".join(piece + insert for piece, insert in zip(pieces, inserts, strict=True))


class _Contents:
    """The data, which model.js describes."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.symbols = scene, Symbols(scene)
        self.parts = Parts(scene, self.symbols)
        boxes = [x for x in scene.outline.boxes if isinstance(x, Fold) or x in self.symbols.names]
        self.ids = {box: i for i, box in enumerate(boxes)}
        self.sources: dict[Box, dict[Box, None]] = {box: {} for box in boxes}
        self.slopes: dict[Box, dict[Any, float]] = {box: {} for box in boxes}
        for edge in scene.outline.edges:
            if edge.source in self.ids:
                self.sources[edge.target][edge.source] = None
            if edge in scene.slopes and not isinstance(edge.source, Fold):
                slopes = self.slopes[edge.target]
                slopes[edge.source] = slopes.get(edge.source, 0) + scene.slopes[edge]

    def data(self) -> dict[str, Any]:
        scene, root = self.scene, self.symbols(self.scene.root)
        ops = [box for box in self.ids if (box.ops if isinstance(box, Fold) else box.op)]
        start = Equation([f"∂{root}/∂{root}"], ["= 1"], notes=[_HINT])
        return {
            "root": root,
            "nodes": [self.fold(x) if isinstance(x, Fold) else self.tensor(x) for x in self.ids],
            "tree": self.item(grouped(scene, list(self.ids))),
            "forward": [self.step(box, equations.forward(self.symbols, box)) for box in ops],
            "backward": [
                self.step(scene.root, [start]) | {"title": f"Start at the output, {root}"},
                *(
                    self.step(x, equations.backward(self.symbols, self.parts, self.slopes[x], x))
                    for x in reversed(ops)
                ),
            ],
        }

    def item(self, item: Item) -> Any:
        if isinstance(item, Group):
            return {"name": item.name, "kind": item.kind, "items": list(map(self.item, item.items))}
        return self.ids[item]

    def step(self, box: Box, lines: list[Equation]) -> dict[str, Any]:
        if isinstance(box, Fold):
            title = counted(len(box.ops), "hidden op")
        else:
            title = f"{self.symbols(box)} = {self.symbols.definition(box)}"
        written = [{key: value for key, value in vars(line).items() if value} for line in lines]
        return {"node": self.ids[box], "title": title, "lines": written}

    def inputs(self, box: Box) -> list[dict[str, Any]]:
        slopes = self.slopes[box]
        return [
            {"node": self.ids[x]} | ({"slope": number(slopes[x])} if x in slopes else {})
            for x in self.sources[box]
        ]

    def tensor(self, x: Vertex) -> dict[str, Any]:
        scene, value = self.scene, value_of(x)
        role = "op" if x.op else "variable" if x.requires_grad else "input"
        node: dict[str, Any] = {
            "name": self.symbols.names[x],
            "symbol": self.symbols(x),
            "isNamed": id(x) in scene.names,
            "role": "output" if x is scene.root else role,
            "ops": int(bool(x.op)),
            "inputs": self.inputs(x),
            "module": self.module(x),
            "line": _line(x),
        }
        if x.op:
            node |= {"op": shown(x.op.name), "formula": self.symbols.definition(x)}
        if value is not None:
            shape = dimensions(x.shape) if x.ndim else None
            node |= {"shape": shape, "dtype": x.dtype.name, "value": described(value)}
        if x in scene.grads:
            node["grad"] = described(scene.grads[x])
            node["parts"] = [
                {"from": self.ids[p.source], "amount": p.amount.brief, "total": p.total.brief}
                for p in self.parts.of.get(x, ())
            ]
        return {key: value for key, value in node.items() if value or key == "inputs"}

    def module(self, x: Vertex) -> str | None:
        modules = [call.module for call in calls_of(x) if isinstance(call.module, Module)]
        if not modules:
            return None
        path, kind = self.scene.names.get(id(modules[-1])), type(modules[-1]).__name__
        return shown(f"{path} ({kind})" if path else kind)

    def fold(self, fold: Fold) -> dict[str, Any]:
        kinds = Counter(shown(node.op.name) for node in fold.ops if node.op).most_common(8)
        count = counted(len(fold.ops), "op") if fold.ops else f"{len(fold.leaves):,} leaves"
        return {
            "name": f"{count} hidden",
            "role": "hidden",
            "ops": len(fold.ops),
            "inputs": self.inputs(fold),
            "contents": ", ".join(f"{n:,} {kind}" for kind, n in kinds),
        }


def _line(x: Vertex) -> dict[str, str] | None:
    """The code that made it, and its place without the folders, since a page gets passed on."""
    if not (isinstance(x, Tensor) and (line := line_of(x))):
        return None
    file, _, row = line.rpartition(":")
    code = linecache.getline(file, int(row)).strip()
    return {"place": shown(f"{os.path.basename(file)}:{row}"), "code": shown(code)}
