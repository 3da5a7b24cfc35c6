"""The one way to start a thread: a daemon that the job can't list, join, trace or signal."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import functools
import operator
import os
import sys
import types
from itertools import repeat

from . import hooks, imports, in_c, tracers
from .faults import contained
from .imports import our_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from threading import Thread

current_frames = sys._current_frames  # The real one, which has them too.

# A thread gets these for what it did itself, and faulthandler must still hear of them.
_FAULTS = {_signal.SIGSEGV, _signal.SIGBUS, _signal.SIGFPE, _signal.SIGILL, _signal.SIGABRT}


def start(name: str, run: Callable[[], None]) -> None:
    _prepare()
    has_begun = _thread.allocate_lock()
    has_begun.acquire()
    _thread.start_new_thread(tracers.unseen(_run), (f"pathprof-{name}", run, has_begun.release))
    has_begun.acquire(timeout=1)  # Until then it would pass for one of the job's.


def _run(name: str, run: Callable[[], None], tell_starter: Callable[[], None]) -> None:
    our_threads[_thread.get_ident()] = name
    tracers.hide_this_thread()
    try:
        with contained(f"keep the thread {name} running"):
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals() - _FAULTS)
            tell_starter()
            run()
    finally:
        del our_threads[_thread.get_ident()]


class _Listed(dict[int, "Thread"]):
    """The table of `threading`, in which `current_thread()` finds ours though they aren't in it.

    It would otherwise list any of them that logs a line, or runs a finalizer that does.
    """

    def __missing__(self, ident: int) -> Thread:
        name_tag: Thread = sys.modules["threading"].Thread(name=our_threads[ident], daemon=True)
        vars(name_tag)["_ident"] = ident
        return name_tag


@functools.cache
def _prepare() -> None:
    os.register_at_fork(after_in_child=our_threads.clear)
    tracers.await_the_first()
    imports.after_import({"threading": _keep_ours_unlisted}, may_wait=False)
    sys._current_frames = hooks.after(sys._current_frames, _leave_ours_out)
    if sys.version_info >= (3, 12):
        os.fork, os.forkpty = map(_without_warning_of_ours, (os.fork, os.forkpty))


def _keep_ours_unlisted(threading: types.ModuleType) -> None:
    names = vars(threading)
    with names["_active_limbo_lock"]:
        names["_active"] = _Listed(names["_active"])


def _leave_ours_out(frames: dict[int, types.FrameType], *_: object) -> None:
    """A watchdog looks each of these up in `threading.enumerate()`."""
    for ident in list(our_threads):
        frames.pop(ident, None)
    frames[_thread.get_ident()] = sys._getframe(hooks.CALLER)


def _without_warning_of_ours(fork: tracers.Function) -> tracers.Function:
    """Python warns of a fork beside any other thread, unless the caller's module has no name."""
    nameless = types.FunctionType((lambda call: call()).__code__, {"__name__": None})
    is_alone = map(operator.not_, in_c.calling(tracers.unseen(_count_threads_at_fork)))
    quietly = hooks.around(fork, nameless)
    return tracers.choosing(fork, in_c.either(is_alone, repeat(quietly), repeat(fork)))


def _count_threads_at_fork() -> int:
    """OpenBLAS ends its threads as a fork begins, so only those of Python and of JAX count."""
    has_backend = getattr(sys.modules.get("jax._src.xla_bridge"), "_default_backend", None)
    return imports.count_jobs_other_threads() + bool(has_backend)
