"""Writes reference.md from the signatures and docstrings of every public name."""

import importlib
import inspect
import re
from pathlib import Path
from types import ModuleType

import tinygrad_math as tm

SECTIONS = {
    "tm": "tinygrad_math",
    "tm, as in PyTorch": "tinygrad_math.creation",
    "tm.plot": "tinygrad_math.viz.plot",
    "tm.linalg": "tinygrad_math.linalg",
    "tm.special": "tinygrad_math.special",
    "tm.random": "tinygrad_math.random",
    "nn": "tinygrad_math.nn",
    "F": "tinygrad_math.nn.functional",
    "nn.init": "tinygrad_math.nn.init",
    "optim": "tinygrad_math.optim",
    "optim.schedules": "tinygrad_math.optim.schedules",
    "analysis": "tinygrad_math.analysis",
    "interop.sklearn": "tinygrad_math.interop.sklearn",
}

OPENING = """# Reference

Every public name, with its docstring. `python docs/reference.py` writes this page.

```python
import tinygrad_math as tm
from tinygrad_math import analysis, nn, optim
from tinygrad_math.nn import functional as F
```
"""


def parameters(function, method: bool = False) -> str:
    """The signature without annotations, and without a method's `self`."""
    signature = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in signature.parameters.values()][method:]
    text = str(signature.replace(parameters=kept, return_annotation=signature.empty))
    return re.sub(r"<(?:function|class) '?(?:[\w.]*\.)?(\w+)[^>]*>", r"\1", text)


def summary(thing) -> str:
    text = " ".join((inspect.getdoc(thing) or "").split())
    return text.replace("|", "\\|")


def members(name: str, cls: type) -> list[tuple[str, str]]:
    """A class's own methods and properties. Those that are also functions are listed together."""
    rows, shared = [], []
    bases = cls.__mro__[:-1] if cls in (tm.Tensor, tm.nn.Module) else [cls]  # none is public
    for key, member in [item for base in bases for item in vars(base).items()]:
        if (
            key.startswith("_")
            or key == "function"
            or (key == "forward" and cls is not tm.nn.Module)
        ):
            continue
        if cls is tm.Tensor and (key in tm.__all__ and key != "grad"):
            shared.append(f"`{key}`")
        elif isinstance(member, property):
            rows.append((f"{name}.{key}", summary(member)))
        elif inspect.isroutine(member) and getattr(cls, key).__module__.startswith("tinygrad_math"):
            rows.append(
                (
                    f"{name}.{key}{parameters(getattr(cls, key), inspect.isfunction(member))}",
                    summary(getattr(cls, key)),
                )
            )
    return rows + [(f"{name}.…", f"Also methods: {', '.join(sorted(shared))}.")] * bool(shared)


def section(prefix: str, module: ModuleType) -> str:
    rows, ops = [], []
    for name in module.__all__:
        thing = getattr(module, name)
        if isinstance(thing, tm.Op):
            ops.append(f"`{name}`")
        elif isinstance(thing, type):
            maker = getattr(thing, "_function", None) or thing.__init__  # an activation's module
            arguments = parameters(maker, True) if inspect.isfunction(maker) else ""
            rows.append((name + arguments, summary(thing)))
            rows += members(name, thing)
        elif not isinstance(thing, ModuleType):
            rows.append((name + parameters(thing), summary(thing)))
    lines = [f"## {prefix}", ""]
    if ops:
        lines += [f"These primitives take the operands of their namesakes: {', '.join(ops)}.", ""]
    lines += ["| name | |", "|---|---|", *(f"| `{name}` | {text} |" for name, text in rows)]
    return "\n".join(lines) + "\n"


def page() -> str:
    sections = [section(key, importlib.import_module(name)) for key, name in SECTIONS.items()]
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
