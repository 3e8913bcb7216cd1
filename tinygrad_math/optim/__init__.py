"""Gradient descent and its variants."""

from .methods import SGD, Adam
from .optimizer import Optimizer

__all__ = ["SGD", "Adam", "Optimizer"]
