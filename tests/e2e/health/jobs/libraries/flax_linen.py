"""A Flax trainer with an eager start and four costs in its loop, each of which a flag fixes."""

import queue
import statistics
import threading

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from clock import Clock, arguments
from flax.training.train_state import TrainState

args = arguments("--fast-loader", "--light-logging", "--jit-evaluation", "--rare-async-saves")
clock, batches = Clock(args), queue.Queue(1)
model = nn.Sequential([*(f for _ in range(3) for f in (nn.Dense(384), nn.gelu)), nn.Dense(10)])


def load(rng):
    while True:
        crops = 1 if args.fast_loader else 80
        x = rng.standard_normal((crops, 256, 128), np.float32).mean(0)  # Cost: loader.
        batches.put((x, x[:, :10].argmax(1)))


def loss_of(params, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, x), y).mean()


@jax.jit
def train_step(state, x, y):
    loss, grads = jax.value_and_grad(loss_of)(state.params, x, y)
    return state.apply_gradients(grads=grads), loss


def log_metrics(step, loss, params):
    kernels = [] if args.light_logging else [w for w in jax.tree.leaves(params) if w.ndim == 2]
    spreads = [statistics.pstdev(np.ravel(w)[::3].tolist()) for w in kernels]  # Cost: logging.
    print(step, float(loss), *spreads, file=log, flush=True)


def evaluate(params):
    return np.mean([float(eval_step(params, x, y)) for x, y in held_out])  # Cost: evaluation.


threading.Thread(target=load, args=[np.random.default_rng(0)], name="loader", daemon=True).start()
held_out = [(x[:4], y[:4]) for x, y in [batches.get()] * 36]
eval_step = jax.jit(loss_of) if args.jit_evaluation else loss_of
params = model.init(jax.random.key(0), held_out[0][0])  # Cost: init.
state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))
jax.block_until_ready(state)
with ocp.StandardCheckpointer() as saver, open(args.folder / "metrics.log", "w") as log:
    for step in clock.steps():
        with clock.timing("host", "loader"):
            x, y = batches.get()
        with clock.timing("compute"):
            state, loss = jax.block_until_ready(train_step(state, x, y))
        if step % 10 == 0:
            with clock.timing("host", "logging"):
                log_metrics(step, loss, state.params)
        if step % 40 == 0:
            with clock.timing("evaluation", "evaluation"):
                print(step, evaluate(state.params), flush=True)
        if step % (100 if args.rare_async_saves else 20) == 15:
            with clock.timing("checkpoint", "checkpoint"):
                saver.save(args.folder / f"checkpoint-{step // 20 % 2}", state, force=True)
                if not args.rare_async_saves:
                    saver.wait_until_finished()  # Cost: checkpoint.
    clock.switch("checkpoint")  # Closing the saver waits for the last save.
clock.switch("host")
