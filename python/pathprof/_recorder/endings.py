"""The exceptions that end the job, or one of its threads."""

import collections
import contextlib
import sys
import threading
import time
import traceback

from .._errors import Json
from . import stacks, text
from .owners import Owner, owner_of
from .places import Place


def describe(error: BaseException, thread: str, is_fatal: bool) -> Json:
    lines = [(frame.f_code, line or 0) for frame, line in traceback.walk_tb(error.__traceback__)]
    lines.reverse()
    fields = {
        "type": "exception",
        "name": text.clean(type(error).__name__),
        "message": text.clean(_message(error), text.SENTENCE_BYTES),
        "frames": stacks.format_frames(lines, most_bytes=8000),
        "thread": text.clean(thread),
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
    """A loader's thread that has died is a common cause of a hang."""

    def __init__(self) -> None:
        self._new: collections.deque[tuple[float, Json]] = collections.deque(maxlen=4)
        self._next_hook = threading.excepthook

    def install(self) -> None:
        self._next_hook, threading.excepthook = threading.excepthook, self._on_exception

    def uninstall(self) -> None:
        if threading.excepthook == self._on_exception:
            threading.excepthook = self._next_hook

    def take_events(self) -> list[tuple[float, Json]]:
        return [self._new.popleft() for _ in range(len(self._new))]

    def _on_exception(self, death: threading.ExceptHookArgs) -> None:
        with contextlib.suppress(Exception):
            if isinstance(death.exc_value, Exception):
                name = death.thread.name if death.thread else "unnamed"
                self._new.append((time.monotonic(), describe(death.exc_value, name, False)))
        self._next_hook(death)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
