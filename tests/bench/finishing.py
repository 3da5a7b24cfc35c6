"""From the end of a capture to a verified trace and its summary."""

import time

from asked_job import AskedJob
from figures import Figure, ratio_at_most
from harness import Service, free_port, succeeded, trace_files
from measure import in_turns, profile_start_ns

ROUNDS, DURATION_MS = 5, 2000


def finish(folder):
    port = free_port()
    with (
        Service(folder, "--target", f"remote=grpc://127.0.0.1:{port}") as service,
        AskedJob(folder, "small_ops", "serve", port, env=service.agent_env) as job,
    ):
        by_agent, by_grpc, jax = in_turns(
            ROUNDS,
            lambda: _finish_ms(service, "default"),
            lambda: _finish_ms(service, "remote"),
            lambda: job.ask(DURATION_MS),
        )
    for route, ours in {"agent": by_agent, "gRPC": by_grpc}.items():
        what = f"End of a 2 s capture to its summary, by {route}"
        yield Figure(what, "ms", ours, ratio_at_most(0.7), jax, "`stop_trace`")


def _finish_ms(service, target):
    service.wait_for_target(target)
    trace = succeeded(service.trace(target=target, duration_ms=DURATION_MS))
    summary = service.summary(trace)
    done_ns = time.time_ns()
    assert trace["output"]["verified"] and summary["steps"], trace
    [file] = trace_files(trace)
    return (done_ns - profile_start_ns(file.read_bytes())) / 1e6 - DURATION_MS
