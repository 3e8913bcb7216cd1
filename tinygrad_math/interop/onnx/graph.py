"""An ONNX graph under construction, whose values have operators so that rules read as formulas."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from ...autodiff.internal import Array
from ...autodiff.program import Node
from .batch import Recordings, Symbolic

_PREDICATES = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN")


def element_type(dtype: DTypeLike) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@dataclass(frozen=True)
class Value:
    """A named tensor in the graph. `x.apply("Max", y)` is the node Max(x, y)."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def apply(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """A number among the other inputs takes this value's dtype, and a list is of int64."""
        dtype = bool if kind in _PREDICATES else np.int64 if kind[:3] == "Arg" else self.dtype
        return self.graph.add(kind, [self, *map(self.like, others)], dtype, **attributes)

    def like(self, other: Any) -> Value:
        if isinstance(other, Value):
            return other
        return self.graph.constant(other, np.int64 if isinstance(other, list) else self.dtype)

    def astype(self, dtype: DTypeLike) -> Value:
        if self.dtype == dtype:
            return self
        return self.graph.add("Cast", [self], dtype, to=element_type(dtype))

    def where(self, condition: Value, otherwise: Any) -> Value:
        """This value where the condition holds."""
        return self.graph.add("Where", [condition, self, self.like(otherwise)], self.dtype)

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __rtruediv__(self, other: Any) -> Value:
        return self.like(other) / self

    def __lt__(self, other: Any) -> Value:
        return self.apply("Less", other)

    def __gt__(self, other: Any) -> Value:
        return self.apply("Greater", other)

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __abs__(self) -> Value:
        return self.apply("Abs")


class Graph:
    """Nodes and initializers, for a program whose inputs have the given names."""

    def __init__(self, recordings: Recordings, names: Sequence[str]) -> None:
        self.recordings = recordings
        pairs = zip(names, recordings.first.inputs, strict=True)
        self.inputs = [Value(self, name, node.dtype) for name, node in pairs]
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, Array] = {}
        self._computed: dict[Symbolic, Value] = {}
        self._prefix = ""

    def inner(self, recordings: Recordings) -> Graph:
        """A graph for the body of the next node. It can read all that this one has so far."""
        inner = copy.copy(self)
        inner.recordings, inner.nodes, inner._computed = recordings, [], {}
        inner._prefix = self.next_name("body")
        return inner

    def next_name(self, kind: str) -> str:
        return f"{self._prefix}/{kind}_{len(self.nodes)}"

    def add(
        self, kind: str, inputs: Sequence[Value], dtype: DTypeLike, name: str = "", **settings: Any
    ) -> Value:
        name = name or self.next_name(kind)
        sources = [x.name for x in inputs]
        self.nodes.append(onnx.helper.make_node(kind, sources, [name], name, **settings))
        return Value(self, name, np.dtype(dtype))

    def add_several(self, kind: str, inputs: Sequence[Value], node: Node) -> list[Value]:
        """An operator with an output for each of the node's, and its keyword arguments."""
        return self.add_outputs(kind, inputs, [dtype for _, dtype in node.types], **node.args)

    def add_outputs(
        self, kind: str, inputs: Sequence[Value], dtypes: Sequence[DTypeLike], /, **settings: Any
    ) -> list[Value]:
        """An operator with an output of each dtype."""
        name, sources = self.next_name(kind), [x.name for x in inputs]
        outputs = [Value(self, f"{name}_{i}", np.dtype(dtype)) for i, dtype in enumerate(dtypes)]
        results = [x.name for x in outputs]
        self.nodes.append(onnx.helper.make_node(kind, sources, results, name, **settings))
        return outputs

    def constant(self, data: Any, dtype: DTypeLike | None = None, name: str = "") -> Value:
        """An initializer. One without a name is named by its content, and so is stored once."""
        array = np.asarray(data, dtype, order="C")
        if not name:
            content = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
            content.update(array.data)
            name = f"/constant_{content.hexdigest()[:20]}"
        self.initializers.setdefault(name, array)
        return Value(self, name, array.dtype)

    def follow(self, formula: Symbolic) -> Value:
        """The formula's value at the batch size of the run, as a float64 scalar."""
        if formula not in self._computed:
            shape = self.add("Shape", self.inputs[:1], np.int64, end=1)
            line = (shape.apply("Squeeze") * formula.slope + formula.offset).astype(np.float64)
            self._computed[formula] = (
                line if formula.power == 1 else line.apply("Pow", formula.power)
            )
        return self._computed[formula]

    def shape(self, lengths: Sequence[int | Symbolic]) -> Value:
        if not any(isinstance(n, Symbolic) for n in lengths):
            return self.constant(lengths, np.int64)
        parts = [
            self.follow(n).astype(np.int64).apply("Unsqueeze", [0])
            if isinstance(n, Symbolic)
            else self.constant([n], np.int64)
            for n in lengths
        ]
        return self.add("Concat", parts, np.int64, axis=0)

    def positions(self, lengths: Sequence[int | Symbolic]) -> Value:
        """0, 1, 2 and so on, in an array of this shape."""
        shape = self.shape(lengths)
        count = shape.apply("ReduceProd", keepdims=0)
        return count.like(0).apply("Range", count, 1).apply("Reshape", shape, allowzero=1)
