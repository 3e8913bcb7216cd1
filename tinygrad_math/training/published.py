"""Weights as they are published: a file, shards with an index, or a folder that holds either.

In a folder, the order of preference is `model.safetensors`, its index, the only index, and the only
`*.safetensors` file. Links are followed. Each shard must lie within its index's folder, and hold
just the keys listed for it.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from . import storage
from .tensor_files import Entry

Rename: TypeAlias = Callable[[str], str | None]

_INDEX = "*.safetensors.index*.json"
_PREFERRED = ("model.safetensors", "model.safetensors.index.json", _INDEX, "*.safetensors")


def read(path: Path, files: ExitStack) -> tuple[dict[str, Any] | None, dict[str, Entry]]:
    """Our header, if there is one, and the tensors. They can be read until `files` is closed."""
    path = _weights_in(path) if path.is_dir() else path
    if not path.match(_INDEX):
        return storage.read(files.enter_context(path.open("rb")))
    tensors: dict[str, Entry] = {}
    for shard, listed in _shards(path).items():
        if not (path.parent / shard).is_file():
            raise FileNotFoundError(
                f"Cannot load {path}: its shard {shard!r} is missing. Download it to that folder."
            )
        try:
            _, held = storage.read(files.enter_context((path.parent / shard).open("rb")))
        except ValueError as error:
            raise ValueError(f"as for the shard {shard!r}, {error}") from None
        if odd := listed.symmetric_difference(held):
            raise ValueError(
                f"the shard {shard!r} {'holds' if min(odd) in held else 'lacks'} {min(odd)!r}, "
                "and the index says otherwise. Download all the files again, from one revision."
            )
        tensors |= held
    return None, tensors


def _weights_in(folder: Path) -> Path:
    for pattern in _PREFERRED:
        found = sorted(x.name for x in folder.iterdir() if x.match(pattern) and x.name[0] != ".")
        if len(found) > 1:
            raise ValueError(f"it holds several files, {found!r:.200}. Give the path of one.")
        if found:
            return folder / found[0]
    raise FileNotFoundError(
        f"Cannot load {folder}: this folder has no *.safetensors file, and no index of shards. "
        "Download the weights in that format, or give the file's own path."
    )


def _shards(index: Path) -> dict[str, set[str]]:
    """Each shard's name, with its keys. Names are judged as written, since a cache holds links."""
    shards: dict[str, set[str]] = {}
    try:
        for key, shard in json.loads(index.read_bytes())["weight_map"].items():
            shards.setdefault(shard, set()).add(key)
        paths = {shard: PureWindowsPath(shard) for shard in shards}  # it knows both separators
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            'the index is not JSON with a "weight_map" from keys to files. Download it again.'
        ) from None
    for shard, path in paths.items():
        if path.anchor or ".." in path.parts:
            raise ValueError(
                f"the index names the shard {shard!r}, which leaves its folder. Keep the shards "
                "beside the index, and give it their plain names."
            )
    return shards


def renamed(keys: Iterable[str], rename: Rename | None) -> dict[str, str]:
    """The file's key for each new name."""
    origins: dict[str, str] = {}
    for key in keys:
        if (name := key if rename is None else rename(key)) is None:
            continue
        if not isinstance(name, str):
            raise TypeError(
                f"rename returns the model's key, or None to skip one, but for {key!r} it gave "
                f"{name!r:.60}."
            )
        if origins.setdefault(name, key) != key:
            raise ValueError(
                f"rename gives both {origins[name]!r} and {key!r} the name {name!r}. Return None "
                "for one of them."
            )
    return origins
