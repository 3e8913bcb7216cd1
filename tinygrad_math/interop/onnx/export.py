"""`export_onnx`. This file alone loads without the packages onnx and onnxruntime."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...autodiff.internal import Array
from ...nn.inputs import Inputs, InputsLike
from ...nn.module import first_names
from ...training.storage import write_whole
from ..exporting import evaluated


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
    with evaluated("export_onnx", model, example) as (run, arrays, module):
        _check_batch(arrays, free_batch)
        keys = _keys(example, len(arrays))
        content = checked_export(run, arrays, first_names(module), free_batch, keys)
    write_whole(Path(path), content)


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


def _check_batch(arrays: list[Array], free_batch: bool) -> None:
    rows = {x.shape[:1] for x in arrays}
    if not arrays or (free_batch and (len(rows) > 1 or rows & {(), (0,)})):
        raise ValueError(
            "export_onnx: the example needs one sample or more along its first axis, and as many "
            f"in each input, but has the shape(s) {[x.shape for x in arrays]}. If that axis is no "
            "batch, pass free_batch=False."
        )
