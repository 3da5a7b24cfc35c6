"""Tells when another thread keeps the loop from the GIL, and which.

That a thread is busy proves nothing, since it may work in NumPy. It must also be so that glances
find the GIL held for longer than the loop runs or waits for a core.
"""

from __future__ import annotations

import _thread
import math

from . import threads
from .paths import DEVICE, DISPATCH, GIL, HOST, OP, Doing, Paths
from .rhythm import BLIND_SECONDS, SWITCH_SECONDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .samples import Glance

LEAST_SHARE = 0.1  # Of a core, and of the GIL.
MOST_OWN_SHARE = 0.7  # A loop that runs for longer may do so in C, and without the GIL.
LOOK_SECONDS, RESTING_LOOK_SECONDS = 0.3, 5  # Between two looks at the other threads.


class Rivals:
    def __init__(self, paths: Paths):
        self.compete = False  # In the time of the last glance.
        self._paths, self._others = paths, threads.OtherThreads()
        self._looked_at = self._held_until = self._cpu = 0.0
        self._seen_at = self._suspected_at = -math.inf  # A busy one, and a long wait.
        self._share_of_gil = self._holders_share_of_core = self._queued_share = 0.0
        self._queued = 0.0, 0.0, 0.0  # When it was last read, the loop's time, and this thread's.

    def note(self, glance: Glance, loop: int, seconds: float, may_look: bool) -> None:
        """As the glance is taken, so long after the one before."""
        own_share = glance.cpu / max(seconds, 1e-3)
        if any_is_busy := glance.until < self._seen_at + 2 * RESTING_LOOK_SECONDS:
            share = bool(glance.held) - min(own_share + self._queued_share, MOST_OWN_SHARE)
            self._share_of_gil += (share - self._share_of_gil) / 64
            # It takes two, since any thread may once lose its core while it has the GIL.
            if self._is_proof(glance, loop) and self._share_of_gil < 2 * LEAST_SHARE:
                self._share_of_gil = max(self._share_of_gil, 0) + LEAST_SHARE
            glance.queued_share = self._queued_share
        use_gil = any_is_busy and self._share_of_gil > LEAST_SHARE
        glance.is_rivalled = self.compete = use_gil and self._have_run(LEAST_SHARE * seconds)
        if may_look and self._wants_look(glance, has_run=own_share > 0.8):
            self._look(glance, loop)

    def find_holder(self, glance: Glance, doing: Doing, seconds: float) -> threads.Sighting | None:
        """If the glance was kept waiting and the loop did not run either, another had the GIL."""
        is_blind = glance.late >= BLIND_SECONDS
        is_wanting = doing.activity in (HOST, OP, DISPATCH, DEVICE) and doing.callee != "sleep"
        half = glance.core / 2
        is_contested = is_blind or (glance.late > 0 and glance.is_rivalled)
        # A thread that waits for the GIL sleeps, and so is in no queue for a core.
        is_ready = glance.cpu > half * seconds or glance.queued_share > 0.5
        if not is_contested or is_ready or glance.in_collection:
            return None
        # One that works in bursts has little of the time between two looks.
        least = half if is_blind else min(half, LEAST_SHARE)
        holder = glance.rival if glance.rivalry() >= least else None
        if glance.others is not None:
            self._held_until = glance.until + 2 * LOOK_SECONDS if holder else 0
            self._holders_share_of_core = glance.rivalry()
        is_outrun = glance.cpu <= self._holders_share_of_core * seconds
        is_held = is_outrun and glance.until <= self._held_until
        is_held |= not is_blind and glance.cpu < glance.late
        if is_held and (is_wanting or (is_blind and holder)):
            doing.activity, doing.callee = GIL, ""
        return holder

    def _is_proof(self, glance: Glance, loop: int) -> bool:
        """It has waited for longer than the loop and a crowded machine can account for."""
        if is_suspect := glance.held >= max(SWITCH_SECONDS, glance.cpu):
            self._suspected_at = glance.until
        elif glance.until > self._suspected_at + RESTING_LOOK_SECONDS:
            self._queued_share = 0
            return False
        thread = threads.known().get(loop)
        _, loops = threads.ran_and_queued(thread.native_id if thread else None)
        _, own = threads.ran_and_queued(_thread.get_native_id())
        (then, loops_before, own_before), self._queued = self._queued, (glance.until, loops, own)
        loops, own = max(loops - loops_before, 0), own - own_before
        self._queued_share = loops / max(glance.until - then, 1e-3)
        return is_suspect and glance.held > glance.cpu + loops + own

    def _have_run(self, seconds: float) -> bool:
        before, self._cpu = self._cpu, self._others.cpu_seconds()
        return abs(self._cpu - before) > seconds  # It falls when one has ended.

    def _wants_look(self, glance: Glance, has_run: bool) -> bool:
        if not glance.stack:
            return False
        if glance.late >= BLIND_SECONDS:
            return True
        wants_gil = max(glance.held, glance.late) >= SWITCH_SECONDS
        wants_gil |= glance.late > 0 and glance.is_rivalled
        is_held_up = wants_gil or self._paths.is_waiting(glance.stack[0])
        return glance.until - self._looked_at >= (
            LOOK_SECONDS if is_held_up and not has_run else RESTING_LOOK_SECONDS
        )

    def _look(self, glance: Glance, loop: int) -> None:
        self._looked_at, glance.others = glance.until, self._others.look(loop, glance.until)
        rival = glance.rival = max(glance.others, key=lambda other: other.cpu, default=None)
        if not rival:
            return
        if rival.seconds > 2 * LOOK_SECONDS:
            self._looked_at -= LOOK_SECONDS - BLIND_SECONDS  # It may only just have begun.
        rivalry = glance.rivalry()
        if glance.late >= SWITCH_SECONDS and 0.05 < rivalry < 0.5:
            glance.core = self._others.share_of_core(rival)
        if rivalry >= LEAST_SHARE:
            self._seen_at = glance.until
