"""Notes Orbax's saves and restores, with their steps."""

import collections
import sys
import time
from collections.abc import Iterator
from types import FrameType

from .._job.facts import Facts, line

_EVENTS = {
    "/jax/orbax/write/start": "save",
    "/jax/orbax/write/async/start": "save",
    "/jax/orbax/write/success": "saved",
    "/jax/orbax/write/async/success": "saved",
    "/jax/orbax/read/success": "restored",
}


class Checkpoints:
    def __init__(self, facts: Facts):
        self._facts = facts
        self._new: collections.deque[str] = collections.deque(maxlen=64)

    def on_event(self, event: str) -> None:
        """On the thread that saves, which for the end of a save is one of Orbax's."""
        if what := _EVENTS.get(event):
            at, step = self._facts.ms(time.monotonic()), _step(sys._getframe())
            self._new.append(line("checkpoint", at, what, -1 if step is None else step))

    def take_lines(self) -> Iterator[str]:
        return (self._new.popleft() for _ in range(len(self._new)))


def _step(frame: FrameType | None) -> int | None:
    """No event has it, but the manager's frame does."""
    while frame:
        code = frame.f_code
        if code.co_name in ("save", "restore") and code.co_filename.endswith(
            "checkpoint_manager.py"
        ):
            step = frame.f_locals.get("step")
            return int(step) if isinstance(step, int) else None
        frame = frame.f_back
    return None
