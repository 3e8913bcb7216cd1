"""Recording: a tape is an observer that turns what it is told into a program."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..interface.stand_ins import as_input
from ..interface.tree import leaves_of, mapped
from ..mode import MODE, SCOPE, Observer, Scope, observing, user_line, using
from ..op import Op
from ..ops import elementwise
from ..sparse import dense
from ..tensor import NO_ARGS, Tensor, wrap
from .node import Node, State
from .program import Program, check_apart


def record(f: Callable[..., Any], *args: Any) -> Program:
    """Run `f(*args)` once, effects included, and return the Program of the ops that it applied.

    Tensors, arrays, lists of numbers and floats among the arguments are its inputs, and f is given
    copies of them. Other arguments are fixed, as is whatever Python decided on the way.
    """
    if not callable(f):
        raise TypeError(f"record takes a function and then its arguments, not {f!r:.60}.")
    program = Tape().record(f, *args)
    check_apart(program, args)
    return program


def record_pure(f: Callable[..., Any], *args: Any) -> Program:
    """`record`, unseen by other observers, for a reader that needs a function of the inputs alone.

    It raises `Impure` before f can change any state.
    """
    with using(observers=()):
        return Tape(pure=True).record(f, *args)


class Impure(ValueError):
    """The function was about to assign to state at `where`, or else to hand a value to Python."""

    def __init__(self, where: str, assigns: bool = False) -> None:
        super().__init__(where)
        self.where, self.assigns = where, assigns


class Call(NamedTuple):
    """One call of a module."""

    scope: Scope
    inputs: list[Node]
    outputs: list[Node]
    end: int  # the number of nodes that existed when it returned


class _WeakNodes:
    """Nodes by their tensors, which it lets die.

    A WeakKeyDictionary would compare tensors with ==. Here a tensor's key is always one object.
    """

    def __init__(self) -> None:
        self.nodes: dict[weakref.ref[Tensor], Node] = {}

    def __contains__(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor) and weakref.ref(tensor) in self.nodes

    def __setitem__(self, tensor: Tensor, node: Node) -> None:
        self.nodes[weakref.ref(tensor)] = node

    def get(self, tensor: Tensor) -> Node | None:
        key = weakref.ref(tensor)
        return self.nodes[key] if key in self.nodes else None  # noqa: SIM401 (a hook sees `get`)

    def items(self) -> list[tuple[Tensor, Node]]:
        return [(x, node) for key, node in self.nodes.items() if (x := key()) is not None]


class Tape(Observer):
    """Makes one program. Beside it, it `keeps` what a program does not: the run's own tensors."""

    is_tape = True

    def __init__(self, *, pure: bool = False, keeps: bool = True) -> None:
        self.pure = pure
        self.nodes: list[Node] = []
        self.current: dict[Tensor, Node] | _WeakNodes = {} if keeps else _WeakNodes()
        """The node that holds each tensor's present value."""
        self.arguments: set[Tensor] = set()
        self.state: dict[Tensor, State] = {}
        self.arrays: dict[Tensor, weakref.ref[Any]] = {}  # those that the state had
        self.escapes: list[str] = []
        self.calls: list[Call] = []
        self.grad = MODE.get().grad
        self.serving: Node | None = None  # the node whose gradient rules are running

    def record(self, f: Callable[..., Any], *args: Any) -> Program:
        """`record`. What f returned is left in `result`."""
        args = mapped(self._copied, args)
        arguments = mapped(self._described, args)
        with observing(self):
            self.result = f(*args)
        result = mapped(self._described, self.result)
        for state in list(self.state.values()):
            self._finish(state)
        self.copy_names()
        return Program(self.nodes, arguments, result, list(self.state.values()), self.escapes)

    def copy_names(self) -> None:
        """Give the nodes the names that their tensors got after they were made."""
        for tensor, node in self.current.items():
            if tensor.name is not None and tensor not in self.state:
                node.name = tensor.name

    def _copied(self, argument: Any) -> Any:
        """Each input gets a tensor of its own, so that one passed twice can differ later."""
        if (tensor := as_input(argument)) is None:
            return argument
        if tensor is argument:
            tensor = argument.detach()
            tensor.name, tensor.requires_grad = argument.name, argument.requires_grad
        self.arguments.add(tensor)
        self._add(tensor)
        return tensor

    def _described(self, leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return self.node(leaf)
        return copy.deepcopy(leaf) if type(leaf) in (np.ndarray, list) else leaf

    def _finish(self, state: State) -> None:
        tensor = state.tensor
        state.new_needs_grad = tensor._needs_grad
        if (node := self.node(tensor)) is not state.value:
            state.new_value = node
            state.in_place = tensor in self.arrays and tensor._value is self.arrays[tensor]()
        if state.sets_grad or state.reads_grad:
            grad = None if tensor._grad is None else self.node(tensor._grad)
            state.sets_grad = grad is not state.grad or not state.reads_grad
            state.new_grad = grad if state.sets_grad else None

    def node(self, tensor: Tensor) -> Node:
        """The tensor's node. One that the tape has not seen being made is state."""
        if (node := self.current.get(tensor)) is None:
            node, needs_grad = self._add(tensor), tensor._needs_grad
            self.state[tensor] = State(tensor, node, needs_grad, needs_grad)
            if isinstance(tensor._value, np.ndarray):
                self.arrays[tensor] = weakref.ref(tensor._value)
        return node

    def _add(
        self, x: Tensor, op: Op | None = None, inputs: tuple[Node, ...] = (), args: Any = NO_ARGS
    ) -> Node:
        value, line = x._value, user_line()
        node = Node(value.shape, value.dtype, op, inputs, args, line, SCOPE.get(), None, x.name)
        node.requires_grad = bool(x._needs_grad) and (self.grad or op is not None)
        node.serves = self.serving
        self.current[x] = node
        self.nodes.append(node)
        return node

    def created(self, tensor: Tensor, source: Tensor | None) -> None:
        if source is None:
            self._add(tensor).value = np.array(tensor._value)
        elif source._weak:  # a number became an operand, which stops no gradient
            self.applied(elementwise.cast, [source], {"dtype": tensor.dtype}, tensor)
        else:
            self.applied(elementwise.detach, [source], NO_ARGS, detached := wrap(source._value))
            self.applied(elementwise.cast, [detached], {"dtype": tensor.dtype}, tensor)

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        nodes, no_grad = tuple(map(self.node, inputs)), not MODE.get().grad
        no_grad = no_grad or op is elementwise.detach
        if op in elementwise.COPIES and nodes[0].dtype == out.dtype:
            stops_gradient = no_grad and not nodes[0].no_grad and nodes[0].value is None
            if not stops_gradient:  # so the copy changes nothing, and needs no node
                self.current[out] = nodes[0]
                return
        self._add(out, op, nodes, args).no_grad = no_grad

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        self.node(tensor)
        if self.pure and tensor in self.state:
            raise Impure(user_line(), assigns=True)
        if tensor in self.arguments and not self.pure:
            raise ValueError(
                f"record: the function assigns to its argument at {user_line()}, but is given a "
                "copy. Return the new value, or let the function reach that tensor by name."
            )
        self.current[tensor] = self.node(value)

    def setting_requires_grad(self, tensor: Tensor) -> None:
        self.node(tensor)

    def reading_grad(self, tensor: Tensor) -> None:
        self.node(tensor)
        state = None if self.pure else self.state.get(tensor)  # then it is just another tensor
        if state and not (state.sets_grad or state.reads_grad):
            state.reads_grad = True
            if tensor._grad in self.current:
                self.escaped("Using one tensor both as a .grad and under another name")
            elif tensor._grad is not None:
                state.grad = self._add(tensor._grad)

    def setting_grad(self, tensor: Tensor) -> None:
        self.node(tensor)
        if state := self.state.get(tensor):
            state.sets_grad = True

    def visiting(self, node: Tensor) -> None:
        made = self.current.get(node)
        self.serving = made and (made.serves or made)

    def keeping(self, g: Any) -> Any:
        """A copy, since a rule may hand one tensor to several nodes."""
        return g.detach() if isinstance(g := dense(g), Tensor) else g

    def differentiated(self, found: Mapping[Tensor, Any]) -> None:
        self.serving = None

    def passed(self, node: Tensor, position: int, g: Any, part: Any) -> None:
        if node in self.state or node not in self.current:
            self.escaped("Differentiating a graph that was built outside the function")

    def called(self, scope: Scope, arguments: Any, result: Any) -> None:
        inputs, outputs = (
            [self.node(x) for x in leaves_of(tree) if isinstance(x, Tensor)]
            for tree in (arguments, result)
        )
        self.calls.append(Call(scope, inputs, outputs, len(self.nodes)))

    def escaped(self, how: str, tensor: Tensor | None = None) -> None:
        self.escapes.append(f"{how} at {user_line()}")
        if self.pure:
            raise Impure(self.escapes[0])
