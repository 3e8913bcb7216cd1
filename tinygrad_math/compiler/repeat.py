"""Runs a loop step: the plan of its body, with the copies that feed it and empty it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autodiff.internal import Array
from .values import Value, View

if TYPE_CHECKING:
    from .plan import Plan
    from .schedule import Body


def in_python(step: Value, plan: Plan, array: Callable[[View], Array]) -> Callable[[], None]:
    """A function that runs the loop. `array` gives the memory behind a view outside the body."""
    body: Body = step.body
    form, inner = body.form, plan.memory
    for x, segment in itertools.product(_in_their_rows(body, plan), plan.segments):
        segment.bind(x, inner[x])  # a loop that failed in C has left x's pointers on a row
    count = array(step.inputs[0])
    carry = [inner[x] for x in body.carry]
    starts = [(x, array(view)) for x, view in zip(carry, body.starts, strict=True)]
    xs = [(inner[x], array(view)) for x, view in body.xs]
    history, ys = (
        [(array(result.whole()), inner[x].reshape(result.shape[1:])) for result, x in rows]
        for rows in (body.history, body.ys)
    )
    ends = [(array(result.whole()), inner[x]) for result, x in body.ends]
    taken = np.empty((), np.int64) if body.taken is None else array(body.taken.whole())

    def run() -> None:
        steps = 0
        for target, source in starts:
            target[...] = source
        for t in form.rows(count):
            if form.stops and not carry[0]:
                break
            for target, source in xs:
                target[...] = source[t]
            for target, source in history:
                target[t] = source
            plan.run()
            for target, source in ys:
                target[t] = source
            steps += 1
        for target, source in ends:
            target[...] = source
        for target, _ in () if form.stops else history + ys:
            target[steps:] = 0
        taken[...] = steps

    return run


def in_c(step: Value, plan: Plan, pointer: Callable[[View], Any]) -> list[Any]:
    """The arguments of the kernel `loop` in driver.c, which does the same."""
    body: Body = step.body

    def inner(x: Value) -> int:
        return plan.memory[x].ctypes.data

    def copy(target: Any, source: Any, like: Value) -> list[Any]:
        return [target, source, like.size * like.dtype.itemsize]

    rows, moves = _in_their_rows(body, plan), []  # a move's target is one of the body's pointers
    for (x, view), segment in itertools.product(rows.items(), plan.segments):
        home, start = pointer(view)
        for position, offset in segment.pointers.get(x, ()):
            first_row = home, start + offset // x.dtype.itemsize
            moves.append(copy(segment.address + 8 * position, first_row, x))
    groups = [
        [copy(inner(x), pointer(view), x) for x, view in zip(body.carry, body.starts, strict=True)],
        moves,
        [copy(inner(x), pointer(view), x) for x, view in body.xs if x not in rows],
        *(
            [copy(pointer(result.whole()), 0 if x in rows else inner(x), x) for result, x in pairs]
            for pairs in (body.history, body.ys, body.ends)
        ),
    ]
    return [
        plan.segments[0].address if plan.segments else 0,
        *(pointer(step.inputs[0]), body.form.length, int(body.form.reverse)),
        inner(body.carry[0]) if body.form.stops else 0,
        0 if body.taken is None else pointer(body.taken.whole()),
        *map(len, groups),
        *(word for group in groups for each in group for word in each),
    ]


def _in_their_rows(body: Body, plan: Plan) -> dict[Value, View]:
    """The values that C reads or writes where they lie in a stack of rows, each with that stack.

    The rest are copied: those that are in two stacks, and all in a body that has a loop of its own.
    """
    if plan.bodies:
        return {}
    pairs = [*body.xs, *((x, result.whole()) for result, x in body.ys)]
    stacks = Counter([*(x for x, _ in pairs), *(x for _, x in body.history)])
    return {x: view for x, view in pairs if stacks[x] == 1}
