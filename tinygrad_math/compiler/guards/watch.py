"""Watches the calls that a recorded function makes, to tell the walk which code runs."""

from __future__ import annotations

import dis
import logging
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

from ...autodiff import manual_seed
from ...autodiff.internal import PACKAGE, Stateful, Weak, evaluate, generator, same
from ...autodiff.program.streams import GLOBAL_STREAMS, stream_state
from . import kinds
from .paths import uses_of
from .reach import Reach

T = TypeVar("T")

_ENGINE = (PACKAGE + "autodiff" + os.sep, PACKAGE + "compiler" + os.sep)
_READ_ANY_ATTRIBUTE = ("argparse", "copy", "copyreg", "dataclasses", "inspect", "pprint", "string")
_ON_EVERY_CALL = (evaluate, generator, manual_seed, logging.Logger.isEnabledFor, os.getenv)


class Watcher:
    """A profile hook. It ignores an op's forward, since that runs again on every replay."""

    def __init__(self) -> None:
        self.reach = Reach()
        self.blind = False  # whether the hook was kept from seeing the calls
        self.outside: tuple[str, str] | None = None  # a call such as `print`, and its line
        self.drew_from: str | None = None  # a random stream that the tape did not see being used
        self.stray: str | None = None  # the line of a closure that the walk did not come upon
        self._codes: dict[int, CodeType] = {}
        self._users: dict[int, CodeType] = {}
        self._foreign: set[int] = set()  # the code from outside this package
        self._nested: set[int] = set()
        self._special = {id(f.__code__) for f in _ON_EVERY_CALL}
        self._forward: FrameType | None = None
        self._lengths: list[int] | None = None
        for stream in GLOBAL_STREAMS:
            self.reach.push(stream, "random")

    def watch(self, function: Callable[[], T]) -> T:
        self.reach.walk()
        self._codes.pop(id(_canary.__code__), None)
        previous = sys.getprofile()
        try:
            sys.setprofile(self._event)
            _canary()  # no hook is called inside another, as at a debugger's prompt
            result = function()
            self.blind |= id(_canary.__code__) not in self._codes or sys.getprofile() != self._event
            _restore_hook(previous)
        except BaseException:  # and not `finally`, which Ctrl-C could cut short
            _restore_hook(previous)
            raise
        self._check_streams()
        return result

    def _event(self, frame: FrameType, event: str, builtin: Any) -> None:
        if self._forward:
            if frame is self._forward and event == "return":
                self._leave_forward()
        elif event == "call":
            code = frame.f_code
            if id(code) not in self._codes:
                self._first_call(frame, code)
            if id(code) in self._special:
                self._special_call(frame, code)
        elif event == "c_call" and id(frame.f_code) in self._foreign:
            self._builtin_call(frame, builtin)

    def _builtin_call(self, frame: FrameType, function: Any) -> None:
        if kinds.builtin_reaches_outside(function):
            self._went_outside(frame, function.__qualname__)

    def _first_call(self, frame: FrameType, code: CodeType) -> None:
        self._codes[id(code)] = code
        module = frame.f_globals.get("__name__")
        if not code.co_filename.startswith(PACKAGE):
            self._foreign.add(id(code))
        if kinds.from_library(module, code.co_filename):
            if module in _READ_ANY_ATTRIBUTE:
                self.reach.name_everything()
            self.reach.runs(code, None, engine=code.co_filename.startswith(_ENGINE))
            if _looks_up_names(code):
                self._special.add(id(code))
            if kinds.reaches_outside(module, code.co_name):
                self._went_outside(frame, code.co_qualname)
            return
        self._users[id(code)] = code
        self.reach.runs(code, frame.f_globals, engine=False)
        known = id(code) in self.reach.entered or id(code) in self._nested
        if not known and set(code.co_freevars) - {"__class__"}:
            self.stray = self.stray or f"{code.co_filename}:{code.co_firstlineno}"
        self._nested.update(id(x) for x in code.co_consts if isinstance(x, CodeType))
        if uses_of(code).type_tests:
            self._special.add(id(code))

    def _special_call(self, frame: FrameType, code: CodeType) -> None:
        variables = frame.f_locals
        if code is evaluate.__code__:
            self._forward = frame
            if not variables["op"].built_in or not variables["op"].pure:
                self._check_streams()
                self._lengths = [len(log.items) for log in self.reach.logs.values()]
        elif code is generator.__code__ or code is manual_seed.__code__:
            self.drew_from = self.drew_from or (
                "manual_seed" if code is manual_seed.__code__ else "the library's random stream"
            )
        elif id(code) in self._users:  # it asks for a type, so it must have the real number
            for name in uses_of(code).type_tests:
                if isinstance(variables.get(name), Weak):
                    variables[name] = variables[name].original("Asking for the type")
        elif _looks_up_names(code):
            for value in variables.values():
                if isinstance(value, Stateful):
                    self.reach.name_all_of(value)
            self.reach.walk()
        else:
            self.reach.push(variables.get("self", os.environ), code.co_qualname)
            self.reach.walk()

    def _leave_forward(self) -> None:
        """What a forward draws or appends is not the function's own doing."""
        if self._lengths is not None:
            self._check_streams(count=False)
            for log, length in zip(self.reach.logs.values(), self._lengths, strict=True):
                if len(log.items) != length:
                    self.outside = self.outside or (f"{log.name}.append in an op too", "")
        self._forward = self._lengths = None

    def _went_outside(self, frame: FrameType, name: str) -> None:
        """Note the call under the name that it has in the user's own code."""
        while id(frame.f_code) not in self._users:
            if frame.f_code.co_filename.startswith(_ENGINE) or not frame.f_back:  # our own doing
                return
            frame, name = frame.f_back, frame.f_code.co_qualname
        if not self.outside:
            self.outside = name, f"{frame.f_code.co_filename}:{frame.f_lineno}"

    def _check_streams(self, count: bool = True) -> None:
        for key, (name, stream, before) in self.reach.streams.items():
            self.reach.streams[key] = name, stream, (now := stream_state(stream))
            if count and not same(before, now):
                self.drew_from = self.drew_from or name

    def saw_users_code(self) -> bool:
        return bool(self._users)

    def catches(self) -> bool:
        """Whether the user's code that ran may catch an error."""
        return any(uses_of(code).catches for code in self._users.values())

    def reads_names(self) -> bool:
        return any("name" in uses_of(code).attributes for code in self._users.values())

    def line_of(self, name: str) -> str | None:
        """The user's line that stores to a name or attribute, or else the first that uses it."""
        uses = [
            (not step.opname.startswith("STORE"), f"{code.co_filename}:{step.positions.lineno}")
            for code in self._users.values()
            for step in dis.get_instructions(code)
            if step.argval == name.partition("[")[0] and step.positions and step.positions.lineno
        ]
        return min(uses, key=lambda use: use[0])[1] if uses else None


def _looks_up_names(code: CodeType) -> bool:
    """Whether it is code of a layer or an optimizer that gives `getattr` a computed name."""
    is_ours = code.co_filename.startswith(PACKAGE) and not code.co_filename.startswith(_ENGINE)
    return is_ours and "getattr" in code.co_names and uses_of(code).computes_names


def _restore_hook(previous: Any) -> None:
    sys.setprofile(previous if callable(previous) else None)
    if hasattr(previous, "enable"):  # cProfile, which is not a Python function
        previous.enable()


def _canary() -> None:
    pass
