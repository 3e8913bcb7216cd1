"""Batches that the user makes: a list, a loader, a generator, or a function that returns one.

Each batch is checked as it arrives, and a list before training starts. An epoch with no batch is
refused, and so is an iterator that would have to be read twice, for a second epoch or for metrics.
The mean weight of the data is that of the last pass. During the first, unless the source is a list,
it is that of the samples so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ..nn.inputs import binds, shape_of, signature_of
from .data import Reader, Samples

Batches: TypeAlias = Iterable[Any] | Callable[[], Iterable[Any]]

_FRESH = "Pass a function that returns a new one, such as lambda: batches(), or a list."


class Stream:
    """Each pass over it reads the source afresh, and checks one batch at a time."""

    def __init__(self, source: Any, reader: Reader, name: str) -> None:
        self.source, self.reader, self.name = source, reader, name
        self.is_weighted: bool | None = None
        self.mean_weight = 1.0
        """That of the latest whole pass, and before there is one, of the samples so far."""
        self.passes = 0

    def check(self, passes: int, why: str) -> None:
        """Refuse now what can be known to fail later."""
        if isinstance(self.source, Iterator) and passes > 1:
            raise ValueError(
                f"fit: the {self.name} batches come from a generator or iterator, which can be "
                f"read only once, but they are read again {why}. {_FRESH}"
            )
        if isinstance(self.source, list | tuple):
            for _ in self:
                pass

    def __iter__(self) -> Iterator[Samples]:
        """The batches, but for those whose weights are all 0."""
        source = self.source if _is_iterable(self.source) else self.source()
        if not _is_iterable(source):
            raise TypeError(
                f"fit: the function for the {self.name} batches must return an iterable of them, "
                f"such as a generator, not {source!r:.60}."
            )
        rows, mass, seen = 0, 0.0, 0
        for seen, given in enumerate(source, 1):
            batch = self._read(given, f"{self.name} batch {seen}")
            weight = len(batch.y) if batch.weight is None else batch.weight.sum()
            if weight:
                rows, mass = rows + len(batch.y), mass + weight
                self.mean_weight = self.mean_weight if self.passes else mass / rows
                yield batch
        if not rows:
            raise ValueError(
                f"fit: every weight in the {self.name} batches is 0, so no sample counts."
                if seen
                else f"fit: reading {self.passes + 1} of the {self.name} batches gave none. An "
                f"iterator that is used up stays empty. {_FRESH}"
            )
        self.passes, self.mean_weight = self.passes + 1, mass / rows

    def _read(self, given: Any, name: str) -> Samples:
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            length = f" of length {len(given)}" if isinstance(given, tuple | list) else ""
            raise TypeError(
                f"fit: a batch is (x, y) or (x, y, weight), but {name} is a {type(given).__name__}"
                f"{length}. Several inputs go in a tuple or dict, as in ((a, b), y). Arrays that "
                "are not in batches go in as fit(model, x, y)."
            )
        x, *others = given
        if isinstance(x, list) and any(map(_is_array, x)):
            x = tuple(x)  # a DataLoader turns a tuple of inputs into a list
        _check_triple(given, self.reader, name)
        if shape_of(others[0]) == ():
            raise ValueError(
                f"fit: {name} has one number as y, and so is a single sample. Group the samples "
                "into batches, as a DataLoader does with a Dataset."
            )
        batch = self.reader.samples(x, *others, prefix=f"{name}'s ")
        if self.is_weighted not in (None, batch.weight is not None):
            raise ValueError(
                f"fit: {name} has {'no ' * bool(self.is_weighted)}weights, unlike those before "
                "it. Give weights to every batch, or to none."
            )
        self.is_weighted = batch.weight is not None
        return batch


def _check_triple(given: Sequence[Any], reader: Reader, name: str) -> None:
    if len(given) == 3 and _is_array(given[0]) and not binds(signature_of(reader.model), given[0]):
        raise TypeError(
            f"fit: {name} is read as (x, y, weight), but the model needs more than one input. "
            "Put its inputs in a tuple or dict, as in ((a, b), y)."
        )


def _is_iterable(source: Any) -> bool:
    return isinstance(source, Iterable) or hasattr(source, "__getitem__")


def is_source(given: Any) -> bool:
    """Whether it can be where batches come from."""
    is_data = hasattr(given, "__array__") or isinstance(given, Mapping | str)
    return not is_data and (_is_iterable(given) or callable(given))


def held_out(validation: Any, reader: Reader, train: Samples | Stream) -> Samples | Stream:
    """The validation set, from (x, y), (x, y, weight) or batches."""
    if not isinstance(validation, tuple | list):
        if is_source(validation):
            return Stream(validation, reader, "validation")
    elif _holds_batches(validation, train):
        return Stream(validation, reader, "validation")
    elif len(validation) in (2, 3):
        _check_triple(validation, reader, "validation")
        return reader.whole_set(*validation, prefix="the validation ")
    raise TypeError(
        "fit: validation is a pair (x_val, y_val) of samples that you keep out of x and y, a "
        f"triple with their weights, or an iterable of such batches, not {validation!r:.60}."
    )


def _holds_batches(given: tuple[Any, ...] | list[Any], train: Samples | Stream) -> bool:
    if not given or not all(isinstance(x, tuple | list) and len(x) in (2, 3) for x in given):
        return False
    if len(given) not in (2, 3) or shape_of(given[1]) is None:  # which then is no y
        return True
    if isinstance(train, Samples) and not train.x.several:  # a batch's x, or else a row of x?
        return len(shape_of(given[0][0]) or ()) == int(train.x.args[0].ndim)
    is_batch = [bool(shape_of(x[1])) and (type(x) is tuple or _is_array(x[1])) for x in given]
    return isinstance(given, list) and all(is_batch)


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape")
