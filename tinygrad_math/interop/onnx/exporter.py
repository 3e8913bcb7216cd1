"""Record a model, translate it, and try the result in onnxruntime."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

from ...autodiff.internal import Array, Tensor, as_tensor, keeping_blocks, leaves_of, try_form
from ...autodiff.program import Node, Program, pruned, simplified
from ...nn.attention import whole_attention
from ..exporting import record_for
from .rules import is_known
from .translate import translate

_SIZES = (5, 11, 257)
"""Where the batch sizes to record at start. Two give each formula, and the third tests it."""


def checked_export(
    model: Callable[..., Any],
    arrays: list[Array],
    names: Mapping[Tensor, str],
    free_batch: bool,
    inputs_called: Sequence[str] = (),
) -> bytes:
    """The content of the file."""
    programs, trials = [record(model, arrays)], [arrays]
    for node in programs[0].nodes:
        _try_users_op(node)
    if free_batch:
        programs = [_at_size(n, model, arrays) for n in _unused_sizes(programs[0])]
        with suppress(ValueError, IndexError):  # a model need not take a single row
            record(model, first := [x[:1] for x in arrays])
            trials.append(first)
    content: bytes = translate(programs, names, inputs_called).SerializeToString()
    run = _runner(content)
    for inputs in trials:
        ours = [as_tensor(y).numpy() for y in leaves_of(model(*map(as_tensor, inputs)))]
        if difference := _difference(ours, run(inputs)):
            translate([*programs, record(model, inputs)], names)  # refuses another graph
            message = (
                f"export_onnx: on the example, onnxruntime's output {difference}. The ops are "
                "the same, so the model magnifies rounding, as a step or a cancellation does."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            break
    return content


def record(model: Callable[..., Any], arrays: Sequence[Array]) -> Program:
    """What the outputs depend on. That leaves out checks on values, which ONNX cannot raise."""
    with keeping_blocks(), whole_attention():
        program = record_for("export_onnx", "an ONNX file", model, arrays)
    return pruned(simplified(program, is_known), effects=False)


def _runner(content: bytes) -> Callable[[Sequence[Array]], Any]:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [slot.name for slot in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def _try_users_op(node: Node) -> None:
    """Refuse an ONNX name that does not compute what the op's forward does."""
    if (op := node.op) is None or op.built_in or not op.onnx_name:
        return
    sessions: list[Callable[[Sequence[Array]], Any]] = []

    def run(inputs: Sequence[Array]) -> Any:
        try:
            if not sessions:
                alone = record(partial(op, **node.args), inputs)
                sessions.append(_runner(translate([alone], {}).SerializeToString()))
            return sessions[0](inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ValueError(
                f"export_onnx: onnxruntime cannot run {op.onnx_name!r} for the op {op.name!r} at "
                f"{node.line}. Its inputs and keyword arguments must be the operator's inputs and "
                f"attributes, in a dtype that it takes. Or give the Op an expansion=. ({error})"
            ) from None

    try_form(op, "ONNX operator", node.inputs, node.args, run)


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
