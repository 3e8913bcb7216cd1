"""Writing out a run's loops, so that each step has nodes, values and gradients of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..autodiff import Tensor, stack
from ..autodiff.internal import SCOPE, ancestors, mapped, observing, setting, using
from ..autodiff.ops import bundles
from ..autodiff.program import Node, Program
from ..autodiff.transforms.loop import LOOPS, Form
from .run import Run

MOST_OPS = 100_000
"""A loop that would take the run past so many ops stays one node."""


def unroll(run: Run) -> None:
    """Replace each loop in the run by its steps, and repeat what follows from it, loss included."""
    tape, old = run.tape, run.program
    if not any(node.op in LOOPS for node in old.nodes):
        return
    replay, tape.nodes, ends = _Replay(), [], [0]
    new: dict[Node, Any] = {}
    with observing(tape):
        for node in old.nodes:
            if node.op in LOOPS or not new.keys().isdisjoint(node.inputs):
                operands = [new[x] if x in new else run.tensors[x] for x in node.inputs]
                new[node] = replay.repeat(node, operands)
            else:
                tape.nodes.append(node)
            ends.append(len(tape.nodes))

    def moved(x: Any) -> Any:
        return tape.node(new[x]) if isinstance(x, Node) and x in new else x

    if run.loss is not None:
        again = {x: new[node] for x, node in tape.current.items() if node in new}
        for x in ancestors(run.loss)[0]:
            if x not in again and not again.keys().isdisjoint(x.inputs):
                again[x] = _applied(x, [again.get(y, y) for y in x.inputs])
        run.loss = again.get(run.loss, run.loss)
    tape.calls = [
        call._replace(
            inputs=[*map(moved, call.inputs)],
            outputs=[*map(moved, call.outputs)],
            end=ends[call.end],
        )
        for call in tape.calls
    ]
    run.program = replace(old, nodes=tape.nodes, result=mapped(moved, old.result))
    run.tensors = {node: x for x, node in reversed(tape.current.items())} | run.tensors


def _applied(node: Any, operands: Sequence[Any]) -> Any:
    if node.op is bundles.output and not isinstance(operands[0], Tensor):
        return operands[0][node.args["index"]]
    return node.op(*operands, **node.args)


class _Replay:
    """Applies the ops of nodes to other tensors, each in the module call that first made it."""

    def __init__(self) -> None:
        self.room = MOST_OPS

    def repeat(self, node: Node, operands: Sequence[Any]) -> Any:
        with setting(SCOPE, node.scope), using(grad=not node.no_grad):
            if node.op in LOOPS and not node.no_grad:
                body, form = node.args["body"], node.args["form"]
                with using(grad=False, observers=()):
                    taken = (_applied(node, operands) if form.stops else operands)[0].item()
                if (ops := int(taken) * len(body.nodes)) <= self.room:
                    self.room -= ops
                    return [Tensor(taken), *self._steps(body, form, int(taken), operands[1:])]
            return _applied(node, operands)

    def _steps(
        self, body: Program, form: Form, taken: int, inputs: Sequence[Tensor]
    ) -> Iterator[Tensor]:
        """The last carry, and then the ys."""
        carry, xs, constants = form.split(inputs)
        fixed = {node: Tensor(node.value) for node in body.nodes if node.value is not None}
        rows = {}
        for t in form.rows(taken):
            given = [*carry, *(x[t] for x in xs), *constants]
            values: dict[Node, Any] = fixed | dict(zip(body.arguments, given, strict=True))
            for node in body.nodes:
                if node.op:
                    values[node] = self.repeat(node, [values[x] for x in node.inputs])
            outputs = [values[x] for x in body.result]
            carry, rows[t] = outputs[: form.carries], outputs[form.carries :]
        yield from carry
        for i, y in enumerate(body.result[form.carries :]):
            blank = Tensor(np.zeros(y.shape, y.dtype))
            column = [rows[t][i] if t in rows else blank for t in range(form.length)]
            yield stack(column) if column else Tensor(np.zeros((0, *y.shape), y.dtype))
