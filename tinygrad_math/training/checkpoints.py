"""Saving and loading a model, and with it all that training needs to continue."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..autodiff.internal import Array, drawing_from, generator, set_array
from ..nn import Module
from ..nn.carried import carried_by, places_in
from ..nn.frames import Columns
from ..nn.layer import allocating_only
from ..nn.loading import loader
from ..nn.module import first_names, fitted_columns, members, set_fitted_columns, state_of
from ..optim import Optimizer
from . import architecture, storage

_OPTIMIZER = "optimizer/"


def save(model: Module, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Write the weights and the architecture to one safetensors file, atomically.

    With `optimizer`, the file also holds its state and the library's random stream.
    """
    if not isinstance(model, Module):
        raise TypeError(f"save takes an nn.Module and then a path, not {model!r:.60}.")
    state, names = state_of(model), first_names(model)
    tensors = {name: x.numpy() for name, x in (state | carried_by(model)).items()}
    header: dict[str, Any] = {
        "architecture": architecture.describe(model),
        "shared": {name: names[x] for name, x in state.items() if names[x] != name},
        "frozen": [name for name, x in model.named_parameters() if not x.requires_grad],
        "evaluating": [
            name for name, m in members(model) if isinstance(m, Module) and not m.training
        ],
    }
    if columns := {
        name: fitted_columns(m) for name, m in model.named_modules() if fitted_columns(m)
    }:
        header["columns"] = columns
    if optimizer is not None:
        trained = _trained_names(model, optimizer)
        saved = optimizer.state_dict()
        for name, parts in zip(trained, saved.pop("state"), strict=True):
            tensors |= {f"{_OPTIMIZER}{name}/{part}": x for part, x in parts.items()}
        header["optimizer"] = saved | {"updates": dict(zip(trained, saved["updates"], strict=True))}
        header["random"] = generator().bit_generator.state
    storage.write(Path(path), header, tensors)


def load(
    path: str | os.PathLike[str], into: Module | None = None, optimizer: Optimizer | None = None
) -> Module:
    """Rebuild a model made of built-in parts, or fill the model `into`, and return it.

    With `optimizer`, which is that of `into`, its state and the random stream are restored too.
    Nothing in the file is run. If the file is unsound or does not fit, nothing changes.
    """
    if into is not None and not isinstance(into, Module):
        raise TypeError(f"load takes a path and then into=, an nn.Module, not {into!r:.60}.")
    if optimizer is not None and into is None:
        raise ValueError(
            "An optimizer belongs to a model that exists. Write model = tm.load(path), make the "
            "optimizer from its parameters, and then tm.load(path, model, optimizer)."
        )
    source = Path(path)
    trained = [] if into is None or optimizer is None else _trained_names(into, optimizer)
    try:
        header, tensors = storage.read(source)
        weights = {name: x for name, x in tensors.items() if not name.startswith(_OPTIMIZER)}
        if into is None:
            return _rebuild(header, weights)
        if header is not None:
            _check_architecture(header["architecture"], into)
        load_weights = loader(state_of(into), places_in(into), weights)
        columns = _columns(into, header or {})
        if optimizer is not None:
            _resume(optimizer, trained, header or {}, tensors)
    except ValueError as error:
        raise ValueError(f"Cannot load {source}: {error}") from None
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"Cannot load {source}: its contents do not describe this model "
            f"({type(error).__name__}: {error}). Use the file that tm.save wrote."
        ) from None
    load_weights()
    for module, names in columns:
        set_fitted_columns(module, names)
    return into


def _columns(model: Module, header: Mapping[str, Any]) -> list[tuple[Module, Columns]]:
    """Each module once, with the columns that the file's weights were fitted to."""
    saved = header.get("columns", {})
    return [(m, tuple(map(str, saved.get(name, ())))) for name, m in model.named_modules()]


def _trained_names(model: Module, optimizer: Optimizer) -> list[str]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer is one such as optim.Adam, not {optimizer!r:.60}.")
    names = first_names(model)
    if not all(p in names for p in optimizer.params):
        raise ValueError(
            "The optimizer trains a tensor that is not part of this model. Make it from "
            "model.parameters(), or keep that tensor in an attribute of the model."
        )
    return [names[p] for p in optimizer.params]


def _check_architecture(saved: architecture.Description, model: Module) -> None:
    if words := architecture.difference(saved, architecture.describe(model)):
        raise ValueError(
            f"{words}. Build the model that was saved. To take the weights regardless, use "
            "model.load_state_dict(safetensors.numpy.load_file(path))."
        )


def _rebuild(header: Mapping[str, Any] | None, weights: dict[str, Array]) -> Module:
    if header is None:
        raise ValueError(
            "tm.save did not write it, so it records no architecture. Build the model, and fill it "
            "with tm.load(path, into=model)."
        )
    stream = np.random.default_rng(0)  # the initial weights that it draws are never used
    with drawing_from(stream), allocating_only(x.shape for x in weights.values()):
        model = architecture.build(header["architecture"])
    if architecture.difference(header["architecture"], architecture.describe(model)) or (
        state_of(model).keys() != weights.keys()
    ):
        raise ValueError(
            "its layers have parts that were added by hand. Build the model, and fill it with "
            "tm.load(path, into=model)."
        )
    architecture.tie(model, header["shared"])
    state = state_of(model)
    for name, x in state.items():
        if x.dtype.kind == weights[name].dtype.kind:
            set_array(x, x.data.astype(weights[name].dtype))
    model.load_state_dict(weights)
    for name in header["frozen"]:
        state[name].requires_grad = False
    parts = dict(members(model))
    for name in header["evaluating"]:
        parts[name].training = False
    for module, names in _columns(model, header):
        set_fitted_columns(module, names)
    return model


def _resume(
    optimizer: Optimizer,
    trained: list[str],
    header: Mapping[str, Any],
    tensors: Mapping[str, Array],
) -> None:
    if "optimizer" not in header:
        raise ValueError(
            "it holds no optimizer. Leave optimizer= out here, or pass it to tm.save as well."
        )
    saved = header["optimizer"]
    if odd := set(trained).symmetric_difference(saved["updates"]):
        raise ValueError(
            f"only one of its optimizer and this one trains {min(odd)!r}. Give this one the same "
            "parameters."
        )
    parts: dict[str, dict[str, Array]] = {name: {} for name in trained}
    for key, x in tensors.items():
        if key.startswith(_OPTIMIZER):
            name, _, part = key.removeprefix(_OPTIMIZER).rpartition("/")
            parts[name][part] = x
    stream = np.random.PCG64()
    stream.state = header["random"]
    updates = [saved["updates"][name] for name in trained]
    optimizer.load_state_dict(saved | {"updates": updates, "state": list(parts.values())})
    generator().bit_generator.state = stream.state
