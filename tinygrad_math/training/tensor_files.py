"""The safetensors format, read and written a piece at a time.

A file is 8 bytes that give its header's length, that header in JSON, and the tensors' bytes. The
safetensors package checks it. Its own reader would keep the whole file mapped, and lacks bfloat16.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import safetensors

from ..autodiff.internal import Array
from ..nn.loading import Stored

_PIECE = 1 << 16
"""The elements that are moved at a time."""

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"{kind.upper()}{8 * n}": np.dtype(f"<{kind}{n}") for kind in "iu" for n in (1, 2, 4, 8)},
    **{f"F{8 * n}": np.dtype(f"<f{n}") for n in (2, 4, 8)},
}
_CODES = {dtype.name: code for code, dtype in _DTYPES.items()}


class Entry(Stored):
    """One tensor of an open file."""

    def __init__(self, file: BinaryIO, name: str, fields: Mapping[str, Any], start: int) -> None:
        self.file, self.name, self.code = file, name, fields["dtype"]
        self.shape, self.start = tuple(fields["shape"]), start + fields["data_offsets"][0]

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.code not in (*_DTYPES, "BF16"):
            raise ValueError(
                f"{self.name!r} has the dtype {self.code}, which a tensor cannot hold. Use weights "
                "in float32, float16 or bfloat16."
            )
        return np.dtype(_DTYPES.get(self.code, np.dtype(np.float32)).name)

    def pieces(self) -> Iterator[Array]:
        size, stored = math.prod(self.shape), _DTYPES["U16" if self.code == "BF16" else self.code]
        for first in range(0, size, _PIECE):
            piece = np.empty(min(_PIECE, size - first), stored)
            self.file.seek(self.start + first * stored.itemsize)
            if self.file.readinto(piece.data) != piece.nbytes:  # type: ignore[attr-defined]
                raise OSError(f"{self.file.name} was cut short while it was read. Load it again.")
            if self.code == "BF16":  # which is the upper half of a float32
                piece = (piece.astype(np.uint32) << 16).view(np.float32)
            yield piece


def contents(file: BinaryIO) -> tuple[dict[str, str], dict[str, Entry]]:
    """The metadata and the tensors of a file, which must stay open while they are in use."""
    try:
        with safetensors.safe_open(file.name, "numpy"):
            pass
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"it is not a whole safetensors file ({error}). It is truncated or damaged, or in "
            "another format: from PyTorch, write it with safetensors.torch.save_file."
        ) from None
    length = int.from_bytes(file.read(8), "little")
    header = json.loads(file.read(length))
    metadata = header.pop("__metadata__", None) or {}
    return metadata, {name: Entry(file, name, x, 8 + length) for name, x in header.items()}


def layout(
    metadata: Mapping[str, str], tensors: Mapping[str, Array]
) -> tuple[bytes, dict[str, int]]:
    """All that comes before the tensors in their file, and the position of each."""
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name in sorted(tensors, key=lambda name: (-tensors[name].itemsize, name)):  # so, aligned
        x = tensors[name]
        if x.dtype.name not in _CODES:
            raise TypeError(f"A file cannot hold {name!r} in {x.dtype}. Cast it to float64.")
        span = [end, end := end + x.nbytes]
        header[name] = {"dtype": _CODES[x.dtype.name], "shape": x.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    positions = {name: 8 + len(text) + header[name]["data_offsets"][0] for name in tensors}
    return len(text).to_bytes(8, "little") + text, positions


def written(file: BinaryIO, position: int, array: Array) -> Iterator[Array]:
    """Write the array, and yield what was written, even if another thread is changing it."""
    file.seek(position)
    vector = array.reshape(-1)
    for first in range(0, vector.size, _PIECE):
        piece = vector[first : first + _PIECE].astype(array.dtype.newbyteorder("<"))
        file.write(piece.data)
        yield piece
