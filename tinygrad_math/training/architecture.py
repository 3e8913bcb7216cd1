"""A model's structure as plain data: describing it, comparing it, and building it again.

A description is {"type", "settings", "children"}, with "custom": true for users' own code. It names
classes only through the fixed tables here, so a file can make nothing else run.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .. import nn
from ..autodiff.internal import Tensor
from ..nn.activation_modules import ACTIVATIONS
from ..nn.layer import Container, Layer, holding, zeros
from ..nn.module import children_of, settings_of, state_of
from ..nn.neuron_graph import Neuron

Description: TypeAlias = dict[str, Any]

_PUBLIC = [getattr(nn, name) for name in nn.__all__ if name[0].isupper()]
_KINDS = [*(kind for kind in _PUBLIC if issubclass(kind, Layer)), *ACTIVATIONS.values()]
_LAYERS: dict[str, Callable[..., nn.Module]] = {kind.__name__: kind for kind in _KINDS}
"""Those that their settings describe in full."""
_LAYERS["Standardize"] = lambda num_features: nn.Standardize(
    zeros(num_features), zeros(num_features) + 1
)
_CONTAINERS = {kind.__name__: kind for kind in _PUBLIC if issubclass(kind, Container)}
_BUILT_IN = (*_KINDS, *_CONTAINERS.values(), nn.Standardize, nn.NeuronGraph, Neuron)


def describe(module: nn.Module, above: tuple[nn.Module, ...] = ()) -> Description:
    opaque = []

    def as_json(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        opaque.append(value)
        return type(value).__name__

    settings = json.loads(json.dumps(settings_of(module), default=as_json))
    inside = (*above, module)
    children = {k: describe(x, inside) for k, x in children_of(module).items() if x not in inside}
    name = module.name if type(module) is nn.Activation else type(module).__name__
    description = {"type": name, "settings": settings, "children": children}
    if type(module) not in _BUILT_IN or opaque or "transfer" in settings:
        description["custom"] = True
    return description


def difference(saved: Description, found: Description, path: str = "") -> str | None:
    """The first place where the descriptions part, in words. An MLP is a Sequential."""
    kinds = [
        ("Sequential" if x["type"] == "MLP" else x["type"], x.get("custom")) for x in (saved, found)
    ]
    place = f"at {path.rstrip('.')!r}" if path else "as the model"
    agree = all(found["settings"].get(key) == value for key, value in saved["settings"].items())
    if kinds[0] != kinds[1] or not agree:
        return f"{place} the file has {_spelled(saved)}, and this model has {_spelled(found)}"
    if list(saved["children"]) != list(found["children"]):
        ours, theirs = list(found["children"]), list(saved["children"])
        if saved["type"] == "NeuronGraph" or set(ours) != set(theirs):  # its order is its columns'
            return f"{place} the file has the parts {theirs!r:.200}, and this one {ours!r:.200}"
    for key, child in saved["children"].items():
        if words := difference(child, found["children"][key], f"{path}{key}."):
            return words
    return None


def _spelled(description: Description) -> str:
    settings = ", ".join(f"{key}={value!r:.60}" for key, value in description["settings"].items())
    return f"{'its own ' if description.get('custom') else ''}{description['type']}({settings})"


def build(description: Description, path: str = "") -> nn.Module:
    """The described module, with fresh weights."""
    kind, settings = description["type"], description["settings"]
    if description.get("custom"):
        raise ValueError(
            f"its {kind} {f'at {path[:-1]!r} ' if path else ''}is code of your own, which a file "
            "does not hold. Build the model, and fill it with tm.load(path, into=model)."
        )
    if kind in _LAYERS:
        return _LAYERS[kind](**settings)
    children = {key: build(x, f"{path}{key}.") for key, x in description["children"].items()}
    if kind in _CONTAINERS:
        return holding(_CONTAINERS[kind], children, **settings)
    if kind == "Neuron":
        weights, bias = dict.fromkeys(settings["sources"], 0), 0 if settings["bias"] else None
        return Neuron(settings["name"], weights, bias, children["activation"])
    if kind == "NeuronGraph":
        net = nn.NeuronGraph(settings["inputs"])
        for neuron in children.values():
            if isinstance(neuron, Neuron):
                net.add(neuron.name, neuron.weights, neuron.bias, neuron.activation)
        return net
    raise ValueError(f"it has a part of the unknown type {kind!r:.60}. Upgrade tinygrad-math.")


def tie(model: nn.Module, shared: Mapping[str, str]) -> None:
    """Make each name in `shared` another name for the tensor that it points to."""
    state = state_of(model)
    twins = {state[name]: state[first] for name, first in shared.items()}
    for _, module in model.named_modules():
        edges: dict[str, Any] = module.weights if isinstance(module, Neuron) else {}
        for holder in (vars(module), edges):
            holder.update({k: twins.get(x, x) for k, x in holder.items() if isinstance(x, Tensor)})
