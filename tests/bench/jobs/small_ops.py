"""A job of many small ops, which makes a dense trace. Give it one of the commands below."""

import itertools
import sys
import tempfile
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
from jax._src.lib import _profiler
from jax.profiler import start_trace, stop_trace  # Before any agent wraps them.

OPTIONS = jax.profiler.ProfileOptions()
OPTIONS.python_tracer_level = 0  # As in pathprof's traces.
MATRIX = jnp.ones((8, 8))


@jax.jit
def layers(x):
    for _ in range(12):
        x = jnp.tanh(x @ x)
    return x


def train(steps, pause=0):
    for step in steps:
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            layers(MATRIX).block_until_ready()
        if pause:
            time.sleep(pause)


def record(path, size):
    """Writes a trace of about `size` bytes."""

    def trace(steps):
        session = _profiler.ProfilerSession(OPTIONS)
        train(range(steps))
        return session.stop()

    train([0])
    Path(path).write_bytes(trace(int(size) * 2000 // len(trace(2000))))


def serve(port):
    """Trains, open to both routes. For each time on stdin it traces itself, and times the stop."""
    import pathprof

    train([0])
    jax.profiler.start_server(int(port))
    pathprof.attach()
    threading.Thread(target=train, args=[itertools.count(), 0.0005], daemon=True).start()
    for line in sys.stdin:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            start_trace(folder, profiler_options=OPTIONS)
            time.sleep(int(line) / 1000)
            began = time.perf_counter()
            stop_trace()
            print("answer", (time.perf_counter() - began) * 1000)


globals()[sys.argv[1]](*sys.argv[2:])
