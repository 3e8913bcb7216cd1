"""Takes the measurements. Results are plain data, as they go into the JSON file."""

import contextlib
import importlib.util
import statistics
import time

import numpy as np

from . import processes
from .adapters import ADAPTERS
from .workloads import WORKLOADS

TOLERANCE = 2e-3
"""How far, relatively, a library's first losses may be from ours for its time to count."""

PRODUCT_RATE = """
import numpy as np, timeit
a = np.ones((1536, 1536), np.float32)
print(2 * 1536**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=12)))
"""
IMPORT_TIME = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def missing(*modules: str) -> str | None:
    absent = [name for name in modules if importlib.util.find_spec(name) is None]
    return f'missing {absent[0]}: pip install ".[bench]"' if absent else None


def steps(workload: str, names: list[str], rounds: int, seconds: float) -> dict[str, dict]:
    """Each library in its own process. They take turns, and all but one are idle at any time."""
    results: dict[str, dict] = {}
    with contextlib.ExitStack() as stack:
        running, reference = {}, None
        for name in names:
            if WORKLOADS[workload].kind not in ADAPTERS[name].kinds:
                continue
            if problem := missing(*ADAPTERS[name].needs):
                results[name] = {"problem": problem}
                continue
            process = stack.enter_context(
                processes.Process("-m", "benchmarks.worker", name, workload)
            )
            try:
                results[name] = process.ask() | {"rounds": []}
            except RuntimeError as error:
                results[name] = {"problem": str(error)}
                continue
            reference = reference or results[name]["losses"]
            if np.allclose(results[name]["losses"], reference, rtol=TOLERANCE, atol=0):
                running[name] = process
            else:
                results[name]["problem"] = f"its losses differ from {reference}"
        for _ in range(rounds):
            for name, process in running.items():
                time.sleep(0.12)  # until the last library's idle threads have stopped spinning
                answer = process.ask(seconds)
                results[name]["rounds"].append(answer["seconds"])
                results[name]["peak_memory"] = answer["peak_memory"]
    for name in running:
        low, median, high = np.percentile(results[name]["rounds"], [25, 50, 75])
        results[name] |= {"median": median, "spread": (high - low) / median}
    return results


def product_rate() -> float:
    """Floating-point operations a second in a large float32 product, by NumPy's BLAS."""
    return processes.answer("-c", PRODUCT_RATE)


def import_times(modules: list[str], rounds: int) -> dict[str, float]:
    present = [name for name in modules if not missing(name)]
    times = [
        [processes.answer("-c", IMPORT_TIME.format(x)) for x in present] for _ in range(rounds)
    ]
    return dict(zip(present, np.median(times, axis=0), strict=True))


def whole_run(name: str, rounds: int) -> dict[str, dict]:
    if problem := missing("sklearn", *(["mlxtend"] if name != "digits" else [])):
        return {"problem": problem}
    runs: dict[str, list[dict]] = {"ours": [], "sklearn": []}
    for seed in range(rounds):
        for library, found in runs.items():
            found.append(processes.answer("-m", "benchmarks.whole_runs", library, name, str(seed)))
    return {
        library: {key: statistics.median(run[key] for run in found) for key in found[0]}
        for library, found in runs.items()
    }
