"""One library on one workload, in a process of its own. It answers each line of input in JSON.

It says when it has imported the library. The first line then starts the checked steps, and each
later one gives the seconds that a round of timing should take.
"""

import contextlib
import importlib
import itertools
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

from . import workloads
from .adapters import ADAPTERS

CHECKED_STEPS = 6
OFTEN = 2.0
"""Seconds for which `predict` is called before it is timed."""


def timed(step, batches, calls: int) -> float:
    """Seconds a step, with the wait for a library that works asynchronously."""
    chosen = list(itertools.islice(itertools.cycle(batches), calls))
    start = time.perf_counter()
    for batch in chosen:
        result = step(*batch)
    np.asarray(result[-1]) if isinstance(result, list) else summary(result)
    return (time.perf_counter() - start) / calls


def summary(result) -> float:
    """A number to check: the size of a loss, of an output's first entries, or of all gradients."""
    if isinstance(result, list):
        return float(np.linalg.norm([np.linalg.norm(np.asarray(x)) for x in result]))
    if not getattr(result, "ndim", 0):
        return result.item() if hasattr(result, "item") else result
    return float(np.linalg.norm(np.asarray(result).ravel()[:3]))


def _status(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def peak_memory() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return _status("VmHWM")  # ru_maxrss starts from the size of the process that started this one


class Memory:
    """How far the peak rises from now on."""

    def __init__(self) -> None:
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak so far
        self.start = self._peaks()

    def growth(self) -> dict[str, int]:
        return {key: max(0, x - self.start[key]) for key, x in self._peaks().items()}

    def _peaks(self) -> dict[str, int]:
        """All that is `resident`, and the `memory` that is left without the libraries' code."""
        peak, code = peak_memory(), _status("RssFile") if sys.platform == "linux" else 0
        return {"resident": peak, "memory": peak - code}


def main(name: str, workload_name: str) -> None:
    adapter, workload = ADAPTERS[name], workloads.find(workload_name)
    module = importlib.import_module(f"benchmarks.adapters.{adapter.module}")
    print("{}", flush=True)
    input()
    memory = Memory()
    step, batches = module.make(workload, **adapter.options)
    start, checked = time.perf_counter(), itertools.islice(itertools.cycle(batches), CHECKED_STEPS)
    losses = [summary(step(*batch)) for batch in checked]
    first = time.perf_counter() - start  # every compiler here has run its compiled code by now
    if workload.kind == "predict":
        while time.perf_counter() < start + OFTEN:
            timed(step, batches, 100)
        losses += [summary(step(*batch)) for batch in batches]
    each = timed(step, batches, 1)
    answer = {"losses": losses, "first_steps": first, **memory.growth()}
    print(json.dumps(answer), flush=True)
    for line in sys.stdin:
        seconds = float(line)
        each = timed(step, batches, max(1, round(seconds / 4 / each)))  # warms caches and threads
        each = timed(step, batches, max(2, round(seconds / each)))
        print(json.dumps({"seconds": each, **memory.growth()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
