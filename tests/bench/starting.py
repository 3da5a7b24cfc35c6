"""From a request to the profiler running, as the trace itself records that moment."""

import time

import grpc
from figures import Figure, at_most_more
from harness import PATIENCE, Service, demo_job, free_port, succeeded, trace_files
from measure import fsync_ms, in_turns, profile_start_ns
from standins.messages import message_class

ROUNDS, DURATION_MS = 40, 50


def start(folder):
    port = free_port()
    with (
        Service(folder, "--target", f"remote=grpc://127.0.0.1:{port}") as service,
        demo_job(folder, service=service, profiler_server=port),
        grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
    ):
        by_agent, by_grpc, bare = in_turns(
            ROUNDS,
            lambda: _through_service(service, "default"),
            lambda: _through_service(service, "remote"),
            # An idle target's trace is accepted and marked as running in one transaction.
            lambda: _bare_call(channel) + fsync_ms(folder),
        )
    for route, ours in {"agent": by_agent, "gRPC": by_grpc}.items():
        what = f"Request to profiler running, by {route}"
        yield Figure(what, "ms", ours, at_most_more(5), bare, "a bare call and an fsync")


def _through_service(service, target):
    service.wait_for_target(target)
    asked_ns = time.time_ns()
    reply = service.post("/traces?wait", {"target": target, "duration_ms": DURATION_MS})
    [file] = trace_files(succeeded(reply.expect(201)))
    return (profile_start_ns(file.read_bytes()) - asked_ns) / 1e6


def _bare_call(channel):
    options = {"version": 1, "host_tracer_level": 2, "duration_ms": DURATION_MS}
    request = message_class("tensorflow.ProfileRequest")(opts=options, emit_xspace=True)
    profile = channel.unary_unary("/tensorflow.ProfilerService/Profile")
    asked_ns = time.time_ns()
    reply = profile(request.SerializeToString(), timeout=PATIENCE)
    space = message_class("tensorflow.ProfileResponse").FromString(reply).xspace
    return (profile_start_ns(space.SerializeToString()) - asked_ns) / 1e6
