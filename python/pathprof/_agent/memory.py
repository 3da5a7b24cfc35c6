"""Keeps a trace within the memory that the job can spare, and gives that memory back.

The profiler holds its events in the job's heap, and its stop needs several times as much again to
convert them. A trace must therefore end long before the room does.
"""

import ctypes
import threading
import time

from .._errors import Error, Json
from .._job.room import MB, Room

CHECK_SECONDS, AMPLE_CHECK_SECONDS = 0.025, 0.1  # Each check takes the GIL from the job.
AMPLE_BYTES = 1024 * MB  # Twenty times what a dense trace grows by in AMPLE_CHECK_SECONDS.
PEAK_FACTOR = 14  # The peak at the stop has been 2.5 to 11 times the growth before it.
RESERVE_BYTES = 40 * MB  # For the stop's fixed costs, and the growth between two checks.
LEAST_ROOM_BYTES = 64 * MB
MOST_WATCH_SECONDS = 3
MOST_NEIGHBOURS = 8  # Processes of one job that share a machine or a container, and trace at once.


def release() -> None:
    """Returns freed memory to the system, which neither glibc nor tcmalloc does unasked."""
    loaded = ctypes.CDLL(None)
    if tcmalloc := getattr(loaded, "MallocExtension_ReleaseFreeMemory", None):
        tcmalloc()
    elif glibc := getattr(loaded, "malloc_trim", None):
        glibc(ctypes.c_size_t(0))


def swing(seconds: float, ended: threading.Event) -> int:
    """Watches by how much the job's own arrays move its memory, and gives an ample bound."""
    room, until = Room(), time.monotonic() + min(seconds, MOST_WATCH_SECONDS)
    heaps = [room.heap()]
    while time.monotonic() < until and not ended.wait(CHECK_SECONDS):
        heaps.append(room.heap())
    return 2 * (max(heaps) - min(heaps))


class Budget:
    """Made just before a trace starts. It raises if there is no room for one."""

    def __init__(self, most_growth: int | None = None) -> None:
        self._most_growth = most_growth
        self.check_seconds = CHECK_SECONDS  # Until the next check.
        self._room = Room()
        self._heap, self._left = self._room.heap(), self._room.measure()
        # Events that fill free parts of the heap don't show as growth. Where even a heap full of
        # them would do no harm, the job is spared the trimming.
        if any(left < 4 * PEAK_FACTOR * self._heap for left in self._left.values()):
            release()
            self._heap, self._left = self._room.heap(), self._room.measure()
        for limit, left in self._left.items():
            if left < LEAST_ROOM_BYTES:
                message = (
                    f"the job has no memory to spare for a trace: {max(left, 0) // MB} MB are left "
                    f"under {limit}, and a trace needs {LEAST_ROOM_BYTES // MB} MB or more"
                )
                raise Error("target_error", message, "Give the job more memory, or free some.")

    def check(self) -> Json | None:
        """The warning to end the trace with, once its stop would need the room that is left."""
        own = max(self._room.heap() - self._heap, 0)
        if self._most_growth and own > self._most_growth:
            message = f"the trace was ended early to stay small: memory had grown by {own // MB} MB"
            return {"code": "size_limit", "message": message}
        self.check_seconds = CHECK_SECONDS if self._most_growth else AMPLE_CHECK_SECONDS
        for limit, left in self._room.measure().items():
            # What others took from the same room may be their traces, whose stops will come too.
            growth = max(own, min(self._left.get(limit, left) - left, MOST_NEIGHBOURS * own))
            spare = left - (PEAK_FACTOR - 1) * growth - RESERVE_BYTES
            if spare < PEAK_FACTOR * AMPLE_BYTES:
                self.check_seconds = CHECK_SECONDS
            if spare <= 0:
                message = (
                    f"the trace was ended early to protect the job: memory had grown by "
                    f"{growth // MB} MB, stopping takes many times that, and "
                    f"{max(left, 0) // MB} MB were left under {limit}"
                )
                return {"code": "memory_limit", "message": message}
        return None
