"""`t.size` is NumPy's number of elements, and `t.size(0)` is PyTorch's length of an axis."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .arrays import Shape


class Size(int):
    """An int that gives its shape when it is called. Any sum or copy of it is a plain int."""

    shape_: Shape

    def __call__(self, dim: int | None = None) -> Any:
        shape = self.shape_
        return shape if dim is None else shape[normalize_axis_index(dim, len(shape))]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """NumPy would take a subclass for an int64, which makes a float32 array float64."""
        plain = [int(x) if type(x) is Size else x for x in inputs]
        return getattr(ufunc, method)(*plain, **kwargs)


@functools.lru_cache(maxsize=1024)
def size_of(shape: Shape) -> Size:
    size = Size(math.prod(shape))
    size.shape_ = shape
    return size
