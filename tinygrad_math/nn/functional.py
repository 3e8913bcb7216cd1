"""Activations, losses and metrics as plain functions."""

from ..autodiff import log_softmax, softmax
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
from .class_losses import cross_entropy, log_probability_loss, nll_loss
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    hinge_loss,
    huber_loss,
    l1_loss,
    mse_loss,
    rmse_loss,
    squared_error,
)
from .metrics import accuracy, mean_bias_error

__all__ = [
    "accuracy",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "bipolar_step",
    "bounded_leaky_relu",
    "bounded_relu",
    "cross_entropy",
    "elu",
    "gelu",
    "hinge_loss",
    "huber_loss",
    "identity",
    "l1_loss",
    "leaky_relu",
    "log_probability_loss",
    "log_softmax",
    "mean_bias_error",
    "mish",
    "mse_loss",
    "nll_loss",
    "relu",
    "rmse_loss",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "squared_error",
    "step",
    "tanh",
]

# ruff: noqa
from . import new_images_functions as _images
from .new_images_functions import *

__all__ += _images.__all__
from . import new_sequences_functions as _sequences
from .new_sequences_functions import *

__all__ += _sequences.__all__
from . import new_attention_functions as _attention
from .new_attention_functions import *

__all__ += _attention.__all__
from . import new_losses_functions as _losses
from .new_losses_functions import *

__all__ += _losses.__all__
from . import new_habits_functions as _habits
from .new_habits_functions import *

__all__ += _habits.__all__
