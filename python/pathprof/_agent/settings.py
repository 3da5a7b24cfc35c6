"""The agent's settings, and the identity that it gives the service."""

import functools
import hashlib
import math
import os
import socket

from .._errors import Json, log
from . import jax_api


class Settings:
    def __init__(self, target: str | None):
        self.agent = os.urandom(12).hex()
        self.target = target or _text("PATHPROF_TARGET") or "default"
        self.host = _text("PATHPROF_HOST_NAME") or socket.gethostname()
        self.run = _text("PATHPROF_RUN")
        self.yield_timeout = _seconds("PATHPROF_YIELD_TIMEOUT", 30)
        self.exit_timeout = _seconds("PATHPROF_EXIT_TIMEOUT", 600)

    def identity(self) -> Json:
        """The first call needs the job's backends."""
        return {**self._place, "backend": "pathways" if jax_api.on_pathways() else "jax"}

    @functools.cached_property
    def _place(self) -> Json:
        index, count, shared = jax_api.place_in_job()
        run = self.run or shared or self.agent
        if len(run.encode()) > 256:
            run = hashlib.sha256(run.encode()).hexdigest()
        names = {"agent": self.agent, "target": self.target, "run": run, "host": self.host}
        return {**names, "index": index, "count": count}


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _seconds(name: str, default: float) -> float:
    try:
        value = float(_text(name) or default)
    except ValueError:
        value = math.nan
    if 0 <= value <= 86400:
        return value
    log.warning("pathprof: %s must be a number of seconds up to 86400; using %s", name, default)
    return default
