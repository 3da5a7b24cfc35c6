"""A small model of many layers, which nnx.jit takes far longer to walk than the device to run."""

import functools

import jax
import numpy as np
import optax
from clock import Clock, arguments, now
from flax import nnx

TIMED_EVERY = 13

args = arguments()
clock, rng = Clock(args), np.random.default_rng(0)


class Tower(nnx.Module):
    def __init__(self, rngs):
        self.layers = nnx.List([nnx.Linear(16, 16, rngs=rngs) for _ in range(24)])

    def __call__(self, x):
        for layer in self.layers:
            x = x + 0.1 * nnx.tanh(layer(x))
        return x


def loss_of(model, x):
    return optax.l2_loss(model(x), x[:, ::-1]).mean()


@nnx.jit
def train_step(model, optimizer, x):
    loss, grads = nnx.value_and_grad(loss_of)(model, x)
    optimizer.update(model, grads)
    return loss


def evaluate(model):
    return np.mean([float(eval_step(model, x)) for x in held_out])  # Cost: evaluation.


def time_the_program(unpack, *results):
    """It runs while nnx.jit unpacks its results, so a few steps wait here, and stand for all."""
    if step % TIMED_EVERY == 0:
        began = now()
        while not results[-1].is_ready():
            pass
        clock.move(TIMED_EVERY * (now() - began), "host", "compute")
    return unpack(*results)


eval_step = nnx.jit(loss_of)
held_out = rng.standard_normal((30, 2048, 16), np.float32)
model = Tower(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
jax.block_until_ready(nnx.state(optimizer))
train_step._get_non_pure_out = functools.partial(time_the_program, train_step._get_non_pure_out)
for step in clock.steps():
    x = rng.standard_normal((16, 16), np.float32)
    with clock.timing("host", "dispatch"):
        loss = train_step(model, optimizer, x)  # Cost: dispatch.
        loss.block_until_ready()
    if step % 100 == 0:
        with clock.timing("evaluation", "evaluation"):
            print(step, float(loss), evaluate(model), flush=True)
