"""Looks at the job's other threads, which may be what its loop is waiting for."""

from __future__ import annotations

import ctypes
import os
import sys
import time

from . import bytecode, frames
from .owners import USER, owner_of_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Thread

    from .frames import Call, Stack

MOST_THREADS = 8  # In one look. They take turns, so a look costs the same whatever their number.
_COMMON_NAMES = frozenset({"self", "get", "put", "acquire", "wait", "join", "result", "next"})
_libc = ctypes.PyDLL(None)  # Its calls keep the GIL, which a busy thread is slow to return.


def known() -> dict[int, Thread]:
    """`threading.enumerate` takes a lock, which a hung job may never give back."""
    return dict(getattr(sys.modules.get("threading"), "_active", {}))


def task_of(thread: Thread | None) -> int:
    """Linux's id for it, or else for the main thread."""
    return (thread and thread.native_id) or os.getpid()


def cpu_clock(task: int) -> int:
    """The id of the thread's CPU clock, worked out as Linux does.

    `pthread_getcpuclockid` would crash if the thread had just ended.
    """
    return ~task << 3 | 6


def cpu_seconds(clock: int) -> float:
    try:
        return time.clock_gettime(clock)
    except OSError:
        return 0


def ran_and_queued(task: int | None) -> tuple[float, float]:
    """For how many seconds the thread has had a core, and has waited for one."""
    ran, queued = (_read_of_task(task or 0, b"schedstat") or b"0 0").split()[:2]
    return int(ran) / 1e9, int(queued) / 1e9


def is_unhindered(task: int) -> bool:
    """It runs or sleeps just now. Linux shows one that waits for a core as running, too."""
    before = cpu_seconds(cpu_clock(task))
    state = _read_of_task(task, b"stat").rpartition(b") ")[2][:1]
    return state in (b"S", b"D") or cpu_seconds(cpu_clock(task)) > before


def _read_of_task(task: int, name: bytes) -> bytes:
    """The start of its file in /proc, or nothing."""
    start = ctypes.create_string_buffer(64)
    file = _libc.open(b"/proc/self/task/%d/%s" % (task, name), os.O_RDONLY | os.O_CLOEXEC)
    if file >= 0:
        _libc.read(file, start, ctypes.c_size_t(len(start)))
        _libc.close(file)
    return start.value


class Sighting:
    """`cpu` is what the thread has used in the `seconds` since it was last seen."""

    __slots__ = ("cpu", "name", "seconds", "stack", "task")

    def __init__(self, thread: Thread, stack: Stack, seconds: float, cpu: float):
        self.name, self.task = thread.name, thread.native_id
        self.stack, self.seconds, self.cpu = stack, seconds, cpu

    def shares_a_name_with(self, call: Call) -> bool:
        """Whether its code uses what that line waits for, such as a queue, going by the name.

        The variables of a running thread can't be read without keeping their values alive.
        """
        wanted = bytecode.names_on_line(*call) - _COMMON_NAMES
        return any(
            not wanted.isdisjoint((*code.co_names, *code.co_freevars, *code.co_varnames))
            for code, _ in self.stack
            if owner_of_function(code.co_filename, code.co_name) == USER
        )


class OtherThreads:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[float, float]] = {}  # When, and its CPU time, by clock.
        self._busiest: list[int] = []  # Their clocks.
        self._last: tuple[int | None, float, float] = (None, 0, 0)  # A task, and its schedstat.

    def look(self, loop: int, now: float) -> list[Sighting]:
        """In one turn, so as to see a thread that has just let go of the GIL before it moves on."""
        others = {cpu_clock(task_of(t)): (i, t) for i, t in known().items() if i != loop}
        self._seen = {clock: self._seen.get(clock, (0, 0)) for clock in others}
        sightings = []
        for clock in sorted(others, key=self._seen.__getitem__)[:MOST_THREADS]:
            ident, thread = others[clock]
            (then, before), cpu = self._seen[clock], cpu_seconds(clock)
            self._seen[clock] = now, cpu
            if stack := frames.of_thread(ident):
                seconds = now - then if then else max(cpu, 1)
                sightings.append(Sighting(thread, stack, seconds, max(cpu - before, 0)))
        self._busiest = sorted(others, key=lambda clock: -self._seen[clock][1])[:MOST_THREADS]
        return sightings

    def cpu_seconds(self) -> float:
        """Of those that have run the most."""
        return sum(map(cpu_seconds, self._busiest))

    def share_of_core(self, sighting: Sighting) -> float:
        """How much of the time that it wanted a core it has lately had one."""
        ran, queued = ran_and_queued(sighting.task)
        (task, ran_before, queued_before), self._last = self._last, (sighting.task, ran, queued)
        if task == sighting.task:
            ran, queued = ran - ran_before, queued - queued_before
        return ran / (ran + queued) if ran > 0 and queued > 0 else 1
