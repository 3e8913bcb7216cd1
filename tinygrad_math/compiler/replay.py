"""Connects a plan to a call: arguments in, state updated, results out."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.internal import Fields, Tensor, array_of, flatten, set_array, tick, unflatten, wrap
from ..autodiff.program import Node, State
from ..autodiff.transforms.loop import work
from .guards import identities
from .guards.source import Guards
from .memory import aligned
from .plan import Plan
from .recording import Recording, Returned
from .schedule import Loop, Schedule, reads, schedule, writes
from .values import Value

Replay: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any], Any], Any]

_LARGE = 2**17
"""The bytes from which a result is computed straight into a fresh array, and not copied out."""


class Wiring:
    """Where each input of a recording comes from, and where each output goes.

    Tensors that the function found for itself are resident: the plan reads and updates their own
    arrays. So are the `pinned` arguments, which were the same tensor in both recordings, since the
    function may know them by another name too. Other arguments are copied in and out.
    """

    def __init__(self, recording: Recording, pinned: Container[Tensor]) -> None:
        self.recording, self.program = recording, recording.program
        self.cost = work(self.program)  # in NumPy calls on small arrays
        self.resident: dict[State, int | None] = {}  # each with its place among the arguments
        self.passed: dict[State, int] = {}
        for state in self.program.state:
            i = recording.positions.get(state.tensor)
            if i is None or state.tensor in pinned:
                self.resident[state] = i
            else:
                self.passed[state] = i

    @cached_property
    def schedule(self) -> Schedule:
        return schedule(self.program, self.resident)

    def require_pinned(self, guards: Guards) -> Guards:
        for state, i in self.resident.items():
            if i is not None:
                guards.require(f"a{i} is {guards.name(state.tensor)}")
        return guards

    def replay(self, plan: Plan, eagerly: Callable[..., Any]) -> Replay:
        """A function that makes the recorded call through the plan, or returns MISS."""
        guards = self.require_pinned(self.recording.guards.copy())
        name, names, steps, recording = guards.name, guards.names, plan.schedule, self.recording
        names.update(plan=plan, run=plan.run)  # the plan owns the memory that C points to
        names.update(tick=tick, wrap=wrap, Tensor=Tensor, array_of=array_of)
        held = {state: name(None) for state in self.resident}
        shortcuts = {x: identities.array(x.tensor, array_of(x.tensor), x.value) for x in held}

        def expect(state: State, array: Any) -> None:
            names[held[state]] = array
            for identity in shortcuts[state]:
                identity.expected = array

        def bind() -> bool:
            for state, key in held.items():
                array, node, written = array_of(state.tensor), state.value, bool(state.new_value)
                if (array.shape, array.dtype) != (node.shape, node.dtype):
                    return False
                if array is not names[key]:
                    # C stores faster to whole cache lines. But a view that comes back is part of
                    # an eager optimizer's vector, and to move it again would cost both more.
                    is_free = names[key] is None or getattr(array, "base", None) is None
                    is_free &= not state.in_place  # then the user may hold the array too
                    if not _is_usable(array, written, align=bool(plan.segments) and is_free):
                        array, values = aligned(node.shape, node.dtype), array
                        array[...] = values
                        set_array(state.tensor, array)
                    expect(state, None)  # so that after Ctrl-C it is bound again
                    plan.bind(steps.sources[node], array, written)
                    expect(state, array)
            return True

        def source(node: Node) -> str:
            return name(plan.memory[steps.sources[node]])

        def copied(node: Node) -> str:
            value = steps.outputs[node]
            array = plan.memory[value]
            if array.nbytes < _LARGE or not _only_c_touches(plan, value):
                return name(array.reshape(node.shape)) + (".copy()" if node.shape else "[()]")
            if node in direct:
                return f"{direct[node]}.copy()"
            direct[node] = f"o{len(direct)}"
            before.append(
                f"{direct[node]} = {name(partial(_into_fresh, plan, value, node.shape))}()"
            )
            after.insert(0, f"{name(partial(_point, plan, value, array))}()")
            return direct[node]

        before, after, direct = ["stamp = tick()"], list[str](), dict[Node, str]()
        for state in self.program.state:
            i = self.passed.get(state)
            if i is not None and not recording.is_own(state.tensor):
                before.append(f"{source(state.value)}[...] = a{i}")  # an array or a number
                continue
            t = Fields.of(name(state.tensor) if i is None else f"a{i}")
            if i is None:
                a, like = held[state], state.value  # whose shape and dtype can be set in place
                fits = f"{a}.shape == {like.shape} and {a}.dtype == {name(like.dtype)}"
                guards.require(f"{t.array} is {a} and {fits} or {name(bind)}()", shortcuts[state])
            else:
                before.append(f"{source(state.value)}[...] = {t.array}")
            if state.grad:
                grad = f"array_of({t.grad}) if isinstance({t.grad}, Tensor) else {t.grad}"
                before.append(f"{source(state.grad)}[...] = {grad}")
            if state.new_value or (state.new_needs_grad and not state.needs_grad):
                before.append(f"{t.stamp} = stamp")
            if state.new_value and i is not None:
                after.append(f"{t.array} = {copied(state.new_value)}")
            if state in steps.grads:  # lent: `.grad` copies it when it is first read
                after.append(f"{t.grad} = {name(plan.memory[steps.grads[state]])}")
            elif state.sets_grad:
                after.append(f"{t.grad} = {state.new_grad and copied(state.new_grad)}")
            if state.new_needs_grad is not state.needs_grad:
                after.append(f"{t.needs_grad} = {state.new_needs_grad}")

        def tensor(target: str, node: Node, how: Returned) -> list[str]:
            if how.as_number:
                return [f"{target} = {copied(node)}.item()"]
            lines = [f"{target} = wrap({copied(node)})"]
            lines += [f"{target}.name = {name(how.name)}"] * (how.name is not None)
            needs_grad = f"{Fields.of(target).needs_grad} = {how.needs_grad}"
            return lines + [needs_grad] * (how.needs_grad is not False)

        (leaves, structure), returned = flatten(self.program.result[0]), iter(recording.returned)
        for i, x in enumerate(leaves):
            if isinstance(x, Node):
                after += tensor(f"r{i}", x, next(returned))
            else:
                fresh = name(copy.deepcopy) if type(x) in (np.ndarray, list) else ""
                after.append(f"r{i} = {fresh}({name(x)})")
        for i, (node, *grads) in enumerate(self.program.result[1]):
            after += tensor(f"s{i}", node, recording.stored[i])
            after += [f"{Fields.of(f's{i}').grad} = {copied(grad)}" for grad in grads]
        after += recording.effects.lines(guards)
        result = "".join(f"r{i}, " for i in range(len(leaves)))
        if structure is None:
            result = "r0"
        elif structure != (tuple, None, (None,) * len(leaves)):
            result = f"{name(unflatten)}({name(structure)}, ({result}))"
        run = ["run()"]
        if recording.watcher.catches():  # it has changed nothing, so the function can have a try
            run = ["try: run()", f"except Exception: return {name(eagerly)}(args, kwargs)"]
        body = [*before, *run, *after, f"return ({result})"]
        return guards.function(body, plan.kernels.driver if plan.kernels else None)  # type: ignore[no-any-return]


def _only_c_touches(plan: Plan, value: Value) -> bool:
    """Whether no step that uses the value runs in Python, as one that fails does too."""
    return all(
        step in (plan.kernels or ()) and (isinstance(step, Loop) or step.kind == "product")
        for step in plan.schedule.steps
        if value in writes(step) or any(x.base is value for x in reads(step))
    )


def _point(plan: Plan, value: Value, array: Any) -> Any:
    for segment in plan.segments:
        segment.bind(value, array)
    return array


def _into_fresh(plan: Plan, value: Value, shape: tuple[int, ...]) -> Any:
    """A fresh array, into which C will compute the value."""
    return _point(plan, value, np.empty(shape, value.dtype))


def _is_usable(data: Any, written: bool, *, align: bool) -> bool:
    """Whether kernels can work on the array where it is."""
    if type(data) is not np.ndarray or not (data.flags.c_contiguous and data.flags.aligned):
        return False
    is_aligned = not align or data.ctypes.data % 64 == 0 or not data.size
    return not written or (data.flags.writeable and is_aligned)
