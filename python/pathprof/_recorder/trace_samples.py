"""Writes the samples into a running trace, as events of the recorder's own thread.

They then share the trace's clock and its file, whoever started it and wherever it is written.
"""

import functools
from typing import Any

from .._job import jax_api
from .places import Place

EVENT = "pathprof.sample"
_RESERVED = str.maketrans("#,=", "___")  # The profiler packs an event's stats into its name.


class TraceSamples:
    def __init__(self) -> None:
        self._annotation = jax_api.find("jax.profiler", "TraceAnnotation")
        self._open: Any = None

    def is_tracing(self) -> bool:
        return self._open is not None or self._annotation.is_enabled()

    def write(self, place: Place | None) -> None:
        """Ends the event that began at the last call, and begins the next."""
        event, self._open = self._open, None
        if event is not None:
            if place:
                event.set_metadata(**_stats(place))
            event.__exit__(None, None, None)
        if self._annotation.is_enabled():
            self._open = self._annotation(EVENT)
            self._open.__enter__()


@functools.lru_cache(maxsize=64)
def _stats(place: Place) -> dict[str, str]:
    return {name: value.translate(_RESERVED) for name, value in place.to_json().items()}
