"""Linear algebra, spelled as in NumPy and SciPy. A matrix is the last two axes of a tensor."""

from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError as LinAlgError

from ..autodiff import ops as _ops
from ..autodiff.interface import keywords as _keywords
from . import factors, functions, systems
from .factors import *
from .functions import *
from .systems import *

norm = _keywords.taking_keywords(_ops.norm, __name__, differs=False)
globals().update(vector_norm=_keywords.taking_keywords(functions.vector_norm, __name__))

if not TYPE_CHECKING:  # a type checker follows the stars itself
    __all__ = sorted([*factors.__all__, *functions.__all__, *systems.__all__, "norm"])
