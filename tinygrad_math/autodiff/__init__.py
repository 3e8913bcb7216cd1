"""Tensors, ops, derivatives and programs. Start with tensor.py, op.py and backward.py.

A first reading can skip the rest.

ops/          the built-in ops, a file for each family. bundles.py gives a node several outputs
interface/    Tensor's other methods, and how numbers, lists and NumPy's functions meet a tensor.
              hints.py is the table of what to tell a PyTorch user
mode.py       whether a graph is built, and the observers, which hear of each op and assignment
sparse.py     gradients that know where they are exactly zero, as behind a branch not taken
usage.py      which elements of an op's inputs are used. It carries those zeros upstream
checks.py     error messages. With trials.py and peeking.py, the checks around a user's op
anomaly.py    the observer that finds where a NaN is made
recipe.py     what stands in for a large array while `jit` records
program/      Program, the tape that records one, and tracing, which records a loop's body
transforms/   grad and its kin, vmap, forward mode, and the one loop op behind scan and cond
internal.py   what other packages may use beyond the public names
"""

from typing import TYPE_CHECKING

from . import ops, transforms  # ops first: Tensor's methods and the ops refer to each other
from .anomaly import detect_anomaly as detect_anomaly
from .interface import keywords as _keywords
from .mode import no_grad as no_grad
from .op import Op as Op
from .ops import *
from .program.program import Program as Program
from .program.tape import record as record
from .tensor import Tensor as Tensor
from .transforms import *

# As users reach them, the functions that PyTorch has too take its keywords, such as `dim=`.
softmax = _keywords.taking_keywords(ops.reductions.softmax, __name__)
log_softmax = _keywords.taking_keywords(ops.reductions.log_softmax, __name__)
any = _keywords.taking_keywords(ops.reductions.any, __name__)
all = _keywords.taking_keywords(ops.reductions.all, __name__)
for _name in _keywords.SHARED:
    globals()[_name] = _keywords.taking_keywords(getattr(ops, _name), __name__)

if not TYPE_CHECKING:  # a type checker follows the stars itself
    __all__ = ["Op", "Program", "Tensor", "detect_anomaly", "no_grad", "record"]
    __all__ += [*ops.__all__, *transforms.__all__]
