"""Builds the runtime and the kernels of compiled_steps.py for Windows and macOS, and runs none."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import compiled_steps

from tinygrad_math.compiler.backends.c import build

# To link for Windows, Zig would first spend minutes on its C library. under_wine.py does that.
TARGETS = [
    "-target x86_64-windows-gnu -mcpu=x86_64_v3 -c",
    "-target aarch64-macos -shared -lm",
    "-target x86_64-macos -mcpu=x86_64_v3 -shared -lm",
]
FLAGS = [flag for flag in build.FLAGS if not flag.startswith("-m")]


def cross_compile(source, target):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "library.c").write_text(source, "utf-8")
        zig = [sys.executable, "-m", "ziglang", "cc", *FLAGS, *target.split()]
        subprocess.run([*zig, "library.c", "-o", "library"], cwd=folder, check=True)


with mock.patch.object(build, "load", wraps=build.load) as load:
    compiled_steps.main()
sources = {source for call in load.call_args_list for source in call.args[0]}
with ThreadPoolExecutor(2) as pool:
    for target in TARGETS:
        built = list(pool.map(cross_compile, sources, [target] * len(sources)))
        print(f"Built {len(built)} libraries with {target}")
