"""Orders a program's values into steps, with chains of elementwise ops fused into single loops.

Nothing here knows what will run the steps. That is for the writers in backends/.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ..autodiff.internal import Shape
from ..autodiff.ops import elementwise, indexing
from ..autodiff.program import Node, Program, State, simplified
from ..autodiff.transforms.loop import Form, loop
from .kept import summed_products
from .lower import Lowering, copy_of, has_lowering
from .values import Value, View, memory_order, squeezed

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
    if isinstance(step, Loop):
        return [view.base for view in step.stores.values()]
    return [step, *step.body.results] if step.body else [step]


@dataclass
class Schedule:
    """The steps, in order. State is overwritten only after the last one that can fail."""

    steps: list[Step]
    homes: dict[Value, Value]  # the values that are computed straight into the state they replace
    sources: dict[Node, Value]
    outputs: dict[Node, Value]
    resident: set[Value]  # the sources that live in their tensors' own arrays
    grads: dict[State, Value]  # where the new gradients of those tensors are left

    def home(self, value: Value) -> Value:
        """The value whose memory holds this one."""
        return self.homes.get(value, value)

    def unfused(self) -> Schedule:
        """The same schedule with one op to a loop, for a writer that takes them one by one."""
        steps: list[Step] = []
        for step in self.steps:
            if isinstance(step, Loop):
                *others, last = step.members
                steps += [part for value in others for part in _alone(value)]
                step = Loop(step.shape, [last], {last: step.stores[last]})
            steps.append(step)
        return replace(self, steps=steps, homes=_commit(steps, self.homes))


@dataclass
class Body:
    """A loop's own schedule, and how its values are wired to the views and results outside it."""

    schedule: Schedule
    form: Form
    carry: list[Value]  # which each step updates in place
    starts: list[View]  # what the carry is at first
    xs: list[tuple[Value, View]]
    constants: list[tuple[Value, View]]  # which it reads where they lie
    history: list[tuple[Value, Value]]  # each result, and what goes into its row before a step
    ys: list[tuple[Value, Value]]  # and after it
    ends: list[tuple[Value, Value]]  # each result, and the carry that it is the last of
    taken: Value | None  # the result that counts the steps
    results: list[Value]


def _body(step: Value, results: list[Value], standalone: bool) -> Body:
    """Only the `results` that something reads are computed."""
    program, form = step.args["body"], step.args["form"]
    wanted = {x.args["which"]: x for x in results}
    rows = [x for x in wanted if isinstance(x, Node)]
    fed = program.arguments[: form.carries + form.scanned]  # a row of those is copied as it is
    computed = [*program.result[: form.carries], *(x for x in rows if x not in fed)]
    for i in summed_products(program, form):
        if wanted.keys().isdisjoint([i + 1, fed[i], computed[i]]):  # it is made after the loop
            computed[i] = fed[i]
    simple = simplified(replace(program, result=tuple(computed)), has_lowering)
    inner = schedule(simple, (), form.carries, standalone=standalone)
    sources = [inner.sources[x] for x in simple.arguments]
    outputs = [inner.outputs[x] for x in simple.result[form.carries :]]
    value_of = dict(zip(computed[form.carries :], outputs, strict=True))
    value_of |= zip(fed, sources, strict=False)
    carry, xs, constants = form.split(list(zip(sources, step.inputs[1:], strict=True)))
    inner.resident = {x for x, _ in constants}
    used = {*(x.base for step in inner.steps for x in reads(step)), *map(value_of.get, rows)}
    return Body(
        schedule=inner,
        form=form,
        carry=[x for x, _ in carry],
        starts=[view for _, view in carry],
        xs=[(x, view) for x, view in xs if x in used],
        constants=constants,
        history=[(wanted[x], value_of[x]) for x in rows if x in fed],
        ys=[(wanted[x], value_of[x]) for x in rows if x not in fed],
        ends=[(wanted[i], x) for i, (x, _) in enumerate(carry, 1) if i in wanted],
        taken=wanted.get(0),
        results=results,
    )


def all_steps(steps: Schedule) -> list[Step]:
    """With those of the loops' bodies, at any depth."""
    bodies = [x.body for x in steps.steps if isinstance(x, Value) and x.body]
    return [*steps.steps, *(step for body in bodies for step in all_steps(body.schedule))]


def schedule(
    program: Program,
    resident: Container[State],
    carries: int | None = None,
    *,
    standalone: bool = False,
) -> Schedule:
    """The `resident` state is updated where it lies. New values of other state are outputs.

    A loop's body has a number of `carries`: so many of its results replace its first inputs.
    """
    lowered = Lowering(program, is_body=carries is not None, standalone=standalone)
    values, claimed = lowered.values, set[Value]()

    def own(node: Node) -> Value:
        """A value with memory of its own that holds the node."""
        view = lowered.views[node]
        value = view.base
        is_all_of_it = view.is_dense() and view.size == value.size
        if value.kind == "source" or value in claimed or not is_all_of_it:
            values.append(value := copy_of(view))
        claimed.add(value)
        return value

    sources = {x: view.base for x, view in lowered.views.items() if not x.op and x.value is None}
    updates, grads, returned = {}, {}, program.outputs[carries:]
    for old, new in zip(program.inputs[: carries or 0], program.outputs, strict=False):
        if new is not old:
            updates[own(new)] = sources[old]
    for state in program.state:
        if state not in resident:
            returned += filter(None, [state.new_value, state.new_grad])
            continue
        if state.new_value:
            updates[own(state.new_value)] = sources[state.value]
        if state.new_grad:
            grads[state] = Value("source", state.new_grad.shape, state.new_grad.dtype)
            updates[own(state.new_grad)] = grads[state]
    outputs = {node: own(node) for node in dict.fromkeys(returned)}
    live, results = _ordered(values, claimed), defaultdict[Value, list[Value]](list)
    for value in reversed(live):
        if value.kind == "result":
            results[value.inputs[0].base].insert(0, value)
        elif value.kind == "loop":
            value.body = _body(value, results[value], standalone)
    steps = _fused([value for value in live if value.kind != "result"], claimed)
    bound = {sources[state.value] for state in program.state if state in resident}
    return Schedule(steps, _commit(steps, updates), sources, outputs, bound, grads)


def _can_fail(step: Step) -> bool:
    if isinstance(step, Value) and step.body:
        return any(map(_can_fail, step.body.schedule.steps))
    fallible = (indexing.take, indexing.scatter, elementwise.variable_power, loop)
    return any(
        not (x.op.pure and x.op.built_in) or (isinstance(step, Value) and x.op in fallible)
        for x in (step.members if isinstance(step, Loop) else [step])
        if x.op
    )


def _commit(steps: list[Step], updates: dict[Value, Value]) -> dict[Value, Value]:
    """The homes. A new value that cannot be written at once is copied by an added step."""
    last_read: dict[Value, int] = {}
    written: dict[Value, int] = {}
    for i, step in enumerate(steps):
        last_read.update((view.base, i) for view in reads(step))
        for value in writes(step):
            written.setdefault(value, i)
    safe_from = max((i + 1 for i, step in enumerate(steps) if _can_fail(step)), default=0)
    homes = {}
    for value, state in updates.items():
        i, read = written[value], last_read.get(state, -1)
        if i < safe_from or read > i or (read == i and not _in_step(steps[i], value, state)):
            value = copy_of(value.whole())
            steps += _alone(value)
        homes[value] = state
    return homes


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


def _fused(values: list[Value], wanted: set[Value]) -> list[Step]:
    """From last to first, each map joins the loop of its earliest reader, if it is in step."""
    steps: list[Step] = []
    readers: dict[Value, list[tuple[int, View]]] = defaultdict(list)
    for value in reversed(values):
        uses = readers.pop(value, [])
        at = max((i for i, _ in uses), default=-1)
        if uses and _joins(value, steps[at]) and all(x.is_whole() for i, x in uses if i == at):
            joined = steps[at]
            assert isinstance(joined, Loop)
            joined.members.insert(0, value)
            if value in wanted or any(i != at for i, _ in uses):
                joined.stores[value] = value.whole()
            for view in value.inputs:
                readers[view.base].append((at, view))
            continue
        for step in reversed(_alone(value)):
            for view in reads(step):
                readers[view.base].append((len(steps), view))
            steps.append(step)
    return steps[::-1]


def _joins(value: Value, step: Step) -> bool:
    if value.kind != "map" or not isinstance(step, Loop) or len(step.members) >= MAX_LOOP:
        return False
    last = step.members[-1]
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
        target = value.whole().transposed(value.args["axes"]).indexed(key)
        order = memory_order(len(target.shape), [target])
        part, target = part.broadcast(target.shape).transposed(order), target.transposed(order)
        adds = bool(loops) and value.args["adds"]
        op, inputs = (elementwise.add, (target, part)) if adds else (elementwise.cast, (part,))
        piece = Value("map", target.shape, value.dtype, op, inputs, node=value.node)
        loops.append(Loop(squeezed(target.shape), [piece], {piece: target}))
    return loops
