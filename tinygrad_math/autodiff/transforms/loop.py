"""The one primitive behind `scan`, `while_loop`, `cond` and `checkpoint`, and its derivative.

`loop(count, *carry, *xs, *constants)` runs a body for the rows 0 to count − 1 of xs. The body takes
the carry, a row of each of xs, and the constants. It returns the next carry and a row of each of
ys. The outputs are the number of steps taken, the last carry, and ys, whose other rows are 0. If
the loop `stops`, those rows may be unset: its ys serve only a derivative, which never reads them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import evaluate
from ..mode import MODE
from ..ops import bundles, effects
from ..ops.elementwise import detach, where
from ..ops.indexing import take
from ..ops.registry import primitive
from ..ops.shapes import broadcast_to, transposed
from ..program import Node, Program, pruned
from ..program.tracing import run, stand_in, trace, users_effects
from ..tensor import Tensor, wrap
from . import derivatives

MAX_BYTES = 2**31 - 2**16
"""Of all the outputs together, which are one NumPy record."""


class Form(NamedTuple):
    """How a loop runs its body."""

    carries: int  # how many of the inputs are the carry
    scanned: int  # and how many are xs
    length: int  # the rows of each of xs and ys
    reverse: bool = False  # from row count − 1 down to row 0
    stops: bool = False  # before any step at which the first of the carry is false

    def split(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The carry, xs and the constants."""
        end = self.carries + self.scanned
        return list(inputs[: self.carries]), list(inputs[self.carries : end]), list(inputs[end:])

    def rows(self, count: Any) -> range:
        return range(int(count))[:: -1 if self.reverse else 1]


FASTER: ContextVar[Callable[..., Any] | None] = ContextVar("faster", default=None)
"""While `jit` records, a quicker forward for loops of more than `_LONG` work."""

_LONG = 20_000


def _interpreter(body: Program) -> Callable[[list[Any]], list[Any]]:
    """The body as a function of arrays. A value takes the slot of one that is no longer needed."""
    last_reader = {x: node for node in body.nodes for x in node.inputs}
    kept, slot, free = set(body.result), dict[Node, int](), list[int]()
    values: list[Any] = [None if x.value is None else x.value[()] for x in body.nodes]
    for i, node in enumerate(body.nodes):
        done = [x for x in dict.fromkeys(node.inputs) if x.op and last_reader[x] is node]
        free += [slot[x] for x in done if x not in kept]
        slot[node] = free.pop() if node.op and free else i
    steps = [(slot[x], _forward_of(x), [slot[i] for i in x.inputs]) for x in body.nodes if x.op]
    inputs, outputs = ([slot[x] for x in ends] for ends in (body.arguments, body.result))

    def step(arguments: list[Any]) -> list[Any]:
        for i, x in zip(inputs, arguments, strict=True):
            values[i] = x
        for i, forward, operands in steps:
            values[i] = forward(*[values[j] for j in operands])
        return [values[i] for i in outputs]

    return step


_VIEWS: dict[Any, Callable[..., Any]] = {
    transposed: lambda x, axes: x.transpose(axes),
    take: lambda x, key: x[key],
    detach: lambda x: x,
}
"""Forwards that make no copy. No value in a body is a tensor, so they may share memory."""


def _forward_of(node: Any) -> Callable[..., Any]:
    op, args = node.op, node.args
    if op in _VIEWS and len(node.inputs) == 1:
        return functools.partial(_VIEWS[op], **args)
    if op.built_in and op.output_count == 1:
        return (lambda *xs: op.forward(*xs, **args)) if args else op.forward

    def forward(*inputs: Any) -> Any:
        out = evaluate(op, inputs, args)
        if (out.shape, out.dtype) != (node.shape, node.dtype):
            raise ValueError(
                f"{op.name} at {node.line} gave another shape or dtype than when it was traced. In "
                "a loop, those must not depend on values."
            )
        return out

    return forward


def work(program: Program) -> float:
    """About what it costs to run, in NumPy calls on small arrays."""
    total = sum(1 + x.size / 2000 for x in program.nodes if x.op)
    for body, form in ((x.args["body"], x.args["form"]) for x in program.nodes if x.op in LOOPS):
        total += work(body) * (min(form.length, 32) if form.stops else form.length)
    return total


def _forward(count: Any, *inputs: Any, body: Program, form: Form) -> Sequence[Any]:
    carry, xs, constants = form.split(inputs)
    ys = [np.zeros((form.length, *y.shape), y.dtype) for y in body.result[form.carries :]]
    step, taken = _interpreter(body), 0
    faster = None if form.stops and users_effects(body) else FASTER.get()
    most = _LONG / (1 + work(body)) if faster else np.inf  # steps that are worth interpreting
    for t in form.rows(0 if effects.TRACING.get() else count):
        if form.stops and not carry[0]:
            break
        if faster and form.length > 1 and (taken if form.stops else count) > most:
            if outputs := faster(body, form, count, *inputs):
                return outputs  # type: ignore[no-any-return]
            faster = None
        outputs = step([*carry, *[x[t] for x in xs], *constants])
        carry, taken = outputs[: form.carries], taken + 1
        for y, row in zip(ys, outputs[form.carries :], strict=True):
            y[t] = row
    return np.int64(taken), *carry, *ys


def apply(body: Program, form: Form, count: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The loop's outputs. `count` is an int or a tensor, from 0 to the form's length."""
    sizes = [x.size * x.dtype.itemsize for x in body.result]
    if (size := sum(sizes[: form.carries]) + form.length * sum(sizes[form.carries :])) > MAX_BYTES:
        raise ValueError(
            f"A loop of {form.length} steps would keep {size / 2**30:.1f} GB, and the limit is 2. "
            "A gradient keeps each step's carry. Lower max_steps, or nest one scan in another."
        )
    op = loop if all(x.op.pure for x in body.nodes if x.op) else loop_with_effects
    count = count if isinstance(count, Tensor) else Tensor(count, dtype=np.int64)
    return list(op(count, *inputs, body=body, form=form))


def repeat(
    who: str,
    step: Callable[[list[Tensor], list[Tensor]], Sequence[Tensor]],
    form: Form,
    count: Any,
    carry: Sequence[Tensor],
    xs: Sequence[Tensor],
) -> list[Tensor]:
    """`apply`, for a function of a carry and a row of xs that draws nothing."""
    form = form._replace(carries=len(carry), scanned=len(xs))
    traced = trace(who, lambda *x: tuple(step(*form.split(x)[:2])), stand_ins(carry, xs))
    return apply(traced.body, form, count, [*carry, *xs, *traced.captured])


def stand_ins(carry: Sequence[Tensor], xs: Sequence[Tensor]) -> list[Tensor]:
    rows = [x._value[0] if len(x) else np.zeros(x.shape[1:], x.dtype) for x in xs]
    return [stand_in(x) for x in (*carry, *rows)]


# The derivative


def varying(body: Program, form: Form, inputs: Collection[int]) -> tuple[set[int], set[int]]:
    """The positions of the body's inputs and outputs that have a derivative in the given inputs."""
    found = {body.arguments[i] for i in inputs}
    while True:
        for node in body.nodes:
            is_float = node.dtype.kind in "fV"
            passes = node.op and node.op.gradients is not None and is_float and not node.no_grad
            if passes and not found.isdisjoint(node.inputs):
                found.add(node)
        fed = {
            x
            for x, y in zip(body.arguments[: form.carries], body.result, strict=False)
            if y in found
        }
        if fed <= found:
            return _among(body.arguments, found), _among(body.result, found)
        found |= fed


def _needed(body: Program, form: Form, outputs: Collection[int]) -> set[int]:
    """The positions of those outputs, and of the carries that they come to depend on."""
    while True:
        part = pruned(
            replace(body, arguments=(), result=tuple(body.result[i] for i in outputs)),
            effects=False,
        )
        more = {*outputs, *_among(body.arguments[: form.carries], set(part.nodes))}
        if len(more) == len(outputs):
            return more
        outputs = more


def _among(nodes: Sequence[Node], chosen: Collection[Node]) -> set[int]:
    return {i for i, node in enumerate(nodes) if node in chosen}


def repeatable(body: Program) -> Program:
    """The body for a derivative, which runs it again."""
    again = pruned(body, effects=False)
    for node in users_effects(again):
        raise ValueError(
            f"The derivative of a loop runs its body again, and the impure op at {node.line} might "
            "then give other values. Draw with tm.random, or call that op outside and pass it in."
        )
    return again


def _backward(
    g: Any, out: Any, *inputs: Any, wanted: list[bool], body: Program, form: Form
) -> list[Any]:
    """A loop in the other direction. Each of its steps repeats one step, from a stored carry."""
    symbolic = isinstance(inputs[0], Tensor)
    seeds = {i - 1: g[i] if symbolic else wrap(g[i]) for i in g.used}
    taken, count, *operands = [x if symbolic else wrap(x) for x in (out[0], *inputs)]
    sources, results = varying(body, form, [i for i, x in enumerate(wanted[1:]) if x])
    needed = _needed(body, form, seeds.keys() & results)
    carried = [i for i in range(form.carries) if i in sources and i in needed]
    emitted = [i for i in needed if i >= form.carries]
    end = form.carries + form.scanned
    scanned, summed = (
        [i for i in sorted(sources) if a <= i < b]
        for a, b in ((form.carries, end), (end, len(operands)))
    )
    if not (carried or emitted):
        return [None] * len(inputs)
    again, (_, xs, constants) = repeatable(body), form.split(operands)

    masked = [i for i in emitted if g.used[i + 1].ndim]  # the ys of which only a part is used
    masks = [broadcast_to(g.used[i + 1], seeds[i].shape) for i in masked]

    def step(state: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        point, chosen = [*rows[:end], *constants], [*carried, *summed, *scanned]
        pairs = list(zip([*carried, *emitted], [*state[: len(carried)], *rows[end:]], strict=False))

        def pairing(*variables: Tensor) -> Any:
            given = dict(enumerate(point)) | dict(zip(chosen, variables, strict=True))
            outputs = run(again, list(given.values()))
            for i, mask in zip(masked, rows[end + len(emitted) :], strict=True):
                outputs[i] = where(mask, outputs[i], 0)
            return sum((outputs[i] * seed).sum() for i, seed in pairs)

        parts = list(derivatives.vjp(pairing, *[point[i] for i in chosen])[1]())
        for i in range(len(carried), len(state)):
            parts[i] = state[i] + parts[i]
        return parts

    if form.stops and not (xs or emitted or MODE.get().tapes):  # so as to keep only what is taken
        form, count = form._replace(length=int(taken._value), stops=False), taken
    rows = [*_history(body, form, count, operands), *xs, *[seeds[i] for i in emitted], *masks]
    state = [seeds[i] if i in seeds else zeros_like(operands[i]) for i in carried]
    state += [zeros_like(operands[i]) for i in summed]
    if (
        not (symbolic or scanned) and form.length == 1
    ):  # as in `checkpoint`: a trace is not worth it
        parts = step(state, [x[0] for x in rows]) if taken._value else state
    else:
        _, *parts = repeat(
            "grad", step, Form(0, 0, form.length, not form.reverse), taken, state, rows
        )
    found = dict(zip([*carried, *summed, *scanned], parts, strict=True))
    found = found if symbolic else {i: part._value for i, part in found.items()}
    return [found.get(i) for i in range(-1, len(operands))]


def _history(body: Program, form: Form, count: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """The carry before each step. The compiler takes it from the first run of these nodes."""
    if not form.carries:
        return []
    body = repeatable(body) if users_effects(body) else body
    keeping = replace(body, result=(*body.result, *body.arguments[: form.carries]))
    return apply(keeping, form, count, inputs)[-form.carries :]


def zeros_like(x: Tensor) -> Tensor:
    """As an op, so that a program need not hold them."""
    return broadcast_to(Tensor(np.zeros((), x.dtype)), x.shape)


loop = primitive("loop", _forward, _backward, outputs=bundles.SEVERAL, steep=True)
loop_with_effects = primitive(
    "loop_with_effects", _forward, _backward, outputs=bundles.SEVERAL, steep=True, pure=False
)
LOOPS = (loop, loop_with_effects)
loop.is_selective = loop_with_effects.is_selective = True
