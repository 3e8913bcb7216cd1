"""Orders a job's work into steps, with chains of elementwise ops fused into single loops."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from ..autodiff.arrays import Shape
from ..autodiff.op import BUILT_IN
from ..autodiff.trace import Node
from .simplify import Job, Simplifier, copy_of
from .values import Value, View, squeezed

MAX_LOOP = 48
"""Ops in one loop. A C compiler's time grows faster than a function's length."""

SHORT_ROW = 16
"""A sum along rows shorter than this is not vectorised, so nothing is fused into it."""


@dataclass(eq=False)
class Loop:
    """Maps over one shape, each after its inputs. The last member may be a reduction."""

    shape: Shape
    members: list[Value]
    stores: dict[Value, View] = field(default_factory=dict)


Step: TypeAlias = Loop | Value


def reads(step: Step) -> list[View]:
    if isinstance(step, Value):
        return list(step.inputs)
    return [x for value in step.members for x in value.inputs if x.base not in step.members]


def writes(step: Step) -> list[Value]:
    return [step] if isinstance(step, Value) else [view.base for view in step.stores.values()]


def _can_fail(step: Step) -> bool:
    if isinstance(step, Loop) or step.op is None:
        return False
    return not (step.op.pure and step.op._built_in) or step.op.name in ("index", "scatter", "power")


class Schedule:
    """The steps, in order. State is overwritten only after the last one that can fail."""

    def __init__(self, job: Job, *, native: bool, fuse: bool) -> None:
        simple = Simplifier(job, native)
        self.native = native
        self.sources = {n: v.base for n, v in simple.views.items() if not n.op and n.value is None}
        values, claimed = simple.values, set[Value]()

        def own(view: View) -> Value:
            value = view.base
            if (
                value.kind == "source"
                or value in claimed
                or not (view.is_dense() and view.size == value.size)
            ):
                values.append(value := copy_of(view, native=native))
            claimed.add(value)
            return value

        updates = {own(simple.views[new]): self.sources[old] for old, new in job.updates.items()}
        self.outputs: dict[Node, Value] = {
            n: own(simple.views[n]) for n in dict.fromkeys(job.outputs)
        }
        self.steps = _steps(_ordered(values, claimed), claimed, MAX_LOOP if fuse else 1)
        self.homes: dict[Value, Value] = {}
        """The values that are computed straight into the state that they replace."""
        self._commit(updates)

    def _commit(self, updates: dict[Value, Value]) -> None:
        last_read: dict[Value, int] = {}
        written: dict[Value, int] = {}
        for i, step in enumerate(self.steps):
            last_read.update((view.base, i) for view in reads(step))
            for value in writes(step):
                written.setdefault(value, i)
        safe_from = max((i + 1 for i, step in enumerate(self.steps) if _can_fail(step)), default=0)
        for value, state in updates.items():
            i, read = written[value], last_read.get(state, -1)
            if (
                i < safe_from
                or read > i
                or (read == i and not _in_step(self.steps[i], value, state))
            ):
                value = copy_of(value.whole(), native=self.native)
                self.steps += _steps([value], {value}, 1)
            self.homes[value] = state


def _in_step(step: Step, value: Value, state: Value) -> bool:
    """Whether the step reads each element of the state only in the pass that overwrites it."""
    if not isinstance(step, Loop) or value.kind != "map":
        return False
    return all(view.is_whole() for view in reads(step) if view.base is state)


def _ordered(values: list[Value], wanted: set[Value]) -> list[Value]:
    """The live values, with each impure op as early as it can be, so that updates follow them."""
    due = dict.fromkeys(wanted, len(values))
    for i, value in reversed(list(enumerate(values))):
        if value.op and not value.op.pure:
            due[value] = i
        if value in due:
            for view in value.inputs:
                due[view.base] = min(due[value], due.get(view.base, len(values)))
    return sorted((v for v in values if v in due and v.kind != "source"), key=due.__getitem__)


def _steps(values: list[Value], wanted: set[Value], limit: int) -> list[Step]:
    """From last to first, each map joins the loop of its earliest reader, if it is in step."""
    steps: list[Step] = []
    readers: dict[Value, list[tuple[int, View]]] = defaultdict(list)
    for value in reversed(values):
        uses = readers.pop(value, [])
        at = max((i for i, _ in uses), default=-1)
        if (
            uses
            and _joins(value, steps[at], limit)
            and all(x.is_whole() for i, x in uses if i == at)
        ):
            loop = steps[at]
            assert isinstance(loop, Loop)
            loop.members.insert(0, value)
            if value in wanted or any(i != at for i, _ in uses):
                loop.stores[value] = value.whole()
        else:
            steps += reversed(_alone(value))
            at = len(steps) - 1
        for view in value.inputs:
            readers[view.base].append((at, view))
    return steps[::-1]


def _joins(value: Value, step: Step, limit: int) -> bool:
    if value.kind != "map" or not isinstance(step, Loop) or len(step.members) >= limit:
        return False
    last = step.members[-1]
    if last not in step.stores or step.stores[last].base is not last:  # one piece of several
        return False
    if last.kind == "reduce" and len(step.shape) > 1 and step.shape[-1] < SHORT_ROW:
        along_rows = (
            max(i for i, n in enumerate(last.inputs[0].shape) if n > 1) in last.args["axis"]
        )
        if along_rows and last.size > 1:
            return False
    return squeezed(value.shape) == step.shape


def _alone(value: Value) -> list[Step]:
    if value.kind == "map":
        return [Loop(squeezed(value.shape), [value], {value: value.whole()})]
    if value.kind == "reduce":
        shape = value.inputs[0].shape
        return [Loop(squeezed(shape), [value], {value: value.whole().broadcast(shape)})]
    if value.kind != "pieces":
        return [value]
    loops: list[Step] = []
    for part, key in zip(value.inputs, value.args["keys"], strict=True):
        target = value.whole().indexed(key)
        adds = bool(loops) and value.op is BUILT_IN["scatter"]
        inputs = (target, part.broadcast(target.shape))[not adds :]
        piece = Value(
            "map", target.shape, value.dtype, BUILT_IN["add" if adds else "astype"], inputs
        )
        loops.append(Loop(squeezed(target.shape), [piece], {piece: target}))
    return loops
