"""What a trace costs the job while it runs, by agent and by JAX's own calls."""

import time
from typing import NamedTuple

from asked_job import AskedJob
from figures import NONE, Figure, ratio_at_most
from harness import Service
from measure import in_turns

ROUNDS, DURATION_MS = 15, 2000
AROUND_SECONDS = 0.5  # Untraced, before and after.
JAX = "`start_trace` and `stop_trace`"


class Cost(NamedTuple):
    untraced_ms: float
    traced_ms: float
    longest_ms: float
    lost_ms: float


def trace_cost(folder):
    with (
        Service(folder) as service,
        AskedJob(folder / "attached", "traced_loop", service=service) as attached,
        AskedJob(folder / "plain", "traced_loop") as plain,
    ):
        service.wait_for_target()
        rounds = in_turns(ROUNDS, lambda: _by_agent(service, attached), lambda: _by_jax(plain))
    ours, jax = (Cost(*zip(*costs, strict=True)) for costs in rounds)
    yield Figure("A step, untraced", "ms", ours.untraced_ms, NONE, jax.untraced_ms, "no agent")
    yield Figure("A step, traced", "ms", ours.traced_ms, ratio_at_most(1.02), jax.traced_ms, JAX)
    yield Figure("The longest pause", "ms", ours.longest_ms, ratio_at_most(1), jax.longest_ms, JAX)
    what = "All the time that a 2 s trace takes from the loop"
    yield Figure(what, "ms", ours.lost_ms, ratio_at_most(1), jax.lost_ms, JAX)


def _by_agent(service, job):
    job.ask("train_until_told")
    time.sleep(AROUND_SECONDS)
    trace = service.good_trace(duration_ms=DURATION_MS)
    time.sleep(AROUND_SECONDS)
    cost = _cost(job)
    service.delete(f"/traces/{trace['id']}").expect(204)
    return cost


def _by_jax(job):
    job.ask(f"trace_itself {DURATION_MS}")
    return _cost(job)


def _cost(job):
    return Cost(*map(job.ask, ["step_ms untraced", "step_ms traced", "longest_ms", "lost_ms"]))
