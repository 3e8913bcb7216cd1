"""All the state that training changes, so that `fit` can put it back or share it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..autodiff.internal import Tensor, array_of, clear_grads
from ..nn import Module
from ..nn.carried import is_plain
from ..nn.module import state_of
from ..optim import LBFGS, Optimizer
from .parallel import Team


class _Snapshot(NamedTuple):
    values: list[Any]
    optimizer: dict[str, Any]
    attributes: list[tuple[Module, dict[str, Any]]]


class Run:
    """A model with its optimizer, and the processes that train it."""

    def __init__(self, model: Module, optimizer: Optimizer, team: Team) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"fit trains an nn.Module, not {model!r:.60}.")
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"fit: optimizer is one such as optim.Adam(model.parameters()), not {optimizer!r}."
            )
        if isinstance(optimizer, LBFGS):
            raise TypeError(
                "fit steps once on each batch, and LBFGS searches along one loss over all the "
                "data. Call optimizer.step(closure), where closure() computes that loss, calls its "
                "backward() and returns it. Or give fit optim.Adam."
            )
        own = model.parameters()
        if not any(p.requires_grad for p in set(own).intersection(optimizer.params)):
            raise ValueError(
                "fit: the optimizer holds none of this model's trainable parameters, so nothing "
                "would be learned. Make a new one from model.parameters()."
            )
        self.model, self.optimizer, self.team = model, optimizer, team
        self.params = tuple(dict.fromkeys([*own, *optimizer.params]))
        self.tensors = list(dict.fromkeys([*state_of(model).values(), *self.params]))
        self.widest = max(p.size for p in self.params)  # multiply-adds for a sample, in a product
        self.modules = [module for _, module in model.named_modules()]

    def clear_gradients(self) -> None:
        clear_grads(self.params)

    def is_finite(self) -> bool:
        return all(np.isfinite(array_of(p)).all() for p in self.optimizer.params)

    def snapshot(self) -> _Snapshot:
        attributes = [(module, dict(vars(module))) for module in self.modules]
        return _Snapshot([x.numpy() for x in self.tensors], self.optimizer.state_dict(), attributes)

    def restore(self, snapshot: _Snapshot) -> None:
        for x, value in zip(self.tensors, snapshot.values, strict=True):
            x.data = value
        for module, attributes in snapshot.attributes:
            for name, old in attributes.items():  # as after `self.mean = 0.9 * self.mean + ...`
                new = vars(module).get(name)
                if type(new) is Tensor and (type(old) is Tensor or is_plain(old)):
                    vars(module)[name] = old
        state = snapshot.optimizer
        if state["lr"] is None:  # a callback may since have replaced the schedule with a number
            state = state | {"lr": self.optimizer.lr}
        self.optimizer.load_state_dict(state)
        self.clear_gradients()

    def synchronise(self) -> None:
        """Take over rank 0's state."""
        if self.team.size > 1:
            self.restore(self.team.from_first(self.snapshot()._replace(attributes=[])))
