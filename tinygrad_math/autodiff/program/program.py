"""Program: one run of a function as a list of ops, which can be printed and run again."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..interface.stand_ins import as_input
from ..interface.tree import flatten, is_plain, leaves_of, mapped, same
from ..mode import MODE, using
from ..op import Op
from ..ops.bundles import output
from ..ops.elementwise import detach
from ..printing import printable
from ..tensor import LOST, Tensor
from .listing import listing
from .node import Node, State


@dataclass(eq=False, repr=False)
class Program:
    """What `record` returns. Print it, draw it with `tm.draw`, or call it on new arguments.

    `nodes` has every value after those it is made from. Each has `op`, `inputs`, `args`, `shape`,
    `dtype`, and the `line` and module `scope` that made it. `state` has an entry for each tensor
    that the function found for itself, with that `tensor`, its `value` and any `new_value`.
    `escapes` says where Python read a value. If it did, the program holds for that run only.

    A constant's node has a `value`, `inputs` and `outputs` are the nodes at the two ends, and an
    entry of `state` has any `new_grad` too.

    A call casts its arguments to the recorded dtypes, reads state afresh, draws new random numbers,
    and repeats the assignments to the `.data`, `.grad` and `requires_grad` of state. It can be
    differentiated and compiled. What the function did to Python, such as `self.h = h`, is not done
    again. A program with `escapes` refuses to run, as does a training step whose parameters have
    since been frozen. One with no state may be a keyword argument of an op.
    """

    nodes: list[Node]
    arguments: tuple[Any, ...]  # as they were nested, with a node in place of each tensor
    result: Any  # likewise
    state: list[State]
    escapes: list[str]

    @property
    def inputs(self) -> list[Node]:
        """The nodes that stand for the arguments."""
        return [x for x in leaves_of(self.arguments) if isinstance(x, Node)]

    @property
    def outputs(self) -> list[Node]:
        """The nodes that are returned."""
        return [x for x in leaves_of(self.result) if isinstance(x, Node)]

    def __repr__(self) -> str:
        return printable(listing(self))

    def __call__(self, *args: Any) -> Any:
        """Run the ops on arguments of the recorded shapes, and on the state as it is now."""
        _check_repeatable(self)
        check_apart(self, args)
        values: dict[Node, Any] = _bound_arguments(self, args) | _bound_state(self)
        mode, differentiable = MODE.get(), _keeps_gradients(self, values)
        if mode.transform and not differentiable:
            raise RuntimeError(
                "This program would lose a gradient that its function passes on. Record it outside "
                "no_grad, on tensors that have requires_grad=True, or differentiate the function."
            )
        for node in self.nodes:
            operands = [values[x] for x in node.inputs]
            if node.op is output:
                values[node] = operands[0][node.args["index"]]
            elif node.op:
                with using(grad=mode.grad and differentiable and not node.no_grad):
                    values[node] = node.op(*operands, **node.args)
            elif node.value is not None:
                values[node] = Tensor(node.value)
            if isinstance(x := values[node], Tensor) and x.shape != node.shape:
                raise ValueError(
                    f"The op at {node.line} gave the shape {x.shape}, but {node.shape} when it was "
                    "recorded. A program cannot follow a shape that depends on values."
                )
        result = mapped(lambda x: _returned(x, values, differentiable), self.result)
        _write_state(self, values)
        return result

    def _check_static(self, op: Op) -> None:
        """As a keyword argument it is out of every reader's sight, so it must be self-contained."""
        if self.state or (op.pure and any(x.op and not x.op.pure for x in self.nodes)):
            raise ValueError(
                f"{op.name}: a program that is a keyword argument must take every tensor as an "
                "argument, and if it draws or checks anything the op needs pure=False. Record it "
                "so, and pass those tensors to the op by position."
            )


def check_apart(program: Program, args: Any) -> None:
    """Arguments are read as copies, which would miss what happens to them under another name."""
    written = {state.tensor for state in program.state if state.new_value or state.sets_grad}
    if any(isinstance(x, Tensor) and x in written for x in leaves_of(args)):
        raise ValueError(
            "A program reads copies of its arguments, but its function changes one of these, or "
            "its .grad, under another name. Leave that tensor out of the arguments, or detach() it."
        )


def _check_repeatable(program: Program) -> None:
    if program.escapes:
        raise ValueError(
            f"This program holds for its recorded run only, since Python saw a value: "
            f"{program.escapes[0]}. Choose with tm.where, and return what you want to read."
        )
    for x in leaves_of(program.result):
        if not (isinstance(x, Node | np.ndarray | list) or is_plain(x)):
            raise TypeError(
                f"This program cannot make the {type(x).__name__} that its function returned. "
                "Return tensors and plain values, in tuples, lists or dicts."
            )


def _bound_arguments(program: Program, args: tuple[Any, ...]) -> dict[Node, Tensor]:
    (given, structure), (recorded, wanted) = flatten(args), flatten(program.arguments)
    if structure != wanted:
        raise TypeError(
            f"This program takes {len(program.arguments)} argument(s), nested as when it was "
            "recorded, with any keys in the same order. Pass them in that form, or record it again."
        )
    values = {}
    for i, (leaf, node) in enumerate(zip(given, recorded, strict=True)):
        if not isinstance(node, Node):
            if not same(leaf, node):
                raise ValueError(
                    f"This program was recorded with the fixed argument {node!r:.60}, not "
                    f"{leaf!r:.60}. Record it with a float or an array there, to let that vary."
                )
            continue
        x = as_input(leaf)
        x = Tensor(leaf) if x is None else x
        whole = np.can_cast(x.dtype, node.dtype) and (x.dtype == bool) == (node.dtype == bool)
        if x.shape != node.shape or not (node.dtype.kind == "f" or whole):
            raise ValueError(
                f"Input {i} is {x.dtype} of shape {x.shape}, but this program takes {node.dtype} "
                f"of shape {node.shape}. Convert it, or record the function again."
            )
        values[node] = x.astype(node.dtype, copy=False)
    return values


def _bound_state(program: Program) -> dict[Node, Any]:
    values: dict[Node, Any] = {}
    differentiates = _stops(program) or any(state.sets_grad for state in program.state)
    for state in program.state:
        x = values[state.value] = state.tensor
        changes = {
            "dtype": (x.shape, x.dtype) != (state.value.shape, state.value.dtype),
            "presence of the .grad": state.reads_grad and (x.grad is None) != (state.grad is None),
            "requires_grad": differentiates and x._needs_grad is not state.needs_grad,
        }
        for what in filter(changes.get, changes):
            raise ValueError(
                f"The {what} of the tensor used at {state.value.line} has changed since this "
                "program was recorded. Record it again."
            )
        if state.grad:
            values[state.grad] = x.grad
    return values


def _stops(program: Program) -> bool:
    """Whether any op ran without a graph, as those of a first-order backward pass do."""
    return any(node.no_grad and node.op is not detach for node in program.nodes)


def _keeps_gradients(program: Program, values: Mapping[Node, Tensor]) -> bool:
    """Whether the results' graph would be the function's own.

    Where the function ran without a graph, it may have done so only because nothing needed one.
    """
    needing = [node for node, x in values.items() if x.requires_grad]
    trains = any(state.new_value and state.tensor.requires_grad for state in program.state)
    differs = trains or (_stops(program) and not all(node.requires_grad for node in needing))
    return not (MODE.get().grad and differs)


def _returned(leaf: Any, values: Mapping[Node, Tensor], differentiable: bool) -> Any:
    if not isinstance(leaf, Node):
        return copy.deepcopy(leaf)
    result = values[leaf].copy() if differentiable else values[leaf].detach()
    if not differentiable and result.dtype.kind == "f":
        result._needs_grad = LOST
    return result


def _write_state(program: Program, values: Mapping[Node, Tensor]) -> None:
    """A new value may be another tensor's old one, so all are read before any is written."""
    new = {x: values[x].detach() for s in program.state for x in (s.new_value, s.new_grad) if x}
    for state in program.state:
        if state.new_value:
            state.tensor.data = new[state.new_value]
        if state.sets_grad:
            state.tensor.grad = state.new_grad and new[state.new_grad]
        if state.new_needs_grad is not state.needs_grad:
            state.tensor.requires_grad = bool(state.new_needs_grad)
