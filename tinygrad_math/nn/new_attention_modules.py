"""Temporary list of exports."""

from .normalization import BatchNorm2d, GroupNorm, RMSNorm

__all__ = ["BatchNorm2d", "GroupNorm", "RMSNorm"]
