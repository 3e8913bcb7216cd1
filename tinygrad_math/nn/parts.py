"""A model's run as a tree of parts: calls of modules, and in them calls of functions.

The architecture view and the summary both read it. repeats.py folds the parts that recur.
"""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..autodiff.internal import Scope, Tensor, TensorLike, array_of, leaves_of
from ..autodiff.ops.elementwise import cast, copy
from ..autodiff.program import Node
from ..autodiff.transforms.loop import LOOPS
from .activation_modules import Activation
from .diagnosis import Diagnosis, diagnose
from .inputs import InputsLike, inputs_of, signature_of
from .layer import Container
from .module import Module
from .run import Run, norm, running

_MOST_OUTPUTS = 6


@dataclass(eq=False, repr=False)
class Part:
    """A call of a module or a function, a repeat of some calls, an input or an output."""

    kind: str
    name: str = ""
    module: Module | None = None
    children: list[Part] = field(default_factory=list)
    """In the order in which they ran. A built-in layer has none. A repeat has its first copy."""
    nodes: list[Node] = field(default_factory=list)
    reads: list[Node] = field(default_factory=list)
    """Each operand of its ops that was made outside it."""
    results: list[Node] = field(default_factory=list)
    weights: frozenset[Tensor] = frozenset()
    steps: int = 0
    """How often it went round, if it is a recurrent layer or a function such as `scan`."""
    is_end: bool = False
    """Whether it is one of the model's inputs or outputs."""
    copies: list[list[Part]] = field(default_factory=list)
    chained: bool = False
    """Whether each copy feeds the next."""
    shared: bool = False
    """Whether all copies call the same modules, with the same weights."""
    twins: list[Part] = field(default_factory=list)
    """The parts that it stands for: itself, and its like in the other copies of any repeat."""
    place: tuple[tuple[Part, int], ...] = ()
    """Each repeat around it, outermost first, and which of the copies it is in."""

    @property
    def size(self) -> int:
        return sum(p.size for p in self.weights)

    @property
    def has_layers(self) -> bool:
        """Whether it is worth opening unasked. A user's own kind of linear layer is not."""
        matrices = sum(p.ndim > 1 for p in self.weights)
        has_modules = any(x.module is not None or x.copies or x.steps for x in self.children)
        return has_modules or (matrices > 1 and bool(self.children))


@dataclass
class Anatomy:
    """What one run showed of a model's structure."""

    root: Part
    inputs: list[Part]
    outputs: list[Part]
    operands: dict[Node, list[Node]]
    """Those of each op that the data or a parameter flows through, with casts passed over."""
    names: dict[Tensor, str]
    """Of the parameters."""
    frozen: frozenset[Tensor]
    gradients: dict[Node, float]
    """The norm of the loss's gradient at each part's results."""
    loss: float | None
    gaps: list[str]
    """Where a value left the program, so that some flow may be missing."""
    diagnosis: Diagnosis | None = None

    def gradient(self, part: Part) -> float | None:
        """The norm over all its results, or None if they have no gradient."""
        norms = [self.gradients[x] for x in part.results if x in self.gradients]
        return math.hypot(*norms) if norms else None

    def unused(self) -> frozenset[Tensor]:
        """The parameters of the modules that did not run, and others that no op read."""
        return frozenset(self.names).difference(
            *(x.weights for x in (*walk(self.root), *self.outputs) if not x.children)
        )


def walk(part: Part) -> Iterator[Part]:
    """The part and all within it, in every copy."""
    yield part
    for copy_ in part.copies or [part.children]:
        for child in copy_:
            yield from walk(child)


def dissect(
    model: Module,
    x: InputsLike,
    y: TensorLike | None = None,
    loss: Callable[..., Any] | None = None,
    *,
    diagnosed: bool = False,
) -> Anatomy:
    """Run the model, in its present mode, and `loss(output, y)` or `loss(output)` if given."""
    parameters = model.parameters() if isinstance(model, Module) else []
    frozen = frozenset(p for p in parameters if not p.requires_grad)
    with running(model, x, y, loss) as run:
        tree = _Tree(run)
        named = _input_names(model, x, list(run.inputs))
        inputs = [
            Part("input", named[k], nodes=[n], results=[n], is_end=True)
            for k, n in run.inputs.items()
        ]
        outputs = list(tree.outputs())
        ends = {n: None for part in (*inputs, *walk(tree.root), *outputs) for n in part.results}
        gradients = {node: norm(g) for node, g in run.gradients(ends).items()}
        value = None if run.loss is None else run.loss.item()
        found = diagnose(run) if diagnosed else None
    lines = (run.tape.written.get(t) for t in leaves_of(run.tape.result) if isinstance(t, Tensor))
    gaps = [*run.program.escapes, *(f"An assignment at {line}" for line in lines if line)]
    return Anatomy(
        tree.root, inputs, outputs, tree.operands, tree.names, frozen, gradients, value, gaps, found
    )


def check_depth(depth: int | None) -> None:
    is_count = isinstance(depth, numbers.Integral) and not isinstance(depth, bool)
    if depth is not None and not (is_count and depth >= 1):
        raise ValueError(f"depth counts levels of modules, so it is 1 or more, not {depth!r:.60}.")


def given_names(model: Module, x: InputsLike, keys: list[str]) -> dict[str, str]:
    """The names of the inputs that are tensors with one, by keys such as "x[0]"."""
    arrays = inputs_of(model, x, several=keys != ["x"]).arrays()
    return {key: t.name for key, t in arrays.items() if isinstance(t, Tensor) and t.name}


def _input_names(model: Module, x: InputsLike, keys: list[str]) -> dict[str, str]:
    """For each key, the tensor's own name, or else its name in `forward`."""
    given = inputs_of(model, x, several=keys != ["x"])
    formal = [p.name for p in signature_of(model).parameters.values() if p.kind < p.VAR_POSITIONAL]
    names = {f"x[{key!r}]": key for key in given.kwargs}
    if not given.whole:
        names |= {
            f"x[{i}]" if given.several else "x": name
            for i, name in enumerate(formal[: len(given.args)])
        }
    names |= given_names(model, x, keys)
    return {key: names.get(key, key) for key in keys}


class _Tree:
    """Sorts the ops of a run into the calls that made them."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.calls = {call.scope: call for call in run.tape.calls}
        self.paths = {id(module): path for path, module in run.model.named_modules()}
        self.names = {p: name for name, p in run.model.named_parameters()}
        self.held: dict[int, frozenset[Tensor]] = {}
        returned = [x for call in run.tape.calls for x in call.outputs]
        self.operands = {
            node: list(map(_uncast, node.inputs))
            for node in run.flowing(returned + run.program.outputs)
            if node.op not in (cast, copy)
        }
        self.readers: dict[Node, list[Node | None]] = {
            _uncast(x): [None] for x in run.program.outputs
        }
        self.root = Part(type(run.model).__name__, "", run.model)
        self.parts: dict[object, Part] = {}
        around = functools.cache(self._around)
        for node, operands in self.operands.items():
            for x in operands:
                self.readers.setdefault(x, []).append(node)
            parts = around(node.scope)
            if not _is_layer(parts[-1].module):
                kind, call = run.caller(node)
                parts = [*parts, self._child(parts[-1], (node.scope, call), Part(kind))]
            for part in parts:
                part.nodes.append(node)
        for key, part in [(None, self.root), *self.parts.items()]:
            self._finish(part, self.calls[key].outputs if isinstance(key, Scope) else [])

    def _around(self, scope: Scope | None) -> list[Part]:
        """The model and the module calls in it, down to the scope or to a built-in layer."""
        parts, scopes = [self.root], [x for x in scope.calls() if x in self.calls] if scope else []
        if scopes and scopes[0].module is self.run.model and not _is_layer(self.run.model):
            del scopes[0]
        for call in scopes:
            module = call.module
            kind = module.name if type(module) is Activation else type(module).__name__
            parts.append(
                self._child(parts[-1], call, Part(kind, self.paths.get(id(module), ""), module))
            )
            if _is_layer(module):
                break
        return parts

    def _child(self, parent: Part, key: object, new: Part) -> Part:
        if self.parts.setdefault(key, new) is new:
            parent.children.append(new)
        return self.parts[key]

    def _finish(self, part: Part, returned: list[Node]) -> None:
        inside = set(part.nodes)
        part.reads = [x for node in part.nodes for x in self.operands[node] if x not in inside]
        ends = list(dict.fromkeys(map(_uncast, returned))) or part.nodes
        used = [x for x in ends if not inside.issuperset(self.readers.get(x, ()))]
        part.results = used or (ends if returned else ends[-1:])
        part.weights = self._weights(part.reads)
        if (module := part.module) is not None:
            if id(module) not in self.held:
                self.held[id(module)] = frozenset(p for p in module.parameters() if p in self.names)
            part.weights |= self.held[id(module)]
        else:
            part.name = next((x.name for x in part.results if x.name), "")
        loops = [] if part.children else [x for x in part.nodes if x.op in LOOPS]
        rounds = (array_of(self.run.tensors[x])["0"] for x in loops if x.args["form"].carries)
        part.steps = int(max(rounds, default=0))
        if part.module is None and (inner := _modules_in(loops)):
            part.kind += f" of {inner[0]}" + f" +{len(inner) - 1}" * (len(inner) > 1)

    def _weights(self, nodes: list[Node]) -> frozenset[Tensor]:
        return frozenset(self.run.tensors[x] for x in nodes if x in self.run.parameters)

    def outputs(self) -> Iterator[Part]:
        """One for each item of a tuple or dict, if there are few."""
        result = self.run.program.result
        items: Mapping[Any, Any] = {"": result}
        if isinstance(result, tuple | list | dict) and 1 < len(result) <= _MOST_OUTPUTS:
            keys = getattr(result, "_fields", [f"[{i}]" for i in range(len(result))])
            items = result if isinstance(result, dict) else dict(zip(keys, result, strict=True))
        for key, item in items.items():
            if nodes := [_uncast(x) for x in leaves_of(item) if isinstance(x, Node)]:
                name = (nodes[0].name if len(nodes) == 1 else None) or str(key)
                yield Part(
                    "output",
                    name,
                    reads=nodes,
                    results=nodes,
                    weights=self._weights(nodes),
                    is_end=True,
                )


def _modules_in(loops: list[Node]) -> list[str]:
    """The kinds of the modules that their bodies call."""
    outside = {call for loop in loops if loop.scope for call in loop.scope.calls()}
    scopes = {x.scope: None for loop in loops for x in loop.args["body"].nodes if x.op and x.scope}
    calls = [call for scope in scopes for call in scope.calls() if call not in outside]
    modules = {id(x.module): x.module for x in calls if x.parent is None or x.parent in outside}
    return [type(module).__name__ for module in modules.values()]


def _uncast(node: Node) -> Node:
    while node.op in (cast, copy):
        node = node.inputs[0]
    return node


def _is_layer(module: Module | None) -> bool:
    """Whether it runs the library's own code, and is more than a container."""
    home = str(getattr(getattr(module, "forward", None), "__module__", ""))
    return home.startswith(f"{__package__}.") and not isinstance(module, Container)
