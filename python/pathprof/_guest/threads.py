"""The one way to start a thread: a daemon that the job can't list, join, trace or signal."""

import _thread
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType

from . import hooks, tracers
from .faults import contained

hidden: dict[int, threading.Thread] = {}  # Those that are running, by their ident.
current_frames = sys._current_frames  # The real one, which has them too.

# A thread gets these for what it did itself, and faulthandler must still hear of them.
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}


def start(name: str, run: Callable[[], None]) -> None:
    _prepare()
    thread = threading.Thread(name=f"pathprof-{name}", daemon=True)  # Only ever a name tag.
    # That holds the job's excepthook, and so its globals, whose open files would never be flushed.
    del vars(thread)["_invoke_excepthook"]
    _thread.start_new_thread(tracers.unseen(_run), (thread, run))


def _run(thread: threading.Thread, run: Callable[[], None]) -> None:
    ident = vars(thread)["_ident"] = threading.get_ident()
    hidden[ident] = thread
    tracers.hide_this_thread()
    try:
        with contained(f"keep the thread {thread.name} running"):
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
            run()
    finally:
        del hidden[ident]


class _Listed(dict[int, threading.Thread]):
    """The table of `threading`, in which `current_thread()` finds ours though they aren't in it.

    It would otherwise list any of them that logs a line, or runs a finalizer that does.
    """

    __missing__ = hidden.__getitem__


@functools.cache
def _prepare() -> None:
    os.register_at_fork(after_in_child=hidden.clear)
    names = vars(threading)
    with names["_active_limbo_lock"]:
        names["_active"] = _Listed(names["_active"])
    sys._current_frames = hooks.after(sys._current_frames, _leave_ours_out)


def _leave_ours_out(frames: dict[int, FrameType], *_: object) -> None:
    """A watchdog looks each of these up in `threading.enumerate()`."""
    for ident in list(hidden):
        frames.pop(ident, None)
    frames[threading.get_ident()] = sys._getframe(hooks.CALLER)
