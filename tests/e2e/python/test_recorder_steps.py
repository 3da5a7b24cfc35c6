"""The facts from which steps are found: launches in loops of many shapes, and the job's marks."""

import pytest
from agent_jobs import marked_steps
from agent_jobs.recorded import *  # noqa: F403
from agent_jobs.recorded import TRAINER, line_of
from harness import succeeded, wait_until, warning_codes
from pathprof._job.facts import CALL, EAGER, MARKER

LOOPS = """
import threading
import pathprof

gradient = jax.jit(lambda weights: weights * 0.5)
adam = jax.jit(lambda weights: (weights + 1, weights * 2, weights * 3))
noisy = jax.jit(lambda weights: (jax.debug.callback(lambda: None), weights + 1)[1])
ahead_of_time = update.lower(weights).compile()

def step():
    time.sleep(0.005)

def plain():
    update(weights)  # plain

def with_helpers():
    for _ in range(3):
        measure(weights + 1)
    update(weights)  # with_helpers

def accumulating():
    for _ in range(4):
        gradient(weights)
    adam(weights)  # accumulating

def with_callback():
    noisy(weights)  # with_callback

def compiled_ahead():
    ahead_of_time(weights)  # compiled_ahead

def after_a_nan_check():
    with jax.debug_nans(False):  # As jnp.std does.
        pass
    update(weights)  # after_a_nan_check

def carrying():
    global weights
    weights = update(weights)  # carrying

def without_jit():
    for _ in range(3):
        jax.numpy.tanh(weights)

def loop(body, count):
    for _ in range(count):
        body()
"""
SHAPES = "plain with_helpers accumulating with_callback compiled_ahead after_a_nan_check carrying"


def launched(listener, source, count):
    """The program at that line, once it has been launched just so often."""
    number = listener.wait_for("program", source=source).number
    listener.wait_for("l", program=number, count=count)
    return listener.find("program", number=number)[-1]


def test_each_program_is_counted_at_its_line_however_it_is_launched(listener, recorded):
    job = recorded(LOOPS)
    job.do("; ".join(f"loop({shape}, 20)" for shape in SHAPES.split()))
    found = {shape: launched(listener, line_of(job, shape), 20) for shape in SHAPES.split()}
    assert [shape for shape, program in found.items() if program.carries] == ["carrying"]
    assert (found["accumulating"].leaves, found["accumulating"].size) == (3, 3 * 16 * 16 * 4)
    assert listener.find("l", program=EAGER, count=60)


def test_a_loop_without_jit_has_its_calls_counted(listener, recorded):
    code = """
def main():
    for _ in range(40):
        without_jit()  # outer
    time.sleep(600)

threading.Timer(1.5, main).start()
    """
    job = recorded(LOOPS + code)
    assert launched(listener, line_of(job, "outer"), 40).sort == "loop"


def test_the_program_that_the_service_chooses_gives_the_steps_and_their_thread(listener, recorded):
    job = recorded(LOOPS, before="import pathprof")
    job.do("""
        def forever():
            while True:
                plain(), time.sleep(0.01)
        threading.Thread(target=forever, daemon=True).start()
        steps = pathprof._agent.ways_in._attached["attachment"].recorder.jax.steps
        steps.withdraw(steps.source)
    """)
    listener.step = listener.wait_for("program", source=line_of(job, "plain")).number
    listener.wait_for("s", function="forever", callee="sleep")
    wait_until(lambda: job.ask("steps.source == 'found' and steps.count > 3"))
    listener.step = None
    listener.wait_for_next("s", function="step")


def test_a_marker_outranks_a_call_and_neither_counts_while_jax_traces(listener, recorded):
    job = recorded(LOOPS)
    job.do("""
        def traced_once(weights):
            pathprof.step()
            with jax.profiler.StepTraceAnnotation("inner", step_num=0):
                return weights + 1
        jax.jit(traced_once)(weights)
        for _ in range(7):
            pathprof.step()
    """)
    listener.wait_for("l", program=CALL, count=7)
    job.do("""
        for number in range(5):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                pathprof.step()
    """)
    listener.wait_for("l", program=MARKER, count=5)
    assert listener.find("l", program=CALL)[-1].count == 7


def test_listening_keeps_no_array_and_leaves_the_check_for_nans_working(listener, recorded):
    job = recorded(LOOPS + "step = lambda: loop(plain, 1) or time.sleep(0.01)")
    listener.wait_for("program", source=line_of(job, "plain"))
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
    job = recorded(LOOPS + "step = lambda: plain() or time.sleep(0.01)")
    job.do("sys.modules['pathprof._recorder.programs'].MAX_RATE = 1")
    assert "pathprof.step()" in listener.wait_for("off", part="steps").reason
    listener.wait_for_next("deaf")
    since = len(listener.facts)
    listener.wait_for_next("deaf")
    assert not listener.find("l", since=since)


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
