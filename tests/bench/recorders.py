"""What the recorders of thousands of hosts cost the service."""

import contextlib
import tempfile
import time

from faults import Fleet, usage
from figures import EQUAL, Figure, at_most
from harness import Service
from measure import cpu_seconds, milliseconds
from standins import ScriptedRecorder

HOSTS, ROUNDS, SECONDS = 4096, 3, 10


def recorders(folder):
    with _recording(folder, HOSTS) as service:
        cores = [_cores(service) for _ in range(ROUNDS)]
        answered = []

        def ask():
            answered.append(service.get("/targets/default/stacks").expect(200)["host_count"])

        stacks = [milliseconds(ask) / 1000 for _ in range(ROUNDS)]
        verdict = [milliseconds(service.get, "/targets/default") for _ in range(ROUNDS)]
        megabytes = usage(service).peak_megabytes
    what = f"{HOSTS:,} recorders"
    yield Figure(f"{what}: the service's CPU", "cores", cores, at_most(0.5))
    yield Figure(f"{what}: grouped stacks", "s", stacks, at_most(5))
    yield Figure(f"{what}: hosts in the stacks", "", [min(answered)], EQUAL, [HOSTS], "all")
    yield Figure(f"{what}: the job's verdict", "ms", verdict, at_most(250))
    yield Figure(f"{what}: peak memory", "MB", [megabytes], at_most(300))


def cores_of(folder, hosts):
    with _recording(folder, hosts) as service:
        return _cores(service)


@contextlib.contextmanager
def _recording(folder, hosts):
    with (
        Service(tempfile.mkdtemp(dir=folder)) as service,
        Fleet(service.port, hosts, b"", recorder=ScriptedRecorder),
    ):
        service.wait_for_hosts(hosts)
        time.sleep(SECONDS / 2)
        yield service


def _cores(service):
    cpu, began = cpu_seconds(service.pid), time.monotonic()
    time.sleep(SECONDS)
    return (cpu_seconds(service.pid) - cpu) / (time.monotonic() - began)
