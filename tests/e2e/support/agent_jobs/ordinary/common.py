"""What the programs share. It is put beside each."""

import os
import time


def warm_up():
    """Trains until the agent, if there is one, is at work. Returns the step."""
    import jax

    update = jax.jit(lambda x: jax.numpy.tanh(x @ x))
    weights = update(update(jax.numpy.ones((4, 4))))
    while not os.path.exists(os.environ["READY"]):
        update(weights)
        time.sleep(0.01)
    return lambda: update(weights).block_until_ready()
