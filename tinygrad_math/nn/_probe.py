"""Measuring a model layer by layer on a batch, and leaving no trace of having run it."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..autodiff import effects
from ..autodiff.arrays import Array, Shape
from ..autodiff.mode import MODE, using
from ..autodiff.tensor import Tensor, TensorLike, as_tensor, tick, wrap
from ..autodiff.walk import ancestors, pull_back
from .module import Module

FLAT = 0.01
"""A unit is saturated where the slope of its activation is smaller than this."""

_AFFINE = {"add", "subtract", "multiply", "divide", "negative", "astype", "copy"}


@dataclass(frozen=True)
class Layer:
    """One step of a model: a call of an innermost module, or the plain ops between such calls."""

    name: str
    kind: str
    module: Module | None
    shape: Shape | None
    parameters: int
    sources: tuple[int, ...]
    """The steps that feed this one, by index. −1 is the input."""
    sizes: dict[int, int] = field(default_factory=dict, repr=False)
    """The size of each of its parameters, by id, since steps may share them."""
    has_matrix: bool = False
    activation: str | None = None
    gradient: float | None = None
    """‖∂L/∂z‖, where z is the output, or the pre-activation if the step ends in an activation."""
    weight_gradient: float | None = None
    """‖∂L/∂W‖ over the step's matrices, or over all its parameters if it has no matrix."""
    dead: float | None = None
    """The share of units whose output and slope are 0 on every sample."""
    saturated: float | None = None
    """The share of (sample, unit) pairs with |φ′| < FLAT, not counting those that are off."""


@dataclass(frozen=True)
class Probe:
    """What one run of a model showed."""

    input_shape: Shape
    layers: list[Layer]
    outputs: tuple[int, ...]
    loss: float | None

    def weighted(self) -> list[Layer]:
        """The steps with a weight matrix, each with the figures of the activation after it."""
        rows: dict[int, Layer] = {}
        behind: dict[int, int] = {}  # the latest weighted step that feeds each step
        for i, layer in enumerate(self.layers):
            j = behind[i] = max((behind.get(source, -1) for source in layer.sources), default=-1)
            if layer.has_matrix:
                rows[i], behind[i] = layer, i
            elif layer.activation and j in rows and not rows[j].activation:
                rows[j] = replace(
                    rows[j], activation=layer.activation, dead=layer.dead, saturated=layer.saturated
                )
        return list(rows.values())


@contextmanager
def undisturbed(model: object) -> Iterator[None]:
    """Undo what a block does to the random streams and, if `model` is a Module, to its state."""
    if tape := MODE.get().tape:
        tape.escaped("Drawing or measuring")
    with ExitStack() as undo, using(tape=None, anomaly=False):
        bits = effects.generator().bit_generator
        undo.callback(setattr, bits, "state", bits.state)
        undo.callback(np.random.set_state, np.random.get_state())
        members = {id(x): x for _, x in model._members()} if isinstance(model, Module) else {}
        tensors = [x for x in members.values() if isinstance(x, Tensor)]
        undo.callback(_restore, [(x, x._data, x._grad, x._needs_grad, x._stamp) for x in tensors])
        for x in tensors:
            if isinstance(x._data, np.ndarray):
                x._data = x._data.copy()
        for attributes in [vars(x) for x in members.values() if isinstance(x, Module)]:
            undo.callback(attributes.update, dict(attributes))
            undo.callback(attributes.clear)
            for key, value in attributes.items():
                if isinstance(value, np.random.Generator | np.random.RandomState):
                    attributes[key] = copy.deepcopy(value)
                elif isinstance(value, list | dict | set | np.ndarray):
                    attributes[key] = copy.copy(value)
        yield


def _restore(saved: list[tuple[Any, ...]]) -> None:
    for x, *state in saved:
        x._data, x._grad, x._needs_grad, x._stamp = state


def norm(*arrays: Array) -> float:
    """The Euclidean norm of all the elements. It neither overflows nor underflows."""
    sizes = []
    for array in arrays:
        largest = float(np.abs(array).max(initial=0))
        scaled = np.asarray(array, np.float64) / largest if 0 < largest < math.inf else 1.0
        sizes.append(largest * float(np.linalg.norm(scaled)))
    return math.hypot(*sizes)


@dataclass
class _Step:
    """What ran between two stamps."""

    name: str
    module: Module | None
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    nodes: list[Tensor] = field(default_factory=list)
    start: int = 0
    end: int = 0


def probe(
    model: Module,
    x: TensorLike,
    y: TensorLike | None = None,
    loss: Callable[..., Any] | None = None,
) -> Probe:
    """Run the model, in its present mode, and `loss(output, y)` or `loss(output)` if given."""
    if not isinstance(model, Module):
        raise TypeError(f"The model must be an nn.Module, not a {type(model).__name__}.")
    if y is not None and loss is None:
        raise ValueError("y is of use only to a loss. Pass one too, such as loss=F.mse_loss.")
    with undisturbed(model), using(grad=True), np.errstate(all="ignore"):
        parameters = {p: name for name, p in model.named_parameters() if p.dtype.kind == "f"}
        batch = wrap(as_tensor(x).numpy())
        if not batch.size:
            raise ValueError(f"x has shape {batch.shape}, so there is no sample to measure.")
        for leaf in (batch, *parameters):
            leaf._needs_grad = leaf.dtype.kind == "f"  # so that frozen layers are in the graph too
        calls = _watch(model)
        output = model(batch)
        steps = _steps(list(calls), _tensors(output), parameters)
        turns = [_preactivation(step, parameters) for step in steps]
        value, found = None, {}
        if loss is not None:
            value = as_tensor(loss(output) if y is None else loss(output, y))
            ends = [out for step in steps for out in step.outputs]
            wanted = [t for t in (*parameters, *ends, *turns) if t is not None and t._needs_grad]
            grads = pull_back(value, wanted, None, False)
            found = {t: g._data for t, g in zip(wanted, grads, strict=True)}
        maker: dict[Tensor, int] = {batch: -1}
        layers = []
        for i, (step, z) in enumerate(zip(steps, turns, strict=True)):
            layers.append(_measure(step, z, batch, parameters, maker, found))
            maker.update(dict.fromkeys([*step.nodes, *step.outputs], i))
        outputs = tuple(sorted({maker[out] for out in _tensors(output) if out in maker}))
        return Probe(batch.shape, layers, outputs, None if value is None else value.item())


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [x for item in value for x in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _watch(model: Module) -> list[_Step]:
    """A list that fills with the calls that call no other module, until `undisturbed` ends.

    A module with several matrices of its own is left out, to be split into layers as plain ops.
    """
    calls: list[_Step] = []

    def watching(name: str, module: Module, forward: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            before, start = len(calls), tick()
            result = forward(*args, **kwargs)
            if len(calls) == before and sum(p.ndim > 1 for p in module.parameters()) < 2:
                inputs = _tensors([args, kwargs])
                calls.append(_Step(name, module, inputs, _tensors(result), [], start, tick()))
            return result

        return watched

    for name, module in model.named_modules():
        vars(module)["forward"] = watching(name, module, module.forward)
    return calls


def _steps(calls: list[_Step], results: list[Tensor], parameters: dict[Tensor, str]) -> list[_Step]:
    """The calls with their nodes, and between them a step for each stretch of plain ops."""
    nodes: set[Tensor] = set()
    for end in reversed([*(x for call in calls for x in call.inputs + call.outputs), *results]):
        if end not in nodes:
            nodes.update(ancestors(end)[0])
    pending = sorted(nodes, key=lambda node: -node._stamp)

    def until(stamp: float) -> list[Tensor]:
        taken = []
        while pending and pending[-1]._stamp < stamp:
            taken.append(pending.pop())
        return taken

    steps = []
    for call in (*calls, None):
        for plain in _stretches(until(call.start if call else math.inf), parameters):
            steps.append(_Step("", None, outputs=plain[-1:], nodes=plain))
        if call:
            steps.append(replace(call, nodes=until(call.end)))
    return steps


def _stretches(nodes: list[Tensor], parameters: dict[Tensor, str]) -> Iterator[list[Tensor]]:
    """Plain ops, cut where they take up another matrix, and grouped by the result they lead to."""
    reads = [any(x.ndim > 1 and x in parameters for x in node.inputs) for node in nodes]
    cuts = [i for i, matrix in enumerate(reads) if matrix][1:]
    for start, end in itertools.pairwise([0, *cuts, len(nodes)]):
        last: dict[Tensor, Tensor] = {}  # for each node, the earliest loose end that it leads to
        for node in reversed(nodes[start:end]):
            last.setdefault(node, node)
            for x in node.inputs:
                if x not in last or last[node]._stamp < last[x]._stamp:
                    last[x] = last[node]
        groups: dict[Tensor, list[Tensor]] = {}
        for node in nodes[start:end]:
            groups.setdefault(last[node], []).append(node)
        yield from sorted(groups.values(), key=lambda group: group[-1]._stamp)


def _preactivation(step: _Step, parameters: dict[Tensor, str]) -> Tensor | None:
    """z, if the step ends in a nonlinear elementwise function of z alone."""
    if len(step.outputs) != 1 or type(step.module).__name__ == "Dropout":
        return None
    out, z, bent = step.outputs[0], None, False
    frontier = {out}
    fixed: set[Tensor] = set()  # made of parameters alone, as the slope of a PReLU is
    for node in step.nodes:
        if node.shape != out.shape and all(x in parameters or x in fixed for x in node.inputs):
            fixed.add(node)
    for node in reversed(step.nodes):
        if node not in frontier:
            continue
        assert node.op is not None
        if not node.op.elementwise or node.shape != out.shape:
            break
        moving = [x for x in node.inputs if x._needs_grad and x not in parameters]
        bent |= node.op.name not in _AFFINE
        frontier = frontier.union(moving) - {node} - fixed
        if bent and len(frontier) == 1 and (only := next(iter(frontier))).shape == out.shape:
            z = only
    return z


def _measure(
    step: _Step,
    z: Tensor | None,
    batch: Tensor,
    parameters: dict[Tensor, str],
    maker: dict[Tensor, int],
    found: dict[Tensor, Array],
) -> Layer:
    used = dict.fromkeys([*step.inputs, *(x for node in step.nodes for x in node.inputs)])
    own = step.module.parameters() if step.module is not None else []
    own = [p for p in dict.fromkeys([*own, *used]) if p in parameters]
    matrices = [p for p in own if p.ndim > 1]
    name, kind = step.name, type(step.module).__name__
    if step.module is None:
        name, kind = _owner([parameters[p] for p in own]), _ops(step.nodes)
    sources = tuple(sorted({maker[x] for x in used if x in maker}))
    if not (sources or batch._needs_grad):  # integers leave no graph to follow
        sources = (-1,)
    ends = [found[t] for t in (step.outputs if z is None else [z]) if t in found]
    layer = Layer(
        name,
        kind,
        step.module,
        step.outputs[0].shape if step.outputs else None,
        sum(p.size for p in own),
        sources,
        sizes={id(p): p.size for p in own},
        has_matrix=bool(matrices),
        gradient=norm(*ends) if ends else None,
        weight_gradient=norm(*(found[p] for p in matrices or own)) if own and found else None,
    )
    if z is None:
        return layer
    out = step.outputs[0]
    slope = _slope(out, z, step.nodes)
    units = 1 if out.ndim < min(2, batch.ndim) else math.prod(out.shape[-1:])
    after = _ops([node for node in step.nodes if node._stamp > z._stamp])
    off = np.reshape((out._data == 0) & (slope == 0), (-1, units))
    return replace(
        layer,
        activation=after if step.module is None else str(getattr(step.module, "name", kind)),
        dead=float(off.all(axis=0).mean()),
        saturated=float(((np.abs(slope) < FLAT).reshape(off.shape) & ~off).mean()),
    )


def _owner(paths: list[str]) -> str:
    """The part that these dotted paths share, or else all of them."""
    parts = zip(*(path.split(".") for path in paths), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, parts)
    return ".".join(names[0] for names in shared) or _listed(paths)


def _ops(nodes: Sequence[Tensor]) -> str:
    return _listed(list(dict.fromkeys(node.op.name for node in nodes if node.op)))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} … {names[-1]}"


def rewired(node: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """A twin of an inner node, which reads other tensors of the same values."""
    twin = wrap(node._data)
    twin.op, twin.inputs, twin.args = node.op, tuple(inputs), node.args
    return twin


def _slope(out: Tensor, z: Tensor, nodes: Sequence[Tensor]) -> Array:
    """φ′(z), from a copy of the ops after z, so that a deep model is not walked once a layer."""
    twins = {z: wrap(z._data)}
    for node in nodes:
        if node._stamp > z._stamp:
            inputs = [twins[x] if x in twins else wrap(x._data) for x in node.inputs]
            twins[node] = rewired(node, inputs)
    return pull_back(twins[out], [twins[z]], np.ones(out.shape), False)[0].numpy()
