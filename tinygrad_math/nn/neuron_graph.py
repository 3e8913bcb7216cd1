"""A network as a directed acyclic graph, wired one neuron at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from ..autodiff import Tensor, stack
from ..autodiff.internal import TensorLike, array_of, as_tensor
from .activation_modules import Activation, ActivationLike, PReLU, as_activation
from .frames import check_columns
from .layers import Linear, Sequential
from .module import Module, Parameter, state_of

Transfer: TypeAlias = Callable[[Tensor, Tensor, Any], TensorLike]


class Neuron(Module):
    """y = activation(z), where z = w·x + b unless a `transfer` function f(x, w, b) gives it.

    `weights` has a 0-d parameter for each source, and `bias` is one or None.
    """

    def __init__(
        self,
        name: str,
        weights: Mapping[str, TensorLike],
        bias: TensorLike | None = 0.0,
        activation: ActivationLike = "identity",
        transfer: Transfer | None = None,
    ) -> None:
        self.name = name
        self.weights = {a: _scalar(w, f"{a}→{name}") for a, w in weights.items()}
        self.bias = None if bias is None else _scalar(bias, f"bias of {name}")
        self.activation = as_activation(activation)
        if getattr(self.activation, "name", "") in ("softmax", "log_softmax"):
            raise ValueError(
                f"The neuron {name!r} has one state, and softmax needs a layer of them. Apply it "
                "to the graph's output, as in nn.Sequential(net, 'softmax')."
            )
        if transfer is not None and not callable(transfer):
            raise TypeError(f"transfer is a function f(x, w, b) that gives z, not {transfer!r}.")
        self.transfer = transfer

    def forward(self, *states: Tensor) -> Any:
        """The neuron's state, given those of its sources in the order of `weights`."""
        weights = list(self.weights.values())
        if self.transfer is None:
            first, *rest = [w * x for w, x in zip(weights, states, strict=True)]
            z = sum(rest, first)
            return self.activation(z if self.bias is None else z + self.bias)
        bias = 0 if self.bias is None else self.bias
        z = as_tensor(self.transfer(stack(states, axis=-1), stack(weights), bias))
        if z.shape != states[0].shape:
            raise ValueError(
                f"The transfer function of {self.name!r} returned shape {z.shape}, but must give "
                f"one number per sample, {states[0].shape}. Reduce x over axis=-1 only."
            )
        return self.activation(z)

    def _settings(self) -> dict[str, Any]:
        settings = {"name": self.name, "sources": list(self.weights), "bias": self.bias is not None}
        if self.transfer is not None:
            settings["transfer"] = getattr(self.transfer, "__name__", "custom")
        return settings


def _scalar(value: TensorLike, name: str) -> Parameter:
    if isinstance(value, Parameter) and not value.ndim:
        return value  # several edges may share it
    parameter = Parameter(value, dtype=np.float64, name=name)
    if parameter.ndim or not np.isfinite(array_of(parameter)):
        raise ValueError(f"The weight {name!r} must be one finite number, not {value!r:.60}.")
    return parameter


class NeuronGraph(Module):
    """Named inputs, and neurons that read any inputs or earlier neurons. It computes in float64.

    Its output has a column for each neuron that feeds no other, in the order they were added.

    `inputs` has the inputs' names, and `neurons[name]` has a neuron's `weights`, `bias`,
    `activation` and `transfer`.
    """

    def __init__(self, inputs: Iterable[str]) -> None:
        self.inputs = tuple(inputs) if isinstance(inputs, Iterable) else ()
        if isinstance(inputs, str | set) or not self.inputs:
            raise TypeError(f"NeuronGraph takes a list of names, as ['a', 'b'], not {inputs!r}.")
        self.neurons: dict[str, Neuron] = {}
        self._names: set[str] = set()
        for name in self.inputs:
            self._check_new(name)
            self._names.add(name)

    def _check_new(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"A node's name is a string, not {name!r}.")
        if name in self._names:
            raise ValueError(f"The name {name!r} is taken. Give each node a name of its own.")

    def _check_columns(self, x: Any) -> None:
        super()._check_columns(x)
        check_columns("NeuronGraph", self.inputs, x)

    def add(
        self,
        name: str,
        weights: Mapping[str, TensorLike],
        bias: TensorLike | None = 0.0,
        activation: ActivationLike = "identity",
        transfer: Transfer | None = None,
    ) -> None:
        """Add a neuron, with an edge from each node that `weights` names.

        `transfer(x, w, b)` is given the sources' states along the last axis of x and the weights
        as a vector w, and returns z for each sample.

        `bias=None` leaves the bias out. Edges that are given one 0-d `nn.Parameter` share it.
        """
        self._check_new(name)
        if not isinstance(weights, Mapping) or not weights:
            raise TypeError(
                f"The neuron {name!r} needs a dict from sources to weights, such as "
                f"{{{self.inputs[0]!r}: 1.0}}, not {weights!r:.60}."
            )
        for source in weights:
            if source not in self._names:
                raise ValueError(
                    f"The neuron {name!r} reads {source!r}, which is not a node. A neuron reads "
                    "inputs and earlier neurons, so that the graph has no cycle."
                )
        self.neurons[name] = Neuron(name, weights, bias, activation, transfer)
        self._names.add(name)

    @property
    def edges(self) -> list[tuple[str, str, Parameter]]:
        """(source, target, weight) for each edge."""
        return [(a, b, w) for b, neuron in self.neurons.items() for a, w in neuron.weights.items()]

    @property
    def outputs(self) -> tuple[str, ...]:
        """The neurons that feed no other."""
        read = {source for neuron in self.neurons.values() for source in neuron.weights}
        return tuple(name for name in self.neurons if name not in read)

    def weight(self, source: str, target: str) -> Parameter:
        """The parameter on an edge."""
        for name in (source, target):
            if name not in self._names:
                raise ValueError(f"No node is named {name!r}. See net.inputs and net.neurons.")
        if target not in self.neurons or source not in self.neurons[target].weights:
            raise ValueError(f"No edge leads from {source!r} to {target!r}. See net.edges.")
        return self.neurons[target].weights[source]

    def states(self, x: TensorLike) -> dict[str, Tensor]:
        """The state of every node, inputs included, with one number for each sample of `x`."""
        self._check_columns(x)
        weights = (w for neuron in self.neurons.values() for w in neuron.weights.values())
        x = as_tensor(x).astype(next((w.dtype for w in weights), np.float64), copy=False)
        if x.shape[-1:] != (len(self.inputs),):
            raise ValueError(
                f"This graph has {len(self.inputs)} input(s), but x has shape {x.shape}. Give it a "
                "row per sample and a column per input."
            )
        states = {name: x[..., i] for i, name in enumerate(self.inputs)}
        for name, neuron in self.neurons.items():
            states[name] = neuron(*[states[source] for source in neuron.weights])
        return states

    def forward(self, x: TensorLike) -> Tensor:
        """The states of the `outputs`, as columns."""
        if not self.neurons:
            raise ValueError("This graph has no neuron yet. Add one with net.add(name, weights).")
        states = self.states(x)
        return stack([states[name] for name in self.outputs], axis=-1)

    def _settings(self) -> dict[str, Any]:
        return {"inputs": list(self.inputs)}

    @classmethod
    def from_mlp(cls, model: Sequential) -> Self:
        """A copy of a stack of Linear layers and activations, neuron by neuron.

        Inputs are named x0, x1, ...; hidden layer 1 is h1_0, h1_1, ...; outputs are y0, y1, ...

        It has the same outputs and gradients. A final softmax spans a layer, so convert
        `model[:-1]`.
        """
        stages = _stages(copy.deepcopy(model))
        sources = [f"x{i}" for i in range(stages[0][0].weight.shape[1])]
        net = cls(sources)
        for depth, (layer, activation) in enumerate(stages, 1):
            prefix = "y" if depth == len(stages) else f"h{depth}_"
            names = [f"{prefix}{i}" for i in range(len(layer.weight))]
            biases = [None] * len(names) if layer.bias is None else layer.bias.tolist()
            for name, row, bias in zip(names, layer.weight.tolist(), biases, strict=True):
                net.add(name, dict(zip(sources, row, strict=True)), bias, activation)
            sources = names
        net.zero_grad()
        return net.astype(np.float64)


def _stages(model: Sequential) -> list[tuple[Linear, ActivationLike]]:
    """Each Linear layer, with the activation that follows it."""
    stages: list[tuple[Linear, ActivationLike]] = []
    previous: Module | None = None
    for layer in model if isinstance(model, Sequential) else [model]:
        if type(layer) is Linear:
            stages.append((layer, "identity"))
        elif type(previous) is Linear and _is_elementwise(layer, len(previous.weight)):
            stages[-1] = (previous, layer)
        else:
            raise ValueError(
                "from_mlp takes Linear layers, each followed by at most one activation that acts "
                f"on every unit alike and alone, which {layer!r:.60} is not. Convert the layers "
                "before it, model[:k], and apply the rest to the graph's output."
            )
        previous = layer
    if not stages:
        raise ValueError("from_mlp needs a model with a Linear layer, such as an nn.MLP.")
    return stages


def _is_elementwise(layer: Module, width: int) -> bool:
    """Whether the layer gives a unit alone what it gives that unit in a row."""
    if isinstance(layer, PReLU):
        return layer.weight.size == 1
    if not isinstance(layer, Activation) and (state_of(layer) or layer._settings()):
        return False
    row = np.linspace(-1.3, 2.1, max(width, 2))
    with np.errstate(all="ignore"):
        together, alone = layer.predict(row[None]), layer.predict(row[:, None])
    return together.shape == alone.T.shape and np.allclose(together, alone.T, equal_nan=True)


_GATES = {
    "nand": {"nand": ("a", "b")},
    "not": {"not": ("a", "a")},
    "and": {"nand": ("a", "b"), "and": ("nand", "nand")},
    "or": {"not a": ("a", "a"), "not b": ("b", "b"), "or": ("not a", "not b")},
    "xor": {"n1": ("a", "b"), "n2": ("a", "n1"), "n3": ("b", "n1"), "xor": ("n2", "n3")},
}


def gate(name: str) -> NeuronGraph:
    """The gate "nand", "not", "and", "or" or "xor" on inputs of 0 and 1, wired from NAND neurons.

    NAND(p, q) is step(1 − p − q). Where p is q, its two edges are one of weight −2.
    """
    if name not in _GATES:
        raise ValueError(f"Unknown gate {name!r}. The gates are {', '.join(_GATES)}.")
    net = NeuronGraph(["a"] if name == "not" else ["a", "b"])
    for neuron, sources in _GATES[name].items():
        net.add(neuron, {source: -sources.count(source) for source in sources}, 1, "step")
    return net
