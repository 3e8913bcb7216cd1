"""`export_onnx`. This file alone loads without the packages onnx and onnxruntime."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...autodiff.internal import Array, Tensor, as_tensor, drawing_from, infer
from ...nn import Module, Sequential
from ...nn.inputs import Inputs, InputsLike, inputs_of
from ...nn.module import evaluating, first_names
from ...training.storage import write_whole


def export_onnx(
    model: Callable[..., Any],
    example: InputsLike,
    path: str | os.PathLike[str],
    *,
    free_batch: bool = True,
) -> None:
    """Write a module in evaluation mode, or any function of tensors, as an ONNX file.

    `example` is a batch of inputs, or a tuple or dict of arrays for a model with several. The file
    takes their dtypes and shapes, with any length along the first axis unless `free_batch` is
    False. A dict's keys name the file's inputs.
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
    inputs = _inputs(model, example)
    path, arrays = Path(path), _arrays(inputs, free_batch)
    keys = _keys(example, len(arrays))

    def run(*tensors: Tensor) -> Any:
        return infer(inputs.holding(tensors).feed, model)

    owner = getattr(model, "__self__", model)  # so that model.encode is evaluated, too
    module = owner if isinstance(owner, Module) else Sequential()
    names = first_names(module)
    stream = np.random.default_rng(0)  # a draw is refused, and must not move the library's
    with evaluating(module), drawing_from(stream), np.errstate(all="ignore"):
        content = checked_export(run, arrays, names, free_batch, keys)
    write_whole(path, content)


def _inputs(model: Callable[..., Any], example: InputsLike) -> Inputs:
    """A tuple of arrays is never the rows of one, and a NumPy scalar in it is an input too."""
    if not (isinstance(example, tuple) and all(hasattr(x, "shape") for x in example)):
        return inputs_of(model, example)
    arrays = getattr(example, "_make", tuple)(map(as_tensor, example))
    return inputs_of(model, arrays, several=True)


def _keys(example: InputsLike, count: int) -> list[str]:
    """The names of the file's inputs, if the example is a dict of arrays, and else none."""
    if not isinstance(example, Mapping):
        return []
    found = {str(key): len(Inputs((x,), {}, True).arrays()) for key, x in example.items()}
    keys = [key if n == 1 else f"{key}_{i}" for key, n in found.items() for i in range(n)]
    if len(set(keys)) < count or any(re.fullmatch(r"(output(_\d+)?|/.*)?", key) for key in keys):
        raise ValueError(
            f"export_onnx: the keys {keys} name the file's inputs, so they must differ from one "
            "another and from its own names, such as 'output'. Rename them, or pass a tuple."
        )
    return keys


def _arrays(inputs: Inputs, free_batch: bool) -> list[Array]:
    arrays = [as_tensor(x).numpy() for x in inputs.arrays().values()]
    rows = {x.shape[:1] for x in arrays}
    if not arrays or (free_batch and (len(rows) > 1 or rows & {(), (0,)})):
        raise ValueError(
            "export_onnx: the example needs one sample or more along its first axis, and as many "
            f"in each input, but has the shape(s) {[x.shape for x in arrays]}. If that axis is no "
            "batch, pass free_batch=False."
        )
    return arrays
