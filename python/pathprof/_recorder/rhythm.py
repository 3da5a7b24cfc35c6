"""When the recorder wakes: ten times a second, and up to a hundred times during a trace.

The moments are chosen beforehand, so code that keeps the recorder waiting gets no more of them than
its share. They are spaced unevenly, since a fixed interval could fall in with the steps.
"""

import _thread
import os
import resource
import time

from . import switch

INTERVAL_SECONDS, TRACING_INTERVAL_SECONDS = 0.1, 0.01  # On average.
DENSE_SECONDS = 30  # After so long in a trace, samples come at the usual rate again.
EAGER_INTERVAL_SECONDS, EAGER_SECONDS = 0.02, 120  # For a job that may be over in a moment.
PROMPT_INTERVAL_SECONDS = 2 * TRACING_INTERVAL_SECONDS  # At least: each such sample wakes twice.
LATE_SECONDS = 0.0005  # For a sandbox that does not count sleeps.
SWITCH_SECONDS = 0.0045  # Python makes a thread give up the GIL after 5 ms.
IN_C_SECONDS = 0.01  # Any later, and some thread has held on to it in C.
BLIND_SECONDS = 0.05  # Long enough to tell which, by the threads' processor time.
LEAD_SECONDS = 0.0055  # Enough to get the GIL from Python code in the usual way.
SHARED_SAMPLES = 128  # Then it looks again at whether it shares the loop's core.
GOLDEN_RATIO = 0.618033988749895
TURN_SECONDS = 50e-6  # With the GIL. The job stands still for so long.
PAUSE_SECONDS = 100e-6  # Long enough for a thread that waits for the GIL to wake and take it.

_turn_began = 0.0


class Rhythm:
    def __init__(self, is_eager: bool):
        self.due = time.monotonic()  # The latest moment that has come.
        self.gil_seconds = 0.0  # For how long it was then kept waiting, if that was by the GIL.
        self.held_seconds = 0.0  # Its wait for the GIL in the usual way, then or just before.
        self._eager_until = self.due + EAGER_SECONDS * is_eager
        self._tracing_since = self._woken_at = 0.0
        self._is_hurrying = False
        self._shared_samples = 0  # Still to come.
        self._phase = os.urandom(1)[0] / 256
        self._alarm = _thread.allocate_lock()  # Released to wake.
        self._alarm.acquire()

    def wake(self) -> None:
        """A trace is about to start. Any thread may call it."""
        self._woken_at = time.monotonic()
        try:
            self._alarm.release()
        except RuntimeError:
            return

    def sleep(self, is_tracing: bool, is_prompt: bool) -> float:
        """Returns when it should have woken. Call `relax` once the sample is taken."""
        interval = self._interval(is_tracing or self.due < self._woken_at + 0.5)
        interval = max(interval, PROMPT_INTERVAL_SECONDS * is_prompt)
        self._phase = (self._phase + GOLDEN_RATIO) % 1
        due = self.due + interval * (0.5 + self._phase)
        is_woken, _ = self._sleep_until(due - LEAD_SECONDS * is_prompt)
        self.held_seconds = self.gil_seconds
        if is_prompt and not is_woken and time.monotonic() < due:
            self._hurry_at(due)
        due = min(due, time.monotonic())
        late = time.monotonic() - due
        self.gil_seconds = min(self.gil_seconds, late)
        self.due = due + late // interval * interval
        return due

    def relax(self) -> None:
        if self._is_hurrying:
            self._is_hurrying = False
            switch.restore()

    def _hurry_at(self, moment: float) -> None:
        """It sleeps once for each switch interval, unless it is then kept from a core."""
        self._is_hurrying = True
        switch.shorten(shares_core=self._shared_samples > 0)
        _, sleeps = self._sleep_until(moment)
        if self._shared_samples:
            self._shared_samples -= 1
        elif sleeps and self.gil_seconds > sleeps * switch.SHARED_SECONDS:
            self._shared_samples = SHARED_SAMPLES

    def _sleep_until(self, moment: float) -> tuple[bool, int]:
        """Returns whether it was woken, and how many times it slept."""
        sleeps, seconds = _count_sleeps(), max(moment - time.monotonic(), 0)
        is_woken = self._alarm.acquire(True, seconds)
        late, sleeps = max(time.monotonic() - moment, 0), _count_sleeps() - sleeps
        # A wait for the GIL is one more sleep, and a wait for a core is none.
        self.gil_seconds = late if sleeps > 1 or (sleeps == 0 and late > LATE_SECONDS) else 0
        return is_woken, sleeps

    def _interval(self, is_tracing: bool) -> float:
        self._tracing_since = (self._tracing_since or self.due) if is_tracing else 0
        if is_tracing and self.due < self._tracing_since + DENSE_SECONDS:
            return TRACING_INTERVAL_SECONDS
        return EAGER_INTERVAL_SECONDS if self.due < self._eager_until else INTERVAL_SECONDS


def share_gil() -> None:
    """Call it between pieces of work, on the agent's own threads only."""
    if time.monotonic() - _turn_began > TURN_SECONDS:
        end_turn()


def end_turn() -> None:
    global _turn_began
    time.sleep(PAUSE_SECONDS)
    _turn_began = time.monotonic()


def _count_sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
