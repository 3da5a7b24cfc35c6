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

USUAL_SECONDS, SHORT_SECONDS = 0.005, 1e-6 * 16  # The second as Python gives it back.
PR_SET_TIMERSLACK = 29  # In ns. Linux else adds 50 µs to each wait.

_get, _set = sys.getswitchinterval, sys.setswitchinterval
_is_usual = map(USUAL_SECONDS.__eq__, calling(_get))
_is_short = map(SHORT_SECONDS.__eq__, calling(_get))
_shorten = either(_is_usual, calling(_set, SHORT_SECONDS), repeat(None))
_restore = either(_is_short, calling(_set, USUAL_SECONDS), repeat(None))


def shorten() -> None:
    _prepare()
    next(_shorten)


def restore() -> None:
    next(_restore)


def wake_on_time() -> None:
    """For the calling thread alone."""
    ctypes.CDLL(None).prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(1000))


@functools.cache
def _prepare() -> None:
    os.register_at_fork(after_in_child=_restore.__next__)
    # A job that saves the interval must not put ours back later.
    answer = either(_is_short, repeat(USUAL_SECONDS.__float__), repeat(_get))
    sys.getswitchinterval = tracers.choosing(_get, answer)
