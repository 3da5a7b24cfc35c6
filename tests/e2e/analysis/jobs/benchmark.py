"""One run of a commit's benchmark, as the manual's recipe takes it. Its step only computes.

python benchmark.py FOLDER LAYERS
"""

import sys

import jax
import jax.numpy as jnp

FOLDER, LAYERS = sys.argv[1], int(sys.argv[2])


@jax.jit
def train_step(state):
    with jax.named_scope("layers"):
        return jax.lax.fori_loop(0, LAYERS, lambda _, x: jnp.tanh(x @ x.T / len(x)), state)


state = jnp.ones((384, 384))
for _ in range(3):
    state = train_step(state).block_until_ready()

options = jax.profiler.ProfileOptions()
options.python_tracer_level = 0
with jax.profiler.trace(FOLDER, profiler_options=options):
    for _ in range(40):
        state = train_step(state)
    state.block_until_ready()
