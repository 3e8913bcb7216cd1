"""Activations, losses and metrics as plain functions."""

from ..autodiff.reductions import log_softmax, softmax
from .activations import (
    bipolar_step,
    bounded_leaky_relu,
    bounded_relu,
    elu,
    gelu,
    identity,
    leaky_relu,
    mish,
    relu,
    selu,
    sigmoid,
    silu,
    softplus,
    softsign,
    step,
    tanh,
)
from .losses import cross_entropy, mse_loss

__all__ = [
    "bipolar_step",
    "bounded_leaky_relu",
    "bounded_relu",
    "cross_entropy",
    "elu",
    "gelu",
    "identity",
    "leaky_relu",
    "log_softmax",
    "mish",
    "mse_loss",
    "relu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "step",
    "tanh",
]
