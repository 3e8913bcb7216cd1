"""One eager run of a function, kept as a flat graph with its reads and writes of state."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.mode import collector_paused, using
from ..autodiff.tensor import Tensor, wrap
from ..autodiff.trace import Node, Tracer, needed
from ..autodiff.tree import flatten, unflatten
from .arguments import Arguments
from .guards import Guards, same
from .watch import Watcher


class Use:
    """What a run did with one tensor that existed before it."""

    def __init__(self, tensor: Tensor, value: Node) -> None:
        self.tensor = tensor
        self.value = value
        self.needs_grad = self.new_needs_grad = tensor._needs_grad
        self.new_value: Node | None = None
        self.reads_grad = self.sets_grad = False
        self.grad: Node | None = None
        self.new_grad: Node | None = None

    def nodes(self) -> list[Node | None]:
        return [self.value, self.new_value, self.grad, self.new_grad]

    def flags(self) -> tuple[Any, ...]:
        return self.needs_grad, self.new_needs_grad, self.reads_grad, self.sets_grad


class Result(NamedTuple):
    """A tensor that the function returned."""

    node: Node
    needs_grad: bool | None
    number: bool


class _Recorder(Tracer):
    def __init__(self) -> None:
        super().__init__()
        self.uses: dict[Tensor, Use] = {}

    def node(self, tensor: Tensor) -> Node:
        if tensor not in self.current:
            self.uses[tensor] = Use(tensor, super().node(tensor))
        return self.current[tensor]

    def touching_grad(self, tensor: Tensor, *, read: bool) -> None:
        self.node(tensor)
        if (use := self.uses.get(tensor)) is None:
            return
        if not read:
            use.sets_grad = True
        elif not (use.sets_grad or use.reads_grad):
            use.reads_grad = True
            if (grad := tensor._grad) in self.current:
                self.escaped("Using one tensor both as a .grad and under another name")
            elif grad is not None:
                use.grad = self.add(grad)

    def finish(self) -> list[Use]:
        for use in list(self.uses.values()):
            tensor = use.tensor
            use.new_needs_grad = tensor._needs_grad
            if self.current[tensor] is not use.value:
                use.new_value = self.current[tensor]
            if use.sets_grad or use.reads_grad:
                grad = None if tensor._grad is None else self.node(tensor._grad)
                use.sets_grad = grad is not use.grad or not use.reads_grad
                use.new_grad = grad if use.sets_grad else None
        return list(self.uses.values())


def released(result: Any) -> Any:
    """A function's result, as `jit` hands it out: fresh tensors with no graph."""
    leaves, structure = flatten(result)
    return unflatten(structure, [_released(x) if isinstance(x, Tensor) else x for x in leaves])


def _released(tensor: Tensor) -> Any:
    if tensor._weak and not tensor.ndim:
        return tensor._data.item()
    fresh = wrap(tensor._data.copy())
    fresh._needs_grad = _lost_graph(tensor)
    return fresh


def _lost_graph(tensor: Tensor) -> bool | None:
    return False if tensor._needs_grad is False else None


class Recording:
    """The graph of one call, and the conditions under which another call would give the same."""

    def __init__(self, arguments: Arguments, grad: bool) -> None:
        self.arguments = arguments
        self.argument_guards = arguments.guards(grad)
        self.guards = self.argument_guards.copy()

    def run(self, function: Callable[..., Any]) -> tuple[Any, Watcher]:
        """Call the function. Returns its result and the Python state that it came near."""
        recorder = _Recorder()
        watcher = Watcher(recorder)
        for tensor in self.arguments.tensors:
            if tensor is not None:
                recorder.node(tensor)
        for value in (function, *self.arguments.leaves):
            watcher.follow(value, "an argument")
        # The collector's callbacks and finalizers would be taken for the function's own doing.
        with collector_paused(), using(tape=recorder), watcher.watching():
            result = self.arguments.call(function, recording=True)
        leaves, self.structure = flatten(result)
        self.results = [
            Result(recorder.node(x), _lost_graph(x), x._weak and not x.ndim)
            if isinstance(x, Tensor)
            else copy.deepcopy(x)
            if type(x) in (np.ndarray, list)
            else x
            for x in leaves
        ]
        self.uses = recorder.finish()
        self.escapes = recorder.escapes
        self.nodes = needed(recorder.nodes, filter(None, self._ends()))
        self.positions = {
            x: i for i, x in reversed(list(enumerate(self.arguments.tensors))) if x is not None
        }
        changes = watcher.changes()
        self.switches = [x for x in changes if x.is_switch()]
        self.changes = [x for x in changes if not x.is_switch()]
        watcher.add_guards(self.guards)
        self._guard_tensors()
        return released(result), watcher

    def _ends(self) -> list[Node | None]:
        ends = [node for use in self.uses for node in use.nodes()]
        return ends + [x.node for x in self.results if type(x) is Result]

    def _guard_tensors(self) -> None:
        guards = self.guards
        others = {id(use.tensor) for use in self.uses if use.tensor not in self.positions}
        for use in self.uses:
            if (i := self.positions.get(use.tensor)) is None:
                tensor = guards.name(use.tensor)
                guards.require(f"{tensor}._needs_grad is {use.needs_grad}")
            elif self.arguments.leaves[i] is use.tensor:
                tensor = f"a{i}"
                guards.require(f"id({tensor}) not in {guards.name(others)}")
            else:
                continue
            if use.reads_grad:
                guards.require(f"({tensor}._grad is None) is {use.grad is None}")

    def exact_guards(self) -> Guards:
        """The guards, with the shapes and dtypes of state. A replay checks those as it binds."""
        guards = self.guards.copy()
        for use in self.uses:
            if use.tensor not in self.positions:
                data, node = f"{guards.name(use.tensor)}._data", use.value
                dtype = guards.name(node.dtype)
                guards.require(f"{data}.shape == {node.shape} and {data}.dtype == {dtype}")
        return guards

    def uses_other_tensors(self, earlier: Recording) -> bool:
        def places(recording: Recording) -> list[Any]:
            return [recording.positions.get(x.tensor, (id(x.tensor),)) for x in recording.uses]

        return places(self) != places(earlier)

    def difference(self, earlier: Recording) -> str | None:
        """The line at which this run parts from the earlier one ("" if unknown), or None."""
        pairs: dict[Node | None, Node | None] = {None: None}
        for a, b in zip(self.nodes, earlier.nodes, strict=False):
            pairs[a] = b
            if not (
                (a.op, a.shape, a.dtype) == (b.op, b.shape, b.dtype)
                and tuple(pairs[x] for x in a.inputs) == b.inputs
                and same(a.value, b.value)
                and same(dict(a.args), dict(b.args))
            ):
                return a.line
        if len(self.nodes) != len(earlier.nodes):
            return max(self.nodes, earlier.nodes, key=len)[-1].line
        if self.uses_other_tensors(earlier):
            before = {use.tensor for use in earlier.uses}.union(self.positions)
            return next((use.value.line for use in self.uses if use.tensor not in before), "")
        agree = (
            [pairs[node] for node in self._ends()] == earlier._ends()
            and [use.flags() for use in self.uses] == [use.flags() for use in earlier.uses]
            and self.structure == earlier.structure
            and same(
                *([x[1:] if type(x) is Result else x for x in r.results] for r in (self, earlier))
            )
        )
        return None if agree else ""
