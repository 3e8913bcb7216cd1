"""Keeps the garbage collector off while any thread records, and hands their memory back.

Its callbacks and finalizers would be taken for the recorded function's own doing.
"""

from __future__ import annotations

import ctypes
import gc
import os
import threading
from contextlib import suppress

_lock = threading.RLock()
_pausing: dict[object, bool] = {}  # for each recording, whether the collector is to come on again


def pause(recording: object) -> None:
    with _lock:
        _pausing[recording] = gc.isenabled() or any(_pausing.values())
        gc.disable()


def resume(recording: object) -> None:
    """A second call does no harm, so it can be repeated after Ctrl-C."""
    with _lock:
        if _pausing.get(recording) and len(_pausing) == 1:
            gc.enable()
        _pausing.pop(recording, None)


def trim() -> None:
    """glibc keeps what a recording's arrays took, and a plan's memory would come on top of that."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for recording in list(_pausing):
        resume(recording)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
