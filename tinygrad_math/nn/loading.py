"""Copying a state into a module's tensors, whole or not at all."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autodiff.internal import (
    MODE,
    Array,
    Shape,
    Tensor,
    TensorLike,
    array_of,
    as_tensor,
    conformed,
    mark_changed,
    set_array,
    user_frame,
)
from .arguments import flag
from .carried import Place
from .mismatch import described


class Stored:
    """A value that stays in its file until it is needed, and then comes piece by piece."""

    shape: Shape

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    def pieces(self) -> Iterator[Array]:
        """The elements in C order, in vectors whose lengths depend only on the shape."""
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array, start = np.empty(self.shape, self.dtype if dtype is None else dtype), 0
        for piece in self.pieces():
            array.reshape(-1)[start : start + piece.size] = piece
            start += piece.size
        return array


Value: TypeAlias = Tensor | Stored


class Unmatched(NamedTuple):
    """The model's keys that a state gave no value, and the state's keys that went unused."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def loader(
    own: Mapping[str, Tensor],
    places: Mapping[str, Place],
    state: Mapping[str, TensorLike],
    strict: bool = True,
) -> Callable[[], Unmatched]:
    """Check that the state fits a module's `own`, and return the function that copies it in.

    A shared tensor needs a value under only one of its names. Unless `strict`, keys that only one
    side has are left out, with a warning.
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"A state is a dict, such as other.state_dict(), not {state!r:.60}.")
    places = {path: place for path, place in places.items() if path not in own}
    given = {path: _value(state[path]) for path in own if path in state}
    filled = {own[path] for path in given}
    left = Unmatched(
        [path for path, x in own.items() if x not in filled],
        [path for path in state if path not in own and path not in places],
    )
    shapes = {path: (x.shape, own[path].shape) for path, x in given.items()}
    words = described(*left, shapes, own)
    all_or_nothing = flag("strict", strict) or not given
    if any(a != b for a, b in shapes.values()) or (words and all_or_nothing):
        raise ValueError(f"The state does not fit this model:{words}")
    values = _values(own, given)
    carried = {path: as_tensor(state[path]).detach() for path in places if path in state}
    if words:
        warnings.warn(f"strict=False leaves out these keys:{words}", stacklevel=user_frame()[1])

    def load() -> Unmatched:
        for x, value in values.items():
            _assign(x, value)
        for path, place in places.items():
            place.load(carried.get(path))
        return left

    return load


def _value(x: Any) -> Value:
    if type(x).__module__.startswith("torch"):  # NumPy takes neither bfloat16 nor a parameter
        x = (x.float() if str(x.dtype) == "torch.bfloat16" else x).detach().numpy()
    return x if isinstance(x, Stored) else as_tensor(x)


def _values(own: Mapping[str, Tensor], given: dict[str, Value]) -> dict[Tensor, Value]:
    """The new value of each tensor, if it can hold that. It empties `given`."""
    values: dict[Tensor, Value] = {}
    for path in list(given):
        x, value = own[path], given.pop(path)
        if isinstance(value, Tensor):
            value = conformed(value, x, repr(path))
        elif value.dtype.kind == "f" and x.dtype.kind != "f":
            raise ValueError(
                f"{path!r} is {x.dtype} in this model, which would cut the fractions off the "
                f"file's {value.dtype}. Make the tensor with dtype=float."
            )
        first = values.setdefault(x, value)
        if first is not value and not _equal(first, value, x.dtype):
            raise ValueError(
                f"This model shares {path!r} with an earlier name, and the state has different "
                "values for the two. Build the model that it was saved from."
            )
    return values


def _equal(a: Value, b: Value, dtype: np.dtype[Any]) -> bool:
    pieces = (x.pieces() if isinstance(x, Stored) else [array_of(x)] for x in (a, b))
    pairs = zip(*pieces, strict=True)
    return all(np.array_equal(p.astype(dtype), q.astype(dtype), True) for p, q in pairs)


def _assign(x: Tensor, value: Value) -> None:
    if isinstance(value, Tensor) or MODE.get().observers or MODE.get().inference:
        x.data = value
    else:  # the same, but the old array goes before the new one comes
        make_hollow(x, x.dtype)
        array = np.asarray(value, x.dtype)
        set_array(x, array if array.ndim else array[()])


def make_hollow(x: Tensor, dtype: np.dtype[Any]) -> None:
    """Make a tensor that is about to be filled take no memory."""
    mark_changed([x])
    set_array(x, np.broadcast_to(np.zeros((), dtype), x.shape))
