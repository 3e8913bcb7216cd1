"""Whether our peak memory is linear in the batch and in the length: `python -m benchmarks.growth`.

The bend is the slope from 5 to 10 times the size, over the slope from 1 to 5 times. It is 1 for
linear growth and 2.5 for quadratic, which is the nature of gp's kernel matrix.
"""

import argparse

from . import measure, report
from .workloads import MAIN, WORKLOADS

FACTORS = 1, 5, 10
NOISE = 10e6
"""Bytes of growth below which a bend would show only the allocator's habits."""


def bend(small: int, middle: int, large: int) -> str:
    if large - small < NOISE:
        return "–"
    return f"{(large - middle) / 5 / (max(middle - small, 1) / 4):.1f}"


def row(name: str, axis: str) -> list[str]:
    runs = [measure.steps(f"{name}:{axis}:{k}", ["compiled"], 0, 0)["compiled"] for k in FACTORS]
    cells = [x.get("problem") or report.megabytes(x["memory"]) for x in runs]
    sizes = [x["memory"] for x in runs if "memory" in x]
    return [name, axis, *cells, bend(*sizes) if len(sizes) == len(runs) else "–"]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(MAIN))
    print(report.table(["", "larger", *(f"{k}×" for k in FACTORS), "bend"], []))
    for name in parser.parse_args(arguments).workloads:
        for axis in ("batch", "length"):
            if getattr(WORKLOADS[name], axis) > 1:
                print(f"| {' | '.join(row(name, axis))} |", flush=True)


if __name__ == "__main__":
    main()
