"""`Module.training`: a module's own flag, unless this thread has laid another over it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..autodiff.internal import MODE, SCOPE, user_frame, using

if TYPE_CHECKING:
    from .module import Module

_OVERLAYS: dict[int, tuple[Module, dict[int, bool]]] = {}
"""Those in use in any thread, each with the model that it was laid for."""


@contextmanager
def overlaid(model: Module, flags: dict[int, bool]) -> Iterator[None]:
    """Run a block in which this thread reads and sets these flags, by id, for the modules' own."""
    flags = (MODE.get().training or {}) | flags
    try:
        _OVERLAYS[id(flags)] = model, flags
        with using(training=flags):
            yield
    finally:
        _OVERLAYS.pop(id(flags), None)


def is_training(module: Module) -> bool:
    flags = MODE.get().training
    if flags and id(module) in flags:
        return flags[id(module)]
    training: bool = vars(module).get("training", True)
    if training and _OVERLAYS:
        _warn_if_handed_over(module)
    return training


def set_training(module: Module, training: bool) -> None:
    mode = MODE.get()
    if not (mode.training and id(module) in mode.training):
        vars(module)["training"] = training
    elif mode.training[id(module)] != training:
        if mode.inference:
            mode.inference.before_setting(mode.training, id(module))
        for tape in mode.tapes:
            if not getattr(tape, "pure", False):  # it may be replayed, which would not do this
                tape.escaped("Calling train() or eval() under predict")
        mode.training[id(module)] = training


def _warn_if_handed_over(module: Module) -> None:
    """A thread that runs only a part of an evaluated model may be working for its `forward`."""
    scope, (frame, level) = SCOPE.get(), user_frame()
    if scope is None and frame.f_locals.get("self") is not module:  # it is only being looked at
        return
    running = [call.module for call in scope.calls()] if scope else []
    for model, flags in _OVERLAYS.copy().values():
        if flags.get(id(module)) is False and all(x is not model for x in running):
            warnings.warn(
                f"This {type(module).__name__} is in training mode, while another thread evaluates "
                f"the {type(model).__name__} that holds it. If that model's forward hands work to "
                "this thread, call its eval() first, or submit contextvars.copy_context().run.",
                RuntimeWarning,
                stacklevel=level,
            )
