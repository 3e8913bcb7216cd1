"""`export_onnx`: record the model, translate it, try the result in onnxruntime, and write it."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...autodiff.arrays import Array
from ...autodiff.effects import drawing_from
from ...autodiff.mode import no_grad
from ...autodiff.tensor import TensorLike, as_tensor
from ...autodiff.trace import Program
from ...autodiff.tree import flatten
from ...nn import Module, Sequential
from ...training.storage import write_whole
from .record import record

_SIZES = (5, 11, 257)
"""Where the batch sizes to record at start. Two give each law, and the third tests it."""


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
        import onnxruntime

        from .translate import translate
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
    names = {tensor: name for name, tensor in reversed(module._state().items())}
    stream = np.random.default_rng(0)  # a draw is refused, and must not move the library's
    with module._in_mode(False), no_grad(), drawing_from(stream), np.errstate(all="ignore"):
        programs, trials = [record(model, arrays)], [arrays]
        if free_batch:
            programs = [_at_size(n, model, arrays) for n in _unused_sizes(programs[0])]
            with suppress(ValueError, IndexError):  # a model need not take a single row
                record(model, first := [x[:1] for x in arrays])
                trials.append(first)
        content = translate(programs, names).SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        for inputs in trials:
            ours = [as_tensor(y).numpy() for y in flatten(model(*map(as_tensor, inputs)))[0]]
            feed = {slot.name: x for slot, x in zip(session.get_inputs(), inputs, strict=True)}
            if difference := _difference(ours, session.run(None, feed)):
                translate([*programs, record(model, inputs)], names)  # refuses another graph
                message = (
                    f"export_onnx: on the example, onnxruntime's output {difference}. The ops are "
                    "the same, so the model magnifies rounding, as a step or a cancellation does."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)
                break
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


def _unused_sizes(program: Program) -> Iterator[int]:
    """Batch sizes that equal no other length, since a reshape could then vanish by chance."""
    used = {n for node in program.nodes for n in node.shape}
    for start in _SIZES:
        used.add(size := next(n for n in itertools.count(start) if n not in used))
        yield size


def _at_size(size: int, model: Callable[..., Any], arrays: Sequence[Array]) -> Program:
    inputs = [x.take(range(size), axis=0, mode="wrap") for x in arrays]
    try:
        return record(model, inputs)
    except (ValueError, IndexError, AssertionError) as error:
        raise ValueError(
            f"export_onnx cannot leave the batch size free: the model takes the shape "
            f"{arrays[0].shape}, but not {inputs[0].shape}. Give the example a row per sample, "
            "or pass free_batch=False for a file that takes only the example's size."
        ) from error


def _difference(ours: Sequence[Array], theirs: Sequence[Array]) -> str | None:
    """How the outputs differ, if in more than the last half of the digits of float32."""
    if [y.size for y in ours] != [y.size for y in theirs]:
        return "has another shape than the model's"
    for wanted, got in zip(ours, theirs, strict=True):
        digits = np.finfo(np.float16 if wanted.dtype == np.float16 else np.float32).eps
        wanted, got = wanted.ravel().astype(np.float64), got.ravel()
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        wrong = ~np.isclose(got, wanted, 0, scale * digits**0.5, equal_nan=True)
        if wrong.any():
            return f"is {got[wrong][0]:g} where the model's is {wanted[wrong][0]:g}"
    return None
