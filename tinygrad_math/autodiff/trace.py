"""A function's run as a flat program of primitives, for the compiler, analyser and exporter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array, Shape
from .elementwise import cast, copy, detach
from .mode import user_line, using
from .op import Op
from .tensor import Tensor, TensorLike, as_tensor
from .tree import flatten


@dataclass(eq=False, slots=True)
class Node:
    """One value of a program: an op's result, a constant (it has a `value`), or else an input."""

    shape: Shape
    dtype: np.dtype[Any]
    op: Op | None = None
    inputs: tuple[Node, ...] = ()
    args: Mapping[str, Any] = field(default_factory=dict)
    value: Array | None = None
    line: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Tracer:
    """The tape that builds a program. It folds built-in ops on constants, and drops copies."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.current: dict[Tensor, Node] = {}
        self.outside: dict[Tensor, Node] = {}
        """Tensors that existed before the trace, with the input that stands for each."""
        self.escapes: list[str] = []
        """How and where Python saw a value. If it did, the program may hold for this run only."""

    def node(self, tensor: Tensor) -> Node:
        """The node that holds the tensor's present value."""
        if tensor not in self.current:
            self.outside[tensor] = self.add(tensor)
        return self.current[tensor]

    def add(self, tensor: Tensor, **fields: Any) -> Node:
        node = self.current[tensor] = Node(tensor.shape, tensor.dtype, line=user_line(), **fields)
        self.nodes.append(node)
        return node

    def created(self, tensor: Tensor, source: Tensor | None) -> None:
        if source is None:
            self.add(tensor, value=np.array(tensor._data))
        else:
            self.applied(cast, [source], {"dtype": tensor.dtype}, tensor)

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        nodes = tuple(map(self.node, inputs))
        if op in (copy, detach, cast) and nodes[0].dtype == out.dtype:
            self.current[out] = nodes[0]
        elif op.pure and op._built_in and all(node.value is not None for node in nodes):
            self.created(out, None)
        else:
            self.add(out, op=op, inputs=nodes, args=args)

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        self.node(tensor)
        self.current[tensor] = self.node(value)

    def touching(self, tensor: Tensor) -> None:
        self.node(tensor)

    def touching_grad(self, tensor: Tensor, *, read: bool) -> None:
        self.node(tensor)

    def differentiating(self, nodes: Sequence[Tensor]) -> None:
        if any(node in self.outside or node not in self.current for node in nodes):
            self.escaped("Differentiating a graph that was built outside the function")

    def escaped(self, how: str) -> None:
        self.escapes.append(f"{how} at {user_line()}")


def needed(nodes: Sequence[Node], results: Iterable[Node]) -> list[Node]:
    """The nodes, in order, that the results or an impure op depend on."""
    live = set(results)
    for node in reversed(nodes):
        if node in live or (node.op and not node.op.pure):
            live.add(node)
            live.update(node.inputs)
    return [node for node in nodes if node in live]


@dataclass
class Program:
    """Straight-line code: every node comes after its inputs."""

    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]
    captured: dict[Node, Tensor]
    """The other inputs: tensors such as parameters, which the function found for itself."""
    escapes: list[str]


def trace(function: Callable[..., Any], *arguments: TensorLike) -> Program:
    """Run a function of tensors once, and return the primitives that its results depend on."""
    tracer = Tracer()
    tensors = [as_tensor(x).detach() for x in arguments]
    inputs = [tracer.node(x) for x in tensors]
    with using(tape=tracer, anomaly=False):
        outputs = [tracer.node(as_tensor(y)) for y in flatten(function(*tensors))[0]]
    nodes = needed(tracer.nodes, [*inputs, *outputs])
    used = set(nodes).difference(inputs)
    captured = {node: tensor for tensor, node in tracer.outside.items() if node in used}
    return Program(nodes, inputs, outputs, captured, tracer.escapes)
