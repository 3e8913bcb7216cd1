"""Training a model on data, on one process or many, and keeping the result."""

from .checkpoints import load, save
from .history import History
from .loop import fit

__all__ = ["History", "fit", "load", "save"]
