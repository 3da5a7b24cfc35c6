"""Times Python's garbage collector, which stops every thread, and the sampler too."""

import collections
import contextlib
import gc
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from .._errors import Json
from . import frames, places, text
from .places import Place

LEAST_PAUSE_SECONDS = 0.05


class Pause(NamedTuple):
    start: float
    seconds: float
    place: Place


class Collector:
    def __init__(self) -> None:
        self.brief_seconds = 0.0  # In all the collections that were too short to be a pause.
        self._pauses: collections.deque[Pause] = collections.deque(maxlen=64)
        self._unsent: collections.deque[Pause] = collections.deque(maxlen=64)
        self._latest: Pause | None = None
        self._began: float | None = None

    def install(self) -> None:
        gc.callbacks.append(self._on_collection)

    def uninstall(self) -> None:
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(self._on_collection)

    def is_in_pause(self, now: float) -> bool:
        """Python lets the sampler run at the end of a pause, just before it tells us."""
        began = self._began
        return began is not None and now - began >= LEAST_PAUSE_SECONDS

    def pause_filling(self, start: float, end: float) -> Place | None:
        """The place of the latest pause, if it took most of that time. It may have begun before."""
        if (pause := self._latest) is None:
            return None
        overlap = pause.start + pause.seconds - max(pause.start, start)
        return pause.place if 2 * overlap >= end - start else None

    def take_pauses(self, before: float) -> Iterator[Pause]:
        while self._pauses and self._pauses[0].start < before:
            yield self._pauses.popleft()

    def take_events(self) -> Iterator[tuple[float, Json]]:
        if pauses := [self._unsent.popleft() for _ in range(len(self._unsent))]:
            lengths = [pause.seconds for pause in pauses]
            sums = {"ms": text.ms(sum(lengths)), "longest_ms": text.ms(max(lengths))}
            yield pauses[-1].start + lengths[-1], {"type": "gc", "count": len(pauses), **sums}

    def _on_collection(self, phase: str, _: object) -> None:
        if phase == "start":
            self._began = time.monotonic()
        elif (began := self._began) is not None:
            if (seconds := time.monotonic() - began) < LEAST_PAUSE_SECONDS:
                self.brief_seconds += seconds
            else:
                with contextlib.suppress(Exception):
                    place = places.users_line(frames.stack_of(sys._getframe()))
                    pause = self._latest = Pause(began, seconds, place._replace(kind=places.GC))
                    self._pauses.append(pause)
                    self._unsent.append(pause)
            self._began = None
