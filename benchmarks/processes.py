"""Starts measurements in fresh processes, with the same threads.

Our cache of builds starts empty. torch.compile keeps its own, since it would take minutes to fill.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_dispatch__

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def avx2_settings() -> dict[str, str]:
    """The environment that holds libraries to AVX2. onnxruntime has no such switch."""
    wider = [x for x in __cpu_dispatch__ if x.startswith(("AVX512", "X86_V4"))]
    return {
        "CC": f"{os.environ.get('CC') or 'cc'} -mno-avx512f",  # which outranks -march=native
        "NPY_DISABLE_CPU_FEATURES": " ".join(wider),
        "OPENBLAS_CORETYPE": "Haswell",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "XLA_FLAGS": f"--xla_cpu_max_isa=AVX2 {os.environ.get('XLA_FLAGS', '')}".strip(),
    }


class Process:
    """`python *arguments`, which prints its answers as lines of JSON."""

    def __init__(self, *arguments: str, threads: int = THREADS, cache: str = "") -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.errors = Path(self.folder.name, "errors")
        limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        settings = dict.fromkeys(limits, str(threads))
        settings["XDG_CACHE_HOME"] = cache or self.folder.name
        with self.errors.open("w") as errors:
            self.child = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=Path(__file__).parent.parent,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def ask(self, line: object = None):
        if line is not None:
            print(line, file=self.child.stdin, flush=True)
        if answer := self.child.stdout.readline():
            return json.loads(answer)
        self.child.wait()
        raise RuntimeError(["no answer", *self.errors.read_text().strip().splitlines()][-1])

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.communicate()
        self.folder.cleanup()


def answer(*arguments: str, threads: int = THREADS, cache: str = ""):
    with Process(*arguments, threads=threads, cache=cache) as process:
        return process.ask()
