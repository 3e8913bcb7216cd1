"""Text that can be printed anywhere. On Windows, pipes and files lack most of our symbols."""

from __future__ import annotations

import sys

_IN_ASCII = str.maketrans(
    {"φ": "phi", "ℝ": "R", "∞": "inf", "√": "sqrt ", "∂": "d", "′": "'", "‖": "||", "…": "..."}
    | {"−": "-", "±": "+-", "·": "*", "×": "x", "÷": "/", "≠": "!=", "≤": "<=", "≥": ">="}
    | {"→": "->", "│": "|"}
)


def printable(text: str, errors: str = "backslashreplace") -> str:
    """The text, with an escape for each character that standard output could not write."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, errors).decode(encoding)


def in_ascii(text: str) -> str:
    """Our symbols spelled out. A user's own, as in a layer's name, stay if they can be printed."""
    return printable(text.translate(_IN_ASCII))
