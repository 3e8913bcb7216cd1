"""Recording a model as a pure function of its inputs, or refusing before it changes anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...autodiff.arrays import Array
from ...autodiff.mode import user_line, using
from ...autodiff.tensor import Tensor, as_tensor
from ...autodiff.trace import Program, Tracer
from ...autodiff.tree import flatten

EVALUATE = "Do that only while `self.training` is true, and call eval() on any module in use."


class _PureTracer(Tracer):
    def escaped(self, how: str) -> None:
        raise ValueError(
            f"export_onnx: {how} at {user_line()} hands a value to Python, so the recorded graph "
            "might hold for the example only. Stay with tensors, and choose with tm.where."
        )

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        self.node(tensor)
        if tensor in self.outside:
            raise ValueError(
                f"export_onnx: the model assigns to its state at {user_line()}, and an ONNX file "
                f"keeps none. {EVALUATE}"
            )
        super().assigning(tensor, value)


def record(model: Callable[..., Any], arrays: Sequence[Array]) -> Program:
    """What the outputs depend on. That leaves out checks on values, which ONNX cannot raise."""
    tracer, tensors = _PureTracer(), [Tensor(x) for x in arrays]
    inputs = [tracer.add(x) for x in tensors]
    with using(tape=tracer, anomaly=False):
        outputs = [tracer.node(as_tensor(y)) for y in flatten(model(*tensors))[0]]
    live = {*inputs, *outputs}
    for node in reversed(tracer.nodes):
        if node in live:
            live.update(node.inputs)
    captured = {node: tensor for tensor, node in tracer.outside.items() if node in live}
    return Program([node for node in tracer.nodes if node in live], inputs, outputs, captured, [])
