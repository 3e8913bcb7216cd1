"""Temporary list of exports."""

from .lookup import embedding, one_hot

__all__ = ["embedding", "one_hot"]
