"""Derivatives as functions of functions, and a check of them against finite differences."""

from . import batch_rules, loop_rules  # which give the ops their rules
from .batching import vmap
from .checking import check_gradients
from .control import checkpoint, cond, scan, while_loop
from .derivatives import grad, gradients, hvp, value_and_grad, vjp
from .forward import jvp
from .jacobians import hessian, jacfwd, jacobian, jacrev

__all__ = [
    "check_gradients",
    "checkpoint",
    "cond",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "scan",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
