"""`kinds.py KIND [SECONDS]`: small jobs that each lose their time, or end, in one way."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np

KIND, SECONDS = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 2
SMALL = np.eye(16, dtype="float32")


def steps():
    """For SECONDS from the second on, and never too few to be a loop."""
    yield 0
    began = time.monotonic()
    for step in itertools.count(1):
        yield step
        if step >= 12 and time.monotonic() > began + SECONDS:
            return


@jax.jit
def update(state):
    return jax.lax.fori_loop(0, 8, lambda _, x: jnp.tanh(x @ x.T @ x), state)


def train():
    state = jnp.eye(256)
    for _ in steps():
        state = update(state).block_until_ready()
    return state


def relax(heat):
    for _ in range(30):
        heat = 0.5 * heat + 0.25 * (heat[::-1] + heat.T)
    return heat


def op_by_op():
    heat = jnp.asarray(SMALL)
    for _ in steps():
        heat = relax(heat)  # Fault: op_by_op.


def grad_of_jit():
    loss = jax.jit(lambda weights: jnp.tanh(weights @ weights).sum())
    jax.grad(loss)(SMALL)
    for _ in steps():
        jax.grad(loss)(SMALL)  # Fault: grad_of_jit.


def evaluates_behind_a_queue():
    state, score = jnp.eye(256), jax.jit(lambda state: state.sum())
    for _ in range(8):
        for _ in range(24):
            state = update(state)
        float(score(state))


def alternates_behind_a_queue():
    state, score = jnp.eye(256), jax.jit(lambda state: state.sum())
    apply = jax.jit(lambda state, change: (state + change) / 2)
    for _ in range(8):
        for _ in range(14):
            state = apply(state, update(state))
        float(score(state))


def queue_evaluations(step):
    """Each evaluation is eight steps' work, and comes after sixteen."""
    state, scores = jnp.eye(256), []
    score = jax.jit(lambda state: jax.lax.fori_loop(0, 8, lambda _, x: update(x), state).mean())
    for number in range(320):
        state, *_ = step(state)
        if number % 16 == 0:
            scores.append(score(state))  # Fault: never_waits.
    jax.block_until_ready((state, scores))


def never_waits():
    queue_evaluations(jax.jit(lambda state: (new := update(state), new.mean()), donate_argnums=0))


def never_waits_and_has_no_loss():
    queue_evaluations(jax.jit(lambda state: (update(state),), donate_argnums=0))


def beside_a_tokenizer():
    def tokenize():
        while True:
            sum(number * number for number in range(10_000))  # Fault: beside_a_tokenizer.

    step, state = jax.jit(lambda state: jnp.tanh(state @ state)), jnp.eye(384)
    threading.Thread(target=tokenize, daemon=True).start()
    for _ in steps():
        state = step(state).block_until_ready()


def count_tokens():
    total = 0
    for number in range(60_000):  # Under 5 ms.
        total += number


def count_beside(work):
    """Prints the ms that it has counted for."""
    step, state, spent = jax.jit(lambda state: state / 2), jnp.eye(16), 0
    threading.Thread(target=work, daemon=True).start()
    for _ in steps():
        state = step(state).block_until_ready()
        began = time.thread_time()
        count_tokens()
        spent += time.thread_time() - began
        time.sleep(0.003)
    print(1000 * spent)


def beside_bursts():
    def tokenize():
        while True:
            until = time.monotonic() + 0.25
            while time.monotonic() < until:
                sum(range(1000))
            time.sleep(0.75)

    count_beside(tokenize)


def beside_a_sorter():
    def sort():
        numbers = np.random.rand(3_000_000)
        while True:
            np.sort(numbers)  # Without the GIL.

    count_beside(sort)


def trains_two_models():
    critic, actor, act = jnp.eye(256), jnp.eye(256), jax.jit(lambda state: update(state) / 2)
    for _ in steps():
        for _ in range(3):
            critic = update(critic).block_until_ready()
        actor = act(actor).block_until_ready()


def converts_lists():
    rows, total = [[1.0] * 1000] * 1500, jax.jit(lambda batch: batch.sum())
    for _ in range(60):
        batch = np.asarray(rows, "float32")  # Fault: converts_lists.
        total(batch)


def converts_in_the_launch():
    """Prints the ms that its launches have had a core for."""
    rows, weights, spent = np.random.rand(40_000, 512), jnp.eye(512), 0
    step = jax.jit(lambda weights, rows: jnp.tanh(rows[:512] @ weights @ weights))
    for index in steps():
        began = time.thread_time()
        weights = step(weights, rows)  # Fault: converts_in_the_launch.
        spent += (time.thread_time() - began) * (index > 0)
        weights.block_until_ready()
    print(1000 * spent)


def new_shapes():
    for step in steps():
        update(np.ones((step + 1, 8), "float32"))  # Fault: new_shapes.


def new_functions():
    for step in steps():
        jax.jit(lambda x, step=step: x * step)(SMALL)  # Fault: new_functions.


def listeners_cleared():
    jax.monitoring.clear_event_listeners()
    for step in steps():
        update(np.ones((step + 1, 8), "float32"))  # Fault: listeners_cleared.


def unrolled():
    def rollout(weights):
        state = weights
        for _ in range(120):  # Fault: unrolled.
            state = jnp.tanh(weights @ state + 1) @ weights
        return state.sum()

    jax.jit(jax.grad(rollout))(SMALL).block_until_ready()


def timed_wrongly():
    def to_list(state):
        return np.asarray(state)[0].tolist()

    for _ in steps():
        state = update(np.eye(384, dtype="float32"))  # Fault: timed_wrongly.
        to_list(state)


def out_of_memory():
    @jax.jit
    def all_pairs(points):
        return jnp.sort(points[:, None] * points).mean()  # Fault: all_pairs.

    train()
    score = all_pairs(jnp.ones(2_000_000))  # Fault: out_of_memory.
    print(float(score))


def gives_up():
    train()
    sys.exit("the loss is NaN")  # Fault: gives_up.


def killed():
    train()
    os.kill(os.getpid(), signal.SIGKILL)


def last_save_hangs():
    train()
    time.sleep(3600)  # Fault: last_save_hangs.


def polls():
    state = jnp.eye(256)
    for step in itertools.count():
        state = update(state).block_until_ready()
        while step == 100 and float(state.sum()) > -1:
            time.sleep(0.2)  # Fault: polls.


def wait_for_ever(_):
    time.sleep(3600)


def forks_late():
    update(SMALL).block_until_ready()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(wait_for_ever, [0])  # Fault: forks_late.


def joins_late():
    rank, address = int(os.environ["RANK"]), os.environ["COORDINATOR"]
    if rank == 1:
        time.sleep(3600)  # Fault: joins_late.
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )


globals()[KIND]()
