"""Temporary list of exports."""

from .convolution import Conv1d, Conv2d, ConvTranspose2d
from .feature_maps import Dropout2d, Flatten, Unflatten
from .pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from .resizing import Upsample

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "Dropout2d",
    "Flatten",
    "MaxPool1d",
    "MaxPool2d",
    "Unflatten",
    "Upsample",
]
