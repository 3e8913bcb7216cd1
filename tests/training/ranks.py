"""What test_parallel.py starts on each rank: `ranks.py CASE FOLDER`."""

import sys
from pathlib import Path

import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

X = np.random.default_rng(0).normal(size=(22, 3))


def train(seed, comm=None, x=X, **options):
    """Batches of 7, 7, 7 and 1, so shares are uneven and some are empty."""
    tm.manual_seed(seed)
    model = nn.MLP([3, 5, 3], "tanh").astype("float64")
    model.unused = nn.Parameter(1.0)
    defaults = {"loss": F.cross_entropy, "epochs": 30, "batch_size": 7, "patience": 2}
    history = tm.fit(
        model,
        x,
        X.argmax(axis=1),
        optimizer=optim.SGD(model.parameters(), 0.05, momentum=0.5, weight_decay=0.01),
        validation=(X, (X + X[::-1]).argmax(axis=1)),
        comm=comm,
        **defaults | options,
    )
    weights = [p.numpy() for p in model.parameters()]
    return np.concatenate([*weights, *history.values()], axis=None)


def weighted(comm=None):
    """Two inputs and uneven weights, as arrays and as batches in which whole shares weigh 0."""
    labels, weight = X.argmax(axis=1), np.arange(22) % 3 * np.arange(22)
    spans = [slice(0, 7), slice(7, 9), slice(9, 10), slice(10, 11), slice(11, 22)]
    inputs, found = {"a": X, "b": X[::-1]}, []

    def made():
        assert comm is None or comm.rank == 0
        return (({k: x[s] for k, x in inputs.items()}, labels[s], weight[s]) for s in spans)

    class Two(nn.MLP):
        def forward(self, a, b):
            return super().forward(a * b)

    for loss in (F.cross_entropy, lambda z, y: F.cross_entropy(2 * z, y)):
        for data in (
            {"x": inputs, "y": labels, "sample_weight": weight, "batch_size": 13},
            {"x": made},
        ):
            tm.manual_seed(0)
            model = Two([3, 5, 3], "tanh").astype("float64")
            options = {"loss": loss, "epochs": 12, "progress": False, "validation": made}
            sgd = optim.SGD(model.parameters(), 0.1)
            history = tm.fit(model, **data, **options, optimizer=sgd, comm=comm)
            found += [*(p.numpy() for p in model.parameters()), *history.values()]
    return np.concatenate(found, axis=None)


def main(case, folder):
    from mpi4py import MPI

    comm, calls = MPI.COMM_WORLD, iter(range(1000))

    def trouble(y):
        if comm.rank == 1 and next(calls) == 9:
            raise OSError("the disk is on fire")
        return y

    if case == "raises":
        op = tm.Op("trouble", trouble, None, pure=False)
        train(0, comm, loss=lambda z, y: F.cross_entropy(z, op(y)))
    elif case == "weighted":
        np.save(Path(folder) / f"{comm.rank}.npy", weighted(comm))
    elif case == "differs":
        train(0, comm, x=X + comm.rank)
    else:
        np.save(Path(folder) / f"{comm.rank}.npy", train(comm.rank, comm, backend=case))


if __name__ == "__main__":
    main(*sys.argv[1:])
