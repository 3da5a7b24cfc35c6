"""Marks steps, with an agent or without. For each `COMMAND NUMBER` on stdin it prints a figure."""

import sys
import time

import jax


def step_microseconds(steps):
    """Of steps that do nothing, so that the marker is all that they cost."""
    began = time.perf_counter()
    for step in range(steps):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            pass
    return (time.perf_counter() - began) / steps * 1e6


def background_percent(seconds):
    """The share of a core that all other threads take, beside 100 steps a second."""
    began, before = time.perf_counter(), time.process_time() - time.thread_time()
    for step in range(seconds * 100):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            time.sleep(0.01)
    used = time.process_time() - time.thread_time() - before
    return max(used, 0) / (time.perf_counter() - began) * 100


jax.devices()
for line in sys.stdin:
    command, number = line.split()
    print("answer", globals()[command](int(number)))
