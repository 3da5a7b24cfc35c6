"""The one error type, and the wall that keeps the agent's own faults from the job."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

log = logging.getLogger("pathprof")


class Error(Exception):
    """A refused request or a failed trace.

    `code` is stable, and `hint` says what to do. `trace` is the trace's record, if there is one.
    """

    def __init__(self, code: str, message: str, hint: str | None = None, trace: Json | None = None):
        super().__init__(code, message, hint)
        self.code, self.message, self.hint, self.trace = code, message, hint, trace

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" + (f"\nHint: {self.hint}" if self.hint else "")


def describe(error: BaseException) -> str:
    """The error in words, with the one that caused it."""
    text = f"{type(error).__name__}: {error}"
    return f"{text} ({error.__cause__})" if error.__cause__ else text


@contextlib.contextmanager
def contained(doing: str) -> Iterator[None]:
    """Logs an exception instead of raising it."""
    try:
        yield
    except Exception as error:
        log.warning("pathprof: could not %s: %s", doing, describe(error))
