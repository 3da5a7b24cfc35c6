"""What an attached, idle agent takes from its job, with the recorder off."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from asked_job import AskedJob
from figures import Figure, at_most_more, ratio_at_most
from harness import Service, free_port, is_listening, wait_until
from measure import in_turns, megabytes

WINDOW_SECONDS = 10  # About three of the agent's polls.
SETTLE_SECONDS = 0.5
OFF = {"PATHPROF_RECORDER": "off"}


def agent_time(folder):
    with (
        Service(folder) as service,
        AskedJob(folder / "attached", "step_cost", service=service, env=OFF) as attached,
        AskedJob(folder / "plain", "step_cost") as plain,
        ThreadPoolExecutor(2) as threads,
    ):
        service.wait_for_target()
        command = "step_microseconds 50000"
        ours, base = in_turns(20, lambda: attached.ask(command), lambda: plain.ask(command))
        yield Figure("A step of an attached job", "µs", ours, at_most_more(2), base, "no agent")

        def window():
            command = f"background_percent {WINDOW_SECONDS}"
            return threads.map(lambda job: job.ask(command), [attached, plain])

        ours, base = zip(*(window() for _ in range(3)), strict=True)
        what = "Its other threads, share of a core"
        yield Figure(what, "%", ours, at_most_more(0.05), base, "no agent")


def agent_memory(folder):
    ours, base = in_turns(3, lambda: _agent_megabytes(folder), lambda: _server_megabytes(folder))
    what = "Memory added to the job"
    yield Figure(what, "MB", ours, ratio_at_most(0.1), base, "FastAPI and uvicorn")


def _agent_megabytes(folder):
    with Service(tempfile.mkdtemp(dir=folder)) as service:
        return _added_megabytes(folder, "agent", service.targets, service.agent_env | OFF)


def _server_megabytes(folder):
    port = free_port()
    return _added_megabytes(folder, f"server {port}", lambda: is_listening(port))


def _added_megabytes(folder, command, is_up, env=None):
    with AskedJob(folder, "added_memory", env=env) as job:
        job.wait_for_output("^ready")
        before = megabytes(job.pid)
        job.send(command)
        wait_until(is_up, f"the {command} to be up")
        time.sleep(SETTLE_SECONDS)
        return megabytes(job.pid) - before
