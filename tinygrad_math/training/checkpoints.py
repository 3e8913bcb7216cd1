"""Saving and loading a model, and with it all that training needs to continue."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..autodiff.internal import drawing_from, generator, user_frame
from ..nn import Module
from ..nn.arguments import flag
from ..nn.carried import carried_by, places_in
from ..nn.frames import Columns
from ..nn.layer import allocating_only
from ..nn.loading import loader, make_hollow
from ..nn.module import first_names, fitted_columns, members, set_fitted_columns, state_of
from ..optim import Optimizer
from . import architecture, published, storage
from .tensor_files import Entry

_OPTIMIZER = "optimizer/"


def save(model: Module, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Write the weights and the architecture to one safetensors file, atomically.

    With `optimizer`, the file also holds its state and the library's random stream.

    It writes a temporary file, which then takes the path's place. If the process is killed, that
    file, `.tinygrad_math-….part`, stays until the next save or ONNX export into its folder. An
    empty one, and on Windows any, is first given an hour.

    Weights are moved a piece at a time, but an optimizer's state is held twice while it is saved or
    restored.
    """
    if not isinstance(model, Module):
        raise TypeError(f"save takes an nn.Module and then a path, not {model!r:.60}.")
    state, names = state_of(model), first_names(model)
    tensors = {k: x.data if x.ndim else x.numpy() for k, x in (state | carried_by(model)).items()}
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
        for group in saved.get("groups", ()):
            group["params"] = [trained[i] for i in group["params"]]
        header["optimizer"] = saved | {"updates": dict(zip(trained, saved["updates"], strict=True))}
        header["random"] = generator().bit_generator.state
    storage.write(Path(path), header, tensors)


def load(
    path: str | os.PathLike[str],
    into: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    rename: published.Rename | None = None,
    strict: bool = True,
) -> Module:
    """Rebuild a model made of built-in parts, or fill the model `into`, and return it.

    `path` is a safetensors file, an index of shards, or a folder with either. `rename(key)` gives
    the model's name for a key, or None to skip it. Unless `strict`, keys that only one side has are
    left out, with a warning. With `optimizer`, which is that of `into`, its state and the random
    stream are restored too. Nothing in the file is run. If the file is unsound or does not fit,
    nothing changes.

    A rebuilt model has its dtypes, modes, and shared and frozen parameters. A filled one keeps its
    own dtype, and must agree with the file in each part's type and settings, unless `rename` is
    given or `strict` is False. An MLP counts as a Sequential. A shared parameter needs only one of
    its names. An optimizer with groups needs the same parameters in each.

    One error lists the missing, unexpected and misshapen keys. A misshapen key is an error even if
    not `strict`, and so is a file of which no key fits. 8-bit floats are refused, and a missing
    shard raises FileNotFoundError. An optimizer or compiled function that has run keeps the old
    arrays in memory until its next step.
    """
    if into is not None and not isinstance(into, Module):
        raise TypeError(f"load takes a path and then into=, an nn.Module, not {into!r:.60}.")
    if optimizer is not None and into is None:
        raise ValueError(
            "An optimizer belongs to a model that exists. Write model = tm.load(path), make the "
            "optimizer from its parameters, and then tm.load(path, model, optimizer)."
        )
    if rename is not None and not callable(rename):
        raise TypeError(f"rename is a function from the file's key to a name, not {rename!r:.60}.")
    adapted = not flag("strict", strict) or rename is not None
    if adapted and (into is None or optimizer is not None):
        raise ValueError(
            "rename= and strict=False fit weights to another model. Pass that as into=, and leave "
            "optimizer= out."
        )
    source = Path(path)
    trained = [] if into is None or optimizer is None else _trained_names(into, optimizer)
    with ExitStack() as files:
        with _explaining(source):
            header, tensors = published.read(source, files)
        origins = published.renamed((k for k in tensors if not k.startswith(_OPTIMIZER)), rename)
        weights = {name: tensors[key] for name, key in origins.items()}
        with _explaining(source):
            if into is None:
                return _rebuild(header, weights)
            load_weights = _checked_loader(into, None if rename else header, weights, strict)
            columns = _columns(into, header or {}, origins if adapted else None)
            if optimizer is not None:
                _resume(optimizer, trained, header or {}, tensors)
        load_weights()
    for module, names in columns:
        set_fitted_columns(module, names)
    return into


@contextmanager
def _explaining(source: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot load {source}: {error}") from None
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"Cannot load {source}: its contents do not describe this model "
            f"({type(error).__name__}: {error}). Use the file that tm.save wrote."
        ) from None


def _columns(
    model: Module, header: Mapping[str, Any], origins: Mapping[str, str] | None = None
) -> list[tuple[Module, Columns]]:
    """Each module once, with the columns that the file's weights were fitted to.

    Given the file's key for each of the model's, the columns go where a module's first tensor goes.
    """
    saved, paths = header.get("columns", {}), []
    for path, module in model.named_modules():
        first = "" if origins is None else next(iter(state_of(module)), "")
        if origins is None:
            paths.append((module, path))
        elif (key := origins.get(f"{path}.{first}" if path else first)) is not None:
            paths.append((module, key.removesuffix(first).removesuffix(".")))
    return [(module, tuple(map(str, saved.get(path, ())))) for module, path in paths]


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


def _checked_loader(
    model: Module, header: Mapping[str, Any] | None, weights: Mapping[str, Entry], strict: bool
) -> Callable[[], object]:
    """The function that fills the model, if the keys fit it, and so does any architecture."""
    words = header and architecture.difference(header["architecture"], architecture.describe(model))
    try:
        load_weights = loader(state_of(model), places_in(model), weights, strict)
    except ValueError as error:
        raise ValueError(f"{words}. {error}" if words else error) from None
    if words and strict:
        raise ValueError(
            f"{words}. Build the model that was saved. To take the weights regardless, pass "
            "strict=False."
        )
    if words:
        warnings.warn(f"strict=False overlooks that {words}.", stacklevel=user_frame()[1])
    return load_weights


def _rebuild(header: Mapping[str, Any] | None, weights: Mapping[str, Entry]) -> Module:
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
        make_hollow(x, weights[name].dtype if x.dtype.kind == weights[name].dtype.kind else x.dtype)
    loader(state, places_in(model), weights)()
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
    tensors: Mapping[str, Entry],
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
    parts: dict[str, dict[str, Entry]] = {name: {} for name in trained}
    for key, x in tensors.items():
        if key.startswith(_OPTIMIZER):
            name, _, part = key.removeprefix(_OPTIMIZER).rpartition("/")
            parts[name][part] = x
    stream = np.random.PCG64()
    stream.state = header["random"]
    positions = {name: i for i, name in enumerate(trained)}
    for group in saved.get("groups", ()):
        group["params"] = [positions[name] for name in group["params"]]
    updates = [saved["updates"][name] for name in trained]
    optimizer.load_state_dict(saved | {"updates": updates, "state": list(parts.values())})
    generator().bit_generator.state = stream.state
