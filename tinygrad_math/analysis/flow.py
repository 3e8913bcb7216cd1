"""How gradients fare on their way back through a network."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..autodiff.internal import TensorLike, array_of
from ..nn.heads import Attention, attentions, entropies
from ..nn.inputs import InputsLike
from ..nn.module import Module
from ..nn.probe import Layer, by_weights, measured
from ..nn.run import running
from ..nn.unrolling import unroll
from .table import Layout, Tabular
from .uses import Uses
from .verdict import Verdict, judge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


@dataclass(frozen=True, repr=False)
class GradientFlow(Tabular):
    """What `gradient_flow` measured, from the first layer to the last."""

    layers: tuple[LayerFlow, ...]
    loss: float
    verdict: Verdict
    notes: tuple[str, ...]
    recurrent: tuple[RecurrentFlow, ...] = ()
    heads: tuple[Head, ...] = ()

    def _layout(self) -> Layout:
        calls: dict[object, list[LayerFlow]] = {}
        for x in self.layers:
            calls.setdefault((x.name, repr(x.weight_gradient)), []).append(x)
        header = ["layer", "activation", "‖∂L/∂z‖", "÷ output", "‖∂L/∂W‖", "dead", "saturated"]
        title = f"Gradients are {self.verdict} (loss {self.loss:.4g})"
        return Layout(title, header, [*map(_row, calls.values())], self.notes)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        label: str | None = None,
        by: Literal["layer", "step"] | None = None,
    ) -> Axes:
        """Both norms by layer, or a recurrent model's gradient by step, on a log scale.

        Give each of several flows on one `ax` a label.
        """
        from ..viz.figure import axes, legend, plain  # so that a proof loads no drawing code

        by = by or ("step" if any(len(x.relative) > 2 for x in self.recurrent) else "layer")
        if by not in ("layer", "step") or (by == "step" and not self.recurrent):
            raise ValueError(f'by is "layer", or "step" for a recurrent model, not {by!r}.')
        ax = axes(ax)
        start = "" if label is None else f"{plain(label)}: "
        if by == "step":
            shown = [size for x in self.recurrent for size in x.relative]
            for x in self.recurrent:
                sizes = [size or math.nan for size in x.relative]
                ax.plot(range(1, len(sizes) + 1), sizes, ".-", label=start + plain(x.name))
            ax.set(xlabel="step", ylabel="‖∂L/∂z‖ ÷ that at the output")
        else:
            depth = range(1, len(self.layers) + 1)
            weights = [x.weight_gradient for x in self.layers]
            signals = [x.gradient for x in self.layers]
            shown = weights + signals
            [line] = ax.plot(depth, weights, "o-", markersize=3, label=f"{start}‖∂L/∂W‖")
            ax.plot(depth, signals, "--", color=line.get_color(), label=f"{start}‖∂L/∂z‖")
            ax.set(xlabel="layer, from the input", ylabel="gradient norm")
        if any(0 < size < math.inf for size in shown):
            ax.set_yscale("log")
        ax.locator_params(axis="x", integer=True)
        if label is None:
            ax.set_title(f"Gradients are {self.verdict}")
        legend(ax)
        return ax


def _row(calls: list[LayerFlow]) -> list[str]:
    """The line of the table for all calls of one layer."""
    x = max(calls, key=lambda call: call.activation is not None)
    sizes = [size for call in calls for size in call.relative if not math.isnan(size)]
    ends = dict.fromkeys(f"{pick(sizes):.1e}" for pick in (min, max) if sizes)
    return [
        x.name + (f" ×{len(calls)}" if len(calls) > 1 else ""),
        x.activation or "",
        f"{math.hypot(*(call.gradient for call in calls)):.2e}",
        " to ".join(ends),
        f"{x.weight_gradient:.2e}",
        *("" if share is None else f"{share:.0%}" for share in (x.dead, x.saturated)),
    ]


def gradient_flow(
    model: Module, x: InputsLike, y: TensorLike | None, loss: Callable[..., Any]
) -> GradientFlow:
    """Gradient norms and unit health for each layer with weights, on one batch. Nothing changes.

    `x` is an array, or a tuple or dict of them for a model of several inputs.

    Gradients are "vanishing" or "exploding" if, at some use of a weight, they are 1000 times
    smaller or larger than at the output. They are "unclear" if this batch cannot tell.
    """
    if not callable(loss):
        raise TypeError(f"loss is a function such as F.mse_loss, not {loss!r}.")
    with running(model, x, y, loss) as run:
        unroll(run)
        steps = measured(run).weighted()
        if not steps or run.loss is None:
            raise ValueError(
                "The model used no parameter on this batch, so no gradient flows to one."
            )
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
    if all(map(math.isfinite, sizes)):
        is_flat = any((x.dead or 0) + (x.saturated or 0) > 0.9 for x in layers)
        verdict, notes = judge(uses, value, is_flat or len(soft) < len(calls))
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
    return GradientFlow(layers, value, verdict, (*notes, *causes), tuple(recurrent), heads)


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
