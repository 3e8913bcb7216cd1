"""What a run did to Python's state, and the source with which a replay does it again.

A replay can assign to a variable, an attribute or an item, and append to a list. The value may be
plain, or made of tensors, or an object that existed before. Any other change it cannot repeat.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from ..autodiff import Tensor
from ..autodiff.internal import Weak, is_plain, leaves_of, same, unwrapped
from ..autodiff.program import Tape
from .guards.identities import ABSENT
from .guards.places import Log, Place, Variable
from .guards.reach import Reach
from .guards.source import Guards


class Value(NamedTuple):
    """How a replay comes by a value to store."""

    kind: Any  # "output", "argument", "object", or the type of a new container
    content: Any  # an index, an index, the object, or the Values inside


class Store(NamedTuple):
    """An assignment to a place, or the items to append to a list or to the list in a place."""

    target: Variable | Log
    value: Value
    appends: bool

    def summary(self) -> tuple[Any, ...]:
        x = self.target
        return id(x.items) if isinstance(x, Log) else (id(x.owner), x.key), *self[1:]


class _Unrepeatable(Exception):
    pass


class Effects:
    def __init__(self, reach: Reach, tape: Tape, arguments: Sequence[Any]) -> None:
        """`arguments` are the leaves of the call's own."""
        changed = reach.changes()
        variables = [place for place in changed if isinstance(place, Variable)]
        self.changed = set(changed)
        self.unrepeatable = [place.name for place in changed if not isinstance(place, Variable)]
        self.carried = [place for place in variables if _is_carried(place.before)]
        """The places whose old tensors are, to a replay, further arguments."""
        self.leaves = [*arguments, *leaves_of(tuple(place.before for place in self.carried))]
        self.outputs: list[Tensor] = []
        """The tensors that it stored, which are further results."""
        self.stores: list[Store] = []
        self._containers: set[int] = set()
        for place in variables:
            self._store(place, place.read(), reach, tape)
        read = {id(place.owner) for place in changed}
        for log in reach.logs.values():
            if len(log.items) > log.start and id(log.items) not in read:
                target = reach.only_holder(log) or log
                self._store(target, tuple(log.items[log.start :]), reach, tape, appends=True)
        with suppress(RecursionError):
            _put_back_numbers(reach, changed)
        self.after = {x: now if is_plain(now := x.read()) else ABSENT for x in variables}

    def _store(
        self, target: Variable | Log, value: Any, reach: Reach, tape: Tape, appends: bool = False
    ) -> None:
        def described(x: Any) -> Value:
            if isinstance(x, Tensor):
                if (i := _index(self.leaves, x)) is not None:
                    return Value("argument", i)
                if x in tape.current and x not in reach.tensors and type(x) in (Tensor, Weak):
                    return Value("output", self._output(x))
            if x is not ABSENT and (is_plain(x) or id(x) in reach.objects):
                return Value("object", _Same(x))
            if type(x) not in (tuple, list, dict) or id(x) in self._containers:
                raise _Unrepeatable  # a replay would make two of a list that is stored twice
            self._containers |= set() if type(x) is tuple else {id(x)}
            return Value(type(x), tuple(map(described, x.items() if type(x) is dict else x)))

        try:
            self.stores.append(Store(target, described(value), appends))
        except (_Unrepeatable, RecursionError):
            self.unrepeatable.append(target.name)

    def _output(self, x: Tensor) -> int:
        if (i := _index(self.outputs, x)) is None:
            self.outputs.append(x)
        return len(self.outputs) - 1 if i is None else i

    def logs_in(self) -> list[Place]:
        """The places that only hold a list for it to append to. Any list will do there."""
        return [x.target for x in self.stores if x.appends and isinstance(x.target, Place)]

    def same_as(self, other: Effects) -> bool:
        return [x.summary() for x in self.stores] == [x.summary() for x in other.stores]

    def counter(self, last: Effects) -> str | None:
        """The name of a number that this run went on changing from where the last one left it."""
        left = {(id(x.owner), x.key): value for x, value in last.after.items()}
        for place in self.after:
            value = left.get((id(place.owner), place.key), ABSENT)
            if value is not ABSENT and type(value) is not bool and same(value, place.before):
                return place.name
        return None

    def lines(self, guards: Guards) -> list[str]:
        """The source, in which `a0` is the first argument and `s0` the first of `outputs`."""
        name = guards.name

        def source(value: Value) -> str:
            if value.kind == "object":
                return name(value.content.value)
            if isinstance(value.kind, str):
                return f"{'s' if value.kind == 'output' else 'a'}{value.content}"
            return f"{name(value.kind)}([{', '.join(map(source, value.content))}])"

        def function(target: Variable | Log, appends: bool) -> str:
            if isinstance(target, Log):
                return name(target.items.extend)
            return f"{target.expression(guards)}.extend" if appends else name(target.write)

        return [f"{function(x.target, x.appends)}({source(x.value)})" for x in self.stores]


class _Same:
    """Equal to another if it holds the same object, or an interchangeable plain value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value or (is_plain(self.value) and same(self.value, other.value))


def _index(values: Sequence[Any], x: Any) -> int | None:
    return next((i for i, value in enumerate(values) if value is x), None)


def _is_carried(old: Any) -> bool:
    """Whether each call finds a new object there: tensors, or a list that the last call made."""
    leaves = leaves_of(old)
    is_new = type(old) in (list, dict) or any(isinstance(x, Tensor) for x in leaves)
    return is_new and all(isinstance(x, Tensor) or is_plain(x) or same(x, []) for x in leaves)


def _put_back_numbers(reach: Reach, changed: Sequence[Place]) -> None:
    """Wherever the function stored the stand-in for a number or a list, put the real one."""
    seen = set(reach.objects)

    def real(x: Any, is_changed: bool = False) -> Any:
        is_data = not (isinstance(x, Tensor | ModuleType) or is_plain(x))
        if not is_data or (id(x) in seen and not is_changed):
            return unwrapped(x)
        if isinstance(x, tuple):
            items = list(map(real, x))
            is_same = all(a is b for a, b in zip(items, x, strict=True))
            return x if is_same else getattr(x, "_make", tuple)(items)
        seen.add(id(x))
        held = x if isinstance(x, dict | list | deque) else getattr(x, "__dict__", None)
        if isinstance(held, dict | list | deque):
            for key, item in list(held.items() if isinstance(held, dict) else enumerate(held)):
                if (new := real(item)) is not item:
                    held[key] = new
        return x

    for place in changed:
        if not isinstance(place, Variable):
            real(place.owner, is_changed=True)
        elif (new := real(now := place.read())) is not now:
            place.write(new)
    for log in reach.logs.values():
        log.items[log.start :] = map(real, log.items[log.start :])
