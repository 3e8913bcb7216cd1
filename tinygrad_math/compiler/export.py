"""A program as a C file that stands alone, and its header."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.internal import array_of
from ..autodiff.ops import effects, elementwise
from ..autodiff.program import Node, Program, simplified, type_of
from .backends.c import standalone
from .backends.c.standalone import Code, member, stored_type
from .expressions import C_TYPES
from .lower import VIEWS, has_lowering
from .plan import try_users_expressions
from .schedule import schedule
from .values import Value

MAX_WEIGHTS = 1 << 24
"""Numbers in one file. Each takes 17 bytes of source, and more of a C compiler's memory."""

_HEADER = """\
/* Written by tinygrad_math. It is C99, and needs only libm.

{arrays}

   Arrays are in row-major order. Each function returns 0, or else one of the codes below, and then
   it has written no output. The constants take {weights:,} bytes. */
#ifndef {NAME}_H_INCLUDED
#define {NAME}_H_INCLUDED
#include <stdint.h>

#define {NAME}_INDEX_OUT_OF_RANGE {index}
#define {NAME}_CHECK_FAILED {check} /* as on a singular matrix, or a loop that does not end */

{sizes}
#define {NAME}_ARENA_BYTES {arena_bytes}

/* Working memory. It keeps nothing from one call to the next. */
typedef struct {{
{members}
}} {name}_arena;

#ifdef __cplusplus
extern "C" {{
#endif

/* Works in one static arena, so only one call may run at a time. */
int {name}({parameters});

/* Works in the caller's arena. Threads that each have one can share the model. */
int {name}_with({name}_arena *arena, {parameters});

#ifdef __cplusplus
}}
#endif
#endif
"""

_SOURCE = """\
{header}
#include <math.h>

{helpers}

/* An op has one formula for every dtype, so it may test an integer for NaN, say. */
#if defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wint-in-bool-context"
#endif
int {name}_with({name}_arena *arena, {parameters}) {{
{statements}
  return 0;
}}
#if defined(__GNUC__)
#pragma GCC diagnostic pop
#endif

int {name}({parameters}) {{
  static {name}_arena arena;
  return {name}_with(&arena, {arguments});
}}
"""


class Files(NamedTuple):
    source: str
    header: str


def c_files(program: Program, name: str) -> Files:
    """The program's state is taken as it is now. The name must be free for a C function."""
    if (count := sum(x.value.size for x in program.state)) > MAX_WEIGHTS:
        raise ValueError(
            f"export_c: the model has {count:,} weights, and the limit for one C file is "
            f"{MAX_WEIGHTS:,}. Use export_onnx for a model of this size."
        )
    for state in program.state:
        state.value.value = array_of(state.tensor)
    program = simplified(replace(program, state=[]), has_lowering, _is_worth_folding)
    inputs, outputs = _named("x", program.inputs), _named("y", program.outputs)
    for key, node in (inputs | outputs).items():
        if node.dtype not in C_TYPES:
            raise ValueError(f"export_c: {key} is {_unwritable(node.dtype)}.")
    steps = schedule(program, (), standalone=True)
    try:
        sources = {steps.sources[node]: key for key, node in inputs.items()}
        code = standalone.write(steps, sources, {k: steps.outputs[x] for k, x in outputs.items()})
    except standalone.Unwritable as error:
        raise NotImplementedError(_refusal(error.args[0])) from None
    try_users_expressions(steps)
    return _files(code, name, inputs, outputs)


def _is_worth_folding(node: Node) -> bool:
    """A view of a weight is free, and would be a second copy of it."""
    largest = max((x.size for x in node.inputs), default=0)
    return bool(node.op and node.op.built_in and node.op not in VIEWS and node.size <= largest)


def _named(letter: str, nodes: list[Node]) -> dict[str, Node]:
    return {letter + f"_{i}" * (len(nodes) > 1): node for i, node in enumerate(nodes)}


def _unwritable(dtype: np.dtype[Any]) -> str:
    if dtype == np.uint64:
        return "uint64, as a sum of unsigned integers is. Convert those with astype('int64') first"
    return f"{dtype}, which C99 lacks. Convert it, or the model, with astype('float32')"


def _refusal(value: Value) -> str:
    where = f" at {value.node.line}" if value.node and value.node.line else ""
    for x in (value.whole(), *value.inputs):
        if x.dtype not in C_TYPES and not x.dtype.names:
            return f"export_c: a value{where} is {_unwritable(x.dtype)}."
    assert value.op is not None
    if value.op is effects.draw:
        remedy = "A C file has no random stream. Call eval() on a model, or pass the noise in"
    elif value.op is elementwise.cast:
        remedy = "Convert floats with astype('int64') first"
    elif "body" in value.args:
        remedy = "Leave out a loop that has no steps, or whose results are empty"
    elif not value.op.built_in:
        remedy = "Give the Op a C expression, c=, or an expansion="
    else:
        types = " and ".join(type_of(x.shape, x.dtype) for x in value.inputs)
        remedy = f"Only NumPy computes it for {types}. Use other ops, or pass its result in"
    return f"export_c cannot write the op {value.op.name!r}{where}. {remedy}."


def _files(code: Code, name: str, inputs: dict[str, Node], outputs: dict[str, Node]) -> Files:
    arrays, arena = inputs | outputs, code.arena or {np.dtype(np.uint8): 1}
    parameters = ", ".join(
        f"{'const ' * (key in inputs)}{stored_type(x.dtype)} *{key}" for key, x in arrays.items()
    )
    size, unit = sum(x.itemsize * n for x, n in arena.items()), next(iter(arena)).itemsize
    upper = name.upper()
    header = _HEADER.format(
        name=name,
        NAME=upper,
        parameters=parameters,
        arrays="\n".join(f"   {key}: {x.dtype} of shape {x.shape}" for key, x in arrays.items()),
        weights=code.weight_bytes,
        index=standalone.INDEX_OUT_OF_RANGE,
        check=standalone.CHECK_FAILED,
        sizes="\n".join(f"#define {upper}_{k.upper()}_SIZE {x.size}" for k, x in arrays.items()),
        arena_bytes=-(-size // unit) * unit,
        members="\n".join(f"  {stored_type(x)} {member(x)}[{n}];" for x, n in arena.items()),
    )
    body = "\n".join(code.statements)
    unused = [f"  (void){x};" for x in ["arena", *arrays] if not re.search(rf"\b{x}(\[|->)", body)]
    helpers = code.helpers
    if name not in ("arena", *arrays, *map(member, arena)):  # a helper may have the same name
        word = rf"\b{name}\b(?!\.h>|>\n)"  # but not in an #include
        helpers, body = (re.sub(word, f"{name}_", x) for x in (helpers, body))
    source = _SOURCE.format(
        header=header,
        name=name,
        parameters=parameters,
        helpers=helpers,
        statements="\n".join([*unused, body]),
        arguments=", ".join(arrays),
    )
    return Files(source, header)
