"""`export_onnx`. This file alone loads without the packages onnx and onnxruntime."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...autodiff.internal import Array, TensorLike, as_tensor, drawing_from, infer
from ...nn import Module, Sequential
from ...nn.module import evaluating, first_names
from ...training.storage import write_whole


def export_onnx(
    model: Callable[..., Any],
    example: TensorLike,
    path: str | os.PathLike[str],
    *,
    free_batch: bool = True,
) -> None:
    """Write a module in evaluation mode, or any function of tensors, as an ONNX file.

    `example` is a batch of inputs, or a tuple of arrays for a model with several. The file takes
    their dtypes and shapes, with any length along the first axis unless `free_batch` is False.
    """
    try:
        from .exporter import checked_export
    except ImportError as error:
        raise ImportError(
            'export_onnx needs onnx and onnxruntime. Install them: pip install ".[onnx]"'
        ) from error
    if not callable(model) or isinstance(model, type):
        raise TypeError(
            f"export_onnx takes a module or a function of tensors, not {model!r:.60}. For a "
            "scikit-learn estimator, pass its network_."
        )
    path, arrays = Path(path), _arrays(example, free_batch)
    owner = getattr(model, "__self__", model)  # so that model.encode is evaluated, too
    module = owner if isinstance(owner, Module) else Sequential()
    names = first_names(module)
    stream = np.random.default_rng(0)  # a draw is refused, and must not move the library's
    with evaluating(module), drawing_from(stream), np.errstate(all="ignore"):
        content = checked_export(partial(infer, model), arrays, names, free_batch)
    write_whole(path, content)


def _arrays(example: TensorLike, free_batch: bool) -> list[Array]:
    several = isinstance(example, tuple) and all(hasattr(x, "shape") for x in example)
    arrays = [as_tensor(x).numpy() for x in (example if several else [example])]
    rows = {x.shape[:1] for x in arrays}
    if not arrays or (free_batch and (len(rows) > 1 or rows & {(), (0,)})):
        raise ValueError(
            "export_onnx: the example needs one sample or more along its first axis, and as many "
            f"in each input, but has the shape(s) {[x.shape for x in arrays]}. If that axis is no "
            "batch, pass free_batch=False."
        )
    return arrays
