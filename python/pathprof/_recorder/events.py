"""The events that wait for a record to carry them."""

import collections
import json
from collections.abc import Hashable
from typing import NamedTuple

from .._errors import Json
from . import text

MAX_EVENTS = 32
MAX_BYTES = 32_000
MAX_AGE_SECONDS = 3600


class _Event(NamedTuple):
    id: int
    ended: float
    fields: Json
    size: int
    replaces: Hashable


class Events:
    """While the service is away, the newest are kept. The caller holds the recorder's lock."""

    def __init__(self) -> None:
        self.last_id = 0
        self._waiting: collections.deque[_Event] = collections.deque(maxlen=MAX_EVENTS)

    def add(self, ended: float, fields: Json, replaces: Hashable = None) -> None:
        """An event takes the place of one that has the same `replaces`."""
        if replaces:
            self._keep([event for event in self._waiting if event.replaces != replaces])
        self.last_id += 1
        self._waiting.append(_Event(self.last_id, ended, fields, len(json.dumps(fields)), replaces))
        while len(self._waiting) > 1 and sum(event.size for event in self._waiting) > MAX_BYTES:
            self._waiting.popleft()

    def to_json(self, now: float) -> list[Json]:
        return [
            {"id": event.id, "ago_ms": text.ms(now - event.ended), **event.fields}
            for event in self._waiting
            if now - event.ended < MAX_AGE_SECONDS
        ]

    def delivered(self, last_id: int) -> None:
        self._keep([event for event in self._waiting if event.id > last_id])

    def _keep(self, events: list[_Event]) -> None:
        self._waiting = collections.deque(events, maxlen=MAX_EVENTS)
