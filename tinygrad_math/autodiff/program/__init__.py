"""A recorded run as plain data, which the compiler, prover, exporter and pictures read.

`program.nodes` lists each node after its inputs. A node has a tensor's `op`, `inputs`, `args`,
`shape`, `dtype` and `name`. One with no `op` is an input, state, or a constant with a `value`.

To write a new reader:
- Keep one table keyed by op, and let `simplified` expand the ops that are not in it.
- Have an answer for an op that remains. The compiler calls its forward, the prover says "unknown",
  and the exporters raise an error that names it.
- Use `record_pure` for a function that must neither assign to state nor read a value. `pruned`
  drops unused nodes, and `first_difference` compares two programs.
- Put it in the package of its job: `interop` for a format, `analysis` for a verdict, and `viz` for
  a picture. A new target for the compiler is a writer in compiler/backends/.

To watch values or gradients as they are computed, write an `Observer`, as anomaly.py does.
"""

from .listing import type_of
from .node import Node, State
from .passes import first_difference, pruned, simplified
from .program import Program
from .tape import Impure, Tape, record, record_pure
