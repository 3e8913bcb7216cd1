"""Copying a state into a module's tensors, whole or not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from ..autodiff.internal import Tensor, TensorLike, array_of, as_tensor, conformed
from .carried import Place


def loader(
    own: Mapping[str, Tensor], places: Mapping[str, Place], state: Mapping[str, TensorLike]
) -> Callable[[], None]:
    """Check that the state fits a module's `own`, and return the function that copies it in."""
    if not isinstance(state, Mapping):
        raise TypeError(f"A state is a dict, such as other.state_dict(), not {state!r:.60}.")
    places = {path: place for path, place in places.items() if path not in own}
    values = _matched(own, {path: x for path, x in state.items() if path not in places})
    carried = {path: as_tensor(state[path]).detach() for path in places if path in state}

    def load() -> None:
        for x, value in values.items():
            x.data = value
        for path, place in places.items():
            place.load(carried.get(path))

    return load


def _matched(own: Mapping[str, Tensor], state: Mapping[str, TensorLike]) -> dict[Tensor, Tensor]:
    """The new value of each tensor, if all of them fit."""
    if own.keys() != state.keys():
        raise ValueError(
            f"The state does not fit this model: it lacks {_some(own.keys() - state.keys())} "
            f"and has the unexpected {_some(state.keys() - own.keys())}. Build the model that "
            "it was saved from."
        )
    values: dict[Tensor, Tensor] = {}
    for path, x in own.items():
        value = conformed(state[path], x, repr(path))
        first = values.setdefault(x, value)
        if first is not value and not np.array_equal(array_of(first), array_of(value), True):
            raise ValueError(
                f"This model shares {path!r} with an earlier name, and the state has different "
                "values for the two. Build the model that it was saved from."
            )
    return values


def _some(names: Iterable[str]) -> str:
    ordered = sorted(names, key=str)
    return str(ordered[:8]) + (f" and {len(ordered) - 8} more" if len(ordered) > 8 else "")
