"""A job that has whichever fault the file `fault` names, and none while that is empty."""

import gc
import itertools
import queue
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

batches, lock, kept = queue.Queue(2), threading.Lock(), []


def has(fault):
    return Path("fault").read_text() == fault


@jax.jit(static_argnames="rate")
def train_step(weights, batch, rate):
    return weights - rate * jnp.tanh(weights * batch.mean()), weights.mean()


def prefetch():
    while True:
        if has("prefetch"):
            time.sleep(0.1)  # Fault: prefetch.
        batches.put(np.ones(8, "float32"))


def upload_logs():
    while True:
        if has("lock"):
            with lock:
                time.sleep(0.7)  # Fault: lock.
        time.sleep(0.5)


def tokenize():
    began = time.thread_time()
    sum(range(1_000_000))
    count = int(0.6e6 / (time.thread_time() - began))  # For 0.6 s, however fast the machine is.
    while True:
        if has("gil"):
            sum(range(count))  # Fault: gil.
        time.sleep(0.5)


def load_batch(step):
    if has("loader"):
        time.sleep(0.08)  # Fault: loader.
    while has("hang"):
        time.sleep(1)  # Fault: hang.
    if has("crash"):
        raise ValueError("shard 17 is <b>corrupt</b>")  # Fault: crash.
    batch = batches.get()
    return np.ones(9 + step // 20, "float32") if has("shape") else batch


def save_checkpoint():
    time.sleep(0.8)  # Fault: checkpoint.


def make_garbage():
    if not kept:
        gc.disable()
        kept.extend([[] for _ in range(1000)] for _ in range(3000))
        gc.enable()
    gc.collect()  # Fault: gc.


def evaluate(weights):
    while has("evaluation"):
        float(train_step(weights, np.ones(8, "float32"), rate=0.1)[1])


def train(weights):
    for step in itertools.count():
        batch, rate = load_batch(step), 0.1 + (step // 20 if has("static") else 0)
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            weights, loss = train_step(weights, batch, rate=rate)  # Fault: recompile.
        with lock:
            float(loss)
        time.sleep(0.02)
        evaluate(weights)
        if has("checkpoint") and step % 80 == 0:
            save_checkpoint()
        if has("gc") and step % 50 == 0:
            make_garbage()
        if has("leak"):
            kept.append(jnp.tile(weights, (16, 1)))  # Fault: leak.


for work in prefetch, upload_logs, tokenize:
    threading.Thread(target=work, name=work.__name__, daemon=True).start()
train(jnp.ones((64, 64)))
