"""How many threads a compiled function may use."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

MAX_THREADS = 8

SHARED_FROM = 8
"""Microseconds of work from which a kernel is shared between threads, and that make a chunk."""

_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")
"""Where Open MPI, MPICH and Intel MPI, and MVAPICH say how many ranks this host runs."""


def count(root: Path = Path("/")) -> int:
    """This process's share of the cores and of any CPU quota, and at most OMP_NUM_THREADS."""
    ranks = max(_number(name, 1) for name in _LOCAL_RANKS)
    # A rank may be bound to its share already. Its launcher has the cores of them all.
    shared = [_cores(os.getppid() if ranks > 1 else 0), *_quotas(root)]
    limits = [_cores(0), min(shared) // ranks, _number("OMP_NUM_THREADS", MAX_THREADS), MAX_THREADS]
    return max(1, min(limits))


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "")
    return max(1, int(text)) if text.isdecimal() else default


def _cores(process: int) -> int:
    with contextlib.suppress(AttributeError, OSError):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def _quotas(root: Path) -> Iterator[int]:
    """In whole cores, of this process's control group and those above it, in either version."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            group = Path(name.lstrip("/"))
            for folder in (
                root / "sys/fs/cgroup" / controllers / x for x in (group, *group.parents)
            ):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    quota, period = " ".join((folder / x).read_text() for x in files).split()
                    if int(quota) > 0:
                        yield int(quota) // int(period)
