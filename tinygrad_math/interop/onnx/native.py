"""Layers that ONNX has an operator for. Where that will not do, they export as their expansions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...autodiff import Op
from ...autodiff.program import Node

Rule: TypeAlias = Callable[..., Any]


class Native(NamedTuple):
    rule: Rule
    fits: Callable[[Node], bool]


NATIVE: dict[Op | None, Native] = {}


def native(op: Op, fits: Callable[[Node], bool] = lambda node: True) -> Callable[[Rule], Rule]:
    """A decorator: `rule(node, *inputs)` writes the op, for the nodes that it `fits`."""

    def register(rule: Rule) -> Rule:
        NATIVE[op] = Native(rule, fits)
        return rule

    return register


def is_native(node: Node) -> bool:
    """Whether such a rule takes the node. onnxruntime has these operators in float32 alone."""
    in_float32 = all(x.dtype == np.float32 for x in node.inputs if x.dtype.kind == "f")
    return node.op in NATIVE and in_float32 and NATIVE[node.op].fits(node)
