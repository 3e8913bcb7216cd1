"""Settles each property of a function on the widest domain that it can."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...nn.activation_modules import ActivationLike, as_activation
from ..findings import Finding, Range
from . import extent, shape
from .budget import Budget, Exhausted, remembering
from .expressions import OutOfReach
from .formula import read
from .intervals import INF
from .pieces import Pieces
from .search import NIL, signs_of
from .tails import limit

LINE = (-INF, INF)
LADDER = [(-reach, reach) for reach in (8.0, 32.0, 256.0)]

PROPERTIES: dict[str, Callable[[Pieces], Finding]] = {
    "monotonic": shape.monotonic,
    "continuous": shape.continuous,
    "differentiable": shape.differentiable,
    "injective": shape.injective,
    "bounded": extent.bounded,
    "odd": shape.odd,
    "polynomial": shape.polynomial,
    "contraction": extent.contraction,
    "preserves_direction": shape.preserves_direction,
    "gradient_preserving": extent.gradient_preserving,
    "lipschitz": extent.lipschitz,
    "range": extent.value_range,
    "fixed_points": extent.fixed_points,
    "kinks": shape.kinks,
    "jumps": shape.jumps,
    "steep_regions": extent.steep_regions,
}
_WORK = 80_000  # for each domain: about ten times what any built-in activation needs
_WHOLE_DOMAIN_ONLY = ("bounded", "contraction")


def _spreads(name: str, value: Any) -> bool:
    """Whether a finding on part of a domain settles the whole of it."""
    if name == "gradient_preserving":
        return value is True
    return value is False or value == "no" or (name == "lipschitz" and value[0] == INF)


def _as_domain(domain: Any) -> Range:
    try:
        low, high = (float(end) for end in domain)
    except (TypeError, ValueError):
        low = high = INF
    if not low < high:
        raise ValueError(
            f"domain must be two numbers (low, high) with low < high, not {domain!r}. "
            "Either may be infinite, and None is the whole line."
        )
    return low, high


class Prover:
    """Works out findings as they are asked for. Provers that share a `memory` share their work."""

    def __init__(
        self, phi: ActivationLike, domain: Range | None = None, memory: dict[Any, Any] | None = None
    ) -> None:
        self.module = as_activation(phi)
        self.domain = LINE if domain is None else _as_domain(domain)
        self.fallbacks = LADDER if domain is None else []
        self.obstacle = ""
        """Why nothing can be proved, if that is so."""
        self.finding = functools.cache(self._finding)
        self.memory = {} if memory is None else memory
        self.budgets = {domain: Budget(_WORK) for domain in [self.domain, *self.fallbacks]}
        try:
            formula = read(self.module)
            self.pieces = functools.cache(lambda domain: Pieces(formula, *domain))
            with remembering(self.memory):
                self.pieces(self.domain)
        except OutOfReach as error:
            self.obstacle = str(error)

    def _attempt(self, name: str, domain: Range) -> Finding:
        reason = self.obstacle
        if not reason:
            try:
                pieces = self.pieces(domain)
                with self.budgets[domain].question(), np.errstate(all="ignore"):
                    return PROPERTIES[name](pieces)
            except OutOfReach as error:
                reason = str(error)
            except Exhausted:
                reason = "the search ran too long; try a narrower domain"
        value = {"lipschitz": (0.0, INF), "range": LINE}.get(name)
        return Finding(value, "unknown", domain, None, reason)

    def _finding(self, name: str) -> Finding:
        with remembering(self.memory):
            return self._universal() if name == "universal" else self._widest(name)

    def _widest(self, name: str) -> Finding:
        best = self._attempt(name, self.domain)
        for domain in [] if best.proved else self.fallbacks:
            part = self._attempt(name, domain)
            if not part.proved:  # what stands in the way is in the wider domains too
                break
            if _spreads(name, part.value):
                return dataclasses.replace(part, domain=self.domain)
            if name not in _WHOLE_DOMAIN_ONLY:
                best = part
        return best

    def holds(self, name: str) -> Any:
        """The value if it is proved on the whole domain, else None."""
        found = self.finding(name)
        covers = found.domain[0] <= self.domain[0] and self.domain[1] <= found.domain[1]
        return found.value if found.proved and covers else None

    def _universal(self) -> Finding:
        if self.obstacle:
            return self._attempt("universal", self.domain)
        p = self.pieces(self.domain)
        if self.holds("polynomial"):
            return shape.proved(p, False, (), "its networks are polynomials of a bounded degree")
        if self.holds("continuous") and self.holds("polynomial") is False:
            return shape.proved(p, True, (), "it is continuous and not a polynomial")
        if self.holds("bounded") and p.spans and (p.spans[0].low, p.spans[-1].high) == LINE:
            left, right = limit(p.spans[0].form, -INF, 1), limit(p.spans[-1].form, INF, -1)
            exist = left.formula is not None and right.formula is not None
            if exist and not signs_of(*left.minus(right)) & NIL:
                return shape.proved(p, True, (), "it is bounded, with different limits at ±∞")
        return shape.unknown(p)
