"""`functional_call`: a model as a function of its parameters.

The model is never touched. Each call runs a twin of it, which holds the given tensors.
"""

from __future__ import annotations

import copy
import difflib
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any

from ..autodiff import Op, Tensor
from ..autodiff.internal import MODE, Observer, TensorLike, as_tensor, leaves_of, observing
from .carried import carried_by
from .module import Module, state_of


def functional_call(
    model: Module,
    params: Mapping[str, TensorLike],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """`model(*args, **kwargs)`, with each tensor of `params` in the place that its name gives.

    The names are any of those of `state_dict`. One name stands for all places of a tied weight.
    `args` is a tuple, or the only argument. The model does not change, so a running statistic
    learns only if it is given.

    `forward` runs on a copy of the modules and their containers, so other threads may go on using
    the model, and what it stores there is dropped. A given statistic is updated in the given
    tensor, where PyTorch also updates the model's own. `forward` must reach a replaced tensor from
    `self`: an op on one that it reaches through a closure or a global raises.
    """
    if not isinstance(model, Module) or not isinstance(params, Mapping):
        raise TypeError(
            "functional_call takes an nn.Module and then a dict of tensors by name, such as "
            f"dict(model.named_parameters()), not {type(model).__name__} and "
            f"{type(params).__name__}."
        )
    args, kwargs = args if isinstance(args, tuple) else (args,), dict(kwargs or {})
    state = state_of(model, transient=True) | carried_by(model, transient=True)
    trained = set(model.parameters())
    given = _by_tensor(state, params)
    statistics = [x for x in state.values() if not (x in given or x in trained or x.requires_grad)]
    copies = {x: x.detach() for x in statistics}
    stand_ins = model._stand_ins | {new for old, new in given.items() if old in trained}
    twin = _twin(model, {id(old): new for old, new in (copies | given).items()}, stand_ins)
    passed = {x for x in (*given.values(), *leaves_of((args, kwargs))) if isinstance(x, Tensor)}
    names = {x: name for name, x in state.items() if x not in passed}
    with observing(_Watch(names, given)):
        return twin(*args, **kwargs)


def _by_tensor(
    state: Mapping[str, Tensor], params: Mapping[str, TensorLike]
) -> dict[Tensor, Tensor]:
    """What takes the place of each of the model's tensors, if all names and shapes fit."""
    given: dict[Tensor, Tensor] = {}
    first_names: dict[Tensor, str] = {}
    for name, value in params.items():
        if name not in state:
            nearest = difflib.get_close_matches(str(name), list(state), cutoff=0)
            raise ValueError(
                f"functional_call: the model has no tensor named {name!r}. Use the names of "
                f"model.state_dict(), of which the nearest are {nearest}."
            )
        old, new = state[name], as_tensor(value)
        if new.shape != old.shape:
            raise ValueError(
                f"functional_call: {name!r} has the shape {old.shape} in the model, and "
                f"{new.shape} in params. Reshape it, or use tm.vmap for a stack of them."
            )
        if params[first := first_names.setdefault(old, name)] is not value:
            raise ValueError(
                f"functional_call: {first!r} and {name!r} are one tied tensor, and params has two "
                "for them. Give only one of the names, as model.named_parameters() does."
            )
        is_whole = old.dtype.kind == "f" and new.dtype.kind != "f"
        given[old] = new.astype(old.dtype) if is_whole else new
    return given


def _twin(value: Any, twins: dict[int, Any], stand_ins: frozenset[Tensor]) -> Any:
    """A copy of modules, their bound methods and their containers. All else is shared.

    `twins` has what stands for each object so far, by id, so that what is tied stays tied.
    """
    if id(value) in twins:
        return twins[id(value)]
    if isinstance(value, MethodType) and isinstance(value.__self__, Module):
        return MethodType(value.__func__, _twin(value.__self__, twins, stand_ins))
    if isinstance(value, tuple):
        items = [_twin(x, twins, stand_ins) for x in value]
        unchanged = all(new is old for new, old in zip(items, value, strict=True))
        return value if unchanged else tuple.__new__(type(value), items)
    if isinstance(value, Module):
        twin = twins[id(value)] = object.__new__(type(value))
        attributes = {key: _twin(x, twins, stand_ins) for key, x in vars(value).copy().items()}
        vars(twin).update(attributes, _stand_ins=stand_ins)
        if id(value) in (flags := MODE.get().training or {}):  # as under `predict`
            vars(twin)["training"] = flags[id(value)]
        return twin
    if isinstance(value, dict | list):
        # Under `jit`, copy.copy makes every attribute of the model count as read.
        holder: Any = value.copy() if type(value) in (dict, list) else copy.copy(value)
        twins[id(value)] = holder
        for key, x in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            holder[key] = _twin(x, twins, stand_ins)
        return holder
    return value


class _Watch(Observer):
    """Refuses a `forward` that gets past the twin, to use a replaced tensor or change the model."""

    def __init__(self, names: Mapping[Tensor, str], replaced: Mapping[Tensor, Tensor]) -> None:
        self.names, self.replaced = names, replaced

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        for x in inputs:
            self.created(out, x)

    def created(self, tensor: Tensor, source: Tensor | None) -> None:
        if source is not None and source in self.replaced and source in self.names:
            raise RuntimeError(
                f"functional_call: forward reaches the model's own {self.names[source]!r} through "
                "a closure, a global or an object that is no module, where it cannot be replaced. "
                "Reach it from self: write a method or a module in place of a lambda."
            )

    def escaped(self, how: str, tensor: Tensor | None = None) -> None:
        if tensor is not None:
            self.created(tensor, tensor)

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        if tensor in self.names:
            raise RuntimeError(
                f"functional_call: forward assigns to {self.names[tensor]!r}, which would change "
                "the model. Give that tensor in params."
            )
