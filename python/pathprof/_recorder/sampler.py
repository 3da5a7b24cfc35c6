"""Takes the samples: where the loop's thread is, and for how much time that stands.

Code that runs ten times a second finds the processor's caches cold, and is ten times as slow as it
would be in a loop. So a *glance* only copies the stack, and glances become samples in batches.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from . import frames, gil, threads
from .collector import Collector
from .frames import Stack
from .places import WAIT, Place, Places
from .tally import Sample, Sighting

LATE_SECONDS = 0.004  # Python makes a thread give up the GIL after 5 ms.
BLIND_SECONDS = 0.05  # Any later, and some thread has held on to it in C.
OTHERS_SECONDS, HELD_UP_OTHERS_SECONDS = 2, 0.2  # Between two looks at the other threads.
SPARE_SECONDS = 0.09  # A trace has far more glances than the tallies need.
LEAST_DEPTH = 8  # Frames. The user's is nearly always among so many, unless JAX is compiling.


class _Glance(NamedTuple):
    at: float
    due: float
    stack: Stack | None
    cpu: float  # The CPU seconds that the loop's thread has used so far.
    gc: float  # The seconds spent in brief collections so far.
    launched: bool
    others: tuple[Sighting, ...]


class Sampler:
    def __init__(self, places: Places, collector: Collector):
        self.place: Place | None = None  # Of the last sample.
        self._places, self._collector = places, collector
        self._others = threads.OtherThreads(places)
        self._loop = self._clock = 0
        self._looked_at = self._completed_at = 0.0
        self._depth, self._usual_depth = frames.MAX_DEPTH, LEAST_DEPTH
        self._latest: tuple[float, float, Stack | None, tuple[Sighting, ...] | None]
        self._last = _Glance(time.monotonic(), 0, None, 0, collector.brief_seconds, False, ())
        self._glances: list[_Glance] = []

    def glance(self, loop: int, due: float) -> Stack | None:
        now = time.monotonic()
        if loop != self._loop:
            self._loop, self._clock = loop, threads.cpu_clock(threads.known().get(loop))
        stack = frames.of_thread(loop, self._depth)
        others = self._others.catch(loop, now) if now - due >= BLIND_SECONDS else None
        self._latest = now, due, stack, others
        return stack

    def is_glance_spare(self) -> bool:
        """Whether it need not be completed. The next will then stand for its time too."""
        now, _, _, others = self._latest
        return others is None and now - self._completed_at < SPARE_SECONDS

    def complete_glance(self, launched: bool, in_full: bool, is_held_up: bool) -> None:
        """Adds what can wait for the next turn with the GIL. `in_full` is for the next glance."""
        now, due, stack, others = self._latest
        self._completed_at = now
        self._depth = frames.MAX_DEPTH if in_full else self._usual_depth
        is_held_up = is_held_up or (self.place is not None and self.place.kind == WAIT)
        interval = HELD_UP_OTHERS_SECONDS if is_held_up else OTHERS_SECONDS
        cpu, gc = threads.cpu_seconds(self._clock), self._collector.brief_seconds
        if others is None and now - self._looked_at >= interval:
            self._looked_at, others = now, self._others.look(self._loop, now)
        self._glances.append(_Glance(now, due, stack, cpu, gc, launched, others or ()))

    def take_samples(self) -> Iterator[Sample]:
        """In order. Together they stand for all the time up to the last glance."""
        glances, self._glances = self._glances, []
        for glance in glances:
            gil.share()
            last, self._last = self._last, glance
            paused = 0.0
            for pause in self._collector.take_pauses(before=glance.at):
                paused += pause.seconds
                yield Sample(
                    pause.start + pause.seconds / 2, pause.seconds, pause.place, gc=pause.seconds
                )
            self.place = self._places.of(glance.stack) if glance.stack else None
            if self.place and not self.place.file:
                self._usual_depth = min(2 * self._usual_depth, frames.MAX_DEPTH)
            if self.place:
                yield _sample(glance, last, self.place, paused)


def _sample(glance: _Glance, last: _Glance, place: Place, paused: float) -> Sample:
    at, seconds = glance.at, max(glance.at - last.at - paused, 0)
    waited = max(glance.at - glance.due - paused, 0)
    blind = waited if waited >= BLIND_SECONDS else 0
    late = blind or (seconds if waited >= LATE_SECONDS else 0)
    if not paused:
        at -= blind / 2  # The loop may have got the GIL first, and left the step that was held up.
    gc, cpu = glance.gc - last.gc, min(max(glance.cpu - last.cpu - paused, 0), seconds)
    return Sample(at, seconds, place, late, gc, cpu, glance.launched, glance.others, blind)
