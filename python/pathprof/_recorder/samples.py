"""Takes the samples: where the loop's thread is, and whether the devices have work.

Code that runs ten times a second finds the processor's caches cold, and is ten times as slow as it
would be in a loop. So a *glance* only copies what it sees, and glances become facts in batches.
"""

from __future__ import annotations

import math

from .._job import jax_api
from .._job.facts import Facts, line
from . import owners, text, threads
from .paths import COMPILE, DISPATCH, GC, GIL, HOST, IMPORT, OP, WAIT, Doing, Paths
from .rhythm import BLIND_SECONDS, IN_C_SECONDS, share_gil
from .rivals import Rivals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Stack

UNKNOWN, IDLE, BUSY = range(3)  # The devices.
MIXED, UNHINDERED = 3, 4  # A sample has these for `is_mixed` and `is_unhindered`.
SHARES_A_NAME, HOLDS_GIL = 1, 2  # Another thread.

LEAST_HELD_SHARE = 0.15  # Of recent glances. Being prompt doubles what each costs the job.
RECENT_SECONDS, MOST_TRACED_BACK = 1, 3


class Glance:
    """It stands for the time from the one before to `until`, and waited `late` for the GIL."""

    until = late = held = cpu = 0.0
    stack: Stack | None = None
    devices, running = UNKNOWN, 0
    is_mixed = in_collection = is_traced = False
    was_compiling = began_compiling = False  # That has ended, or begun, while it waited.
    is_unhindered = False  # In a launch for an idle CPU, and not waiting for a core.
    is_rivalled = False  # Threads that use the GIL have run beside the loop.
    queued_share = 0.0  # The loop's wait for a core, where there may be a rival.
    compiling = ""
    marks: list[tuple[int, int, float]] | None = None  # A program, its launches, and the last.
    others: list[threads.Sighting] | None = None
    rival: threads.Sighting | None = None  # The busiest of those.
    core = 1.0  # The share of one that a thread at work gets.

    def rivalry(self) -> float:
        """The share of a core that the rival has used."""
        if not self.rival:
            return 0
        seconds = self.late if self.late >= BLIND_SECONDS else self.rival.seconds
        return self.rival.cpu / max(seconds, 1e-3)

    def read(self, paths: Paths) -> Doing:
        may_fetch = not self.late and self.devices != IDLE
        doing = paths.read_again(self.stack, may_fetch) if self.stack else Doing([], HOST)
        if self.in_collection and doing.activity not in (COMPILE, IMPORT):
            doing.activity, doing.callee = GC, ""
        elif doing.activity == COMPILE and self.began_compiling:
            doing.activity = HOST
        elif doing.activity == COMPILE or self.was_compiling:
            doing.activity = COMPILE
            doing.callee = self.compiling
        return doing


class Samples:
    def __init__(self, facts: Facts, paths: Paths):
        self.activity = HOST  # Of the last sample.
        self.until_ms = 0
        self._facts, self._paths = facts, paths
        self._rivals = Rivals(paths)
        self._loop = self._task = 0
        self._cpu = self._added_at = self._held_share = 0.0
        self._glances: list[Glance] = []
        self._in_c: list[tuple[float, Doing]] = []

    @property
    def wants_prompt(self) -> bool:
        """Python code of the loop's has lately cost the devices time, and no other thread would be
        hurried along with it.
        """
        return not self._rivals.compete and self._held_share > LEAST_HELD_SHARE

    def add(self, glance: Glance, loop: int) -> None:
        """Completes it with what has to be seen at once."""
        if loop != self._loop:
            self._loop, self._task = loop, threads.task_of(threads.known().get(loop))
            self._cpu = threads.cpu_seconds(threads.cpu_clock(self._task))
        if glance.devices == IDLE and not glance.late and self._paths.is_launching(glance.stack):
            # Only a program on the CPU can take the loop's core.
            glance.is_unhindered = jax_api.platform() == "cpu" and threads.is_unhindered(self._task)
        before, self._cpu = self._cpu, threads.cpu_seconds(threads.cpu_clock(self._task))
        glance.cpu = max(self._cpu - before, 0)
        seconds, self._added_at = glance.until - self._added_at, glance.until
        self._rivals.note(glance, loop, seconds, may_look=glance.devices != BUSY)
        was_held = bool(glance.held and glance.stack and glance.devices != BUSY)
        self._held_share += (was_held - self._held_share) / 16
        self._glances.append(glance)

    def add_last(self, glance: Glance) -> None:
        """The job's code is over, so the time since the last glance goes with that one."""
        if self._glances:
            before = self._glances[-1]
            glance.stack, glance.devices = before.stack, before.devices
            glance.running, glance.is_mixed = before.running, before.is_mixed
        self._glances.append(glance)

    def take_lines(self) -> Iterator[str]:
        glances, self._glances = self._glances, []
        for glance in glances:
            share_gil()
            owners.learn_from(glance.stack or [])
            ms = max(self._facts.ms(glance.until) - self.until_ms, 0)
            self.until_ms += ms
            doing = glance.read(self._paths)
            holder = self._rivals.find_holder(glance, doing, ms / 1000)
            if glance.late >= IN_C_SECONDS:
                doing = self._trace_back(glance, doing)
            self.activity = doing.activity
            measures = min(text.ms(glance.cpu), ms), math.ceil(1000 * glance.late)
            path = self._paths.number(doing) if glance.stack else 0
            devices = MIXED if glance.is_mixed else glance.devices
            devices = UNHINDERED if glance.is_unhindered else devices
            yield line("s", ms, path, devices, glance.running, *measures, int(glance.is_traced))
            for program, count, last in glance.marks or ():
                yield line("l", program, count, self.until_ms - self._facts.ms(last))
            yield from self._describe_others(glance, doing, holder)

    def _trace_back(self, glance: Glance, doing: Doing) -> Doing:
        """When C code gives the GIL back, another of our threads may get it. The glance then comes
        at the next launch, and is taken to have waited for the same code as a recent one.
        """
        if doing.activity == HOST:
            self._in_c = [(glance.until, doing)] * MOST_TRACED_BACK
        elif doing.activity in (DISPATCH, OP) and self._in_c:
            seen_at, earlier = self._in_c.pop()
            return earlier if glance.until < seen_at + RECENT_SECONDS else doing
        return doing

    def _describe_others(
        self, glance: Glance, doing: Doing, holder: threads.Sighting | None
    ) -> Iterator[str]:
        waiting = doing.users_call() if doing.activity == WAIT else None
        for other in glance.others or ():
            if (other is holder and doing.activity == GIL) or doing.activity == WAIT:
                share_gil()
                is_related = bool(waiting and other.shares_a_name_with(waiting))
                role = HOLDS_GIL if doing.activity == GIL else SHARES_A_NAME * is_related
                path = self._paths.number(self._paths.read(other.stack, may_fetch=False))
                percent = min(round(100 * other.cpu / max(other.seconds, 1e-3)), 100)
                yield line("o", path, percent, role, text.thread_name(other.name))
