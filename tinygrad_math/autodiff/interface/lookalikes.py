"""Calls that NumPy and PyTorch both take, and answer differently. They keep NumPy's meaning.

Such a call warns if it has no keyword to say which is meant, and looks like PyTorch's: its file
has imported this package as `torch`, or it is used in a way that is rare with NumPy's meaning.
"""

from __future__ import annotations

import dis
import sys
import warnings
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ..mode import PACKAGE
from .hints import HINTS

_TOP = __name__.partition(".")[0]


class _Use(NamedTuple):
    """What the user's code does at one step, and with its result."""

    is_positional: bool = False  # it is a call with no keywords
    as_pair: bool = False  # the result is unpacked in two, or indexed by 0 or 1
    attribute: str = ""  # what is read from the result


_NO_USE = _Use()
_USES: dict[int, tuple[CodeType, dict[int, _Use]]] = {}  # by id, since code is slow to hash


def _use_at(frame: FrameType) -> _Use:
    code = frame.f_code
    if (known := _USES.get(id(code))) is None:
        if len(_USES) > 1024:
            _USES.clear()
        known = _USES[id(code)] = code, {} if code.co_filename.startswith(PACKAGE) else _uses(code)
    return known[1].get(frame.f_lasti, _NO_USE)


def _uses(code: CodeType) -> dict[int, _Use]:
    steps = [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "PRECALL")]
    uses: dict[int, _Use] = {}
    for before, step, after, later in zip(
        steps, steps[1:], steps[2:], steps[3:] + steps[-1:], strict=False
    ):
        if step.opname == "CALL" and before.opname != "KW_NAMES":
            is_item = later.opname == "BINARY_SUBSCR" or later.argrepr == "[]"
            is_first = after.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and after.argval in (0, 1)
            is_unpacked = (after.opname, after.argval) == ("UNPACK_SEQUENCE", 2)
            use = _Use(True, is_unpacked or (is_item and is_first))
        elif step.argval == "data" and after.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            use = _Use(attribute="" if hasattr(np.ndarray, after.argval) else after.argval)
        else:
            continue
        uses |= dict.fromkeys(range(step.offset, after.offset), use)
    return uses


def _is_matrix_norm(x: Any, ord: Any = None, axis: Any = None, *_: Any) -> bool:
    axes = np.ndim(x) if axis is None else np.size(axis)
    return axes == 2 and not isinstance(ord, str | None)


def _is_tiling(x: Any, repeats: Any) -> bool:
    return x.size > 1 and np.size(repeats) >= x.ndim  # type: ignore[no-any-return]


DIFFERS: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(["max", "min"], lambda x, axis=None, *_: axis is not None),
    **dict.fromkeys(["sort", "std", "var", "median", "split"], lambda *_: True),
    "meshgrid": lambda *lines: len(lines) > 1,
    "norm": _is_matrix_norm,
    "repeat": _is_tiling,
    "Tensor": lambda data, requires_grad: type(requires_grad) is int or not requires_grad,
}
"""Whether PyTorch would give something else for these arguments."""


_RARE_IN_NUMPY: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(["max", "min"], lambda use, *_: use.as_pair),
    "norm": lambda use, *args: len(args) == 3 and args[2] is None,  # the method, which NumPy lacks
    "repeat": lambda *_: True,
    "Tensor": lambda use, data, requires_grad: type(requires_grad) is int,
}
"""Whether such a call looks like PyTorch's in any file."""


def warn_if_alike(name: str, *args: Any) -> None:
    """For the function that the user's code has called, with the arguments that it was given."""
    frame, is_rare = sys._getframe(2), _RARE_IN_NUMPY.get(name)
    is_ported = getattr(frame.f_globals.get("torch"), "__name__", "") == _TOP
    if (is_ported or is_rare) and (use := _use_at(frame)).is_positional:
        is_suspect = is_ported or (is_rare and is_rare(use, *args))
        if is_suspect and DIFFERS[name](*args):
            warnings.warn(f"Here {name} {HINTS['alike', name]}", stacklevel=3)


def refuse_array_habit() -> None:
    """For `.data`, if the user's code goes on to ask it for what only a tensor has: `.zero_()`."""
    if name := _use_at(sys._getframe(2)).attribute:
        hint = HINTS.get(("Tensor", name), "Use the tensor itself, or t.detach().")
        raise AttributeError(f".data is a NumPy array, which has no attribute {name!r}. {hint}")
