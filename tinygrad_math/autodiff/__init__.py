"""Tensors, ops, derivatives and programs. Start with tensor.py, op.py and backward.py."""

from typing import TYPE_CHECKING

from . import ops, transforms  # ops first: Tensor's methods and the ops refer to each other
from .anomaly import detect_anomaly as detect_anomaly
from .mode import no_grad as no_grad
from .op import Op as Op
from .ops import *
from .program.program import Program as Program
from .program.tape import record as record
from .tensor import Tensor as Tensor
from .transforms import *

if not TYPE_CHECKING:  # a type checker follows the stars itself
    __all__ = ["Op", "Program", "Tensor", "detect_anomaly", "no_grad", "record"]
    __all__ += [*ops.__all__, *transforms.__all__]
