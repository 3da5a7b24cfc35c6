"""Reads the stacks of running threads, on the interpreters where that is safe.

A frame keeps its variables alive, and so device arrays. Whoever gets one must drop it at once.
"""

import functools
import gc
import itertools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import TypeVar, cast

MAX_DEPTH = 256
NEWEST_PYTHON = (3, 14)  # That the stress test has run on.

Result = TypeVar("Result")


def hazard() -> str | None:
    """Why reading another thread's stack might harm this interpreter, if it might."""
    if sys.implementation.name != "cpython" or sys.version_info[:2] > NEWEST_PYTHON:
        name = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
        return f"Reading stacks has not been shown to be safe on {name}."
    if "t" in sys.abiflags:
        return "Reading another thread's stack can crash a free-threaded Python."
    return None


def innermost() -> dict[int, FrameType]:
    """Of every thread, by its identifier."""
    return _guarded(sys._current_frames)


def outwards(frame: FrameType) -> list[FrameType]:
    """The frame and its callers. The walk runs no bytecode, so their thread stands still."""
    callers = itertools.accumulate(itertools.repeat("f_back", MAX_DEPTH), getattr, initial=frame)
    return _guarded(functools.partial(list, itertools.takewhile(bool, callers)))


def _without_collector(read: Callable[[], Result]) -> Result:
    """Python 3.11 may collect garbage as it makes a frame object, and can then deadlock.

    One call into C turns the collector off, reads, and puts it back as it was. No other thread
    runs in between, so none sees the change or has its own undone.
    """
    was_on, to_restore = itertools.tee(map(_call, [gc.isenabled]))
    restore = map({True: gc.enable, False: gc.disable}.get, to_restore)
    calls = itertools.chain(was_on, map(_call, itertools.chain([gc.disable, read], restore)))
    try:
        return cast(Result, list(calls)[2])
    finally:
        list(calls)  # If `read` raised, this puts the collector back.


_call = operator.methodcaller("__call__")
_guarded = _without_collector if sys.version_info[:2] == (3, 11) else _call
