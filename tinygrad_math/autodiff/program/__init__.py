"""A recorded run as plain data, which the compiler, prover, exporter and pictures read."""

from .listing import type_of
from .node import Node, State
from .passes import first_difference, pruned, simplified
from .program import Program
from .tape import Impure, Tape, record, record_pure
