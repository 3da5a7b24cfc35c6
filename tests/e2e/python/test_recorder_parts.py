"""The recorder's parts, on simulated jobs and a clock that the test turns."""

import gc
import json
import random
import shutil
import sys
import textwrap
import threading
from types import SimpleNamespace

import pytest
from harness import JOB_PYTHON, run
from pathprof._job import step_log
from pathprof._recorder import (
    collector,
    events,
    finder,
    gil,
    long_steps,
    owners,
    places,
    stacks,
    text,
)
from pathprof._recorder.places import Place
from pathprof._recorder.tally import Sample

LOAD, SAVE = Place("load", "job.py", 1), Place("save", "job.py", 2)
LAUNCH = Place("main", "job.py", 3, places.DISPATCH)
LOG = Place("main", "job.py", 4, places.DEVICE)
QUEUE = 32  # JAX runs so many programs ahead of its devices.


def simulate(chance, steps, device, host, sync_every, pause=lambda _: 0):
    """Yields a job's time as (end, place), with None for the place where a step begins."""
    now, finishes = 0, [0] * QUEUE
    for number in range(1, steps + 1):
        yield (now := now + host * chance.uniform(0.9, 1.1)), LOAD
        yield now, None
        yield (now := max(now + 1e-4, finishes[-QUEUE])), LAUNCH
        finishes.append(max(now, finishes[-1]) + device * chance.uniform(0.9, 1.1))
        if number % sync_every == 0 or pause(number):
            yield (now := max(now, finishes[-1])), LOG
        yield (now := now + pause(number)), SAVE


@pytest.fixture
def long_steps_of(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=0)
    monkeypatch.setattr(step_log, "time", clock)
    monkeypatch.setattr(gil, "share", lambda: None)

    def watch(chance, timeline, disturbed=False):
        log = step_log.StepLog()
        watcher, found, last, due = long_steps.LongSteps(log), [], 0, 0.1
        if disturbed:
            log.disturb()
        for end, place in timeline:
            while due < end:
                watcher.add(Sample(due, due - last, place))
                watcher.catch_up(due)
                found += [event for _, event in watcher.take_events()]
                last, due = due, due + chance.uniform(0.05, 0.15)
            clock.now = end
            if place is None:
                log.mark(step_log.MARKER)
        return found

    return watch


def random_job(chance):
    device = chance.choice([0.005, 0.02, 0.1, 0.5])
    host = device * chance.choice([0.01, 0.3, 0.9, 1.5])
    return device, host, chance.choice([1, 2, 10, 20, 23, 32, 50, 60, 100, 250, 10_000])


@pytest.mark.parametrize("seed", range(4))
def test_no_step_of_a_healthy_job_is_long_however_it_waits(long_steps_of, seed):
    chance = random.Random(seed)
    for _ in range(25):
        job = random_job(chance)
        assert long_steps_of(chance, simulate(chance, 600, *job)) == [], job


@pytest.mark.parametrize("sync_every", [80, 100, 120])
def test_a_lead_from_long_before_is_no_long_step(long_steps_of, sync_every):
    """The queue is full for over 40 steps, and then the wait takes a third of the job's time."""
    chance = random.Random(1)
    for _ in range(6):
        assert long_steps_of(chance, simulate(chance, 800, 0.5, 0.15, sync_every)) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_pause_is_named_and_measured_without_the_work_that_was_queued(long_steps_of, seed):
    chance = random.Random(seed)
    for _ in range(25):
        job = random_job(chance)
        length = max(0.8, 80 * job[0])
        timeline = simulate(chance, 500, *job, lambda n, length=length: length * (n in (200, 300)))
        found = long_steps_of(chance, timeline)
        assert [(e["step"], e["places"][0]["function"]) for e in found] == [
            (200, "save"),
            (300, "save"),
        ], job
        assert [e["lost_ms"] for e in found] == pytest.approx([length * 1000] * 2, rel=0.3), job


@pytest.mark.parametrize(("device", "host"), [(0.001, 0.022), (0.02, 0.002)])
@pytest.mark.parametrize(("slow_steps", "slower"), [(60, 0.08), (150, 0.08), (100, 0.3)])
def test_a_past_slowdown_hides_no_pause(long_steps_of, device, host, slow_steps, slower):
    chance, recovered = random.Random(1), 200 + slow_steps
    pauses = [recovered + 60, recovered + 140, recovered + 220]
    delays = dict.fromkeys(range(200, recovered), slower) | dict.fromkeys(pauses, 0.8)
    timeline = simulate(chance, recovered + 300, device, host, 1, lambda n: delays.get(n, 0))
    found = [event for event in long_steps_of(chance, timeline) if event["step"] > recovered]
    assert [event["step"] for event in found] == pauses
    assert [event["lost_ms"] for event in found] == pytest.approx([800] * 3, rel=0.25)


def test_what_a_normal_step_does_is_not_blamed(long_steps_of):
    chance = random.Random(1)
    timeline = simulate(chance, 100, 0.01, 2, 1, lambda number: 2.6 * (number == 80))
    [event] = long_steps_of(chance, timeline)
    usual = {place["function"]: place["usual_ms"] for place in event["places"]}
    assert next(iter(usual)) == "save" and usual["load"] == pytest.approx(2000, rel=0.1)


def test_steps_in_a_trace_are_never_long(long_steps_of):
    chance = random.Random(1)
    timeline = simulate(chance, 200, 0.02, 0.01, 1, lambda number: number == 100)
    assert long_steps_of(chance, timeline, disturbed=True) == []


def test_a_gap_whose_samples_stand_for_no_time_is_skipped(long_steps_of, monkeypatch):
    """A pause of the collector can take up all of a sample's time."""
    add = long_steps.LongSteps.add
    monkeypatch.setattr(long_steps.LongSteps, "add", lambda w, s: add(w, s._replace(seconds=0)))
    chance = random.Random(1)
    assert long_steps_of(chance, simulate(chance, 200, 0.02, 0.01, 1, lambda n: n == 100)) == []


@pytest.mark.parametrize("review_every", [0.05, 0.35, 1])
def test_without_jit_the_rarest_operation_is_the_step_though_it_began_last(
    monkeypatch, review_every
):
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=0)
    monkeypatch.setattr(finder, "time", clock)
    search = finder.Finder(step_log.StepLog(), places.Places())
    operation, reviewed_at = SimpleNamespace(__module__="jax.numpy"), 0
    for step in range(250):
        for name in "tanh", "tanh", "tanh", "sin":
            clock.now += 0.2 if step == 0 else 0.005  # The first step compiles.
            search.on_launch(name, operation, sys._getframe(), None)
        if clock.now >= reviewed_at + review_every:
            search.review(reviewed_at := clock.now)
    assert search.chosen.name == "sin"


@pytest.mark.parametrize(
    ("start", "end", "fills"),
    [(9.99, 11.01, True), (10.04, 11.01, True), (9.99, 12.5, False), (11.01, 11.02, False)],
)
def test_a_pause_fills_a_sample_though_a_finalizer_let_the_sampler_run(
    monkeypatch, start, end, fills
):
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=0)
    monkeypatch.setattr(collector, "time", clock)
    monkeypatch.setattr(gc, "callbacks", [])  # Python calls only the list that it made itself.
    timer = collector.Collector()
    timer.install()
    for phase, clock.now in ("start", 10), ("stop", 11):
        gc.callbacks[0](phase, {})
    assert (timer.pause_filling(start, end) is not None) == fills


def test_any_text_fits_its_limit_and_is_printable():
    chance = random.Random(1)
    for _ in range(500):
        given = "".join(chance.choices("a\t\n\0\x1b\udc80é\u202e😀", k=chance.randrange(600)))
        for fitted, limit in (text.clean(given), 128), (text.source(given, 7), 256):
            assert fitted.isprintable() and len(fitted.encode()) <= limit
        assert text.source(given, 7).endswith(":7")


def test_events_are_bounded_and_kept_until_delivered():
    waiting = events.Events()
    for number in range(100):
        waiting.add(0, {"number": number, "padding": "x" * 2000})
    kept = waiting.to_json(1)
    assert kept[-1]["number"] == 99 and len(json.dumps(kept)) < 36_000
    waiting.delivered(kept[-2]["id"])
    assert waiting.to_json(1) == kept[-1:]


def test_the_stacks_of_many_deep_threads_fit_their_limit():
    release, threads, arrived = threading.Event(), [], threading.Semaphore(0)
    for number in range(100):
        names = {}
        source = "def f(n, wait):\n    return f(n - 1, wait) if n else wait()"
        exec(compile(source, f"/{'é' * 300}/{number}.py", "exec"), names)
        arguments = 200, lambda: (arrived.release(), release.wait())
        threads.append(threading.Thread(target=names["f"], args=arguments))
        threads[-1].start()
        arrived.acquire()
    try:
        answer = stacks.of_all_threads(places.Places(), threads[-1].ident, stacks.ANSWER_BYTES)
    finally:
        release.set()
    assert len(json.dumps(answer)) < 41_000 and answer["threads"][0]["loop"]
    assert sum(entry["count"] for entry in answer["threads"]) + answer["left_out"] >= 100


def test_installed_code_is_a_librarys_unless_the_job_was_started_from_it(monkeypatch):
    main = SimpleNamespace(__file__="/env/site-packages/maxtext/train.py")
    monkeypatch.setitem(sys.modules, "__main__", main)
    expected = {
        "/env/site-packages/maxtext/input/grain.py": "USER",
        "/env/site-packages/maxtext_extra/a.py": "LIBRARY",
        "/usr/lib/python3/dist-packages/numpy/a.py": "LIBRARY",
        "/app/train.py": "USER",
        "<frozen importlib._bootstrap>": "LIBRARY",
        json.__file__: "LIBRARY",
        owners.__file__: "PATHPROF",
    }
    assert {file: owners.owner_of.__wrapped__(file).name for file in expected} == expected


def python_runs(python, source):
    result = run(python, "-c", textwrap.dedent(source))
    assert result.returncode == 0, result.stderr


def test_the_bytecode_of_the_jobs_python_is_understood():
    source = """
        import sys
        from types import SimpleNamespace
        from pathprof._recorder import bytecode

        def where(*_, **__):
            frame = sys._getframe(1)
            return frame.f_code, frame.f_lasti

        def calls(a, b):
            yield where(), "where"
            yield a.sleep(b + len([b, a.sleep]), 2), "sleep"
            yield a.sleep(1, timeout=max(b, 2)), "sleep"
            yield (lambda: a)().sleep(), "sleep"
            yield a.sleep(1 if b else 2), None
            yield a.all[0](), None

        for call, name in calls(SimpleNamespace(sleep=where, all=[where]), 1):
            assert bytecode.callee(*call) in (name, name or "sleep"), name

        def loops():
            with open("/dev/null"):
                before = where()
            for _ in range(1):
                while True:
                    inside = where()
                    if inside:
                        break
                last = where()
            return before, inside, last, where()

        before, inside, last, after = loops()
        assert bytecode.loop_around(*before) is bytecode.loop_around(*after) is None
        assert bytecode.line_at(*last) in bytecode.loop_around(*inside)
        assert bytecode.line_at(*after) not in bytecode.loop_around(*inside)
    """
    python_runs(JOB_PYTHON, source)


def test_python_3_11_collects_nothing_while_it_makes_frames():
    """In early releases, the end of a thread-local would wait for a lock that the read holds."""
    python = shutil.which("python3.11") or pytest.skip("there is no python3.11")
    source = """
        import gc, threading
        from pathprof._recorder import frames

        for number in range(200):
            gc.collect()
            cycle = [threading.local()]
            cycle.append(cycle)
            del cycle
            gc.set_threshold(gc.get_count()[0] + number % 40)
            assert frames.of_thread(threading.get_ident()) and gc.isenabled()
            gc.set_threshold(700)
        gc.disable()
        assert frames.of_thread(threading.get_ident()) and not gc.isenabled()
    """
    python_runs(python, source)


def test_python_3_11_leaves_the_collector_off_for_a_thread_that_has_just_turned_it_off():
    python = shutil.which("python3.11") or pytest.skip("there is no python3.11")
    source = """
        import gc, sys
        from pathprof._recorder import frames

        def switch_off(*_):  # Stands for a thread that gets to run during a collection.
            global is_off
            gc.disable()
            is_off = True

        gc.callbacks.append(switch_off)
        for threshold in range(1, 60):
            gc.collect()
            is_off = False
            gc.set_threshold(threshold)
            gc.enable()
            frames.stack_of(sys._getframe())
            assert not (is_off and gc.isenabled()), threshold
    """
    python_runs(python, source)
