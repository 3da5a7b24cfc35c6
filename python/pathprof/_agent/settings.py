"""The agent's settings, and the identity that it gives the service."""

import functools
import hashlib
import os

from .._errors import Json
from .._guest import log
from .._guest.faults import ignoring
from .._job import jax_api
from . import kin, topology
from .arguments import Arguments
from .family import Family


class Settings:
    def __init__(self, arguments: Arguments, family: Family, agent: str):
        self.url, self.token, self.target = arguments.url, arguments.token, arguments.target_name
        self.agent, self.host = agent, arguments.host_name
        self.yield_timeout = _seconds("PATHPROF_YIELD_TIMEOUT", 30)
        self.exit_timeout = _seconds("PATHPROF_EXIT_TIMEOUT", 600)
        self.first_step_timeout = _seconds("PATHPROF_FIRST_STEP_TIMEOUT", 600, most=3600)
        self.delivers = _switch("PATHPROF_DELIVER")
        self.records = _switch("PATHPROF_RECORDER")
        self.stall_after = _milliseconds("PATHPROF_STALL_AFTER_MS")  # In seconds.
        self._run, self._family = _text("PATHPROF_RUN"), family

    def identity(self) -> Json:
        """The first call needs the job's backends."""
        return {**self._place, "backend": "pathways" if jax_api.on_pathways() else "jax"}

    @functools.cached_property
    def _place(self) -> Json:
        index, count, shared = topology.find_place()
        run = (
            self._run
            or (shared and f"{shared} {kin.job()}".strip())
            or self._family.run_name()
            or self.agent
        )
        if len(run.encode()) > 256:
            run = hashlib.sha256(run.encode()).hexdigest()
        names = {"agent": self.agent, "target": self.target, "run": run, "host": self.host}
        return {**names, **kin.fields(), "index": index, "count": count}


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _switch(name: str) -> bool:
    value = _text(name).lower() or "on"
    if value not in ("on", "off"):
        log.warning("%s must be on or off; using on", name)
    return value != "off"


def _milliseconds(name: str, most: int = 7 * 86_400_000) -> float | None:
    """Reads a variable that is given in milliseconds, and returns seconds."""
    value = _text(name)
    if value.isdecimal() and len(value) <= len(str(most)) and int(value) <= most:
        return int(value) / 1000
    if value:
        log.warning("%s must be a whole number up to %d; ignoring it", name, most)
    return None


def _seconds(name: str, default: float, most: int = 86400) -> float:
    with ignoring(ValueError):
        if 0 <= (value := float(_text(name) or default)) <= most:
            return value
    log.warning("%s must be a number of seconds up to %d; using %s", name, most, default)
    return default
