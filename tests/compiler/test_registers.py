"""A product's sums stay in registers. With them in memory, it is 2 to 5 times slower."""

import importlib.util
import platform
import re
import shutil
import subprocess
import sys

import pytest

from tinygrad_math.compiler.backends.c import build, sources

ZIG = [sys.executable, "-m", "ziglang", "cc", "-target"]

# Each has the vectors across its widest tile.
TARGETS = {
    "gcc, AVX2": (["gcc", "-march=haswell"], 2),
    "gcc, AVX-512": (["gcc", "-march=skylake-avx512"], 4),
    "clang, AVX2": (["clang", "-march=znver3"], 2),
    "clang, AVX-512": (["clang", "-march=skylake-avx512"], 4),
    "zig, AVX2": ([*ZIG, "x86_64-linux", "-march=znver3"], 2),
    "zig, AVX-512": ([*ZIG, "x86_64-linux", "-march=skylake_avx512"], 4),
    "zig, Apple": ([*ZIG, "aarch64-macos"], 4),
}

LABEL_OR_JUMP = r"\n\.?L\w+:|\t(?:j|b\.)\w+\s"
MULTIPLY_ADD = r"vfmadd|fmla"
STORE = r"vmov\w+\s+%[xyz]mm\d+, \S*\(|\sst[rp]\s+q"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs compilers for x86")
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("target", TARGETS)
def test_each_tile_is_one_unrolled_loop_that_stores_nothing(tmp_path, target, bits):
    command, wide = TARGETS[target]
    if not (importlib.util.find_spec("ziglang") if "zig" in target else shutil.which(command[0])):
        pytest.skip(f"needs {target}")
    (tmp_path / "p.c").write_text(sources.library("product.h", "product.c", bits=bits))
    flags = [x for x in build.FLAGS if not x.startswith("-march")]
    subprocess.run([*command, *flags, "-S", "p.c", "-o", "p.s"], cwd=tmp_path, check=True)
    pattern = r"^_?tile_(\d)_(\d|WIDE)[.\w]*:(.*?)\.cfi_endproc"
    tiles = re.findall(pattern, (tmp_path / "p.s").read_text(), re.DOTALL | re.MULTILINE)
    assert len(tiles) == 4
    for rows, vectors, code in tiles:
        [loop] = [x for x in re.split(LABEL_OR_JUMP, code) if re.search(MULTIPLY_ADD, x)]
        sums = int(rows) * (wide if vectors == "WIDE" else int(vectors))
        assert len(re.findall(MULTIPLY_ADD, loop)) == sums
        assert not re.search(STORE, loop)
