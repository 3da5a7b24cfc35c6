"""Real JAX jobs for the agent's tests, which a test steers by sending them Python."""

import functools
import json
import os
import re
import sys
import textwrap
from pathlib import Path

import pytest
from harness import JOB_PYTHON, ROOT, Job, run, trace_files

FOLDER = Path(__file__).parent
PUPPET = FOLDER / "puppet.py"
WITH_DOUBLE = f"{ROOT / 'python'}:{FOLDER / 'double'}"  # A PYTHONPATH.


@functools.cache
def job_version(package):
    """That of a package in the jobs' Python, as a tuple, or None if it is not installed."""
    source = f"import {package}; print({package}.__version__)"
    path = {"PYTHONPATH": os.environ.get("PYTHONPATH")}
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", run(JOB_PYTHON, "-c", source, env=path).stdout)
    return found and tuple(map(int, found.groups()))


def need_jax(least, what):
    """Skips the test if the jobs' JAX is older."""
    if sys.executable != JOB_PYTHON and job_version("jax") < least:
        pytest.skip(f"this JAX has no {what}")


def need_pathwaysutils_token(init_file):
    """Skips the test if its profiling server takes none, for it then listens on every address."""
    if "PATHWAYS_PROFILING_AUTH_TOKEN" not in Path(init_file).with_name("profiling.py").read_text():
        pytest.skip("this pathwaysutils is from before its profiling server took a token")


class Puppet(Job):
    """Runs `setup`, and then puppet.py's training loop."""

    def __init__(self, folder, setup="", **options):
        super().__init__(folder, PUPPET, textwrap.dedent(setup), **options)
        self._sent = 0

    def tell(self, source):
        """Runs statements on the job's main thread, between two steps. Returns their number."""
        self._sent += 1
        self.send(json.dumps(textwrap.dedent(source)))
        return self._sent

    def outcome(self, number):
        """Waits for those statements, and returns what they left in `result`."""
        return json.loads(self.wait_for_output(rf"done {number}: (.*)\n")[1])

    def do(self, source):
        return self.outcome(self.tell(source))

    def ask(self, expression):
        return self.do(f"result = {expression}")

    def run_steps(self, count):
        """Returns once the job has taken that many more."""
        self.do(f"train({count})")


def open_trace(service, job, **fields):
    """Starts a trace that lasts until it is stopped, and returns it once it holds some steps."""
    trace = service.start_trace(**{"duration_ms": 0} | fields)
    job.do("while not profiling(): step()")
    job.run_steps(3)
    return trace


def read_events(*files):
    """The name and stats of each event, as JAX's own reader sees them."""
    from jax.profiler import ProfileData

    return [
        (event.name, dict(event.stats))
        for file in files
        for plane in ProfileData.from_file(str(file)).planes
        for line in plane.lines
        for event in line.events
    ]


def marked_steps(trace):
    """The numbers of the step markers in a local trace."""
    files = [file for file in trace_files(trace) if file.name.endswith(".xplane.pb")]
    return [stats["step_num"] for _, stats in read_events(*files) if "step_num" in stats]
