"""Which parts of each name's object a function can touch, read from its bytecode.

`cfg["beta"]` touches one item of `cfg`, so the rest may change freely. Any use that is not
recognised here, such as passing `cfg` on, is taken to touch the whole object.
"""

from __future__ import annotations

import dis
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple, TypeAlias


class Step(NamedTuple):
    """`.key`, `[key]`, `[a:b]`, `.get(key)`, `len()`, or a use that does not look inside."""

    kind: Literal["attribute", "item", "slice", "get", "length", "identity"]
    key: Any = None


Path: TypeAlias = tuple[Step, ...]
"""The steps from an object to a part of it. All of that part is touched."""

WHOLE: Path = ()
IDENTITY: Path = (Step("identity"),)
APPEND: Path = (Step("attribute", "append"),)


class Uses(NamedTuple):
    globals: dict[str, list[Path]]
    locals: dict[str, list[Path]]  # parameters and closure variables too
    imports: list[tuple[str, Path]]  # a relative import's name starts with dots
    attributes: dict[str, list[Path]]  # of whatever object
    type_tests: set[str]  # the locals whose type it asks for
    computes_names: bool  # whether it may use an attribute that is not among its `attributes`
    catches: bool  # whether it has an `except`


class _Instruction(NamedTuple):
    op: str
    value: Any = None


_SKIPPED = {"COPY", "EXTENDED_ARG", "MAKE_CELL", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL"}
_ALIASES = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_SMALL_INT": "LOAD_CONST", "LOAD_NAME": "LOAD_GLOBAL"}
_SEE_ALL_LOCALS = {"eval", "exec", "locals", "super", "vars"}
_TAKE_A_NAME = {"delattr", "getattr", "hasattr", "setattr"}
_SEE_ANY_ATTRIBUTE = {
    *("__dict__", "__getattribute__", "__reduce_ex__", "__setattr__", "attrgetter", "dumps"),
    *("eval", "exec", "vars"),
}


def _instructions(code: CodeType) -> Iterator[_Instruction]:
    """The bytecode, in one spelling for every version of Python."""
    cells = {*code.co_cellvars, *code.co_freevars}
    for x in dis.get_instructions(code):
        if x.opcode in dis.haslocal or x.opcode in dis.hasfree:
            for name in x.argval if isinstance(x.argval, tuple) else [x.argval]:
                if name in cells and "DEREF" not in x.opname:
                    yield _Instruction("CLOSURE")  # the nested code says what becomes of it
                else:
                    yield _Instruction("LOAD_LOCAL" if "LOAD" in x.opname else "STORE_LOCAL", name)
        elif x.opname == "BINARY_OP" and x.argrepr == "[]":
            yield _Instruction("BINARY_SUBSCR")
        elif x.opname not in _SKIPPED:
            yield _Instruction(_ALIASES.get(x.opname, x.opname), x.argval)


def _path(code: list[_Instruction], start: int) -> Path:
    """What is done to the object that the instruction at `start` loads."""
    path: list[Step] = []
    at = start + 1
    while True:
        ahead = code[at : at + 4]
        values = [x.value for x in ahead]
        match [x.op for x in ahead]:
            case ["LOAD_ATTR", "LOAD_CONST", "CALL" | "LOAD_CONST", *_] if values[0] == "get":
                is_key = values[2] == 1 if ahead[2].op == "CALL" else ahead[3] == ("CALL", 2)
                return (*path, Step("get", values[1]) if is_key else Step("attribute", "get"))
            case ["LOAD_ATTR", *_]:
                step, length = Step("attribute", values[0]), 1
            case ["LOAD_CONST", "BINARY_SUBSCR", *_] if type(key := values[0]) is slice:
                step, length = Step("slice", (key.start, key.stop, key.step)), 2
            case ["LOAD_CONST", "BINARY_SUBSCR", *_]:
                step, length = Step("item", values[0]), 2
            case ["LOAD_CONST", "LOAD_CONST", "BINARY_SLICE", *_]:
                step, length = Step("slice", tuple(values[:2])), 3
            case ["LOAD_CONST", "LOAD_CONST", "BUILD_SLICE", "BINARY_SUBSCR"] if values[2] == 2:
                step, length = Step("slice", tuple(values[:2])), 4
            case ["STORE_ATTR", *_]:
                return (*path, Step("attribute", values[0]), *IDENTITY)
            case ["LOAD_CONST", "STORE_SUBSCR", *_] if type(values[0]) is not slice:
                return (*path, Step("item", values[0]), *IDENTITY)
            case ["CALL", *_] if values[0] == 1 and code[start - 1] == ("LOAD_GLOBAL", "len"):
                return (*path, Step("length"))
            case [jump, *_] if jump.endswith("_NONE"):
                return (*path, *IDENTITY)
            case _:
                return tuple(path)
        path.append(step)
        at += length


def _computes_name(code: list[_Instruction], at: int) -> bool:
    """Whether an instruction starts `getattr(x, name)` or the like, with a name not written out."""
    op, name = code[at]
    if op == "LOAD_ATTR" and name in ("format", "format_map"):
        text = code[at - 1]
        return text.op != "LOAD_CONST" or bool(re.search(r"{[^{}:]*\.", str(text.value)))
    if op == "LOAD_GLOBAL" and name in _TAKE_A_NAME:
        arguments = " ".join(x.op for x in code[at + 1 : at + 5])
        return not re.match(r"LOAD_(LOCAL|GLOBAL) (LOAD_CONST ){1,2}CALL", arguments)
    return op in ("LOAD_GLOBAL", "LOAD_ATTR") and name in _SEE_ANY_ATTRIBUTE


def _catches(code: list[_Instruction]) -> bool:
    pairs = itertools.pairwise(code)
    return any(
        a.op == "CHECK_EXC_MATCH" or (a.op, b.op) == ("PUSH_EXC_INFO", "POP_TOP") for a, b in pairs
    )


def names_in(code: CodeType) -> list[str]:
    """All that could be among its `attributes`, and more. It is far quicker than `uses_of`."""
    texts = [x for value in code.co_consts for x in (value if type(value) is tuple else [value])]
    return [*code.co_names, *(x for x in texts if type(x) is str)]


@functools.lru_cache(maxsize=1024)
def uses_of(code: CodeType) -> Uses:
    instructions = list(_instructions(code))
    computes_names = any(_computes_name(instructions, i) for i in range(len(instructions)))
    uses = Uses(
        defaultdict(list),
        defaultdict(list),
        [],
        defaultdict(list),
        set(),
        computes_names,
        _catches(instructions),
    )
    # `isinstance(k, float)` is answered by the tensor that stands for k. These it cannot answer.
    type_tests = {"type", "hasattr", *(["isinstance"] if "Tensor" in code.co_names else [])}
    for i, (op, name) in enumerate(instructions):
        before = instructions[i - 1]
        if op.endswith(("_GLOBAL", "_LOCAL")):
            names = uses.globals if op.endswith("_GLOBAL") else uses.locals
            names[name].append(_path(instructions, i) if op.startswith("LOAD") else IDENTITY)
            if op == "LOAD_LOCAL" and before.op == "LOAD_GLOBAL" and before.value in type_tests:
                uses.type_tests.add(name)
        elif op.endswith("_ATTR"):
            uses.attributes[name].append(_path(instructions, i) if "LOAD" in op else IDENTITY)
        elif op == "LOAD_CONST":  # it may be a name too, as in `vars(self)["k"]` or a pattern
            for text in name if type(name) is tuple else [name]:
                if type(text) is str:
                    uses.attributes[text].append(WHOLE)
        elif op == "IMPORT_NAME":
            module = "." * instructions[i - 2].value + name
            parts: list[tuple[str, Path]] = [
                (module, (Step("attribute", x),)) for x in before.value or ()
            ]
            uses.imports.extend(parts or [(name.partition(".")[0], WHOLE)])
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            for name in nested.co_freevars:
                uses.locals[name] += uses_of(nested).locals.get(name, [])
    if _SEE_ALL_LOCALS & uses.globals.keys():
        for name in (*code.co_varnames, *code.co_freevars):
            uses.locals[name].append(WHOLE)
    return uses
