"""The launches that the devices may not have run yet, which say what they are running.

The job drops or donates most results while they are still queued. So what runs is often known only
to lie between a launch that is done and one that is not. To narrow that, a scalar such as the loss
is kept alive where one program follows another in the queue, until the devices have caught up.
"""

import collections
from typing import Generic, TypeVar

from .._job.step_log import DISPATCH_DEPTH
from .devices import Results, scalars_among, state_of
from .samples import BUSY, IDLE, UNKNOWN

FEW_STEPS = 4  # A job has read what it drops before so many.
OUT_OF_ORDER = 3  # A CPU may run so many small programs ahead of an earlier one.

P = TypeVar("P")


class Backlog(Generic[P]):
    """`add` runs on the job's threads. Of launches of one program in a row, the last is kept."""

    def __init__(self) -> None:
        self.may_ask = False
        self.launches: collections.deque[tuple[P, Results]] = collections.deque(
            maxlen=DISPATCH_DEPTH
        )
        self._scalars: collections.deque[object] = collections.deque(maxlen=DISPATCH_DEPTH)
        self._in_a_row = 0
        self._runs_ahead = self._is_unsure = False

    def add(self, program: P, results: Results, is_step: bool) -> None:
        launches = self.launches
        is_same = launches and launches[-1][0] is program
        in_a_row = self._in_a_row = self._in_a_row + 1 if is_same else 1
        if self.may_ask and (in_a_row <= 2 or self._is_unsure):
            self._forget_if_done()
        if self._runs_ahead and launches and not is_same:
            self._scalars += scalars_among(launches[-1][1])
        if self._runs_ahead and not is_step:
            self._scalars += scalars_among(results)
        if is_same and launches:
            launches[-1] = program, results
        else:
            launches.append((program, results))
        if self.may_ask and in_a_row == (FEW_STEPS if is_step else DISPATCH_DEPTH):
            self._forget_earlier()

    def ask(self) -> tuple[int, set[P]]:
        """The devices' state, and the programs of which they are running one."""
        launches, state = list(self.launches)[::-1], IDLE
        candidates: set[P] = set()
        for age, (program, results) in enumerate(launches):
            found = state_of(results)
            if found == BUSY or age == 0:
                state = found
            if found == BUSY:
                candidates = {program}
            elif found == IDLE and (state == BUSY or age >= OUT_OF_ORDER):
                break
            elif state == BUSY:
                candidates.add(program)
        if state != BUSY:
            self._scalars.clear()
        self._is_unsure = len(launches) > 1 and len(candidates) != 1
        return state, candidates

    def _forget_if_done(self) -> None:
        """A loop that has waited for its results has also waited for one that it has dropped."""
        self._is_unsure, launches = False, self.launches
        if not launches:
            return
        newest = launches[-1][1]
        state = state_of(newest)
        earlier = range(2, min(len(launches), 1 + OUT_OF_ORDER) + 1)
        if state == BUSY or any(state_of(launches[-age][1]) == BUSY for age in earlier):
            self._runs_ahead = True
        elif state != UNKNOWN or not (self._runs_ahead or any(r() is not None for r in newest)):
            self._runs_ahead = False
            launches.clear()

    def _forget_earlier(self) -> None:
        *earlier, newest = self.launches
        if all(state_of(results) != BUSY for _, results in earlier):
            self.launches = collections.deque([newest], maxlen=DISPATCH_DEPTH)
