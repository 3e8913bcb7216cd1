"""Takes the measurements. Results are plain data, as they go into the JSON file."""

import contextlib
import functools
import importlib.util
import statistics
import tempfile
import time

import numpy as np

from . import processes
from .adapters import ADAPTERS, OURS

TOLERANCE = 2e-3
"""How far, relatively, a library's first losses may be from ours for its time to count."""

HOPELESS = 4
"""A peer that takes so many times as long as another gets no further rounds."""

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
        running = {}

        def ask(name: str, line: object = None) -> dict:
            try:
                return running[name].ask(line)
            except RuntimeError as error:
                results[name] = {"problem": str(error)}
                del running[name]
                return {}

        for name in names:
            if problem := missing(*ADAPTERS[name].needs):
                results[name] = {"problem": problem}
            else:
                process = processes.Process("-m", "benchmarks.worker", name, workload)
                running[name] = stack.enter_context(process)
        for name in list(running):
            ask(name)  # they import side by side
        reference = None
        for name in list(running):
            if answer := ask(name, "start"):
                results[name], reference = answer | {"rounds": []}, reference or answer["losses"]
                if not np.allclose(answer["losses"], reference, rtol=TOLERANCE, atol=0):
                    results[name]["problem"] = f"its losses differ from {reference}"
                    del running[name]
        for _ in range(rounds):
            for name in list(running):
                time.sleep(0.12)  # until the last library's idle threads have stopped spinning
                if answer := ask(name, seconds):
                    results[name]["rounds"].append(answer.pop("seconds"))
                    results[name] |= answer  # the memory
            best = {name: min(results[name]["rounds"]) for name in running if name not in OURS}
            for name in [name for name in best if best[name] > HOPELESS * min(best.values())]:
                del running[name]
    for result in results.values():
        if result.get("rounds"):
            result["median"] = statistics.median(result["rounds"])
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


def whole_runs(name: str, rounds: int) -> dict[str, dict]:
    """Two rows. The warm one is the same script again, with the cache that the cold one left."""
    rows = f"{name}-warm", f"{name}-cold"
    if problem := missing("sklearn", *(["mlxtend"] if name == "mnist-fit" else [])):
        return {row: {"sklearn": {"problem": problem}} for row in rows}
    runs = []
    for seed in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            run = functools.partial(processes.answer, "-m", "benchmarks.whole_runs", cache=cache)
            runs.append([run(library, name, str(seed)) for library in ("ours", "ours", "sklearn")])
    cold, warm, peer = (
        {key: statistics.median(run[key] for run in found) for key in found[0]}
        for found in zip(*runs, strict=True)
    )
    if min(cold["accuracy"], warm["accuracy"]) < peer["accuracy"] - 0.02:
        peer = {"problem": f"its accuracy of {peer['accuracy']:.3f} is well above ours"}
    return {x: {"compiled": y, "sklearn": peer} for x, y in zip(rows, (warm, cold), strict=True)}
