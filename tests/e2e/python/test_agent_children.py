"""Which process of a job is traced: the engine in a child, and never a data loader."""

import pytest
from agent_jobs import marked_steps, read_events
from agent_jobs.fixtures import *  # noqa: F403
from harness import ROOT, failed, succeeded, trace_files, wait_until, warning_codes

AUTOATTACH = {"launcher": False, "env": {"PYTHONPATH": ROOT / "python/autoattach"}}

# The words of its command line say how the child starts, and what each process does.
SERVER = """
import itertools, multiprocessing, os, sys, time

def compute(name, marks, done=lambda: False):
    import jax
    program = jax.jit(lambda x: x + 1)
    for number in itertools.count():
        kind = jax.profiler.StepTraceAnnotation if marks else jax.profiler.TraceAnnotation
        with kind(name, **({"step_num": number} if marks else {})):
            program(1).block_until_ready()
            time.sleep(0.01)
        if number == 0:
            print(name, "runs", flush=True)
        if done():
            return

def engine(words):
    while "late" in words and not os.path.exists("start"):
        time.sleep(0.01)
    if "attaches" in words:
        import pathprof
        pathprof.attach()
    compute("engine", "marks" in words, lambda: os.path.exists("end"))

if __name__ == "__main__":
    words = sys.argv[1:]
    if "names_target" in words:
        import pathprof
        pathprof.attach(target="serving")
    context = multiprocessing.get_context(words[0])
    for _ in range(2 if "two" in words else 1):
        context.Process(target=engine, args=[words], daemon="daemon" in words).start()
    if "front_end_computes" in words:
        compute("front", marks=False)
    sys.stdin.read()
"""


def names_in(trace):
    return {name for name, _ in read_events(*trace_files(trace))}


def wait_for_a_trace_of_only(service, wanted):
    """The target changes hands a moment after the processes do."""

    def traced():
        reply = service.post("/traces", {"duration_ms": 100})
        trace = service.wait(reply.json) if reply.status == 201 else {"state": "refused"}
        is_alone = trace["state"] == "succeeded" and len(trace["hosts"]) == 1
        return is_alone and names_in(trace) & {"front", "engine"} == {wanted}

    wait_until(traced, f"a trace of the {wanted} alone")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("spawn marks daemon", {}),
        ("fork marks", {}),
        ("forkserver", {}),
        ("spawn marks", AUTOATTACH),
        ("spawn daemon attaches", {}),
    ],
    ids=["spawn", "fork", "forkserver_unmarked", "autoattach", "by_its_own_call"],
)
def test_an_engine_in_a_child_is_traced(service, script_job, words, options):
    job = script_job(SERVER, *words.split(), service=service, **options)
    job.wait_for_output("^engine runs$")
    wait_for_a_trace_of_only(service, "engine")
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: [h["state"] for h in service.get_trace(trace)["hosts"]] == ["running"])
    (job.folder / "end").touch()
    assert "job_exited" in warning_codes(service.wait(trace))
    assert "could not" not in job.output and "Traceback" not in job.output


def test_a_front_end_that_runs_jax_stands_aside_while_its_engine_lives(service, script_job):
    job = script_job(SERVER, "spawn", "late", "marks", "front_end_computes", service=service)
    wait_for_a_trace_of_only(service, "front")
    (job.folder / "start").touch()
    wait_for_a_trace_of_only(service, "engine")
    trace = succeeded(service.trace(steps=3))
    assert len(trace["hosts"]) == 1 and len(marked_steps(trace)) >= 3
    assert not {"hosts_missing", "computes_elsewhere"} & {*warning_codes(trace)}
    (job.folder / "end").touch()
    wait_for_a_trace_of_only(service, "front")


def test_several_engines_are_the_hosts_of_their_parents_target(service, script_job):
    script_job(SERVER, "spawn", "two", "marks", "names_target", service=service, launcher=False)
    service.wait_for_hosts(2, "serving")
    trace = succeeded(service.trace(steps=3))
    assert [len(marked_steps(trace)) >= 6, len(trace_files(trace))] == [True, 2]


def test_where_there_is_no_telling_the_log_and_the_trace_say_what_to_do(service, script_job):
    # The recorder would find steps in the front end's loop, and the last trace would only warn.
    env = {"PATHPROF_FIRST_STEP_TIMEOUT": 0, "PATHPROF_RECORDER": "off"}
    job = script_job(SERVER, "spawn", "late", "front_end_computes", service=service, env=env)
    job.wait_for_output("^front runs$")
    (job.folder / "start").touch()
    job.wait_for_output(r"pathprof: the child process \d+ .* call pathprof.attach\(\)")
    job.wait_for_output("^engine runs$")
    (warning,) = [w for w in service.good_trace()["warnings"] if w["code"] == "computes_elsewhere"]
    assert "pathprof.attach()" in warning["message"]
    assert "pathprof.attach()" in failed(service.trace(steps=3), "target_error")["hint"]


LOADERS = """
import concurrent.futures, multiprocessing, subprocess, sys

def agent_threads(queue=None):
    import jax
    jax.jit(lambda x: x + 1)(1)
    names = list(getattr(sys.modules.get("pathprof._guest.imports"), "our_threads", {}).values())
    return queue.put(names) if queue else names

if sys.argv[1] == "explicit":
    import pathprof
    pathprof.attach()

if __name__ == "__main__" and sys.argv[1] == "program":
    # Unlike a worker it might have been the job, so its start is recorded.
    print("program:", sorted({*agent_threads()} - {"pathprof-record", "pathprof-herald"}))
elif __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print("pool:", pool.apply(agent_threads))
    server = multiprocessing.get_context("forkserver")
    with concurrent.futures.ProcessPoolExecutor(1, server) as pool:
        print("executor:", pool.submit(agent_threads).result())
    import jax
    with jax.profiler.StepTraceAnnotation("train", step_num=0):
        print("job:", bool(agent_threads()))
    spawn.Process(target=agent_threads, args=[queue := spawn.Queue()]).start()
    print("process:", queue.get())
    subprocess.run([sys.executable, __file__, "program"], check=True)
"""


@pytest.mark.parametrize("way", ["explicit", "automatic"])
def test_loaders_and_other_programs_get_no_agent(service, script_job, way):
    options = AUTOATTACH if way == "automatic" else {"launcher": False}
    job = script_job(LOADERS, way, service=service, **options)
    assert job.wait(120) == 0
    assert job.output == "pool: []\nexecutor: []\njob: True\nprocess: []\nprogram: []\n"
