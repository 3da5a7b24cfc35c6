"""What the recorder says about real JAX jobs, as a service that only listens hears it."""

import base64
import gzip
import itertools
import os
import re
import sys
from pathlib import Path

import pytest
from agent_jobs import WITH_DOUBLE, read_events
from agent_jobs.recorded import *  # noqa: F403
from agent_jobs.recorded import TRAINER, line_of
from harness import wait_until
from jax.profiler import ProfileData
from pathprof._recorder.samples import BUSY, HOLDS_GIL, IDLE, SHARES_A_NAME, UNKNOWN

FAULTS = """
import gc, queue, re, threading

def checkpoint():
    time.sleep(0.8)  # upload

def hold(lock):
    with lock:
        time.sleep(0.9)  # holder

def wait_for_a_lock():
    lock = threading.Lock()
    threading.Thread(target=hold, args=[lock], name="writer").start()
    while not lock.locked():
        pass
    with lock:  # locked
        pass

def fetch(batches):
    time.sleep(0.9)  # download
    batches.put(1)

def wait_for_a_batch():
    batches = queue.Queue()
    threading.Thread(target=fetch, args=[batches], name="prefetch").start()
    batches.get()  # starved

def parse():
    re.match("(a+)+b", "a" * 24)  # backtracking
    time.sleep(0.3)

def hog():
    threading.Thread(target=parse, name="parser").start()
    time.sleep(0.01)

def collect():
    gc.disable()
    heap = [[0] for _ in range(2_000_000)]
    until = time.monotonic() + 0.9  # One alone can fall between two samples.
    while time.monotonic() < until:
        gc.collect()  # collection
    gc.enable()
"""


def test_a_sample_says_what_the_loop_does_and_who_holds_it_up(listener, recorded):
    job = recorded(FAULTS)
    job.do("checkpoint(); wait_for_a_lock(); wait_for_a_batch(); hog(); train(50)")
    job.do("collect()")

    def seen(kind, comment, **fields):
        return listener.wait_for(kind, source=line_of(job, comment), **fields)

    sample = seen("s", "upload", activity="host", callee="sleep", devices=IDLE)
    assert [frame.function for frame in sample.frames[-3:]] == ["main", "<module>", "checkpoint"]
    assert seen("s", "locked", activity="wait") and seen("o", "holder", thread="writer")
    frames = seen("s", "starved", activity="wait").frames
    assert next(frame for frame in frames if frame.owner == "l").function.endswith("get")
    assert seen("o", "download", thread="prefetch").role == SHARES_A_NAME
    assert listener.wait_for("o", thread="parser", function="parse", role=HOLDS_GIL)
    assert listener.wait_for("s", lambda sample: sample.late_ms > 100, activity="gil")
    assert seen("s", "collection", activity="gc")
    assert "pathprof:" not in job.output


def test_the_gils_holder_is_named_though_it_shares_its_core(listener, recorded, spawn):
    job, core = recorded(FAULTS), min(os.sched_getaffinity(0))
    for _ in range(3):
        os.sched_setaffinity(spawn(sys.executable, "-Sc", "while True: pass").pid, {core})
    job.do(f"import os; os.sched_setaffinity(0, {{{core}}}); hog(); train(50)")
    assert listener.wait_for("o", thread="parser", function="parse", role=HOLDS_GIL)


HEAVY = """
heavy = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, x: jax.numpy.tanh(x @ x), x))
large, asked = heavy(np.ones((384, 384), "float32")), []

def step():
    global large
    large = heavy(large)  # launch
    large.block_until_ready()  # fetch
    time.sleep(0.05)  # rest

is_ready, type(large).is_ready = type(large).is_ready, lambda a: asked.append(1) or is_ready(a)
"""


def test_a_sample_says_whether_the_devices_have_work_and_of_which_program(listener, recorded):
    job = recorded(HEAVY)
    program = listener.wait_for("program", name="<lambda>", source=line_of(job, "launch"))
    fetching = {"source": line_of(job, "fetch"), "activity": "device"}
    listener.wait_for("s", devices=BUSY, running=program.number, **fetching)
    listener.wait_for("s", devices=IDLE, source=line_of(job, "rest"))
    assert not listener.find("s", devices=BUSY, source=line_of(job, "rest"))
    assert job.ask("len(asked)") and not listener.find("off")


BEHIND_PYTHON = """
brief = jax.jit(lambda x: jax.lax.fori_loop(0, 150, lambda _, x: jax.numpy.tanh(x @ x), x))
small = brief(np.ones((48, 48), "float32"))

def step():
    global small
    small = brief(small)
    until = time.thread_time() + 0.012
    while time.thread_time() < until: pass  # python
    small.block_until_ready()
"""


def test_a_program_that_ends_before_python_gives_up_the_gil_is_seen(listener, recorded):
    job = recorded(BEHIND_PYTHON)
    python = {"source": line_of(job, "python")}
    wait_until(lambda: len(listener.find("s", devices=BUSY, **python)) >= 3)
    assert listener.wait_for("s", devices=IDLE, **python)


SHORT_PYTHON = """
import os, sys

def simulate():
    until = time.perf_counter() + 0.002
    while time.perf_counter() < until: seen.add(sys.getswitchinterval())  # python

def step():
    simulate()
    time.sleep(0.001)

def in_a_child():
    return os.waitpid(os.fork() or os._exit(real_interval() != 0.005), 0)[1]

seen = set()
real_interval = sys.modules["pathprof._recorder.switch"]._get
"""


def test_short_python_code_is_seen_and_the_jobs_switch_interval_stays_its_own(listener, recorded):
    job = recorded(SHORT_PYTHON)
    wait_until(lambda: len(listener.find("s", source=line_of(job, "python"))) >= 10)
    assert job.ask("list(seen)") == [0.005]
    job.do("while real_interval() == 0.005: step()\nstatus = in_a_child()")
    assert job.ask("status") == 0
    job.do("sys.setswitchinterval(0.02); seen.clear(); train(200)")
    assert job.ask("[*seen, real_interval()]") == [0.02, 0.02]


def test_on_pathways_the_devices_are_never_asked_nor_their_memory_in_a_hang(listener, recorded):
    pathways = "import pathwaysutils; pathwaysutils.initialize()"
    job = recorded(HEAVY, before=pathways, env={"PYTHONPATH": WITH_DOUBLE})
    job.do("for _ in range(8): step(), measure(weights + 1)")
    listener.wait_for("s", source=line_of(job, "fetch"), activity="device", devices=UNKNOWN)
    assert listener.wait_for("set", key="platform").value == "pathways"
    assert {off.part for off in listener.find("off")} == {"devices", "device_memory"}
    assert listener.ask("memory")["arrays"] and job.ask("len(asked)") == 0
    job.tell("time.sleep(600)")
    wait_until(lambda: "overdue" in listener.ask("memory").get("error", ""))


def test_a_hang_sends_its_stacks_and_questions_are_answered_in_it(listener, recorded):
    code = """
        import threading
        kept = [jax.numpy.zeros((256, 1024)) + number for number in range(3)]  # hoard
        never = threading.Event()

        def idle():
            never.wait()  # idle

        def read(secret):
            never.wait()  # stuck
    """
    job = recorded(code, env={"PATHPROF_STALL_AFTER_MS": 600})
    job.do("for _ in range(3): threading.Thread(target=idle, daemon=True).start()")
    job.tell("read('hunter2')")
    stuck = line_of(job, "stuck")
    fact = listener.wait_for("thread", role="loop", source=stuck)
    loop, idlers = listener.ask("stacks")["threads"]
    assert (loop["name"], loop["role"], loop["place"]["source"]) == ("MainThread", "loop", stuck)
    frames = [frame.split("\t") for frame in loop["frames"].split("\n")]
    assert frames[0][:2] == ["l", "wait"] and frames[2] == ["u", "read", stuck]
    assert frames[-1][:2] == ["u", "<module>"]  # Not the launcher's.
    assert fact.stack == loop["frames"].replace("\n", "\t")
    assert (idlers["count"], idlers["place"]["source"]) == (3, line_of(job, "idle"))
    assert listener.find("thread", count=3, source=line_of(job, "idle"))

    largest = listener.ask("memory")["lines"][0]
    assert (largest["source"], largest["bytes"]) == (line_of(job, "hoard"), 3 << 20)
    assert largest["arrays"] == 3
    assert b"buffer" in gzip.decompress(base64.b64decode(listener.ask("memory_profile")["pprof"]))
    assert "did not offer" in listener.ask("secrets")["error"]

    kilobytes = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{job.pid}/status").read_text())[1]
    assert listener.wait_for_next("g").host_kb == pytest.approx(int(kilobytes), rel=0.2)
    assert listener.find("set", key="stall_after_ms", value=600)
    assert "hunter2" not in repr(listener.facts)


def test_a_job_is_heard_before_jax_starts_and_its_agent_goes_on_from_there(listener, script_job):
    job = script_job("input()\nimport jax\njax.devices()\ninput()", service=listener)
    listener.wait_for("s", source=f"{job.folder}/job.py:1", callee="input")
    assert listener.starts[0]["target"] == "default" and not listener.polls
    job.send()
    listener.wait_for("s", activity="import", callee="jax")
    listener.wait_for("s", source=f"{job.folder}/job.py:4")
    assert wait_until(lambda: listener.polls)[0]["agent"] == listener.starts[0]["agent"]
    serials = [chunk.serial for chunk in listener.find("t")]
    assert serials == list(range(len(serials)))


def test_facts_wait_for_a_service_that_is_away_and_then_come_once(listener, recorded):
    job = recorded("def save():\n    time.sleep(0.5)  # meanwhile")
    wait_until(lambda: len(listener.polls) > 5)  # The herald and the agent may overlap.
    listener.is_away = True
    wait_until(lambda: listener.refused)
    had = len(listener.serials) - 1
    job.do("save()")
    listener.is_away = False
    listener.wait_for("s", source=line_of(job, "meanwhile"))
    listener.wait_for_next("s")
    assert {b - a for a, b in itertools.pairwise(listener.serials[had:])} == {1}


INSTALLED = {
    "trainer": "import time, loader\ndef main():\n    while True:\n        loader.read()",
    "loader": "import time\ndef read():\n    time.sleep(0.01)",
}
CONSOLE_SCRIPT = """
import re, sys
from trainer import main
if __name__ == "__main__":
    sys.argv[0] = re.sub(r"(-script\\.pyw|\\.exe)?$", "", sys.argv[0])
    sys.exit(main())
"""


@pytest.mark.parametrize(
    ("script", "own_code", "owners"),
    [
        (CONSOLE_SCRIPT, None, "uul"),
        (CONSOLE_SCRIPT, "loader", "ulu"),
        (CONSOLE_SCRIPT, "nothing, {}/trainer", "uul"),
        ("import trainer\ndef run():\n    pass\ntrainer.main()", None, "ull"),
    ],
    ids=["console_script", "chosen_package", "chosen_folder", "library"],
)
def test_installed_code_is_the_users_if_the_job_starts_from_it_or_says_so(
    listener, script_job, tmp_path, script, own_code, owners
):
    site = tmp_path / "site-packages"
    for name, source in INSTALLED.items():
        (site / name).mkdir(parents=True)
        (site / name / "__init__.py").write_text(source)
    env = {
        "PYTHONPATH": f"{site}:{WITH_DOUBLE}",
        "PATHPROF_OWN_CODE": (own_code or "").format(site),
    }
    script_job(script, service=listener, env=env)
    assert "".join(frame.owner for frame in listener.wait_for("s", callee="sleep").frames) == owners


def test_a_trace_holds_the_samples_of_its_window(listener, recorded):
    job = recorded("def load():\n    time.sleep(0.05)  # slow")
    job.do("""
        with jax.profiler.trace("own"):
            for _ in range(12):
                load()
                step()
    """)
    samples = samples_in_own_trace(job)
    place = {"function": "load", "source": line_of(job, "slow"), "kind": "host", "inside": "sleep"}
    found = samples.count(place | {"devices": "idle"})
    assert found > len(samples) / 4 and found >= 8
    listener.wait_for("s", source=line_of(job, "slow"), traced=True)
    listener.wait_for_next("s", traced=False)


def test_a_sample_ends_at_the_moment_that_it_shows(recorded):
    """Python code makes the sampler wait for the GIL, and each wait would move a sample later."""
    job = recorded(
        "def crunch(end):\n"
        "    with jax.profiler.TraceAnnotation('crunch'):\n"
        "        while time.monotonic() < end: sum(range(2000))  # busy\n"
    )
    job.do("""
        import sys; sys.setswitchinterval(0.006)  # The recorder leaves it alone.
        with jax.profiler.trace("own"):
            for _ in range(60):
                crunch(time.monotonic() + 0.008)
                time.sleep(0.012)
    """)
    [file] = job.folder.glob("own/**/*.xplane.pb")
    host = ProfileData.from_file(str(file)).find_plane_with_name("/host:CPU")
    events = [event for line in host.lines for event in line.events]
    spans = [(event.start_ns, event.end_ns) for event in events if event.name == "crunch"]
    samples = [event for event in events if event.name == "pathprof.sample"]
    ends = [each.end_ns for each in samples if ("source", line_of(job, "busy")) in each.stats]
    inside = [end for end in ends if any(start <= end <= stop for start, stop in spans)]
    assert len(inside) >= 0.9 * len(ends) > 0
    assert any(dict(each.stats).get("gil_us", 0) >= 4000 for each in samples)


def samples_in_own_trace(job):
    events = read_events(*job.folder.glob("own/**/*.xplane.pb"))
    return [stats for name, stats in events if name == "pathprof.sample"]


def test_a_trace_sees_python_code_that_is_over_before_the_gil_changes_hands(recorded):
    job = recorded(
        "def crunch(end):\n"
        "    while time.monotonic() < end: sum(range(2000))  # busy\n"
        "def run(seconds):\n"
        "    for _ in range(250 * seconds): crunch(time.monotonic() + 0.003); time.sleep(0.001)\n"
    )
    job.do("""
        run(2)
        with jax.profiler.trace("own"):
            run(2)
    """)
    sources = [sample.get("source") for sample in samples_in_own_trace(job)]
    assert sources.count(line_of(job, "busy")) > len(sources) / 3


def test_a_method_that_dataclasses_has_written_counts_for_its_caller(recorded):
    job = recorded(
        "import dataclasses\n"
        "Row = dataclasses.make_dataclass('Row', [f'field{n}' for n in range(200)])\n"
        "def build(end, values):\n"
        "    while time.monotonic() < end: Row(*values)  # build\n"
    )
    job.do("""
        with jax.profiler.trace("own"):
            build(time.monotonic() + 0.5, range(200))
    """)
    functions = {sample["function"] for sample in samples_in_own_trace(job) if sample}
    assert "build" in functions and "__init__" not in functions


def test_a_pause_of_the_collector_is_a_sample_of_a_trace(recorded):
    job = recorded(FAULTS)
    job.do("""
        with jax.profiler.trace("own"):
            for _ in range(3):  # The recorder may be making facts as one begins.
                collect()
                train(10)
    """)
    events = read_events(*job.folder.glob("own/**/*.xplane.pb"))
    samples = [stats for name, stats in events if name == "pathprof.sample"]
    pauses = [each["source"] for each in samples if each.get("kind") == "gc"]
    assert line_of(job, "collection") in pauses


def test_turned_off_it_is_not_even_loaded_and_only_marked_steps_are_told(listener, puppet):
    job = puppet(None, TRAINER, env=listener.agent_env | {"PATHPROF_RECORDER": "off"})
    job.do("import pathprof; pathprof.attach()")
    listener.wait_for("l", lambda marks: marks.count > 10)
    assert {fact.kind for fact in listener.facts} == {"off", "t", "s", "l"}
    assert listener.polls[-1]["can"] == [] and not listener.starts
    assert not job.ask("'pathprof._recorder.recorder' in sys.modules")


def test_it_says_what_is_off_and_does_the_rest(listener, puppet):
    free_threaded = "import sysconfig; sysconfig.get_paths(); sys.abiflags = 't'"
    env = listener.agent_env | {"PATHPROF_STALL_AFTER_MS": "soon"}
    job = puppet(None, f"{free_threaded}; import pathprof; pathprof.attach()\n{TRAINER}", env=env)
    for part in "stacks", "devices":
        assert "free-threaded" in listener.wait_for("off", part=part).reason
    assert listener.wait_for_next("l") and listener.wait_for_next("s").devices == UNKNOWN
    assert not listener.find("at") and not listener.find("set", key="stall_after_ms")
    assert "stacks" not in wait_until(lambda: listener.polls)[-1]["can"]
    assert "PATHPROF_STALL_AFTER_MS must be" in job.output


def test_a_fault_of_its_own_stops_the_recorder_and_not_the_job(listener, recorded):
    job = recorded()
    job.do("sys.modules['pathprof._recorder.frames'].current_frames = lambda: 1 / 0")
    assert "ZeroDivisionError" in listener.wait_for("off", part="recorder").reason
    job.run_steps(3)
    assert job.output.count("pathprof:") == 1


def test_the_memory_of_a_job_without_a_backend_is_refused_and_starts_none(listener, recorded):
    job = recorded()
    job.do("step = lambda: time.sleep(0.01); jax._src.api.clear_backends()")
    for question in "memory", "memory_profile":
        assert "shut its backend down" in listener.ask(question)["error"]
    assert job.ask("jax._src.xla_bridge._default_backend") is None
