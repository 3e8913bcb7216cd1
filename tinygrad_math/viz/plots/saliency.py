"""Which parts of one input a model's output is most sensitive to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import Array, ancestors, as_tensor, leaves_of, pull_back
from ...autodiff.ops.indexing import take
from ...autodiff.program import Node
from ...nn import Module
from ...nn.arguments import count
from ...nn.inputs import InputsLike, inputs_of
from ...nn.run import Run, predicting
from ..figure import axes, figure_of, panels, plain
from ..style import GRADIENT, INK, LINE
from .tiles import as_image, chosen, numbers, tiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BARS = 60  # the most that are named


def saliency(
    model: Module,
    x: InputsLike,
    target: int | Callable[[Any], Any] | None = None,
    *,
    sample: int | None = 0,
    of: str | None = None,
    names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The gradient of one score with respect to one sample of the batch `x`, in evaluation mode.

    `target` is a class, by default the predicted one, or a function from the output to a number.
    An image is shown beside the gradient's largest magnitude over channels. Features get a signed
    bar each, and tokens a bar for the gradient's norm at their embedding, which `names` label.
    `of` picks one of several inputs, as "x[1]" does. `sample=None` says that x has no batch axis.
    """
    value, slope, score, is_tokens = _measured(model, x, target, sample, of)
    if value.ndim == 1:
        labels = names if names is not None or is_tokens else getattr(x, "columns", None)
        labels = value.astype(int) if labels is None and is_tokens else labels
        ax = _bars(ax, slope, labels)
        ax.set_xlabel("token" if is_tokens else "feature")
        ax.set_ylabel("‖∂score/∂embedding‖" if is_tokens else "∂score/∂x")
        ax.set_title(f"Saliency for {score}")
        return figure_of(ax)
    if value.ndim not in (2, 3):
        raise ValueError(
            f"One sample has the shape {value.shape}, which is no row of features and no image. "
            "Give x a batch axis, or pass sample=None."
        )
    image, size = as_image(value), as_image(np.abs(slope))
    if image is None or size is None:  # channels that are not colours
        image, size = value.mean(axis=0), np.abs(slope).max(axis=0)
    left, right = panels(ax, 2, (7.2, 3.5))
    tiles(left, [image], key=None, inches=3)
    size = size.max(axis=-1) if size.ndim == 3 else size
    tiles(right, [size], colours=("white", GRADIENT, INK), key="|∂score/∂x|", inches=3)
    left.set_title("Input")
    right.set_title(f"Saliency for {score}")
    return figure_of(left)


def _measured(
    model: Module, x: Any, target: Any, sample: int | None, of: str | None
) -> tuple[Array, Array, str, bool]:
    """The sample, its gradient, the score's name, and whether the sample is of tokens."""
    with predicting(model, x) as run:
        name = next(iter(run.inputs), "x") if of is None else of
        if name not in run.inputs:
            raise ValueError(f"of={of!r} is none of the inputs, which are {list(run.inputs)}.")
        node = source = run.inputs[name]
        if node.dtype.kind != "f":
            source = _embedding(run, node) or node
        if source.dtype.kind == "f":
            rows = node.shape[0] if node.ndim else 0
            row = ... if sample is None else chosen(sample, rows)
            score, words = _score(run.tape.result, target, row, rows)
            words += f", in {name}" if len(run.inputs) > 1 else ""
            nodes, leaves = ancestors(score)
            if run.tensors[source] not in {*nodes, *leaves}:
                raise ValueError(
                    f"The score has no derivative in {name}. It does not depend on it, or detach, "
                    "no_grad or a comparison cuts the graph."
                )
            slope = numbers(pull_back(score, [run.tensors[source]])[0])[row]
            slope = slope if source is node else np.linalg.norm(slope, axis=-1)
            return numbers(run.tensors[node])[row], slope, words, source is not node
    # Whole numbers that look nothing up are quantities, as the bytes of an image are.
    call = inputs_of(model, x).named_map(
        lambda key, array: as_tensor(array).numpy().astype(np.float32) if key == name else array
    )
    floats = call.args[0] if call.whole or not call.several else call.args or call.kwargs
    return _measured(model, floats, target, sample, of)


def _embedding(run: Run, ids: Node) -> Node | None:
    """The rows that the ids look up, if they do."""
    derived = {ids}
    for node in run.program.nodes:
        if not derived.isdisjoint(node.inputs):
            if node.op is take and node.requires_grad and node.shape[:-1] == ids.shape:
                return node
            derived |= {node} if node.dtype.kind != "f" else set()
    return None


def _score(output: Any, target: Any, row: Any, rows: int) -> tuple[Tensor, str]:
    if callable(target):
        if (score := as_tensor(target(output))).size != 1:
            raise ValueError(f"target must return one number, not shape {score.shape}.")
        return score, "the target"
    scores = next((y for y in leaves_of(output) if isinstance(y, Tensor)), Tensor(0.0))
    is_batch = row is not ...
    if scores.ndim > 1 + is_batch or (is_batch and scores.shape[:1] != (rows,)):
        raise ValueError(
            f"The output has the shape {scores.shape}, not a row of scores for each sample. Pass a "
            "function that picks one number, such as target=lambda out: out[0, -1, 7]."
        )
    scores = scores[row].reshape(-1)
    k = int(scores.numpy().argmax()) if target is None else count("target", target, 0)
    if k >= len(scores):
        raise ValueError(f"target={k} is not among the model's {len(scores)} score(s).")
    return scores[k], f"class {k}" if len(scores) > 1 else "the output"


def _bars(ax: Axes | None, heights: Array, labels: Any) -> Axes:
    if labels is not None and len(labels) != len(heights):
        raise ValueError(f"The sample has {len(heights)} items, but there are {len(labels)} names.")
    ax = axes(ax)
    if len(heights) > _BARS:
        ax.stairs(heights, np.arange(len(heights) + 1) - 0.5, fill=True, color=GRADIENT)
    else:
        ax.bar(range(len(heights)), heights, color=GRADIENT)
        ax.locator_params(axis="x", integer=True)
        if labels is not None:
            words = [plain(label) for label in labels]
            ax.set_xticks(range(len(words)), words, rotation=90 * (len("".join(words)) > 50))
    ax.axhline(0, color=LINE, linewidth=0.7)
    return ax
