"""What differs between versions of JAX. `./run test` also runs this file on an old one."""

from agent_jobs import marked_steps, open_trace, read_events
from agent_jobs.fixtures import *  # noqa: F403
from harness import failed, succeeded, trace_files, wait_until, warning_codes


def has_python_calls(trace):
    return any("puppet.py" in name for name, _ in read_events(*trace_files(trace)[-1:]))


def test_the_record_of_each_trace_tells_the_truth_about_the_python_tracer(service, puppet):
    job = puppet(service, "import jax")
    for level in 0, 1:
        trace = open_trace(service, job, python_tracer_level=level)
        trace = succeeded(service.stop_trace(trace))
        assert len(marked_steps(trace)) >= 3
        assert has_python_calls(trace) == bool(level)
        assert "option_ignored" not in warning_codes(trace)

    ours = open_trace(service, job, advanced_configuration={"tpu_trace_mode": "TRACE_COMPUTE"})
    job.do("with jax.profiler.trace('own'): step()")
    assert "preempted" in warning_codes(succeeded(service.wait(ours)))
    (own,) = wait_until(lambda: service.traces("source=job"))
    assert succeeded(service.wait(own))["options"]["python_tracer_level"] == 1
    (file,) = job.folder.glob("own/plugins/profile/*/*.xplane.pb")
    assert any("puppet.py" in name for name, _ in read_events(file))

    service.wait_for_target()
    assert len(marked_steps(succeeded(service.trace(steps=3)))) >= 3
    assert "pathprof:" not in job.output


def test_a_wrapper_that_takes_no_options_does_not_turn_the_python_tracer_on(service, puppet):
    job = puppet(service, "import jax")
    job.do("start = jax.profiler.start_trace; jax.profiler.start_trace = lambda path: start(path)")
    assert not has_python_calls(succeeded(service.stop_trace(open_trace(service, job))))


def test_a_jax_without_options_is_refused_with_the_reason(service, puppet):
    job = puppet(service, "from pathprof._job import jax_api")
    job.do("jax_api.default_options = lambda: None")
    error = failed(service.trace(duration_ms=50), "target_error")
    assert "Python tracer" in error["message"] and "0.6" in error["hint"]
