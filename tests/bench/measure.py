"""Clocks and gauges that several rows share."""

import os
import time
from pathlib import Path

from harness import BINARY, Process
from standins.messages import message_class

STRAY_MB = 0.05  # A dozen pages. Two runs on one file differ by a few.
_BLOCK = bytes(4096)


def in_turns(rounds, *measurements):
    """Gives each function's results. They take turns, so that the machine's moods hit all alike."""
    results = [[measure() for measure in measurements] for _ in range(rounds)]
    return [list(samples) for samples in zip(*results, strict=True)]


def milliseconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - began) * 1000


def cpu_seconds(pid):
    """Of all its threads, to the nanosecond. The clock is the one of clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(pid, field="VmRSS"):
    """A field of the process's status. It is 0 once the process has ended."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024 / 1e6
    return 0


def summary_peak(path, field):
    """It never sleeps: the peak is brief, and a short run would seem smaller than a long one."""
    peak = 0
    with Process([BINARY, "summary", path], path.with_suffix(".log")) as process:
        while process.running:
            peak = max(peak, megabytes(process.pid, field))
        assert process.wait() == 0, process.output
    return peak


def fsync_ms(folder):
    """The time of the cheapest durable write: one block in place, then fdatasync."""
    with Path(folder, "fsync").open("wb", buffering=0) as file:
        file.write(_BLOCK)
        os.fsync(file.fileno())
        began = time.perf_counter()
        os.pwrite(file.fileno(), _BLOCK, 0)
        os.fdatasync(file.fileno())
        return (time.perf_counter() - began) * 1000


def profile_start_ns(xspace):
    """The Unix time at which JAX's profiler started, from the bytes of its trace."""
    planes = message_class("tensorflow.profiler.XSpace").FromString(xspace).planes
    [plane] = (plane for plane in planes if plane.name == "Task Environment")
    stats = {plane.stat_metadata[stat.metadata_id].name: stat for stat in plane.stats}
    return stats["profile_start_time"].uint64_value
