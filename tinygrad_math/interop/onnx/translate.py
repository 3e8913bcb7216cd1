"""Recordings of a model as one ONNX model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from ...autodiff.internal import Array, Tensor, array_of
from ...autodiff.program import Node, Program, pruned, simplified
from ...autodiff.transforms.loop import LOOPS
from ..exporting import EVALUATE
from .batch import Recordings, Symbolic, refuse_batch
from .graph import Graph, Value, element_type
from .native import NATIVE, is_native
from .rules import RULES, by_name, is_known, widened

OPSET, IR_VERSION = 18, 8
"""Pinned, since the onnx package's defaults are newer than runtimes accept."""

_MOST_BYTES = 2**31 - 2**24  # of one protobuf message, less room for its framing


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{i}" for i in range(count)]


def _require_rules(nodes: Sequence[Node]) -> None:
    """Refuse the first op or dtype that has no ONNX form."""
    for node in nodes:
        if node.op and not (is_known(node) or _is_scan(node)):
            remedy = (
                f"It draws random numbers. {EVALUATE}"
                if node.op.built_in and not node.op.pure
                else "ONNX has no such operator. Compute that part outside the exported function."
                if node.op.built_in
                else "Write it with tm's functions, or give the Op an onnx= name or an expansion=."
            )
            raise NotImplementedError(
                f"export_onnx cannot export the op {node.op.name!r} at {node.line}. {remedy}"
            )
        if node.dtype == np.uint64 or (node.dtype.kind == "f" and node.dtype.itemsize > 8):
            raise NotImplementedError(
                f"export_onnx cannot export the {node.dtype} tensor at {node.line}. Cast it to "
                "int64 or float64 beforehand."
            )


def _require_room(nodes: Sequence[onnx.NodeProto], stored: Mapping[str, Array]) -> None:
    size = sum(x.ByteSize() for x in nodes) + sum(len(k) + x.nbytes for k, x in stored.items())
    if size > _MOST_BYTES:
        raise ValueError(
            f"export_onnx: the weights, constants and nodes take {size / 2**30:.1f} GiB, and one "
            "ONNX file holds less than 2. Export the model in parts, or in float32."
        )


def translate(
    programs: Sequence[Program], names: Mapping[Tensor, str], inputs: Sequence[str] = ()
) -> onnx.ModelProto:
    """The model, in which each tensor of `names` is an initializer of that name."""
    program = programs[0]
    _require_rules(program.nodes)
    recordings = Recordings(programs)
    inputs = inputs or _numbered("input", len(program.inputs))
    outputs = _numbered("output", len(program.outputs))
    graph, taken = Graph(recordings, inputs), {*inputs, *outputs}
    values: dict[Node, Any] = dict(zip(program.inputs, graph.inputs, strict=True))
    for node in program.nodes:
        if (tensor := recordings.tensors.get(node)) is not None:
            name = names.get(tensor, "")
            values[node] = graph.constant(array_of(tensor), name="" if name in taken else name)
    _write(graph, values)
    for name, node in zip(outputs, program.outputs, strict=True):
        graph.add("Identity", [values[node]], node.dtype, name)
    read = set(_read_by(graph.nodes))
    stored = {name: array for name, array in graph.initializers.items() if name in read}
    _require_room(graph.nodes, stored)
    body = onnx.helper.make_graph(
        graph.nodes,
        "model",
        [_declare(recordings, *pair) for pair in zip(inputs, program.inputs, strict=True)],
        [_declare(recordings, *pair) for pair in zip(outputs, program.outputs, strict=True)],
        [onnx.numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    return onnx.helper.make_model(
        body,
        ir_version=IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        producer_name="tinygrad_math",
    )


def _write(graph: Graph, values: dict[Node, Any]) -> None:
    """Add the ops and constants of the graph's program, given the values of its other nodes."""
    for node in graph.recordings.first.nodes:
        if node.op in LOOPS:
            values[node] = _scan(graph, node, *(values[x] for x in node.inputs))
        elif node.op:
            rule = NATIVE[node.op].rule if is_native(node) else RULES.get(node.op, by_name)
            result = rule(node, *(values[x] for x in node.inputs))
            values[node] = result.astype(node.dtype) if node.op.output_count == 1 else result
        elif node.value is not None and node not in values:
            values[node] = _constant(graph, node)


def _read_by(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _read_by(attribute.g.node)


def _is_scan(node: Node) -> bool:
    """Whether it is a loop that takes all its steps, whatever the data."""
    if node.op not in LOOPS:
        return False
    form = node.args["form"]
    return bool(form.length and not form.stops and node.inputs[0].value == form.length)


def _scan(graph: Graph, node: Node, count: Value, *inputs: Value) -> list[Value]:
    """The loop as a Scan. That needs something to scan, so the steps' numbers come last."""
    form, twins = node.args["form"], graph.recordings.twins[node]
    if not all(map(_is_scan, twins)):
        refuse_batch(node.line, "another batch size skips a loop or a branch")
    bodies = [pruned(simplified(x.args["body"], is_known), effects=False) for x in twins]
    _require_rules(bodies[0].nodes)
    for x in bodies[0].nodes:
        if x.op and not x.op.built_in:  # only outside a loop is its ONNX name put to the test
            raise NotImplementedError(
                f"export_onnx cannot export the op {x.op.name!r} at {x.line} inside a loop. Write "
                "it with tm's functions, or give the Op an expansion= in place of its onnx= name."
            )
    carry, xs, constants = form.split(inputs)
    steps = count.like(0).apply("Range", count, 1)
    body = _body(graph.inner(Recordings(bodies, graph.recordings.sizes)), constants)
    outputs = graph.add_outputs(
        "Scan",
        [*carry, *xs, steps],
        [x.dtype for x in bodies[0].outputs],
        body=body,
        num_scan_inputs=len(xs) + 1,
        scan_input_directions=[int(form.reverse)] * (len(xs) + 1),
        scan_output_directions=[int(form.reverse)] * (len(body.output) - len(carry)) or None,
    )
    return [count, *outputs]


def _body(graph: Graph, constants: Sequence[Value]) -> onnx.GraphProto:
    """One step. It takes the carry, rows and its number, and finds the constants outside."""
    recordings, program = graph.recordings, graph.recordings.first
    passed = program.inputs[: len(program.inputs) - len(constants)]
    names = [
        *(graph.next_name(f"input_{i}") for i in range(len(passed))),
        *(x.name for x in constants),
    ]
    values = {x: Value(graph, name, x.dtype) for x, name in zip(program.inputs, names, strict=True)}
    step = onnx.helper.make_tensor_value_info(graph.next_name("step"), element_type(np.int64), [])
    _write(graph, values)
    outputs = [(graph.add("Identity", [values[x]], x.dtype).name, x) for x in program.outputs]
    return onnx.helper.make_graph(
        graph.nodes,
        "step",
        [*(_declare(recordings, values[x].name, x) for x in passed), step],
        [_declare(recordings, *pair) for pair in outputs],
    )


def _declare(recordings: Recordings, name: str, node: Node) -> onnx.ValueInfoProto:
    lengths = [
        "batch" if n == Symbolic(1, 0, 1) else None if isinstance(n, Symbolic) else n
        for n in recordings.shape(node)
    ]
    return onnx.helper.make_tensor_value_info(name, element_type(node.dtype), lengths)


def _constant(graph: Graph, node: Node) -> Value:
    """A constant. It may repeat along the batch, count it, or follow a formula."""
    recordings = graph.recordings
    seen = [np.asarray(twin.value) for twin in recordings.twins[node]]
    varying = recordings.varying(node)
    if varying and all(np.array_equal(x.ravel(), np.arange(x.size)) for x in seen):
        return graph.positions(recordings.shape(node)).astype(node.dtype)
    corner = tuple(slice(1 if axis in varying else None) for axis in range(len(node.shape)))
    if all(_repeats(x, seen[0][corner]) for x in seen):
        core = graph.constant(seen[0][corner])
    elif all(x.size and _repeats(x, x.flat[0]) for x in seen):
        core = graph.follow(recordings.fitted(node, [x.flat[0] for x in seen]))
    else:
        refuse_batch(node.line, "an array changes with the batch size, or from call to call,")
    if node.shape and (varying or core.name not in graph.initializers):
        core = widened(core).apply("Expand", graph.shape(recordings.shape(node)))
    return core.astype(node.dtype)


def _repeats(array: np.ndarray, part: np.ndarray) -> bool:
    return np.array_equal(array, np.broadcast_to(part, array.shape), equal_nan=True)
