"""From the gradients at a model's weights to a verdict, and the reasons for it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Literal, TypeAlias

from ..autodiff.transforms.loop import LOOPS
from .unrolling import MOST_OPS
from .uses import DRIFT, Uses, Weight

Verdict: TypeAlias = Literal["vanishing", "exploding", "healthy", "unclear"]
Reason: TypeAlias = tuple[Verdict, str, *tuple[Weight, ...]]
"""A verdict, its note, and the weights that vanish or explode."""

_SMALL_INPUT, _LARGE_INPUT = 1e-4, 30  # between these, the size of a layer's inputs does not count
_FAR = 100  # a last layer that must move its z by more than this to remove the loss is stuck

_TAME = "Use smaller weights, normalisation or optim.clip_grad_norm."
_REVIVE = "Use ReLU or its kin with He's weights, normalisation, residual paths or fewer layers."
_REMEMBER = (
    "In a sequence, that does no harm if the target depends on no earlier input. If it does, use "
    "an LSTM or GRU whose forget or update gate starts with a large bias, or attention."
)


def judge(
    uses: Uses, loss: float, is_blocked: bool
) -> tuple[Verdict, list[str], dict[str, Verdict]]:
    """For finite gradients: the verdict, its notes, and what ails each weight, by name.

    `is_blocked` says that a layer is dead or saturated, or a head collapsed. That has a note of its
    own, with the remedy.
    """
    found: dict[Verdict, str] = {}
    marks: dict[str, Verdict] = {}
    for verdict, note, *weights in _reasons(uses, loss, is_blocked):
        marks |= {w.name: verdict for w in weights if w.name not in marks}
        found.setdefault(verdict, note)
    if "vanishing" in found or "exploding" in found:
        found.pop("unclear", None)
        worst: Verdict = "exploding" if "exploding" in found else "vanishing"
        return worst, [found.pop(worst), *found.values()], marks
    if found:
        return "unclear", [found["unclear"]], {}
    sizes = [size for weight in uses.weights for size in weight.relative if size]
    notes = [f"Every layer gets a usable gradient: {_span(sizes)} times that at the output."]
    if min(sizes) < 1 / DRIFT:
        notes[0] += " The least is no loss: an average, attention or many steps spread it thin."
    if uses.push < uses.pull / _FAR and abs(loss) < _FAR * uses.push:
        notes.append("The output is measured before its last activation, which is nearly flat.")
    if short := [(w.reach, w.name, len(w.uses)) for w in uses.weights if w.reach is not None]:
        reach, name, steps = min(short)
        notes.append(
            f"But its memory is short: the gradient from the last of the {steps} uses of {name} "
            f"vanishes after {reach} step(s) back. {_REMEMBER}"
        )
    return "healthy", notes, {}


def _span(sizes: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{size:.2g}" for size in (min(sizes), max(sizes))))


def _reasons(uses: Uses, loss: float, is_blocked: bool) -> Iterator[Reason]:
    """All that is wrong or in doubt. Of each kind, what explains most comes first."""
    if any(node.op in LOOPS and node.requires_grad for node in uses.nodes):
        yield (
            "unclear",
            f"A loop has over {MOST_OPS:,} ops, too many to follow step by step. Measure a shorter "
            "sequence.",
        )
        return
    cut = [w for w in uses.weights if not any(x in uses.ways for x in w.uses)]
    for weight in cut[::-1][:20]:  # the last ones are the nearest to what cuts them off
        if step := uses.step_behind(weight):
            yield (
                "vanishing",
                f"The slope of {step} is 0 wherever it has one, so no gradient reaches "
                f"{_named(cut)}, whatever the weights are. Train with a sigmoid or tanh in its "
                "place, or train a single layer by the perceptron rule.",
                weight,
            )
    if uses.push < min(uses.pull, abs(loss)) / _FAR and abs(loss) < _FAR * uses.pull:
        yield (
            "vanishing",
            f"The output is wrong where its last activation is flat, so only "
            f"{uses.push / uses.pull:.2g} of the gradient gets through. Use a cross-entropy on the "
            "logits, or no activation at the output.",
            *uses.weights,
        )
    if cut:
        yield (
            "unclear",
            f"The loss has no derivative in {_named(cut)}. Either it does not read that part of "
            "the model, or detach, no_grad, a comparison or NumPy cuts the graph. If that is "
            "meant, measure the part that trains.",
        )
    elif not uses.weights:
        yield "unclear", "No parameter meets the data in an op, so there is no layer to measure."
    elif not uses.output:
        yield (
            "unclear",
            "The loss has no slope at the output, so there is no gradient to follow. The model "
            "fits this batch exactly, or the loss is flat here or underflows. Try another batch.",
        )
    elif not is_blocked and max(max(w.relative) for w in uses.weights) < DRIFT**-2:
        yield (
            "unclear",
            "The gradient is gone before it reaches even the last layer. The loss may be a "
            "constant, as the sum of a normalised output is. Try the loss that you train with.",
        )
        return
    if uses.output:
        judged = [w for w in uses.weights if any(x in uses.ways for x in w.uses)]
        yield from _too_large(judged)
        yield from _too_small(uses, judged, is_blocked)
        yield from _missing(uses, judged, is_blocked)


def _named(weights: list[Weight]) -> str:
    names = list(dict.fromkeys(weight.name for weight in weights))
    return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} other weights"


def _place(weight: Weight, use: int) -> str:
    size = f"The gradient is {weight.relative[use]:.2g} times that at the output"
    if len(weight.uses) == 1:
        return f"{size} when it reaches {weight.name}."
    return f"{size} when it reaches use {use + 1} of the {len(weight.uses)} of {weight.name}."


def _scaled(weight: Weight) -> str:
    return (
        f"The inputs of {weight.name} have a size of about {weight.input_size:.2g}, which scales "
        "its gradient. Standardise the data, or normalise before this layer."
    )


def _peak(weight: Weight) -> int:
    return max(range(len(weight.uses)), key=weight.relative.__getitem__)


def _with_inputs(weight: Weight) -> float:
    """About the size of the weight's own gradient, which is ∂L/∂z times its input."""
    return max(weight.relative) * weight.input_size


def _too_large(weights: list[Weight]) -> Iterator[Reason]:
    for weight in sorted(weights, key=lambda w: (not w.is_recurrent, -max(w.relative))):
        if max(weight.relative) > DRIFT:
            yield "exploding", f"{_place(weight, _peak(weight))} {_TAME}", weight
        elif weight.input_size > _LARGE_INPUT and _with_inputs(weight) > DRIFT:
            yield "exploding", _scaled(weight), weight


def _too_small(uses: Uses, weights: list[Weight], is_blocked: bool) -> Iterator[Reason]:
    starved = []
    for weight in weights:
        # Uses after the strongest are small only if the loss cares little for them. And a loss on
        # each of n steps gives each use 1 / √n of the whole, which is no shortfall.
        peak = _peak(weight)
        spread = math.hypot(*weight.relative) / (weight.relative[peak] or 1)
        for i in range(0 if weight.is_recurrent else peak, peak + 1):
            if weight.relative[i] and (way := uses.ways.get(weight.uses[i])):
                got = weight.relative[i] * spread / way.share
                starved += [(i == peak, got, weight, i, way.gate)] if got < 1 / DRIFT else []
    # Recurrent weights first, since those that feed them starve as a consequence.
    for is_peak, got, weight, i, gate in sorted(starved, key=lambda x: x[:2]):
        if weight.input_size > _LARGE_INPUT and got * weight.input_size > 1 / DRIFT:
            yield "unclear", f"{_place(weight, i)} {_scaled(weight)}"
        elif got > gate[0] / DRIFT:
            yield "unclear", f"{_place(weight, i)} {_gated(*gate)}"
        elif not is_peak and _enters_again(weight):
            few = "The loss reads only a few of the steps on this batch, as a maximum does."
            yield "unclear", f"{_place(weight, i)} {few} Try a larger one."
        elif not is_peak:
            back = "" if weight.reach is None else f" It is gone after {weight.reach} step(s) back."
            yield "vanishing", f"{_place(weight, i)}{back} {_REMEMBER}", weight
        else:
            yield "vanishing", _place(weight, i) + ("" if is_blocked else f" {_REVIVE}"), weight
    for weight in weights:
        if weight.input_size < _SMALL_INPUT and 0 < _with_inputs(weight) < 1 / DRIFT:
            yield "vanishing", _scaled(weight), weight


def _enters_again(weight: Weight) -> bool:
    """Whether the gradient leaps up on its way back, as it does where the loss reads a step."""
    return any(early > 100 * late > 0 for early, late in itertools.pairwise(weight.relative))


def _gated(gain: float, name: str) -> str:
    return (
        f"It has to pass {name}, whose size is {gain:.2g} and which is free to grow. If that "
        "starts small on purpose, train for a few steps and measure again."
    )


def _missing(uses: Uses, weights: list[Weight], is_blocked: bool) -> Iterator[Reason]:
    """The gradients that could arrive, and are exactly 0."""
    empty = [w for w in weights if not any(w.relative)]
    none = f"No gradient reaches {_named(empty)}."
    for weight in empty:
        gate = max(uses.ways[x].gate for x in weight.uses if x in uses.ways)
        if not gate[0]:
            yield "unclear", f"{none} {_gated(*gate)}"
        elif uses.zeroed:
            stuck = f"{uses.zeroed[-1]} and its inputs are all 0, so it cannot change."
            yield "vanishing", f"{none} {stuck} Start from random weights.", weight
        elif is_blocked:
            yield "vanishing", f"{none} What follows is flat on every sample.", weight
        else:
            yield "unclear", f"{none} This batch may not use that part of the model. Try another."
    for weight in weights:
        if weight.is_recurrent and not weight.relative[0]:
            count = next((i for i, size in enumerate(weight.relative) if size), 0)
            yield (
                "unclear",
                f"No gradient reaches the first {count} of the {len(weight.uses)} uses of "
                f"{weight.name}. That is meant if the state is detached or masked there. Otherwise "
                "the units are dead or saturated at that step.",
            )
