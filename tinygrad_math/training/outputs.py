"""A model's outputs for a whole set of samples, made part by part so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..autodiff import Op, Tensor, concatenate
from ..autodiff.internal import (
    Array,
    Observer,
    flatten,
    infer,
    leaves_of,
    mapped,
    observing,
    unflatten,
)
from ..nn import Module
from ..nn.structure import undisturbed
from .data import Samples

BYTES = 2**24
"""About the most that one activation, or the outputs that are held at once, should take."""


class Outputs(NamedTuple):
    """What a loss or a metric is given."""

    prediction: Any
    y: Tensor
    weight: Tensor | None


def outputs_of(model: Module, data: Samples) -> Outputs:
    return paired_with(data.x.feed(model), data)


def paired_with(prediction: Any, data: Samples) -> Outputs:
    return Outputs(prediction, Tensor(data.y), None if data.weight is None else Tensor(data.weight))


def detached(outputs: Outputs) -> Outputs:
    return mapped(lambda x: x.detach() if isinstance(x, Tensor) else x, outputs)  # type: ignore[no-any-return]


class Footprint(NamedTuple):
    """The bytes that one sample takes."""

    activation: float
    output: float
    has_rows: bool
    """Whether every output has an axis of samples."""


def footprint(model: Module, data: Samples) -> Footprint:
    """It is measured on a run that leaves no trace."""
    with undisturbed(model), observing(largest := _Largest()):
        outputs, n = infer(outputs_of, model, data), len(data.y)
    has_rows = all(n in x.shape for x in leaves_of(outputs) if isinstance(x, Tensor))
    return Footprint(largest.bytes / n, _bytes(outputs) / n, has_rows)


class _Largest(Observer):
    bytes = 1

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        self.bytes = max(self.bytes, _bytes([out, *inputs[:1]]))


def _bytes(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in leaves_of(tree) if isinstance(x, Tensor))


def grouped(parts: Iterable[Outputs]) -> Iterator[Outputs]:
    """The parts, joined for as long as they fit together and stay within `BYTES`."""
    group: list[Outputs] = []
    size = 0
    for part in parts:
        if group and (size + _bytes(part) > BYTES or not fit_together(group[0], part)):
            yield joined(group)
            group, size = [], 0
        group.append(part)
        size += _bytes(part)
    yield joined(group)


def _axis(arrays: Sequence[Any], rows: Sequence[int]) -> int | None:
    """The first axis that holds the samples in all the arrays, and alone differs among them."""
    for axis in range(arrays[0].ndim):
        others = {x.shape[:axis] + x.shape[axis + 1 :] for x in arrays}
        if len(others) == 1 and [x.shape[axis : axis + 1] for x in arrays] == [(n,) for n in rows]:
            return axis
    return None


def fit_together(a: Outputs, b: Outputs) -> bool:
    """Whether they differ only in the number of samples, and not, say, in a sequence's length."""
    (these, structure), (those, other) = flatten(a), flatten(b)
    return structure == other and all(
        not isinstance(x, Tensor)
        or x.shape == y.shape
        or _axis((x, y), (len(a.y), len(b.y))) is not None
        for x, y in zip(these, those, strict=True)
    )


def joined(parts: Sequence[Outputs]) -> Outputs:
    """Parts that fit together as one. An LSTM's state has its samples along its second axis."""
    rows = [len(part.y) for part in parts]

    def join(values: tuple[Any, ...]) -> Any:
        if len(values) == 1 or not all(isinstance(x, Tensor) for x in values):
            return values[0] if all(x is values[0] for x in values) else OutputOfEachBatch()
        if (axis := _axis(values, rows)) is not None:
            return concatenate(list(values), axis=axis)
        is_constant = all(np.array_equal(x.numpy(), values[0].numpy()) for x in values)
        return values[0] if is_constant else OutputOfEachBatch()

    columns = zip(*map(leaves_of, parts), strict=True)
    return unflatten(flatten(parts[0])[1], map(join, columns))  # type: ignore[no-any-return]


class OutputOfEachBatch:
    """Stands for an output that has no row for each sample, and so no value for a whole set."""

    def _refuse(self, *_: Any, **__: Any) -> Array:
        raise TypeError(
            "fit: a metric uses an output of the model that has no row for each sample, so that "
            "its values on several batches cannot be joined. Return it for each sample."
        )

    __array__ = __float__ = __getitem__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._refuse()
