"""How data-parallel `fit` scales on this machine, and the size below which it does not pay.

    python benchmarks/scaling.py [--ranks 2] [--rounds 3] [--quick]

Each figure is the median time between two steps of `fit` (float32, Adam, cross-entropy, the C back
end), from the best of the rounds. Every rank has one BLAS thread. It is set beside one process with
one thread, and beside one process with as many threads as there are ranks.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

WORKLOADS = [
    ([64, 64, 10], 32),
    ([64, 64, 10], 256),
    ([64, 64, 10], 2048),
    ([784, 256, 128, 10], 32),
    ([784, 256, 128, 10], 128),
    ([784, 256, 128, 10], 512),
    ([784, 256, 128, 10], 2048),
    ([1024, 1024, 1024, 10], 512),
]


def products(sizes, batch):
    """The multiply-adds of one forward pass."""
    return batch * sum(a * b for a, b in itertools.pairwise(sizes))


def step_time(sizes, batch, comm):
    """A schedule is called once a step, which makes it the clock."""
    stamps = []

    def rate(_):
        stamps.append(time.perf_counter())
        return 1e-3

    rng = np.random.default_rng(0)
    x = rng.standard_normal((8 * batch, sizes[0]), np.float32)
    y = rng.integers(sizes[-1], size=len(x))
    tm.manual_seed(0)
    model = nn.MLP(sizes)
    tm.fit(
        model,
        x,
        y,
        loss=F.cross_entropy,
        optimizer=optim.Adam(model.parameters(), rate),
        epochs=int(np.clip(5e8 / products(sizes, batch), 3, 100)),
        batch_size=batch,
        progress=False,
        backend="c",
        comm=comm,
    )
    return float(np.median(np.diff(stamps)))


def work(count):
    from mpi4py import MPI

    times = [step_time(*workload, MPI.COMM_WORLD) for workload in WORKLOADS[:count]]
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(times))


def launch(ranks, threads, count):
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--work", str(count)]
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    return json.loads(subprocess.check_output(command, env=os.environ | limits))


def main(ranks, rounds, count):
    setups = [(1, 1), (1, ranks), (ranks, 1)]
    best = np.min([[launch(*setup, count) for setup in setups] for _ in range(rounds)], axis=0)
    print(f"| network | batch | 1 process | {ranks} threads | {ranks} ranks | speed-up of ranks |")
    print("|---|---|---|---|---|---|")
    pays = {}
    for (sizes, batch), times in zip(WORKLOADS, best.T, strict=False):
        name, speed_up = "-".join(map(str, sizes)), times[0] / times[2]
        cells = " | ".join(f"{1e3 * t:.3f} ms" for t in times)
        print(f"| {name} | {batch} | {cells} | {speed_up:.2f} |")
        pays.setdefault(name, {})[batch] = speed_up > 1
    print()
    for name, verdicts in pays.items():
        loses = max((batch for batch, won in verdicts.items() if not won), default=0)
        wins = [batch for batch in verdicts if batch > loses]
        paying = f"pay from a batch of {min(wins)}" if wins else "pay at no batch tried"
        print(f"{name}: {ranks} ranks {paying}" + (f", and not at {loses}." if loses else "."))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="one round of the smallest network")
    parser.add_argument("--work", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.work)
    else:
        main(options.ranks, *((1, 3) if options.quick else (options.rounds, len(WORKLOADS))))
