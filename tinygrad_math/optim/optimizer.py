"""What all optimizers share: the parameters, the rate, the step count and per-parameter state."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ..autodiff import Tensor
from ..autodiff.internal import (
    MODE,
    Array,
    Stateful,
    as_number,
    clear_grads,
    conformed,
    grad_array,
    primitive,
    set_number,
)
from .groups import Group, Params, assign_each, joined, parsed, split
from .packing import Pack, Packer, Single, working_dtype

Rate: TypeAlias = float | Callable[[int], float]


def checked(name: str, value: Any, below: float = math.inf) -> float:
    """The setting as a float, if it lies in [0, below)."""
    if isinstance(value, Tensor | np.ndarray) and not value.ndim:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.60}.")
    if not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be 0 or more, and {limit}, not {value}.")
    return float(value)


def checked_count(name: str, steps: Any, least: int = 1) -> int:
    if checked(name, steps) < least or steps != int(steps):
        raise ValueError(f"{name} must be a whole number of steps, {least} or more, not {steps}.")
    return int(steps)


def checked_rate(lr: Any) -> float:
    return checked("The learning rate", lr)


_scheduled = primitive(
    "schedule", lambda step, lr: np.float64(checked_rate(lr(int(step)))), None, pure=False
)


class Optimizer(Stateful):
    """The base of the optimizers, which holds the parameters, the rate and the state.

    Each gives `_update`, a formula. It is given arrays in an eager step, and tensors
    while `jit` records one. For that reason all that changes from step to step is held in tensors.

    In place of `params`, pass groups: `[{"params": body.parameters(), "lr": 1e-4}, ...]`. A group
    may set any of the method's arguments, and takes the rest from the constructor. A parameter
    belongs to one group. With several groups, each setting reads as a tuple, as `lr` does.

    For float16 parameters, the state and the arithmetic are in float32, and each new weight is
    rounded once. A step of less than half the weight's last digit, about 1 part in 2,000 to 4,000,
    leaves it where it was.
    """

    _SETTINGS: ClassVar[tuple[str, ...]] = ()
    """The constructor's arguments after `lr`, which are attributes too."""

    _groups: tuple[Optimizer, ...] = ()
    """With several groups, an optimizer for each. They then hold all the settings and state."""

    def __init__(self, params: Params, lr: Rate) -> None:
        groups = parsed(params, self._SETTINGS)
        self.params: tuple[Tensor, ...] = tuple(p for own, _ in groups for p in own)
        if not self.params:
            raise ValueError("The optimizer was given no parameters. Pass model.parameters().")
        if len(groups) > 1:
            self._groups = tuple(self._group(i, *group, lr) for i, group in enumerate(groups))
            self._show_settings()
        elif groups[0][1]:
            vars(self).update(vars(self._group(0, *groups[0], lr)))
        else:
            self._start(lr)

    def _start(self, lr: Rate) -> None:
        self._steps, self._rate = Tensor(0.0, name="steps"), Tensor(0.0, name="lr")
        # For each parameter, the steps that it sat out for want of a gradient; None if none.
        self._missed: tuple[Tensor | None, ...] = (None,) * len(self.params)
        self._names: tuple[str, ...] = ()
        self._state: tuple[tuple[Tensor, ...], ...] = ((),) * len(self.params)
        self._packer = Packer()
        self.lr = lr
        self._conform_state()

    def _twin(self, params: Sequence[Tensor], lr: Rate, settings: Mapping[str, Any]) -> Optimizer:
        """A new optimizer of one group, whose constructor has checked the settings."""
        maker = next(cls for cls in type(self).__mro__ if "_SETTINGS" in vars(cls))
        twin: Optimizer = maker(params or [Tensor(0.0)], lr, **settings)
        if not params:  # a group may be empty
            twin.params = twin._missed = twin._state = ()
        return twin

    def _group(self, i: int, params: Sequence[Tensor], options: Any, lr: Rate) -> Optimizer:
        settings, group = self._settings() | options, copy.copy(self)
        try:
            vars(group).update(vars(self._twin(params, settings.pop("lr", lr), settings)))
        except (TypeError, ValueError) as error:
            raise type(error)(f"In group {i}: {error}") from None
        return group

    @property
    def param_groups(self) -> tuple[MutableMapping[str, Any], ...]:
        """Each group's "params", "lr" and other settings. Assign to a key to change a setting."""
        return tuple(Group(group, self) for group in self._groups or [self])

    def __setattr__(self, name: str, value: Any) -> None:
        if self._groups and name in ("lr", *self._SETTINGS):
            assign_each(self.param_groups, name, value)
        else:
            super().__setattr__(name, value)

    def _show_settings(self) -> None:
        """With several groups, make each setting read as a tuple of theirs, as `lr` does."""
        for name in self._SETTINGS if self._groups else ():
            vars(self)[name] = tuple(getattr(group, name) for group in self._groups)

    def _slots(self) -> dict[str, float]:
        """The state that `_update` keeps for a parameter, with the first value of each part."""
        return {}

    def _update(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        """The new w and state at this parameter's step t = 1, 2, ..., element by element.

        It may overwrite w and the state, but not g.
        """
        raise NotImplementedError(f"{type(self).__name__} has no update. Use optim.SGD or its kin.")

    @property
    def lr(self) -> Any:
        """The learning rate: a number, or a function of the step index, from 0.

        With several groups it is a tuple of their rates. Assign such a tuple, or one rate for all.
        """
        if self._groups:
            return tuple(group.lr for group in self._groups)
        return as_number(self._rate) if self._schedule is None else self._schedule

    @lr.setter
    def lr(self, lr: Rate) -> None:
        if not callable(lr):
            recorded = isinstance(lr, Tensor) and MODE.get().tapes
            self._rate.data = lr if recorded else checked_rate(lr)
        self._schedule = lr if callable(lr) else None

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set every parameter's `.grad` to None, or else those that exist to zeros."""
        clear_grads(self.params, set_to_none)

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        if not self._groups:
            return self._step_at(self._next_rate())
        rates = [group._next_rate() for group in self._groups]  # first, since a schedule may raise
        for group, lr in zip(self._groups, rates, strict=True):
            group._step_at(lr)

    def _step_at(self, lr: Any) -> None:
        t = as_number(self._steps) + 1
        recording = MODE.get().tapes
        grads = [p.grad for p in self.params] if recording else list(map(grad_array, self.params))
        lags = [
            None if g is None else 0 if missed is None else as_number(missed)
            for g, missed in zip(grads, self._missed, strict=True)
        ]
        for part in self._singles(lags) if recording else self._packs(lags):
            part.apply(self._update, lr, t, grads)
        for i, g in enumerate(grads):
            if g is None:
                self._sit_out(i)
        set_number(self._steps, t)

    def _next_rate(self) -> Any:
        schedule = self._schedule
        return as_number(self._rate if schedule is None else _scheduled(self._steps, lr=schedule))

    def _singles(self, lags: list[Any]) -> list[Single]:
        self._conform_state()
        rows = enumerate(zip(self.params, self._state, lags, strict=True))
        return [Single(i, (p, *state), lag) for i, (p, state, lag) in rows if lag is not None]

    def _packs(self, lags: list[Any]) -> list[Pack]:
        if tuple(self._slots()) != self._names or not self._packer.holds(self._state, lags):
            self._conform_state()
            self._packer.pack(self.params, self._state, lags)
        return self._packer.packs

    def _sit_out(self, i: int) -> None:
        if (missed := self._missed[i]) is None:
            self._missed = (*self._missed[:i], Tensor(1.0), *self._missed[i + 1 :])
        else:
            missed.data = missed + 1

    def _conform_state(self) -> None:
        """Follow a change of settings, or a cast of the model."""
        slots, pairs = self._slots(), list(zip(self.params, self._state, strict=True))
        dtypes_fit = all(x.dtype == working_dtype(p) for p, xs in pairs for x in xs)
        if dtypes_fit and tuple(slots) == self._names:
            return
        state = []
        for p, parts in pairs:
            old = dict(zip(self._names, parts, strict=True))
            values = [old[k] if k in old else np.full(p.shape, v) for k, v in slots.items()]
            state.append(tuple(Tensor(value, dtype=working_dtype(p)) for value in values))
        self._names, self._state = tuple(slots), tuple(state)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._SETTINGS}

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the settings, the step count and each parameter's state.

        Its "lr" is None where a schedule gives the rate. With several groups it is None too, and
        "groups" has the "lr", the "settings" and the positions of the "params" of each.
        """
        if self._groups:
            return joined([group._own_state() for group in self._groups])
        return self._own_state()

    def _own_state(self) -> dict[str, Any]:
        self._conform_state()
        steps = int(self._steps)
        return {
            "type": type(self).__name__,
            "lr": self._rate.item() if self._schedule is None else None,
            "settings": self._settings(),
            "steps": steps,
            "updates": [steps - (0 if n is None else int(n)) for n in self._missed],
            "state": self._saved_state(),
        }

    def _saved_state(self) -> list[dict[str, Array]]:
        return [
            {name: x.numpy() for name, x in zip(self._names, parts, strict=True)}
            for parts in self._state
        ]

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a snapshot, keeping any schedule. If it does not fit, nothing changes."""
        if not isinstance(state, Mapping) or "steps" not in state:
            raise TypeError(f"Pass what an optimizer's state_dict() returned, not {state!r:.60}.")
        kind = type(self).__name__
        if state["type"] != kind or len(state["state"]) != len(self.params):
            raise ValueError(
                f"The state is that of {state['type']} on {len(state['state'])} parameter(s), and "
                f"this is {kind} on {len(self.params)}. Build the optimizer that it was saved from."
            )
        groups = self._groups or [self]
        parts = split(state, [len(group.params) for group in groups])
        twins = [group._resumed(part) for group, part in zip(groups, parts, strict=True)]
        for group, twin in zip(groups, twins, strict=True):
            vars(group).update(vars(twin))
        self._show_settings()

    def _resumed(self, state: Mapping[str, Any]) -> Optimizer:
        """A twin with the state of one group."""
        steps = checked("steps", state["steps"])
        if state["lr"] is None and self._schedule is None:
            raise ValueError(
                "The optimizer was saved with a schedule, which is code and so is not stored. "
                "Build this one with the same schedule as its lr."
            )
        lr = state["lr"] if self._schedule is None else self._schedule
        twin = self._twin(self.params, lr, state["settings"])
        twin._steps.data = steps
        missed = [steps - checked("updates", n, steps + 1) for n in state["updates"]]
        counted = zip(missed, self.params, strict=True)
        twin._missed = tuple(Tensor(n) if n else None for n, _ in counted)
        twin._load_state(state["state"])
        return twin

    def _load_state(self, state: Sequence[Mapping[str, Any]]) -> None:
        kind = type(self).__name__
        for parts, values in zip(self._state, state, strict=True):
            if set(values) != set(self._names):
                raise ValueError(f"{kind} keeps {self._names}, but the state has {tuple(values)}.")
            for name, x in zip(self._names, parts, strict=True):
                x.data = conformed(values[name], x, f"the optimizer's {name}")

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._settings().items())
        return f"{type(self).__name__}(lr={self.lr!r}{settings})"
