"""One eager run of a function: its program, and the guards under which that serves other calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..autodiff import Tensor
from ..autodiff.internal import (
    Fields,
    Weak,
    array_of,
    collector_paused,
    leaves_of,
    mapped,
    needs_grad,
    without_graph,
)
from ..autodiff.program import Tape, first_difference, simplified
from .guards.arguments import Arguments
from .guards.source import Guards
from .guards.watch import Watcher
from .lower import has_lowering


class Returned(NamedTuple):
    """How a tensor that the function returned is handed out."""

    as_number: bool
    needed_graph: bool

    @classmethod
    def of(cls, x: Tensor) -> Returned:
        return cls(type(x) is Weak and not x.ndim, needs_grad(x) is not False)


def released(result: Any) -> Any:
    """A function's result, as `jit` hands it out: fresh tensors with no graph."""

    def fresh(x: Tensor) -> Any:
        how, array = Returned.of(x), array_of(x)
        return array.item() if how.as_number else without_graph(array.copy(), how.needed_graph)

    return mapped(lambda x: fresh(x) if isinstance(x, Tensor) else x, result)


class Recording:
    def __init__(self, arguments: Arguments, grad: bool) -> None:
        self.arguments = arguments
        self.argument_guards = arguments.guards(grad)
        self.guards = self.argument_guards.copy()
        self.positions = {
            x: i for i, x in reversed(list(enumerate(arguments.tensors))) if x is not None
        }

    def run(self, function: Callable[..., Any]) -> tuple[Any, Watcher]:
        """Call the function. Returns its result and the Python state that it came near.

        It gets the caller's own tensors, and may change them, so to the program they are state.
        """
        tape, watcher = Tape(), Watcher()
        for tensor in reversed(self.positions):
            tape.node(tensor)
        for value in (function, *self.arguments.leaves):
            watcher.follow(value, "an argument")
        # The collector's callbacks and finalizers would be taken for the function's own doing.
        with collector_paused():
            with watcher.watching():
                program = tape.record(partial(self.arguments.call, function, recording=True))
                # A user's expansion may read Python state too, so it runs while that is watched.
                ops = {node.op for node in program.nodes}
                users = any(op and op.expansion_rule and not op.built_in for op in ops)
                program = simplified(program, has_lowering) if users else program
            self.program = program if users else simplified(program, has_lowering)
        self.returned = [Returned.of(x) for x in leaves_of(tape.result) if isinstance(x, Tensor)]
        changes = watcher.changes()
        self.switches = [x for x in changes if x.is_switch()]
        self.changes = [x for x in changes if not x.is_switch()]
        watcher.add_guards(self.guards)
        self._guard_tensors()
        return released(tape.result), watcher

    def _guard_tensors(self) -> None:
        guards = self.guards
        others = {id(x.tensor) for x in self.program.state if x.tensor not in self.positions}
        for state in self.program.state:
            if (i := self.positions.get(state.tensor)) is None:
                tensor = guards.name(state.tensor)
                guards.require(f"{Fields.of(tensor).needs_grad} is {state.needs_grad}")
            elif self.arguments.leaves[i] is state.tensor:
                tensor = f"a{i}"
                guards.require(f"id({tensor}) not in {guards.name(others)}")
            else:  # it was made from an array or a number, so nobody can see what became of it
                state.new_value = state.new_grad = None
                continue
            if state.reads_grad:
                guards.require(f"({Fields.of(tensor).grad} is None) is {state.grad is None}")

    def exact_guards(self) -> Guards:
        """The guards, with the shapes and dtypes of state. A replay checks those as it binds."""
        guards = self.guards.copy()
        for state in self.program.state:
            if state.tensor not in self.positions:
                array, node = Fields.of(guards.name(state.tensor)).array, state.value
                dtype = guards.name(node.dtype)
                guards.require(f"{array}.shape == {node.shape} and {array}.dtype == {dtype}")
        return guards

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
        return "" if line is None and self.returned != earlier.returned else line
