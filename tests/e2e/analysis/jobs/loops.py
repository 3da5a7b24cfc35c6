"""Training loops of several shapes, each of which traces itself and times itself by its own clock.

    python loops.py FOLDER [--rank R --port P] LOOP[:NAME]...

Each loop leaves FOLDER/NAME/host-R.xplane.pb, and the lengths of its steps in ms in host-R.json.
"""

import argparse
import itertools
import json
import shutil
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("loops", nargs="+")
parser.add_argument("--rank", type=int, default=0)
parser.add_argument("--port", type=int, help="join two other processes through this port")
ARGUMENTS = parser.parse_args()
if ARGUMENTS.port:
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    address = f"127.0.0.1:{ARGUMENTS.port}"
    jax.distributed.initialize(
        address,
        num_processes=3,
        process_id=ARGUMENTS.rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )

STEPS, WIDTH = 16, 256
PACED_MS = 150  # Long beside the few ms by which a busy machine wakes a sleeper late.
MESH = jax.sharding.Mesh(np.array(jax.devices()), ("data",))
BATCH = np.random.default_rng(0).normal(size=(WIDTH, WIDTH)).astype("float32")
WEIGHTS = [BATCH / WIDTH**0.5] * 3
marker = jax.profiler.StepTraceAnnotation


def loss_of(weights, x, slow):
    for number, w in enumerate(weights):
        with jax.named_scope(f"block_{number}"):
            with jax.named_scope("mix"):
                x = x + jax.nn.softmax(x @ x.T / WIDTH) @ x
            with jax.named_scope("ffn"):
                if slow and number == 1:
                    w = w + 1e-6 * jnp.sort(jnp.tile(x, (4, 1)), axis=0)[:WIDTH]  # The slow line.
                x = jnp.tanh(x @ w)
    return (x**2).mean()


@jax.jit(static_argnames="slow")
def train_step(weights, batch, slow=False):
    loss, slopes = jax.value_and_grad(loss_of)(weights, batch, slow)
    return [w - 1e-3 * slope for w, slope in zip(weights, slopes, strict=True)], loss


@jax.jit
def many_steps(x):
    def body(_, x):
        with marker("inner", step_num=0):
            return jnp.tanh(x @ x)

    return jax.lax.fori_loop(0, 30, body, x)


@jax.jit
def paced_step(x, ms):
    """Its device waits for the next beat of a clock, so the machine does not set its pace."""

    def wait(ms):
        beat = float(ms) / 1000
        time.sleep(beat - time.monotonic() % beat)
        return np.float32(0)

    def on_each_device(x):
        with jax.named_scope("work"):
            x = x + jax.pure_callback(wait, jax.ShapeDtypeStruct((), "float32"), ms)
        return jax.lax.psum(x.sum(), "data")

    return jax.shard_map(
        on_each_device, mesh=MESH, in_specs=jax.P("data"), out_specs=jax.P(), check_vma=False
    )(x)


def load(seconds):
    time.sleep(seconds)
    return BATCH


# A loop yields at each point at which a real job would log a step.


def waiting(slow=False):
    weights = WEIGHTS
    for step in itertools.count():
        with marker("train", step_num=step):
            weights, loss = train_step(weights, BATCH, slow)
            loss.block_until_ready()
        yield


def slow_layer():
    return waiting(slow=True)


def waiting_a_step_later():
    weights, before = train_step(WEIGHTS, BATCH)
    for step in itertools.count():
        with marker("train", step_num=step):
            weights, loss = train_step(weights, BATCH)
        float(before)
        before = loss
        yield


def running_ahead():
    """Waits only once, so its log has one figure: the mean."""
    weights = WEIGHTS
    while True:
        for step in range(2 * STEPS):
            with marker("train", step_num=step):
                weights, loss = train_step(weights, BATCH)
        float(loss)
        yield 2 * STEPS


def loader_outside_the_marker():
    weights = WEIGHTS
    for step in itertools.count():
        with jax.profiler.TraceAnnotation("load"):
            batch = load(0.08)
        with marker("train", step_num=step):
            weights, _ = train_step(weights, batch)
        yield


def no_markers():
    weights = WEIGHTS
    while True:
        weights, loss = train_step(weights, load(0.03))
        float(jnp.sqrt(loss))  # A small program beside the main one.
        yield


def two_markers():
    weights = WEIGHTS
    for step in itertools.count():
        with marker("input", step_num=step):
            batch = load(0.03)
        with marker("train", step_num=step):
            weights, loss = train_step(weights, batch)
            loss.block_until_ready()
        yield


def marker_in_a_compiled_loop():
    while True:
        many_steps(WEIGHTS[0]).block_until_ready()
        yield


def paced(ms=PACED_MS, late_seconds=0):
    rows = jax.NamedSharding(MESH, jax.P("data"))
    for step in itertools.count():
        batch = jax.make_array_from_process_local_data(rows, load(late_seconds)[:4])
        with marker("train", step_num=step):
            loss = paced_step(batch, np.float32(ms))
        float(loss)
        yield


def paced_slower():
    return paced(1.15 * PACED_MS)


def paced_quickly():
    return paced(40)


def straggling():
    return paced(10, late_seconds=0.1 if ARGUMENTS.rank == 1 else 0)


def trace(loop, folder):
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    own, lengths, done = folder / f".host-{ARGUMENTS.rank}", [], 0
    next(loop)  # This one compiles.
    with jax.profiler.trace(own, profiler_options=options):
        while done < STEPS:
            began = time.perf_counter()
            steps = next(loop) or 1
            lengths.append((time.perf_counter() - began) * 1000 / steps)
            done += steps
    next(own.rglob("*.xplane.pb")).rename(folder / f"host-{ARGUMENTS.rank}.xplane.pb")
    shutil.rmtree(own)
    (folder / f"host-{ARGUMENTS.rank}.json").write_text(json.dumps(lengths))


for word in ARGUMENTS.loops:
    trace(globals()[word.split(":")[0]](), ARGUMENTS.folder / word.split(":")[-1])
