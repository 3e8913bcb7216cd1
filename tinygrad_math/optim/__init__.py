"""Gradient descent and its variants."""

from . import schedules
from .clipping import clip_grad_norm
from .descent import Descent, gradient_descent
from .lbfgs import LBFGS
from .methods import SGD, Adagrad, Adam, AdamW, RMSprop
from .optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Descent",
    "Optimizer",
    "RMSprop",
    "clip_grad_norm",
    "gradient_descent",
    "schedules",
]
