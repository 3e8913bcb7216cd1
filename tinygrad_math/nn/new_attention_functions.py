"""Temporary list of exports."""

from .dense import dropout, linear
from .norms import batch_norm, group_norm, layer_norm, normalize, rms_norm

__all__ = ["batch_norm", "dropout", "group_norm", "layer_norm", "linear", "normalize", "rms_norm"]
