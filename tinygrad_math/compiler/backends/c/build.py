"""Builds C sources into loaded libraries, through a private cache on disk."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAX_CACHED = 512
"""Libraries kept on disk, of some 20 KB each. Those unused longest are removed."""

_WINDOWS = sys.platform == "win32"
_SUFFIX = ".dll" if _WINDOWS else ".so"

# Apple's "arm64" needs no flag: its compilers assume an M1 or later.
_MACHINE_FLAGS = {
    **dict.fromkeys(["x86_64", "AMD64"], ("-march=native", "-mprefer-vector-width=512")),
    "aarch64": ("-mcpu=native",),
}
# Never -ffast-math, which breaks NaN. With no contraction, arithmetic rounds exactly as NumPy's.
# Zig would add its sanitizer but for -O2, and debugging information but for -g0.
FLAGS = (
    *("-O2", "-ftree-vectorize", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"),
    *("-ffp-contract=off", "-fwrapv", "-fPIC", "-pthread", "-g0"),
    *_MACHINE_FLAGS.get(platform.machine(), ()),
)

_MACROS = ["-", "-E", "-dM"]

_loaded: dict[str, ctypes.CDLL] = {}
_identities: dict[str, str] = {}  # by command


class BuildError(RuntimeError):
    """There is no C compiler that works."""

    def __init__(self, command: str, cause: str) -> None:
        super().__init__(command, cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"The C compiler {self.args[0]!r} did not work ({self.cause}). Get one with "
            "`pip install ziglang`, which is this package's `compiler` extra. Install gcc or clang "
            "if you prefer, name one in the environment variable CC, or use backend='numpy'."
        )


def command_text() -> str:
    """$CC, or else `cc` or Zig's compiler.

    Only on Linux does `cc` come first. Every Mac has one, which may do no more than offer to
    install Xcode, and on Windows it is likely to be a gcc that system.h refuses.
    """
    if named := os.environ.get("CC"):
        return named
    if sys.platform == "linux" and shutil.which("cc"):
        return "cc"
    zig = importlib.util.find_spec("ziglang")
    return (
        shlex.join([str(Path(zig.origin).with_name("zig")), "cc"]) if zig and zig.origin else "cc"
    )


def _words(command: str) -> list[str]:
    """A command is a program's path, spaces and all, or else words as a shell reads them."""
    if shutil.which(command):
        return [command]
    return shlex.split(command.replace("\\", "/") if _WINDOWS else command)


def _start(command: str, arguments: list[str], **environment: str) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            [*_words(command), *FLAGS, "-x", "c", *arguments],
            env=os.environ | environment,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, ValueError) as error:
        raise BuildError(command, str(error)) from None


def _finish(command: str, process: subprocess.Popen[str]) -> str:
    try:
        output, messages = process.communicate(timeout=20 if "ziglang" in command else None)
    except subprocess.TimeoutExpired:
        print("Zig's first build makes its C library too, and can take minutes.", file=sys.stderr)
        output, messages = process.communicate()
    if process.returncode:
        errors = [line.rpartition(".c:")[2] for line in messages.splitlines() if "error" in line]
        raise BuildError(command, errors[0] if errors else f"status {process.returncode}")
    return output


def _identify(command: str, process: subprocess.Popen[str]) -> str:
    """The predefined macros name the compiler's version and every feature of this processor."""
    macros = sorted(_finish(command, process).splitlines())
    return _identities.setdefault(command, "\n".join([command, *FLAGS, *macros]))


def compiler() -> str:
    """All that a build depends on besides its source. Raises BuildError if there is no compiler."""
    command = command_text()
    return _identities.get(command) or _identify(command, _start(command, _MACROS))


@contextlib.contextmanager
def identifying() -> Iterator[None]:
    """Run a block, during which another process finds what `compiler` will return."""
    command, process = command_text(), None
    with contextlib.suppress(BuildError):
        process = None if command in _identities else _start(command, _MACROS)
    try:
        yield
    finally:
        with contextlib.suppress(BuildError):
            _ = process and _identify(command, process)


def _folder() -> Path | None:
    """The cache, unless it cannot be made or another user could put code into it."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tinygrad_math"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder) else None
    except (OSError, RuntimeError):
        return None


def _is_private(folder: Path) -> bool:
    if sys.platform == "win32":  # which has no modes, and keeps others out of a user's home
        return folder.resolve().is_relative_to(Path.home().resolve())
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _cached(folder: Path, key: str) -> ctypes.CDLL | None:
    """A file's name ends in its checksum, since loading a damaged library can end the process."""
    for path in folder.glob(f"{key}-*{_SUFFIX}"):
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
        os.replace(file.name, folder / f"{key}-{_digest(data)}{_SUFFIX}")
        files = [*folder.glob(f"*{_SUFFIX}"), *folder.glob("*.part")]
        for path in sorted(files, key=lambda path: path.stat().st_mtime)[:-MAX_CACHED]:
            with contextlib.suppress(PermissionError):  # Windows keeps a library that is loaded
                path.unlink()


def _build(source: str, path: Path) -> subprocess.Popen[str]:
    path.with_suffix(".c").write_text(source, encoding="utf-8")
    arguments = [str(path.with_suffix(".c")), "-shared", "-o", str(path), "-lm"]
    # Left to itself, Zig keeps every object file for ever.
    return _start(command_text(), arguments, ZIG_LOCAL_CACHE_DIR=str(path.parent))


def _build_all(sources: dict[str, str], folder: Path | None) -> None:
    """Side by side, in processes. Python may refuse a new thread once its main one has ended."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,  # if loaded from there
        contextlib.ExitStack() as running,
    ):
        paths = {key: Path(scratch) / f"{key}{_SUFFIX}" for key in sources}
        builds = {key: running.enter_context(_build(sources[key], paths[key])) for key in sources}
        for key, path in paths.items():
            _finish(command_text(), builds[key])
            if folder:
                _keep(folder, key, path.read_bytes())
            _loaded.setdefault(key, (folder and _cached(folder, key)) or ctypes.CDLL(str(path)))


def load(sources: list[str]) -> dict[str, ctypes.CDLL]:
    """The library for each source, from memory, from the cache or newly built."""
    identity = compiler()
    keys = {source: _digest((identity + source).encode()) for source in sources}
    missing = {key: source for source, key in keys.items() if key not in _loaded}
    folder = _folder() if missing else None
    for key in list(missing):
        if library := folder and _cached(folder, key):
            _loaded.setdefault(key, library)
            del missing[key]
    try:
        if missing:
            _build_all(missing, folder)
    except OSError as error:
        raise BuildError(command_text(), f"{error}; TMPDIR names the folder to build in") from None
    return {source: _loaded[key] for source, key in keys.items()}
