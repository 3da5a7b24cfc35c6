"""The one error type."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Json = dict[str, "Any"]


class Error(Exception):
    """A refused request or a failed trace.

    `code` is stable, and `hint` says what to do. `trace` is the trace's record, if there is one.
    """

    def __init__(self, code: str, message: str, hint: str | None = None, trace: Json | None = None):
        super().__init__(code, message, hint)
        self.code, self.message, self.hint, self.trace = code, message, hint, trace

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" + (f"\nHint: {self.hint}" if self.hint else "")
