"""Words for a model's parts, which its pictures and its summary have in common."""

from __future__ import annotations

import os.path
from collections.abc import Iterable
from typing import Any

from ..autodiff import Tensor
from ..nn.diagnosis import Diagnosis
from ..nn.layer import Layer
from ..nn.module import settings_of as arguments_of
from ..nn.parts import Anatomy, Part
from ..nn.structure import owner
from .labels import counted, number, shown

_CLEARER = {"scaled_dot_product_attention": "attention", "T": "transpose"}


def name_of(parts: list[Part], anatomy: Anatomy, path: str = "", repeat: Part | None = None) -> str:
    """A module's name after the path, or the weights that some functions use.

    If the parts are the first copy of a repeat, it spans the copies, as "h.0–5" does.
    """
    first = last = _name(parts, anatomy, path)
    if repeat:
        last = _name([repeat.copies[-1][repeat.children.index(x)] for x in parts], anatomy, path)
    if first == last:
        return first
    stem = first.rstrip("0123456789")
    is_numbered = stem == last.rstrip("0123456789") and stem not in (first, last)
    return f"{first}–{last[len(stem) :]}" if is_numbered else f"{first} … {last}"


def _name(parts: list[Part], anatomy: Anatomy, path: str) -> str:
    weights = {p for part in parts if part.module is None for p in part.weights}
    return owner_of(weights, anatomy, path) or parts[-1].name.removeprefix(f"{path}.")


def owner_of(weights: Iterable[Tensor], anatomy: Anatomy, path: str = "") -> str:
    """A name for them all, after the path. In a list, matrices come first."""
    ordered = sorted(weights, key=lambda p: (-p.ndim, anatomy.names[p]))
    return owner([anatomy.names[p].removeprefix(f"{path}.") for p in ordered])


def gradient_of(sizes: list[float]) -> str:
    """Its size in the first copy and the last."""
    return " … ".join(map(number, sizes[:1] + sizes[1:][-1:]))


def shapes_of(part: Part, times: str = " × ") -> str:
    """Those of its results. Past two, the rest are counted."""
    shapes = [times.join(map(str, x.shape)) or "scalar" for x in part.results]
    if len(shapes) > 1 and len(set(shapes)) == 1:
        return f"{len(shapes):,} of {shapes[0]}"
    return ", ".join(shapes) if len(shapes) < 3 else f"{shapes[0]} +{len(shapes) - 1:,} more"


def kind_of(part: Part) -> str:
    """Its class or function, with the size of any window and a convolution's stride."""
    settings = _settings(part)
    if not (size := settings.get("kernel_size")):
        return _CLEARER.get(part.kind, part.kind)
    sizes = size if isinstance(size, tuple | list) else [size] * (1 + part.kind.endswith("2d"))
    strides = dict.fromkeys(settings["stride"] if part.weights else [1])
    stride = "" if set(strides) == {1} else f" /{','.join(map(str, strides))}"
    return f"{part.kind} {'×'.join(map(str, sizes))}{stride}"


def settings_of(part: Part) -> str:
    """The few settings of a built-in layer that its shapes do not tell."""
    settings = _settings(part)
    counts = {"head": "num_heads", "layer": "num_layers", "group": "groups"}
    words = [
        counted(settings[key], noun) for noun, key in counts.items() if settings.get(key, 1) > 1
    ]
    return ", ".join(words + ["both ways"] * settings.get("bidirectional", False))


def _settings(part: Part) -> dict[str, Any]:
    return arguments_of(part.module) if isinstance(part.module, Layer) else {}


def copies_of(repeat: Part) -> str:
    """How the copies of a repeat stand to each other."""
    if repeat.chained:
        return "in a loop" if repeat.shared else "in series"
    return "in parallel, same weights" if repeat.shared and repeat.weights else "in parallel"


def verdict_of(diagnosis: Diagnosis | None) -> list[str]:
    """A caption's line on what `gradient_flow` finds, unless all is well."""
    if diagnosis is None or diagnosis.verdict == "healthy":
        return []
    where = " at some use of the marked weights" if diagnosis.marks else ""
    return [f"Gradients are {diagnosis.verdict}{where}. analysis.gradient_flow says why."]


def gaps_of(anatomy: Anatomy) -> list[str]:
    """A warning, if the run did what cannot be followed."""
    if not anatomy.gaps:
        return []
    how, _, line = anatomy.gaps[0].rpartition(" at ")
    where = shown(f"{how} at {os.path.basename(line)}")
    return [f"{where} takes a value out of the graph. Any flow through it is not shown."]
