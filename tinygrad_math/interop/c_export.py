"""`export_c`: what it accepts, and the names that a C function cannot have."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..autodiff.internal import Array, as_tensor
from ..autodiff.ops.elementwise import cast
from ..autodiff.program import Node, Program, first_difference
from ..compiler.export import c_files
from ..nn.inputs import InputsLike, inputs_of
from ..training.storage import write_whole
from .exporting import evaluated, record_for

_SCALARS = float, np.number, np.bool_

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class
compl concept const constexpr continue decltype default delete do double else enum explicit export
extern false float for friend goto if inline int long main mutable namespace new noexcept not
operator or private protected public register requires restrict return short signed sizeof static
std struct switch template this throw true try typedef typeid typename typeof union unsigned using
virtual void volatile while xor linux unix NAN INFINITY HUGE_VAL NULL nullptr define include"""

_LIBRARY = """a?(cos|sin|tan)h? atan2 c?(abs|exp|log|pow|sqrt) cbrt ceil copysign erfc? exp(2|10|m1)
fabs fdim finite floor fma fmax fmin fmod fpclassify frexp [lt]?gamma hypot ilogb is(finite|inf|nan)
is(normal|less|greater|unordered) [jy][01n] ldexp l?l?(rint|round) log(2|10|1p|b) modf nan nearbyint
next(after|toward) rem(ainder|quo) scalbl?n? signbit significand trunc conj c(arg|imag|real) div
memmove memset index (mem|str)n?(cpy|cmp|len|cat) [mc]alloc free exit abort s?rand(om)? [bq]sort
time clock signal system select f?(read|write|open|close) remove rename sleep [fs]?(print|scan) puts
l?labs (u?int([0-9]+|ptr)|size|float|double)_t"""

_TAKEN = re.compile("|".join([*_KEYWORDS.split(), *(f"({x})[fl]?" for x in _LIBRARY.split())]))


def export_c(model: Callable[..., Any], example: InputsLike, path: str | os.PathLike[str]) -> None:
    """Write a module in evaluation mode, or any function of tensors, as one C99 file and a header.

    "net.c" defines `int net(const float *x, float *y)`, which returns 0 on success. `example` is
    an input, or a tuple or dict of them, and fixes their shapes. More inputs and outputs are more
    pointers, in order. The header has their dtypes and sizes, and the codes of failure.

    A float in the tuple or dict is an input too. An int, a string or None is fixed in the file.
    """
    path = Path(path)
    _check_name(path)
    with evaluated("export_c", model, _with_floats_as_arrays(model, example)) as (run, arrays, _):
        program = _repeatable(run, arrays)
        for node in program.inputs:
            node.dtype = _dtype_used(node, program)
        if not program.outputs:
            raise ValueError("export_c: the function returns no tensor. Return its results.")
        files = c_files(program, path.stem)
    header = path.with_suffix(".h")
    if path.is_dir() or (header.exists() and not _is_ours(header)):
        raise FileExistsError(
            f"export_c would overwrite {path if path.is_dir() else header}, which it did not "
            "write. Move that, or choose another name."
        )
    write_whole(path, files.source.encode())
    write_whole(header, files.header.encode())


def _is_ours(header: Path) -> bool:
    return header.is_file() and header.read_bytes().startswith(b"/* Written by tinygrad_math")


def _check_name(path: Path) -> None:
    name = path.stem
    if path.suffix != ".c":
        raise ValueError(f"export_c: end the file's name in .c, as in 'net.c', not {path.name!r}.")
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"export_c: the function takes the file's name, and {name!r} is no C identifier. Use "
            "ASCII letters, digits and underscores, and start with a letter, as in 'my_net.c'."
        )
    if _TAKEN.fullmatch(name):
        raise ValueError(
            f"export_c: the function takes the file's name, and {name!r} is taken in C or C++. "
            f"Choose another, such as 'my_{name}.c'."
        )


def _with_floats_as_arrays(model: Callable[..., Any], example: InputsLike) -> InputsLike:
    """Each float or NumPy scalar among several inputs. A float takes the other inputs' dtype."""
    items = example.values() if isinstance(example, Mapping) else example
    if not (isinstance(example, tuple | Mapping) and any(isinstance(x, _SCALARS) for x in items)):
        return example
    if not (inputs := inputs_of(model, example)).several:
        return example
    floats = [x.dtype for x in map(as_tensor, inputs.arrays().values()) if x.dtype.kind == "f"]
    dtype = np.result_type(*floats or [np.dtype(float)])
    arrays = [
        np.array(x, getattr(x, "dtype", dtype)) if isinstance(x, _SCALARS) else x for x in items
    ]
    if isinstance(example, Mapping):
        return dict(zip(example, arrays, strict=True))
    return getattr(example, "_make", tuple)(arrays)


def _repeatable(run: Callable[..., Any], arrays: list[Array]) -> Program:
    """One call will stand for all, so a second must do the same."""
    program, again = (record_for("export_c", "a C file", run, arrays) for _ in range(2))
    if (line := first_difference(program, again)) is not None:
        raise ValueError(
            "export_c: the function draws random numbers, or changes from one call to the next"
            f"{f' at {line}' if line else ''}, and a C file would repeat just one call. Pass what "
            "changes in as an input."
        )
    return program


def _dtype_used(node: Node, program: Program) -> np.dtype[Any]:
    """A float32 model takes floats, though its example be of integers or of float64."""
    readers = [x for x in program.nodes if node in x.inputs]
    is_cast = readers and all(x.op is cast and x.dtype == readers[0].dtype for x in readers)
    if is_cast and readers[0].dtype in (np.float32, np.float64) and node not in program.outputs:
        return readers[0].dtype
    return node.dtype
