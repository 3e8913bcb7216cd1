"""One run of a model on one batch: its program, and the values and gradients behind the nodes.

Read a `Run`, and hook no model in another way. These files do:

probe.py              a list of layers with their gradients, for the layers view and histograms
parts.py, repeats.py  a tree of calls with the recurring ones folded, for the architecture view
unrolling.py          the same run with each loop written out, for gradients through time
heads.py              the weights of each attention
diagnosis.py          the one verdict on gradients, which uses.py measures and verdict.py judges
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from ..autodiff import Tensor, ops
from ..autodiff.internal import PACKAGE, Array, TensorLike, array_of, as_tensor, pull_back, using
from ..autodiff.mode import user_line
from ..autodiff.program import Node, Tape
from .attention import whole_attention
from .inputs import Inputs, InputsLike, inputs_of, shape_of
from .module import Module, Parameter, evaluating
from .structure import undisturbed

_RELAYS = ("keywords.py", "dispatch.py", "tape.py")  # no user means to call a function of these


def norm(*arrays: Array) -> float:
    """The Euclidean norm of all the elements. It neither overflows nor underflows."""
    return float(ops.norm(np.concatenate(arrays, axis=None, dtype=np.float64)))


class _Tape(Tape):
    """Also notes the function that the user called for each op, so that `gelu` is not seven ops."""

    current: dict[Tensor, Node]

    def __init__(self) -> None:
        super().__init__()
        self.callers: dict[Tensor, tuple[str, int]] = {}
        """The function's name, and a number for the call."""
        self.written: dict[Tensor, str] = {}
        """State that was assigned to, and all made from it, with the line of the assignment."""
        self._frame: FrameType | None = None
        self._count = 0

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        """A parameter that `forward` clips or rescales is still that parameter, and no layer."""
        if not isinstance(tensor, Parameter):
            self.written[tensor] = user_line()

    def applied(self, op: Any, inputs: Any, args: Any, out: Tensor) -> None:
        super().applied(op, inputs, args, out)
        for x in filter(self.written.__contains__, inputs):
            self.written[out] = self.written[x]
        frame, name = sys._getframe(1), ""
        while (caller := frame.f_back) and caller.f_code.co_filename.startswith(PACKAGE):
            if caller.f_code is Module.__call__.__code__:
                return  # the library's own `forward` applied it
            frame = caller
            function = frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
            if function in ("__getitem__", "__iter__"):
                name = "index"
            elif function[0] not in "_<" and not frame.f_code.co_filename.endswith(_RELAYS):
                name = function
        self._count += frame is not self._frame
        self._frame, self.callers[out] = frame, (name, self._count)


class Run:
    """A model's program on one batch, with the tensors that its nodes stood for."""

    def __init__(self, model: Module, batch: Inputs) -> None:
        arrays = batch.arrays()
        named = {p: name for name, p in model.named_parameters() if p.dtype.kind == "f"}
        for leaf in (*arrays.values(), *named):  # so that frozen layers have gradients too
            leaf.requires_grad = leaf.dtype.kind == "f"
        self.model, self.tape = model, _Tape()
        self.leaves = {x: self.tape.node(x) for x in (*arrays.values(), *named)}
        self.inputs = {name: self.leaves[x] for name, x in arrays.items()}
        self.parameters = {self.leaves[p]: name for p, name in named.items()}
        self.program = self.tape.record(lambda: batch.feed(model))
        self.tensors = {
            node: x for x, node in [*reversed(self.tape.current.items()), *self.leaves.items()]
        }
        self.loss: Tensor | None = None

    def gradients(self, nodes: Iterable[Node]) -> dict[Node, Array]:
        """The loss's gradient at each of the nodes that has one. With no loss there is none."""
        if self.loss is None:
            return {}
        wanted = [x for x in nodes if self.tensors[x].requires_grad]
        found = pull_back(self.loss, [self.tensors[x] for x in wanted])
        return dict(zip(wanted, map(array_of, found), strict=True))

    def caller(self, node: Node) -> tuple[str, object]:
        """The name of the function that applied the op, or else the op's, and a key to the call."""
        name, call = self.tape.callers.get(self.tensors[node]) or ("", node)
        return name or (node.op.name if node.op else ""), call

    def flowing(self, ends: list[Node]) -> list[Node]:
        """The ops that lead from the batch, a parameter or a random draw to one of the ends."""
        leading, moved = set(ends), {*self.inputs.values(), *self.parameters}
        for node in reversed(self.program.nodes):
            if node in leading:
                leading.update(node.inputs)
        for node in self.program.nodes:
            if node.op and not (node.op.pure and moved.isdisjoint(node.inputs)):
                moved.add(node)
        return [x for x in self.program.nodes if x.op and x in leading and x in moved]


@contextlib.contextmanager
def running(
    model: Module,
    x: InputsLike,
    y: TensorLike | None = None,
    loss: Callable[..., Any] | None = None,
) -> Iterator[Run]:
    """Run the model, in its present mode, and `loss(output, y)` or `loss(output)` if given.

    Read the run inside the block. After it, the model is as it was before.
    """
    if not isinstance(model, Module):
        raise TypeError(f"The model must be an nn.Module, not a {type(model).__name__}.")
    if y is not None and loss is None:
        raise ValueError("y is of use only to a loss. Pass one too, such as loss=F.mse_loss.")
    with undisturbed(model), whole_attention(), using(grad=True), np.errstate(all="ignore"):
        rows = next(iter(shape_of(y) or ()), None)
        batch = inputs_of(model, x, rows).map(lambda x: Tensor(as_tensor(x).numpy()))
        for name, array in batch.arrays().items():
            if not array.size:
                raise ValueError(
                    f"{name} has shape {array.shape}, so there is no sample to measure."
                )
        run = Run(model, batch)
        if loss is not None:
            output = run.tape.result
            run.loss = as_tensor(loss(output) if y is None else loss(output, y))
        yield run


@contextlib.contextmanager
def predicting(model: Module, x: InputsLike) -> Iterator[Run]:
    """`running` in evaluation mode, where nothing is drawn and no sample affects another."""
    mode = evaluating(model) if isinstance(model, Module) else contextlib.nullcontext()
    with mode, running(model, x) as run:
        yield run
