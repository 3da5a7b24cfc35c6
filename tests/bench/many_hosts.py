"""What a trace of thousands of hosts costs the service, and everyone else who uses it."""

import contextlib
import sys
import time
from typing import NamedTuple

import faults.fleet
from faults import Fleet, ScriptedAgent, usage
from figures import EQUAL, Figure, at_most, ratio_at_most
from harness import Process, Service, succeeded, unix_ms, wait_until
from measure import cpu_seconds, in_turns, milliseconds
from recorders import cores_of
from standins import CloudStorage, make_xspace

FEW, MANY, ROUNDS = 300, 4096, 3
FILES, LATENCY_SECONDS = 1000, 0.05
STEPS, FEW_STEPS = 1600, 20  # They make files of about 200 and 3 kB.


class Cost(NamedTuple):
    kept: int
    cpu_seconds: float
    peak_megabytes: float
    longest_wait_ms: float


def hosts(folder):
    (folder / "host.xplane.pb").write_bytes(make_xspace(steps=STEPS))
    (costs,) = in_turns(ROUNDS, lambda: _trace(folder, MANY))
    many, what = Cost(*zip(*costs, strict=True)), f"A trace of {MANY:,} hosts"
    yield Figure(f"{what}: hosts kept", "", [min(many.kept)], EQUAL, [MANY], "all")
    yield Figure(f"{what}: peak memory", "MB", many.peak_megabytes, at_most(300))
    yield Figure(
        f"{what}: another request's longest wait", "ms", many.longest_wait_ms, at_most(250)
    )


def scaling(folder):
    """With small files, so that reading them hides nothing that grows faster than the hosts."""
    (folder / "host.xplane.pb").write_bytes(make_xspace(steps=FEW_STEPS))
    rounds = in_turns(5, lambda: _trace(folder, 10 * FEW), lambda: _trace(folder, FEW))
    many, few = (Cost(*zip(*costs, strict=True)) for costs in rounds)
    what, base = f"A trace of {10 * FEW:,} hosts", f"{FEW} hosts"
    yield Figure(f"{what}: CPU", "s", many.cpu_seconds, ratio_at_most(12), few.cpu_seconds, base)
    many, few = in_turns(3, lambda: cores_of(folder, 10 * FEW), lambda: cores_of(folder, FEW))
    yield Figure(f"Recording {10 * FEW:,} hosts: CPU", "cores", many, ratio_at_most(12), few, base)


def _trace(folder, count):
    """The agents have a process of their own, so that they don't slow the timed requests."""
    file = folder / "host.xplane.pb"
    with Service(folder / "service") as service:
        command = [
            sys.executable,
            "-P",
            faults.fleet.__file__,
            service.port,
            count,
            "default",
            file,
        ]
        with Process(command, folder / "fleet.log"):
            service.wait_for_hosts(count)
            cpu, waits = cpu_seconds(service.pid), []
            trace = service.start_trace(duration_ms=1000)
            while "trace " + trace["id"] not in service.output:
                waits.append(milliseconds(service.dry_run))
                time.sleep(0.05)
            cpu = cpu_seconds(service.pid) - cpu
            files = succeeded(service.wait(trace))["output"]["files"]
        cost = Cost(len(files), cpu, usage(service).peak_megabytes, max(waits))
        service.delete(f"/traces/{trace['id']}").expect(204)
    return cost


def bucket(folder):
    with contextlib.ExitStack() as stack:
        storage = stack.enter_context(CloudStorage())
        storage.on_request = lambda _: time.sleep(LATENCY_SECONDS)
        service = stack.enter_context(Service(folder, "--gcs=anonymous", env=storage.env))
        data = make_xspace(steps=STEPS)
        stack.enter_context(Fleet(service.port, FILES, data, "large", storage.write))
        stack.enter_context(ScriptedAgent(service.port, "small", data))
        service.wait_for_hosts(FILES, "large")

        def small_trace_ms():
            trace = service.good_trace(target="small", duration_ms=10)
            return unix_ms(trace["finished_at"]) - unix_ms(trace["created_at"])

        alone = [small_trace_ms() for _ in range(20)]
        large = service.start_trace(target="large", duration_ms=10, log_dir="gs://bucket")
        wait_until(lambda: service.targets()["large"]["state"] == "ready")
        began = time.monotonic()
        meanwhile = [small_trace_ms() for _ in range(20)]
        assert service.get_trace(large)["state"] == "collecting", "the reading ended too soon"
        assert succeeded(service.wait(large))["output"]["verified"]
        seconds = time.monotonic() - began
    what = f"Reading {FILES:,} files from a bucket with {LATENCY_SECONDS * 1000:.0f} ms of latency"
    yield Figure(what, "s", [seconds], at_most(15))
    yield Figure(
        "Another job's small trace meanwhile", "ms", meanwhile, ratio_at_most(2), alone, "alone"
    )
