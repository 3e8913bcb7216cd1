"""Finding: one statement about a function, and how far it can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..autodiff.internal import in_ascii

Range: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Finding:
    """A property's `value` on the closed `domain`.

    If `status` is "proved", it holds for the real-valued formula. If it is "unknown", the value is
    None, or bounds that hold but may be loose. A `witness` is the points that refute a property,
    and `reason` says how they do, or why the finding is what it is.

    Proved bounds are within 2.5e-7, relative to the value where that is above 1. The witness for
    `monotonic` is a < b < c with φ(b) above or below both others, or else two points where φ′ has
    opposite signs.
    """

    value: Any
    status: Literal["proved", "unknown"]
    domain: Range
    witness: tuple[float, ...] | None = None
    reason: str = ""

    @property
    def proved(self) -> bool:
        """Whether `status` is "proved". It is True for a proved "no" too, so read `value` next."""
        return self.status == "proved"

    def __repr__(self) -> str:
        shown = vars(self) | {"reason": in_ascii(self.reason)}
        return f"Finding({', '.join(f'{name}={x!r}' for name, x in shown.items())})"

    def __bool__(self) -> bool:
        if not (self.proved and isinstance(self.value, bool)):
            raise TypeError(
                f"This finding is not a proved yes or no: it is {self.status}, with the value "
                f"{self.value!r}. Test its .status and .value."
            )
        return self.value


def number(x: float, digits: int = 7) -> str:
    """x as a table shows it."""
    return f"{x + 0.0:.{digits}g}".replace("inf", "∞").replace("-", "−").replace("e−", "e-")


def stretch(ends: Range, digits: int = 7) -> str:
    """An interval as a table shows it: one number, if both ends round to it."""
    low, high = (number(x, digits) for x in ends)
    if ends == (-math.inf, math.inf):
        return "ℝ"
    if low == high:
        return low
    return (
        f"{'(' if math.isinf(ends[0]) else '['}{low}, {high}{')' if math.isinf(ends[1]) else ']'}"
    )


def points(zs: tuple[float, ...]) -> str:
    """Points with as many digits as tell them apart."""
    digits = next((n for n in range(7, 17) if len({number(z, n) for z in zs}) == len(zs)), 17)
    return ", ".join(number(z, digits) for z in zs)


def listed(places: list[Range], digits: int = 7) -> str:
    """The first few intervals."""
    more = f" and {len(places) - 3} more" if len(places) > 4 else ""
    return ", ".join(stretch(x, digits) for x in places[: 3 if more else 4]) + more or "none"
