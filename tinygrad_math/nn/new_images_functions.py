"""Temporary list of exports."""

from .convolution import conv1d, conv2d, conv_transpose2d
from .feature_maps import dropout2d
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
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "dropout2d",
    "interpolate",
    "max_pool1d",
    "max_pool2d",
    "pad",
]
