"""Real JAX jobs on the CPU."""

import textwrap
from pathlib import Path

from .paths import DEMO, JOB_PYTHON
from .ports import free_port
from .process import Process


class Job(Process):
    """`python ARGUMENTS`, run in `folder`.

    With `service`, the job's environment points at it, and the job runs under the launcher
    unless `launcher` is false.
    """

    def __init__(
        self, folder, *arguments, service=None, launcher=True, env=None, python=JOB_PYTHON
    ):
        self.folder = Path(folder)
        command = [python, "-m", "pathprof"] if service and launcher else [python]
        env = (service.agent_env if service else {}) | (env or {})
        super().__init__([*command, *arguments], self.folder / "job.log", env, cwd=folder)


def script_job(folder, source, *arguments, **options):
    """Starts the Python program `source`, which may be indented."""
    script = Path(folder, "job.py")
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(textwrap.dedent(source))
    return Job(folder, script, *arguments, **options)


def demo_job(folder, *arguments, profiler_server=False, **options):
    """Starts demo/train.py, and returns once it is training.

    It is slow while the file `job.slow_file` exists. With `profiler_server` it runs JAX's own, on
    `job.port`, and `job.url` names it as a target. A number there chooses the port.
    """
    slow_file = Path(folder, "slow")
    port = free_port() if profiler_server is True else profiler_server
    server = ["--profiler-port", port] if port else []
    job = Job(folder, DEMO, "--slow-while", slow_file, *server, *arguments, **options)
    job.slow_file, job.port, job.url = slow_file, port, f"grpc://127.0.0.1:{port}"
    try:
        job.wait_for_output(r"^step 0\b")
    except BaseException:
        job.kill()
        raise
    return job
