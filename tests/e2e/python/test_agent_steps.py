"""`steps: N` and step times: on simulated loops of every kind, and on real JAX."""

import collections
import functools
import itertools
import random
import statistics

import numpy
import pytest
from agent_jobs import marked_steps, read_events
from agent_jobs.fixtures import *  # noqa: F403
from harness import succeeded, trace_files, wait_until, warning_codes
from pathprof._job import numbering, step_log


def simulate(chance, wait_every, pace_of, count=900):
    """When each step is marked, and when it runs, in a loop that dispatches ahead of its device."""
    marks, runs, host, device = [], [], 0, 0
    for number in range(count):
        marks.append(host)
        host += 0.5 if number == 0 else chance.uniform(0.0001, 0.0003)
        if number >= 32:
            host = max(host, runs[number - 32][1])
        start = max(host, device)
        device = start + pace_of(number) * chance.uniform(0.95, 1.05)
        runs.append((start, device))
        if wait_every and (number + 1) % wait_every == 0:
            host = device + 0.0001
    return marks, runs


def whole_steps_traced(marks, runs, asked_at, steps):
    """Does as the agent does, looking after every marker."""
    seen = [mark for mark in marks if mark <= asked_at]
    began = asked_at + step_log.best_delay(seen, steps + 1, asked_at)
    for count in range(len(seen) + steps, len(marks)):
        now = marks[count - 1]
        if now > began and step_log.steps_computed(marks[:count], began, now) >= steps + 1:
            return sum(began <= start and end <= now for start, end in runs)
    raise AssertionError("the trace never ended")


@pytest.mark.parametrize("wait_every", [1, 2, 5, 10, 25, 40, 50, 100, None])
def test_a_steady_loop_gives_the_steps_and_few_more(wait_every):
    chance = random.Random(wait_every or 0)
    extra = []
    for _ in range(25):
        marks, runs = simulate(chance, wait_every, lambda _: 0.02)
        steps = chance.choice([1, 5, 20])
        extra.append(whole_steps_traced(marks, runs, chance.uniform(5, 12), steps) - steps)
    burst = min(wait_every or 1, 50)
    assert min(extra) >= 0
    assert statistics.median(extra) <= 3 + burst / 5
    assert max(extra) <= 3 + burst


@pytest.mark.parametrize("wait_every", [1, 2, 5, 10, 25, 40, 50, 100, None])
@pytest.mark.parametrize("factor", [0.25, 1.5, 3, 10])
def test_a_change_of_pace_never_costs_a_step(wait_every, factor):
    chance = random.Random(f"{wait_every} {factor}")
    for _ in range(20):
        change = chance.randrange(300, 400)
        marks, runs = simulate(
            chance, wait_every, lambda n, change=change: 0.02 * (factor if n >= change else 1)
        )
        asked_at = runs[change + chance.randrange(-8, 8)][0] + chance.uniform(0, 0.02)
        assert whole_steps_traced(marks, runs, asked_at, 5) >= 5


@pytest.mark.parametrize("wait_every", [1, 10, None])
def test_a_job_that_has_just_begun_gives_the_steps(wait_every):
    chance = random.Random(1)
    for _ in range(40):
        marks, runs = simulate(chance, wait_every, lambda _: 0.02, count=200)
        assert 5 <= whole_steps_traced(marks, runs, chance.uniform(0, 1), 5) <= 25


def test_a_checkpoint_is_not_taken_for_a_burst():
    chance = random.Random(2)
    marks, runs = simulate(chance, 1, lambda number: 20 if number == 300 else 0.02)
    assert 5 <= whole_steps_traced(marks, runs, marks[310], 5) <= 8


class Clocked:
    """A StepLog that follows markers at the times that a test gives."""

    def __init__(self, monkeypatch):
        self.now = 0
        clock = type("Clock", (), {"monotonic": staticmethod(lambda: self.now)})
        monkeypatch.setattr(step_log, "time", clock)
        self.log = step_log.StepLog()

    def marker(self, name, step_num=None):
        marker = type("Marker", (), {})()
        self.log.note_marker(marker, name, step_num)
        return marker

    def times_ms(self):
        return [round(1000 * (end - start)) for start, end in itertools.pairwise(self.log.marks())]


@pytest.fixture
def clocked(monkeypatch):
    return Clocked(monkeypatch)


def test_the_first_step_is_told_though_others_came_before_the_first_sample(clocked):
    for number in range(5):
        clocked.now += 10
        clocked.marker("train", step_num=number)
    first, last = clocked.log.own_marks(None)
    assert (first[1:], last[1:]) == ((1, 10), (5, 50)) and not clocked.log.own_marks(last)


NUMBERS = {
    "large": lambda n: int(str(1000 + n)),  # Equal, but not the same object.
    "numpy": numpy.int64,
    "array": functools.cache(lambda n: numpy.array([n, n])),  # Like JAX's, it must not be compared.
}


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("names", [["train", "input"], ["micro"] * 4 + ["apply"]])
def test_markers_that_share_a_number_are_one_step(clocked, names, kind):
    for number in range(4):
        for name in names:
            clocked.marker(name, step_num=NUMBERS[kind](number))
            clocked.now += 0.1 / len(names)
    assert clocked.times_ms() == [100, 100, 100]


def test_a_loader_that_marks_the_steps_to_come_adds_none(clocked):
    for number in range(10):
        for name, ahead in ("load", 2), ("train", 0):
            clocked.marker(name, step_num=number + ahead)
            clocked.now += 0.05
    assert clocked.times_ms()[-5:] == [100] * 5


def test_short_epochs_that_count_from_zero_lose_no_step(clocked):
    for number in [0, 1, 2] * 3:
        for name in "micro", "apply":
            clocked.marker(name, step_num=number)
            clocked.now += 0.05
    assert clocked.times_ms() == [100] * 8


@pytest.mark.parametrize("number", [None, 0])
def test_markers_whose_number_says_nothing_are_each_a_step(clocked, number):
    for _ in range(numbering.MOST_PARTS + 10):
        clocked.marker("train", step_num=number)
        clocked.now += 0.01
    assert clocked.times_ms()[-5:] == [10] * 5


# Each step is one sort, on the device's own thread, which takes three times as long while `slow`.
ASYNCHRONOUS = """
    import jax
    chained = jax.jit(lambda values, last: jax.numpy.sort(values + last)[:1])
    inputs = [jax.random.uniform(jax.random.key(0), [size]) for size in (60_000, 180_000)]
    last, slow = jax.numpy.zeros(1), False
    for values in inputs:
        last = chained(values, last).block_until_ready()

    def step():
        global last
        number = next(numbers)
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            last = chained(inputs[slow], last)
        if WAIT_EVERY and number % WAIT_EVERY == 0:
            last.block_until_ready()
"""


def computed_steps(trace):
    ops = [stats.get("hlo_op", "") for _, stats in read_events(*trace_files(trace))]
    return max(collections.Counter(op for op in ops if "sort" in op).values(), default=0)


@pytest.mark.parametrize("wait_every", [1, 10, None])
def test_real_steps_are_computed_and_not_just_marked(service, puppet, wait_every):
    job = puppet(service, ASYNCHRONOUS.replace("WAIT_EVERY", str(wait_every)))
    job.run_steps(45)
    counts = []
    for slow in False, False, False, True:
        job.do(f"slow = {slow}")
        trace = succeeded(service.trace(steps=5))
        assert "fewer_steps" not in warning_codes(trace)
        counts.append(computed_steps(trace))
    # A loaded machine can delay one stop, which adds steps. Nothing may ever take one away.
    assert 5 <= min(counts) <= 14, counts


def test_the_demo_gives_five_steps(service, demo_job):
    demo_job(service=service)
    service.wait_for_target()
    counts = [len(marked_steps(succeeded(service.trace(steps=5)))) for _ in range(3)]
    assert 5 <= min(counts) <= 8, counts


NO_STEPS_YET = "import jax; jax.devices(); step = lambda: time.sleep(0.01)"


def test_a_trace_waits_for_the_first_step_and_counts_whole_ones(service, puppet):
    job = puppet(service, NO_STEPS_YET)
    trace = service.start_trace(steps=5)
    job.wait_for_output("pathprof: .* first step")
    job.do("""
        with jax.profiler.StepTraceAnnotation("train", step_num=999):
            time.sleep(0.2)  # It compiles.
            started_early = profiling()

        def step():
            number = 1000 + next(numbers)
            for name in "micro", "micro", "micro", "apply":
                with jax.profiler.StepTraceAnnotation(name, step_num=number):
                    time.sleep(0.01)
    """)
    trace = succeeded(service.wait(trace))
    assert "started_late" in warning_codes(trace) and "fewer_steps" not in warning_codes(trace)
    assert not job.ask("started_early")
    assert list(collections.Counter(marked_steps(trace)).values()).count(4) >= 5


def test_a_job_that_marks_no_steps_is_told_how_to(service, puppet):
    puppet(service, NO_STEPS_YET, env={"PATHPROF_FIRST_STEP_TIMEOUT": 0.2})
    trace = service.trace(steps=5)
    assert (trace["state"], trace["error"]["code"]) == ("failed", "target_error")
    assert "StepTraceAnnotation" in trace["error"]["hint"]
    service.wait_for_target()


def test_steps_cut_short_are_kept_with_a_warning(serve, puppet):
    service = serve("--max-duration-ms", "500")
    puppet(service)
    trace = succeeded(service.trace(steps=10_000))
    assert "fewer_steps" in warning_codes(trace)
    assert marked_steps(trace)


def test_steps_that_were_counted_but_are_not_in_the_trace_get_the_warning(service, puppet):
    job = puppet(service, "import pathprof")
    job.do("""
        steps = pathprof._agent.ways_in._attached["attachment"].recorder.jax.steps
        plain, step = step, lambda: (plain(), [steps.mark("marker") for _ in range(9)])
    """)
    assert "fewer_steps" in warning_codes(succeeded(service.trace(steps=100)))


def test_the_service_learns_the_step_time(service, puppet):
    puppet(service)
    assert wait_until(lambda: service.targets()["default"].get("step_ms")) >= 10
