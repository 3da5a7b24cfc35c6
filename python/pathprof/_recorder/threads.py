"""Looks at the job's other threads, which may be what its loop is waiting for."""

import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from . import frames, gil
from .frames import Stack
from .places import Places
from .tally import Sighting

FEW, MANY = 3, 32  # The most threads in one `look`, and in one `catch`.
BUSY_SHARE = 0.1  # Of a core. A thread in a library's code counts only if it uses that much.
IDLE_SECONDS = 10  # By so much a thread that did not count falls back in the queue.


def known() -> Mapping[int, threading.Thread]:
    """`threading.enumerate` takes a lock, which a hung job may never give back."""
    return dict(vars(threading)["_active"])


def cpu_clock(thread: threading.Thread | None) -> int:
    """The id of the thread's CPU clock, worked out as Linux does, or 0 if there is none.

    `pthread_getcpuclockid` would crash if the thread had just ended.
    """
    return ~thread.native_id << 3 | 6 if thread and thread.native_id else 0


def cpu_seconds(clock: int) -> float:
    try:
        return time.clock_gettime(clock) if clock else 0
    except OSError:
        return 0


class _Seen(NamedTuple):
    at: float
    cpu: float
    due: float = 0


class OtherThreads:
    """They take turns, so that a look costs much the same whatever their number."""

    def __init__(self, places: Places):
        self._places = places
        self._seen: dict[int, _Seen] = {}  # By clock. A Thread would keep its arguments alive.

    def look(self, loop: int, now: float) -> tuple[Sighting, ...]:
        gil.share()
        stacks = {}
        for ident, (name, clock) in self._choose(loop, FEW).items():
            gil.share()
            stacks[name, clock] = frames.of_thread(ident)
        return self._sightings(stacks, now)

    def catch(self, loop: int, now: float) -> tuple[Sighting, ...]:
        """In one turn, so as to see a thread that has just let go of the GIL before it moves on."""
        stacks = frames.of_all_threads()
        chosen = self._choose(loop, MANY).items()
        return self._sightings({thread: stacks.get(ident) for ident, thread in chosen}, now)

    def _sightings(
        self, stacks: Mapping[tuple[str, int], Stack | None], now: float
    ) -> tuple[Sighting, ...]:
        found = (self._sight(*thread, stack, now) for thread, stack in stacks.items() if stack)
        return tuple(filter(None, found))

    def _choose(self, loop: int, most: int) -> dict[int, tuple[str, int]]:
        """The name and the clock of those whose turn it is."""
        others = {
            ident: (thread.name, cpu_clock(thread))
            for ident, thread in known().items()
            if ident != loop
        }
        if len(self._seen) > 2 * len(others):
            self._seen = {c: self._seen[c] for _, c in others.values() if c in self._seen}
        never = _Seen(0, 0)
        order = sorted(others, key=lambda ident: self._seen.get(others[ident][1], never).due)
        return {ident: others[ident] for ident in order[:most]}

    def _sight(self, name: str, clock: int, stack: Stack, now: float) -> Sighting | None:
        gil.share()
        cpu = cpu_seconds(clock)
        last = self._seen.get(clock) or _Seen(now - min(cpu, 1), 0)
        seconds = now - last.at
        used = min(max(cpu - last.cpu, 0), seconds)
        place = self._places.of(stack)
        counts = place.file is not None or used > BUSY_SHARE * seconds
        self._seen[clock] = _Seen(now, cpu, now if counts else now + IDLE_SECONDS)
        return Sighting((name, place), seconds, used) if counts else None
