"""Times training and inference beside other libraries. Run nothing else meanwhile."""

import argparse
import importlib.metadata
import json
import os
import platform
import sys
from pathlib import Path

from . import measure, processes, report
from .adapters import ADAPTERS
from .whole_runs import RUNS
from .workloads import MAIN, SIBLINGS, WORKLOADS


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="xor, digits and mnist, in a minute")
    add("--siblings", action="store_true", help="the sizes that nothing is tuned on")
    add("--all", action="store_true", help="every workload and library, and import times")
    add("--workloads", nargs="+", choices=[*WORKLOADS, *RUNS])
    add("--peers", nargs="*", choices=list(ADAPTERS)[1:], help="by default, those that can win")
    add("--runs", type=int, default=1, help="measure so many times, and report medians")
    add("--avx2", action="store_true", help="hold the libraries to AVX2 on an AVX-512 machine")
    add("--out", type=Path, default=Path("out"), help="for the JSON, the tables and the chart")
    options = parser.parse_args(arguments)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.avx2 and platform.machine() != "x86_64":
        parser.error("--avx2 needs an x86-64 processor")
    return options


def chosen_workloads(options: argparse.Namespace) -> list[str]:
    if options.workloads or options.quick:
        return options.workloads or ["xor", "digits", "mnist"]
    if options.all:
        return [*WORKLOADS, *RUNS]
    return [*SIBLINGS, "odd-fit", "mnist-fit"] if options.siblings else [*MAIN, "fit"]


def chosen_libraries(options: argparse.Namespace, name: str) -> list[str]:
    workload, peers = WORKLOADS[name], options.peers
    if peers is None and options.quick:
        peers = ["jax.jit", "torch"]
    if peers is None:
        peers = [
            x for x, adapter in ADAPTERS.items() if options.all or adapter.by_default(workload)
        ]
    return [x for x in dict.fromkeys(["compiled", *peers]) if workload.kind in ADAPTERS[x].kinds]


def main(arguments: list[str] | None = None) -> dict:
    options = parse(arguments)
    if options.avx2:
        os.environ.update(processes.avx2_settings())
    packages = sorted({"numpy", *(x for adapter in ADAPTERS.values() for x in adapter.needs)})
    results = {
        "machine": f"{platform.platform()}, Python {platform.python_version()}",
        "threads": processes.THREADS,
        "held_to_avx2": options.avx2,
        "versions": {x: importlib.metadata.version(x) for x in packages if not measure.missing(x)},
        "import_times": measure.import_times(["tinygrad_math", *packages], 3)
        if options.all
        else {},
        "product_rate": 0.0,
        "rows": {},  # for each row, a list of its runs
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for _ in range(options.runs):
        results["product_rate"] = max(results["product_rate"], measure.product_rate())
        for name in chosen_workloads(options):
            if name in RUNS:
                rows = measure.whole_runs(name, 3)
            else:
                rows = {name: measure.steps(name, chosen_libraries(options, name), 5, 0.1)}
            for row, run in rows.items():
                results["rows"].setdefault(row, []).append(run)
                print(*report.main_row(row, [run]), sep="  ", file=sys.stderr)
            (options.out / "benchmark.json").write_text(json.dumps(results, indent=1))
    print(text := report.text(results))
    (options.out / "benchmark.md").write_text(text + "\n", encoding="utf-8")
    if problem := measure.missing("matplotlib"):
        print(f"\nNo chart: {problem}")
    else:
        report.chart(results, options.out / "benchmark.png")
    print(f"\nWrote {options.out / 'benchmark'}.*")
    return results


if __name__ == "__main__":
    main()
