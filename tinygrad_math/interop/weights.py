"""A network's weights as scikit-learn lists them in `coefs_` and `intercepts_`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from ..autodiff.internal import Array, Tensor, array_of, set_array, to_array


@contextmanager
def in_place(tensors: list[Tensor]) -> Iterator[None]:
    """Run a block, and then put the tensors' new values into the arrays that they had before.

    So an array from `coefs_` stays the network's own through training.
    """
    arrays = list(map(array_of, tensors))
    try:
        yield
    finally:
        for tensor, array in zip(tensors, arrays, strict=True):
            if array_of(tensor) is not array:
                array[...] = array_of(tensor)
                set_array(tensor, array)


class Weights(list[Array]):
    """Transposed views of the tensors. Assigning to an item copies it into its tensor."""

    def __init__(self, name: str, tensors: list[Tensor]) -> None:
        super().__init__(x.data.T for x in tensors)
        self._name, self._tensors = name, tensors

    def __setitem__(self, index: Any, value: Any) -> None:
        arrays: list[Any] = list(self)
        arrays[index] = value
        given, wanted = [np.shape(x) for x in arrays], [x.shape for x in self]
        if given != wanted:
            raise ValueError(
                f"{self._name} has the shapes {wanted}, so it cannot take {given}. For other "
                "sizes, set hidden_layer_sizes and fit again."
            )
        copies = [to_array(x, old.dtype) for x, old in zip(arrays, self, strict=True)]
        for i, tensor in enumerate(self._tensors):
            if arrays[i] is not self[i]:
                tensor.data = copies[i].T
                super().__setitem__(i, tensor.data.T)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # a copy or a pickle has no tie to the network

    def _refuse(self, *args: Any) -> NoReturn:
        raise TypeError(f"{self._name} has one array for each layer. Change a list() of it.")

    append = extend = insert = pop = remove = clear = reverse = __delitem__ = _refuse
