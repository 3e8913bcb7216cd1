"""Which axis holds the classes or channels: the last one here, and axis 1 in PyTorch."""

from __future__ import annotations

import warnings

import numpy as np

from ..autodiff.internal import Shape, user_frame

SPELLINGS = "Pass axis=1 for PyTorch's (N, C, ...) layout, or axis=-1 for (N, ..., C)."


def from_the_end(name: str, axis: int, shape: Shape) -> int:
    """The axis as a negative number, which one more axis in front does not change."""
    if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
        raise TypeError(f"{name}: axis must be a whole number, not {axis!r:.60}.")
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"{name}: an input of shape {shape} has no axis {axis}. {SPELLINGS}")
    return int(axis) % len(shape) - len(shape)


def without(shape: Shape, axis: int) -> Shape:
    """The shape that is left when an axis is taken out."""
    return shape[:axis] + shape[axis:][1:]


def warn_of_layout(name: str, shape: Shape, what: str, taken: int) -> None:
    """Say which of two layouts that both fit was taken."""
    warnings.warn(
        f"{name}: an input of shape {shape} could have its {what} along axis 1 or along the last "
        f"axis, and axis={taken} was taken. {SPELLINGS}",
        stacklevel=user_frame()[1],
    )


def class_axis(name: str, scores: Shape, target: Shape, axis: int | None, usual: int = -1) -> int:
    """The axis of the classes, counted from the end, if the target's shape fits it."""
    if not scores:
        raise ValueError(f"{name}: the prediction is one number, and needs one for each class.")
    if axis is not None:
        found = from_the_end(name, axis, scores)
    elif len(scores) <= 2:
        found = -1
    else:
        found = from_the_end(name, usual, scores)
        if target == scores or target == without(scores, 1) == without(scores, -1):
            warn_of_layout(name, scores, "classes", usual)
    if target == without(scores, found) or target == scores:
        return found
    others = [i for i in (1, -1) if len(scores) > 1 and target == without(scores, i)]
    if others:
        remedy = f"If the classes lie along axis {others[0]}, pass axis={others[0]}."
    elif len(scores) > 2:
        remedy = "Reshape the target to one of those."
    else:
        remedy = "Flatten a column of labels with target.reshape(-1)."
    place = "its last axis" if found == -1 else f"axis {found + len(scores)}"
    raise ValueError(
        f"{name}: a prediction of shape {scores}, with the classes along {place}, needs labels of "
        f"shape {without(scores, found)} or one-hot rows of shape {scores}, but the target has "
        f"shape {target}. {remedy}"
    )
