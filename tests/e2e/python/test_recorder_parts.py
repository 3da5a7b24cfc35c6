"""The recorder's parts, each by itself."""

import gc
import json
import random
import shutil
import textwrap
import threading
from types import SimpleNamespace

import pytest
from harness import JOB_PYTHON, run
from pathprof._job import facts
from pathprof._recorder import (
    backlog,
    collector,
    compiles,
    lengths,
    owners,
    paths,
    rivals,
    stacks,
    text,
)
from pathprof._recorder.samples import BUSY, IDLE, UNKNOWN, Glance


def test_the_collector_ran_from_its_start_to_its_end_or_until_now(monkeypatch):
    clock = SimpleNamespace(monotonic=iter([10, 11]).__next__)
    monkeypatch.setattr(collector, "time", clock)
    monkeypatch.setattr(gc, "callbacks", [])  # Python calls only the list that it made itself.
    timer = collector.Collector()
    timer.install()
    for phase, ran in ("start", [False, True, True]), ("stop", [False, True, False]):
        gc.callbacks[0](phase, {})
        assert [timer.ran_at(moment) for moment in (9.9, 10.5, 11.1)] == ran


def test_tracing_ran_from_its_outermost_start_to_its_end_or_until_now(monkeypatch):
    monkeypatch.setattr(compiles, "time", SimpleNamespace(monotonic=lambda: now))
    log, start = compiles.Compiles(None, None), 2 * compiles.EPOCH_SECONDS
    for now, value in (10, start), (11, 1), (12, start), (13, start):  # noqa: B007
        log.on_event("/jax/core/compile/jaxpr_trace_duration", value, {})
    ran = [log.ran_at(threading.get_ident(), moment) for moment in (9.9, 10.5, 11.5, 12.5)]
    assert ran == [False, True, False, True] and not log.ran_at(0, 10.5)


@pytest.mark.parametrize(
    ("seen", "meanwhile", "when_due"),
    [
        (paths.COMPILE, {}, paths.COMPILE),
        (paths.COMPILE, {"began_compiling": True}, paths.HOST),
        (paths.HOST, {"was_compiling": True}, paths.COMPILE),
    ],
)
def test_a_late_glance_is_of_compiling_only_if_that_went_on_when_it_was_due(
    seen, meanwhile, when_due
):
    glance = Glance()
    vars(glance).update(meanwhile, late=0.005, stack=["a call"])
    reader = SimpleNamespace(read_again=lambda *_: paths.Doing([], seen))
    assert glance.read(reader).activity == when_due


@pytest.mark.parametrize(("queued", "activity"), [(0.002, paths.GIL), (0.022, paths.HOST)])
def test_a_loop_in_the_queue_for_a_core_does_not_wait_for_the_gil(monkeypatch, queued, activity):
    """Of each 25 ms it runs for 2, beside a thread that is known to use the GIL."""
    threads = SimpleNamespace(known=dict, OtherThreads=SimpleNamespace)
    monkeypatch.setattr(rivals, "threads", threads)
    found = rivals.Rivals(paths=None)
    found._seen_at, found._share_of_gil = 0, 0.5
    for count in range(1, 4):
        threads.ran_and_queued = lambda task, count=count: (0, 0 if task else count * queued)
        found._others.cpu_seconds = lambda count=count: count * 0.01
        glance, doing = Glance(), paths.Doing([], paths.HOST)
        glance.until, glance.cpu, glance.late, glance.held = count * 0.025, 0.002, 0.007, 0.007
        found.note(glance, loop=0, seconds=0.025, may_look=False)
        found.find_holder(glance, doing, seconds=0.025)
        assert doing.activity == activity


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(("program", "python"), [(0, 8), (1, 8), (4, 12), (7, 15), (20, 30)])
def test_late_samples_give_the_busy_share_of_their_due_moments(monkeypatch, program, python, waits):
    """In ms. A step launches, may wait, and runs Python, which keeps the GIL for up to 5."""
    chance, length, busy, now = random.Random(1), lengths.Length(), 0, 0
    step = python + program * waits

    def ask(_):
        nonlocal now
        now += 0.01
        return BUSY if now < ends else IDLE

    monkeypatch.setattr(lengths, "state_of", ask)
    monkeypatch.setattr(lengths, "time", SimpleNamespace(monotonic=lambda: now / 1000))
    for count in range(1, 8001):
        now, ends, due = 0, program * chance.uniform(0.9, 1.1), chance.uniform(0, step)
        if length.wants_timing:
            length.time(count, 0, ())
        assert now < 5
        age = due if waits and due < ends else min(due + 5, step)
        state = BUSY if age < ends else IDLE
        busy += length.ended_meanwhile(state, age / 1000, (age - due) / 1000) or state == BUSY
    assert busy / count == pytest.approx(program / step, abs=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_the_running_program_is_a_candidate_whatever_is_donated(monkeypatch, seed):
    """The devices run launch number `done`. A result is here its launch's number."""
    chance, queue, programs, donated, done = random.Random(seed), backlog.Backlog(), [], set(), 0

    def state_of(results):
        number = results[0]()
        return UNKNOWN if number in donated else IDLE if number < done else BUSY

    monkeypatch.setattr(backlog, "state_of", state_of)
    monkeypatch.setattr(backlog, "scalars_among", lambda _: [])
    queue.may_ask = True
    for number in range(500):
        programs.append(chance.choice("aaab" if seed % 2 else "abc"))
        donated |= {number - 1} if chance.random() < 0.7 else set()
        done = max(done, number - 31)
        queue.add(programs[-1], [lambda number=number: number], is_step=False)
        done = min(done + chance.choice([0, 0, 0, 1, 1, 8]), number + 1)
        state, candidates = queue.ask()
        assert state == (BUSY if done <= number else IDLE)
        assert programs[done] in candidates if state == BUSY else not candidates


def test_any_text_fits_its_limit_and_is_printable():
    chance = random.Random(1)
    for _ in range(500):
        given = "".join(chance.choices("a\t\n\0\x1b\udc80é\u202e😀", k=chance.randrange(600)))
        for fitted, limit in (text.clean(given), 128), (text.source(given, 7), 256):
            assert fitted.isprintable() and len(fitted.encode()) <= limit
        assert text.source(given, 7).endswith(":7")


def deliver(kept, names, chunks):
    """Plays a service that has had so many of each. Returns the names, and the chunks' serials."""
    had, message = [], kept.message(is_heard=False) | {"more": True}
    while message["more"]:
        kept.on_answer(message, {"facts": {"names": names, "chunks": chunks}})
        message = kept.message(is_heard=True)
        assert len(message["text"]) < 1.1 * facts.MESSAGE_CHARACTERS
        for kind, number, *_ in map(str.split, message["text"].splitlines()):
            names, chunks = names + (kind == "do"), int(number) + 1 if kind == "t" else chunks
            had += [int(number)] if kind == "t" else [number] if kind == "do" else []
    kept.on_answer(message, {"facts": {"names": names, "chunks": chunks}})
    return had


def test_a_polls_late_answer_does_not_take_back_what_the_service_has_had():
    kept = facts.Facts()
    poll = kept.message(is_heard=True)
    kept.add_chunk(0, [facts.line("exit", 0)])
    kept.began -= 1
    deliver(kept, 0, 0)
    kept.on_answer(poll, {"facts": {"names": 0, "chunks": 0}})
    assert kept.is_all_told()


def test_facts_are_bounded_and_kept_until_delivered_and_the_last_for_a_restart():
    kept, sample = facts.Facts(), facts.line("s", "x" * 985)
    kept.name("do", "first")
    kept.is_enrolled = True
    for second in range(5000):
        kept.add_chunk(1000 * second, [sample])
    assert kept.message(is_heard=False)["text"] == ""
    name, *serials = deliver(kept, 0, 0)
    assert name == "first" and serials == list(range(serials[0], 5000))
    assert len(serials) == pytest.approx(facts.MOST_CHARACTERS / 1000, rel=0.01)
    kept.add_chunk(5_000_000, [sample])
    assert deliver(kept, 1, 5000) == [5000]
    assert deliver(kept, 0, 0) == ["first", *range(5000 - facts.REPLAY_MS // 1000, 5001)]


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
        names = paths.Paths(facts.Facts())
        answer = stacks.of_all_threads(names, threads[-1].ident, 0, stacks.ANSWER_BYTES)
    finally:
        release.set()
    assert len(json.dumps(answer)) < 41_000 and answer["threads"][0]["role"] == "loop"
    assert sum(entry["count"] for entry in answer["threads"]) + answer["left_out"] >= 100


def test_a_file_belongs_to_a_library_if_it_is_installed_or_pythons():
    expected = {
        "/env/site-packages/maxtext/input/grain.py": owners.LIBRARY,
        "/usr/lib/python3/dist-packages/numpy/a.py": owners.LIBRARY,
        "/env/site-packages/jaxlib/a.py": owners.JAX,
        "/app/train.py": owners.USER,
        "<frozen importlib._bootstrap>": owners.LIBRARY,
        json.__file__: owners.LIBRARY,
        owners.__file__: owners.PATHPROF,
    }
    assert {file: owners.owner_of(file) for file in expected} == expected


def test_a_stack_names_the_caller_of_a_generated_method():
    lines = [("<string>", "__eq__", 2), ("/app/train.py", "main", 7)]
    assert stacks.users_line(lines)["function"] == "main"
    assert stacks.format_frames(lines) == stacks.format_frames(lines[1:]) != ""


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
            assert bytecode.at(*call).callee in (name, name or "sleep"), name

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

        before, inside, last, after = (bytecode.at(*call) for call in loops())
        assert before.loop == after.loop == 0
        assert inside.loop == last.loop == before.line + 1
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
        gc.collect()
        frames.of_all_threads(), frames.of_thread(0)
        assert gc.collect() == 0, "the frames of all threads were left in a cycle"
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
