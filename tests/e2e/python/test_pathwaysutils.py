"""The real pathwaysutils, on the real jaxlib proxy client, against the stand-in proxy.

It is taken from the jobs' Python, or from PYTHONPATH, and may be an old release.
"""

import os

import pytest
from agent_jobs import job_version, need_pathwaysutils_token
from agent_jobs.fixtures import puppet_fixture  # noqa: F401
from harness import (
    JOB_PYTHON,
    ROOT,
    free_port,
    is_listening,
    run,
    succeeded,
    wait_until,
    warning_codes,
)
from standins.pathways_cluster import worker_file

# The stand-in computes nothing, and JAX's own exporter would look for cloud credentials.
SETUP = """
    import jax, pathwaysutils
    from pathwaysutils import profiling
    start, stop = profiling._original_start_trace, profiling._original_stop_trace
    profiling._original_start_trace = lambda log_dir, **options: start("client-side", **options)
    profiling._original_stop_trace = lambda: stop()
    profiling.toy_computation = lambda: toy_devices.append(jax.config.jax_default_device)
    toy_devices = []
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


@pytest.fixture(autouse=True)
def version():
    return job_version("pathwaysutils") or pytest.skip("pathwaysutils can't be imported")


@pytest.fixture
def sends_options(version):
    return version >= (0, 1, 9) and job_version("jax") >= (0, 9, 2)


@pytest.fixture
def recent(sends_options):
    if not sends_options:
        pytest.skip("this takes pathwaysutils 0.1.9 and JAX 0.9.2")


@pytest.fixture
def takes_token(recent):
    source = "import pathwaysutils; print(pathwaysutils.__file__)"
    need_pathwaysutils_token(run(JOB_PYTHON, "-c", source, env=PATH).stdout.strip())


@pytest.fixture
def service(serve, storage):
    return serve("--log-dir", "gs://bucket/logs", "--gcs", "anonymous", env=storage.env)


@pytest.fixture
def pathways_job(puppet, proxy):
    if job_version("jax") < (0, 10, 0):
        proxy.protocol = 16  # One that an old client speaks too.

    def start(service, setup=SETUP, launcher=True, **env):
        return puppet(service, setup, launcher=launcher, env=PATH | proxy.job_env | env)

    return start


def test_the_proxy_gets_what_a_dry_run_shows(recent, service, proxy, pathways_job):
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
def test_the_jobs_own_trace_comes_first_and_is_recorded(
    recent, service, proxy, pathways_job, attach
):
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


def test_options_that_were_not_sent_are_named_and_the_folder_is_found(
    sends_options, service, proxy, pathways_job
):
    job = pathways_job(service)
    job.do("""
        native, levels = jax._src.profiler._profiler, []
        session = native.ProfilerSession
        native.ProfilerSession = lambda o: levels.append(o.python_tracer_level) or session(o)
    """)
    options = {"session_id": "mine", "host_tracer_level": 1, "max_num_hosts": 2}
    trace = succeeded(service.trace(duration_ms=50, **options))
    sent = proxy.requests[0] | proxy.requests[0].get("xprofTraceOptions", {})
    ignored = " ".join(w["message"] for w in trace["warnings"] if w["code"] == "option_ignored")
    assert ("session_id" in ignored) == ("traceSessionName" not in sent) == (not sends_options)
    assert ("host_tracer_level" in ignored) == ("hostTraceLevel" not in sent)
    assert ("max_num_hosts" in ignored) == ("maxNumHosts" not in sent)
    assert job.ask("levels") == [0]

    output = trace["output"]
    assert output["verified"] and output["location"].endswith("/mine") == sends_options
    assert proxy.storage.read(f"{output['location']}/{worker_file(0)}")


def test_an_elastic_job_is_traced_on_a_live_slice_and_recovers(
    version, service, proxy, pathways_job
):
    if version < (0, 1, 11):
        pytest.skip("pathwaysutils follows the default device from 0.1.11")
    proxy.devices = 2
    job = pathways_job(service)
    job.do("""
        import threading
        from pathwaysutils.elastic import elastic, manager

        # Slice 0 is lost. Asking a slice whether it lives takes a computation.
        slices = dict(enumerate([device] for device in jax.devices()))
        elastic.get_slice_to_devices = lambda *_: slices
        elastic.get_active_slice_indices = elastic.wait_for_slices = lambda *_, **__: {1}

        execute, results_on = profiling.plugin_executable.PluginExecutable.call, []
        def call(self, **outputs):
            results_on.extend(d.id for s in outputs["out_shardings"] for d in s.device_set)
            return execute(self, **outputs)
        profiling.plugin_executable.PluginExecutable.call = call

        attempts, lose_a_slice = [], threading.Event()
        @manager.Manager().elastic_retry(max_retries=2, minimum_slice_count=1)
        def attempt():
            attempts.append(profiling._profile_state.executable is None)
            say(f"attempt {len(attempts)}")
            lose_a_slice.wait()
            if len(attempts) == 1:
                raise jax.errors.JaxRuntimeError("DATA_LOSS: a slice is down")
        threading.Thread(target=attempt, daemon=True).start()
    """)
    job.wait_for_output("^attempt 1$")
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: proxy.starts == 1)
    job.do("lose_a_slice.set()")
    job.wait_for_output("^attempt 2$")
    assert "preempted" in warning_codes(succeeded(service.wait(trace)))
    assert job.ask("[attempts, results_on, toy_devices[0].id]") == [[True, True], [1, 1], 1]


def test_its_collect_profile_works_against_us(takes_token, serve, storage, proxy, pathways_job):
    service = serve("--gcs", "anonymous", env=storage.env, token="a-shared-token")
    pathways_job(service)
    command = ["-m", "pathwaysutils.collect_profile", service.port, 100, "--log_dir=gs://bucket/c"]
    result = run(JOB_PYTHON, *command, env=PATH | {"PATHWAYS_PROFILING_AUTH_TOKEN": service.token})
    assert result.returncode == 0 and "Failed" not in result.stderr, result.stderr
    (trace,) = service.traces()
    assert succeeded(trace)["output"]["location"].startswith("gs://bucket/c/plugins/profile/")
    assert proxy.requests[0]["maxDurationSecs"] == 0.1


def test_our_http_route_works_against_its_server(takes_token, serve, storage, proxy, pathways_job):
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
