"""Takes the samples: where the loop's thread is, and for how much time that stands."""

import time

from . import frames, threads
from .collector import Collector, Pause
from .places import Place, Places
from .tally import Sample, Sighting

LATE_SECONDS = 0.004  # Python makes a thread give up the GIL after 5 ms.
BLIND_SECONDS = 0.05  # Any later, and some thread has held on to it in C.
FEW_THREADS, MANY_THREADS = 2, 32


class Sampler:
    def __init__(self, places: Places, collector: Collector):
        self.place: Place | None = None  # Of the last sample.
        self._places, self._collector = places, collector
        self._others = threads.OtherThreads(places)
        self._last = time.monotonic()
        self._loop_cpu = (0, 0.0)  # A thread, and what it had used at the last sample.
        self._brief_gc = collector.brief_seconds

    def take(self, loop: int, due: float, pauses: list[Pause], launched: bool) -> list[Sample]:
        """The samples, in order, that stand for the time since the last call."""
        now = time.monotonic()
        paused = sum(pause.seconds for pause in pauses)
        seconds, late = max(now - self._last - paused, 0), max(now - due - paused, 0)
        is_blind = late >= BLIND_SECONDS
        self.place, others = self._look(loop, now, MANY_THREADS if is_blind else FEW_THREADS)
        self._last, brief_gc, self._brief_gc = now, self._brief_gc, self._collector.brief_seconds
        samples = [
            Sample(p.start + p.seconds / 2, p.seconds, p.place, gc=p.seconds) for p in pauses
        ]
        if self.place:
            # The loop may have got the GIL first, and have left the step that was held up.
            at = now - late / 2 if is_blind and not pauses else now
            late = late if is_blind else seconds * (late >= LATE_SECONDS)
            gc, cpu = self._brief_gc - brief_gc, min(max(self._cpu_used(loop) - paused, 0), seconds)
            samples.append(Sample(at, seconds, self.place, late, gc, cpu, launched, others))
        return samples

    def _cpu_used(self, loop: int) -> float:
        thread = threads.known().get(loop)
        before, self._loop_cpu = (
            self._loop_cpu,
            (loop, threads.cpu_seconds(thread) if thread else 0),
        )
        return self._loop_cpu[1] - before[1] if before[0] == loop else 0

    def _look(self, loop: int, now: float, most: int) -> tuple[Place | None, tuple[Sighting, ...]]:
        stacks = frames.innermost()
        try:
            place = self._places.of(frames.outwards(stacks[loop])) if loop in stacks else None
            return place, tuple(self._others.look(stacks, loop, now, most))
        finally:
            stacks.clear()  # It holds this very frame, and so would wait for the collector.
