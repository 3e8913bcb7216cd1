"""Linear algebra, spelled as in NumPy and SciPy. A matrix is the last two axes of a tensor."""

from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError as LinAlgError

from ..autodiff import norm as norm
from . import factors, functions, systems
from .factors import *
from .functions import *
from .systems import *

if not TYPE_CHECKING:  # a type checker follows the stars itself
    __all__ = sorted([*factors.__all__, *functions.__all__, *systems.__all__, "norm"])
