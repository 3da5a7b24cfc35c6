"""What the service holds and burns when it has nothing to do."""

import time

from faults import ScriptedAgent
from figures import Figure, at_most
from harness import Service
from measure import cpu_seconds, megabytes
from standins import JaxHost, make_xspace

ROUNDS = 3
WINDOW_SECONDS = 5  # Longer than an agent's poll.
SETTLE_SECONDS = 1


def idle(folder):
    with (
        JaxHost() as host,
        Service(folder, "--target", f"remote={host.url}") as service,
        ScriptedAgent(service.port) as agent,
    ):
        routes = {"agent": "default", "gRPC": "remote"}
        for target in routes.values():
            _megabytes_after_trace(service, target)
        percents = [_idle_percent(service) for _ in range(ROUNDS)]
        yield Figure("Idle service, resident", "MB", [megabytes(service.pid)], at_most(25))
        yield Figure("Idle service, share of a core", "%", percents, at_most(0.1))

        host.data = agent.data = make_xspace(megabytes=100)
        for route, target in routes.items():
            after = [_megabytes_after_trace(service, target) for _ in range(ROUNDS)]
            yield Figure(f"Resident after a 100 MB trace by {route}", "MB", after, at_most(40))


def _idle_percent(service):
    before = cpu_seconds(service.pid)
    time.sleep(WINDOW_SECONDS)
    return (cpu_seconds(service.pid) - before) / WINDOW_SECONDS * 100


def _megabytes_after_trace(service, target):
    service.summary(service.good_trace(target=target))
    time.sleep(SETTLE_SECONDS)
    return megabytes(service.pid)
