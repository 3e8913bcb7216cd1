"""Times whole training steps beside other libraries. Run nothing else meanwhile."""

import argparse
import importlib.metadata
import json
import platform
import sys
from pathlib import Path

from . import measure, processes, report
from .adapters import ADAPTERS, OURS
from .whole_runs import RUNS
from .workloads import MAIN, WORKLOADS


def main(arguments: list[str] | None = None) -> dict:
    peers = [name for name in ADAPTERS if name not in OURS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="xor, digits and mnist, in a minute")
    parser.add_argument("--all", action="store_true", help="also other sizes, losses and float64")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--peers", nargs="*", choices=peers)
    parser.add_argument("--out", type=Path, default=Path("out"), help="for the JSON and the chart")
    options = parser.parse_args(arguments)
    workloads, rounds, seconds = list(WORKLOADS if options.all else MAIN), 9, 0.25
    if options.quick:
        workloads, peers, rounds, seconds = ["xor", "digits", "mnist"], ["jax.jit", "torch"], 5, 0.1
    peers = peers if options.peers is None else options.peers
    packages = sorted({"numpy", *(x for name in peers for x in ADAPTERS[name].needs)})
    results = {
        "machine": f"{platform.platform()}, Python {platform.python_version()}",
        "threads": processes.THREADS,
        "versions": {x: importlib.metadata.version(x) for x in packages if not measure.missing(x)},
        "product_rate": 0.0,
        "steps": {},
    }
    for workload in options.workloads or workloads:
        print(f"timing {workload}", file=sys.stderr)
        # The best of many moments, since a shared machine can run at half speed for seconds.
        results["product_rate"] = max(results["product_rate"], measure.product_rate())
        results["steps"][workload] = measure.steps(workload, [*OURS, *peers], rounds, seconds)
    whole = not (options.quick or options.workloads)
    modules = ["tinygrad_math", *(packages if whole else ["numpy"])]
    results["import_times"] = measure.import_times(modules, 5 if whole else 3)
    results["whole_runs"] = {name: measure.whole_run(name, 5) for name in RUNS if whole}
    print(report.text(results))
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "benchmark.json").write_text(json.dumps(results, indent=1))
    print(f"\nWrote {options.out / 'benchmark.json'}")
    if problem := measure.missing("matplotlib"):
        print(f"No chart: {problem}")
    else:
        report.chart(results, options.out / "benchmark.png")
        print(f"Wrote {options.out / 'benchmark.png'}")
    return results


if __name__ == "__main__":
    main()
