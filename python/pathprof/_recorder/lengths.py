"""How long a program runs, which tells a late sample what the devices did when it was due.

Unless a sample is prompt (see `switch`), Python code keeps it waiting for up to 5 ms. If a
program ends meanwhile, the sample finds the devices idle, and would miss 5 ms of each such program.
"""

import time

from .devices import Results, state_of
from .rhythm import BLIND_SECONDS, LATE_SECONDS, SWITCH_SECONDS
from .samples import BUSY, IDLE

TIMED_EVERY = 251  # Launches. A prime does not fall in with what the job does every so many steps.
MOST_TIMINGS, MOST_AGES = 3, 128


class Length:
    """From a program's launch until the devices are idle.

    Samples see a long program run. One that is over before any of them can have the GIL is timed.
    """

    def __init__(self) -> None:
        self.wants_timing = False
        self._timings: list[float] = []
        self._ages: list[float] = []  # At which samples took the GIL, or 0 if it had ended by then.

    def time(self, count: int, launched_at: float, results: Results) -> None:
        """On the job's thread, which it holds up for 5 ms at most.

        It goes by the count so that all hosts wait in the same step, and not for each other.
        """
        if count % TIMED_EVERY and count & (count - 1):
            return
        self.wants_timing, seconds = False, 0.0
        while seconds < SWITCH_SECONDS and state_of(results) == BUSY:
            seconds = time.monotonic() - launched_at
        self._timings = [*self._timings, seconds][-MOST_TIMINGS:]

    def ended_meanwhile(self, state: int, age: float, late: float) -> bool:
        """For a sample that found `state` so long after the launch, and had waited `late`.

        A length that is wrong costs no more than that wait in each step.
        """
        if not late < min(age, BLIND_SECONDS):
            return False
        if late >= SWITCH_SECONDS:
            self._ages.append(age if state == BUSY else 0)
            del self._ages[:-MOST_AGES]
        if state != IDLE:
            return False
        self.wants_timing |= late > LATE_SECONDS and age - late < SWITCH_SECONDS
        return age - late < self._seconds() <= age

    def _seconds(self) -> float:
        timings = sorted(self._timings) or [SWITCH_SECONDS]
        usual = timings[(len(timings) - 1) // 2]
        return usual if usual < SWITCH_SECONDS else max(self._ages, default=0)
