"""The primitives and the functions made of them, a file for each family.

A name in a family's `__all__` is public, here and as `tm.name`.
"""

from typing import TYPE_CHECKING

from .. import tensor  # first, since it needs the ops only once it is used
from . import bundles, effects, elementwise, indexing, products, reductions, registry, shapes
from . import matrices as matrices
from . import spectra as spectra
from .effects import *
from .elementwise import *
from .products import *
from .reductions import *
from .shapes import *

FIRST_SPELLINGS = frozenset(registry.SPELLINGS)
"""The functions of NumPy that give a tensor for any tensor. See interface/dispatch.py."""

# isort: split
# ruff: noqa: E402
# The rest of NumPy, which is built on those
from . import (
    arranging,
    convolutions,
    diagonals,
    elementary,
    joining,
    missing,
    polynomials,
    rounding,
    sequences,
    sorting,
    statistics,
    updating,
    windows,
)
from .arranging import *
from .diagonals import *
from .elementary import *
from .joining import *
from .missing import *
from .polynomials import *
from .rounding import *
from .sequences import *
from .sorting import *
from .statistics import *

if not TYPE_CHECKING:  # a type checker follows the stars itself
    _FAMILIES = (effects, elementwise, products, reductions, shapes)
    _FAMILIES += (arranging, elementary, joining, diagonals, missing)
    _FAMILIES += (polynomials, rounding, sequences, sorting, statistics)
    __all__ = [name for family in _FAMILIES for name in family.__all__]
