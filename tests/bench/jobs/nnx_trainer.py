"""`nnx_trainer.py STEPS [TRACE_FOLDER]`: a Flax NNX trainer, with much Python in a step."""

import contextlib
import sys

import jax
import numpy as np
import optax
from flax import nnx


@nnx.jit
def train_step(model, optimizer, metrics, x, y):
    def loss_of(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(x), y).mean()

    loss, grads = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, grads)
    metrics.update(loss=loss)


def main(steps):
    rngs, rng = nnx.Rngs(0), np.random.default_rng(0)
    model = nnx.Sequential(
        *(f for _ in range(6) for f in (nnx.Linear(64, 64, rngs=rngs), nnx.gelu))
    )
    optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
    metrics = nnx.MultiMetric(loss=nnx.metrics.Average("loss"))
    for step in range(steps):
        x = rng.standard_normal((32, 64), np.float32)
        train_step(model, optimizer, metrics, x, x.argmax(1))
        if step % 100 == 0:
            print(step, metrics.compute()["loss"])
            metrics.reset()


with jax.profiler.trace(sys.argv[2]) if sys.argv[2:] else contextlib.nullcontext():
    main(int(sys.argv[1]))
