"""An elastic trainer: after step 150 it goes back to its checkpoint, in the same process."""

import sys

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

train_step = jax.jit(lambda w: jax.lax.fori_loop(0, 8, lambda _, w: jnp.tanh(w @ w.T @ w), w))
manager = ocp.CheckpointManager(sys.argv[1])
state, step, has_failed = {"weights": jnp.eye(256)}, 0, False
while step < 220:
    state["weights"] = train_step(state["weights"]).block_until_ready()
    step += 1
    if step % 100 == 0:
        manager.save(step, args=ocp.args.StandardSave(state))
    if step == 150 and not has_failed:
        jax.clear_caches()
        manager.wait_until_finished()
        step, has_failed = manager.latest_step(), True
        state = manager.restore(step, args=ocp.args.StandardRestore(state))
manager.close()
