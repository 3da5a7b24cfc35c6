"""Knows when Python's garbage collector ran. It stops every thread, and the sampler too."""

from __future__ import annotations

import functools
import gc
import operator
import time
from itertools import repeat

from .._guest import in_c


class Collector:
    def __init__(self) -> None:
        self._edges = [0.0, 0.0]  # When a collection last began, and last ended.
        # In C, because Python drops what a signal's handler raises in a collector's callback.
        now = in_c.calling(time.monotonic)
        start, stop = (map(operator.setitem, repeat(self._edges), repeat(i), now) for i in (0, 1))
        phases = type("Phases", (), {"start": in_c.attribute(start), "stop": in_c.attribute(stop)})
        self._callback = functools.partial(getattr, phases())  # It is given the phase's name.

    def install(self) -> None:
        gc.callbacks.append(self._callback)

    def uninstall(self) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)

    def ran_at(self, moment: float) -> bool:
        """Python may let the sampler run at the end of a collection, just before it tells us."""
        began, ended = self._edges
        return began <= moment and (moment <= ended or ended < began)
