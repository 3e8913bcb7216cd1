"""What compiling may cost. Counts decide, never the clock, so one seed gives one result."""

from __future__ import annotations

BUILD_COST = 600_000
"""What building C takes, in NumPy calls on small arrays."""

RUNS = 4
"""Training is run again and again, and later runs find its build in the cache. So many share it."""

FEW_CALLS = 20
"""Recording costs as much as some tens of eager calls, so a function expecting fewer is spared."""

SOME_CALLS = 100
"""The same, where less is to be gained, as on the short last batch of each epoch."""

THREADED = 2**20
"""Multiply-adds from which NumPy's BLAS shares a product between threads. Those then spin for about
0.1 s, and take the cores from ours. So one eager call slows many replays of another function."""

# These are in eager calls of the function. After a recording, each plan binds the state again.
_RECORDING, _PLANNING, _BINDING = 100, 60, 10
_EARNED_BY_A_CALL, _SAVED_BY_A_REPLAY = 0.15, 0.3

_FREE_RECORDINGS, _FREE_BUILDS = 8, 4

FIRST_CHECK, _LONGEST_UNCHECKED = 1024, 2**17
"""The calls before a replay is first compared with the function, and the most between checks."""


class Budget:
    """One function's account. Its first few variants are free, and its calls must earn the rest."""

    def __init__(self) -> None:
        self.calls = self.eager_calls = 0
        self.refused = 0  # the calls for which a recording was not afforded
        self.last_call = 0  # the value of `calls` at the last one, if that is known
        self.few_calls = FEW_CALLS
        self.next_check = FIRST_CHECK
        self._recordings = self._builds = 0
        self._spent = 0.0

    def _affords(self, cost: float) -> bool:
        earned = _EARNED_BY_A_CALL * self.calls + _SAVED_BY_A_REPLAY * (
            self.calls - self.eager_calls
        )
        return self._spent + cost <= earned

    def buys_recording(self, variants: int, *, is_second: bool) -> bool:
        """A first recording leaves enough for its second, which leads to a plan."""
        first, second = (
            _RECORDING + _BINDING * variants,
            _RECORDING + _BINDING * variants + _PLANNING,
        )
        if not self.refused and (is_second or self._recordings < _FREE_RECORDINGS):
            self._recordings += not is_second
            return True
        if not self._affords(second if is_second else first + second):
            self.refused += 1
            return False
        self._spent += second if is_second else first
        return True

    def has_few_calls(self) -> bool:
        return self.calls <= self.last_call < self.few_calls

    def check_is_due(self) -> bool:
        if is_due := self.calls >= self.next_check:
            self.next_check += min(15 * self.next_check, _LONGEST_UNCHECKED)
        return is_due

    def build_pays(self, calls: int, cost: float) -> bool:
        """Whether a variant's calls to come, each of that cost on NumPy, would outweigh a build."""
        to_come = (
            RUNS * (self.last_call - self.calls) if self.calls <= self.last_call else 10 * calls
        )
        return to_come * cost >= BUILD_COST

    def affords_build(self, cost: float) -> bool:
        return self._builds < _FREE_BUILDS or self._affords(_in_eager_calls(cost))

    def pay_for_build(self, cost: float) -> None:
        self._spent += _in_eager_calls(cost) if self._builds >= _FREE_BUILDS else 0
        self._builds += 1


def _in_eager_calls(cost: float) -> float:
    """A build, for a function whose eager call takes twice its `cost` in NumPy calls."""
    return BUILD_COST / (2 * cost + 1)
