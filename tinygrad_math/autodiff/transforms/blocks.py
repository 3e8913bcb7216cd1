"""Blocks: functions made of ops, which a reader of programs may ask to see as one node each.

A layer such as LayerNorm runs as the ops of its formula, and so needs no rules of its own. ONNX has
one operator for it, so the exporter records inside `keeping_blocks`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from ..interface.tree import mapped
from ..mode import setting, using
from ..ops.registry import primitive
from ..tensor import Tensor, wrap
from .derivatives import vjp

_KEPT = ContextVar("blocks are kept", default=False)


def keeping_blocks(kept: bool = True) -> AbstractContextManager[None]:
    """Run code in which each call of a block is one op, whose expansion is the block's formula."""
    return setting(_KEPT, kept)


class Block:
    """`formula(*tensors, **static)`, which must neither draw, check values nor assign."""

    def __init__(self, name: str, formula: Callable[..., Any], outputs: int = 1) -> None:
        self.formula = formula
        self.op = primitive(name, self._forward, self._rule, expansion=formula, outputs=outputs)

    def __call__(self, *inputs: Tensor, **args: Any) -> Any:
        return (self.op if _KEPT.get() else self.formula)(*inputs, **args)

    def _forward(self, *arrays: Any, **args: Any) -> Any:
        with using(grad=False, observers=()), keeping_blocks(False):
            return mapped(Tensor.numpy, self.formula(*map(wrap, arrays), **args))

    def _rule(self, g: Any, out: Any, *inputs: Any, **args: Any) -> list[Any]:
        tensors = [x if isinstance(x, Tensor) else wrap(x) for x in inputs]
        floats = {i: x for i, x in enumerate(tensors) if x.dtype.kind == "f"}

        def of_floats(chosen: dict[int, Tensor]) -> Any:
            return self.formula(*(chosen.get(i, x) for i, x in enumerate(tensors)), **args)

        with keeping_blocks(False):
            (found,) = vjp(of_floats, floats)[1](g if self.op.output_count == 1 else tuple(g))
        if not isinstance(inputs[0], Tensor):
            found = mapped(Tensor.numpy, found)
        return [found.get(i) for i in range(len(inputs))]
