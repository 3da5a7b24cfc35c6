"""Reads the stacks of running threads, on the interpreters where that is safe.

A frame keeps its variables alive, and so device arrays. A `Stack` holds only code.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import operator
import sys
from _thread import get_ident
from itertools import repeat

from .._guest.threads import current_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from types import CodeType, FrameType
    from typing import Any, TypeVar

    Result = TypeVar("Result")

Call = tuple["CodeType", int]  # A function, and the offset of the instruction that it is at.
Stack = list[Call]  # The innermost first.

MAX_DEPTH = 1000
NEWEST_PYTHON = (3, 14)  # The newest that the stress test has run on.


def hazard() -> str | None:
    """Why reading another thread's stack might harm this interpreter, if it might."""
    if sys.implementation.name != "cpython" or sys.version_info[:2] > NEWEST_PYTHON:
        name = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
        return f"Reading stacks has not been shown to be safe on {name}."
    if "t" in sys.abiflags:
        return "Reading another thread's stack can crash a free-threaded Python."
    return None


def of_thread(ident: int) -> Stack | None:
    """None if it has ended. It is one call into C: a generator that has yielded has no caller."""
    return _guarded(list, map(_call_of, _outwards(_innermost(ident)))) or None


def of_all_threads() -> dict[int, Stack]:
    innermost = _guarded(current_frames)
    del innermost[get_ident()]
    return {ident: stack_of(frame) for ident, frame in innermost.items()}


def stack_of(frame: FrameType) -> Stack:
    """The walk runs no bytecode, so the frame's thread stands still meanwhile."""
    return _guarded(list, map(_call_of, _outwards([frame])))


def outermost(ident: int) -> FrameType | None:
    found: list[FrameType] = _guarded(list, _outwards(_innermost(ident)))
    return found[-1] if found else None


def _innermost(ident: int) -> Iterator[FrameType | None]:
    return map(operator.methodcaller("get", ident), itertools.starmap(current_frames, [()]))


def _outwards(innermost: Iterable[FrameType | None]) -> Iterator[FrameType]:
    steps: Iterator[Any] = itertools.chain(innermost, repeat("f_back", MAX_DEPTH - 1))
    return itertools.takewhile(bool, itertools.accumulate(steps, getattr))


def _without_collector(read: Callable[..., Result], *arguments: object) -> Result:
    """Python 3.11 may collect garbage as it makes a frame object, and can then deadlock.

    One call into C turns the collector off, reads, and puts it back as it was. No other thread
    runs in between, so none sees the change or has its own undone. `gc.isenabled` and then
    `gc.disable` would not do: a collection between the two lets other threads run.
    """
    call = operator.methodcaller("__call__")
    was_on, to_restore = itertools.tee(map(call, [ctypes.pythonapi.PyGC_Disable]))
    restore = map({1: gc.enable, 0: gc.disable}.get, to_restore)
    work = itertools.chain([functools.partial(read, *arguments)], restore)
    calls = itertools.chain(was_on, map(call, work))
    try:
        # The result may hold this frame, so a variable for it would make a cycle.
        return list(calls)[1]  # type: ignore[no-any-return]
    finally:
        list(calls)  # If `read` raised, this puts the collector back.


def _plainly(read: Callable[..., Result], *arguments: object) -> Result:
    return read(*arguments)


_guarded = _without_collector if sys.version_info[:2] == (3, 11) else _plainly
_call_of = operator.attrgetter("f_code", "f_lasti")
