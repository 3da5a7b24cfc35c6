"""Healthy jobs, side by side, raise no alarm: for 15 seconds, or with --full for 30 minutes."""

import collections
import os
import sys
import time

import pytest
from harness import Job, wait_until
from watching import JOBS, incidents

SHAPES = ["warm_up", "long_compile", "bursts", "sleepy", "traced", "unmarked", "trainer"]

NEIGHBOUR = """import time
while True:
    time.sleep(200 - time.time() % 200)
    while time.time() % 200 < 40:
        pass"""


@pytest.mark.half_hour
def test_healthy_jobs_have_no_incident(serve, launch, spawn, full):
    stall_after, compiling, seconds, between_traces = (60, 90, 1800, 60) if full else (5, 7, 15, 5)
    service, start = serve(f"--stall-after-ms={stall_after}000"), launch("job", Job)
    jobs = {
        shape: start(
            JOBS / "healthy.py", shape, compiling, service=service, env={"PATHPROF_TARGET": shape}
        )
        for shape in SHAPES
    }
    seen = collections.defaultdict(dict)

    def look():
        for name, target in service.targets().items():
            seen[name].setdefault(target["health"], target["verdict"])
        return [target["health"] for target in service.targets().values()] == ["ok"] * len(SHAPES)

    wait_until(look, "every job to make steps", timeout=compiling + 120)
    for _ in range(os.cpu_count() * full):
        spawn(sys.executable, "-c", NEIGHBOUR)
    end, next_trace = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        if time.monotonic() > next_trace:
            service.good_trace(target="traced", duration_ms=1000)
            next_trace = time.monotonic() + between_traces
        look()
        time.sleep(0.5)

    print(*(f"{name}: {found['verdict']}" for name, found in service.targets().items()), sep="\n")
    assert incidents(service) == []
    assert all(set(healths) <= {"unknown", "ok"} for healths in seen.values()), dict(seen)
    assert look()
    assert "unknown" in seen["long_compile"]
    assert "ran ahead" in jobs["bursts"].output
