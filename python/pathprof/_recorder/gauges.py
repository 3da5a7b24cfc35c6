"""How much memory the job uses, on its host and on its devices."""

import contextlib
import functools

from .._errors import Json
from .._job import jax_api, room

ON_PATHWAYS = (
    "On Pathways, reading the devices' memory blocks the job, so it is read only on request."
)


class Gauges:
    def __init__(self) -> None:
        self._devices: Json = {}

    def off(self) -> dict[str, str]:
        return {"device_memory": ON_PATHWAYS} if jax_api.on_pathways() else {}

    def read(self, may_ask_devices: bool) -> Json:
        """A hung runtime might not answer, and the job's GIL would be held while we wait."""
        if may_ask_devices and jax_api.has_accelerator() and not jax_api.on_pathways():
            with contextlib.suppress(Exception):
                self._devices = _fullest_device()
        host = {"host_bytes": room.resident_bytes(), "host_limit_bytes": self._host_limit}
        return {name: value for name, value in {**host, **self._devices}.items() if value}

    @functools.cached_property
    def _host_limit(self) -> int | None:
        return room.Room().limit()


def _fullest_device() -> Json:
    devices = jax_api.find("jax._src.xla_bridge", "_default_backend").local_devices()
    stats = max((d.memory_stats() or {} for d in devices), key=lambda s: s.get("bytes_in_use", 0))
    return {
        "device_bytes": stats.get("bytes_in_use"),
        "device_limit_bytes": stats.get("bytes_limit"),
    }
