"""One eager run of a function: its program, and the guards under which that serves other calls."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..autodiff import Tensor
from ..autodiff.internal import (
    AS_A_LIST,
    Fields,
    Weak,
    ancestors,
    array_of,
    changed_inputs,
    cut_graph,
    flatten,
    leaves_of,
    mapped,
    needs_grad,
    without_graph,
)
from ..autodiff.program import Program, Tape, first_difference, simplified
from ..autodiff.transforms.loop import FASTER, LOOPS, work
from . import collector
from .effects import Effects
from .forgetting import ForgetfulTape
from .guards import identities
from .guards.arguments import Arguments, require_distinct, require_layout
from .guards.identities import ABSENT
from .guards.source import Guards
from .guards.watch import Watcher
from .lower import has_lowering

_COSTLY = 10
"""Microseconds. A guard that takes longer is left out wherever a mistake would cost only time."""


class Returned(NamedTuple):
    """How a tensor that the function returned or stored is handed out."""

    as_number: bool
    needs_grad: bool | None = False
    name: str | None = None
    has_grad: bool = False

    @classmethod
    def of(cls, x: Tensor) -> Returned:
        return cls(type(x) is Weak and not x.ndim, None if needs_grad(x) is not False else False)

    @classmethod
    def stored(cls, x: Tensor) -> Returned:
        how = cls.of(x)._replace(name=x.name, has_grad=x.grad is not None)
        return how._replace(needs_grad=True) if x.op is None and x.requires_grad else how


def released(result: Any) -> Any:
    """A function's result, as `jit` hands it out: fresh tensors with no graph."""
    if not isinstance(result, Tensor):
        return mapped(lambda x: released(x) if isinstance(x, Tensor) else x, result)
    if type(result) is Weak and not result.ndim:
        return array_of(result).item()
    return without_graph(array_of(result).copy(), needs_grad(result) is not False)


def _is_spent(x: Tensor) -> bool:
    """Whether a stored tensor has no graph that the caller could want to differentiate.

    That is so of a loss that has had its backward pass, and once a parameter in it is updated.
    """
    is_loss = x.size == 1 and x.grad is not None
    return x.op is None or is_loss or _is_outdated(x)


def _is_outdated(x: Tensor) -> bool:
    return bool(changed_inputs(ancestors(x)[0]))


def _require_needs_grad(guards: Guards, x: Tensor, expected: bool | None) -> None:
    shortcut = identities.field(x, needs_grad(x), expected)
    guards.require(f"{Fields.of(guards.name(x)).needs_grad} is {expected}", shortcut)


class Recording:
    def __init__(self, arguments: Arguments, mode: Any) -> None:
        self.arguments = arguments
        self.argument_guards = arguments.guards(mode)
        self.positions = {
            x: i for i, x in reversed(list(enumerate(arguments.tensors))) if x is not None
        }
        self.watcher = Watcher()

    def run(self, function: Callable[..., Any], long_loops: Callable[..., Any] | None) -> Any:
        """Call the function. However that ends, Ctrl-C included, no recorder stays switched on."""
        context = contextvars.copy_context()
        context.run(FASTER.set, long_loops)
        tape = ForgetfulTape()
        try:
            collector.pause(self)
            result = context.run(self._run, function, tape)
            tape.remember()
            collector.resume(self)
        except BaseException:  # and not `finally`, which Ctrl-C could cut short
            collector.resume(self)
            tape.remember()
            raise
        for variable, value in context.items():
            if variable is not FASTER and variable.get(ABSENT) is not value:
                variable.set(value)
        return result

    def _run(self, function: Callable[..., Any], tape: Tape) -> Any:
        """It may change the tensors that it is given, so to the program they are state."""
        reach = self.watcher.reach
        for tensor in reversed(self.positions):
            tape.node(tensor)
        self.arguments.push(reach, function)

        def record(*args: Any, **kwargs: Any) -> Program:
            return self.watcher.watch(partial(tape.record, partial(function, *args, **kwargs)))

        program = self.arguments.call(record, recording=True)
        self.effects = effects = Effects(reach, tape, self.arguments.leaves)
        self.unseen = [x for x in program.state if not self._was_reached(x.tensor)]
        self.eager_cost = sum(2 + x.size / (1000 if x.value is None else 20) for x in program.nodes)
        self.eager_cost += sum(
            work(x.args["body"]) * x.args["form"].length for x in program.nodes if x.op in LOOPS
        )
        self.returned = [Returned.of(x) for x in leaves_of(tape.result) if isinstance(x, Tensor)]
        self.keeps_graph = not all(map(_is_spent, effects.outputs))
        self.stored = list(map(Returned.stored, effects.outputs))
        stored = [(x, x.grad) if x.grad is not None else (x,) for x in effects.outputs]
        program.result = program.result, mapped(tape.node, tuple(stored))
        simplify = partial(simplified, program, has_lowering)
        # A user's expansion may read Python state too, so it runs while that is watched.
        users = any(x.op and x.op.expansion_rule and not x.op.built_in for x in program.nodes)
        self.program = self.watcher.watch(simplify) if users else simplify()
        self._make_guards()
        self.costly = [x for x in reach.places.values() if x.cost > _COSTLY]
        if not (program.escapes or self.watcher.outside):
            for x in [x for x in effects.outputs if _is_outdated(x)]:
                cut_graph(x)  # as a replay stores it, so that its values need not be remembered
        effects.outputs = []  # a recording outlives the call, and its graph must not
        result, tape.result = tape.result, None
        return released(result)

    def _was_reached(self, tensor: Tensor) -> bool:
        return tensor in self.positions or tensor in self.watcher.reach.tensors

    def _make_guards(self) -> None:
        """`guards` are those of a replay. `rough_guards` tell well enough when not to try one."""
        places = sorted(self.watcher.reach.places.values(), key=lambda place: place.cost)
        self.guards, self.rough_guards = self.argument_guards.copy(), self.argument_guards.copy()
        for place in places:
            if place.cost <= _COSTLY and place not in self.effects.changed:
                place.guard(self.rough_guards)
        self._guard_carried()
        self._guard_tensors()
        logs, reach = self.effects.logs_in(), self.watcher.reach
        for place in places:
            if place in logs:
                log = place.expression(self.guards)
                others = self.guards.name(reach.objects.keys() - {id(place.before)})
                self.guards.require(f"type({log}) is list and id({log}) not in {others}")
            elif place not in self.effects.carried:
                place.guard(self.guards)
        for x in reach.tensors if self.watcher.reads_names() else ():
            self.guards.require_value(f"{self.guards.name(x)}.name", x.name)

    def _guard_carried(self) -> None:
        """Name the tensors that the last call stored, as if they came after the arguments."""
        guards, first = self.guards, len(self.arguments.leaves)
        if not self.effects.carried:
            return
        places = "".join(f"{x.expression(guards)}, " for x in self.effects.carried)
        leaves, structure = flatten(tuple(x.before for x in self.effects.carried))
        if all(isinstance(x.before, Tensor) for x in self.effects.carried):
            guards.lines.append(f"leaves = {places}")
        else:
            guards.lines.append(f"leaves, structure = {guards.name(flatten)}(({places}))")
            guards.require(f"structure == {guards.name(structure)}")
        for i, leaf in enumerate(leaves, first):
            guards.lines.append(f"a{i} = leaves[{i - first}]")
            if not isinstance(leaf, Tensor):
                guards.require(f"same(a{i}, {guards.name(leaf)})")
            elif self.positions.setdefault(leaf, i) != i:
                guards.require(f"a{i} is a{self.positions[leaf]}")
            else:
                was = self.watcher.reach.tensors.get(leaf, [needs_grad(leaf)])[0]
                # One with a graph is like one that a replay stored, which has lost its graph.
                now = f"(None if a{i}.op else {Fields.of(f'a{i}').needs_grad})"
                guards.require(f"type(a{i}) is {guards.name(type(leaf))}")
                guards.require(f"{now} is {None if leaf.op else was}")
                require_layout(guards, Fields.of(f"a{i}").array, leaf)
        require_distinct(guards, [i for x, i in self.positions.items() if self.is_own(x)])

    def is_own(self, tensor: Tensor) -> bool:
        """Whether an argument is the caller's own tensor, and not made from other data."""
        return self.effects.leaves[self.positions[tensor]] is tensor

    def _guard_tensors(self) -> None:
        guards, reached = self.guards, self.watcher.reach.tensors
        others = {id(x.tensor) for x in self.program.state if x.tensor not in self.positions}
        for state in self.program.state:
            if (i := self.positions.get(state.tensor)) is None:
                tensor = guards.name(state.tensor)
                _require_needs_grad(guards, state.tensor, state.needs_grad)
            elif self.is_own(state.tensor):
                tensor = f"a{i}"
                guards.require(f"id({tensor}) not in {guards.name(others)}")
            else:  # nobody can see what became of it
                state.new_value = state.new_grad = None
                continue
            if state.reads_grad:
                guards.require(f"({Fields.of(tensor).grad} is None) is {state.grad is None}")
        for x, (needed_grad, dtype) in reached.items():  # Python may have asked these of the rest
            if id(x) not in others and x not in self.positions:
                _require_needs_grad(guards, x, needed_grad)
                guards.require(f"{Fields.of(guards.name(x)).array}.dtype == {guards.name(dtype)}")

    def exact_guards(self) -> Guards:
        """The guards, with the shapes and dtypes of state. A replay checks those as it binds."""
        guards = self.guards.copy()
        for state in self.program.state:
            if state.tensor not in self.positions:
                require_layout(guards, Fields.of(guards.name(state.tensor)).array, state.value)
        return guards

    def uses_lists(self) -> bool:
        """Whether the function treats a list of numbers as a list, and not as a tensor."""
        read = {x for node in self.program.nodes for x in node.inputs}
        computes = any(
            isinstance(x.tensor, Weak) and x.value.ndim and x.value in read
            for x in self.program.state
        )
        return not computes or any(x.startswith(AS_A_LIST) for x in self.program.escapes)

    def is_outdated(self) -> bool:
        """Whether a large array or container has changed. It is unlikely to change back."""
        return not all(place.holds() for place in self.costly)

    def uses_other_tensors(self, earlier: Recording) -> bool:
        def places(run: Recording) -> list[Any]:
            return [run.positions.get(x.tensor, (id(x.tensor),)) for x in run.program.state]

        return places(self) != places(earlier)

    def difference(self, earlier: Recording) -> str | None:
        """The line at which this run parts from the earlier one ("" if unknown), or None."""
        line = first_difference(self.program, earlier.program)
        if not line and self.uses_other_tensors(earlier):
            before = {x.tensor for x in earlier.program.state}.union(self.positions)
            return next((x.value.line for x in self.program.state if x.tensor not in before), "")
        alike = (self.returned, self.stored) == (earlier.returned, earlier.stored)
        return (
            "" if line is None and not (alike and self.effects.same_as(earlier.effects)) else line
        )
