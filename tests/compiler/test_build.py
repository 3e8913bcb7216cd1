"""The C compiler and the cache: whatever state they are in, results are right."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math.compiler import budget, compiled
from tinygrad_math.compiler.backends.c import build, sources

HERE = Path(__file__).parent

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
with_zig = pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs ziglang")

PROGRAM = """
import numpy as np, tinygrad_math as tm
step = tm.jit(lambda x: x * x + 1, "c")
assert [step(np.arange(3.0) + i).tolist()[0] for i in range(4)] == [1, 2, 5, 10]
"""


def start(cache, *arguments, **settings):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)} | settings
    return subprocess.Popen([sys.executable, *(arguments or ["-c", PROGRAM])], env=environment)


def run_program():
    build._loaded.clear()
    exec(PROGRAM, {})


@posix_only
def test_processes_build_at_once_and_survive_a_damaged_cache(tmp_path):
    assert [x.wait() for x in [start(tmp_path) for _ in range(3)]] == [0, 0, 0]
    folder = tmp_path / "tinygrad_math"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.suffix for path in folder.iterdir()} == {".so"}
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:3000])
    assert start(tmp_path).wait() == 0
    assert all(path.stat().st_size > 3000 for path in folder.iterdir())


def test_the_cache_is_keyed_by_source_compiler_and_flags(builds, monkeypatch):
    run_program()
    run_program()
    assert len(builds) == 1
    monkeypatch.setenv("CC", f"{build.command_text()} -DANOTHER")
    run_program()
    assert len(builds) == 2


@posix_only
@pytest.mark.parametrize("fault", ["a file", "read-only", "open to all"])
def test_a_cache_that_cannot_be_used_is_left_alone(builds, tmp_path, monkeypatch, fault):
    folder = tmp_path / "tinygrad_math"
    if fault == "a file":
        folder.write_text("")
    else:
        folder.mkdir()
        folder.chmod(0o500 if fault == "read-only" else 0o777)
    if fault == "read-only":  # which does not stop root

        def refuse(**_):
            raise PermissionError

        monkeypatch.setattr(build.tempfile, "NamedTemporaryFile", refuse)
    run_program()
    assert len(builds) == 1 and not list(tmp_path.rglob("*.so"))


@posix_only
def test_the_cache_is_bounded(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "MAX_CACHED", 3)
    for i in range(5):
        source = f"int f(void) {{ return {i}; }}"
        assert build.load([source])[source].f() == i
    assert len(list(tmp_path.rglob("*.so"))) == 3


@pytest.mark.parametrize("command", ["no-such-compiler", "false", "true", "cc -Dword=?"])
def test_with_no_working_compiler(builds, monkeypatch, command):
    monkeypatch.setenv("CC", command)
    monkeypatch.setattr(budget, "BUILD_COST", 0)
    with pytest.warns(tm.NotCompiledWarning, match="NumPy.*pip install ziglang") as caught:
        for step in (tm.jit(lambda x: x * 2), tm.jit(lambda x: x + x)):
            assert [step(np.array(i)).item() for i in range(6)] == [0, 2, 4, 6, 8, 10]
    assert len(caught) == 1
    count = tm.Tensor(0)
    insisting, done = tm.jit(lambda: setattr(count, "data", count + 1), "c"), 0
    with pytest.raises(RuntimeError, match="Install gcc or clang"):
        for _ in range(3):
            insisting()
            done += 1
    assert count.item() == done


@with_zig
def test_zig_builds_where_the_path_has_no_compiler(tmp_path):
    assert start(os.environ["XDG_CACHE_HOME"], PATH=str(tmp_path), CC="").wait() == 0


@with_zig
@pytest.mark.parametrize(
    ("system", "chosen"), [("linux", "cc"), ("darwin", "zig"), ("win32", "zig")]
)
def test_only_on_linux_is_cc_preferred_to_zig(monkeypatch, system, chosen):
    with monkeypatch.context() as patch:
        patch.delenv("CC", raising=False)
        patch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
        patch.setattr(sys, "platform", system)
        assert Path(shlex.split(build.command_text())[0]).name == chosen
        patch.setenv("CC", "mine")
        assert build.command_text() == "mine"


@posix_only
def test_a_compiler_whose_path_has_a_space(builds, tmp_path, monkeypatch):
    program = tmp_path / "Program Files"
    program.write_text(f'#!/bin/sh\nexec {build.command_text()} "$@"')
    program.chmod(0o700)
    monkeypatch.setenv("CC", str(program))
    run_program()
    assert len(builds) == 1


def test_auto_builds_once_it_would_repay_itself(builds, monkeypatch):
    monkeypatch.setattr(budget, "BUILD_COST", 1000)
    step = tm.jit(lambda x: x * x + 2)
    assert [step(np.array(i)).item() for i in range(20)] == [i * i + 2 for i in range(20)]
    assert not builds
    assert [step(np.array(i)).item() for i in range(99)] == [i * i + 2 for i in range(99)]
    assert builds == [step.source]
    foreseen = tm.jit(lambda x: x * x - 2)
    compiled.expect_calls(foreseen, 10_000)
    assert [foreseen(np.array(i)).item() for i in range(3)] == [-2, -1, 2]
    assert len(builds) == 2


def test_auto_does_not_record_for_a_few_calls(recordings):
    step = tm.jit(lambda x: x * x)
    compiled.expect_calls(step, 4)
    assert [step(np.array(i)).item() for i in range(4)] == [0, 1, 4, 9]
    assert not recordings


@posix_only
def test_a_forked_process_can_use_the_threads(tmp_path):
    program = """
import os, numpy as np, tinygrad_math as tm
step, x = tm.jit(lambda x: x @ x, "c"), np.ones((200, 200))
right = lambda: all((step(x).numpy() == 200).all() for _ in range(5))
assert right()
if not (child := os.fork()):
    os._exit(not right())
assert os.waitpid(child, 0)[1] == 0
"""
    assert start(os.environ["XDG_CACHE_HOME"], "-c", program).wait(60) == 0


TESTED = ("kernels", "state", "windows", "padding", "groups")


def kernel_tests(cache, selection, **settings):
    files = [str(HERE / f"test_{x}.py") for x in TESTED]
    files.append(str(HERE.parent / "linalg" / "test_in_c.py"))
    options = ["-q", "-x", "-s", "-p", "no:cacheprovider", "-k", selection]
    return start(cache, "-m", "pytest", *options, *files, **settings).wait()


def test_under_address_sanitizer(tmp_path):
    found = shutil.which("gcc") and subprocess.getoutput("gcc -print-file-name=libasan.so")
    if not (found and os.path.exists(found)):
        pytest.skip("needs gcc with AddressSanitizer")
    settings = {"LD_PRELOAD": found, "ASAN_OPTIONS": "detect_leaks=0"}
    selection = "(every_shape and float32) or threads_changes or (200_adam and not numpy) or edges"
    selection += " or (large_triangles and 33)"
    assert kernel_tests(tmp_path, selection, CC="gcc -fsanitize=address", **settings) == 0


@posix_only
@pytest.mark.parametrize(
    "command", ["clang", "gcc -mno-avx512f", "gcc -mno-avx", "gcc -mno-avx -DBYTES=64"]
)
def test_other_compilers_and_instruction_sets(tmp_path, command):
    """The last has the tiles of AVX-512 on any processor."""
    if not shutil.which(command.split()[0]) or ("-m" in command and platform.machine() != "x86_64"):
        pytest.skip(f"needs {command}")
    assert (
        kernel_tests(
            tmp_path, "every_shape or extremes or long_sums or large_triangles", CC=command
        )
        == 0
    )


@pytest.mark.parametrize("bits", [32, 64])
def test_on_arm(tmp_path, bits):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs a cross compiler and QEMU")
    parts = [
        sources.driver_source(),
        sources.text("vectors.h", bits),
        *map(sources.text, ["product.h", "product.c"]),
    ]
    parts += [sources.text("elementary.h", bits), (HERE / "on_arm.c").read_text()]
    (tmp_path / "all.c").write_text("\n".join(parts))
    flags = [flag for flag in build.FLAGS if not flag.startswith("-m")]
    command = ["aarch64-linux-gnu-gcc", *flags, "-static", "all.c", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.run(["qemu-aarch64", tmp_path / "a.out"]).returncode == 0
