"""Times Python's garbage collector, which stops every thread, and the sampler too."""

import collections
import functools
import gc
import itertools
import operator
import time
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import NamedTuple

from .._errors import Json
from .._guest import in_c
from . import frames, places, text
from .frames import Stack
from .places import Place

LEAST_PAUSE_SECONDS = 0.05
NO_LINE = Place("collect", None, 0)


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
        self._new: collections.deque[tuple[float, float, Stack]] = collections.deque(maxlen=64)
        self._edges = [time.monotonic()] * 2  # When a collection last ended, and last began.
        self._callback = self._make_callback()

    def install(self) -> None:
        gc.callbacks.append(self._callback)

    def uninstall(self) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)

    def is_in_pause(self, now: float) -> bool:
        """Python lets the sampler run at the end of a pause, just before it tells us."""
        ended, began = self._edges
        return ended < began <= now - LEAST_PAUSE_SECONDS

    def pause_filling(self, start: float, end: float) -> Place | None:
        """The place of the latest pause, if it took most of that time. It may have begun before."""
        self._name_new_pauses()
        if (pause := self._latest) is None:
            return None
        overlap = pause.start + pause.seconds - max(pause.start, start)
        return pause.place if 2 * overlap >= end - start else None

    def take_pauses(self, before: float) -> Iterator[Pause]:
        self._name_new_pauses()
        while self._pauses and self._pauses[0].start < before:
            yield self._pauses.popleft()

    def take_events(self) -> Iterator[tuple[float, Json]]:
        self._name_new_pauses()
        if pauses := [self._unsent.popleft() for _ in range(len(self._unsent))]:
            lengths = [pause.seconds for pause in pauses]
            sums = {"ms": text.ms(sum(lengths)), "longest_ms": text.ms(max(lengths))}
            yield pauses[-1].start + lengths[-1], {"type": "gc", "count": len(pauses), **sums}

    def _name_new_pauses(self) -> None:
        while self._new:
            began, seconds, stack = self._new.popleft()
            place = places.users_line(stack) if stack else NO_LINE
            pause = self._latest = Pause(began, seconds, place._replace(kind=places.GC))
            self._pauses.append(pause)
            self._unsent.append(pause)

    def _make_callback(self) -> Callable[[str, dict[str, int]], object]:
        """In C, because Python drops what a signal's handler raises in a collector's callback."""
        edges, now = repeat(self._edges), in_c.calling(time.monotonic)
        end, start = (map(operator.setitem, edges, repeat(edge), now) for edge in (0, 1))
        began, seconds = map(operator.itemgetter(1), edges), itertools.starmap(operator.sub, edges)
        note = in_c.either(
            map(operator.ge, seconds, repeat(LEAST_PAUSE_SECONDS)),
            map(self._new.append, in_c.together(began, seconds, frames.own_stack())),
            map(setattr, repeat(self), repeat("brief_seconds"), itertools.accumulate(seconds)),
        )
        stop = in_c.together(end, note)
        phases = type("Phases", (), {"start": in_c.attribute(start), "stop": in_c.attribute(stop)})
        return functools.partial(getattr, phases())  # Python calls it with the phase's name.
