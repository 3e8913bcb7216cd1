"""Rows of the table of layers."""

CASES = []
