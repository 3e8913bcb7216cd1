"""The loop op under `vmap` and `jvp`. Each rule is another loop."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from ..ops.elementwise import where
from ..program import Program
from ..program.tracing import run
from ..tensor import Tensor
from .batching import aligned, batched_nodes, moved, run_batched, spread
from .forward import jvp
from .loop import Form, loop, loop_with_effects, repeat, repeatable, varying, zeros_like


def _batched(
    size: int, batched: list[bool], count: Tensor, *inputs: Tensor, body: Program, form: Form
) -> list[Tensor]:
    """Each step works on all rows. So xs and ys have the steps first, and then the rows."""
    count_differs, *flags = batched
    differs = _differing(body, form, flags)
    is_ragged = count_differs or (form.stops and differs[0])
    differs[: form.carries] = [is_ragged or x for x in differs[: form.carries]]
    carry, xs, constants = form.split(inputs)
    in_carry, in_xs, _ = form.split(flags)
    carry = [
        spread(x, is_batched, size) if must_be else x
        for x, is_batched, must_be in zip(carry, in_carry, differs, strict=False)
    ]
    xs = [moved(x, 0, 1) if is_batched else x for x, is_batched in zip(xs, in_xs, strict=True)]
    if is_ragged:
        outputs = _ragged(
            size, spread(count, count_differs, size), body, form, carry, xs, constants
        )
    else:

        def step(state: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
            outputs = run_batched(body, [*state, *rows, *constants], size)
            for i in compress(range(form.carries), differs):
                outputs[i] = spread(outputs[i], outputs[i].ndim == state[i].ndim, size)
            return outputs

        outputs = repeat("vmap", step, form, count, carry, xs)
    for i in range(form.carries, len(body.result)):
        if (ys := outputs[1 + i]).ndim > 1 + body.result[i].ndim:
            outputs[1 + i] = moved(ys, 1, 0)
    return outputs


def _differing(body: Program, form: Form, flags: list[bool]) -> list[bool]:
    """Which of the body's inputs come to differ between rows, if the flagged ones do at first."""
    while True:
        found = batched_nodes(body, compress(body.arguments, flags))
        fed = [x or y in found for x, y in zip(flags[: form.carries], body.result, strict=False)]
        if fed == flags[: form.carries]:
            return list(flags)
        flags = fed + flags[form.carries :]


def _ragged(
    size: int,
    counts: Tensor,
    body: Program,
    form: Form,
    carry: list[Tensor],
    xs: list[Tensor],
    constants: list[Tensor],
) -> list[Tensor]:
    """The loop for rows that take different steps. It runs while any row is active.

    A row that sits a step out is given the inputs of an active one, so that it can make no NaN,
    fail no check and index nothing out of range. What it computes is then dropped.
    """

    def active_at(t: Tensor, carry: list[Tensor]) -> Tensor:
        return (t < counts) & carry[0] if form.stops else t < counts

    def step(state: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        _, t, taken, *before = state
        active = active_at(t, before)
        source = where(active, np.arange(size), active.argmax() if size else 0)
        pairs = zip([*before, *rows, *constants], body.arguments, strict=True)
        outputs = run_batched(body, [x[source] if x.ndim > y.ndim else x for x, y in pairs], size)
        idle = [*before, *(Tensor(0, dtype=y.dtype) for y in body.result[form.carries :])]
        kept = [
            where(aligned(active, row.ndim), new, old)
            for new, old, row in zip(outputs, idle, body.result, strict=True)
        ]
        t = t - 1 if form.reverse else t + 1
        return [active_at(t, kept).any(), t, taken + active, *kept]

    most = counts.max() if size else Tensor(0)
    first = most - 1 if form.reverse else Tensor(0)
    state = [active_at(first, carry).any(), first, Tensor(np.zeros(size, np.int64)), *carry]
    return repeat("vmap", step, form, most, state, xs)[3:]


def _tangents(
    tangents: list[Any], out: Any, _: Tensor, *inputs: Tensor, body: Program, form: Form
) -> list[Tensor | None]:
    """The same steps again, with tangents beside the carry. Nothing is kept from step to step."""
    given = {i: t for i, t in enumerate(tangents[1:]) if t is not None}
    sources, results = varying(body, form, given)
    end = form.carries + form.scanned
    carried = [i for i in range(form.carries) if i in sources]
    scanned = [i for i in range(form.carries, end) if i in sources]
    fixed = [i for i in given if i >= end]
    returned = [*carried, *(i for i in sorted(results) if i >= form.carries)]
    if not returned:
        return [None] * len(out)
    again, (carry, xs, constants) = repeatable(body), form.split(inputs)

    def step(state: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        point = [*state[: form.carries], *rows[: form.scanned], *constants]
        chosen = [*carried, *scanned, *fixed]
        direction = [*state[form.carries :], *rows[form.scanned :], *(given[i] for i in fixed)]

        def advance(*variables: Tensor) -> Any:
            moving = dict(enumerate(point)) | dict(zip(chosen, variables, strict=True))
            outputs = run(again, list(moving.values()))
            return tuple(outputs[i] for i in returned), outputs[: form.carries]

        _, slopes, after = jvp(advance, [point[i] for i in chosen], direction, has_aux=True)
        return [*after, *slopes]

    carry += [given[i] if i in given else zeros_like(inputs[i]) for i in carried]
    xs += [given[i] for i in scanned]
    outputs = repeat("jvp", step, form._replace(stops=False), out[0], carry, xs)
    found = dict(zip(returned, outputs[1 + form.carries :], strict=True))
    return [found.get(i) for i in range(-1, len(body.result))]


loop.batch_rule = loop_with_effects.batch_rule = _batched
loop.tangent_rule = loop_with_effects.tangent_rule = _tangents
