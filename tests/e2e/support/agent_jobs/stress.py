"""Does all that could trip the recorder up, for the seconds in its argument, and checks itself.

The recorder is made to sample a hundred times as often as it would. With a second argument it asks
the devices without its guard, which shows that this program would catch that.
"""

import contextlib
import gc
import itertools
import math
import os
import resource
import sys
import tempfile
import threading
import time
import warnings
import weakref

import jax
import numpy as np
import pathprof
from pathprof._agent import ways_in
from pathprof._recorder import devices, programs, recorder, rhythm, rivals, samples

rhythm.INTERVAL_SECONDS = rhythm.TRACING_INTERVAL_SECONDS = 0.001
rivals.LOOK_SECONDS = rivals.RESTING_LOOK_SECONDS = recorder.SPARE_SECONDS = 0.002
recorder.CHUNK_SECONDS, programs.MAX_RATE = 0.01, math.inf
warnings.simplefilter("ignore")  # Python and JAX both advise against forking.

train = jax.jit(lambda weights: jax.numpy.tanh(weights @ weights), donate_argnums=0)
bump = jax.jit(lambda weights: weights + 1)
is_over = threading.Event()
rounds = threading.Semaphore()  # Of threads: one for each step.


class Garbage:
    """Its end frees a thread-local, and may let go of the GIL, in the middle of a collection."""

    local, numbers = threading.local(), itertools.count()

    def __init__(self):
        self.cycle, self.local.value = self, threading.local()

    def __del__(self):
        # If each did, other threads would make garbage faster than it goes, and trap this one.
        if next(self.numbers) % 100 == 0:
            time.sleep(0)


def descend(depth):
    Garbage()
    if depth:
        yield from descend(depth - 1)
    yield sum(range(200))


def short_life(array):
    list(descend(20))
    try:
        train(array).block_until_ready()
        raise KeyError
    except KeyError:
        list(descend(3))


def come_and_go():
    while rounds.acquire() and not is_over.is_set():
        arrays = [jax.device_put(np.ones((8, 8), "float32")) for _ in range(3)]
        threads = [threading.Thread(target=short_life, args=[array]) for array in arrays]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def keep_jax_out_of_children():
    """At each collection JAX takes a lock, which a thread that the fork left behind may hold."""
    parent = os.getpid()
    [index] = (i for i, each in enumerate(gc.callbacks) if each.__module__.startswith("jax"))
    jaxs = gc.callbacks[index]
    gc.callbacks[index] = lambda *arguments: os.getpid() == parent and jaxs(*arguments)


def fork():
    was_on = gc.isenabled()
    if (child := os.fork()) == 0:
        os._exit(0 if gc.isenabled() == was_on else 1)
    assert os.waitpid(child, 0)[1] == 0


def switch_the_collector_off():
    gc.disable()
    time.sleep(0.003)
    assert not gc.isenabled()
    gc.enable()
    time.sleep(0.003)
    assert gc.isenabled()


def hold_an_array():
    array = jax.device_put(np.ones(1000))
    time.sleep(0.003)
    return weakref.ref(array)


def check_that_it_is_freed():
    array, deadline = hold_an_array(), time.monotonic() + 60
    while array() is not None:
        assert time.monotonic() < deadline, "an array was kept alive"
        time.sleep(0.001)


def delete_and_donate(until):
    """A deleted array is kept, since the recorder can't ask about one that has been freed."""
    weights, kept = jax.device_put(np.ones((16, 16), "float32")), []
    while time.monotonic() < until:
        for launch in bump, jax.lax.neg:
            kept = [*kept[-8:], launch(weights)]
            kept[-1].delete()
        kept.append(weights)
        weights = train(weights)


def keep_asking_the_devices(until):
    launched = ways_in._attached["attachment"].recorder.jax._programs
    while time.monotonic() < until:
        launched.ask_devices(late=0.005)


def squander(seconds):
    """From the loop and from other threads, which take turns as often as Python lets them."""
    usual, until = sys.getswitchinterval(), time.monotonic() + seconds
    works = delete_and_donate, delete_and_donate, keep_asking_the_devices
    threads = [threading.Thread(target=work, args=[until]) for work in works]
    sys.setswitchinterval(1e-6)
    for thread in threads:
        thread.start()
    delete_and_donate(until)
    for thread in threads:
        thread.join()
    sys.setswitchinterval(usual)


def ask_without_the_guard(results):
    """It does look first, but another thread may run between the two questions."""
    for array in (result() for result in results):
        if array is not None and not array.is_deleted():
            with contextlib.suppress(RuntimeError):
                return samples.IDLE if array.is_ready() else samples.BUSY
    return samples.UNKNOWN


def compile_anew(step):
    jax.jit(lambda x: x + step)(np.ones(step % 7 + 1))


def trace(weights):
    with tempfile.TemporaryDirectory() as folder, jax.profiler.trace(folder):
        return train(weights).block_until_ready()


def main(seconds):
    keep_jax_out_of_children()
    gc.collect()
    gc.freeze()
    gc.set_threshold(5, 2, 2)
    churn = threading.Thread(target=come_and_go, daemon=True)
    churn.start()
    weights, began = jax.numpy.ones((16, 16)), time.monotonic()
    for step in itertools.count():
        if time.monotonic() - began > seconds / 2:  # Until then, the recorder finds the steps.
            pathprof.step()
        rounds.acquire(blocking=False)
        rounds.release()
        weights = train(weights)
        list(descend(10))
        check_that_it_is_freed()
        switch_the_collector_off()
        if step % 10 == 0:
            print(f"step {step}")
            fork()
        if step % 25 == 5:
            squander(0.5)
        if step % 200 == 20:
            compile_anew(step)
        if step % 2000 == 30:
            weights = trace(weights)
        if step > 30 and time.monotonic() - began > seconds:
            break
    assert churn.is_alive()
    is_over.set()
    rounds.release()
    churn.join()
    print(f"survived {step} steps on Python {sys.version.split()[0]} with JAX {jax.__version__}")


if sys.argv[2:]:
    devices.state_of = ask_without_the_guard
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
main(float(sys.argv[1]))
