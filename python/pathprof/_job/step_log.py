"""What the job's step markers say about its computation.

A marker shows when a step was dispatched, which can be long before it ran. A job that waits for
its devices only now and then marks a *burst* of steps at once and then falls silent. What holds
for every job is that it is equally far ahead at the end of each such wait, so between two of them
it computed as many steps as it marked. A loop that waits in every step has bursts of one.
"""

import bisect
import collections
import itertools
import math
import operator
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import facts, jax_api
from .numbering import LOOKAHEAD, Numbering

# Where steps come from: StepTraceAnnotation, pathprof.step(), or a program's launches.
MARKER, CALL, FOUND = "marker", "call", "found"
_RANKS = {None: 0, FOUND: 1, CALL: 2, MARKER: 3}

HISTORY = 512  # Steps.
LONGEST_BURST = 128  # Waits that are rarer than one in this many steps are pauses.
WARM_UP_STEPS = 2  # The ones that may compile.
DISPATCH_DEPTH = 40  # JAX runs up to 32 computations ahead of its devices.

Mark = tuple[int, int, float]  # What is counted, as `facts` numbers that, how often, and when last.


class Burst(NamedTuple):
    start: float
    end: float
    steps: int

    @property
    def pace(self) -> float:
        return (self.end - self.start) / self.steps


def typical_wait(marks: Sequence[float], now: float) -> float:
    """The length of the gap between markers in which the job spends its median moment."""
    recent = [*marks[-HISTORY:], now]
    gaps = sorted(map(operator.sub, recent[2:], recent[1:]))  # The first step compiles.
    del gaps[len(gaps) - len(gaps) // LONGEST_BURST :]
    totals = list(itertools.accumulate(gaps))
    return gaps[bisect.bisect_left(totals, totals[-1] / 2)] if gaps else 0


def find_bursts(marks: Sequence[float], wait: float, most: int = sys.maxsize) -> list[Burst]:
    """The last `most` bursts that have ended: with a wait, or with a run of steps longer than one.

    The job has then sped up, because a burst spends most of its time in its wait.
    """
    edges, long_gap, long_run = [0], wait / 2, wait * 1.2
    for index in range(1, len(marks)):
        mark = marks[index]
        if mark - marks[index - 1] > long_gap or mark - marks[edges[-1]] > long_run:
            edges.append(index)
    return [Burst(marks[a], marks[b], b - a) for a, b in itertools.pairwise(edges[-most - 1 :])]


def steps_computed(marks: Sequence[float], since: float, now: float) -> float:
    """A cautious count of the steps' worth of computation done after `since`."""
    if len(marks) < 2 or _may_be_first_burst(marks, since):
        return 0
    since = max(since, marks[1])  # The first step compiles.
    bursts = find_bursts(marks, typical_wait(marks, now))
    before = [burst for burst in bursts if burst.end <= since]
    inside = bursts[len(before) :]
    if len(bursts) > 1 and abs(bursts[-1].steps - bursts[-2].steps) > 1:
        inside = inside[:-1]  # The job may only have run further ahead. The next burst will tell.
    if not inside:
        return 0
    # Part of the first burst ran earlier, and at the old pace if the job has just slowed down.
    fastest = min(burst.pace for burst in [*before[-1:], inside[0]])
    missed = min(inside[0].steps, (since - inside[0].start) / fastest)
    marked = sum(burst.steps for burst in inside) - missed
    # Markers come early while the job builds up its lead, so the time must have passed too.
    recent = bursts[-6:]
    pace = (recent[-1].end - recent[0].start) / sum(burst.steps for burst in recent)
    return min(marked, (inside[-1].end - since) / max(pace, recent[-1].pace))


def best_delay(marks: Sequence[float], steps: int, now: float) -> float:
    """How long to wait so that `steps` steps are over just as a burst ends and proves it."""
    bursts = find_bursts(marks, typical_wait(marks, now), 2)
    if len(bursts) < 2 or min(burst.steps for burst in bursts) < 4:
        return 0
    size, pace = bursts[-1].steps, min(burst.pace for burst in bursts)
    spare = -steps % size
    position = (now - bursts[-1].end) / pace
    return (0.8 * spare - 1 - position) % size * pace if position < size else 0


def _may_be_first_burst(marks: Sequence[float], since: float) -> bool:
    """A job that has just begun, and hardly spent any time, may not have waited at all yet."""
    warm_up = marks[1] - min(since, marks[0])
    return len(marks) < DISPATCH_DEPTH and marks[-1] - marks[1] < warm_up / 10


class StepLog:
    """When the latest steps began. The job's threads only append, which takes no lock.

    The steps come from one source at a time. A better source takes over.
    """

    def __init__(self) -> None:
        self._disturbances: collections.deque[Disturbance] = collections.deque(maxlen=256)
        self.forget()

    def forget(self) -> None:
        """For a forked child, whose steps are not its parent's."""
        self.source: str | None = None
        self.count, self._first_at = 0, 0.0
        self.live_marks: collections.deque[float] = collections.deque(maxlen=HISTORY)
        self.is_awaited = False  # Whether a trace is counting on the steps.
        self.on_disturbance: Callable[[], None] = lambda: None
        self._main = self._last_thread = threading.main_thread().ident or 0
        self._main_step = -math.inf  # The last that the main thread marked.
        self._numbering = Numbering()
        self._disturbances.clear()
        self._early_marker: Callable[[], object] = lambda: None

    def note_marker(self, marker: object, name: str, number: object) -> bool:
        """Takes a StepTraceAnnotation that has just begun, and returns whether it counts."""
        # A marker inside a compiled function runs only while JAX traces that.
        if self.source is not MARKER and jax_api.is_tracing_function():
            return False
        if self._numbering.begins_step(name, number):
            self.mark(MARKER)
        if len(self.live_marks) <= WARM_UP_STEPS:
            self._early_marker = weakref.ref(marker)
        return True

    def mark(self, source: str) -> None:
        if source is not self.source and not self.restart(source):
            return
        self.live_marks.append(time.monotonic())
        self.count += 1
        self._last_thread = thread = threading.get_ident()
        if thread == self._main:
            self._main_step = self.count

    def restart(self, source: str, thread: int = 0) -> bool:
        """Counts anew, unless the steps have a better source."""
        if _RANKS[source] < _RANKS[self.source]:
            return False
        self.source, self.count, self._first_at = source, 0, time.monotonic()
        self.live_marks = collections.deque(maxlen=HISTORY)
        self._last_thread, self._main_step = thread or self._main, -math.inf
        return True

    def withdraw(self, source: str) -> None:
        """That source has no more steps to give."""
        if source is self.source:
            self.source, self.live_marks = None, collections.deque(maxlen=HISTORY)

    @property
    def thread(self) -> int:
        """The loop's. A loader's thread may mark steps too, so the main one is preferred."""
        is_main = not self.source or self.count - self._main_step <= LOOKAHEAD
        return self._main if is_main else self._last_thread

    def waited(self, now: float) -> float:
        """The seconds since the last step began, or 0 if none has."""
        marks = self.live_marks
        return max(now - marks[-1], 0) if marks else 0

    def is_in_first(self, steps: int) -> bool:
        """Whether no step has begun, or one of the first `steps` may not be over."""
        count = len(self.live_marks)
        is_open = self.source is not MARKER or self._early_marker() is not None
        return count == 0 or (count <= steps and is_open)

    def is_marked_by_job(self) -> bool:
        return self.source in (MARKER, CALL)

    def own_marks(self, told: Mark | None) -> list[Mark]:
        """The job's newest mark, unless that is `told`, and before it its first, which times it."""
        source, marks, count = self.source, self.live_marks, self.count
        if source not in (MARKER, CALL) or not marks:
            return []
        number = facts.MARKER if source is MARKER else facts.CALL
        if told and told[0] == number:
            return [(number, count, marks[-1])] if count != told[1] else []
        first = [(number, 1, self._first_at)] if count > 1 else []
        return [*first, (number, count, marks[-1])]

    def marks(self, after: float = -math.inf) -> list[float]:
        marks = list(self.live_marks)
        return marks[bisect.bisect_right(marks, after) :]

    def disturb(self) -> "Disturbance":
        """Says that tracing may slow the job, from now until the result is closed."""
        disturbance = Disturbance(time.monotonic())
        self._disturbances.append(disturbance)
        self.on_disturbance()
        return disturbance

    def is_disturbed(self, start: float, end: float) -> bool:
        return any(span.end >= start and span.start <= end for span in list(self._disturbances))


class Disturbance:
    """A time in which tracing may have slowed the job. Also a context manager."""

    def __init__(self, start: float):
        self.start, self.end = start, math.inf

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.end = time.monotonic()
