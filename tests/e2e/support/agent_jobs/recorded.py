"""Fixtures for the recorder's test modules, which take them with `import *`."""

import textwrap

import pytest
from harness import wait_until
from standins import Listener

from . import Puppet
from .fixtures import puppet_fixture, service_fixture

__all__ = ["listener_fixture", "puppet_fixture", "recorded_fixture", "service_fixture"]

TRAINER = """
import jax, numpy as np

update = jax.jit(lambda weights: jax.numpy.tanh(weights @ weights))
measure = jax.jit(lambda weights: weights.sum())
weights = update(update(np.ones((16, 16), "float32")))

def step():
    global weights
    with jax.profiler.StepTraceAnnotation("train", step_num=next(numbers)):
        weights = update(weights).block_until_ready()
        time.sleep(0.005)
"""


def line_of(job, comment):
    """The FILE:LINE of the job's code that ends with that comment."""
    lines = job.code.read_text().splitlines()
    [number] = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return f"{job.code}:{number}"


@pytest.fixture(name="listener")
def listener_fixture(keep):
    return keep(Listener())


@pytest.fixture(name="recorded")
def recorded_fixture(launch, listener, tmp_path):
    """`recorded(code, before=, env=)` returns a puppet that trains and reports to `listener`.

    `code` runs from a file after TRAINER, and `before` runs ahead of both.
    """

    def start(code="", before="", **options):
        file = tmp_path / "train.py"
        file.write_text(TRAINER + textwrap.dedent(code))
        setup = f"{before}\nexec(compile(open({str(file)!r}).read(), {str(file)!r}, 'exec'))"
        job = launch("puppet", Puppet)(setup, service=listener, **options)
        job.code = file
        job.wait_for_output("^training$")
        wait_until(lambda: listener.polls, "the first poll")
        return job

    return start
