"""Temporary list of exports."""

from .losses import kl_div

__all__ = ["kl_div"]
