"""The normalisations that ONNX has an operator for."""

from __future__ import annotations

import numpy as np

from ...autodiff.program import Node
from ...nn.norms import BATCH_NORM, INSTANCE_NORM, LAYER_NORM
from .graph import Value
from .native import native


def _affine(x: Value, given: tuple[Value, ...], shape: tuple[int, ...]) -> list[Value]:
    """The weight and the bias, with ones and zeros for those that the layer lacks."""
    return [*given, *(x.like(np.full(shape, fill)) for fill in (1, 0)[len(given) :])]


@native(LAYER_NORM.op)
def _layer_norm(node: Node, x: Value, *given: Value) -> Value:
    axis = -node.args["ndim"]
    affine = _affine(x, given, node.shape[axis:])
    return x.apply("LayerNormalization", *affine, axis=axis, epsilon=node.args["eps"])


@native(BATCH_NORM.op)
def _batch_norm(node: Node, x: Value, mean: Value, variance: Value, *given: Value) -> Value:
    affine = _affine(x, given, node.shape[1:2])
    return x.apply("BatchNormalization", *affine, mean, variance, epsilon=node.args["eps"])


@native(INSTANCE_NORM.op)
def _instance_norm(node: Node, x: Value) -> Value:
    """For GroupNorm, whose own operator ONNX has deprecated in opset 18."""
    affine = _affine(x, (), node.shape[1:2])
    return x.apply("InstanceNormalization", *affine, epsilon=node.args["eps"])
