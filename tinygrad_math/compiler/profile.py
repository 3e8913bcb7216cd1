"""Where a compiled step's time goes: each kernel is timed, and blamed on the ops that it does."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..autodiff.internal import drawing_from, printable
from ..autodiff.program import Node
from .expressions import cost
from .plan import Plan
from .schedule import Loop, Step

_SECONDS, _ROWS = 0.2, 12


def _table() -> dict[str, float]:
    return defaultdict(float)


@dataclass(repr=False)
class Profile:
    """Seconds of one call, the largest first. A derivative counts toward the op that it is of."""

    total: float = 0.0
    lines: dict[str, float] = field(default_factory=_table)  # by "file:number"
    modules: dict[str, float] = field(default_factory=_table)  # by name, without those inside
    ops: dict[str, float] = field(default_factory=_table)
    in_numpy: dict[str, float] = field(default_factory=_table)  # by op and line

    def __repr__(self) -> str:
        text = [f"{_duration(self.total)} in kernels, for each call"]
        total = self.total or 1  # a small step can be quicker than the clock's tick
        tables = {"line": self.lines, "module": self.modules, "op": self.ops}
        for title, table in (tables | {"still in NumPy": self.in_numpy}).items():
            rows = [(key.replace(os.getcwd() + os.sep, ""), x) for key, x in table.items()]
            if len(rows) > _ROWS:
                rows[_ROWS - 1 :] = [("the rest", sum(x for _, x in rows[_ROWS - 1 :]))]
            text += ["", title if rows else f"{title}: none"]
            text += [f"{x / total:6.0%} {_duration(x):>9}  {key}" for key, x in rows]
        return printable("\n".join(text))


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def timed(plan: Plan) -> Iterator[tuple[list[Step], float, bool]]:
    """Each step after the loops around it, its median time, and whether it is in C.

    The plan runs on its latest arguments, and the state that it writes is put back each time.
    """
    state = [plan.state(x) for x in set(plan.schedule.homes.values())]
    before, runs, end = [x.copy() for x in state], list[Any](), time.perf_counter() + _SECONDS
    with drawing_from(np.random.default_rng(0)):
        while len(runs) < 3 or time.perf_counter() < end:
            try:
                runs.append(plan.timed())
            finally:
                for array, values in zip(state, before, strict=True):
                    array[...] = values
    medians = np.median([[seconds for _, seconds, _ in run] for run in runs], axis=0)
    for (steps, _, in_c), seconds in zip(runs[0], medians, strict=True):
        yield steps, float(seconds), in_c


def profile(plan: Plan) -> Profile:
    found, names = Profile(), dict[Any, dict[int, str]]()
    for steps, seconds, in_c in timed(plan):
        *loops, step = steps
        values = step.members if isinstance(step, Loop) else [step]
        weights = [cost(x) if x.kind == "map" else 1 for x in values]
        for value, weight in zip(values, weights, strict=True):
            share = seconds * weight / sum(weights)
            nodes = [x.node for x in (*loops, value) if not isinstance(x, Loop) and x.node]
            node = next((x.serves for x in nodes if x.serves), nodes[-1] if nodes else None)
            line = node.line if node else "copying results"
            op = nodes[-1].op.name if nodes and nodes[-1].op else "copy"
            found.total += share
            found.lines[line] += share
            found.modules[_module(node, names)] += share
            found.ops[op] += share
            if not in_c:
                found.in_numpy[f"{op} at {line}"] += share
    for key in ("lines", "modules", "ops", "in_numpy"):
        setattr(found, key, dict(sorted(getattr(found, key).items(), key=lambda row: -row[1])))
    return found


def _module(node: Node | None, names: dict[Any, dict[int, str]]) -> str:
    """The class of the module that made the node, and its name in the outermost one."""
    if node is None or node.scope is None:
        return "outside any module"
    outer, module = node.scope.calls()[0].module, node.scope.module
    if id(outer) not in names:
        names[id(outer)] = {id(x): name for name, x in outer.named_modules()}
    name = names[id(outer)].get(id(module))
    return f"{name}: {type(module).__name__}" if name else type(module).__name__
