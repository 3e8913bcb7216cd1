"""Joins neighbouring loops of a schedule into one step, inside which values need no memory.

Loops over the same long rows, as those of a softmax are, take turns on each row while it is in
the cache. The tiny loops of a scan's body become straight code, which works in registers.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .expressions import cost
from .schedule import Loop, Schedule, Step, reads, writes
from .values import TINY, Value, View

ROW_LENGTHS = range(32, 1025)
"""Shorter rows leave too little to vectorise, and longer ones do not stay in the first cache."""

FITS_CACHE = 1 << 14
"""Elements up to which a loop's arrays are still in the cache when the next loop starts."""

MAX_COST = 1500
"""Of a group's code, in additions. A C compiler's time grows faster than a function's length."""


@dataclass(eq=False, kw_only=True)
class Group(Loop):
    """For each row, every part does its work on that row. The shape is (rows,)."""

    parts: list[Loop]
    local: list[Value]  # those that only the parts read, and that need memory for just one row


def grouped(schedule: Schedule, *, is_body: bool) -> Schedule:
    readers = Counter(x.base for step in schedule.steps for x in reads(step))
    writers = Counter(x for step in schedule.steps for x in writes(step))
    kept = {*schedule.outputs.values(), *schedule.homes}
    steps: list[Step] = []
    for rows, parts in _runs(schedule, is_body):
        loops = [x for x in parts if isinstance(x, Loop)]
        if len(loops) < 2:
            steps += parts
            continue
        read = Counter(x.base for loop in loops for x in reads(loop))
        written = Counter(x for loop in loops for x in writes(loop))
        local = [
            x
            for x in written
            if x not in kept and (read[x], written[x]) == (readers[x], writers[x])
        ]
        members = [x for loop in loops for x in loop.members]
        stores = {x: v for loop in loops for x, v in loop.stores.items() if v.base not in local}
        steps.append(Group((rows,), members, stores, parts=loops, local=local))
    return replace(schedule, steps=steps)


def _runs(schedule: Schedule, is_body: bool) -> Iterator[tuple[int, list[Step]]]:
    """The steps in stretches that can be one group, each with its number of rows."""
    steps, start = schedule.steps, 0
    while start < len(steps):
        first, run = steps[start], list[Loop]()
        rows = _rows(first, is_body) if isinstance(first, Loop) else 0
        for step in map(steps.__getitem__, range(start, len(steps) if rows else 0)):
            if not (isinstance(step, Loop) and _can_join([*run, step], rows, schedule)):
                break
            run.append(step)
        yield rows, [*run] or [first]
        start += len(run) or 1


def _rows(loop: Loop, is_body: bool) -> int:
    """Those of a group that starts with the loop: 1 for tiny loops, and 0 if none does."""
    size = math.prod(loop.shape)
    if size <= TINY:
        return int(is_body)  # elsewhere they run once, and equal ones are better off sharing code
    is_worth_it = size > FITS_CACHE and loop.shape[-1] in ROW_LENGTHS
    return size // loop.shape[-1] if is_worth_it else 0


def _can_join(loops: list[Loop], rows: int, schedule: Schedule) -> bool:
    """Whether the loops make a group, given that all but the last do."""
    *others, last = loops
    if sum(_code_size(x, rows) for x in loops) > MAX_COST:
        return False
    if rows == 1:
        return math.prod(last.shape) <= TINY
    has_rows = last.shape[-1:] == loops[0].shape[-1:] and math.prod(last.shape[:-1]) == rows
    if not (has_rows or math.prod(last.shape) == rows):
        return False
    if others and {x.base for x in reads(last)}.isdisjoint(x for y in others for x in writes(y)):
        return False
    written = {schedule.home(x) for loop in loops for x in writes(loop)}
    views = [x for loop in loops for x in (*reads(loop), *loop.stores.values())]
    return all(_keeps_to_its_row(x, rows) for x in views if schedule.home(x.base) in written)


def _code_size(loop: Loop, rows: int) -> int:
    """A tiny loop is written out for each element, and a vectorised one is several loops."""
    return sum(map(cost, loop.members)) * (math.prod(loop.shape) if rows == 1 else 8)


def by_rows(view: View, rows: int) -> tuple[list[tuple[int, int]], list[int]]:
    """The length and stride of the axes that count the rows, and the strides of the others."""
    axes = [(n, s) for n, s in zip(view.shape, view.strides, strict=True) if n > 1]
    lead = [1, *itertools.accumulate([n for n, _ in axes], int.__mul__)].index(rows)
    return axes[:lead], [s for _, s in axes[lead:]]


def _keeps_to_its_row(view: View, rows: int) -> bool:
    """Whether row i of the view lies within the i-th of so many equal parts of its base."""
    width, rest = divmod(view.base.size, rows)
    table = view.reshaped((rows, view.size // rows))
    if rest or not (width and table and table.strides[0] == width):
        return False
    ends = table.offset, table.offset + table.strides[1] * (table.shape[1] - 1)
    return all(0 <= x < width for x in ends)
