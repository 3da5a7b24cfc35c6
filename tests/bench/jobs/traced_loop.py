"""A training loop that times its own steps. For each command on stdin it prints a figure."""

import itertools
import select
import statistics
import tempfile
import time

import jax
import jax.numpy as jnp
from host_work import work
from jax._src.profiler import _profile_state

OPTIONS = jax.profiler.ProfileOptions()
OPTIONS.python_tracer_level = 0  # As in pathprof's traces.
MATRIX = jnp.ones((32, 32))
numbers = itertools.count()
steps = []  # Of the last run: whether the profiler was on, and the time since the step before.


@jax.jit
def layers(x):
    for _ in range(24):
        x = jnp.tanh(x @ x)
    return x


class Loop:
    def __init__(self):
        steps.clear()
        self.last = time.perf_counter()

    def run(self, is_over):
        while not is_over():
            with jax.profiler.StepTraceAnnotation("train", step_num=next(numbers)):
                layers(MATRIX).block_until_ready()
                work(0.8)
            now = time.perf_counter()
            steps.append((_profile_state.profile_session is not None, (now - self.last) * 1000))
            self.last = now

    def run_for(self, milliseconds):
        end = time.perf_counter() + milliseconds / 1000
        self.run(lambda: time.perf_counter() > end)


def train_until_told():
    """For a trace from outside, which the benchmark takes before it sends another line."""
    print("answer", 0)
    Loop().run(lambda: len(steps) % 50 == 0 and select.select([0], [], [], 0)[0])


def trace_itself(milliseconds):
    loop = Loop()
    loop.run_for(500)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        with jax.profiler.trace(folder, profiler_options=OPTIONS):
            loop.run_for(int(milliseconds))
        loop.run_for(500)
    print("answer", 0)


def step_ms(traced):
    print("answer", statistics.median(ms for on, ms in steps if on == (traced == "traced")))


def longest_ms():
    print("answer", max(ms for _, ms in steps))


def lost_ms():
    """The time of the whole run, less what its steps would have taken untraced."""
    usual = statistics.median(ms for on, ms in steps if not on)
    print("answer", sum(ms - usual for _, ms in steps))


Loop().run_for(2000)
with open(0, "rb", buffering=0) as commands:
    while line := commands.readline().decode():
        command, *arguments = line.split()
        globals()[command](*arguments)
