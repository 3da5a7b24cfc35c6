"""What the recorder takes from a job that marks no steps, beside the same job with it off."""

import contextlib
import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor

from asked_job import AskedJob
from figures import Figure, at_most, at_most_more, ratio_at_most
from harness import Service, wait_until
from measure import in_turns, megabytes

WINDOW_SECONDS = 12  # Four of the agent's polls.
YOUNG_SECONDS = 18  # The service asks a job for more records while its steps are new.
OFF = "the recorder off"
SHAPES = {
    "agent_percent": "The agent's threads, share of a core",
    "agent_percent_with_loader": "The same in an asynchronous job with a loader thread",
}


@contextlib.contextmanager
def _jobs(folder):
    """One with the recorder and one without, neither yet attached."""
    with Service(tempfile.mkdtemp(dir=folder)) as service, contextlib.ExitStack() as stack:
        jobs = []
        for switch in "on", "off":
            env = service.agent_env | {"PATHPROF_RECORDER": switch, "PATHPROF_TARGET": switch}
            jobs.append(stack.enter_context(AskedJob(folder / switch, "recorded_job", env=env)))
        yield service, jobs


def _ask_both(jobs, command):
    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(lambda job: job.ask(command), jobs))


def recorder(folder):
    with _jobs(folder) as (service, jobs):
        _ask_both(jobs, "step_microseconds 10")
        before = [megabytes(job.pid) for job in jobs]
        _ask_both(jobs, "attach 0")
        _ask_both(jobs, f"agent_percent {YOUNG_SECONDS}")
        wait_until(lambda: service.get("/targets/on").expect(200)["step"], "the steps to be found")

        for command, what in SHAPES.items():
            windows = (_ask_both(jobs, f"{command} {WINDOW_SECONDS}") for _ in range(3))
            ours, base = zip(*windows, strict=True)
            yield Figure(what, "%", ours, at_most(0.5), base, OFF)

        ours, base = ([megabytes(job.pid) - mb] for job, mb in zip(jobs, before, strict=True))
        yield Figure("Growth of the job's memory by then", "MB", ours, at_most_more(3), base, OFF)

        ours = [jobs[0].ask(f"gil_microseconds {WINDOW_SECONDS}") for _ in range(3)]
        yield Figure("A turn with the GIL, 99th percentile", "µs", ours, at_most(150))

        command = "overhead_microseconds 300"
        ours, base = in_turns(5, *(functools.partial(job.ask, command) for job in jobs))
        what = "Processor time beside a step's 10 ms of Python"
        yield Figure(what, "µs", ours, at_most_more(100), base, OFF)

        for work_ms in 10, 1:
            command = f"step_microseconds {work_ms}"
            ours, base = in_turns(20, *(functools.partial(job.ask, command) for job in jobs))
            yield Figure(
                f"A step with {work_ms} ms of Python", "µs", ours, ratio_at_most(1.01), base, OFF
            )
