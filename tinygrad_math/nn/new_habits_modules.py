"""Temporary list of exports."""

__all__: list[str] = []
