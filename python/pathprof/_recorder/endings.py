"""The exceptions that end the job, or one of its threads."""

import collections
import sys
import threading
import time
import traceback
from collections.abc import Callable

from .._errors import Json
from .._guest import hooks
from .._guest.faults import ignoring, message_of
from . import stacks, text, threads
from .owners import Owner, owner_of
from .places import Place

Reporter = Callable[[threading.Thread], None]


def describe(error: BaseException, thread: str, is_fatal: bool) -> Json:
    lines = [(frame.f_code, line or 0) for frame, line in traceback.walk_tb(error.__traceback__)]
    lines.reverse()
    fields = {
        "type": "exception",
        "name": text.clean(type(error).__name__),
        "message": text.quote(message_of(error), text.SENTENCE_BYTES),
        "frames": stacks.format_frames(lines, most_bytes=8000),
        "thread": text.thread_name(thread),
        "fatal": is_fatal,
    }
    for code, line in lines:
        if owner_of(code.co_filename) is Owner.USER:
            return {**fields, **Place(code.co_name, code.co_filename, line).where()}
    return fields


def uncaught() -> BaseException | None:
    """The exception that ended the main thread, once it has ended."""
    error = getattr(sys, "last_value", None)
    if not isinstance(error, BaseException) or not error.__traceback__ or hasattr(sys, "ps1"):
        return None
    # Notebooks and test runners leave there the exceptions that they have caught.
    outermost = error.__traceback__.tb_frame
    is_top = outermost.f_back is None and outermost.f_globals.get("__name__") in (
        "__main__",
        "runpy",
    )
    return error if is_top else None


class ThreadDeaths:
    """A loader's thread that has died is a common cause of a hang.

    `threading.excepthook` is the job's. We get in ahead of it, through the function with which each
    thread reports its own death.
    """

    def __init__(self) -> None:
        self._new: collections.deque[tuple[float, Json]] = collections.deque(maxlen=4)
        self._make_reporter = vars(threading)["_make_invoke_excepthook"]

    def install(self) -> None:
        hook = hooks.around(self._make_reporter, lambda make: self._ahead_of(make()))
        vars(threading)["_make_invoke_excepthook"] = hook
        for thread in map(vars, threads.known().values()):
            thread["_invoke_excepthook"] = self._ahead_of(thread["_invoke_excepthook"])

    def uninstall(self) -> None:
        vars(threading)["_make_invoke_excepthook"] = self._make_reporter

    def take_events(self) -> list[tuple[float, Json]]:
        return [self._new.popleft() for _ in range(len(self._new))]

    def _ahead_of(self, report: Reporter) -> Reporter:
        def note_and_report(thread: threading.Thread) -> None:
            with ignoring(Exception):
                if isinstance(error := sys.exc_info()[1], Exception):
                    self._new.append((time.monotonic(), describe(error, thread.name, False)))
            report(thread)

        return note_and_report
