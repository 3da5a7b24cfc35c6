"""Steps without markers: from pathprof.step(), or found by the recorder in loops of many shapes."""

import pytest
from agent_jobs import marked_steps
from agent_jobs.recorded import *  # noqa: F403
from agent_jobs.recorded import TRAINER, line_of
from harness import succeeded, wait_until, warning_codes

LOOPS = """
import threading
import pathprof

gradient = jax.jit(lambda weights: weights * 0.5)
adam = jax.jit(lambda weights: (weights + 1, weights * 2, weights * 3))
noisy = jax.jit(lambda weights: (jax.debug.callback(lambda: None), weights + 1)[1])
ahead_of_time = update.lower(weights).compile()
is_over = False

def step():
    time.sleep(0.005)

def plain():
    update(weights)  # plain
    time.sleep(0.02)

def with_helpers():
    for _ in range(3):
        measure(weights + 1)
    update(weights)  # with_helpers
    time.sleep(0.02)

def accumulating():
    for _ in range(4):
        gradient(weights)
        time.sleep(0.005)
    adam(weights)  # accumulating

def with_callback():
    noisy(weights)  # with_callback
    time.sleep(0.02)

def compiled_ahead():
    ahead_of_time(weights)  # compiled_ahead
    time.sleep(0.02)

def after_a_nan_check():
    with jax.debug_nans(False):  # As jnp.std does.
        pass
    update(weights)  # after_a_nan_check
    time.sleep(0.02)

def without_jit():
    for _ in range(3):
        jax.numpy.tanh(weights)
    jax.numpy.sin(weights)  # without_jit
    time.sleep(0.02)

def loop(body):
    global done
    done = 0
    while not is_over:
        body()
        done += 1

def start(body):
    global is_over, thread
    is_over, thread = False, threading.Thread(target=loop, args=[body], daemon=True)
    thread.start()

def stop():
    global is_over
    is_over = True
    thread.join()
"""
SHAPES = (
    "plain",
    "with_helpers",
    "accumulating",
    "with_callback",
    "compiled_ahead",
    "after_a_nan_check",
    "without_jit",
)


def found_at(listener, source):
    return listener.wait_for_record(lambda r: r.get("step", {}).get("at") == source)["step"]


def test_the_main_program_is_found_and_forgotten_when_its_loop_ends(listener, recorded):
    job = recorded(LOOPS)
    for shape in SHAPES:
        job.do(f"start({shape})")
        assert found_at(listener, line_of(job, shape))["source"] == "found"
        job.do("stop()")
        listener.wait_for_record(lambda record: "step" not in record)


def test_found_steps_agree_with_the_jobs_own_count_and_last_through_a_hang(listener, recorded):
    job = recorded(LOOPS, env={"PATHPROF_STALL_AFTER_MS": 400})
    job.do("""
        def hang_at_last():
            plain() if done < 80 else threading.Event().wait()
        start(hang_at_last)
    """)
    record = listener.wait_for_record(lambda r: r.get("step", {}).get("ago_ms", 0) > 2500)
    assert record["step"]["count"] == job.ask("done") == 80
    assert record["now"]["function"] == "hang_at_last"
    times = [ms for poll in listener.polls for ms in poll.get("steps_ms", [])]
    assert sorted(times)[len(times) // 2] >= 20


def test_a_loop_of_the_start_up_is_no_step_once_it_is_over(listener, recorded):
    code = """
        def initialise():
            for _ in range(60):
                plain()
            with open("/dev/null"):
                time.sleep(600)  # It restores a checkpoint.
    """
    job = recorded(LOOPS + code.replace("\n        ", "\n"))
    job.do("threading.Thread(target=initialise, daemon=True).start()")
    found_at(listener, line_of(job, "plain"))
    listener.wait_for_record(lambda record: "step" not in record)


def test_a_call_outranks_the_search_and_a_marker_outranks_a_call(listener, recorded):
    job = recorded(LOOPS)
    job.do("""
        def traced_once(weights):
            pathprof.step()
            with jax.profiler.StepTraceAnnotation("inner", step_num=0):
                return weights + 1
        jax.jit(traced_once)(weights)
        step = plain
    """)
    found_at(listener, line_of(job, "plain"))
    job.do("for _ in range(7): pathprof.step(); plain()")
    listener.wait_for_record(lambda r: (r["step"]["source"], r["step"]["count"]) == ("call", 7))
    job.do("""
        for number in range(5):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                pathprof.step()
    """)
    listener.wait_for_record(lambda r: (r["step"]["source"], r["step"]["count"]) == ("marker", 5))


def test_listening_keeps_no_array_and_leaves_the_check_for_nans_working(listener, recorded):
    job = recorded(LOOPS + "step = plain")
    found_at(listener, line_of(job, "plain"))
    job.do("""
        import weakref
        log = jax.jit(lambda x: jax.numpy.log(x))
        with jax.debug_nans(True):
            for _ in range(3):
                given = weights + 1
                results = [weakref.ref(given), weakref.ref(log(given))]
            error = raised(log, -given)
        del given
    """)
    assert job.ask("error").startswith("FloatingPointError")
    assert job.ask("[result() is None for result in results]") == [True, True]


def test_a_job_that_listening_would_slow_is_left_alone(listener, recorded):
    job = recorded(LOOPS)
    job.do("sys.modules['pathprof._recorder.programs'].MAX_RATE = 1; step = plain")
    record = listener.wait_for_record(lambda record: "off" in record)
    assert "step" not in record and "pathprof.step()" in record["off"][0]["reason"]


UNMARKED = """
pause = 0.01

def step():
    global weights
    {mark}
    weights = update(weights).block_until_ready()
    with jax.profiler.TraceAnnotation("pause", step_num=next(numbers)):
        time.sleep(pause)
"""


@pytest.mark.parametrize("mark", ["", "import pathprof; pathprof.step()"], ids=["found", "call"])
def test_steps_and_rules_work_on_an_unmarked_job(service, puppet, mark):
    job = puppet(service, TRAINER + UNMARKED.format(mark=mark))
    trace = succeeded(service.trace(steps=5))
    assert len(marked_steps(trace)) >= 5 and "fewer_steps" not in warning_codes(trace)
    assert wait_until(lambda: service.targets()["default"].get("step_ms")) >= 10

    rule = {"name": "slow", "slow_step": {"factor": 8, "steps": 3}, "trace": {"steps": 1}}
    service.post("/rules", rule).expect(201)
    job.run_steps(150)
    job.do("pause = 0.4")
    succeeded(service.wait(wait_until(lambda: service.traces("source=rule"))[0]))
