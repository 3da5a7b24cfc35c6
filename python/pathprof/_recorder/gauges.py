"""What the process uses of its machine, and what others do."""

import os
import time

from .._job import proc
from . import children


class Gauges:
    def __init__(self) -> None:
        self._last = [0.0] * 5
        self._children = 0.0
        self.read(with_children=False)

    def read(self, with_children: bool) -> list[int]:
        """The resident kB. Then, since the last reading: the ms of processor time of this process,
        of the whole machine, and idle; the kB read and written; and the children's ms.
        """
        if with_children:
            self._children = max(self._children, children.cpu_seconds(children.pids()))
        ticks = [int(word) for word in proc.read("/proc/stat").partition("\n")[0].split()[1:9]]
        ms = [tick * 1000 / os.sysconf("SC_CLK_TCK") for tick in ticks]
        moved = sum(int(word) for word in proc.read("/proc/self/io").split()[1:4:2])
        idle = sum(ms[3:5])
        now = [
            time.process_time() * 1000,
            sum(ms) - idle,
            idle,
            moved / 1000,
            self._children * 1000,
        ]
        changes = [max(round(new - old), 0) for new, old in zip(now, self._last, strict=True)]
        self._last = now
        pages = proc.read("/proc/self/statm").split()
        return [int(pages[1]) * os.sysconf("SC_PAGE_SIZE") // 1000 if pages else 0, *changes]
