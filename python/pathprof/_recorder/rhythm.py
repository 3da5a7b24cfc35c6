"""When the recorder wakes: ten times a second, and a hundred times during a trace."""

import contextlib
import math
import random
import threading
import time

from .._job.step_log import StepLog

INTERVAL_SECONDS, TRACING_INTERVAL_SECONDS = 0.1, 0.01  # On average.
DENSE_SECONDS = 30  # After so long in a trace, samples come at the usual rate again.
START_SECONDS = 3  # How long a trace may take to start once it has woken the recorder.


class Rhythm:
    def __init__(self, steps: StepLog):
        self._steps = steps
        self._alarm = threading.Lock()  # Released to wake. An Event costs far more.
        self._alarm.acquire()
        self._jitter = random.Random().random  # A fixed interval could fall in with the steps.
        self._woken_at, self._tracing_since = -math.inf, math.inf

    def wake(self) -> None:
        """A trace is about to start. Any thread may call it."""
        with contextlib.suppress(RuntimeError):
            self._alarm.release()

    def sleep(self, is_tracing: bool) -> float:
        """Returns when it should have woken."""
        now, interval = time.monotonic(), INTERVAL_SECONDS
        if is_tracing or (
            now - self._woken_at < START_SECONDS and self._steps.is_disturbed(now, now)
        ):
            self._tracing_since = min(self._tracing_since, now)
            if now - self._tracing_since < DENSE_SECONDS:
                interval = TRACING_INTERVAL_SECONDS
        else:
            self._tracing_since = math.inf
        interval *= 0.5 + self._jitter()
        due = now + interval
        if not self._alarm.acquire(True, interval):
            return due
        self._woken_at = time.monotonic()
        return self._woken_at
