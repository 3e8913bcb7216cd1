"""One library on one workload, in a process of its own. It answers each line of input in JSON."""

import importlib
import itertools
import json
import resource
import sys
import time
from pathlib import Path

from .adapters import ADAPTERS
from .workloads import WORKLOADS

CHECKED_STEPS = 6


def timed(step, batches, calls: int) -> float:
    """Seconds a step. Reading the last loss waits for a library that works asynchronously."""
    chosen = list(itertools.islice(itertools.cycle(batches), calls))
    start = time.perf_counter()
    for batch in chosen:
        loss = step(*batch)
    loss.item() if hasattr(loss, "item") else loss
    return (time.perf_counter() - start) / calls


def peak_memory() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the size of the process that started this one.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main(name: str, workload: str) -> None:
    adapter = ADAPTERS[name]
    module = importlib.import_module(f"benchmarks.adapters.{adapter.module}")
    step, batches = module.make(WORKLOADS[workload], **adapter.options)
    losses, start = [], time.perf_counter()
    for batch in itertools.islice(itertools.cycle(batches), CHECKED_STEPS):
        loss = step(*batch)
        losses.append(loss.item() if hasattr(loss, "item") else loss)
    first = time.perf_counter() - start  # every compiler here has run its compiled code by now
    print(json.dumps({"losses": losses, "first_steps": first}), flush=True)
    each = timed(step, batches, 2)
    for line in sys.stdin:
        seconds = float(line)
        each = timed(step, batches, max(1, round(seconds / 4 / each)))  # warms caches and threads
        each = timed(step, batches, max(2, round(seconds / each)))
        print(json.dumps({"seconds": each, "peak_memory": peak_memory()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
