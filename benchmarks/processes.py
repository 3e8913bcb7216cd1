"""Starts measurements in fresh processes, with the same threads and with empty compiler caches."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Process:
    """`python *arguments`, which prints its answers as lines of JSON."""

    def __init__(self, *arguments: str, threads: int = THREADS) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.errors = Path(self.folder.name, "errors")
        limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        caches = ("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR")
        settings = dict.fromkeys(limits, str(threads)) | dict.fromkeys(caches, self.folder.name)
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


def answer(*arguments: str, threads: int = THREADS):
    with Process(*arguments, threads=threads) as process:
        return process.ask()
