"""Temporary list of exports."""

from .attention import scaled_dot_product_attention
from .dense import dropout, linear
from .norms import batch_norm, group_norm, layer_norm, normalize, rms_norm

__all__ = [
    "batch_norm",
    "dropout",
    "group_norm",
    "layer_norm",
    "linear",
    "normalize",
    "rms_norm",
    "scaled_dot_product_attention",
]
