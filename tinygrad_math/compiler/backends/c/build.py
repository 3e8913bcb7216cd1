"""Builds C sources into loaded libraries, through a private cache on disk."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MAX_CACHED = 512
"""Libraries kept on disk, of some 20 KB each. Those unused longest are removed."""

_MACHINE_FLAGS = {
    "x86_64": ("-march=native", "-mprefer-vector-width=512"),
    "aarch64": ("-mcpu=native",),
}
# Never -ffast-math, which breaks NaN. With no contraction, arithmetic rounds exactly as NumPy's.
FLAGS = (
    *("-O2", "-ftree-vectorize", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"),
    *("-ffp-contract=off", "-fwrapv", "-fPIC", "-pthread"),
    *_MACHINE_FLAGS.get(platform.machine(), ()),
)

_loaded: dict[str, ctypes.CDLL] = {}


class BuildError(RuntimeError):
    """There is no C compiler that works."""

    def __init__(self, command: str, cause: str) -> None:
        super().__init__(command, cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"The C compiler {self.args[0]!r} did not work ({self.cause}). Install gcc or clang, "
            "name one in the environment variable CC, or use backend='numpy'."
        )


def command_text() -> str:
    return os.environ.get("CC") or "cc"


def _compile(command: str, arguments: list[str], source: str) -> str:
    try:
        done = subprocess.run(
            [*shlex.split(command), *FLAGS, "-x", "c", "-", *arguments],
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, ValueError) as error:
        raise BuildError(command, str(error)) from None
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise BuildError(command, errors[0] if errors else f"status {done.returncode}")
    return done.stdout


@functools.cache
def _identity(command: str) -> str:
    """The predefined macros name the compiler's version and every feature of this processor."""
    macros = sorted(_compile(command, ["-E", "-dM"], "").splitlines())
    return "\n".join([command, *FLAGS, *macros])


def compiler() -> str:
    """All that a build depends on besides its source. Raises BuildError if there is no compiler."""
    return _identity(command_text())


def _folder() -> Path | None:
    """The cache, unless it cannot be made or another user could put code into it."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tinygrad_math"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    mine = hasattr(os, "getuid") and status.st_uid == os.getuid()
    return folder if mine and not status.st_mode & 0o022 else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _cached(folder: Path, key: str) -> ctypes.CDLL | None:
    """A file's name ends in its checksum, since loading a damaged library can end the process."""
    for path in folder.glob(f"{key}-*.so"):
        with contextlib.suppress(OSError):
            if path.stem == f"{key}-{_digest(path.read_bytes())}":
                library = ctypes.CDLL(str(path))
                with contextlib.suppress(OSError):
                    os.utime(path)
                return library
            path.unlink()
    return None


def _keep(folder: Path, key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".part", delete=False) as file:
            file.write(data)
        os.replace(file.name, folder / f"{key}-{_digest(data)}.so")
        files = [*folder.glob("*.so"), *folder.glob("*.part")]
        for path in sorted(files, key=lambda path: path.stat().st_mtime)[:-MAX_CACHED]:
            path.unlink()


def _build(source: str, folder: Path | None, key: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / f"{key}.so"
        _compile(command_text(), ["-shared", "-o", str(path), "-lm"], source)
        try:
            data = path.read_bytes()
            if folder:
                _keep(folder, key, data)
            return (folder and _cached(folder, key)) or ctypes.CDLL(str(path))
        except OSError as error:
            raise BuildError(command_text(), str(error)) from None


def load(sources: list[str]) -> dict[str, ctypes.CDLL]:
    """The library for each source. Those that are not cached are built side by side."""
    keys = {source: _digest((compiler() + source).encode()) for source in sources}
    missing = [source for source in sources if keys[source] not in _loaded]
    folder = _folder() if missing else None

    def fetch(source: str) -> None:
        key = keys[source]
        _loaded.setdefault(key, (folder and _cached(folder, key)) or _build(source, folder, key))

    with ThreadPoolExecutor() as pool:
        list(pool.map(fetch, missing))
    return {source: _loaded[key] for source, key in keys.items()}
