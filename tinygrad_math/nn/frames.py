"""Data frames are read by position. These checks refuse labels that tell of another order."""

from __future__ import annotations

from typing import Any, TypeAlias

from ..autodiff import Tensor

Columns: TypeAlias = tuple[str, ...]


def columns_of(data: Any) -> Columns:
    """The names of a frame's columns, and () for other data."""
    return tuple(map(str, getattr(data, "columns", ())))


def check_columns(who: str, known: Columns, data: Any) -> None:
    """Refuse a frame, or one row of a frame, that has the known columns in another order.

    A model of several inputs knows the columns of one frame after those of another.
    """
    if not known:
        return
    is_row = getattr(data, "shape", ()) == (len(known),) and hasattr(data, "iloc")
    given = tuple(map(str, data.index)) if is_row else columns_of(data)
    if not given:
        return
    names, n = set(given), len(given)
    runs = [known[i : i + n] for i in range(len(known) - n + 1) if known[i] in names]
    if given not in runs and (run := next((x for x in runs if set(x) == names), None)):
        raise ValueError(
            f"{who} needs the columns {list(run)!s:.200}, and was given them in another order, "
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
