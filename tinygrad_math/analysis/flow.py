"""How gradients fare on their way back through a network."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..autodiff.internal import TensorLike
from ..nn.diagnosis import Head, LayerFlow, RecurrentFlow, diagnose
from ..nn.inputs import InputsLike
from ..nn.module import Module
from ..nn.run import running
from ..nn.verdict import Verdict
from .table import Layout, Tabular

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class GradientFlow(Tabular):
    """What `gradient_flow` measured, from the first layer to the last.

    `layers` has an entry for each call of a layer with weights: its `gradient` ‖∂L/∂z‖, its
    `weight_gradient` ‖∂L/∂W‖, and `relative`, the ratio to the output's gradient at each use of a
    weight. `dead` is the share of units or channels whose output and slope are always 0, and
    `saturated` the share of the other (sample, unit) pairs where |φ′| < 0.01.

    `recurrent` has, for each recurrent weight, `relative` by step, and `reach`: how many steps back
    the last one's gradient stays above 1/1000.

    `heads` has each attention head's `entropy`, over that of even weights on the keys it sees. Its
    `state` is "collapsed" below 0.05 nats, and "uniform" within 0.01 nats of the most. Attention is
    any softmax between two matrix products, so your own is found too.
    """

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

    The output is taken before any last activation, so the loss's scale and the quality of the fit
    do not count. Each step of a recurrence and each layer of a residual branch is a use. The size
    of a layer's inputs counts above 30 and below 1e-4. The limits allow for what spreads a gradient
    without losing it: a mean over n positions and a loss on each of n steps (√n each), and the
    softmax of heads that have not collapsed (1e6).
    """
    if not callable(loss):
        raise TypeError(f"loss is a function such as F.mse_loss, not {loss!r}.")
    with running(model, x, y, loss) as run:
        found = diagnose(run)
    if found is None:
        raise ValueError("The model used no parameter on this batch, so no gradient flows to one.")
    return GradientFlow(
        found.layers, found.loss, found.verdict, found.notes, found.recurrent, found.heads
    )
