"""The recorder beside forks, threads that come and go, the collector, donation and questions.

With --full it lasts 30 minutes, and the Pythons in PATHPROF_OTHER_PYTHONS run side by side.
"""

import faulthandler
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_jobs import FOLDER
from harness import JOB_PYTHON, wait_until
from standins import Listener

PATIENCE = 600  # Seconds without a step. The long run may have only the spare processor time.
ANSWER_SECONDS = 120


def keep_asking(listener, job):
    """Until the job ends. Returns how many questions it answered."""
    wait_until(lambda: listener.records or not job.running, "the first record", PATIENCE)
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
        del listener.records[:-100], listener.polls[:]


@pytest.mark.half_hour
def test_the_recorder_neither_crashes_nor_hangs_a_job(spawn, keep, full):
    faulthandler.cancel_dump_traceback_later()  # pytest's, which takes 10 minutes for a hang.
    others = os.environ.get("PATHPROF_OTHER_PYTHONS", "").split(os.pathsep) if full else []
    runs = []
    for python in [JOB_PYTHON, *filter(None, others)]:
        listener = keep(Listener())
        command = python, "-m", "pathprof", FOLDER / "stress.py", 1800 if full else 3
        runs.append((listener, spawn(*command, env=listener.agent_env)))
    with ThreadPoolExecutor(len(runs)) as threads:
        answers = list(threads.map(lambda run: keep_asking(*run), runs))
    for (listener, job), answered in zip(runs, answers, strict=True):
        assert job.wait() == 0
        assert "pathprof:" not in job.output and "Traceback" not in job.output
        print(job.wait_for_output("^survived.*")[0], "and answered", answered, "questions")
        # Only the last records are kept, so the recorder was still sampling at the end.
        assert answered and any("places" in record["time"] for record in listener.records)
        assert listener.largest <= 60_000
