"""Tracing: a function's ops as a closed program, for a transform to run in its own way.

The function runs once on stand-in values, unseen by other observers. Nothing that it computes is
kept, so its checks do not fire and its draws do not use the library's stream.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from ..interface.tree import flatten, same, unflatten
from ..mode import MODE, setting, user_frame, user_line, using
from ..ops import bundles, effects, elementwise, indexing
from ..tensor import Tensor, wrap
from .node import Node
from .passes import first_difference, pruned
from .program import Program
from .streams import GLOBAL_STREAMS, stream_state, streams_in
from .tape import Tape

_SPARE_STREAM = np.random.default_rng(0)


class Traced(NamedTuple):
    """The body's inputs are the arguments, then the `captured` tensors, and then the `draws`."""

    body: Program
    captured: list[Tensor]  # those that the function found for itself, such as parameters
    draws: list[Node]  # each stands for `uniform(node.shape, node.dtype)`
    leaves: list[Any]  # of the result, with a node for each tensor
    structure: Any
    weak: list[bool]  # for each output, whether it stands for a number

    def result(self, outputs: Sequence[Any]) -> Any:
        """What the function returned, with these in place of its tensors."""
        given = iter(outputs)
        leaves = [next(given) if isinstance(x, Node) else x for x in self.leaves]
        return unflatten(self.structure, leaves)


def stand_in(value: Any, needs_grad: bool = True) -> Tensor:
    """An argument to trace with. It needs a gradient so that inner derivatives keep a graph."""
    x = wrap(value._value if isinstance(value, Tensor) else value)
    x._needs_grad = needs_grad and x.dtype.kind == "f" and MODE.get().grad
    return x


def trace(
    who: str, f: Callable[..., Any], stand_ins: Sequence[Tensor], *, twice: bool = False
) -> Traced:
    """Trace `f(*stand_ins)` for the transform `who`.

    With `twice`, refuse a function that does not repeat itself, since its body will stand for many
    calls.
    """
    traced, streams = _trace(who, f, stand_ins)
    if not twice:
        return traced
    states = list(map(stream_state, streams))
    again, _ = _trace(who, f, stand_ins)
    line = first_difference(traced.body, again.body)
    drew = not same(states, list(map(stream_state, streams))) and not users_effects(traced.body)
    if drew or line is not None or not same(_statics(traced), _statics(again)):
        raise ValueError(
            f"{who}: two calls of the function on the same values did different things"
            f"{f' at {line}' if line else ''}, but one call must stand for all. Draw with "
            "tm.random, and pass what changes as an argument or in the carry."
        )
    return traced


def users_effects(body: Program) -> list[Node]:
    """The nodes of the user's impure ops, in the body and in its loops."""
    impure: list[Any] = [x for x in body.nodes if x.op and not x.op.pure]
    inner = [
        y
        for x in impure
        if x.op.built_in and "body" in x.args
        for y in users_effects(x.args["body"])
    ]
    return inner + [x for x in impure if not x.op.built_in]


def _fresh(x: Tensor) -> Tensor:
    """A stand-in for one run. It is no leaf, so that `x += 1` makes a new tensor."""
    source, new = wrap(x._value), wrap(x._value, object.__new__(type(x)))
    if x._needs_grad:
        new.op, new.inputs, new._scope, new._needs_grad = elementwise.copy, (source,), None, True
    return new


def _statics(traced: Traced) -> list[Any]:
    values = [x._value for x in traced.captured]
    return [*values, *(x for x in traced.leaves if not isinstance(x, Node))]


def _trace(who: str, f: Callable[..., Any], examples: Sequence[Tensor]) -> tuple[Traced, list[Any]]:
    """Also returns the random streams that the function came near."""
    stand_ins = list(map(_fresh, examples))
    tape = _Tracer(who, stand_ins)
    inputs = list(tape.nodes)
    with (
        using(observers=(tape,)),
        setting(effects.TRACING, True),
        effects.drawing_from(_SPARE_STREAM),
    ):
        leaves, structure = flatten(f(*stand_ins))
    tape.copy_names()
    weak = [x._weak for x in leaves if isinstance(x, Tensor)]
    leaves = [tape.node(x) if isinstance(x, Tensor) else x for x in leaves]
    draws = [node for node in tape.nodes if node.op is effects.draw]
    for node in draws:
        node.op, node.args = None, {}
    _spoil(tape, {*inputs, *draws})
    outputs = tuple(x for x in leaves if isinstance(x, Node))
    body = pruned(Program(tape.nodes, tuple(inputs), outputs, [], []))
    live = set(body.nodes)
    captured = {state.value: x for x, state in tape.state.items() if state.value in live}
    draws = [node for node in draws if node in live]
    body = replace(body, arguments=(*inputs, *captured, *draws))
    firm = [Tensor(x) if x._weak else x for x in captured.values()]
    return Traced(body, firm, draws, leaves, structure, weak), tape.streams


def _spoil(tape: Tape, made_up: set[Node]) -> None:
    """Put NaN in the stand-ins and all that came from them, in case the function has kept any."""
    for node in tape.nodes:
        if "body" in node.args or not made_up.isdisjoint(node.inputs):
            made_up.add(node)
    for x, node in tape.current.items():
        if node in made_up and x.dtype.kind == "f":
            x._value = np.broadcast_to(x.dtype.type(np.nan), x.shape)


class _Tracer(Tape):
    """A tape that refuses what a body cannot repeat."""

    def __init__(self, who: str, stand_ins: Sequence[Tensor]) -> None:
        super().__init__(pure=True)
        self.who, self.outer, self.count = who, MODE.get().observers, len(stand_ins)
        self.streams, self.codes = list(GLOBAL_STREAMS), set[CodeType]()
        for x in stand_ins:
            self._add(x)

    def applied(self, *event: Any) -> None:
        if (frame := user_frame()[0]).f_code not in self.codes:
            self.codes.add(frame.f_code)
            self.streams += streams_in(frame)
        super().applied(*event)

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        self.setting_grad(tensor)
        super().assigning(tensor, value)

    def setting_grad(self, tensor: Tensor) -> None:
        self.node(tensor)
        if tensor in self.state:
            raise ValueError(
                f"{self.who}: the function changes a tensor from outside, or its .grad, at "
                f"{user_line()}. Return the new value instead, and take derivatives with tm.grad. "
                "Put a layer with running statistics in evaluation mode."
            )

    def passed(self, node: Tensor, position: int, g: Any, part: Any) -> None:
        """A graph from outside is the same on every run of the body, but not to an outer tape."""
        if node in self.state or node not in self.current:
            for observer in self.outer:
                if observer.is_tape:
                    observer.passed(node, position, g, part)

    def escaped(self, how: str, tensor: Tensor | None = None) -> None:
        """Python may read a value that is the same on every run of the body."""
        sources = [] if tensor is None else self._sources(self.node(tensor))
        if tensor is None or any(x.op or x in self.nodes[: self.count] for x in sources):
            raise ValueError(
                f"{self.who}: {how} at {user_line()} hands Python a value, but the function runs "
                "only once, on stand-ins. Choose with tm.where or tm.cond, join conditions with & "
                "and |, index a tensor by a tensor, as in tm.Tensor(array)[i + np.arange(2)], and "
                "return what you want to read."
            )
        read = [x for x, state in self.state.items() if state.value in sources]
        for observer in self.outer:
            for x in read:
                observer.escaped(how, x)

    @staticmethod
    def _sources(node: Node) -> set[Node]:
        """The inputs and captured tensors behind a node, and the ops whose values are not real."""
        seen, pending = {node}, [node]
        for x in pending:
            pending += (new := set(x.inputs) - seen)
            seen |= new
        return {x for x in seen if not x.op or _is_unreal(x)}


def _is_unreal(node: Any) -> bool:
    """Whether the op may make up a value when it is traced, as a draw, a loop and a gather do."""
    by_array = node.op in (indexing.take, indexing.scatter) and len(node.inputs) > 1
    return by_array or not node.op.pure or "body" in node.args


def run(body: Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Apply the body's ops to tensors, as the function itself would."""
    values: dict[Node, Any] = dict(zip(body.arguments, inputs, strict=True))
    for node in body.nodes:
        if node.value is not None:
            values[node] = Tensor(node.value)
        elif node.op is bundles.output and not isinstance(values[node.inputs[0]], Tensor):
            values[node] = values[node.inputs[0]][node.args["index"]]
        elif node.op:
            with using(grad=False if node.no_grad else None):
                values[node] = node.op(*[values[x] for x in node.inputs], **node.args)
    return [values[x] for x in body.result]
