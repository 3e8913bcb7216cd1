"""The parts of a program: its values, and the tensors that it shares with the world outside."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..interface.arrays import Array, Shape
from ..mode import Scope
from ..op import Op
from ..tensor import Tensor


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One value: an op's result, a constant (it has a `value`), or else an input or state.

    It reads like a tensor of a graph, but has only the shape and dtype of the numbers.
    """

    shape: Shape
    dtype: np.dtype[Any]
    op: Op | None
    inputs: tuple[Node, ...]
    args: Mapping[str, Any]
    line: str  # the user's line that made it, as "file:number"
    scope: Scope | None  # the innermost module call that made it
    value: Array | None = None
    name: str | None = None
    requires_grad: bool = False  # as its tensor did in the recorded run
    no_grad: bool = False  # whether the op ran under `no_grad`
    serves: Node | None = None  # the node whose gradient rule made it

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def types(self) -> list[tuple[Shape, np.dtype[Any]]]:
        """The shape and dtype of each output: one, unless its op has several."""
        fields = [self.dtype[name] for name in self.dtype.names or ()]
        return [(x.shape, x.base) for x in fields] or [(self.shape, self.dtype)]


@dataclass(eq=False)
class State:
    """A tensor that existed before the run, such as a parameter, and what the run did with it."""

    tensor: Tensor
    value: Node
    needs_grad: bool | None
    new_needs_grad: bool | None
    new_value: Node | None = None
    reads_grad: bool = False
    grad: Node | None = None  # what it read, unless that was None
    sets_grad: bool = False
    new_grad: Node | None = None
    in_place: bool = False  # whether the new value went into the array that it had

    def nodes(self) -> list[Node]:
        return [x for x in (self.value, self.new_value, self.grad, self.new_grad) if x]
