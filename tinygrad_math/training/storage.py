"""A safetensors file with a versioned header and a checksum, written whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..autodiff.internal import Array
from .tensor_files import Entry, contents, layout, written

if sys.platform != "win32":
    import fcntl

KEY = "tinygrad_math"
VERSION = 2
"""The newest format. A file is marked with the oldest that describes it."""

_DRAFT = ".tinygrad_math-{}.part"
"""The name of a file while it is being written, with 16 random hexadecimal digits."""


def _checksum(
    header: Mapping[str, Any],
    tensors: Mapping[str, Array | Entry],
    pieces: Callable[[str], Iterable[Array]],
) -> str:
    """SHA-256 of the header as JSON, and then of each tensor's name, dtype, shape and bytes."""
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, x in sorted(tensors.items()):
        digest.update(json.dumps([name, x.dtype.name, x.shape]).encode())
        for piece in pieces(name):
            digest.update(piece.data)
    return digest.hexdigest()


def write(path: Path, header: Mapping[str, Any], tensors: Mapping[str, Array]) -> None:
    header = {"version": 2 if "groups" in header.get("optimizer", ()) else 1, **header}

    def laid_out(checksum: str) -> tuple[bytes, dict[str, int]]:
        return layout({KEY: json.dumps({**header, "sha256": checksum})}, tensors)

    _, positions = laid_out("0" * 64)
    with _replacing(path) as file:
        checksum = _checksum(header, tensors, lambda k: written(file, positions[k], tensors[k]))
        file.seek(0)
        file.write(laid_out(checksum)[0])


def write_whole(path: Path, content: bytes) -> None:
    with _replacing(path) as file:
        file.write(content)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the path's place in one step, so an interruption leaves the old one."""
    path = path.resolve()  # a link stays a link
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}, as its folder does not exist. Create it.")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"Cannot save to {path}, which is not a file. Give a file's name.")
    for other in path.parent.glob(_DRAFT.format("[0-9a-f]" * 16)):
        with suppress(OSError):  # it is in use, gone already, or another user's
            _remove_if_abandoned(other)
    with _draft_in(path.parent) as draft:
        with draft.open("wb") as file:
            if path.is_file():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """A new, empty file, with a lock that lasts as long as the block or the process does."""
    draft = folder / _DRAFT.format(secrets.token_hex(8))
    try:
        with draft.open("xb") as file:
            if sys.platform == "win32":
                file.close()  # there, an open file cannot be renamed
            else:
                with suppress(OSError):  # the file system has no locks
                    fcntl.flock(file, fcntl.LOCK_EX)
            yield draft
    finally:
        draft.unlink(missing_ok=True)


def _remove_if_abandoned(draft: Path) -> None:
    """A draft that nobody has locked is a killed save's, unless its lock is yet to be taken."""
    status = draft.stat()
    old = time.time() - status.st_mtime > 3600
    if sys.platform == "win32":
        if old:
            draft.unlink()
    elif draft.is_file() and (status.st_size or old):
        with draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def read(file: BinaryIO) -> tuple[dict[str, Any] | None, dict[str, Entry]]:
    """The verified header, or None if another program wrote the file, and the tensors."""
    metadata, tensors = contents(file)
    if KEY not in metadata and not any('"architecture": {"type"' in x for x in metadata.values()):
        return None, tensors  # and not ours with a damaged key, which must not skip the checksum
    try:
        header = json.loads(metadata[KEY])
        version, recorded = header["version"], header.pop("sha256", None)
        newer = version > VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError("its header is damaged. Use another copy of the file.") from None
    if newer:
        raise ValueError(
            f"it is in format version {version}, and this release reads up to {VERSION}. Upgrade "
            "tinygrad-math."
        )
    if recorded != _checksum(header, tensors, lambda name: tensors[name].pieces()):
        raise ValueError(
            "its checksum does not match, so it was altered or damaged after it was saved. Use "
            "another copy of the file."
        )
    return header, tensors
