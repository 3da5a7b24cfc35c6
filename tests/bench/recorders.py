"""What the recorders of thousands of hosts cost the service."""

import time

from faults import Fleet, usage
from figures import EQUAL, NONE, Figure, at_most
from harness import Service
from measure import cpu_seconds, milliseconds
from standins import ScriptedRecorder

HOSTS, ROUNDS, SECONDS = 4096, 3, 10


def recorders(folder):
    with Service(folder) as service, Fleet(service.port, HOSTS, b"", recorder=ScriptedRecorder):
        service.wait_for_hosts(HOSTS)
        time.sleep(SECONDS / 2)
        cores = [_cores(service) for _ in range(ROUNDS)]
        answered = []

        def ask():
            answered.append(service.get("/targets/default/stacks").expect(200)["host_count"])

        cpu = cpu_seconds(service.pid)
        stacks = [milliseconds(ask) / 1000 for _ in range(ROUNDS)]
        cpu = (cpu_seconds(service.pid) - cpu) / ROUNDS
        verdict = [milliseconds(service.get, "/targets/default") for _ in range(ROUNDS)]
        megabytes = usage(service).peak_megabytes
    what = f"{HOSTS:,} recorders"
    yield Figure(f"{what}: the service's CPU", "cores", cores, at_most(0.5))
    yield Figure(f"{what}: grouped stacks", "s", stacks, at_most(5))
    yield Figure(f"{what}: the service's CPU meanwhile", "s", [cpu], NONE)
    yield Figure(f"{what}: hosts in the stacks", "", [min(answered)], EQUAL, [HOSTS], "all")
    yield Figure(f"{what}: the job's verdict", "ms", verdict, at_most(250))
    yield Figure(f"{what}: peak memory", "MB", [megabytes], at_most(300))


def _cores(service):
    cpu, began = cpu_seconds(service.pid), time.monotonic()
    time.sleep(SECONDS)
    return (cpu_seconds(service.pid) - cpu) / (time.monotonic() - began)
