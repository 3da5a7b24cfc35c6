"""Failed allocations on the main path: ours wait and retry, the libraries' give a clean error.

gRPC's own allocations are left alone, because gRPC aborts when one fails.
"""

import collections
import http.client

import pytest
from faults import Saboteur, ScriptedAgent, check_database, record
from harness import succeeded, trace_files, wait_until


def ask(service, outcomes, *request):
    """Repeats a request until it is served, checking that each refusal is a clean one."""

    def served():
        try:
            reply = service.request(*request)
        except (OSError, http.client.HTTPException):
            assert service.process.running, service.output
            outcomes["connection closed"] += 1
            return None
        if reply.status >= 400:
            reply.problem(503, "storage_error")
            outcomes["503"] += 1
            return None
        return reply

    return wait_until(served, f"an answer to {request}")


def main_path(service, outcomes, key, data):
    """Takes a trace and reads it back."""
    request = {"duration_ms": 1, "queue": True, "labels": {"key": key}}
    id = ask(service, outcomes, "POST", "/traces", request, {"Idempotency-Key": key}).json["id"]
    trace = ask(service, outcomes, "GET", f"/traces/{id}?wait=60").json
    assert ask(service, outcomes, "GET", f"/traces?label=key:{key}").json["traces"] == [trace]
    outcomes[trace["state"]] += 1
    if trace["state"] == "failed":
        assert trace["error"]["code"] == "storage_error", trace
        return
    assert trace_files(succeeded(trace))[0].read_bytes() == data
    assert ask(service, outcomes, "GET", f"/traces/{id}/summary").json["steps"]["count"] == 5


@pytest.mark.parametrize("route", ["grpc", "agent"])
def test_each_allocation_can_fail(serve, host, keep, tmp_path, full, request, route):
    saboteur, outcomes = Saboteur.build(tmp_path), collections.Counter()
    service = serve(*(["--target", host.url] if route == "grpc" else []), env=saboteur.env)
    job = host if route == "grpc" else keep(ScriptedAgent(service.port))
    service.wait_for_target()
    saboteur.any_caller = route == "agent"  # With no gRPC at work, libc's can fail too.
    for key in ("cold", "warm"):
        before = saboteur.allocations
        main_path(service, collections.Counter(), key, job.data)
    needed = saboteur.allocations - before
    assert needed > 100, "the library is not counting"

    # Threads shift the count a little from one trace to the next, so several fail in a row.
    positions = range(0, needed, 4 if full else needed // 12)
    for position in positions:
        saboteur.fail_allocations(after=position, count=4)
        main_path(service, outcomes, f"at-{position}", job.data)
    saboteur.fail_until = 0
    record(request, allocations=needed, traces=len(positions), outcomes=dict(outcomes))
    service.good_trace()
    service.stop()
    check_database(service.data_dir / "pathprof.db")


def test_lasting_shortage_ends_the_process_and_loses_nothing(serve, host, tmp_path):
    saboteur = Saboteur.build(tmp_path)
    service = serve("--target", host.url, env=saboteur.env)
    earlier = service.good_trace()
    live = service.wait_for_state(service.start_trace(duration_ms=0), "running")
    saboteur.fail_allocations(after=0, count=10**9)
    host.kill()  # Which gives it something to write down.
    assert service.process.wait() == 1
    assert "out of memory" in service.output
    service.kill()

    saboteur.fail_until = 0
    service.start()
    assert service.get_trace(earlier) == earlier
    assert service.wait(live)["error"]["code"] == "interrupted"
