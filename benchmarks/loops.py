"""The gradient through a `scan` beside JAX's, and the memory that `tm.checkpoint` saves.

Run `python -m benchmarks.loops`, and nothing else meanwhile. Every run is a fresh process with an
empty cache. The figures for 1,000 steps are medians of runs that take turns.
"""

import argparse
import json
import time

import numpy as np

from . import formulas, measure, processes, report
from .worker import CHECKED_STEPS, peak_memory, timed

BLOCKS, LAYERS, BATCH, WIDTH = 8, 8, 1024, 64


def rk4(xp, scan, steps: int):
    """The squared error of a Lotka–Volterra path as a function of its rates, and its arguments."""

    def loss(p, data):
        return formulas.lotka_volterra(xp, scan, p, data[0], data)

    return loss, [
        np.array([1.1, 0.4, 0.1, 0.4]),
        np.random.default_rng(0).uniform(1, 5, (steps, 2)),
    ]


def network(wrap):
    """Blocks of tanh layers that share one matrix. `wrap` is applied to each block."""

    def block(w, x):
        for _ in range(LAYERS):
            x = np.tanh(x @ w)
        return x

    def loss(w, x):
        for _ in range(BLOCKS):
            x = wrap(block)(w, x)
        return (x**2).mean()

    normal = np.random.default_rng(0).normal
    return loss, [normal(0, WIDTH**-0.5, (WIDTH, WIDTH)), normal(size=(BATCH, WIDTH))]


def make(library: str, problem: str):
    """The function that gives a value and a gradient, and its arguments."""
    if library == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        loss, arguments = rk4(jax.numpy, jax.lax.scan, int(problem))
        return jax.jit(jax.value_and_grad(loss)), jax.device_put(arguments)
    import tinygrad_math as tm

    wrap = {"plain": lambda f: f, "checkpoint": tm.checkpoint}.get(problem)
    loss, arguments = network(wrap) if wrap else rk4(tm, tm.scan, int(problem))
    backend = "c" if library == "compiled" else library
    return tm.jit(tm.value_and_grad(loss), backend=backend), list(map(tm.Tensor, arguments))


def work(library: str, problem: str) -> None:
    f, arguments = make(library, problem)

    def call():
        return [np.asarray(x) for x in f(*arguments)]  # which waits for JAX

    before, start = peak_memory(), time.perf_counter()
    for _ in range(CHECKED_STEPS):
        result = call()
    first = time.perf_counter() - start
    steady = timed(call, [()], max(2, round(0.25 / timed(call, [()], 1))))
    figures = [first, steady, peak_memory(), peak_memory() - before]
    print(json.dumps({"figures": figures, "result": np.append(*result).tolist()}))


def compare(cases: list[tuple[str, str]], rounds: int = 1) -> list[list[str]]:
    """A row for each library and problem. All must give the same value and gradient."""
    command = "-m", "benchmarks.loops", "--work"
    runs = [[processes.answer(*command, *case, threads=1) for case in cases] for _ in range(rounds)]
    for case, run in zip(cases, runs[0], strict=True):
        if not np.allclose(run["result"], runs[0][0]["result"], rtol=1e-8, atol=1e-14):
            raise RuntimeError(f"The results of {case} and {cases[0]} differ.")
    medians = np.median([[run["figures"] for run in each] for each in runs], axis=0)
    return [
        [problem, library, *map(report.duration, x[:2]), *(f"{n / 1e6:.0f} MB" for n in x[2:])]
        for (library, problem), x in zip(cases, medians, strict=True)
    ]


def main(rounds: int) -> None:
    header = ["run by", "first six calls", "a later call", "peak memory", "its growth in the calls"]
    libraries = ["compiled", "jax.jit"]
    if problem := measure.missing("jax"):
        print(f"Not timed: {libraries.pop()}, {problem}\n")
    rows = compare([(x, "1000") for x in [*libraries, "auto"]], rounds)
    for steps in ("10000", "100000"):
        rows += compare([(x, steps) for x in libraries])
    print(report.table(["RK4 steps", *header], rows), end="\n\n")
    cases = [(x, kind) for x in ("eager", "compiled") for kind in ("plain", "checkpoint")]
    print(report.table(["blocks", *header], compare(cases)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.loops", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(*options.work)
    else:
        main(options.rounds)
