"""A loss or a metric on weighted samples: what it would be with each row repeated that often.

A loss returns one number, so each sample's part in it has to be found. Unweighted, those parts
must give that number back. Each call checks that they do, so that no wrong guess is ever weighted.

With weights wᵢ, a mean is Σ wᵢ lᵢ / Σ wᵢ and a sum is Σ wᵢ lᵢ. Class weights and `ignore_index`
enter both sums, and `rmse_loss` takes its root last. The lᵢ of a user's function are found by
calling it on each sample under `vmap`. A function with a parameter `sample_weight` is given the
weights instead, in the shape (n,).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autodiff import Tensor, isfinite, maximum, norm, sqrt, stack, vmap
from ..autodiff.internal import Array, as_plain_tensor, as_tensor, flatten, require, unflatten
from ..autodiff.ops.elementwise import piecewise
from ..nn.class_losses import cross_entropy
from ..nn.inputs import signature_of
from ..nn.losses import as_weight, rmse_loss
from .pairing import Measure, aligned, pairing, setting, unwrapped


class Score(NamedTuple):
    """A loss or metric on some samples."""

    value: Tensor
    mass: Any = 1.0
    """What a mean was divided by, and so its weight in a mean with other samples."""
    is_mean: Any = False
    """Whether it is known to be a mean, which the size of the weights leaves as it is."""


Scorer: TypeAlias = Callable[[Any, Tensor, Tensor | None], Score]
"""A function of the prediction, the target, and the weights in float64 if there are any."""


def scorer(function: Measure, name: str) -> Scorer:
    """The loss or metric, which errors call by that name, for samples with or without weights."""
    paired, has_elements = pairing(function), setting(function, "reduction") is not None
    own = signature_of(function).parameters.get("sample_weight")
    needs_weights = own is not None and own.default is own.empty

    def score(prediction: Any, y: Tensor, weight: Tensor | None) -> Score:
        if needs_weights and weight is None:
            weight = Tensor(np.ones(len(y)))
        if weight is None:
            return Score(paired(prediction, y))
        if own is not None:
            return Score(paired(prediction, y, sample_weight=weight), float(len(y)))
        whole = as_tensor(paired(prediction, y))
        if whole.size != 1:
            return Score(whole)  # which the caller refuses
        if has_elements:
            y = aligned(prediction, y, ours=True)
            each = function(prediction, y, reduction="none")
            found, plain, size = _of_elements(function, each, y, weight)
        else:
            found, plain, size = _row_by_row(paired, prediction, y, weight)
        dtype = whole.dtype if whole.dtype.kind == "f" else np.dtype(np.float64)
        eps, whole = float(np.finfo(dtype).eps), whole.detach().reshape(())
        agrees = abs(plain - whole) <= max(1e-4, 8 * eps) * size + 8 * eps
        require(agrees | ~isfinite(whole), _cannot_weight, whole, plain, name=name)
        return found._replace(value=found.value.astype(dtype))

    return score


def _cannot_weight(whole: Any, plain: Any, name: str) -> str:
    return (
        f"fit cannot apply sample weights to {name}, which is neither a mean nor a sum over the "
        f"samples: it is {whole:.6g} on a batch whose samples, one by one, give {plain:.6g}. Give "
        "the function a parameter named sample_weight, and it gets the weights to apply itself."
    )


def is_root(function: Measure) -> bool:
    """Whether it is the library's root of a mean or sum of squares."""
    return unwrapped(function) is rmse_loss


def is_uneven(loss: Measure, labels: Array | None) -> bool:
    """Whether it is a mean in which these labels, or else any, may count unequally."""
    ignored = setting(loss, "ignore_index")
    if ignored is None or setting(loss, "reduction") != "mean":
        return False
    return labels is None or setting(loss, "weight") is not None or ignored in labels


def uncounted(loss: Measure) -> list[int]:
    """The labels that add nothing to a mean's divisor: the ignored one, then any of weight 0."""
    if not is_uneven(loss, None):
        return [setting(cross_entropy, "ignore_index")]  # which a user's function may call
    by_class = setting(loss, "weight")
    weights = np.ones(1) if by_class is None else as_weight("the loss", "weight", by_class).numpy()
    return [setting(loss, "ignore_index"), *np.flatnonzero(weights == 0)]


def is_blank(loss: Measure, labels: Array) -> bool:
    """Whether a mean over these labels is 0 / 0."""
    return bool(np.isin(labels, uncounted(loss)).all())


def _total(parts: Tensor, weight: Tensor) -> Tensor:
    """Σ weight · part. A part of weight 0 adds nothing, even if it is infinite."""
    return (piecewise(weight > 0, parts, 0) * weight).sum()


def _by_row(values: Tensor) -> Tensor:
    return values.reshape(len(values), -1).sum(axis=1).astype(np.float64)


def _of_elements(
    loss: Measure, each: Tensor, y: Tensor, weight: Tensor
) -> tuple[Score, Tensor, Tensor]:
    """The score from a loss for each element; its value with no weights; the size of its terms."""
    reduction, n = setting(loss, "reduction"), len(y)
    if each.shape == y.shape and is_uneven(loss, None):
        counts = _counts(y, setting(loss, "ignore_index"), setting(loss, "weight"))
    else:
        counts = Tensor(np.full(n, float(each.size // n if reduction == "mean" else 1)))
    is_mean = reduction != "sum"
    mass = (counts * weight).sum() if is_mean else Tensor(float(n))
    divisor, plain_divisor = (_nonzero(mass), _nonzero(counts.sum())) if is_mean else (1.0, 1.0)
    if is_root(loss):
        errors, roots = each.reshape(n, -1), sqrt(weight / divisor).reshape(n, 1)
        plain = norm(errors.detach()) / sqrt(plain_divisor)
        return Score(norm(errors * roots), mass, is_mean), plain, plain
    parts = _by_row(each)
    plain, size = (x.detach().sum() / plain_divisor for x in (parts, abs(parts)))
    return Score(_total(parts, weight) / divisor, mass, is_mean), plain, size


def _nonzero(mass: Tensor) -> Tensor:
    return piecewise(mass > 0, mass, 1.0)


def _counts(labels: Tensor, ignored: int, by_class: Any) -> Tensor:
    """What each row adds to the divisor of a mean over labels, with their classes' weights."""
    labels = labels.astype(np.int64)
    kept = labels != ignored
    if by_class is None:
        return _by_row(kept.astype(np.float64))
    return _by_row(as_plain_tensor(by_class).detach()[labels * kept] * kept)


def _row_by_row(
    function: Measure, prediction: Any, y: Tensor, weight: Tensor
) -> tuple[Score, Tensor, Tensor]:
    """As `_of_elements`, for any function, which is tried on batches that repeat one sample.

    Two copies give that sample's part, where one might lose its axis to a `squeeze`. Three give
    half as much again if the function is a sum, and the same if it is a mean.
    """
    n, (leaves, structure) = len(y), flatten((prediction, y))
    batched = [i for i, x in enumerate(leaves) if isinstance(x, Tensor) and x.shape[:1] == (n,)]
    arrays = [leaves[i] for i in batched]

    def on(*rows: Tensor, copies: int = 2) -> Tensor:
        given = dict(enumerate(leaves))
        given |= {i: stack([row] * copies) for i, row in zip(batched, rows, strict=True)}
        return as_tensor(function(*unflatten(structure, given.values()))).reshape(())

    def on_each(arrays: list[Tensor]) -> Tensor:
        try:
            return as_tensor(vmap(on)(*arrays)).astype(np.float64)
        except ValueError:  # it reads values, as a function in NumPy does
            return stack([on(*(x[i] for x in arrays)) for i in range(n)]).astype(np.float64)

    parts = on_each(arrays)
    sizes = telling = _sizes(parts)
    if parts.requires_grad:  # parts that are all 0 tell nothing, and yet may have a gradient
        silent = sizes.max() == 0
        arrays = [
            piecewise(silent, x / 2 + 0.25, x).detach() if x.requires_grad else x for x in arrays
        ]
        telling = _sizes(on_each(arrays))
    largest = telling.argmax()
    is_mean = abs(on(*(x[largest] for x in arrays), copies=3).detach()) <= 1.25 * telling.max()
    divisor, plain_divisor = (piecewise(is_mean, x, 2.0) for x in (weight.sum(), Tensor(float(n))))
    mass = piecewise(is_mean, weight.sum() * math.prod(y.shape[1:]), float(n))
    found = Score(_total(parts, weight) / maximum(divisor, 1e-300), mass, is_mean)
    return found, parts.detach().sum() / plain_divisor, sizes.sum() / plain_divisor


def _sizes(parts: Tensor) -> Tensor:
    return piecewise(isfinite(parts), abs(parts), 0).detach()
