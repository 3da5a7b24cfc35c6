"""Looks at the job's other threads, which may be what its loop is waiting for."""

import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType

from . import frames
from .places import Places
from .tally import Sighting

OWN_PREFIX = "pathprof-"
BUSY_SHARE = 0.1  # Of a core. A thread in a library's code counts only if it uses that much.
IDLE_TURNS = 8  # A thread that did not count is looked at this much less often.


def known() -> Mapping[int, threading.Thread]:
    """`threading.enumerate` takes a lock, which a hung job or a forked child may never get back."""
    return dict(vars(threading)["_active"])


@dataclass
class _Seen:
    at: float
    cpu: float
    due: float = 0


class OtherThreads:
    """They take turns, so that a sample costs the same whatever their number."""

    def __init__(self, places: Places):
        self._places = places
        self._seen: dict[threading.Thread, _Seen] = {}

    def look(
        self, stacks: Mapping[int, FrameType], loop: int, now: float, most: int
    ) -> Iterator[Sighting]:
        threads = known()
        others = [
            thread
            for ident, thread in threads.items()
            if ident != loop and ident in stacks and not thread.name.startswith(OWN_PREFIX)
        ]
        if len(self._seen) > 2 * len(others):
            self._seen = {thread: self._seen[thread] for thread in others if thread in self._seen}
        others.sort(key=lambda thread: seen.due if (seen := self._seen.get(thread)) else 0)
        for thread in others[:most]:
            if sighting := self._sight(thread, stacks[thread.ident or 0], now, len(others)):
                yield sighting

    def _sight(
        self, thread: threading.Thread, frame: FrameType, now: float, count: int
    ) -> Sighting | None:
        cpu = cpu_seconds(thread)
        last = self._seen.get(thread) or _Seen(now - min(cpu, 1), 0)
        seconds, used = now - last.at, min(max(cpu - last.cpu, 0), now - last.at)
        place = self._places.of(frames.outwards(frame))
        counts = place.file is not None or used > BUSY_SHARE * seconds
        self._seen[thread] = _Seen(now, cpu, now if counts else now + IDLE_TURNS * count / 10)
        return Sighting((thread.name, place), seconds, used) if counts else None


def cpu_seconds(thread: threading.Thread) -> float:
    """`pthread_getcpuclockid` crashes if the thread has just ended. The kernel only refuses."""
    try:
        return time.clock_gettime(~(thread.native_id or 0) << 3 | 6)
    except OSError:
        return 0
