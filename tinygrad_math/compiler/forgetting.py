"""A tape that keeps a recorded call's memory small.

A graph holds every value, and after `backward` every gradient, though few are read again. Here the
large ones give way to recipes: all inner gradients, and all values but products. What is still in
reach when the call ends is computed again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..autodiff import Op, Tensor
from ..autodiff.internal import MODE, Array, Recipe, array_of, dense, evaluate, set_array, wrap
from ..autodiff.program import Node, Tape

LARGE = 1 << 15
"""The bytes from which an array is worth a recipe."""

_MAX_DEPTH = 6
"""Of the ops between a forgotten value and ones that are kept. It bounds the work done again."""

_RECENT = 3
"""Forgotten arrays that are still kept, since the next ops are likely to read them."""


class ForgetfulTape(Tape):
    def __init__(self) -> None:
        super().__init__(keeps=False)
        self.forgets = True
        self.recent = deque[Array](maxlen=_RECENT)
        self.in_pass: dict[Node, Recipe | None] = {}
        """What the running backward pass has made, with any recipe. Nothing can change those."""

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        super().applied(op, inputs, args, out)
        if out.op is None:
            if self.serving and self.node(out) is self.nodes[-1]:
                self.in_pass.setdefault(self.nodes[-1], self._recipe(op, inputs, args, out))
        elif not op.is_product:
            recipe = self._recipe(op, inputs, args, out)
            if recipe is not None and recipe.depth <= _MAX_DEPTH:
                self.recent.append(array_of(out))
                set_array(out, recipe)

    def _recipe(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> Recipe | None:
        """It has copies of the leaves, since those can change. None if they would take too much."""
        array = array_of(out)
        repeatable = op.pure and op.built_in and op.output_count == 1
        is_alone = len(MODE.get().observers) == 1  # another may read the arrays, or keep them
        if not (self.forgets and is_alone and repeatable and array.nbytes >= LARGE):
            return None
        values, room = [], array.nbytes
        for x in inputs:
            value = array_of(x)
            if (node := self.node(x)) in self.in_pass:
                value = value if self.in_pass[node] is None else self.in_pass[node]
            elif x.op is None or x in self.state:
                if (room := room - value.size * value.dtype.itemsize) < 0:
                    return None
                value = value.copy("K")
            values.append(value)
        return Recipe(array, partial(evaluate, op, args=args), values, self.recent)

    def differentiating(self) -> None:
        self.in_pass = {}

    def keeping(self, g: Any) -> Any:
        """The pass still needs g itself, so the recipe goes into a twin."""
        g = dense(g)
        if not isinstance(g, Tensor) or (recipe := self.in_pass.get(self.node(g))) is None:
            return super().keeping(g)
        self.current[twin := wrap(recipe)] = self.node(g)
        return twin

    def differentiated(self, found: Mapping[Tensor, Any]) -> None:
        super().differentiated(found)
        self.in_pass = {}

    def reading_grad(self, tensor: Tensor) -> None:
        if tensor.op is not None:
            self.remember()  # an inner gradient is a leaf, which could be updated in place
        super().reading_grad(tensor)

    def escaped(self, how: str, tensor: Tensor | None = None) -> None:
        self.remember()  # Python could write into an array that a recipe reads
        super().escaped(how, tensor)

    def remember(self) -> None:
        """Give each tensor that still exists its array back, and forget no more."""
        if self.forgets:
            given = set[int]()  # two twins may have one recipe
            for x, _ in self.current.items():
                if type(value := array_of(x)) is Recipe:
                    set_array(x, value.array().copy("K") if id(value) in given else value.array())
                    given.add(id(value))
            self.forgets, self.in_pass = False, {}  # only now, so that it can go on after Ctrl-C
            self.recent.clear()
