"""A program as text, with one op to a line."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..interface.tree import mapped
from .node import Node

if TYPE_CHECKING:
    from .program import Program


class _Name(str):
    """Text that a tuple or a dict shows without quotes."""

    __repr__ = str.__str__


def listing(program: Program) -> str:
    """The program's lines, and then once each those of the programs nested in its ops."""
    programs, lines = [program], list[str]()
    for i, each in enumerate(programs):  # `_lines` adds those that it meets
        lines += [f"\nprogram{i}:"] if i else []
        lines += [f"  {line}" if i else line for line in _lines(each, programs)]
    return "\n".join(lines)


def _lines(program: Program, programs: list[Program]) -> Iterator[str]:
    paths, names = _paths(program), dict[Node, str]()
    sources = dict.fromkeys(program.inputs, "input")
    for state in program.state:
        name = paths.get(id(state.tensor))
        sources[state.value] = f"state {name!r}" if name else "state"

    def shown(value: Any) -> Any:
        if isinstance(value, type(program)):
            programs.extend([] if value in programs else [value])
            return _Name(f"program{programs.index(value)}")
        return _Name(names[value] if isinstance(value, Node) else _brief(value))

    grads = {state.grad: state.value for state in program.state}
    count = 0
    for node in program.nodes:
        if node.value is not None and not node.shape:  # a number stands where it is used
            names[node] = str(node.value[()])
            continue
        names[node], count = f"v{count}", count + 1
        notes = [repr(node.name)] if node.name else []
        if node.op:
            settings = [f"{key}={_brief(mapped(shown, x), 200)}" for key, x in node.args.items()]
            operands = ", ".join([*(names[x] for x in node.inputs), *settings])
            what = f"{_brief(_Name(node.op.name))}({operands})"
            notes += [paths.get(id(node.scope.module), "")] if node.scope else []
            notes.append(os.path.basename(node.line))
        elif node in grads:
            what = f"{names[grads[node]]}.grad"
        else:
            what = sources.get(node) or _brief(node.value)
        comment = f"  # {_brief(_Name(', '.join(filter(None, notes))), 200)}" if notes else ""
        yield f"{names[node]}: {type_of(node.shape, node.dtype)} = {what}{comment}"
    for state in program.state:
        if state.new_value:
            yield f"{names[state.value]}.data = {names[state.new_value]}"
        if state.sets_grad:
            yield f"{names[state.value]}.grad = {state.new_grad and names[state.new_grad]}"
    yield f"return {mapped(shown, program.result)}"


def _paths(program: Program) -> dict[int, str]:
    """By id, the name of each module and parameter in the outermost modules that were called."""
    scopes = dict.fromkeys(node.scope.calls()[0] for node in program.nodes if node.scope)
    paths: dict[int, str] = {}
    for model in {id(scope.module): scope.module for scope in scopes}.values():
        for path, module in model.named_modules():
            paths.setdefault(id(module), f"{path} {type(module).__name__}".lstrip())
        paths |= {id(x): path for path, x in model.named_parameters()}
    return paths


def type_of(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    """Such as float32[4, 2], or for an op with several outputs a tuple of such."""
    if dtype.names:
        return f"({', '.join(type_of(dtype[i].shape, dtype[i].base) for i in dtype.names)})"
    return f"{dtype}{list(shape) or ''}"


def _brief(value: Any, most: int = 60) -> str:
    """The value on one line of limited length."""
    if isinstance(value, np.ndarray):
        text = np.array2string(value, precision=4, separator=", ", threshold=6, edgeitems=2)
    else:
        text = str(value) if isinstance(value, np.dtype) else repr(value)
    text = " ".join(getattr(value, "__name__", text).split())
    return text if len(text) <= most else f"{text[: most - 3]}..."
