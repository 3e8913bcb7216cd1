"""Measuring a model layer by layer, from the program of its run on one batch."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..autodiff import ops
from ..autodiff.internal import Array, Shape, array_of, pull_back
from ..autodiff.ops import elementwise as e
from ..autodiff.ops.convolutions import convolve, convolve_transposed
from ..autodiff.program import Node
from .layer import Layer as BuiltIn
from .module import Module
from .run import Run, norm
from .structure import listed, name_of, owner

FLAT = 0.01
"""A unit is saturated where the slope of its activation is smaller than this."""

_AFTERWARDS = 12  # how many ops back from the end of some plain ops an activation is looked for
_AFFINE = {e.add, e.subtract, e.multiply, e.divide, e.negative, *e.COPIES}


@dataclass(frozen=True)
class Layer:
    """One step of a model: a call of an innermost module, or the plain ops between such calls."""

    name: str
    kind: str
    module: Module | None
    shape: Shape | None
    parameters: int
    sources: tuple[int, ...]
    """The steps that feed this one, by index. −1 is the last input, −2 the one before."""
    sizes: dict[int, int] = field(default_factory=dict, repr=False)
    """The size of each of its parameters, by id, since steps may share them."""
    has_matrix: bool = False
    activation: str | None = None
    gradient: float | None = None
    """‖∂L/∂z‖, where z is the output, or the pre-activation if the step ends in an activation."""
    weight_gradient: float | None = None
    """‖∂L/∂W‖ over the step's matrices, or over all its parameters if it has no matrix."""
    dead: float | None = None
    """The share of units, or channels, whose output and slope are 0 on every sample."""
    saturated: float | None = None
    """The share of (sample, unit) pairs with |φ′| < FLAT, not counting those that are off."""
    off: Array | None = field(default=None, repr=False, compare=False)
    """For each unit, whether it is dead."""
    samples: int = 0
    """How many values each unit took. Every position of an image or a sequence gives one."""
    nodes: Sequence[Node] = field(default=(), repr=False, compare=False)
    value: Node | None = field(default=None, repr=False, compare=False)
    """Its first output."""
    ends: Sequence[Node] = field(default=(), repr=False, compare=False)
    """The nodes at which `gradient` is measured."""


@dataclass(frozen=True)
class Probe:
    """What one run of a model showed."""

    inputs: dict[str, Shape]
    """The shape of each, by its name: "x", or such as "x[0]" among several."""
    layers: list[Layer]
    outputs: tuple[int, ...]
    loss: float | None

    def weighted(self) -> list[Layer]:
        """The steps with a weight matrix, each with the figures of the activation after it.

        If there are none, they are the steps with any parameter.
        """
        rows: dict[int, Layer] = {}
        behind: dict[int, int] = {}  # the latest weighted step that feeds each step
        for i, layer in enumerate(self.layers):
            j = behind[i] = max((behind.get(source, -1) for source in layer.sources), default=-1)
            if layer.has_matrix:
                rows[i], behind[i] = layer, i
            elif layer.activation and j in rows and not rows[j].activation:
                taken = "activation", "dead", "saturated", "off", "samples", "value"
                rows[j] = replace(rows[j], **{name: getattr(layer, name) for name in taken})
        return list(rows.values()) or [layer for layer in self.layers if layer.parameters]


def by_weights(layers: Sequence[Layer]) -> list[list[Layer]]:
    """The steps in groups that apply the same parameters, as the calls of a cell in a loop do."""
    groups: dict[object, list[Layer]] = {}
    for layer in layers:
        groups.setdefault((layer.name, *layer.sizes), []).append(layer)
    return list(groups.values())


def measured(run: Run) -> Probe:
    """The run as a list of steps, each with its gradients and the state of its units."""
    cut = _Cut(run)
    layers = [cut.measure(i, step) for i, step in enumerate(cut.steps)]
    outputs = tuple(sorted({cut.maker[x] for x in run.program.outputs if x in cut.maker}))
    shapes = {name: x.shape for name, x in run.inputs.items()}
    return Probe(shapes, layers, outputs, None if run.loss is None else run.loss.item())


@dataclass
class _Step:
    name: str
    module: Module | None
    inputs: list[Node]
    outputs: list[Node]
    nodes: list[Node]
    z: Node | None = None  # the pre-activation, if it ends in an activation


class _Cut:
    """A run, cut into steps."""

    def __init__(self, run: Run) -> None:
        self.run, self.parameters, self.tensors = run, run.parameters, run.tensors
        self.order = {node: i for i, node in enumerate(run.program.nodes)}
        paths = [name for p, name in run.parameters.items() if p.ndim > 1]
        self.matrices_of = Counter(path.rpartition(".")[0] for path in paths)
        self.steps = list(self._steps(run.model))
        for step in self.steps:
            step.z = self._preactivation(step)
        ends = [x for step in self.steps for x in (*step.outputs, step.z) if x]
        self.gradients = run.gradients([*run.parameters, *ends])
        # The step that made each node, of those measured so far.
        self.maker = {x: i for i, x in enumerate(run.inputs.values(), -len(run.inputs))}

    def _steps(self, model: Module) -> Iterator[_Step]:
        """The calls that call no other module, and between them the stretches of plain ops.

        A built-in layer is one step, whatever it calls. A user's module with several matrices of
        its own is split into layers as plain ops are.
        """
        names = {id(module): name for name, module in model.named_modules()}
        calls, callers = [], set()
        for call in self.run.tape.calls:
            module = call.scope.module
            innermost = id(module) in names and call.scope not in callers
            is_one_layer = sum(p.ndim > 1 for p in module.parameters()) < 2
            is_part = any(_is_built_in(x.module) for x in call.scope.calls() if x is not call.scope)
            if innermost and not is_part and (is_one_layer or _is_built_in(module)):
                calls.append(call)
                callers.update(call.scope.calls())
        ends = [x for call in calls for x in call.inputs + call.outputs]
        pending = self.run.flowing(ends + self.run.program.outputs)[::-1]
        for scope, inputs, outputs, end in calls:
            inside, before = list[Node](), list[Node]()
            while pending and self.order[pending[-1]] < end:
                node = pending.pop()
                (inside if node.scope and scope in node.scope.calls() else before).append(node)
            yield from self._stretches(before)
            yield _Step(names[id(scope.module)], scope.module, inputs, outputs, inside)
        yield from self._stretches(pending[::-1])

    def _stretches(self, nodes: list[Node]) -> Iterator[_Step]:
        """Plain ops, cut where they take up another matrix, and grouped by what they lead to."""
        reads = [any(x.ndim > 1 and x in self.parameters for x in node.inputs) for node in nodes]
        cuts = [i for i, matrix in enumerate(reads) if matrix][1:]
        for start, end in itertools.pairwise([0, *cuts, len(nodes)]):
            last: dict[Node, Node] = {}  # for each node, the earliest loose end that it leads to
            for node in reversed(nodes[start:end]):
                last.setdefault(node, node)
                for x in node.inputs:
                    if x not in last or self.order[last[node]] < self.order[last[x]]:
                        last[x] = last[node]
            groups: dict[Node, list[Node]] = {}
            for node in nodes[start:end]:
                groups.setdefault(last[node], []).append(node)
            for result in sorted(groups, key=self.order.__getitem__):
                yield from self._parted(groups[result])

    def _parted(self, nodes: list[Node]) -> list[_Step]:
        """The ops as one step, or as two if an activation is then pooled, dropped or added on."""
        inside, end = set(nodes), nodes[-1]
        for _ in range(_AFTERWARDS):
            behind = {end}
            for node in reversed(nodes):
                behind.update(node.inputs if node in behind else ())
            first = _Step("", None, [], [end], [node for node in nodes if node in behind])
            if end is not nodes[-1] and self._preactivation(first):
                rest = [node for node in nodes if node not in behind]
                return [first, _Step("", None, [], nodes[-1:], rest)]
            moving = {x for x in end.inputs if x.requires_grad and x not in self.parameters}
            moving = moving & inside if end.op is e.add else moving
            if len(moving) != 1 or not moving <= inside or self._preactivation(first):
                break
            end = moving.pop()
        return [_Step("", None, [], nodes[-1:], nodes)]

    def _preactivation(self, step: _Step) -> Node | None:
        """z, if the step draws nothing and ends in a nonlinear elementwise function of z alone."""
        if len(step.outputs) != 1 or not all(node.op and node.op.pure for node in step.nodes):
            return None
        out, z, bent = step.outputs[0], None, False
        frontier = {out}
        fixed: set[Node] = set()  # made of parameters alone, as the slope of a PReLU is
        for node in step.nodes:
            if node.shape != out.shape and all(
                x in self.parameters or x in fixed for x in node.inputs
            ):
                fixed.add(node)
        for node in reversed(step.nodes):
            if node not in frontier:
                continue
            if not (node.op and node.op.elementwise) or node.shape != out.shape:
                break
            moving = [x for x in node.inputs if x.requires_grad and x not in self.parameters]
            bent |= node.op not in _AFFINE
            frontier = frontier.union(moving) - {node} - fixed
            if bent and len(frontier) == 1 and (only := next(iter(frontier))).shape == out.shape:
                z = only
        return z if out.requires_grad else None

    def _functions(self, nodes: list[Node]) -> str:
        """What the user called, so that `max_pool2d` is not listed as its two ops."""
        shown = [node for node in nodes if node.requires_grad] or nodes
        return listed(list(dict.fromkeys(self.run.caller(node)[0] for node in shown)))

    def measure(self, index: int, step: _Step) -> Layer:
        used = dict.fromkeys([*step.inputs, *(x for node in step.nodes for x in node.inputs)])
        held = (
            []
            if step.module is None
            else [self.run.leaves[p] for p in step.module.parameters() if p in self.run.leaves]
        )
        own = [p for p in dict.fromkeys([*held, *used]) if p in self.parameters]
        matrices, found, z = [p for p in own if p.ndim > 1], self.gradients, step.z
        name, kind = step.name, type(step.module).__name__
        if step.module is None:
            name, kind = owner([self.parameters[p] for p in own]), self._functions(step.nodes)
            if len(matrices) == 1 and self.matrices_of[name] > 1:  # as in a cell inside a scan
                name = self.parameters[matrices[0]]
        ends = [x for x in (step.outputs if z is None else [z]) if x in found]
        layer = Layer(
            name,
            kind,
            step.module,
            step.outputs[0].shape if step.outputs else None,
            sum(p.size for p in own),
            tuple(sorted({self.maker[x] for x in used if x in self.maker})),
            sizes={id(self.tensors[p]): p.size for p in own},
            has_matrix=bool(matrices),
            gradient=norm(*(found[x] for x in ends)) if ends else None,
            weight_gradient=norm(*(found[p] for p in matrices or own)) if own and found else None,
            nodes=step.nodes,
            value=step.outputs[0] if step.outputs else None,
            ends=ends,
        )
        self.maker.update(dict.fromkeys([*step.nodes, *step.outputs], index))
        if z is None:
            return layer
        out = self.tensors[step.outputs[0]]
        slope = pull_back(out, [self.tensors[z]], np.ones(out.shape))[0].numpy()
        axes = max((x.ndim for x in self.run.inputs.values()), default=0)
        value = array_of(out)
        if (channels := _channel_axis(z)) is not None:
            value, slope = (np.moveaxis(x, channels, -1) for x in (value, slope))
        units = 1 if out.ndim < min(2, axes) else math.prod(value.shape[-1:])
        after = _ops([node for node in step.nodes if self.order[node] > self.order[z]])
        off = np.reshape((value == 0) & (slope == 0), (-1, units))
        return replace(
            layer,
            activation=after if step.module is None else name_of(step.module),
            dead=float(off.all(axis=0).mean()),
            saturated=float(((np.abs(slope) < FLAT).reshape(off.shape) & ~off).mean()),
            off=np.asarray(off.all(axis=0)),
            samples=len(off),
        )


def _is_built_in(module: object) -> bool:
    return isinstance(module, BuiltIn) and type(module).forward.__module__.startswith(__package__)


def _channel_axis(z: Node) -> int | None:
    """Where z has the channels of the convolution that made it, if one did."""
    pending, seen = [z], {z}
    for node in pending:  # the nearest first
        if node.op in (convolve, convolve_transposed):
            axis = 1 - node.ndim  # since then, channels may have been joined or positions pooled
            kept = z.shape[axis:][:1] == node.shape[1:2] or z.ndim == node.ndim
            return axis if kept and z.ndim >= -axis else None
        if node.op and (node.op.is_product or node.op is ops.shapes.transposed):
            break
        pending += [x for x in node.inputs if x not in seen]
        seen.update(node.inputs)
    return None


def _ops(nodes: Sequence[Node]) -> str:
    shown = [node for node in nodes if node.requires_grad] or nodes
    return listed(list(dict.fromkeys(node.op.name for node in shown if node.op)))
