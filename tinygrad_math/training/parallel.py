"""Who trains: one process, or MPI ranks that each take a share of every batch.

Weights, optimizer state and the order of samples come from rank 0, which also reads the user's own
batches and sends them on. A checksum of the data is compared at the start. A step has one
Allreduce, and the rest of it stays compiled. Every rank calls the callback, and rank 0's answer
counts. Only rank 0 shows progress or warns. An exception or Ctrl-C inside `fit` ends every rank.
"""

from __future__ import annotations

import sys
import time
import traceback
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np

from ..autodiff import Tensor, concatenate, maximum
from ..autodiff.internal import Array, Unguarded, primitive

T = TypeVar("T")


class Team(Unguarded):
    """One process, which has nobody to agree with. `Ranks` gives each method its meaning."""

    rank, size = 0, 1

    def ending_together(self) -> AbstractContextManager[None]:
        """A block in which an exception ends every process."""
        return nullcontext()

    def check_agreement(self, data: Mapping[str, Array], **settings: Any) -> None:
        """Refuse to start unless all were given the same job."""

    def from_first(self, value: T) -> T:
        """Rank 0's value."""
        return value

    def reading(self, items: Iterable[T]) -> Iterator[T]:
        """Rank 0's items. The others never start on their own."""
        return iter(items)

    def share(self, batch: range) -> tuple[slice, float]:
        """This process's positions in a batch, and their weight in its mean.

        A process that has none works on a stand-in with weight 0, so that it keeps in step.
        """
        mine = batch[self.rank :: self.size]
        taken = mine or batch[:1]
        return slice(taken.start, taken.stop, taken.step), len(mine) / len(batch)

    def combine(self, loss: Tensor, params: Sequence[Tensor], weight: float | Tensor) -> Tensor:
        """Turn the gradients of a share into those of the batch, and return the batch's loss.

        Weights that are floats add up to 1 over the ranks. Tensors are divided by their sum.
        """
        return loss


def _sum_over_ranks(values: Array, comm: Any, flags: int) -> Array:
    total = np.empty_like(values)
    comm.Allreduce(values, total)
    if total[-flags:].tolist() != [comm.size * flag for flag in values[-flags:].tolist()]:
        raise ValueError(
            "fit: a parameter has a gradient on some ranks and none on others, as a branch on the "
            "data can cause. Choose with tm.where, so that every rank runs the same operations."
        )
    return total


_allreduce = primitive("allreduce", _sum_over_ranks, None, pure=False)


class Ranks(Team):
    """The processes of an mpi4py communicator."""

    def __init__(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        try:
            yield
        except BaseException:  # the others would wait for this rank for ever
            report = f"Rank {self.rank} failed, and is ending the job.\n{traceback.format_exc()}"
            print(report, file=sys.stderr, flush=True)
            time.sleep(0.5)  # on an abort, mpiexec drops the output that it has yet to pass on
            self.comm.Abort(1)
            raise

    def check_agreement(self, data: Mapping[str, Array], **settings: Any) -> None:
        settings["arrays"] = list(data)
        settings |= {name: (x.shape, x.dtype.str, zlib.crc32(x.data)) for name, x in data.items()}
        first = self.from_first(settings)
        for name, value in settings.items():
            if value != first[name]:
                raise ValueError(
                    f"fit: rank {self.rank} and rank 0 differ in {name}. Give every rank the same "
                    "model, settings and whole data set; each takes its own share of a batch."
                )

    def from_first(self, value: T) -> T:
        shared: T = self.comm.bcast(value, root=0)
        return shared

    def reading(self, items: Iterable[T]) -> Iterator[T]:
        mine = iter(items if self.rank == 0 else ())
        while (item := self.from_first(next(mine, None))) is not None:
            yield item

    def combine(self, loss: Tensor, params: Sequence[Tensor], weight: float | Tensor) -> Tensor:
        # One message has the gradients, the loss, and a flag for each gradient that exists.
        trained = [p for p in params if p.requires_grad]
        grads = [p.grad for p in trained]
        dtype = np.result_type(np.float32, *[p.dtype for p in trained])
        mass = [weight.astype(dtype).ravel()] if isinstance(weight, Tensor) else []
        weight = mass[0] if mass else weight
        parts = [
            np.zeros(p.size, dtype) if g is None else g.astype(dtype).ravel() * weight
            for p, g in zip(trained, grads, strict=True)
        ]
        flags = np.array([g is not None for g in grads], dtype)
        message = concatenate([*parts, loss.astype(dtype).ravel() * weight, *mass, flags])
        total, start = _allreduce(message, comm=self.comm, flags=len(flags)), 0
        if mass:
            total = total / maximum(total[-len(flags) - 1], np.finfo(dtype).tiny)
        for p, g in zip(trained, grads, strict=True):
            if g is not None:
                p.grad = total[start : start + p.size].reshape(p.shape)
            start += p.size
        return total[start]


def team_of(comm: Any) -> Team:
    if comm is not None and not hasattr(comm, "Allreduce"):
        raise TypeError(
            f"fit: comm is an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r:.60}. "
            'Install mpi4py with: pip install ".[mpi]"'
        )
    return Team() if comm is None or comm.size == 1 else Ranks(comm)
