"""How gradients fare on their way back through a network."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..autodiff.internal import TensorLike
from ..nn.inputs import InputsLike
from ..nn.module import Module
from ..nn.probe import probe
from .table import Layout, Tabular

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMALL, _LARGE, _DRIFT = 1e-6, 1e3, 1e3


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
    """The share of units whose output and slope are 0 on every sample."""
    saturated: float | None
    """The share of (sample, unit) pairs with |φ′| < 0.01, not counting those that are off."""


@dataclass(frozen=True, repr=False)
class GradientFlow(Tabular):
    """What `gradient_flow` measured, from the first layer to the last."""

    layers: tuple[LayerFlow, ...]
    loss: float
    verdict: Literal["vanishing", "exploding", "healthy"]
    notes: tuple[str, ...]

    def _layout(self) -> Layout:
        rows = [
            [x.name, x.activation or "", f"{x.gradient:.2e}", f"{x.weight_gradient:.2e}"]
            + ["" if share is None else f"{share:.0%}" for share in (x.dead, x.saturated)]
            for x in self.layers
        ]
        header = ["layer", "activation", "‖∂L/∂z‖", "‖∂L/∂W‖", "dead", "saturated"]
        return Layout(
            f"Gradients are {self.verdict} (loss {self.loss:.4g})", header, rows, self.notes
        )

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Both norms by layer, on a log scale. Give each of several flows on one `ax` a label."""
        from ..viz.figure import axes, legend, plain  # so that a proof loads no drawing code

        ax = axes(ax)
        depth = range(1, len(self.layers) + 1)
        start = "" if label is None else f"{plain(label)}: "
        weights = [x.weight_gradient for x in self.layers]
        signals = [x.gradient for x in self.layers]
        [line] = ax.plot(depth, weights, "o-", markersize=3, label=f"{start}‖∂L/∂W‖")
        ax.plot(depth, signals, "--", color=line.get_color(), label=f"{start}‖∂L/∂z‖")
        if any(0 < norm < math.inf for norm in weights + signals):
            ax.set_yscale("log")
        ax.set(xlabel="layer, from the input", ylabel="gradient norm")
        ax.locator_params(axis="x", integer=True)
        if label is None:
            ax.set_title(f"Gradients are {self.verdict}")
        legend(ax)
        return ax


def _judge(layers: tuple[LayerFlow, ...], loss: float) -> tuple[Any, str]:
    if not all(math.isfinite(x.gradient + x.weight_gradient + loss) for x in layers):
        return "exploding", "The loss or a gradient is NaN or ∞. Run it under tm.detect_anomaly()."
    weakest, strongest = (pick(layers, key=lambda x: x.weight_gradient) for pick in (min, max))
    first, last = layers[0].gradient, layers[-1].gradient
    journey = f"‖∂L/∂z‖ goes from {last:.2g} at the last layer to {first:.2g} at the first."
    tame = "Use smaller weights, standardised data, normalisation or optim.clip_grad_norm."
    revive = "Use ReLU or its kin with He's weights, normalisation, or fewer layers."
    if first > _DRIFT * last:
        return "exploding", f"{journey} {tame}"
    if first < last / _DRIFT:
        return "vanishing", f"{journey} {revive}"
    extreme = strongest if strongest.weight_gradient > _LARGE else weakest
    size = f"‖∂L/∂W‖ is {extreme.weight_gradient:.2g} at layer {extreme.name}."
    if extreme.weight_gradient > _LARGE:
        return "exploding", f"{size} {tame}"
    if extreme.weight_gradient < _SMALL:
        fitted = "The loss is nearly flat at the output too, as it is once a model fits its data."
        return "vanishing", f"{size} {fitted if last < _SMALL else revive}"
    return "healthy", f"Every layer gets a gradient of a usable size. {journey}"


def gradient_flow(
    model: Module, x: InputsLike, y: TensorLike | None, loss: Callable[..., Any]
) -> GradientFlow:
    """Gradient norms and unit health for each layer with weights, on one batch. Nothing changes.

    `x` is an array, or a tuple or dict of them for a model of several inputs.

    Gradients are "exploding" if ‖∂L/∂z‖ grows 1000-fold on the way back or some ‖∂L/∂W‖ is above
    1000, and "vanishing" if it shrinks 1000-fold or some ‖∂L/∂W‖ is below 1e-6.
    """
    if not callable(loss):
        raise TypeError(f"loss is a function such as F.mse_loss, not {loss!r}.")
    found = probe(model, x, y, loss)
    layers = tuple(
        LayerFlow(
            layer.name or layer.kind,
            layer.activation,
            layer.gradient or 0.0,
            layer.weight_gradient or 0.0,
            layer.dead,
            layer.saturated,
        )
        for layer in found.weighted() or [layer for layer in found.layers if layer.parameters]
    )
    if not layers or found.loss is None:
        raise ValueError("The model used no parameter on this batch, so no gradient flows to one.")
    verdict, reason = _judge(layers, found.loss)
    notes = [reason]
    for state, remedy in [
        ("dead", "Lower the rate, or use leaky_relu."),
        ("saturated", "Standardise the inputs, or use smaller weights."),
    ]:
        share, name = max((getattr(layer, state) or 0.0, layer.name) for layer in layers)
        if share >= 0.5:
            notes.append(f"{share:.0%} of layer {name} is {state}. {remedy}")
    return GradientFlow(layers, found.loss, verdict, tuple(notes))
