"""Many calls of one compiled function, one on each row of some arrays, with no Python between.

A replay that is all C and changes nothing but tensors' values leaves its guards true. So after one
such call, the driver's `loop` kernel can make the next ones.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..autodiff.internal import MODE, Array, array_of, flatten, leaves_of, unflatten
from ..autodiff.transforms.loop import work
from .backends.c.kernels import driver_source
from .compiled import Compiled
from .guards.source import MISS
from .plan import Plan
from .replay import Wiring

_AT_ONCE = 20_000
"""The most `work` in one call of C, during which Ctrl-C waits. It is some milliseconds."""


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
        later = _in_c(wiring, plan, stacks, rows[: int(_AT_ONCE / work(wiring.program))])
        budget.calls += 1 + len(later)
        return result, later


def _repeats(wiring: Wiring, plan: Plan, stacks: dict[int, Array]) -> bool:
    """Whether all that a replay does beside running C is to copy rows in and results out."""
    if not len(plan.parts) == len(plan.segments) == 1 or wiring.recording.effects.stores:
        return False
    return all(
        i in stacks and stacks[i].flags.c_contiguous and stacks[i].dtype == state.value.dtype
        for state, i in wiring.passed.items()
    ) and not any(x.reads_grad or x.new_needs_grad is not x.needs_grad for x in wiring.resident)


def _in_c(wiring: Wiring, plan: Plan, stacks: dict[int, Array], rows: range) -> list[Any]:
    """It stops before a row that fails. That has changed nothing, and its own call will raise."""
    if not rows:
        return []
    assert plan.kernels
    steps, count, latest = plan.schedule, np.array(len(rows)), np.array(0)
    inputs = [
        (plan.memory[steps.sources[state.value]], stacks[i][rows.start :])
        for state, i in wiring.passed.items()
    ]
    inputs.append((latest, np.arange(len(rows))))
    results = [plan.memory[steps.outputs[node]] for node in wiring.program.outputs]
    outputs = [(np.empty(len(rows), x.dtype), x) for x in results]
    words = [plan.segments[0].address, count.ctypes.data, len(rows), 0, 0, 0]
    words += [0, len(inputs), len(outputs), 0, 0]
    for target, source in [*inputs, *outputs]:
        words += [target.ctypes.data, source.ctypes.data, min(target.nbytes, source.nbytes)]
    loop = plan.kernels.libraries[driver_source()].loop
    failed = loop((ctypes.c_longlong * len(words))(*words), *map(ctypes.c_longlong, (0, 1)))
    done = int(latest) if failed else len(rows)
    return list(zip(*(numbers[:done].tolist() for numbers, _ in outputs), strict=True))
