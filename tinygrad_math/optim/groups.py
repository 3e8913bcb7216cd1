"""Parameter groups: reading those that an optimizer is given, saving them, and showing them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

from ..autodiff import Tensor
from ..autodiff.internal import Stateful

if TYPE_CHECKING:
    from .optimizer import Optimizer

Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


def _listed(params: Any) -> list[Any]:
    bare_group = isinstance(params, Mapping) and "params" in params
    if bare_group or isinstance(params, Tensor | Stateful) or not isinstance(params, Iterable):
        raise TypeError(
            "Pass a list of tensors, such as model.parameters() or [w]. An optimizer also takes a "
            'list of groups, such as [{"params": [w], "lr": 0.1}].'
        )
    return list(params)


def distinct_leaves(params: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Each of the parameters once."""
    given = _listed(params)
    for p in given:
        if not isinstance(p, Tensor) or p.op is not None or p.dtype.kind != "f":
            raise TypeError(
                f"Only float leaves, such as model.parameters(), can be trained, not {p!r:.80}."
            )
    return tuple(dict.fromkeys(given))


def parsed(params: Params, settings: Sequence[str]) -> list[tuple[tuple[Tensor, ...], Any]]:
    """Each group's parameters, and its other keys. Plain parameters are one group."""
    given = _listed(params)
    if not any(isinstance(x, Mapping) for x in given):
        return [(distinct_leaves(given), {})]
    groups, homes = [], dict[Tensor, int]()
    for i, group in enumerate(given):
        if not isinstance(group, Mapping) or "params" not in group:
            raise TypeError(f'Every group is a dict with "params", and group {i} is {group!r:.60}.')
        options = dict(group)
        own = options.pop("params")
        for key in options:
            _check_option(key, settings)
        own = distinct_leaves([own] if isinstance(own, Tensor) else own)
        for p in own:
            if homes.setdefault(p, i) != i:
                raise ValueError(
                    f"A parameter of shape {p.shape} is in groups {homes[p]} and {i}. Keep it in "
                    "one, even if two layers share it."
                )
        groups.append((own, options))
    return groups


def _check_option(key: str, settings: Sequence[str]) -> None:
    if key != "lr" and key not in settings:
        raise ValueError(
            f"A group cannot set {key!r}. This optimizer's options are {['lr', *settings]}."
        )


def joined(states: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """One state_dict from those of the groups."""
    state = {"type": states[0]["type"], "lr": None, "groups": [], "steps": states[0]["steps"]}
    state |= {"updates": [], "state": []}
    for own in states:
        positions = [len(state["state"]) + i for i in range(len(own["state"]))]
        state["groups"].append({"lr": own["lr"], "settings": own["settings"], "params": positions})
        state["updates"] += own["updates"]
        state["state"] += own["state"]
    return state


def split(state: Mapping[str, Any], sizes: Sequence[int]) -> list[Mapping[str, Any]]:
    """The state_dict of each group, if it has groups of these sizes."""
    if "groups" not in state and len(sizes) == 1:
        return [state]
    saved = state.get("groups") or [{"params": range(len(state["state"]))}]
    ours = [list(range(end - n, end)) for n, end in zip(sizes, accumulate(sizes), strict=True)]
    if [sorted(group["params"]) for group in saved] != ours:
        raise ValueError(
            "The state groups its parameters in another way. It has groups of "
            f"{[len(group['params']) for group in saved]}, and this optimizer of {list(sizes)}. "
            "Give it the same parameters in each group."
        )
    rates = state["lr"] or [None] * len(saved)  # `fit` gives these, for schedules that have gone
    return [
        {"lr": rate if group["lr"] is None else group["lr"], "settings": group["settings"]}
        | {"steps": state["steps"]}
        | {key: [state[key][i] for i in positions] for key in ("updates", "state")}
        for group, rate, positions in zip(saved, rates, ours, strict=True)
    ]


class Group(MutableMapping[str, Any]):
    """The parameters and settings of an optimizer of one group, to read and assign by key."""

    def __init__(self, optimizer: Optimizer, whole: Optimizer) -> None:
        self._of, self._whole = optimizer, whole

    def __iter__(self) -> Iterator[str]:
        return iter(("params", "lr", *self._of._SETTINGS))

    def __len__(self) -> int:
        return 2 + len(self._of._SETTINGS)

    def __getitem__(self, key: str) -> Any:
        if key not in self._of._SETTINGS:
            return {"params": self._of.params, "lr": self._of.lr}[key]
        return self._of._settings()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        _check_option(key, self._of._SETTINGS)
        if key == "lr":
            self._of.lr = value
        else:
            settings = self._of._settings() | {key: value}
            setattr(self._of, key, getattr(self._of._twin((), 0, settings), key))
            self._whole._show_settings()

    def __delitem__(self, key: str) -> None:
        raise TypeError(f"A group keeps all its keys. Give {key!r} another value.")

    def __repr__(self) -> str:
        return repr(dict(self))


def assign_each(groups: Sequence[MutableMapping[str, Any]], key: str, value: Any) -> None:
    """Give the groups one value for all, or a value each."""
    each = isinstance(value, tuple | list)
    if each and isinstance(groups[0][key], tuple):  # as for betas, one value is itself a pair
        each = all(isinstance(x, tuple | list) for x in value)
    values = value if each else [value] * len(groups)
    if len(values) != len(groups):
        raise ValueError(f"{key} takes one value, or one for each of the {len(groups)} groups.")
    for group, own in zip(groups, values, strict=True):
        group[key] = own
