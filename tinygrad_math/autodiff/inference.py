"""Running a user's model for its values alone, when it may take a derivative on the way.

Under `no_grad`, a force that a model finds from its energy would be 0. `infer` also starts with no
graph, but only *asleep*. The graph wakes when the model makes a tensor require a gradient, in time
for any derivative with respect to that tensor. For a derivative with respect to an older one, such
as a parameter, it is too late: the run is undone, and made again with a graph from the start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from .backward import ancestors
from .mode import MODE, Mode, setting, user_line
from .tensor import Tensor, tick

T = TypeVar("T")


def infer(f: Callable[..., T], *args: Any) -> T:
    """`f(*args)`, with no more graph than the derivatives inside it need. No `.grad` changes."""
    outer, run = MODE.get().inference, Inference(tick(), math.inf, {}, {})
    try:
        with suppress(_GraphNeeded), _running(run):
            return f(*args)
        for undo in run.undo.values():
            undo()
        with _running(run._replace(woke=-math.inf)):
            return f(*args)
    finally:
        for leaf, grad in run.grads.items():
            leaf._grad = grad
        if outer:
            outer.undo.update(run.undo | outer.undo)


class _GraphNeeded(BaseException):
    """Ends a run. It is no Exception, so that it passes the model's own handlers."""


class Inference(NamedTuple):
    """One call of `infer`, which tensors and modules find in the mode and report to."""

    start: int  # the stamp at which it began
    woke: float  # the stamp since which ops have built a graph
    undo: dict[Hashable, Callable[[], object]]  # for each thing assigned to, what puts it back
    grads: dict[Tensor, Any]  # each leaf's `.grad` before `backward` added to it

    @property
    def has_whole_graph(self) -> bool:
        return self.woke == -math.inf

    def wake(self) -> None:
        """A tensor is about to require a gradient. Build a graph until the present block ends."""
        if (now := MODE.get()).asleep:
            run = self._replace(woke=tick())
            MODE.set(Mode(True, now.transform, now.observers, now.training, run))

    def before_gradients(self, xs: Iterable[Any]) -> None:
        covered = (isinstance(x, Tensor) and x._needs_grad and x._stamp > self.woke for x in xs)
        if not (self.has_whole_graph or all(covered)):
            raise _GraphNeeded

    def before_backward(self, y: Tensor) -> None:
        if not self.has_whole_graph:
            raise _GraphNeeded
        for leaf in ancestors(y)[1]:
            self.grads.setdefault(leaf, leaf._grad)

    def before_assigning(self, x: Tensor, value: Any) -> None:
        if x._stamp < self.start:
            in_place = value is x._value
            put_back = partial(setattr, x, "data", x._value)
            self.undo[id(x)] = partial(_refuse, user_line()) if in_place else put_back

    def before_setting(self, holder: dict[Any, Any], key: Hashable) -> None:
        if key in holder:
            self.undo.setdefault((id(holder), key), partial(holder.update, {key: holder[key]}))
        else:
            self.undo.setdefault((id(holder), key), partial(holder.pop, key, None))


def _running(run: Inference) -> AbstractContextManager[None]:
    now, grad = MODE.get(), run.has_whole_graph
    return setting(MODE, Mode(grad, now.transform, now.observers, now.training, run, not grad))


def _refuse(line: str) -> None:
    raise RuntimeError(
        "The model takes a derivative for which it must run again with a graph, but it has already "
        f"changed a tensor in place at {line}. Write t.data = t + step for t.data += step."
    )
