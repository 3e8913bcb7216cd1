"""An MLP, a NeuronGraph or a Perceptron, read as columns of neurons."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...autodiff import Tensor, no_grad
from ...autodiff.internal import (
    Array,
    TensorLike,
    array_of,
    as_tensor,
    collector_paused,
    pull_back,
    using,
)
from ...nn import Linear, Module, NeuronGraph, Perceptron
from ...nn.inputs import inputs_of
from ...nn.structure import in_sequence, looks_like, name_of, undisturbed

Grads = Mapping[Tensor, Array]


@dataclass(eq=False)
class Unit:
    """A neuron, or an input if it has no sources."""

    name: str
    function: str
    sources: Mapping[str, int] = field(default_factory=dict)
    """For each unit that feeds it, the place of that edge in `weights` and `grads`."""
    weights: Sequence[float] | Array = ()
    bias: float | None = None
    grads: Sequence[float] | Array | None = None
    bias_grad: float | None = None
    state: float | None = None
    is_output: bool = False


@collector_paused()
def read(
    model: Any,
    x: Any,
    y: TensorLike | None,
    loss: Callable[..., Any] | None,
    gradients: bool,
) -> list[list[Unit]]:
    """The columns, from the inputs on, with states if x is one sample."""
    if isinstance(model, Module) and x is not None:
        x = _only_input(model, x)
    if isinstance(model, Perceptron):
        if gradients:
            raise ValueError("A Perceptron learns by its own rule, and has no gradients to draw.")
        return _of_perceptron(model, x)
    layers = [] if isinstance(model, NeuronGraph) else _layers(model)
    grads = _gradients(model, x, y, loss) if gradients else None
    columns = _of_stack(layers, grads) if layers else _of_graph(model, grads)
    if x is not None and (loss is None or as_tensor(x).size == len(columns[0])):
        sample = _sample(x, len(columns[0]))
        with undisturbed(model), no_grad():
            model.eval()
            if layers:
                for column, values in zip(columns, _stack_states(layers, sample), strict=True):
                    _set_states(column, values)
            else:
                states = model.states(sample)
                for column in columns:
                    _set_states(column, [states[unit.name].item() for unit in column])
    return columns


def _only_input(model: Module, x: Any) -> Any:
    arrays = list(inputs_of(model, x).arrays().values())
    if len(arrays) != 1:
        raise TypeError(
            f"The neurons view draws a model of one input, and x holds {len(arrays)}. "
            'Use view="layers".'
        )
    return arrays[0]


def _sample(x: TensorLike, width: int) -> Array:
    sample = as_tensor(x).numpy()
    if sample.size != width or sample.shape[-1:] not in ((), (width,)):
        raise ValueError(
            f"The neurons view shows the states for one sample of {width} input(s), but x has "
            f'shape {sample.shape}. Pass one row, or use view="layers" for a batch.'
        )
    return sample.reshape(1, width)


def _set_states(column: list[Unit], values: TensorLike) -> None:
    for unit, value in zip(column, np.ravel(values), strict=True):
        unit.state = float(value)


def _gradients(
    model: Module, x: TensorLike | None, y: TensorLike | None, loss: Callable[..., Any] | None
) -> Grads:
    """Those of the loss if there is one, or else those that `backward` left."""
    if loss is None:
        grads = {p: g.numpy() for p in model.parameters() if (g := p.grad) is not None}
        if not grads:
            raise ValueError(
                "No parameter has a gradient yet. Call backward first, or pass x=, y= and loss=."
            )
        return grads
    with undisturbed(model), using(grad=True):
        output = model.eval()(x)
        value = as_tensor(loss(output) if y is None else loss(output, y))
        trained = [p for p in model.parameters() if p.requires_grad]
        found = pull_back(value, trained)
        return {p: array_of(g) for p, g in zip(trained, found, strict=True)}


def _of_perceptron(model: Perceptron, x: TensorLike | None) -> list[list[Unit]]:
    if not hasattr(model, "weights"):
        raise ValueError("This perceptron has no weights to draw yet. Call fit(x, labels) first.")
    threshold, *weights = model.weights.tolist()
    inputs = [Unit(f"x{i}", "input") for i in range(1, len(weights) + 1)]
    sources = {unit.name: i for i, unit in enumerate(inputs)}
    neuron = Unit("y", "bipolar_step", sources, weights, -threshold, is_output=True)
    if x is not None:
        _set_states(inputs, sample := _sample(x, len(inputs)))
        neuron.state = 1.0 if model.decision_function(sample)[0] >= 0 else -1.0
    return [inputs, [neuron]]


def _of_graph(net: NeuronGraph, grads: Grads | None) -> list[list[Unit]]:
    """Each neuron stands one column after the last of its sources."""
    columns = [[Unit(name, "input") for name in net.inputs]]
    depths, outputs = dict.fromkeys(net.inputs, 0), set(net.outputs)
    for name, neuron in net.neurons.items():
        function = name_of(neuron.activation)
        if neuron.transfer is not None:
            transfer = getattr(neuron.transfer, "__name__", "transfer")
            function = f"{transfer.replace('<lambda>', 'transfer')} → {function}"
        weights = list(neuron.weights.values())
        sources = {source: i for i, source in enumerate(neuron.weights)}
        unit = Unit(
            name, function, sources, [array_of(w) for w in weights], is_output=name in outputs
        )
        if grads is not None:
            unit.grads = [grads.get(w) for w in weights]  # type: ignore[misc]
        if neuron.bias is not None:
            unit.bias = neuron.bias.item()
            unit.bias_grad = float(grads[neuron.bias]) if grads and neuron.bias in grads else None
        depths[name] = 1 + max(depths[source] for source in sources)
        columns += [[]] * (depths[name] == len(columns))
        columns[depths[name]].append(unit)
    return columns


def _is_affine(layer: Module) -> bool:
    return looks_like(layer, Linear)


def _layers(model: Module) -> list[Module]:
    layers = [layer for _, layer in in_sequence(model)]
    odd = [m for m in layers if not _is_affine(m) and any(p.ndim != 1 for p in m.parameters())]
    if odd or not any(map(_is_affine, layers)):
        raise TypeError(
            "The neurons view draws a NeuronGraph, a Perceptron, or a Sequential whose weights "
            f"are those of Linear layers, and cannot see the neurons of a "
            f'{type((odd or [model])[0]).__name__}. Use view="layers".'
        )
    return layers


def _of_stack(layers: list[Any], grads: Grads | None) -> list[list[Unit]]:
    """A column for the input and one for each Linear layer, named as `from_mlp` names them."""
    starts = [i for i, layer in enumerate(layers) if _is_affine(layer)]
    heading = " → ".join(["input", *map(name_of, layers[: starts[0]])])
    columns = [[Unit(f"x{i}", heading) for i in range(layers[starts[0]].weight.shape[1])]]
    for depth, (start, end) in enumerate(zip(starts, [*starts[1:], len(layers)], strict=True), 1):
        weight, bias, last = layers[start].weight, layers[start].bias, depth == len(starts)
        if weight.shape[1] != len(columns[-1]):
            raise TypeError(
                f"A Linear layer of {weight.shape[1]} inputs follows one of {len(columns[-1])} "
                'outputs, so their neurons do not pair up. Correct the sizes, or use view="layers".'
            )
        function = " → ".join(map(name_of, layers[start + 1 : end])) or "identity"
        sources = {unit.name: i for i, unit in enumerate(columns[-1])}
        columns.append(
            [
                Unit(
                    f"y{i}" if last else f"h{depth}_{i}",
                    function,
                    sources,
                    row,
                    None if bias is None else float(array_of(bias)[i]),
                    grads[weight][i] if grads and weight in grads else None,
                    float(grads[bias][i]) if grads and bias in grads else None,
                    is_output=last,
                )
                for i, row in enumerate(array_of(weight))
            ]
        )
    return columns


def _stack_states(layers: list[Module], sample: Array) -> Iterator[Array]:
    """What each Linear layer is given, and then the output."""
    state = as_tensor(sample)
    for layer in layers:
        if _is_affine(layer):
            yield state.numpy()
        state = as_tensor(layer(state))
    yield state.numpy()
