"""The agent's settings, and the identity that it gives the service."""

import functools
import hashlib
import math
import os
import socket
from typing import NamedTuple

from .._errors import Json, log
from .._job import jax_api
from . import topology
from .family import Family


class Arguments(NamedTuple):
    """Those of `attach`, which override the environment."""

    url: str | None = None
    target: str | None = None
    token: str | None = None

    @property
    def target_name(self) -> str:
        return self.target or _text("PATHPROF_TARGET") or "default"

    def over(self, inherited: "Arguments") -> "Arguments":
        return Arguments(*(own or other for own, other in zip(self, inherited, strict=True)))


class Settings:
    def __init__(self, arguments: Arguments, family: Family):
        self.url, self.token, self.target = arguments.url, arguments.token, arguments.target_name
        self.agent = os.urandom(12).hex()
        self.host = _text("PATHPROF_HOST_NAME") or socket.gethostname()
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
        run = self._run or shared or self._family.run_name() or self.agent
        if len(run.encode()) > 256:
            run = hashlib.sha256(run.encode()).hexdigest()
        names = {"agent": self.agent, "target": self.target, "run": run, "host": self.host}
        return {**names, "index": index, "count": count}


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _switch(name: str) -> bool:
    value = _text(name).lower() or "on"
    if value not in ("on", "off"):
        log.warning("pathprof: %s must be on or off; using on", name)
    return value != "off"


def _milliseconds(name: str, most: int = 7 * 86_400_000) -> float | None:
    """Reads a variable that is given in milliseconds, and returns seconds."""
    value = _text(name)
    if value.isdecimal() and len(value) <= len(str(most)) and int(value) <= most:
        return int(value) / 1000
    if value:
        log.warning("pathprof: %s must be a whole number up to %d; ignoring it", name, most)
    return None


def _seconds(name: str, default: float, most: int = 86400) -> float:
    try:
        value = float(_text(name) or default)
    except ValueError:
        value = math.nan
    if 0 <= value <= most:
        return value
    log.warning("pathprof: %s must be a number of seconds up to %d; using %s", name, most, default)
    return default
