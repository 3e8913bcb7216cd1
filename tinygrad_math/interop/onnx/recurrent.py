"""One layer of an RNN, GRU or LSTM, in one direction or both, as ONNX's operator of that name."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...autodiff.program import Node
from ...nn.recurrence import RECURRENCES
from .graph import Value
from .native import native

_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
"""Where each of ONNX's gates is among ours: z r n among r z n, and i o f g among i f g o."""


def _joined(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].apply("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def _layer(kind: str, node: Node, x: Value, *rest: Value, **settings: Any) -> list[Value]:
    """The weights keep their names, and the runtime rearranges them once, when it loads them."""
    names, states, graph = node.args["names"], len(node.types) - 1, x.graph
    (directions, _, size), weights = node.inputs[1].shape, rest[states:]
    absent = Value(graph, "", x.dtype)

    def reordered(w: Value) -> Value:
        return _joined([w.apply("Slice", [i * size], [(i + 1) * size]) for i in _GATES[kind]], 0)

    def stacked(name: str) -> Value:
        each = weights[names.index(name) :: len(names)]
        return _joined([reordered(w).apply("Unsqueeze", [0]) for w in each], 0)

    bias = _joined([stacked("bias_ih"), stacked("bias_hh")], 1) if "bias_ih" in names else absent
    if "activations" in settings:
        settings["activations"] = settings["activations"] * directions
    y, *last = graph.add_outputs(
        kind,
        [x, stacked("weight_ih"), stacked("weight_hh"), bias, absent, *rest[:states]],
        [np.float32] * (1 + states),
        hidden_size=size,
        direction="bidirectional" if directions == 2 else "forward",
        **settings,
    )
    y, *last = _with_nans(x, rest[:states], directions, y, *last)
    y = y.apply("Transpose", perm=[0, 2, 1, 3])  # from (length, directions, batch, size)
    return [y.apply("Reshape", [0, 0, directions * size]), *last]


def _with_nans(
    x: Value, first: Sequence[Value], directions: int, y: Value, *last: Value
) -> list[Value]:
    """onnxruntime's gates turn a NaN into a number. This carries it to the steps that follow."""

    def nans(rows: Value) -> Value:
        return rows.where(rows.apply("IsNaN"), 0).apply("ReduceSum", [2])  # NaN or 0 for each row

    steps, time = nans(x).apply("Unsqueeze", [1]), x.graph.constant(0, np.int64)
    so_far = _joined([steps.apply("CumSum", time, reverse=i) for i in range(directions)], 1)
    so_far = so_far.apply("Sum", *map(nans, first))
    return [y + so_far, *(part + so_far.apply("ReduceSum", [0], keepdims=0) for part in last)]


def _has_no_projection(node: Node) -> bool:
    return "weight_hr" not in node.args["names"]


native(RECURRENCES["tanh"].layer.op)(partial(_layer, "RNN", activations=["Tanh"]))
native(RECURRENCES["relu"].layer.op)(partial(_layer, "RNN", activations=["Relu"]))
native(RECURRENCES["gru"].layer.op)(partial(_layer, "GRU", linear_before_reset=1))
native(RECURRENCES["lstm"].layer.op, _has_no_projection)(partial(_layer, "LSTM"))
