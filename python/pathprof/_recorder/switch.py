"""Lets the recorder have the GIL at the moment that it chose, and not where the job next drops it.

A thread waits for Python's switch interval, 5 ms, before it asks for the GIL. Python code that is
over sooner would never be seen, and its time would go to the next launch or NumPy call. So the
interval is short from just before a sample until it is taken, unless the job has set its own.

Each change is one call into C, in which no other thread runs.
"""

import ctypes
import functools
import os
import sys
from itertools import repeat

from .._guest import tracers
from .._guest.in_c import calling, either

USUAL_SECONDS = 0.005
# As Python gives them back. The second is for a core that is shared with the loop, where a thread
# is left waiting if it wakes again before the loop has had the shortest slice.
SHORT_SECONDS, SHARED_SECONDS = 1e-6 * 16, 1e-6 * 128
PR_SET_TIMERSLACK = 29  # In ns. Linux else adds 50 µs to each wait.
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # Before glibc 2.41, it has only these numbers.
SHORTEST_SLICE_NS = 100_000

_get, _set = sys.getswitchinterval, sys.setswitchinterval
_is_usual = map(USUAL_SECONDS.__eq__, calling(_get))
_is_short = map((SHORT_SECONDS, SHARED_SECONDS).__contains__, calling(_get))
_shorten = either(_is_usual, calling(_set, SHORT_SECONDS), repeat(None))
_shorten_less = either(_is_usual, calling(_set, SHARED_SECONDS), repeat(None))
_restore = either(_is_short, calling(_set, USUAL_SECONDS), repeat(None))


def shorten(shares_core: bool) -> None:
    _prepare()
    next(_shorten_less if shares_core else _shorten)


def restore() -> None:
    next(_restore)


def wake_on_time() -> None:
    """For the calling thread alone.

    Woken on the loop's core, it would wait until the loop next sleeps, and see only that. From
    Linux 6.12, a thread that asks for shorter slices gets them sooner, and no larger a share.
    """
    libc, number = ctypes.CDLL(None), SCHED_SETATTR.get(os.uname().machine)
    libc.prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(1000))
    if number and libc.sched_getscheduler(0) == os.SCHED_OTHER:
        nice = libc.getpriority(os.PRIO_PROCESS, 0)
        # In words, of which the flags and the slice have two each.
        sched_attr = (ctypes.c_int32 * 12)(48, os.SCHED_OTHER, 0, 0, nice, 0, SHORTEST_SLICE_NS)
        libc.syscall(ctypes.c_long(number), 0, sched_attr, 0)


@functools.cache
def _prepare() -> None:
    os.register_at_fork(after_in_child=_restore.__next__)
    # A job that saves the interval must not put ours back later.
    answer = either(_is_short, repeat(USUAL_SECONDS.__float__), repeat(_get))
    sys.getswitchinterval = tracers.choosing(_get, answer)
