"""What a function's proved properties mean for training, in plain words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...autodiff import grad, no_grad
from ..findings import listed, number, stretch
from .algebra import derivative
from .expressions import ZERO, enclose
from .intervals import INF, Interval
from .prover import LINE, Prover
from .shape import outward


def _backward_differs(prover: Prover) -> bool:
    """Whether the engine's gradient is not the formula's slope, as after a `detach`."""
    for span in prover.pieces(prover.domain).spans:
        z = np.array([[x] for x in np.linspace(-4, 4, 33).tolist() if span.low < x < span.high])
        if z.size:
            with no_grad():
                passed = grad(lambda x: (x + prover.module(x)).sum())(z).numpy().ravel() - 1
            low, high = enclose(derivative(span.form), Interval(z, z)).ends
            slack = 1e-3 * (1 + np.abs(passed))
            if ((passed < low - slack) | (passed > high + slack)).any():
                return True
    return False


def _gaps(prover: Prover) -> Iterator[str]:
    p = prover.pieces(prover.domain)
    if not (p.spans or p.holes):
        yield (
            f"It has too many pieces on {stretch(p.domain)}, or too intricate ones, to study each. "
            "A narrower domain=(low, high) may settle more."
        )
    elif doubts := [outward(k.low, k.high) for k in p.knots if k.defined is None]:
        yield f"It is not known to be defined at {listed(doubts)}, where it may have a pole."
    missing = sorted([*p.holes, *((k.low, k.high) for k in p.knots if k.defined is False)])
    if missing:
        place = stretch(outward(*(p.holes or missing)[0]))
        yield (
            f"It is not defined {'inside' if p.holes else 'at'} {place}, where a network would "
            "meet NaN or ∞. Pass domain=(low, high) to analyse it where it is defined."
        )


def _gradients(prover: Prover) -> Iterator[str]:
    holds, slope = prover.holds, prover.holds("lipschitz")
    spans = prover.pieces(prover.domain).spans
    flat = [outward(*span[:2]) for span in spans if derivative(span.form) is ZERO]
    if _backward_differs(prover):
        yield (
            "backward does not follow this function's slope (a detach or no_grad inside it does "
            "that). The findings are about the function, and not about the gradient it passes."
        )
    elif flat and len(flat) == len(spans) and prover.pieces(prover.domain).defined:
        yield "Its slope is 0 wherever it has one, so gradient descent cannot train through it."
    else:
        if holds("contraction"):
            yield (
                f"Each layer multiplies gradients by at most {number(slope[1] if slope else 1, 4)} "
                "times its weights' norm, so they vanish with depth unless the weights make it up."
            )
        elif holds("gradient_preserving"):
            steep = prover.finding("steep_regions")
            place = f"on {listed(steep.value, 4)}" if steep.proved else "on some interval"
            yield f"Gradients pass undiminished {place}, which helps deep networks to train."
        elif holds("gradient_preserving") is False:
            yield "|φ′| < 1 almost everywhere, so gradients tend to fade over many layers."
        if flat:
            yield f"It is flat on {listed(flat, 4)}: a unit stuck there gets no gradient."
        elif holds("bounded") and holds("monotonic") not in (None, "no") and prover.domain == LINE:
            yield "It saturates: far from 0 its slope fades, so keep inputs and weights small."
        if holds("continuous") is False and prover.pieces(prover.domain).defined:
            yield "It has a jump, which the gradient knows nothing of."
        elif slope and slope[0] == INF:
            yield "Its slope has no bound, so gradients can explode. Clip them."
        if holds("preserves_direction") is False:
            yield "Its slope changes sign, so it can reverse a gradient's direction."


def advice(prover: Prover) -> tuple[str, ...]:
    """Sentences that rest on what was proved for the whole domain."""
    if prover.obstacle:
        return (f"Nothing could be proved. {prover.obstacle}",)
    notes = [*_gaps(prover), *_gradients(prover)]
    if prover.holds("odd"):
        notes.append("It is odd, so inputs spread evenly about 0 give outputs centred on 0.")
    if prover.holds("universal"):
        notes.append("One wide enough hidden layer of it can approximate any continuous function.")
    elif prover.holds("polynomial"):
        notes.append("It is a polynomial, so however wide a network is, it fits only polynomials.")
    return tuple(notes)
