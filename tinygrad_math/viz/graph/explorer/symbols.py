"""What the page calls each tensor, and how it writes numbers."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import numpy as np

from ....nn.run import norm
from ...labels import dimensions, number, shown
from .. import notation
from ..operations import element, summary
from ..outline import Fold, Vertex, value_of
from ..scene import Scene

SPELLED = 8
"""The most operands of one op that get equations."""

_CORNER = 5  # the rows and columns of an array that are shown
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Symbols:
    """A name for each tensor that the page mentions. No two are alike, or equations would lie."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        drawn = [box for box in scene.outline.boxes if not isinstance(box, Fold)]
        operands = [x for node in drawn for x in node.inputs[:SPELLED]]
        tensors = [x for x in dict.fromkeys([*drawn, *operands]) if not self.literal(x)]
        order = {x: i for i, x in enumerate(scene.inner)}
        tensors.sort(key=lambda x: order.get(x, -1))
        given = {x: shown(name) for x in tensors if (name := x.name or scene.names.get(id(x)))}
        uses = Counter(given.values())
        taken, counts = set(uses), Counter[str]()

        def fresh(stem: str, digits: dict[int, int]) -> str:
            while True:
                counts[stem] += 1
                if (name := stem + str(counts[stem]).translate(digits)) not in taken:
                    taken.add(name)
                    return name

        self.names: dict[Vertex, str] = {}
        for x in tensors:
            usual = "L" if x is scene.root else "target" if x in scene.targets else None
            if x in given:
                self.names[x] = given[x] if uses[given[x]] == 1 else fresh(given[x], _LOWERED)
            elif usual and usual not in taken:
                self.names[x] = usual
                taken.add(usual)
            else:
                self.names[x] = fresh("v" if x.op else "w" if x.requires_grad else "c", {})

    def literal(self, x: Vertex) -> str | None:
        """The digits of a bare number that is short enough to stand in a formula, with no box."""
        if self.scene.is_constant(x) and not x.name:
            digits = str(value_of(x)[()]).removesuffix(".0").replace("-", "−")
            return digits if len(digits) <= 7 else None
        return None

    def __call__(self, x: Vertex) -> str:
        """The tensor in a formula. A name that could be read as arithmetic is quoted."""
        if digits := self.literal(x):
            return notation.factor(digits)
        name = self.names[x]
        is_word = re.fullmatch(r"(\d+\.)*[^\W\d][\w.′'\[\]]*", name)
        return name if is_word else f"“{name}”"

    def operands(self, node: Vertex) -> list[str]:
        return [self(x) for x in node.inputs[:SPELLED]]

    def definition(self, node: Vertex) -> str:
        return notation.expression(node, self.operands(node))


def is_exact(value: Any) -> bool:
    """Whether the digits that the page shows are all that the number, or each number, has."""
    array = np.asarray(value)
    return array.dtype.kind != "f" or all(
        array.dtype.type(plain(number(float(x)))) == x for x in array.flat
    )


def plain(digits: str) -> str:
    """A number of the page, as Python reads it."""
    return digits.replace("−", "-").replace("∞", "inf")


def cells(value: Any) -> list[list[str]]:
    """The corner of an array's first matrix."""
    grid = np.atleast_2d(value)
    grid = grid[(0,) * (grid.ndim - 2)]
    return [[element(x) for x in row[:_CORNER]] for row in grid[:_CORNER]]


def in_brief(value: Any) -> str:
    """What a box has room for: a number itself, or the norm of an array of floats."""
    return number(norm(value)) if value.size > 1 and value.dtype.kind == "f" else summary(value)


def described(value: Any) -> dict[str, Any]:
    """An array in brief, in a sentence, and by its first elements."""
    brief = in_brief(value)
    if value.size < 2:
        is_real = value.size and value.dtype.kind == "f" and np.isfinite(value).all()
        digits = f"{value.item() + 0.0:.6g}".replace("-", "−") if is_real else brief
        return {"brief": brief, "about": digits}
    is_norm, corner = value.dtype.kind == "f", cells(value)
    about = f"{summary(value)}, norm {brief}" if is_norm else brief
    found = {"brief": brief, "isNorm": is_norm, "about": about, "cells": corner}
    if len(corner) * len(corner[0]) < value.size:
        ends = [f":{min(n, _CORNER)}" for n in value.shape[-2:]]
        where = ", ".join(["0"] * (value.ndim - 2) + ends)
        found["corner"] = f"[{where}] of {dimensions(value.shape)}"
    return found
