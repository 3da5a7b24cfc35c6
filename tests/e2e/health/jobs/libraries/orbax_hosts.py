"""`orbax_hosts.py FOLDER RANK PORT STEPS`: one of three hosts of a trainer that resumes with Orbax.

Each notes in FOLDER/clock-RANK.log when it enters each heading, so its account outlives a kill.
"""

import os
import sys
import time
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from clock import COMPILE_EVENTS, now, process_start

FOLDER, RANK, ADDRESS = Path(sys.argv[1]), int(sys.argv[2]), f"127.0.0.1:{sys.argv[3]}"
STEPS, SAVE_EVERY = int(sys.argv[4]), 400
log = os.open(FOLDER / f"clock-{RANK}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note(heading, step=-1, ago=0):
    os.write(log, f"{time.time() - ago} {heading} {step}\n".encode())


def note_compile(event, seconds, **_):
    if event in COMPILE_EVENTS:
        note("compiled", seconds)


def load_batch(rng):
    crops = rng.standard_normal((24, 128, 256), np.float32)
    return jax.make_array_from_process_local_data(split, crops.mean(0))


@jax.jit
def train_step(weights, x):
    def loss_of(weights):
        return jax.lax.fori_loop(0, 12, lambda _, x: jax.numpy.tanh(x @ weights), x).var()

    return weights - 0.01 * jax.grad(loss_of)(weights)


note("startup", ago=now() - process_start())
jax.monitoring.register_event_duration_secs_listener(note_compile)
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(
    ADDRESS, 3, RANK, coordinator_bind_address=ADDRESS, cluster_detection_method="deactivate"
)
mesh, rng = jax.sharding.Mesh(np.array(jax.devices()), ("data",)), np.random.default_rng(RANK)
split, whole = jax.NamedSharding(mesh, jax.P("data")), jax.NamedSharding(mesh, jax.P())
state = {"weights": jax.make_array_from_process_local_data(whole, np.eye(256, dtype="float32"))}
options = ocp.CheckpointManagerOptions(enable_async_checkpointing=False)
manager = ocp.CheckpointManager(FOLDER / "checkpoints", options=options)
if first := manager.latest_step() or 0:
    note("checkpoint")
    state = manager.restore(first, args=ocp.args.StandardRestore(state))
    note("startup")
for step in range(first + 1, STEPS + 1):
    note("host", step)
    batch = load_batch(rng)
    note("compute", step)
    state["weights"] = train_step(state["weights"], batch).block_until_ready()
    if step % SAVE_EVERY == 0:
        note("checkpoint", step)
        manager.save(step, args=ocp.args.StandardSave(state))
note("host")
