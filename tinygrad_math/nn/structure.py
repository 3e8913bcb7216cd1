"""Looking into a model without changing it. run.py adds what a run on a batch shows."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from ..autodiff.internal import MODE, Tensor, generator, set_aside, using
from .layers import Sequential
from .module import Module, members


def name_of(module: Module) -> str:
    """The name of an activation's function, or else of the module's class."""
    return str(getattr(module, "name", type(module).__name__))


def looks_like(module: Module, kind: type[Module]) -> bool:
    """Whether the module's class has that kind's `forward`, which is enough for a picture."""
    return type(module).forward is kind.forward


def acts_as(module: Module, kind: type[Module]) -> bool:
    """Whether calling the module runs that kind's code and no other, as a proof needs."""
    same_call = type(module).__call__ is kind.__call__
    return looks_like(module, kind) and same_call and "forward" not in vars(module)


def in_sequence(
    module: Module, counts_as: Callable[..., bool] = looks_like, path: str = ""
) -> Iterator[tuple[str, Module]]:
    """The layers of nested Sequentials in turn, with their paths. Any other module is one layer."""
    if isinstance(module, Sequential) and counts_as(module, Sequential) and (path or len(module)):
        for i, layer in enumerate(module):
            yield from in_sequence(layer, counts_as, f"{path}.{i}" if path else str(i))
    else:
        yield path, module


def owner(paths: Sequence[str]) -> str:
    """The start that these dotted paths share, or else a list of them."""
    parts = zip(*(path.split(".") for path in paths), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, parts)
    return ".".join(names[0] for names in shared) or listed(paths)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} … {names[-1]}"


@contextmanager
def undisturbed(model: object) -> Iterator[None]:
    """Undo what a block does to the random streams and, if `model` is a Module, to its state."""
    for observer in MODE.get().observers:
        observer.escaped("Drawing or measuring")
    with ExitStack() as undo, using(observers=()):
        bits = generator().bit_generator
        undo.callback(setattr, bits, "state", bits.state)
        undo.callback(np.random.set_state, np.random.get_state())
        parts = {id(x): x for _, x in members(model)} if isinstance(model, Module) else {}
        for x in parts.values():
            if isinstance(x, Tensor):
                undo.callback(set_aside(x))
        for attributes in [vars(x) for x in parts.values() if isinstance(x, Module)]:
            undo.callback(attributes.update, dict(attributes))
            undo.callback(attributes.clear)
            for key, value in attributes.items():
                if isinstance(value, np.random.Generator | np.random.RandomState):
                    attributes[key] = copy.deepcopy(value)
                elif isinstance(value, list | dict | set | np.ndarray):
                    attributes[key] = copy.copy(value)
        yield
