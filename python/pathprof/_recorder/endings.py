"""How the process ends, and the exceptions that end one of its threads."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident

from .._guest import hooks, imports
from .._guest.faults import ignoring, message_of
from .._job.facts import Facts, line
from . import bytecode, frames, stacks, system_exit, text, threads
from .owners import package_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from threading import Thread
    from types import FrameType, ModuleType

    Reporter = Callable[[Thread], None]


class Endings:
    """Python keeps an exit's status from its hooks, so each way of giving one is heard."""

    def __init__(self, facts: Facts, main: int, tell: Callable[[str], None]):
        """`tell` takes a line of facts, on any thread."""
        self._facts, self._main, self._tell = facts, main, tell
        self._outermost: FrameType | None = None  # Once it has ended, it shows how.
        self._exit: tuple[object, list[stacks.Line]] | None = None
        self.has_failed = self._has_crashed = False

    def install(self, leave: Callable[[], None]) -> None:
        """`leave` sends what there is, for a process that is about to go without its hooks."""
        pid = os.getpid()

        def on_exit(status: object = None, /) -> None:
            if get_ident() == self._main:
                self.watch_main()
                self._exit = status, _lines_of(sys._getframe())

        def on_sudden_exit(status: int) -> None:
            if os.getpid() == pid:
                self._exit, self._outermost = (status, _lines_of(sys._getframe())), None
                leave()

        sys.exit = hooks.before(sys.exit, on_exit)
        os._exit = hooks.before(os._exit, on_sudden_exit)
        imports.after_import({"threading": self._hear_deaths}, may_wait=False)
        if not frames.hazard():
            system_exit.listen(self._on_system_exit)

    def watch_main(self) -> None:
        frame = self._outermost or frames.outermost(self._main)
        is_main = frame and frame.f_globals.get("__name__") in ("__main__", "runpy")
        self._outermost = frame if is_main else None

    def note_crash(self, error: BaseException | None = None) -> None:
        """The exit's hooks wait for the job's other threads, which may never end."""
        error = _uncaught() or error
        if isinstance(error, Exception) and not _is_quit(error) and not self._has_crashed:
            self._has_crashed = True
            text.prepare_to_quote()
            self._tell(self._describe(error, "MainThread", is_fatal=True))

    def note_end(self) -> None:
        # A child of multiprocessing gets here while its exception is still on the way out.
        error = _uncaught() or (None if self._exit else sys.exc_info()[1])
        frame, self._outermost = self._outermost, None
        has_returned = frame and bytecode.has_returned(frame.f_code, frame.f_lasti)
        self.note_crash(error)
        if isinstance(error, SystemExit):
            self._tell_exit(error.code, [])
        elif error:
            self._tell_end("exception" if self._has_crashed else "interrupt", 1)
        elif self._exit and not has_returned:
            self._tell_exit(*self._exit)
        else:
            self._tell_end(*(("unseen", 0) if frame and not has_returned else ("status", 0)))

    def note_end_of_block(self, error: BaseException | None) -> None:
        if isinstance(error, SystemExit):
            self._tell_exit(error.code, _lines_passed(error))
        elif isinstance(error, Exception) and not _is_quit(error):
            text.prepare_to_quote()
            self._tell(self._describe(error, "MainThread", is_fatal=True))
            self._tell_end("exception", 1)
        else:
            self._tell_end(*(("interrupt", 1) if error else ("status", 0)))

    def _on_system_exit(self, error: SystemExit, status: object) -> None:
        known = self._exit[1] if self._exit and self._exit[0] is status else []
        self._exit, self._outermost = (status, known or _lines_passed(error)), None

    def _tell_exit(self, status: object, lines: list[stacks.Line]) -> None:
        if any(package_of(file) in ("pdb", "bdb") for file, _, _ in lines):
            self._tell_end("interrupt", 1)
        elif status is None or isinstance(status, int):
            self._tell_end("status", int(status or 0) & 0xFF, lines)
        else:
            text.prepare_to_quote()
            self._tell_end("status", 1, lines, text.quote(str(status), text.SENTENCE_BYTES))

    def _tell_end(
        self, how: str, status: int, lines: list[stacks.Line] | None = None, message: str = ""
    ) -> None:
        self.has_failed = how != "interrupt" and status != 0
        place, at = stacks.users_line(lines or []), self._facts.ms(time.monotonic())
        where = place.get("function", ""), place.get("source", "")
        self._tell(line("exit", at, how, status, *where, message))

    def _describe(self, error: BaseException, thread: str, is_fatal: bool) -> str:
        lines = _lines_passed(error)
        return line(
            "raise",
            self._facts.ms(time.monotonic()),
            int(is_fatal),
            text.thread_name(thread),
            text.clean(type(error).__name__),
            text.quote(message_of(error), text.SENTENCE_BYTES),
            *stacks.as_fields(stacks.users_line(lines), stacks.format_frames(lines, 8000)),
        )

    def _hear_deaths(self, threading: ModuleType) -> None:
        """A loader's thread that has died is a common cause of a hang.

        `threading.excepthook` is the job's. We get in ahead of it, through the function with which
        each thread reports its own death.
        """
        names = vars(threading)
        make = names["_make_invoke_excepthook"]
        names["_make_invoke_excepthook"] = hooks.around(make, lambda call: self._ahead_of(call()))
        for thread in map(vars, threads.known().values()):
            thread["_invoke_excepthook"] = self._ahead_of(thread["_invoke_excepthook"])

    def _ahead_of(self, report: Reporter) -> Reporter:
        def note_and_report(thread: Thread) -> None:
            with ignoring(Exception):
                if isinstance(error := sys.exc_info()[1], Exception):
                    self._tell(self._describe(error, thread.name, is_fatal=False))
            report(thread)

        return note_and_report


def _lines_of(frame: FrameType) -> list[stacks.Line]:
    stack = frames.stack_of(frame)
    return [(code.co_filename, code.co_name, bytecode.at(code, at).line) for code, at in stack]


def _lines_passed(error: BaseException) -> list[stacks.Line]:
    lines, entry = [], error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        lines.append((code.co_filename, code.co_name, entry.tb_lineno or 0))
        entry = entry.tb_next
    return lines[::-1]


def _is_quit(error: Exception) -> bool:
    return type(error).__name__ == "BdbQuit"


def _uncaught() -> BaseException | None:
    """The exception that ended the main thread, once it has ended."""
    error = getattr(sys, "last_value", None)
    if not isinstance(error, BaseException) or hasattr(sys, "ps1"):
        return None
    if not error.__traceback__:
        return error if isinstance(error, SyntaxError) else None
    # Notebooks and test runners leave there the exceptions that they have caught.
    outermost = error.__traceback__.tb_frame
    is_main = outermost.f_globals.get("__name__") in ("__main__", "runpy")
    return error if is_main and outermost.f_back is None else None
