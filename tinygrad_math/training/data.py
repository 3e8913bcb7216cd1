"""The samples that `fit` is given: checking them, and cutting them into batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.internal import Array, Tensor, to_array
from ..nn.arguments import check_finite
from ..nn.frames import Columns, check_columns, check_rows, columns_of
from ..nn.inputs import Inputs, inputs_of
from ..nn.module import Module, check_frame


class Samples(NamedTuple):
    """Finite inputs and targets, and any weights, with a row for each sample."""

    x: Inputs
    y: Array
    weight: Array | None = None

    def take(self, rows: Any) -> Samples:
        """A copy of the samples at these positions, or a view of those in a slice."""

        def part(array: Array) -> Array:
            return array[rows] if type(rows) is slice else array.take(rows, 0)

        weight = None if self.weight is None else part(self.weight)
        return Samples(self.x.map(part), part(self.y), weight)

    def stacked(self) -> Samples:
        """A view with a first axis of length 1."""
        weight = None if self.weight is None else self.weight[None]
        return Samples(self.x.map(lambda array: array[None]), self.y[None], weight)

    def that_count(self) -> Samples:
        """Those whose weight is not 0."""
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))

    def arrays(self) -> dict[str, Array]:
        weight = {} if self.weight is None else {"sample_weight": self.weight}
        return self.x.arrays() | {"y": self.y} | weight


class Reader:
    """Checks a model's samples as users hold them, and reads all as it read the first."""

    def __init__(self, model: Module) -> None:
        self.model = model
        self.several: bool | None = None
        self.columns: dict[str, Columns] = {}
        """Those of each data frame, by its name among the inputs, or "y"."""

    def samples(self, x: Any, y: Any, weight: Any = None, *, prefix: str = "") -> Samples:
        targets = _rows(y, f"{prefix}y")
        inputs = inputs_of(self.model, x, len(targets), self.several)
        given = inputs.arrays()
        if not given:
            raise ValueError(f"fit: {prefix}x is {x!r:.60}, but needs a row for each sample.")
        for array in given.values():
            check_frame(self.model, array)
        found = Samples(
            inputs.named_map(lambda name, array: _rows(array, prefix + name)),
            targets,
            None if weight is None else _weights(weight, f"{prefix}sample_weight"),
        )
        for name, array in found.arrays().items():
            if len(array) != len(targets):
                raise ValueError(
                    f"fit: {prefix}{name} has {len(array)} rows and {prefix}y has {len(targets)}. "
                    f"Give each sample one row of both.{_hint(x, y)}"
                )
        given |= {"y": y, "sample_weight": weight}
        for (name, array), (other, second) in itertools.combinations(given.items(), 2):
            check_rows(f"fit: {prefix}{name} and {other}", array, second)
        for name, array in given.items():
            self.columns[name] = self.columns.get(name) or columns_of(array)
            check_columns(f"fit: {prefix}{name}", self.columns[name], array)
        self.several = inputs.several
        return found

    def whole_set(self, x: Any, y: Any, weight: Any = None, *, prefix: str = "") -> Samples:
        """The samples, without those of weight 0."""
        found = self.samples(x, y, weight, prefix=prefix).that_count()
        if not len(found.y):
            raise ValueError(f"fit: {prefix}sample_weight is 0 throughout, so no sample counts.")
        return found

    def input_columns(self) -> Columns:
        """Those of all the inputs, one frame after another."""
        return tuple(c for name, columns in self.columns.items() if name[0] == "x" for c in columns)


def _hint(x: Any, y: Any) -> str:
    """For the layouts of Keras."""
    if isinstance(x, list) and any(hasattr(item, "shape") for item in x[:1]):
        return " Several inputs go in a tuple, (a, b): a list is the rows of one array."
    return " y is one array: stack several targets as columns." if isinstance(y, tuple) else ""


def _rows(data: Any, name: str) -> Array:
    if isinstance(data, Tensor):
        data = data.numpy()
    elif hasattr(data, "detach"):  # PyTorch's tensor, of which NumPy's own conversion warns
        data = data.detach().numpy()
    ready = type(data) is np.ndarray and data.flags.c_contiguous and data.dtype.isnative
    try:
        array: Array = data if ready and data.dtype.kind in "biuf" else to_array(data)
    except (TypeError, ValueError) as error:
        raise type(error)(f"fit cannot use {name}. {error}") from None
    if not array.ndim or not array.size:
        raise ValueError(f"fit: {name} has shape {array.shape}, but needs a row for each sample.")
    check_finite(f"fit: {name}", array)
    return array


def _weights(data: Any, name: str) -> Array:
    weight = _rows(data, name).astype(np.float64)
    if weight.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"fit: {name} has shape {weight.shape}, but is one number for each sample. To weight "
            "positions or outputs, put those weights in y and apply them in a loss of your own."
        )
    if weight.min() < 0 or weight.max() > 1e150:
        row = np.argmax((weight < 0) | (weight > 1e150))
        raise ValueError(
            f"fit: {name} is {weight.flat[row]:g} in row {row}, but must be from 0 to 1e150."
        )
    return weight.reshape(-1)


def check_alike(train: Samples, held: Samples) -> None:
    """Refuse validation inputs with other columns. Sequences and images may differ in size."""
    theirs = held.x.arrays()
    for name, x in train.x.arrays().items():
        other = theirs.get(name, x)
        is_table = x.ndim == 2 and x.dtype.kind == "f" and not train.x.several
        if other.ndim != x.ndim or (is_table and other.shape[1] != x.shape[1]):
            raise ValueError(
                f"fit: {name} has shape {x.shape} and the validation {name} {other.shape}. Give "
                "both the same columns."
            )


def batches(n: int, batch_size: int, least: int = 1) -> list[range]:
    """Consecutive positions. A last batch of fewer than `least` joins the one before it."""
    starts = list(range(0, n, batch_size))
    if len(starts) > 1 and n - starts[-1] < least:
        starts.pop()
    return [range(start, stop) for start, stop in itertools.pairwise([*starts, n])]


def stacks(parts: list[range], rows_at_once: int) -> Iterator[tuple[int, int, list[Array]]]:
    """Each size of batch, how many have it, and their positions in arrays with a row for each."""
    for size, group in itertools.groupby(parts, len):
        alike, count = list(group), max(1, rows_at_once // size)
        positions = np.arange(alike[0].start, alike[-1].stop).reshape(-1, size)
        yield size, len(alike), [positions[i : i + count] for i in range(0, len(alike), count)]
