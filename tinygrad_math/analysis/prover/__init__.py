"""Proves properties of an activation: its program becomes a formula, studied on intervals."""
