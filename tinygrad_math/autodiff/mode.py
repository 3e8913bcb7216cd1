"""What is switched on while ops run. It lives in context variables, so threads don't share it."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .op import Op
    from .tensor import Tensor


class Tape(Protocol):
    """Is told everything that happens to tensors while it is the mode's tape."""

    def created(self, tensor: Tensor, source: Tensor | None) -> None:
        """`tensor` was made as a copy of `source`, or else from plain data."""

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        """A primitive ran."""

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        """The leaf is about to take a new value."""

    def touching(self, tensor: Tensor) -> None:
        """The tensor's `requires_grad` is about to be set."""

    def touching_grad(self, tensor: Tensor, *, read: bool) -> None:
        """The tensor's `.grad` is about to be read, or else replaced."""

    def differentiating(self, nodes: Sequence[Tensor]) -> None:
        """A backward pass is about to visit these inner nodes."""

    def escaped(self, how: str) -> None:
        """Python saw a tensor's value, so what follows may depend on it in unrecorded ways."""


class Mode:
    """The switches. A mode is never changed; `using` installs another."""

    __slots__ = ("anomaly", "grad", "plain", "tape", "transform")

    def __init__(
        self,
        grad: bool = True,
        tape: Tape | None = None,
        anomaly: bool = False,
        transform: bool = False,
    ) -> None:
        self.grad = grad
        self.tape = tape
        self.anomaly = anomaly
        self.transform = transform
        self.plain = tape is None and not anomaly


class Scope:
    """One call of a module, inside the call `parent`. Pictures group nodes by it."""

    __slots__ = ("module", "parent")

    def __init__(self, module: object, parent: Scope | None) -> None:
        self.module = module
        self.parent = parent


class Stateful:
    """Marks objects whose attributes steer a computation: `jit` watches every one of them."""


MODE: ContextVar[Mode] = ContextVar("mode", default=Mode())  # noqa: B039 (never mutated)
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Run a block with some of the mode's switches changed."""
    now = MODE.get()
    kept = {"grad": now.grad, "tape": now.tape, "anomaly": now.anomaly, "transform": now.transform}
    changes = kept | changes
    token = MODE.set(Mode(**changes))
    try:
        yield
    finally:
        MODE.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Build no graph in this thread, inside a `with` block or a decorated function."""
    with using(grad=False):
        yield


def detect_anomaly() -> AbstractContextManager[None]:
    """Raise FloatingPointError at the first NaN or infinity made in either pass of a block."""
    return using(anomaly=True)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs have no cycles, yet the garbage collector scans a large one again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside this package, and the `stacklevel` that reaches it."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


def user_line() -> str:
    """The user's line that is running, as `file:number`."""
    frame, _ = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
