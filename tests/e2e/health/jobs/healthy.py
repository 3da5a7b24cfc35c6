"""`healthy.py SHAPE SECONDS`: a job with nothing wrong with it, which uses little of the processor.

The shape `long_compile` compiles for SECONDS.
"""

import contextlib
import itertools
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

SHAPE, COMPILING_SECONDS = sys.argv[1], float(sys.argv[2])
IN_BURSTS = SHAPE in ("bursts", "unmarked")


@jax.jit
def train_step(weights, batch):
    if SHAPE == "long_compile":
        time.sleep(COMPILING_SECONDS)
    weights = jnp.tanh(weights @ batch)
    return weights, weights.mean()


@jax.jit
def eval_step(weights, batch):
    return jnp.tanh(weights @ batch @ weights.T).mean()


def evaluate_and_save(step):
    if step % 100 == 99:
        print(np.mean([float(eval_step(weights, batch)) for _ in range(400)]), flush=True)
    if step % 250 == 249:
        np.savez_compressed("weights.npz", np.random.default_rng(step).random((1000, 1000)))


def no_mark(*_, **__):
    return contextlib.nullcontext()


mark = no_mark if SHAPE in ("unmarked", "trainer") else jax.profiler.StepTraceAnnotation
weights, batch, ran_ahead = jnp.ones((256, 256)), jnp.eye(256), False
for step in itertools.count():
    with mark("train", step_num=step):
        shrinks = SHAPE == "warm_up" and step < 3
        weights, loss = train_step(weights[1:] if shrinks else weights, batch)
    if not ran_ahead and step > 0 and not loss.is_ready():
        ran_ahead = True
        print("ran ahead", flush=True)
    if SHAPE == "trainer":
        evaluate_and_save(step)
    if IN_BURSTS and step % 20 != 19:
        continue
    float(loss)
    if SHAPE == "warm_up":
        time.sleep(0.05 + 0.5 * 0.8**step)
    else:
        time.sleep(0.3 if IN_BURSTS or SHAPE == "sleepy" else 0.05)
