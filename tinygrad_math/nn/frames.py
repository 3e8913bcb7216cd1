"""Data frames are read by position. These checks refuse labels that tell of another order."""

from __future__ import annotations

from typing import Any, TypeAlias

from ..autodiff import Tensor

Columns: TypeAlias = tuple[str, ...]


def columns_of(data: Any) -> Columns:
    """The names of a frame's columns, and () for other data."""
    return tuple(map(str, getattr(data, "columns", ())))


def check_columns(who: str, known: Columns, data: Any) -> None:
    """Refuse a frame, or one row of a frame, that has the known columns in another order."""
    if not known or getattr(data, "shape", ())[-1:] != (len(known),):
        return
    is_row = data.ndim == 1 and hasattr(data, "iloc")
    given = tuple(map(str, data.index)) if is_row else columns_of(data)
    if given != known and set(given) == set(known):
        raise ValueError(
            f"{who} needs the columns {list(known)!s:.200}, and was given them in another order, "
            f"{list(given)!s:.200}. Select them in the first order, as in frame[names]."
        )


def check_rows(who: str, first: Any, second: Any) -> None:
    """Refuse two pandas objects that have the same row labels in different orders."""
    if type(second) is Tensor or not (hasattr(first, "iloc") and hasattr(second, "iloc")):
        return
    if not first.index.equals(second.index) and set(first.index) == set(second.index):
        raise ValueError(
            f"{who} have the same index in different orders, so it is unclear which rows belong "
            "together. Pair them by label with y.loc[x.index], or by position with y.to_numpy()."
        )
