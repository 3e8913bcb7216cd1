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
from .attention import scaled_dot_product_attention
from .class_losses import cross_entropy, log_probability_loss, nll_loss
from .convolution import conv1d, conv2d, conv_transpose2d
from .dense import dropout, linear
from .feature_maps import dropout2d
from .lookup import embedding, one_hot
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    hinge_loss,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    rmse_loss,
    squared_error,
)
from .metrics import accuracy, mean_bias_error
from .norms import batch_norm, group_norm, layer_norm, normalize, rms_norm
from .padding import pad
from .pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from .resizing import interpolate

__all__ = [
    "accuracy",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "bipolar_step",
    "bounded_leaky_relu",
    "bounded_relu",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "hinge_loss",
    "huber_loss",
    "identity",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_probability_loss",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mean_bias_error",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "rms_norm",
    "rmse_loss",
    "scaled_dot_product_attention",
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
