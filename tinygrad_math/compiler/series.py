"""Many calls of one compiled function, one on each row of some arrays, with no Python between.

A replay that is all C and changes nothing but tensors' values leaves its guards true. So after one
such call, driver.c can make the next ones.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..autodiff.internal import MODE, Array, array_of, flatten, generator, leaves_of, unflatten
from .compiled import Compiled
from .guards.source import MISS
from .plan import Plan
from .replay import Wiring

_AT_ONCE = 20_000
"""The most cost in one call of C, during which Ctrl-C waits. It is some milliseconds."""


def each(step: Compiled, *args: Any) -> Iterator[Sequence[Any]]:
    """For each row of the arrays among the arguments, the numbers that `step` returns on it.

    The step must return tensors of one element. It may run ahead of the reader.
    """
    leaves, structure = flatten(args)
    stacks = {i: x for i, x in enumerate(leaves) if type(x) is np.ndarray}
    done, length = 0, min(map(len, stacks.values()))
    while done < length:
        for i, stack in stacks.items():
            leaves[i] = stack[done]
        row = unflatten(structure, leaves)
        result, later = _starting_with(step, row, stacks, range(done + 1, length))
        yield [array_of(x).item() for x in leaves_of(result)]
        yield from later
        done += 1 + len(later)


def _starting_with(
    step: Compiled, args: tuple[Any, ...], stacks: dict[int, Array], rows: range
) -> tuple[Any, list[Any]]:
    """The result of one call, and the numbers of as many later rows as C could go on to."""
    mode, budget = MODE.get(), step._budget
    with step._lock:
        rows = rows[: max(0, budget.next_check - budget.calls - 2)]
        variant = step._variants[0] if step._variants else None
        plan, wiring = variant and variant.plan, variant and variant.wiring
        may_replay = rows and not (mode.transform or mode.observers)
        if not (may_replay and variant and plan and wiring and _repeats(wiring, plan, stacks)):
            return step(*args), []
        if (result := variant.serve(args, {}, mode)) is MISS:
            return step(*args), []
        later = _in_c(wiring, plan, stacks, rows[: int(_AT_ONCE / (1 + wiring.cost))])
        budget.calls += 1 + len(later)
        return result, later


def _repeats(wiring: Wiring, plan: Plan, stacks: dict[int, Array]) -> bool:
    """Whether all that a replay does beside running C is to copy rows in and results out."""
    recording, is_all_c = wiring.recording, len(plan.parts) == len(plan.segments) == 1
    if not is_all_c or recording.effects.stores or recording.watcher.catches():
        return False
    return all(
        i in stacks and stacks[i].flags.c_contiguous and stacks[i].dtype == state.value.dtype
        for state, i in wiring.passed.items()
    ) and not any(x.reads_grad or x.new_needs_grad is not x.needs_grad for x in wiring.resident)


def _in_c(wiring: Wiring, plan: Plan, stacks: dict[int, Array], rows: range) -> list[Any]:
    """It stops before a row that fails. That has changed nothing, and its own call will raise."""
    steps, [segment] = plan.schedule, plan.segments
    inputs = [
        (plan.memory[steps.sources[state.value]], stacks[i][rows.start :])
        for state, i in wiring.passed.items()
    ]
    results = [plan.memory[steps.outputs[node]] for node in wiring.program.outputs]
    outputs = [(np.empty(len(rows), x.dtype), x) for x in results]
    words = [segment.address, len(rows), len(inputs), len(outputs)]
    for target, source in [*inputs, *outputs]:
        words += [target.ctypes.data, source.ctypes.data, min(target.nbytes, source.nbytes)]
    stream = generator() if segment.draws else None
    start = stream and stream.bit_generator.state
    done = segment.series((ctypes.c_longlong * len(words))(*words))
    if stream and start and done < len(rows):  # the row's own call must draw what made it fail
        stream.bit_generator.state = start
        for value in segment.draws * done:
            stream.random(value.shape, value.dtype)
    return list(zip(*(numbers[:done].tolist() for numbers, _ in outputs), strict=True))
