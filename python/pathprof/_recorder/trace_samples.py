"""Writes the samples into a running trace, as events of the recorder's own thread.

They then share the trace's clock and its file, whoever started it and wherever it is written.
"""

import functools
import time
from typing import Any

from .._job import jax_api
from .collector import Collector
from .frames import Stack
from .places import Place, Places

EVENT = "pathprof.sample"
_RESERVED = str.maketrans("#,=", "___")  # The profiler packs an event's stats into its name.


class TraceSamples:
    def __init__(self, places: Places, collector: Collector):
        self._places, self._collector = places, collector
        self._annotation = jax_api.find("jax.profiler", "TraceAnnotation")
        self._open: Any = None
        self._opened_at = 0.0

    @property
    def is_tracing(self) -> bool:
        return self._open is not None

    def begin(self) -> None:
        """Opens the next sample's event, if a trace is running."""
        if self._open is None and self._annotation.is_enabled():
            self._open, self._opened_at = self._annotation(EVENT), time.monotonic()
            self._open.__enter__()

    def write(self, stack: Stack | None) -> None:
        """The event ends now, so the stack must have been read in this same turn with the GIL."""
        now = time.monotonic()
        if self._collector.is_in_pause(now):
            return  # The next sample will stand for this one too.
        event, self._open = self._open, None
        place = self._collector.pause_filling(self._opened_at, now)
        if place := place or (self._places.of(stack) if stack else None):
            event.set_metadata(**_stats(place))
        event.__exit__(None, None, None)
        self.begin()


@functools.lru_cache(maxsize=64)
def _stats(place: Place) -> dict[str, str]:
    return {name: value.translate(_RESERVED) for name, value in place.to_json().items()}
