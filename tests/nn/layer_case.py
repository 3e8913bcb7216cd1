"""One row of the table of layers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Case:
    """`make(nn)` builds the same module from PyTorch's `nn` and from ours.

    Each input is a shape, for normal draws, or an array that is used as it is. Keywords are passed
    as they are, but for arrays, which become tensors. `onnx` lists operators that the file must
    have. `batch_first` says that every input has the batch along its first axis.
    """

    name: str
    make: Callable
    inputs: list
    keywords: dict = field(default_factory=dict)
    onnx: tuple = ()
    batch_first: bool = True
    training: bool = False

    def arrays(self, seed=0):
        rng = np.random.default_rng(seed)
        return [rng.normal(size=x) if isinstance(x, tuple) else x for x in self.inputs]


def function(call):
    """A `make` for `call(F, *inputs)`, where F is `nn.functional`."""

    def make(nn):
        class Function(nn.Module):
            def forward(self, *inputs, **keywords):
                return call(nn.functional, *inputs, **keywords)

        return Function()

    return make
