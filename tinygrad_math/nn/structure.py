"""Looking into a model without changing it. probe.py adds what a run on a batch shows."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import numpy as np

from ..autodiff.internal import (
    MODE,
    PACKAGE,
    Observer,
    Tensor,
    generator,
    set_aside,
    using,
)
from ..autodiff.mode import user_line
from .layers import Sequential
from .module import Module, Parameter, members

_RELAYS = ("keywords.py", "dispatch.py")  # they only pass a call on to the function that was meant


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


class Callers(Observer):
    """Notes the function that the user called for each op, so that `gelu` is not seven ops.

    It only adds to what a run's program says, so `undisturbed` lets it look on.
    """

    def __init__(self) -> None:
        self.of: dict[
            Tensor, tuple[str, int]
        ] = {}  # the function's name, and a number for the call
        self.frame: FrameType | None = None
        self.count = 0
        self.written: dict[Tensor, str] = {}  # state that was assigned to, and all made from it

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        if not isinstance(tensor, Parameter):
            self.written[tensor] = user_line()

    def applied(self, op: Any, inputs: Any, args: Any, out: Tensor) -> None:
        for x in filter(self.written.__contains__, inputs):
            self.written[out] = self.written[x]
        frame, name = sys._getframe(1), ""
        while (caller := frame.f_back) and caller.f_code.co_filename.startswith(PACKAGE):
            if caller.f_code is Module.__call__.__code__:
                return  # the library's own `forward` applied it
            frame = caller
            function = frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
            if function in ("__getitem__", "__iter__"):
                name = "index"
            elif function[0] not in "_<" and not frame.f_code.co_filename.endswith(_RELAYS):
                name = function
        self.count += frame is not self.frame
        self.frame, self.of[out] = frame, (name, self.count)


@contextmanager
def undisturbed(model: object) -> Iterator[None]:
    """Undo what a block does to the random streams and, if `model` is a Module, to its state."""
    for observer in MODE.get().observers:
        observer.escaped("Drawing or measuring")
    callers = tuple(x for x in MODE.get().observers if isinstance(x, Callers))
    with ExitStack() as undo, using(observers=callers):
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
