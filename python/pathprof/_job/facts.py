"""The facts of this process, kept until the service has them. It is lean.

docs/recording.md has the format. *Names* hold for the whole life of the process, and are all kept.
*Chunks* each tell of a stretch of time, and the oldest go when there is no more room.
"""

from __future__ import annotations

import _thread
import collections
import os
import time

from .._errors import Json
from . import proc

MOST_CHARACTERS = 1_000_000  # Of chunks: about an hour's.
MESSAGE_CHARACTERS = 60_000
REPLAY_MS = 180_000  # So much of what the service has had is kept, in case it restarts.

MARKER, CALL, EAGER = 1, 2, 3  # Counted as programs are, whose numbers follow.


def line(*fields: object) -> str:
    """No field may hold a control character."""
    return "\t".join(map(str, fields)) + "\n"


class Facts:
    def __init__(self) -> None:
        self.agent = os.urandom(12).hex()
        self.began = proc.began(os.getpid())
        self.told_step: int | None = None  # The program whose launches the service calls steps.
        self.is_enrolled = False  # Until then, the process may yet be given another target.
        self._lock = _thread.allocate_lock()
        self._names: list[str] = []
        self._settings: dict[tuple[str, str], object] = {}
        self._chunks: collections.deque[tuple[int, int, str]] = collections.deque()
        self._serial = self._characters = 0
        self._names_had = self._chunks_had = self._answered_ms = 0

    def ms(self, moment: float) -> int:
        """A moment of the monotonic clock, as facts have it."""
        return max(round((moment - self.began) * 1000), 0)

    def name(self, *fields: object) -> None:
        self._names.append(line(*fields))

    def set(self, key: str, value: object, kind: str = "set") -> None:
        if self._settings.get((kind, key), "") != value:
            self._settings[kind, key] = value
            self.name(kind, key, value)

    def has(self, key: str) -> bool:
        return ("set", key) in self._settings

    def add_chunk(self, from_ms: int, lines: list[str]) -> None:
        with self._lock:
            text = line("t", self._serial, from_ms) + "".join(lines)
            self._chunks.append((self._serial, from_ms, text))
            self._serial += 1
            self._characters += len(text)
            while self._characters > MOST_CHARACTERS or self._is_oldest_spare(from_ms):
                self._characters -= len(self._chunks.popleft()[2])

    def message(self, is_heard: bool) -> Json:
        """What the service lacks, as far as it fits. While that is away, nothing is sent."""
        with self._lock:
            first = self._names_had
            chunks = [text for serial, _, text in self._chunks if serial >= self._chunks_had]
            waiting = self._names[first:] + chunks
        count = size = 0
        while is_heard and count < len(waiting) and size < MESSAGE_CHARACTERS:
            size, count = size + len(waiting[count]), count + 1
        return {
            "age_ms": self.ms(time.monotonic()),
            "first_name": first,
            "text": "".join(waiting[:count]),
            "more": count < len(waiting),
        }

    def was_heard(self) -> bool:
        return self._names_had > 0

    def is_all_told(self) -> bool:
        return self._names_had >= len(self._names) and self._chunks_had >= self._serial

    def all(self) -> list[str]:
        with self._lock:
            return self._names + [text for _, _, text in self._chunks]

    def on_answer(self, message: Json, answer: Json) -> None:
        """A poll is held open, so its answer can come after that to a later message."""
        had = answer.get("facts")
        with self._lock:
            if isinstance(had, dict) and message["age_ms"] >= self._answered_ms:
                self._names_had, self._chunks_had = int(had["names"]), int(had["chunks"])
                self._answered_ms, self.told_step = message["age_ms"], had.get("step")

    def _is_oldest_spare(self, now_ms: int) -> bool:
        serial, from_ms, _ = self._chunks[0]
        return self.is_enrolled and serial < self._chunks_had and from_ms < now_ms - REPLAY_MS
