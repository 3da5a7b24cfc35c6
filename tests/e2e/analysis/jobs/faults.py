"""Jobs that never end, each with a fault that only a trace shows. They print "ready" when warm.

python faults.py FAULT [ARGUMENT...]
"""

import itertools
import queue
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def train_step(x):
    with jax.named_scope("mix"):
        return jnp.tanh(x @ x.T) @ x  # Planted: cached


def recompiling():
    """Each compilation takes far longer than the ten steps that follow it."""

    @jax.jit
    def deep_step(x):
        for layer in range(30):
            x = jnp.cos(x * layer) @ jnp.tanh(x.T @ x)
        return x

    for step in itertools.count():
        batch = np.ones((32 + step // 10, 32), "float32")
        deep_step(batch).block_until_ready()  # Planted: recompiling
        yield


def undonated():
    @jax.jit
    def remember(table, row):
        return table.at[7].set(row)  # Planted: undonated

    table = jnp.zeros((200_000, 64))
    while True:
        table = remember(table, np.ones(64, "float32")).block_until_ready()
        yield


def cached(folder):
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    while True:
        train_step(np.ones((256, 256), "float32")).block_until_ready()
        yield


def prefetching():
    batches = queue.Queue(2)

    def decode():
        while True:
            batches.put(np.sort(np.random.default_rng(0).random((32, 40_000)))[:, :32])

    threading.Thread(target=decode, daemon=True).start()
    while True:
        batch = batches.get()  # Planted: prefetching
        train_step(batch)
        yield


def diverging(rank, port, trigger):
    """Once the trigger exists, the second host's solver gets an input that never converges."""
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(rank),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("data",))

    def is_large(x):
        return ~(x.mean() < 1)

    def shrink(x):
        return jnp.sqrt(x @ x) / 512

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=jax.P("data"), out_specs=jax.P())
    def solve(x):
        x = jax.lax.while_loop(is_large, shrink, x)  # Planted: diverging
        return jax.lax.psum(x.sum(), "data")

    while True:
        local = np.full((256, 256), np.nan if rank == "1" and Path(trigger).exists() else 1e3)
        rows = jax.NamedSharding(mesh, jax.P("data"))
        solve(jax.make_array_from_process_local_data(rows, local)).block_until_ready()
        yield


def orbax_save(folder):
    import orbax.checkpoint as ocp

    options = ocp.CheckpointManagerOptions(max_to_keep=1, enable_async_checkpointing=False)
    manager = ocp.CheckpointManager(folder, options=options)
    state = {f"layer_{n}": jnp.ones((256, 256)) for n in range(40)}
    for step in itertools.count():
        train_step(state["layer_0"]).block_until_ready()
        if step % 10 == 0:
            manager.save(step, args=ocp.args.StandardSave(state))  # Planted: orbax_save
        yield


def nnx_jit():
    from flax import nnx

    model = nnx.Sequential(*(nnx.Linear(8, 8, rngs=nnx.Rngs(n)) for n in range(60)))
    predict, x = nnx.jit(lambda model, x: model(x)), jnp.ones((8, 8))
    while True:
        predict(model, x)  # Planted: nnx_jit
        yield


for number, _ in enumerate(globals()[sys.argv[1]](*sys.argv[2:])):
    if number == 2:
        print("ready", flush=True)
