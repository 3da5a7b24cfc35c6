"""The real pathwaysutils, on the real jaxlib proxy client, against the stand-in proxy."""

import importlib.util
import os
import sys

import pytest
from agent_jobs.fixtures import puppet_fixture  # noqa: F401
from harness import ROOT, free_port, is_listening, run, succeeded, wait_until, warning_codes

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["pathwaysutils", "orbax"])),
    reason="pathwaysutils, or orbax, which it imports, is not installed",
)

# The stand-in computes nothing, and JAX's own exporter would look for cloud credentials.
SETUP = """
    import jax, pathwaysutils
    from pathwaysutils import profiling
    start, stop = profiling._original_start_trace, profiling._original_stop_trace
    profiling._original_start_trace = lambda log_dir, **options: start("client-side", **options)
    profiling._original_stop_trace = lambda: stop()
    profiling._first_profile_start = False
    pathwaysutils.initialize()
    jax.devices()
    step = lambda: time.sleep(0.01)
"""
PATH = {"PYTHONPATH": f"{ROOT / 'python'}:{os.environ.get('PYTHONPATH', '')}"}
RAW = {"traceLocation": "gs://bucket/raw", "maxNumHosts": 2, "novelField": {"a": [1, "two"]}}
REQUESTS = [
    {},
    {"host_tracer_level": 0, "max_num_hosts": 4},
    {"host_tracer_level": 3, "python_tracer_level": 1},
    {"advanced_configuration": {"tpu_trace_mode": "TRACE_COMPUTE", "n": 2**40, "on": True}},
]


@pytest.fixture
def service(serve, storage):
    return serve("--log-dir", "gs://bucket/logs", "--gcs", "anonymous", env=storage.env)


@pytest.fixture
def pathways_job(puppet, proxy):
    def start(service, setup=SETUP, launcher=True, **env):
        return puppet(service, setup, launcher=launcher, env=PATH | proxy.job_env | env)

    return start


def test_the_proxy_gets_what_a_dry_run_shows(service, proxy, pathways_job):
    job = pathways_job(service)
    for number, request in enumerate(REQUESTS):
        request = {"duration_ms": 150, "session_id": f"run{number}"} | request
        shown = service.dry_run(**request)["profile_request"]
        assert succeeded(service.trace(**request))["output"]["verified"]
        assert proxy.requests[number] == shown

    proxy.extra_fields = {"novelField"}
    succeeded(service.trace(duration_ms=50, profile_request=RAW))
    assert proxy.requests[-1] == RAW
    job.tell("sys.exit()")
    assert (job.wait(), len(proxy.sessions)) == (0, 1)


@pytest.mark.parametrize("attach", ["first", "last"])
def test_the_jobs_own_trace_comes_first_and_is_recorded(service, proxy, pathways_job, attach):
    setup = SETUP + "    import pathprof; pathprof.attach()"
    job = pathways_job(service, setup, launcher=attach == "first")
    ours = service.start_trace(duration_ms=0)
    wait_until(lambda: proxy.starts == 1)
    job.do("with jax.profiler.trace('gs://bucket/own'): step()")
    assert "preempted" in warning_codes(succeeded(service.wait(ours)))

    (own,) = wait_until(lambda: service.traces("source=job"))
    session = proxy.requests[1]["xprofTraceOptions"]["traceSessionName"]
    output = succeeded(service.wait(own))["output"]
    assert output["location"] == f"gs://bucket/own/plugins/profile/{session}"

    raw = {"traceLocation": "gs://bucket/raw"}
    job.do(f"pathprof.start_trace(profile_request={raw}); jax.profiler.stop_trace()")
    assert (proxy.requests[2], proxy.stops) == (raw, 3)


def test_a_failed_start_or_stop_leaves_the_next_trace_working(service, proxy, pathways_job):
    pathways_job(service)
    for proxy.fault in "reject", "fail_start", "fail_stop":
        error = service.trace(duration_ms=50)["error"]
        assert error["code"] == "target_error"
        assert ("too old" in (error["hint"] or "")) == (proxy.fault == "reject")
        service.wait_for_target()
    proxy.fault = None
    succeeded(service.trace(duration_ms=50))


@pytest.mark.parametrize("fault", [None, "hang_stop"])
def test_an_exit_stops_the_workers_and_keeps_its_status(service, proxy, pathways_job, fault):
    proxy.fault = fault
    job = pathways_job(service, PATHPROF_EXIT_TIMEOUT=1 if fault else None)
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: proxy.starts == 1)
    job.tell("sys.exit(7)")
    assert (job.wait(), len(proxy.sessions)) == (7, 1)
    assert service.wait(trace)["state"] == ("failed" if fault else "succeeded")


def test_its_collect_profile_works_against_us(serve, storage, proxy, pathways_job):
    service = serve("--gcs", "anonymous", env=storage.env, token="a-shared-token")
    pathways_job(service)
    command = ["-m", "pathwaysutils.collect_profile", service.port, 100, "--log_dir=gs://bucket/c"]
    result = run(
        sys.executable, *command, env=PATH | {"PATHWAYS_PROFILING_AUTH_TOKEN": service.token}
    )
    assert result.returncode == 0 and "Failed" not in result.stderr, result.stderr
    (trace,) = service.traces()
    assert succeeded(trace)["output"]["location"].startswith("gs://bucket/c/plugins/profile/")
    assert proxy.requests[0]["maxDurationSecs"] == 0.1


def test_our_http_route_works_against_its_server(serve, storage, proxy, pathways_job):
    port, token = free_port(), {"PATHWAYS_PROFILING_AUTH_TOKEN": "a-shared-token"}
    setup = SETUP + f"    jax.profiler.start_server({port})"
    pathways_job(None, setup, PATHWAYS_PROFILING_SERVER_HOST="127.0.0.1", **token)
    wait_until(lambda: is_listening(port))
    flags = ["--target", f"http://127.0.0.1:{port}", "--gcs", "anonymous"]
    service = serve(*flags, env=storage.env | token, token="a-shared-token")
    output = succeeded(service.trace(duration_ms=100, log_dir="gs://bucket/h"))["output"]
    session = proxy.requests[0]["xprofTraceOptions"]["traceSessionName"]
    assert output["location"] == f"gs://bucket/h/plugins/profile/{session}"
    assert output["verified"]
