"""Writes the samples into a running trace, as events of the recorder's own thread.

They then share the trace's clock and its file, whoever started it and wherever it is written.
"""

from typing import Any

from .._job import jax_api
from .paths import Paths
from .samples import BUSY, IDLE, Glance

EVENT = "pathprof.sample"
_RESERVED = str.maketrans("#,=", "___")  # The profiler packs an event's stats into its name.
_DEVICES = {IDLE: {"devices": "idle"}, BUSY: {"devices": "busy"}}


class TraceSamples:
    def __init__(self, paths: Paths):
        self._paths = paths
        self._annotation = jax_api.find("jax.profiler", "TraceAnnotation")
        self._open: Any = None

    @property
    def is_tracing(self) -> bool:
        return self._open is not None

    def write(self, glance: Glance) -> None:
        """The event ends now, so the glance must be of this same turn with the GIL."""
        event, self._open = self._open, None
        if event is not None:
            if glance.stack:
                place = glance.read(self._paths).place()
                stats = {name: value.translate(_RESERVED) for name, value in place.items()}
                waited = {"gil_us": round(glance.late * 1e6)} if glance.late else {}
                event.set_metadata(**stats, **_DEVICES.get(glance.devices, {}), **waited)
            event.__exit__(None, None, None)
        if self._annotation.is_enabled():
            self._open = self._annotation(EVENT)
            self._open.__enter__()
