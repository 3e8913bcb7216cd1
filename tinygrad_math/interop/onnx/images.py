"""Convolutions, pooling, padding and resizing as ONNX's own operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...autodiff.ops.convolutions import Sliding, convolve, convolve_transposed
from ...autodiff.ops.windows import Widths
from ...autodiff.program import Node
from ...nn.padding import bordered
from ...nn.pooling import bin_means, maxima, means
from ...nn.resizing import nearest_sources, resampled
from .graph import Value
from .native import native

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


def _pads(widths: Widths) -> list[int]:
    """What is added before each axis, and then after each."""
    return [max(pair[end], 0) for end in (0, 1) for pair in widths]


def _window(how: Sliding) -> dict[str, Any]:
    return {"kernel_shape": how.size, "strides": how.stride, "pads": _pads(how.padding)}


def _is_float(node: Node) -> bool:
    return bool(node.dtype == np.float32)


@native(convolve, lambda node: np.min(node.args["how"].padding) >= 0)
def _conv(node: Node, x: Value, w: Value) -> Value:
    how = node.args["how"]
    return x.apply("Conv", w, dilations=how.dilation, group=how.groups, **_window(how))


def _extends_within_a_stride(node: Node) -> bool:
    how = node.args["how"]
    return all(-after < step for (_, after), step in zip(how.padding, how.stride, strict=True))


@native(convolve_transposed, _extends_within_a_stride)
def _conv_transpose(node: Node, x: Value, w: Value) -> Value:
    how = node.args["how"]
    extra = [max(-after, 0) for _, after in how.padding]
    settings = {"dilations": how.dilation, "group": how.groups, "output_padding": extra}
    return x.apply("ConvTranspose", w, **settings, **_window(how))


def _pads_less_than_a_window(node: Node) -> bool:
    how = node.args["how"]
    return all(max(pair) < k for pair, k in zip(how.padding, how.size, strict=True))


@native(maxima.op, _pads_less_than_a_window)
def _max_pool(node: Node, x: Value) -> Value:
    """A runtime may lose a NaN, and make −∞ finite, so those are carried separately."""
    how = node.args["how"]
    ranks = x.like(2).where(x.apply("IsNaN"), (x > -np.inf).astype(np.float32))
    found, rank = (y.apply("MaxPool", dilations=how.dilation, **_window(how)) for y in (x, ranks))
    return found.where(rank > 0, -np.inf).where(rank < 2, np.nan)


@native(means.op, _pads_less_than_a_window)
def _average_pool(node: Node, x: Value) -> Value:
    return x.apply("AveragePool", count_include_pad=1, **_window(node.args["how"]))


@native(bin_means.op, lambda node: max(node.args["size"]) == 1)
def _global_average_pool(node: Node, x: Value) -> Value:
    return x.apply("GlobalAveragePool")


@native(bordered.op, lambda node: _is_float(node) and node.args["mode"] in _PAD_MODES)
def _pad(node: Node, x: Value) -> Value:
    widths = ((0, 0),) * (node.ndim - len(node.args["widths"])) + node.args["widths"]
    return x.apply("Pad", _pads(widths), node.args["value"], mode=_PAD_MODES[node.args["mode"]])


def _resizes_alike(node: Node) -> bool:
    """Whether the sizes alone say where each element comes from, however a runtime rounds."""
    for n, m, step in zip(
        node.inputs[0].shape[2:], node.shape[2:], node.args["steps"], strict=True
    ):
        if node.args["mode"] == "nearest":
            rounded = np.arange(m, dtype=np.float32) / (np.float32(m) / np.float32(n))
            sources = nearest_sources(n, m, step)
            if (sources != np.floor(rounded)).any() or (sources != np.arange(m) * n // m).any():
                return False
        elif step != n / m and not node.args["align_corners"]:
            return False
    return _is_float(node)


@native(resampled.op, _resizes_alike)
def _resize(node: Node, x: Value) -> Value:
    if node.args["mode"] == "nearest":
        mode, places = {"mode": "nearest", "nearest_mode": "floor"}, "asymmetric"
    else:
        mode = {"mode": "linear"}
        places = "align_corners" if node.args["align_corners"] else "half_pixel"
    absent, shape = Value(x.graph, "", x.dtype), x.graph.shape(x.graph.recordings.shape(node))
    return x.apply("Resize", absent, absent, shape, coordinate_transformation_mode=places, **mode)
