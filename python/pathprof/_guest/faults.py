"""Keeps our exceptions from the job, and lets the job's through.

Python runs a signal's handler between any two instructions of the main thread, so what it raises
can come out of any line of ours, and be of any class. On the job's threads, therefore, `ignoring`
and `contained` take the place of `except` and `contextlib.suppress`.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys

from . import log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CO_VARARGS = 4


class ignoring:
    """Like `contextlib.suppress`, but never for what a signal's handler has raised."""

    def __init__(self, *kinds: type[Exception]):
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, self._kinds) or is_from_signal(error):
            return False
        self._note(error)
        return True

    def _note(self, error: Exception) -> None:
        pass


class contained(ignoring):
    """Logs an exception of ours instead of raising it."""

    def __init__(self, doing: str):
        super().__init__(Exception)
        self._doing = doing

    def _note(self, error: Exception) -> None:
        with ignoring(Exception):  # The job's filters and handlers run in there.
            log.warning("could not %s: %s", self._doing, describe(error))


def describe(error: BaseException) -> str:
    """The error in words, with the one that caused it."""
    text = f"{type(error).__name__}: {message_of(error)}"
    return f"{text} ({message_of(error.__cause__)})" if error.__cause__ else text


def message_of(error: BaseException) -> str:
    with ignoring(Exception):
        return str(error)
    return ""


def is_from_signal(error: BaseException) -> bool:
    frames = [entry.tb_frame for entry in _foreign_entries(error)]
    if any(map(_is_handler, frames)):
        return True
    # A library that we called may have caught it, and raised another in its place.
    earlier = error.__context__
    is_replaced = earlier and earlier.__traceback__ and earlier.__traceback__.tb_frame in frames
    return bool(earlier and is_replaced and is_from_signal(earlier))


def drop_our_frames(error: BaseException) -> None:
    """Call it in an `except`. A bare `raise` then passes the error on as if we weren't there."""
    rest = None
    for entry in reversed(_foreign_entries(error)):
        entry.tb_next, rest = rest, entry
    error.__traceback__ = rest
    ours = getattr(sys.modules.get("pathprof._guest.in_c"), "ctypes", None)
    if sys.version_info < (3, 11) and (ctypes := ours or sys.modules.get("ctypes")):
        # There, `raise` takes the traceback from sys.exc_info(). Setting that steals references.
        info = [ctypes.py_object(part) for part in (type(error), error, rest)]
        for part in info:
            ctypes.pythonapi.Py_IncRef(part)
        ctypes.pythonapi.PyErr_SetExcInfo(*info)


def _foreign_entries(error: BaseException) -> "list[TracebackType]":
    entries, entry = [], error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            entries.append(entry)
        entry = entry.tb_next
    return entries


def _is_handler(frame: "FrameType") -> bool:
    """A handler is given the frame that it interrupts, which no ordinary call is.

    That shows even once it has uninstalled itself. If it has let go of the argument, it is known by
    being installed, or by the `del` with which handlers mark their arguments as unused.
    """
    code, variables = frame.f_code, frame.f_locals
    names = list(code.co_varnames[: code.co_argcount])
    if code.co_flags & _CO_VARARGS:
        names.append(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
    for name in names:
        if name not in variables:
            return True
        given = variables[name] if type(variables[name]) is tuple else [variables[name]]
        if frame.f_back and any(value is frame.f_back for value in given):
            return True
    installed = map(_signal.getsignal, range(1, _signal.NSIG))
    return any(getattr(handler, "__code__", None) is code for handler in installed)
