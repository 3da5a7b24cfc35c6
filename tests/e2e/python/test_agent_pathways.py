"""The calls that the agent makes to pathwaysutils, and a stop that hangs, against a double of it.

test_pathwaysutils.py has the real library.
"""

import pytest
from agent_jobs import WITH_DOUBLE, need_jax, open_trace
from agent_jobs.fixtures import puppet_fixture  # noqa: F401
from harness import succeeded, wait_until, warning_codes

INITIALISE = """
import jax, pathwaysutils
from pathwaysutils import profiling as double
pathwaysutils.initialize()
"""
ATTACH = "import pathprof; pathprof.attach()"
ORDERS = {
    "attach_first": f"{ATTACH}\n{INITIALISE}",
    "attach_between": f"import pathwaysutils\n{ATTACH}\n{INITIALISE}",
    "attach_last": f"{INITIALISE}\n{ATTACH}",
}
RAW = {"traceLocation": "gs://bucket/raw", "maxNumHosts": 2, "novel": {"field": [1, "two"]}}


@pytest.fixture
def service(serve):
    need_jax((0, 9, 0), "session_id")
    return serve("--log-dir", "gs://bucket/logs")


@pytest.fixture
def pathways_job(service, puppet):
    def start(order="attach_first", **env):
        env["PYTHONPATH"] = WITH_DOUBLE
        return puppet(service, ORDERS[order], launcher=False, env=env)

    return start


@pytest.mark.parametrize("order", ORDERS)
def test_both_kinds_of_trace_work_in_any_order_of_import(service, pathways_job, order):
    job = pathways_job(order)
    ours = open_trace(service, job)
    job.do("with jax.profiler.trace('gs://bucket/own'): step()")
    assert "preempted" in warning_codes(succeeded(service.wait(ours)))
    (own,) = wait_until(lambda: service.traces("source=job"))
    assert succeeded(service.wait(own))["output"]["location"].startswith("gs://bucket/own")
    calls = [call if call == "stop" else call["log_dir"] for call in job.ask("double.calls")]
    assert calls == ["gs://bucket/logs", "stop", "gs://bucket/own", "stop"]


def test_an_order_becomes_a_call_with_profile_options(service, pathways_job):
    job = pathways_job()
    options = {
        "duration_ms": 50,
        "session_id": "run1",
        "host_tracer_level": 0,
        "python_tracer_level": 1,
        "enable_hlo_proto": False,
        "include_dataset_ops": False,
        "raise_error_on_start_failure": True,
        "advanced_configuration": {"tpu_trace_mode": "TRACE_COMPUTE", "n": 2**40, "on": True},
    }
    succeeded(service.trace(max_num_hosts=16, **options))
    succeeded(service.trace(duration_ms=50))
    first, _, second, _ = job.ask("double.calls")
    assert (first["log_dir"], first["max_num_hosts"]) == ("gs://bucket/logs", 16)
    assert options.items() <= first["options"].items()
    assert first["options"]["advanced_configuration"]["on"] is True
    assert (second["max_num_hosts"], second["options"]["python_tracer_level"]) == (1, 0)


def test_a_raw_request_is_passed_on_untouched(service, pathways_job):
    job = pathways_job()
    succeeded(service.trace(duration_ms=50, profile_request=RAW))
    job.do(f"pathprof.start_trace(profile_request={RAW}); jax.profiler.stop_trace()")
    assert job.ask("double.calls") == [{"profile_request": RAW}, "stop"] * 2
    (own,) = wait_until(lambda: service.traces("source=job"))
    assert succeeded(service.wait(own))["profile_request"] == RAW


def test_a_raw_request_leaves_the_heads_python_tracer_off(service, pathways_job):
    job = pathways_job()
    job.do("""
        start, levels = double._original_start_trace, []
        def spy(log_dir, profiler_options=None):
            levels.append(profiler_options and profiler_options.python_tracer_level)
            start(log_dir, profiler_options=profiler_options)
        double._original_start_trace = spy
    """)
    succeeded(service.trace(duration_ms=50, profile_request=RAW))
    assert job.ask("[levels, double._original_start_trace is spy]") == [[0], True]


def test_a_refused_start_says_why_and_leaves_the_next_working(service, pathways_job):
    job = pathways_job()
    job.do("double.failure = RuntimeError('INVALID_ARGUMENT: Bad PluginProgram')")
    error = service.trace(duration_ms=50)["error"]
    assert error["code"] == "target_error"
    assert "Bad PluginProgram" in error["message"] and "too old" in error["hint"]
    service.wait_for_target()
    succeeded(service.trace(duration_ms=50))


def test_a_stop_that_hangs_delays_the_jobs_own_trace_only_so_long(service, pathways_job):
    job = pathways_job(PATHPROF_YIELD_TIMEOUT=0.2)
    job.do("double.may_stop.clear()")
    ours = open_trace(service, job)
    job.do("with jax.profiler.trace('gs://bucket/skipped'): step()")
    assert "PATHPROF_YIELD_TIMEOUT" in job.output
    service.wait_for_state(ours, "collecting")

    job.do("double.may_stop.set()")
    succeeded(service.wait(ours))
    job.do("with jax.profiler.trace('gs://bucket/own'): step()")
    started = [call["log_dir"] for call in job.ask("double.calls") if call != "stop"]
    assert started == ["gs://bucket/logs", "gs://bucket/own"]


def test_a_stop_that_hangs_delays_the_exit_only_so_long(service, pathways_job):
    job = pathways_job(PATHPROF_EXIT_TIMEOUT=0.2)
    job.do("double.may_stop.clear()")
    trace = open_trace(service, job)
    job.tell("sys.exit(7)")
    assert job.wait() == 7
    assert service.wait(trace)["error"]["code"] == "timeout"


def test_an_elastic_job_is_traced_on_its_device_and_can_recover(service, pathways_job):
    job = pathways_job(XLA_FLAGS="--xla_force_host_platform_device_count=3")
    job.do("attempt = jax.default_device(jax.devices()[2]); attempt.__enter__()")
    trace = open_trace(service, job)
    job.do("attempt.__exit__(None, None, None)")
    assert job.ask("raised(jax.profiler.stop_trace)") == "RuntimeError: No profile started"
    assert not job.ask("profiling()")
    assert "preempted" in warning_codes(succeeded(service.wait(trace)))
    assert job.ask("[device.id for device in double.devices[:2]]") == [2, 2]

    job.do("double.devices.clear(); jax.config.update('jax_default_device', jax.devices()[1])")
    service.good_trace()
    assert job.ask("[device.id for device in double.devices]") == [1, 1]


def test_a_target_drains_for_as_long_as_its_stop_hangs(serve, puppet):
    service = serve("--log-dir", "gs://bucket/logs", "--collect-timeout-ms", "1000")
    job = puppet(service, INITIALISE, env={"PYTHONPATH": WITH_DOUBLE})
    job.do("double.may_stop.clear()")
    assert service.trace(duration_ms=50)["error"]["code"] == "timeout"
    service.post("/traces", {}).problem(409, "target_busy")
    job.do("double.may_stop.set()")
    service.wait_for_target()
    succeeded(service.trace(duration_ms=50))
