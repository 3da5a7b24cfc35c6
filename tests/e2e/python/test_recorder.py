"""What the recorder says about real JAX jobs, as a service that only listens hears it."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest
from agent_jobs import read_events
from agent_jobs.recorded import *  # noqa: F403
from agent_jobs.recorded import TRAINER, line_of
from harness import wait_until
from jax.profiler import ProfileData

FAULTS = """
import gc, queue, re, threading

def nothing():
    pass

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

class Node:
    def __del__(self):
        sum(range(40_000_000))

def collect():
    node = Node()
    node.cycle = node
    del node
    gc.collect()  # collection

def evaluate():
    end = time.monotonic() + 1.5
    while time.monotonic() < end:
        measure(weights).block_until_ready()
        time.sleep(0.02)  # evaluation
"""


def test_a_long_step_names_its_cause(listener, recorded):
    job = recorded(FAULTS)
    job.do("measure(weights)")
    listener.wait_for_steps(60)

    def provoke(fault, is_it):
        job.do(f"{fault}(); train(50)")
        return listener.wait_for_event("long_step", is_it)

    def led_by(comment):
        return lambda event: event["places"][0].get("source") == line_of(job, comment)

    def thread(event, name):
        return next((each for each in event.get("threads", []) if each["thread"] == name), None)

    event = provoke("checkpoint", led_by("upload"))
    assert {"function": "checkpoint", "inside": "sleep"}.items() <= event["places"][0].items()
    assert 400 < event["lost_ms"] < event["ms"] and event["usual_ms"] >= 5
    assert "programs" not in event

    event = provoke("wait_for_a_lock", led_by("locked"))
    assert event["places"][0]["kind"] == "wait"
    assert thread(event, "writer")["source"] == line_of(job, "holder")

    event = provoke("wait_for_a_batch", led_by("starved"))
    assert (event["places"][0]["kind"], event["places"][0]["inside"]) == ("wait", "queue.get")
    assert thread(event, "prefetch")["source"] == line_of(job, "download")

    event = provoke("hog", lambda event: thread(event, "parser"))
    assert thread(event, "parser")["function"] == "parse"
    assert thread(event, "parser")["cpu_ms"] > 50 and event["blind_ms"] > 100

    event = provoke("collect", lambda event: event["places"][0]["kind"] == "gc")
    assert event["places"][0]["source"] == line_of(job, "collection")
    assert listener.events("gc")[-1]["longest_ms"] > 100

    assert provoke("evaluate", lambda event: event.get("programs"))["ms"] >= 1500
    assert any("program_ago_ms" in record for record in listener.records)
    assert "pathprof:" not in job.output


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
    event = listener.wait_for_event("stacks", lambda event: stuck in event["threads"][0]["frames"])
    for loop, idlers in event["threads"], listener.ask("stacks")["threads"]:
        assert (loop["name"], loop["loop"], loop["place"]["source"]) == ("MainThread", True, stuck)
        frames = [frame.split("\t") for frame in loop["frames"].split("\n")]
        assert frames[0][:2] == ["l", "wait"] and frames[2] == ["u", "read", stuck]
        assert frames[-1][:2] == ["u", "<module>"]  # Not the launcher's.
        assert (idlers["count"], idlers["place"]["source"]) == (3, line_of(job, "idle"))

    largest = listener.ask("memory")["lines"][0]
    assert (largest["source"], largest["bytes"]) == (line_of(job, "hoard"), 3 << 20)
    assert largest["arrays"] == 3
    assert b"buffer" in gzip.decompress(base64.b64decode(listener.ask("memory_profile")["pprof"]))
    assert "did not offer" in listener.ask("secrets")["error"]

    record = listener.wait_for_record(lambda record: record["step"]["ago_ms"] > 600)
    assert (record["now"]["source"], record["stall_after_ms"]) == (stuck, 600)
    assert "program_ago_ms" not in record
    kilobytes = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{job.pid}/status").read_text())[1]
    assert record["memory"]["host_bytes"] == pytest.approx(int(kilobytes) * 1024, rel=0.2)
    assert "hunter2" not in json.dumps(listener.records)


def test_a_compilation_says_what_changed(listener, recorded):
    code = """
        import functools

        @functools.partial(jax.jit, static_argnames="mode")
        def decode(batch, mode="a"):
            return batch["tokens"] + 1

        def call(length, dtype="int32", **options):
            decode({"tokens": np.zeros((2, length), dtype)}, **options)  # call

        def jit_again():
            jax.jit(lambda x: x + 1)(weights)  # again
    """
    job = recorded(code)
    calls = {
        "call(3, mode='hunter1')": None,
        "call(4, mode='hunter1')": "batch['tokens']: int32[2,3] -> int32[2,4]",
        "call(4, mode='hunter2')": "mode: this static argument has a new value",
        "call(4, 'float32', mode='hunter2')": "batch['tokens']: int32[2,4] -> float32[2,4]",
    }
    for nth, (call, changed) in enumerate(calls.items(), 1):
        job.do(call)
        event = listener.wait_for_event("compile", function="decode", nth=nth)
        assert (event["source"], event.get("changed")) == (line_of(job, "call"), changed)
        assert event["ms"] > 0 and "eager" not in event
    job.do("jit_again(); jit_again(); jax.numpy.cos(weights)")
    event = listener.wait_for_event("compile", source=line_of(job, "again"), nth=2)
    assert "a new object" in event["changed"]
    assert listener.wait_for_event("compile", function="cos")["eager"]
    assert "compiled_ago_ms" in listener.records[-1]
    assert "hunter" not in json.dumps(listener.records)


CRASH = """
import threading

def load():
    int("shard \\0\\udc80" + "x" * 2000)  # corrupt

def linger():
    while not os.path.exists("end"):
        time.sleep(0.01)

def in_a_thread():
    thread = threading.Thread(target=load, name="loader")
    thread.start()
    thread.join()
"""


def test_exceptions_are_sent_also_if_a_thread_holds_the_exit_up(listener, recorded):
    job = recorded(CRASH)
    job.do("in_a_thread()")
    event = listener.wait_for_event("exception", fatal=False)
    assert (event["thread"], event["source"]) == ("loader", line_of(job, "corrupt"))
    assert "Exception in thread loader" in job.output

    job.tell("threading.Thread(target=linger).start(); load()")
    event = listener.wait_for_event("exception", fatal=True)
    assert (event["name"], event["function"]) == ("ValueError", "load")
    assert event["message"].isprintable() and "shard" in event["message"]
    assert job.running and not listener.events("exit")
    (job.folder / "end").touch()
    assert job.wait() == 1
    assert len(listener.events("exception", fatal=True)) == len(listener.events("exit")) == 1


@pytest.mark.parametrize(
    ("ending", "fatal", "interrupted"),
    [("sys.exit()", 0, None), ("raise KeyboardInterrupt", 0, True), ("load()", 1, None)],
)
def test_the_exit_is_told_apart_from_a_crash(listener, recorded, ending, fatal, interrupted):
    job = recorded(CRASH)
    job.tell(ending)
    job.wait()
    [event] = listener.events("exit")
    assert (len(listener.events("exception")), event.get("interrupted")) == (fatal, interrupted)


def test_a_trace_holds_the_samples_of_its_window(listener, recorded):
    job = recorded("def load():\n    time.sleep(0.05)  # slow")
    job.do("""
        with jax.profiler.trace("own"):
            for _ in range(12):
                load()
                step()
    """)
    events = read_events(*job.folder.glob("own/**/*.xplane.pb"))
    samples = [stats for name, stats in events if name == "pathprof.sample"]
    wanted = {"function": "load", "source": line_of(job, "slow"), "kind": "host", "inside": "sleep"}
    assert samples.count(wanted) > len(samples) / 4 and samples.count(wanted) >= 8
    wait_until(lambda: any(record.get("traced") for record in listener.records))
    listener.wait_for_record(lambda record: "traced" not in record)


def test_a_sample_ends_at_the_moment_that_it_shows(recorded):
    """Python code makes the sampler wait for the GIL, and each wait would move a sample later."""
    job = recorded(
        "def crunch(end):\n"
        "    with jax.profiler.TraceAnnotation('crunch'):\n"
        "        while time.monotonic() < end: pass  # busy\n"
    )
    job.do("""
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


def test_a_pause_of_the_collector_is_a_sample_of_a_trace(recorded):
    job = recorded(FAULTS)
    job.do("""
        with jax.profiler.trace("own"):
            train(50)
            collect()
            train(50)
    """)
    events = read_events(*job.folder.glob("own/**/*.xplane.pb"))
    samples = [stats for name, stats in events if name == "pathprof.sample"]
    pauses = [each["source"] for each in samples if each.get("kind") == "gc"]
    assert pauses == [line_of(job, "collection")]


def test_turned_off_it_is_not_even_loaded(listener, puppet):
    job = puppet(None, TRAINER, env=listener.agent_env | {"PATHPROF_RECORDER": "off"})
    job.do("import pathprof; pathprof.attach()")
    wait_until(lambda: len(listener.polls) > 2)
    assert listener.polls[-1]["can"] == [] and not listener.records
    assert not job.ask("'pathprof._recorder' in sys.modules")


def test_it_says_what_is_off_and_does_the_rest(listener, recorded):
    free_threaded = "import sysconfig; sysconfig.get_paths(); sys.abiflags = 't'"
    job = recorded(before=free_threaded, env={"PATHPROF_STALL_AFTER_MS": "soon"})
    record = listener.wait_for_record(lambda record: "step" in record)
    assert [off["part"] for off in record["off"]] == ["stacks"]
    assert "free-threaded" in record["off"][0]["reason"]
    assert "now" not in record and "stall_after_ms" not in record
    assert "stacks" not in listener.polls[-1]["can"]
    assert "PATHPROF_STALL_AFTER_MS must be" in job.output


def test_a_fault_of_its_own_stops_the_recorder_and_not_the_job(listener, recorded):
    job = recorded()
    job.do("sys.modules['pathprof._recorder.frames'].current_frames = lambda: 1 / 0")
    record = listener.wait_for_record(lambda record: "off" in record)
    assert "ZeroDivisionError" in record["off"][0]["reason"]
    job.run_steps(3)
    assert job.output.count("pathprof:") == 1


def test_the_memory_of_a_job_without_a_backend_is_refused_and_starts_none(listener, recorded):
    job = recorded()
    job.do("step = lambda: time.sleep(0.01); jax._src.api.clear_backends()")
    for question in "memory", "memory_profile":
        assert "shut its backend down" in listener.ask(question)["error"]
    assert job.ask("jax._src.xla_bridge._default_backend") is None


def test_on_pathways_memory_is_read_only_on_request_and_not_in_a_hang(listener, recorded):
    job = recorded(env={"PATHPROF_STALL_AFTER_MS": 2000})
    job.do("sys.modules['pathprof._job.jax_api'].on_pathways = lambda: True")
    record = listener.wait_for_record(lambda record: "off" in record)
    assert record["off"][0]["part"] == "device_memory"
    job.tell("time.sleep(600)")
    listener.wait_for_record(lambda record: record["step"]["ago_ms"] > 1000)
    assert "overdue" in listener.ask("memory")["error"]
