"""What readers do to a program before they read it: simplify it, prune it, and compare two."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from .. import checks
from ..interface.arrays import Array
from ..interface.tree import mapped, same
from ..mode import using
from ..op import Op
from ..ops import bundles, elementwise
from ..tensor import Tensor, as_tensor
from ..trials import try_form
from .node import Node
from .program import Program
from .tape import Impure, record_pure

Test: TypeAlias = Callable[[Node], Any]


def simplified(program: Program, knows: Test, folds: Test | None = None) -> Program:
    """The program for a reader of values: with no copies, and no op that nothing depends on.

    An op that the reader does not know gives way to its expansion, if it has one. An op on
    constants becomes a constant if `folds` says so, and by default if it is built in. An op's node
    that is among the program's arguments becomes an input.
    """
    simplifier, new = _Simplifier(knows, folds), dict[Node, Any]()
    for x in (x for x in program.inputs if x.op):
        new[x] = simplifier.add(Node(x.shape, x.dtype, None, (), {}, x.line, x.scope))
    with using(grad=False, observers=()), np.errstate(all="ignore"):
        simplifier.inline(program, new, None)
    return pruned(_renamed(program, simplifier.nodes, new))


def compact(array: Array) -> Array:
    """The array, or if all its elements have the same bits, a view that repeats one of them."""
    if array.size < 2 or not any(array.strides):
        return array
    first = array.flat[:1].reshape(())
    is_uniform = array.tobytes() == first.tobytes() * array.size
    return np.broadcast_to(first, array.shape) if is_uniform else array


class _Simplifier:
    def __init__(self, knows: Test, folds: Test | None) -> None:
        self.knows = knows
        self.folds = folds or (lambda node: node.op and node.op.built_in)
        self.nodes: list[Node] = []
        self.values: dict[Node, Array] = {}  # of the nodes that depend on constants alone
        self.expanding: set[Op] = set()  # so that expansions which use each other end
        self.expansions: dict[Any, Program | None] = {}

    def inline(self, program: Program, new: dict[Node, Any], site: Node | None) -> None:
        """Add the nodes that `new` lacks. Those of an expansion take the place of its `site`."""
        for old in program.nodes:
            if old not in new:
                inputs, place = tuple([new[x] for x in old.inputs]), site or old
                node = Node(old.shape, old.dtype, old.op, inputs, old.args, place.line, place.scope)
                node.value, node.serves = old.value, place.serves
                new[old] = self.add(node)

    def add(self, node: Node) -> Any:
        """What stands for the node: a node, or for an expanded op of several outputs a list."""
        op, inputs = node.op, node.inputs
        if op in elementwise.COPIES and inputs[0].dtype == node.dtype:
            return inputs[0]
        if op is bundles.output and isinstance(inputs[0], list):
            return inputs[0][node.args["index"]]
        if node.value is not None:
            self.values[node] = node.value = compact(node.value)
        elif op and op.pure and all(x in self.values for x in inputs):
            if (folds := self.folds(node)) or op.built_in:
                value = checks.evaluate(op, [self.values[x] for x in inputs], node.args)
                self.values[node] = compact(np.asarray(value))
            if folds:
                node.op, node.inputs, node.args, node.value = None, (), {}, self.values[node]
        op = node.op
        unknown = op and op.expansion_rule and op not in self.expanding and not self.knows(node)
        if op and unknown and (body := self.expansion(node)):
            new = dict(zip(body.inputs, inputs, strict=True))
            self.expanding.add(op)
            self.inline(body, new, node)
            self.expanding.remove(op)
            outputs = [new[x] for x in body.outputs]
            return outputs if op.output_count > 1 else outputs[0]
        self.nodes.append(node)
        return node

    def expansion(self, node: Node) -> Program | None:
        assert node.op is not None
        args = repr(node.args) if node.op.built_in or not node.args else node
        key = (node.op, args, *((x.shape, x.dtype) for x in node.inputs))
        if key not in self.expansions:
            self.expansions[key] = _expansion(node)
        return self.expansions[key]


def _expansion(node: Node) -> Program | None:
    """The op's expansion for the node's inputs, unless it depends on more than those."""
    op, types = node.op, node.types
    assert op is not None

    def expanded(*inputs: Tensor) -> tuple[Tensor, ...]:
        result: Any = op.expansion_rule and op.expansion_rule(*inputs, **node.args)
        outputs = [as_tensor(x) for x in (result if op.output_count > 1 else [result])]
        given, wanted = [x.shape for x in outputs], [shape for shape, _ in types]
        if given != wanted:
            raise ValueError(
                f"{op.name}: its expansion gives the shape {str(given)[1:-1]}, and its forward "
                f"{str(wanted)[1:-1]}. Make the two agree."
            )
        return tuple(x.astype(t, copy=False) for x, (_, t) in zip(outputs, types, strict=True))

    try:
        body = record_pure(expanded, *(np.ones(x.shape, x.dtype) for x in node.inputs))
    except Impure:
        return None
    if not op.built_in:
        try_form(op, "expansion", node.inputs, node.args, lambda xs: expanded(*map(Tensor, xs)))
    return None if body.state else body


def pruned(program: Program, *, effects: bool = True) -> Program:
    """Only the nodes that the results depend on, or with `effects` the state or an impure op."""
    live = {*program.inputs, *program.outputs}
    if effects:
        live.update(node for state in program.state for node in state.nodes())
    for node in reversed(program.nodes):
        if node in live or (effects and node.op and not node.op.pure):
            live.add(node)
            live.update(node.inputs)
    state = [state for state in program.state if state.value in live]
    return replace(program, nodes=[node for node in program.nodes if node in live], state=state)


def _renamed(program: Program, nodes: list[Node], new: Mapping[Node, Node]) -> Program:
    def renamed(x: Any) -> Any:
        return new.get(x) if isinstance(x, Node) else x

    state = [replace(x, **{key: renamed(v) for key, v in vars(x).items()}) for x in program.state]
    arguments, result = mapped(renamed, (program.arguments, program.result))
    return Program(nodes, arguments, result, state, program.escapes)


def _everything(node: Node) -> Any:
    return node.shape, node.dtype, node.value, dict(node.args)


def first_difference(a: Program, b: Program, details: Test = _everything) -> str | None:
    """The line at which the programs part ("" if no node is to blame), or None if they do not.

    They must have the same ops, wired alike, and each pair of nodes the same `details`. Which
    tensors are their state is left to the caller.
    """
    twins: dict[Node, Node] = {}
    for x, y in zip(a.nodes, b.nodes, strict=False):
        twins[x] = y
        wired_alike = x.op is y.op and tuple([twins[i] for i in x.inputs]) == y.inputs
        if not (wired_alike and same(details(x), details(y), _same_program)):
            return x.line
    if len(a.nodes) != len(b.nodes):
        return max(a.nodes, b.nodes, key=len)[-1].line
    ends = [
        (x.arguments, x.result, [vars(state) | {"tensor": None} for state in x.state])
        for x in (_renamed(a, b.nodes, twins), b)
    ]
    return None if same(ends[0], ends[1]) else ""


def _same_program(a: Any, b: Any) -> bool:
    """Whether two static arguments of an op are nested programs that do the same."""
    if not isinstance(a, Program) or a.escapes or first_difference(a, b) is not None:
        return False
    return same([x.tensor for x in a.state], [x.tensor for x in b.state])
