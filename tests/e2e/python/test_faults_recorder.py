"""The recorder beside forks, threads that come and go, the collector, deleted arrays and questions.

With --full it lasts 30 minutes, and the Pythons in PATHPROF_OTHER_PYTHONS run side by side.
"""

import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_jobs import FOLDER
from harness import JOB_PYTHON, wait_until
from pathprof._job.facts import MESSAGE_CHARACTERS
from standins import Listener

PATIENCE = 600  # Seconds without a step. The long run may have only the spare processor time.
ANSWER_SECONDS = 120


def keep_asking(listener, job):
    """Until the job ends. Returns how many questions it answered."""
    wait_until(lambda: listener.polls or not job.running, "the first poll", PATIENCE)
    progress, progress_at = 0, time.monotonic()
    for answered, what in enumerate(itertools.cycle(["stacks", "memory", "stacks"])):
        question = listener.pose(what)
        wait_until(lambda: question.answer or not job.running, what, ANSWER_SECONDS)  # noqa: B023
        if not question.answer or "when the job exits" in question.answer.get("error", ""):
            return answered
        assert "error" not in question.answer
        if (size := job.log.stat().st_size) > progress:
            progress, progress_at = size, time.monotonic()
        if what == "stacks":
            assert time.monotonic() - progress_at < PATIENCE, f"the job hangs: {question.answer}"
        del listener.facts[:-1000], listener.polls[:], listener.serials[:]


def pythons(full):
    others = os.environ.get("PATHPROF_OTHER_PYTHONS", "").split(os.pathsep) if full else []
    return [JOB_PYTHON, *filter(None, others)]


@pytest.mark.half_hour
def test_the_recorder_neither_crashes_nor_hangs_a_job(spawn, keep, full):
    runs = []
    for python in pythons(full):
        listener = keep(Listener())
        command = python, "-m", "pathprof", FOLDER / "stress.py", 1800 if full else 3
        runs.append((listener, spawn(*command, env=listener.agent_env)))
    with ThreadPoolExecutor(len(runs)) as threads:
        answers = list(threads.map(lambda run: keep_asking(*run), runs))
    for (listener, job), answered in zip(runs, answers, strict=True):
        assert job.wait() == 0
        assert "pathprof:" not in job.output and "Traceback" not in job.output
        print(job.wait_for_output("^survived.*")[0], "and answered", answered, "questions")
        # Only the last facts are kept, so the recorder was still asking the devices at the end.
        assert answered and listener.find("s", lambda sample: sample.path and sample.devices)
        assert listener.largest <= 2 * MESSAGE_CHARACTERS


def test_the_stress_crashes_a_recorder_that_asks_the_devices_without_its_guard(spawn, keep, full):
    for python in pythons(full):
        command = python, "-Xfaulthandler", "-m", "pathprof", FOLDER / "stress.py", PATIENCE
        job = spawn(*command, "unguarded", env=keep(Listener()).agent_env)
        assert job.wait(2 * PATIENCE) == -signal.SIGSEGV
        job.wait_for_output(r"^Current thread.*\n(.*\n)?.* in ask_without_the_guard")
