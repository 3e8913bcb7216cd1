"""Temporary list of exports."""

from .containers import ModuleDict, ModuleList

__all__ = ["ModuleDict", "ModuleList"]
