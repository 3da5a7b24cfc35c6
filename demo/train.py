"""Trains a small network on the CPU: an ordinary JAX job, for trying out a profiler."""

import argparse
import functools
import itertools
import math
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

FEATURES, HIDDEN, BATCH, EXAMPLES = 64, 256, 128, 4096
CANDIDATES, CANDIDATES_WHEN_SLOW = 1024, 256 * 1024
LEARNING_RATE = 0.05
REPORT_EVERY = 500
FAULTS = {
    "callback": "a debugging callback was left in the compiled step",
    "sort": "one line of the model sorts far more than it needs",
    "input": "the devices wait for each batch",
    "recompile": "a static argument changes, so every fifth step compiles",
    "pause": "a checkpoint holds up every tenth step",
}

Weights = tuple[jax.Array, jax.Array]
Examples = tuple[jax.Array, jax.Array]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--steps", type=int, metavar="N", help="end after N steps (default: never)")
    add("--seconds", type=float, default=math.inf, help="end after so long (default: never)")
    add("--fault", choices=FAULTS, help="; ".join(": ".join(fault) for fault in FAULTS.items()))
    add("--pause-ms", type=float, default=20, metavar="MS", help="idle time in each step")
    add("--profiler-port", type=int, metavar="PORT", help="start JAX's profiler server")
    add("--slow", action="store_true", help="the same as --fault sort")
    add("--slow-while", type=Path, metavar="FILE", help="as --slow, but only while FILE exists")
    return parser.parse_args()


def predict(weights: Weights, inputs: jax.Array) -> jax.Array:
    with jax.named_scope("hidden"):
        hidden = jnp.tanh(inputs @ weights[0])
    with jax.named_scope("output"):
        return hidden @ weights[1]


def loss(weights: Weights, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.mean((predict(weights, inputs) - targets) ** 2)


def log_slopes(slopes: Weights) -> None:
    time.sleep(0.03)  # Stands for writing them to a slow disk.


@functools.partial(jax.jit, static_argnames=("candidates", "debug"))
def train_step(
    weights: Weights,
    examples: Examples,
    priorities: jax.Array,
    step: int,
    candidates: int,
    debug: bool = False,
) -> tuple[Weights, jax.Array]:
    """Learns from the batch that comes first among `candidates`, which takes a sort."""
    with jax.named_scope("choose_batch"):
        rows = (jnp.argsort(priorities[:candidates])[:BATCH] + step * BATCH) % EXAMPLES
    value, slopes = jax.value_and_grad(loss)(weights, examples[0][rows], examples[1][rows])
    if debug:
        jax.debug.callback(log_slopes, slopes)
    return jax.tree.map(lambda w, slope: w - LEARNING_RATE * slope, weights, slopes), value


@jax.profiler.annotate_function
def load_batch(milliseconds: float) -> None:
    time.sleep(milliseconds / 1000)  # Stands for input, and spares the CPU.


@jax.profiler.annotate_function
def save_checkpoint() -> None:
    time.sleep(0.25)


def count_candidates(arguments: argparse.Namespace, step: int) -> int:
    switched = arguments.slow_while and arguments.slow_while.exists()
    if arguments.fault == "sort" or arguments.slow or switched:
        return CANDIDATES_WHEN_SLOW
    return CANDIDATES + step // 5 if arguments.fault == "recompile" else CANDIDATES


def random_matrix(rows: int, columns: int, scale: float = 1) -> jax.Array:
    values = np.random.default_rng([rows, columns]).normal(0, scale, (rows, columns))
    return jnp.asarray(values, jnp.float32)


def main() -> None:
    arguments = parse_arguments()
    if arguments.profiler_port:
        jax.profiler.start_server(arguments.profiler_port)

    inputs = random_matrix(EXAMPLES, FEATURES)
    examples = inputs, jnp.sin(inputs[:, :1])
    priorities = random_matrix(CANDIDATES_WHEN_SLOW, 1).ravel()
    weights = random_matrix(FEATURES, HIDDEN, 0.1), random_matrix(HIDDEN, 1, 0.1)
    debug = arguments.fault == "callback"
    # Compile both forms now, so that a slowdown shows as the sort and not as a compilation.
    for candidates in CANDIDATES, CANDIDATES_WHEN_SLOW:
        train_step(weights, examples, priorities, 0, candidates, debug)[1].block_until_ready()

    end = time.monotonic() + arguments.seconds
    for step in itertools.islice(itertools.count(), arguments.steps):
        candidates = count_candidates(arguments, step)
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            load_batch(arguments.pause_ms + (80 if arguments.fault == "input" else 0))
            weights, value = train_step(weights, examples, priorities, step, candidates, debug)
            value.block_until_ready()
        if arguments.fault == "pause" and step % 10 == 9:
            save_checkpoint()
        if step % REPORT_EVERY == 0:
            print(f"step {step}: loss {float(value):.4f}", flush=True)
        if time.monotonic() > end:
            break


if __name__ == "__main__":
    main()
