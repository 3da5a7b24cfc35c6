"""JAX's own ways to read the trace at PATH. For each command on stdin it prints the time in ms."""

import sys
import time
from pathlib import Path

from jax._src.lib import _profiler
from jax.profiler import ProfileData, ProfileOptions

PATH = Path(sys.argv[1])


def events():
    for plane in ProfileData.from_file(str(PATH)).planes:
        for line in plane.lines:
            yield from line.events


def read_times():
    for event in events():
        _ = event.name, event.start_ns, event.duration_ns


def read_stats():
    for event in events():
        _ = event.name, event.start_ns, event.duration_ns, list(event.stats)


def export():
    """The part of stop_trace that writes trace.json.gz."""
    session = _profiler.ProfilerSession(ProfileOptions())
    session.stop()
    session.export(PATH.read_bytes(), "exported")


for line in sys.stdin:
    if line == "count\n":
        print("answer", sum(1 for _ in events()))
        continue
    began = time.perf_counter()
    globals()[line.strip()]()
    print("answer", (time.perf_counter() - began) * 1000)
