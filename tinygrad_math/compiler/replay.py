"""Connects a plan to a call: arguments in, state updated, results out."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.tensor import Tensor, tick, wrap
from ..autodiff.trace import Node
from ..autodiff.tree import unflatten
from .memory import aligned
from .plan import Plan
from .recording import Recording, Result, Use
from .simplify import Job

Replay: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any], bool], Any]


class Wiring:
    """Where each input of a recording comes from, and where each output goes.

    Tensors that the function found for itself are state: the plan reads and updates their own
    arrays. So are the `pinned` arguments, which were the same tensor in both recordings, since the
    function may know them by another name too. Other arguments are copied in and out.
    """

    def __init__(self, recording: Recording, pinned: Container[Tensor]) -> None:
        self.recording = recording
        self.state: list[Use] = []
        self.passed: list[tuple[Use, str, bool]] = []
        self.grads: dict[Use, Node] = {}
        self.job = job = Job(list(recording.nodes))
        job.outputs += [x.node for x in recording.results if type(x) is Result]
        for use in recording.uses:
            i = recording.positions.get(use.tensor)
            if i is not None and use.tensor not in pinned:
                is_tensor = recording.arguments.leaves[i] is use.tensor
                self.passed.append((use, f"a{i}", is_tensor))
                job.outputs += filter(None, [use.new_value, use.new_grad] if is_tensor else [])
                continue
            self.state.append(use)
            job.state.append(use.value)
            if use.new_value:
                job.updates[use.value] = use.new_value
            if use.new_grad:
                self.grads[use] = home = Node(use.new_grad.shape, use.new_grad.dtype)
                job.nodes.append(home)
                job.updates[home] = use.new_grad

    def replay(self, plan: Plan) -> Replay:
        """A function that makes the recorded call through the plan, or returns MISS."""
        guards = self.recording.guards.copy()
        name, names = guards.name, guards.names
        names.update(run=plan.run, tick=tick, wrap=wrap, Tensor=Tensor)
        held = {use: name(None) for use in self.state}

        def bind() -> bool:
            for use, key in held.items():
                data, node = use.tensor._data, use.value
                if data is not names[key]:
                    if (data.shape, data.dtype) != (node.shape, node.dtype):
                        return False
                    if not _is_usable(data, written=use.new_value is not None):
                        use.tensor._data = aligned(node.shape, node.dtype)
                        use.tensor._data[...] = data
                    names[key] = use.tensor._data
                    plan.bind(node, use.tensor._data)
            return True

        def copied(node: Node) -> str:
            return name(plan.output(node)) + (".copy()" if node.shape else "[()]")

        before, after = ["stamp = tick()"], []
        tensors = [(use, name(use.tensor), True) for use in self.state]
        for use, t, _ in tensors:
            if (i := self.recording.positions.get(use.tensor)) is not None:
                guards.require(f"a{i} is {t}")
        for use, t, _ in tensors:
            guards.require(f"{t}._data is {held[use]} or {name(bind)}()")
        for use, t, is_tensor in tensors + self.passed:
            if use not in held:
                before.append(f"{name(plan.input(use.value))}[...] = {t}{'._data' * is_tensor}")
            if not is_tensor:
                continue
            if use.grad:
                grad = f"{t}._grad._data if isinstance({t}._grad, Tensor) else {t}._grad"
                before.append(f"{name(plan.input(use.grad))}[...] = {grad}")
            if use.new_value or (use.new_needs_grad and not use.needs_grad):
                before.append(f"{t}._stamp = stamp")
            if use.new_value and use not in held:
                after.append(f"{t}._data = {copied(use.new_value)}")
            if use in self.grads:  # lent: `.grad` copies it when it is first read
                after.append(f"{t}._grad = {name(plan.input(self.grads[use]))}")
            elif use.sets_grad:
                after.append(f"{t}._grad = {use.new_grad and copied(use.new_grad)}")
            if use.new_needs_grad is not use.needs_grad:
                after.append(f"{t}._needs_grad = {use.new_needs_grad}")
        for key, holder, _, flag in self.recording.switches:
            place = f"[{name(key)}]" if type(holder) is dict else ".cell_contents"
            after.append(f"{name(holder)}{place} = {flag}")
        for i, x in enumerate(self.recording.results):
            if type(x) is not Result:
                fresh = name(copy.deepcopy) if type(x) in (np.ndarray, list) else ""
                after.append(f"r{i} = {fresh}({name(x)})")
            elif x.number:
                after.append(f"r{i} = {copied(x.node)}.item()")
            else:
                after.append(f"r{i} = wrap({copied(x.node)}); r{i}._needs_grad = {x.needs_grad}")
        result = "".join(f"r{i}, " for i in range(len(self.recording.results)))
        if (structure := self.recording.structure) is None:
            result = "r0"
        elif structure != (tuple, None, (None,) * len(self.recording.results)):
            result = f"{name(unflatten)}({name(structure)}, ({result}))"
        return guards.function([*before, "run()", *after, f"return ({result})"])  # type: ignore[no-any-return]


def _is_usable(data: Any, *, written: bool) -> bool:
    """Whether kernels can work on the array where it is. Stores are faster on whole cache lines."""
    if type(data) is not np.ndarray or not (data.flags.c_contiguous and data.flags.aligned):
        return False
    return not written or (data.flags.writeable and (data.ctypes.data % 64 == 0 or not data.size))
