"""How a process ends, and the exceptions that end its threads, as the recorder tells them."""

import signal

import pytest
from agent_jobs.recorded import *  # noqa: F403
from agent_jobs.recorded import line_of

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
    error = listener.wait_for("raise", fatal=False)
    assert (error.thread, error.source) == ("loader", line_of(job, "corrupt"))
    assert "Exception in thread loader" in job.output

    job.tell("threading.Thread(target=linger).start(); load()")
    error = listener.wait_for("raise", fatal=True)
    assert (error.name, error.function) == ("ValueError", "load")
    assert error.message.isprintable() and "shard" in error.message
    assert job.running and not listener.find("exit")
    (job.folder / "end").touch()
    assert job.wait() == 1
    assert len(listener.find("raise", fatal=True)) == len(listener.find("exit")) == 1


CAUGHT = "try: sys.exit(5)\nexcept SystemExit as error: error.code"
ENDINGS = {
    "pass": ("status", 0, ""),
    "sys.exit()": ("status", 0, ""),
    "sys.exit(3)": ("status", 3, ""),
    "sys.exit('no data')": ("status", 1, "no data"),
    "os._exit(0)": ("status", 0, ""),
    "os._exit(4)": ("status", 4, ""),
    "raise SystemExit(len('ab'))": ("status", 2, ""),
    "raise SystemExit('no data')": ("status", 1, "no data"),
    "raise SystemExit": ("status", 0, ""),
    "exit(6)": ("status", 6, ""),
    CAUGHT: ("status", 0, ""),
    f"{CAUGHT}\nraise SystemExit(7)": ("status", 7, ""),
    "int('shard')": ("exception", 1, ""),
}


@pytest.mark.parametrize(
    ("start", "ending"),
    [
        *(("pass", ending) for ending in ENDINGS),
        *(("jax", ending) for ending in ("sys.exit('no data')", "os._exit(0)", "exit(6)")),
    ],
)
def test_the_exit_has_its_status_and_only_an_exception_is_a_crash(
    listener, script_job, start, ending
):
    start = "import jax; jax.devices(); input()" if start == "jax" else start
    job = script_job(f"import os, sys\n{start}\n{ending}", service=listener)
    if "jax" in start:
        listener.wait_for("set", lambda _: listener.polls, key="platform")
        job.send()
    status = job.wait()
    [end] = listener.find("exit")
    assert (end.how, end.status, end.message) == ENDINGS[ending] and end.status == status
    crashes = [(error.name, error.source) for error in listener.find("raise")]
    assert crashes == [("ValueError", f"{job.folder}/job.py:3")] * (end.how == "exception")
    assert end.source == f"{job.folder}/job.py:3" or not ending.startswith(("sys.", "os."))


@pytest.mark.parametrize("wait", ["input('(Ctrl-C) ')", "breakpoint()"])
def test_ctrl_c_and_quitting_the_debugger_are_no_crash(listener, script_job, wait):
    job = script_job(f"{wait}\nprint('went on')", service=listener)
    job.wait_for_output(r"\((Pdb|Ctrl-C)\) ")
    job.send("quit\ny") if wait == "breakpoint()" else job.signal(signal.SIGINT)
    job.wait()
    assert [end.how for end in listener.find("exit")] == ["interrupt"]
    assert not listener.find("raise")
