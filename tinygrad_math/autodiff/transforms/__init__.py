"""Derivatives as functions of functions, and a check of them against finite differences."""

from .checking import check_gradients
from .derivatives import grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "check_gradients",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "value_and_grad",
    "vjp",
]
