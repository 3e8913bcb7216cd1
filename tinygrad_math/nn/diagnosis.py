"""What is wrong with the gradients of a run, for `gradient_flow` and the pictures of a model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ..autodiff.internal import array_of
from .heads import Attention, attentions, entropies
from .probe import Layer, by_weights, measured
from .run import Run
from .unrolling import unroll
from .uses import Uses
from .verdict import Verdict, judge

_FEW = 8  # on fewer samples, a healthy ReLU unit is often off throughout
_COLLAPSED, _UNIFORM = 0.05, 0.01  # in nats, from an entropy of 0 and from the greatest


@dataclass(frozen=True)
class LayerFlow:
    """A layer with weights, and the activation after it. Norms are over the whole batch."""

    name: str
    activation: str | None
    gradient: float
    """‖∂L/∂z‖, for the layer's pre-activation z."""
    weight_gradient: float
    """‖∂L/∂W‖."""
    dead: float | None
    """The share of units, or of a convolution's channels, that are off on every sample."""
    saturated: float | None
    """The share of (sample, unit) pairs with |φ′| < 0.01, not counting those that are off."""
    relative: tuple[float, ...] = ()
    """The gradient at each use of a weight in the layer, over that at the model's output."""


@dataclass(frozen=True)
class RecurrentFlow:
    """A weight whose result comes back to it, as that of a recurrent layer does."""

    name: str
    relative: tuple[float, ...]
    """The gradient at each use, in the order of the run, over that at the model's output."""
    reach: int | None
    """How many uses back the last one's gradient goes before it vanishes. None if it never does."""


@dataclass(frozen=True)
class Head:
    """One head in one call of attention."""

    name: str
    index: int
    entropy: float
    """The mean entropy of a query's weights, as a share of that of even weights."""
    state: Literal["collapsed", "uniform"] | None


class Diagnosis(NamedTuple):
    layers: tuple[LayerFlow, ...]
    loss: float
    verdict: Verdict
    notes: tuple[str, ...]
    recurrent: tuple[RecurrentFlow, ...]
    heads: tuple[Head, ...]
    marks: dict[int, Verdict]
    """The parameters whose gradients vanish or explode, by id."""


def diagnose(run: Run) -> Diagnosis | None:
    """None if the run has no loss or no parameter. It unrolls the run, so read all else first."""
    if run.loss is None:
        return None
    unroll(run)
    if not (steps := measured(run).weighted()):
        return None
    value, calls = run.loss.item(), {a.node: list(_heads(a)) for a in attentions(run)}
    heads = tuple(head for call in calls.values() for head in call)
    soft = [node for node, call in calls.items() if {h.state for h in call} != {"collapsed"}]
    uses = Uses(run, run.loss, set(soft))
    has_gaps = any(np.isnan(array_of(run.tensors[node])).any() for node in run.inputs.values())
    is_finite = all(np.isfinite(array_of(run.tensors[node])).all() for node in uses.exits)
    layers, samples = _layers(steps, uses)
    causes = [*_unit_notes(layers, samples), *_head_notes(heads)]
    sizes = [value, uses.output, *(x.gradient + x.weight_gradient for x in layers)]
    verdict: Verdict
    ailing: dict[str, Verdict] = {}
    if all(map(math.isfinite, sizes)):
        is_flat = any((x.dead or 0) + (x.saturated or 0) > 0.9 for x in layers)
        verdict, notes, ailing = judge(uses, value, is_flat or len(soft) < len(calls))
    elif has_gaps:
        verdict, notes = "unclear", ["x has a NaN, which spreads to the gradients. Fill it in."]
    elif is_finite and math.isnan(value):
        verdict = "unclear"
        notes = ["The loss is NaN though the output is finite. Look in y, or for a log of 0."]
    else:
        verdict = "exploding"
        notes = ["The loss or a gradient is NaN or ∞. Run it under tm.detect_anomaly()."]
    recurrent = [
        RecurrentFlow(w.name, (*w.relative,), w.reach) for w in uses.weights if w.is_recurrent
    ]
    marks = {id(run.tensors[p]): ailing[k] for p, k in run.parameters.items() if k in ailing}
    return Diagnosis(layers, value, verdict, (*notes, *causes), tuple(recurrent), heads, marks)


def _layers(steps: list[Layer], uses: Uses) -> tuple[tuple[LayerFlow, ...], list[int]]:
    """A result for each step, and how many samples its units were seen on.

    A unit that fires in any call of its layer is not dead, so the calls are pooled.
    """
    relative = {x: size for w in uses.weights for x, size in zip(w.uses, w.relative, strict=True)}
    pooled: dict[int, tuple[float | None, float | None, int]] = {}
    for calls in by_weights(steps):
        alike: dict[object, list[Any]] = {}
        for call in calls:
            if call.off is not None:
                alike.setdefault((call.activation, call.off.size), []).append(call)
        for group in alike.values():
            counts = [call.samples for call in group]
            dead = float(np.all([call.off for call in group], axis=0).mean())
            saturated = float(np.average([call.saturated for call in group], weights=counts))
            pooled |= {id(call): (dead, saturated, sum(counts)) for call in group}
    figures = [pooled.get(id(step), (None, None, 0)) for step in steps]
    layers = tuple(
        LayerFlow(
            step.name or step.kind,
            step.activation,
            step.gradient or 0.0,
            step.weight_gradient or 0.0,
            *shares[:2],
            tuple(relative[x] for x in step.nodes if x in relative),
        )
        for step, shares in zip(steps, figures, strict=True)
    )
    return layers, [shares[2] for shares in figures]


def _unit_notes(layers: Sequence[LayerFlow], samples: Sequence[int]) -> Iterator[str]:
    """On the most dead layer and the most saturated. A step function is flat by design."""
    rows = [
        (x, count)
        for x, count in zip(layers, samples, strict=True)
        if x.activation and not {"step", "bipolar_step", "sign"} & {*x.activation.split(", ")}
    ]
    share, name, count = max(((x.dead or 0, x.name, n) for x, n in rows), default=(0, "", 0))
    if share >= 0.5 and count < _FEW:
        yield (
            f"{share:.0%} of layer {name} is off, but {count} sample(s) cannot tell whether it is "
            "dead. Pass a larger batch."
        )
    elif share >= 0.5:
        yield f"{share:.0%} of layer {name} is dead. Lower the rate, or use leaky_relu."
    share, name = max(((x.saturated or 0, x.name) for x, _ in rows), default=(0, ""))
    if share >= 0.5:
        yield (
            f"{share:.0%} of layer {name} is saturated. Unless the model already fits, standardise "
            "the inputs or use smaller weights."
        )


def _heads(attention: Attention) -> Iterator[Head]:
    for i, (entropy, most) in enumerate(zip(*entropies(attention), strict=True)):
        state: Any = "uniform" if most - entropy < _UNIFORM else None
        state = "collapsed" if entropy < _COLLAPSED else state
        yield Head(attention.name, i, float(entropy / most), state)


def _head_notes(heads: Sequence[Head]) -> Iterator[str]:
    """On the heads that are in the same state in every call."""
    states: dict[tuple[str, int], set[str | None]] = {}
    for head in heads:
        if not math.isnan(head.entropy):
            states.setdefault((head.name, head.index), set()).add(head.state)
    meanings = {
        "collapsed": "Each query puts its weight on one key, where the softmax passes almost no "
        "gradient. Unless training chose that, divide the scores by √d or normalise the inputs.",
        "uniform": "They average the keys whatever the query is, which is usual at the start of "
        "training, and after it means that they choose nothing.",
    }
    for state, meaning in meanings.items():
        found = [f"{name}[{i}]" for (name, i), seen in states.items() if seen == {state}]
        if found:
            listed = ", ".join(found[:4]) + (", …" if len(found) > 4 else "")
            yield f"{len(found)} of {len(states)} heads are {state}: {listed}. {meaning}"
