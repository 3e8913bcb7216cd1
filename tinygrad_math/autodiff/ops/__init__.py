"""The primitives and the functions made of them, a file for each family.

A name in a family's `__all__` is public, here and as `tm.name`.
"""

from typing import TYPE_CHECKING

from .. import tensor  # first, since it needs the ops only once it is used
from . import bundles, effects, elementwise, indexing, products, reductions, registry, shapes
from .effects import *
from .elementwise import *
from .products import *
from .reductions import *
from .shapes import *

if not TYPE_CHECKING:  # a type checker follows the stars itself
    _FAMILIES = (effects, elementwise, products, reductions, shapes)
    __all__ = [name for family in _FAMILIES for name in family.__all__]
