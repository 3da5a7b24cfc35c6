"""Who has the process's one profiler: the job, or a trace that the service ordered."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from .._errors import Error
from .._job import jax_api


class _Claim(NamedTuple):
    give_way: Callable[[str], None]
    patience: float | None


class Ownership:
    """The job always wins. The lock is never held while anything slow runs."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._claim: _Claim | None = None
        self._loans = 0
        self._thread = threading.local()

    @property
    def inside(self) -> bool:
        """Whether this thread is the agent's or inside a wrapper, so wrappers only pass it on."""
        return getattr(self._thread, "inside", False)

    @inside.setter
    def inside(self, value: bool) -> None:
        self._thread.inside = value

    def claim(self, give_way: Callable[[str], None], patience: float | None) -> None:
        """For the agent. A job that wants the profiler calls `give_way` and waits `patience`."""
        with self._changed:
            if self._loans or jax_api.tracing():
                message = "the job is taking a trace of its own"
                raise Error("target_busy", message, "Try again once it has called stop_trace().")
            self._claim = _Claim(give_way, patience)

    def release(self) -> None:
        with self._changed:
            self._claim = None
            self._changed.notify_all()

    def borrow(self, reason: str) -> bool:
        """For the job: ends the agent's trace and waits for it. False if that took too long."""
        with self._changed:
            self._loans += 1
            free = False
            try:
                if claim := self._claim:
                    claim.give_way(reason)
                    self._changed.wait_for(lambda: self._claim is None, claim.patience)
                free = self._claim is None
            finally:
                if not free:
                    self._loans -= 1
            return free

    def borrow_if_free(self) -> bool:
        with self._changed:
            self._loans += self._claim is None
            return self._claim is None

    def give_back(self) -> None:
        with self._changed:
            self._loans -= 1
