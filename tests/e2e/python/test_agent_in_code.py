"""Traces that the job takes by itself, through JAX's calls or ours."""

import json
import sys

from agent_jobs import marked_steps, need_jax, open_trace
from agent_jobs.fixtures import *  # noqa: F403
from harness import run, succeeded, wait_until, warning_codes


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
    need_jax((0, 9, 0), "session_id")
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


def test_all_traces_taken_while_the_service_was_away_are_recorded_later(service, puppet):
    job = puppet(service, "import jax")
    service.kill()
    job.do("for n in range(120):\n with jax.profiler.trace(f'out/{n}'): pass")
    service.start()
    assert {trace["state"] for trace in job_traces(service, 120)} == {"succeeded"}


def test_records_that_cannot_be_kept_are_counted_in_the_jobs_log(service, puppet):
    job = puppet(service, "import jax; from pathprof._agent import outbox; outbox.MAX_WAITING = 4")
    service.kill()
    job.do("for n in range(10):\n with jax.profiler.trace(f'out/{n}'): pass")
    assert "the oldest are being dropped" in job.output
    service.start()
    job.wait_for_output(r"\d+ records were lost")
    assert "out/9/" in str(service.traces("source=job"))

    service.kill()
    job.tell("with jax.profiler.trace('last'): pass\nsys.exit()")
    assert job.wait() == 0
    assert "exiting with 1 traces not reported" in job.output


def test_threads_that_take_turns_each_get_a_good_record(service, puppet):
    job = puppet(service, "import jax, threading; sys.setswitchinterval(1e-5)")
    job.do("""
        def take_turns(name):
            for number in range(15):
                while raised(jax.profiler.start_trace, f"out/{name}-{number}"):
                    time.sleep(0)
                jax.profiler.stop_trace()

        threads = [threading.Thread(target=take_turns, args=[name]) for name in "abc"]
        for call in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                call(thread)
    """)
    for trace in job_traces(service, 45):
        succeeded(trace)


def test_names_that_were_imported_before_attaching_get_the_profiler_too(service, puppet):
    setup = "import pathprof; from jax.profiler import start_trace as go, stop_trace"
    job = puppet(service, f"{setup}; pathprof.attach()", launcher=False)
    ours = open_trace(service, job)
    job.do("go('out'); step(); stop_trace()")
    assert "preempted" in warning_codes(succeeded(service.wait(ours)))
    assert marked_steps(succeeded(job_traces(service, 1)[0]))


def test_a_stop_that_escaped_the_patch_does_not_leave_the_target_busy(service, puppet):
    setup = "import jax, pathprof; kept = [jax.profiler.stop_trace]; pathprof.attach()"
    job = puppet(service, setup, launcher=False)
    job.do("jax.profiler.start_trace('out'); step(); kept[0]()")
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
        before, plain = signatures(), id(jax.profiler.start_trace)
        pathprof.attach()
        print(json.dumps([before, signatures(), id(jax.profiler.start_trace) != plain]))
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
