"""An unmarked loop, 30 frames deep, beside 8 threads. For each command it prints a figure."""

import gc
import itertools
import queue
import statistics
import sys
import threading
import time
from time import thread_time
from types import SimpleNamespace as Namespace
from unittest import mock

import jax
import numpy as np
from host_work import work

DEPTH, THREADS = 30, 8

train = jax.jit(lambda x: jax.numpy.tanh(x @ x))
small = np.ones((8, 8), "float32")


def attach(_):
    import pathprof

    pathprof.attach()
    return 0


def agent_percent(seconds):
    """The share of a core that the agent's threads take, beside 100 steps a second."""
    began, before = time.perf_counter(), agent_seconds()
    run_steps(seconds * 100, lambda: time.sleep(0.01))
    return (agent_seconds() - before) / (time.perf_counter() - began) * 100


def agent_percent_with_loader(seconds):
    """The loop reads no result and waits for a thread, so the recorder looks at every thread."""
    batches, rng = queue.Queue(2), np.random.default_rng(0)
    began, before = time.perf_counter(), agent_seconds()

    def load():
        while time.perf_counter() < began + seconds:
            batches.put(rng.standard_normal((8192, 8, 8), np.float32).mean(0))
        batches.put(None)

    threading.Thread(target=load).start()
    while (batch := batches.get()) is not None:
        train(batch)
    return (agent_seconds() - before) / (time.perf_counter() - began) * 100


def agent_seconds():
    """Of the threads that last, which the herald's does not."""
    from pathprof._guest.imports import our_threads

    lasting = (ident for ident, name in list(our_threads.items()) if name != "pathprof-herald")
    return sum(map(time.clock_gettime, map(time.pthread_getcpuclockid, lasting)))


def overhead_microseconds(steps):
    """The processor time of a step's launch and of the agent's threads, beside 10 ms of Python.

    It is what the step would lose if those always held the GIL, and needs no quiet machine.
    """
    x, used = small, -agent_seconds()
    for _ in range(steps):
        began = thread_time()
        x = train(x)
        used += thread_time() - began
        work(10)
    return (used + agent_seconds()) / steps * 1e6


def gil_microseconds(seconds):
    """The 99th percentile of the recorder's turns with the GIL, each from one sleep to the next.

    They are in processor time, which other programs on the machine don't add to.
    """
    from pathprof._guest.imports import our_threads
    from pathprof._recorder import rhythm

    [thread] = (ident for ident, name in our_threads.items() if name == "pathprof-record")
    sleeps = []

    def timed(sleep):
        def between_turns(*arguments):
            fell_asleep, result, woke = thread_time(), sleep(*arguments), thread_time()
            if threading.get_ident() == thread:
                sleeps.append((fell_asleep, woke))
            return result

        return between_turns

    [ours] = (each for each in gc.get_objects() if isinstance(each, rhythm.Rhythm))
    with (
        mock.patch.object(
            rhythm, "time", Namespace(monotonic=time.monotonic, sleep=timed(time.sleep))
        ),
        mock.patch.object(ours, "_alarm", Namespace(acquire=timed(ours._alarm.acquire))),
    ):
        run_steps(seconds * 100, lambda: time.sleep(0.01))
    turns = [(end - start) * 1e6 for (_, start), (end, _) in itertools.pairwise(sleeps)]
    return statistics.quantiles(turns, n=100, method="inclusive")[-1]


def run_steps(count, load):
    x = small
    for _ in range(count):
        x = train(x)
        load()


def step_microseconds(work_ms):
    """Of steps that the host holds up, for a second: some of the recorder's work is that rare."""
    began, steps = time.perf_counter(), 1000 // work_ms
    run_steps(steps, lambda: work(work_ms))
    return (time.perf_counter() - began) / steps * 1e6


def serve(depth):
    if depth:
        return serve(depth - 1)
    for line in sys.stdin:
        command, number = line.split()
        print("answer", globals()[command](int(number)))


for _ in range(THREADS):
    threading.Thread(target=lambda: queue.Queue().get(), daemon=True).start()
train(train(small))
serve(DEPTH)
