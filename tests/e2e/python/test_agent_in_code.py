"""Traces that the job takes by itself, through JAX's calls or ours."""

import json
import sys

from agent_jobs import marked_steps, open_trace
from agent_jobs.fixtures import *  # noqa: F403
from harness import run, succeeded, wait_until


def job_traces(service, count):
    """Oldest first, once that many have ended."""
    wait_until(lambda: len(service.traces("source=job")) == count, f"{count} traces of the job's")
    traces = sorted(service.traces("source=job"), key=lambda trace: trace["id"])
    return [service.wait(trace) for trace in traces]


def test_every_spelling_is_recorded_with_its_location(service, puppet):
    setup = "import jax, pathlib, pathprof; from jax.profiler import start_trace, stop_trace, trace"
    job = puppet(service, setup)
    job.do("""
        with jax.profiler.trace("0"): step()
        with jax._src.profiler.trace(pathlib.Path("1")): step()
        with trace(log_dir="2"): step()
        start_trace("3"); step(); stop_trace()
        with pathprof.trace("4"): step()
        pathprof.start_trace("5"); step(); jax.profiler.stop_trace()
        jax.profiler.start_trace("6"); step(); pathprof.stop_trace()
    """)
    for number, trace in enumerate(job_traces(service, 7)):
        (folder,) = job.folder.glob(f"{number}/plugins/profile/*")
        assert succeeded(trace)["output"]["location"] == str(folder)
        assert len(marked_steps(trace)) == 1


def test_options_and_labels_are_recorded(service, puppet):
    job = puppet(service, "import jax, pathprof")
    job.do("""
        options = jax.profiler.ProfileOptions()
        options.session_id, options.host_tracer_level = "epoch-3", 1
        with pathprof.trace("out", profiler_options=options, labels={"epoch": 3}): step()
    """)
    (trace,) = job_traces(service, 1)
    assert succeeded(trace)["labels"] == {"epoch": "3"}
    assert trace["options"]["host_tracer_level"] == 1
    assert trace["output"]["location"] == str(job.folder / "out/plugins/profile/epoch-3")


def test_a_block_that_raises_is_still_traced(service, puppet):
    job = puppet(service, "import pathprof")
    job.do("def block():\n with pathprof.trace('out'): step(); 1 / 0")
    assert job.ask("raised(block)") == "ZeroDivisionError: division by zero"
    assert marked_steps(succeeded(job_traces(service, 1)[0]))


def test_jaxs_errors_reach_the_job_and_the_history(service, puppet):
    job = puppet(service, "import jax")
    assert "TypeError" in job.ask("raised(jax.profiler.start_trace)")
    job.do("jax.profiler.start_trace('/proc/none')")
    assert "already been started" in job.ask("raised(jax.profiler.start_trace, 'again')")
    assert "/proc/none" in job.ask("raised(jax.profiler.stop_trace)")
    (trace,) = job_traces(service, 1)
    assert (trace["state"], trace["error"]["code"]) == ("failed", "target_error")


def test_a_short_job_is_recorded_and_an_open_trace_is_no_success(service, script_job):
    source = """
        import jax
        with jax.profiler.trace("out"):
            jax.numpy.ones(3).block_until_ready()
        jax.profiler.start_trace("never-stopped")
    """
    assert script_job(source, service=service).wait() == 0
    whole, unfinished = job_traces(service, 2)
    succeeded(whole)
    assert unfinished["error"]["code"] == "interrupted"


def test_a_trace_taken_while_the_service_was_away_is_recorded_later(service, puppet):
    job = puppet(service, "import jax")
    service.kill()
    job.do("with jax.profiler.trace('out'): step()")
    service.start()
    succeeded(job_traces(service, 1)[0])


def test_a_stop_that_escaped_the_patch_does_not_leave_the_target_busy(service, puppet):
    setup = "import jax, pathprof; from jax.profiler import stop_trace; pathprof.attach()"
    job = puppet(service, setup, launcher=False)
    job.do("jax.profiler.start_trace('out'); step(); stop_trace()")
    succeeded(job_traces(service, 1)[0])
    service.wait_for_target()
    succeeded(service.stop_trace(open_trace(service, job)))


def test_signatures_are_kept():
    source = """if True:
        import inspect, jax, json, pathprof
        def signatures():
            names = "start_trace", "stop_trace", "trace", "StepTraceAnnotation"
            found = [getattr(m, n) for m in (jax.profiler, jax._src.profiler) for n in names]
            return [(f.__name__, f.__doc__, str(inspect.signature(f))) for f in found]
        before, plain = signatures(), jax.profiler.start_trace
        pathprof.attach()
        print(json.dumps([before, signatures(), jax.profiler.start_trace is not plain]))
    """
    before, after, patched = json.loads(run(sys.executable, "-c", source).stdout)
    assert patched and before == after


def test_with_no_agent_the_calls_are_jaxs(puppet):
    job = puppet(None, "import pathprof")
    job.do("with pathprof.trace('out', max_num_hosts=4, labels={'a': 'b'}): step()")
    assert list(job.folder.glob("out/plugins/profile/*/*.xplane.pb"))
    assert "needs a log_dir" in job.ask("raised(pathprof.start_trace)")
    refusal = job.ask("raised(lambda: pathprof.start_trace(profile_request={}))")
    assert "pathwaysutils.initialize()" in refusal
