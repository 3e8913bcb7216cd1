"""What is switched on while ops run. It lives in context variables, so threads don't share it."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .inference import Inference
    from .op import Op
    from .tensor import Tensor


class Observer:
    """Is told what happens to tensors while it is one of the mode's observers.

    Recording a program and searching for NaN are both done this way, outside the core.
    """

    is_tape = False
    """A tape must see all arithmetic, so while there is one, shortcuts on bare arrays are off."""

    def created(self, tensor: Tensor, source: Tensor | None) -> None:
        """`tensor` was made as a copy of `source`, or else from plain data."""

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        """An op ran."""

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        """The leaf is about to take a new value."""

    def setting_requires_grad(self, tensor: Tensor) -> None:
        """The tensor's `requires_grad` is about to be set."""

    def reading_grad(self, tensor: Tensor) -> None:
        """The tensor's `.grad` is about to be read."""

    def setting_grad(self, tensor: Tensor) -> None:
        """The tensor's `.grad` is about to be replaced."""

    def differentiating(self) -> None:
        """A backward pass is about to start."""

    def visiting(self, node: Tensor) -> None:
        """A backward pass is about to run the node's rules."""

    def passed(self, node: Tensor, position: int, g: Any, part: Any) -> None:
        """A backward pass turned the node's gradient g into a part for one of its inputs."""

    def keeping(self, g: Any) -> Any:
        """What a backward pass is to keep as an inner node's gradient g."""
        return g

    def differentiated(self, found: Mapping[Tensor, Any]) -> None:
        """A backward pass ended with these gradients."""

    def called(self, scope: Scope, arguments: Any, result: Any) -> None:
        """A module's call returned."""

    def escaped(self, how: str, tensor: Tensor | None = None) -> None:
        """Python saw a tensor's value, so what follows may depend on it in unrecorded ways."""


class Mode:
    """The switches. A mode is never changed; `using` installs another."""

    __slots__ = ("asleep", "grad", "inference", "observers", "tapes", "training", "transform")

    def __init__(
        self,
        grad: bool,
        transform: bool,
        observers: tuple[Observer, ...],
        training: dict[int, bool] | None = None,
        inference: Inference | None = None,
        asleep: bool = False,
    ) -> None:
        self.grad = grad  # whether ops build a graph
        self.transform = transform  # whether this is inside `grad` or one of its kin
        self.observers = observers
        self.tapes = observers and tuple(x for x in observers if x.is_tape)
        self.training = training  # by a module's id, the `training` that this thread sees and sets
        self.inference = inference  # the call of `infer` that this is inside
        self.asleep = asleep  # whether it is `infer` that turned `grad` off, and may turn it on

    @property
    def switches(self) -> Any:
        """A hashable value of all that steers a computation, but for transforms and observers."""
        if self.inference is None and self.training is None:
            return self.grad
        whole_graph = self.inference and self.inference.has_whole_graph
        return self.grad, self.asleep, whole_graph, *(self.training or {}).items()


class Scope:
    """One call of a module, inside the call `parent`. Pictures group nodes by it."""

    __slots__ = ("module", "parent")

    def __init__(self, module: Any, parent: Scope | None) -> None:
        self.module = module
        self.parent = parent

    def calls(self) -> list[Scope]:
        """This call and those around it, outermost first."""
        return [*self.parent.calls(), self] if self.parent else [self]


class Stateful:
    """Marks modules and optimizers, whose tensors are found in their attributes."""


class Unguarded:
    """Marks objects whose state never changes what a recording does, such as a cache."""

    __slots__ = ()


MODE = ContextVar("mode", default=Mode(True, False, ()))  # noqa: B039 (never mutated)
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


class setting(AbstractContextManager[None]):
    """Runs a block, in this thread, with a variable set. It is quicker than a generator."""

    def __init__(self, variable: ContextVar[Any], value: Any) -> None:
        self.variable, self.value = variable, value

    def __enter__(self) -> None:
        self.token = self.variable.set(self.value)

    def __exit__(self, *_: object) -> None:
        self.variable.reset(self.token)


def using(
    grad: bool | None = None,
    transform: bool | None = None,
    observers: tuple[Observer, ...] | None = None,
    training: dict[int, bool] | None = None,
) -> AbstractContextManager[None]:
    """Run a block with some of the mode's switches changed."""
    now = MODE.get()
    grad, asleep = (now.grad, now.asleep) if grad is None else (grad, False)
    transform = now.transform if transform is None else transform
    observers = now.observers if observers is None else observers
    training = now.training if training is None else training
    return setting(MODE, Mode(grad, transform, observers, training, now.inference, asleep))


def observing(observer: Observer) -> AbstractContextManager[None]:
    """Run a block with one more observer."""
    return using(observers=(*MODE.get().observers, observer))


@contextmanager
def no_grad() -> Iterator[None]:
    """Build no graph in this thread, inside a `with` block or a decorated function."""
    with using(grad=False):
        yield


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
