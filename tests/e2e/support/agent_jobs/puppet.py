"""A training loop that knows nothing of pathprof, and runs what a test tells it between steps.

The argument is Python to run before anything else. It and later commands share this module's
names, so they can replace `step`.
"""

import itertools
import json
import os
import select
import sys
import time

numbers = itertools.count()
weights = None


def step():
    global weights
    import jax

    weights = jax.numpy.ones((16, 16)) if weights is None else weights
    with jax.profiler.StepTraceAnnotation("train", step_num=next(numbers)):
        weights = jax.numpy.tanh(weights @ weights).block_until_ready()
        time.sleep(0.01)


def train(count):
    for _ in range(count):
        step()


def profiling():
    return sys.modules["jax._src.profiler"]._profile_state.profile_session is not None


def raised(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def say(line):
    os.write(1, f"{line}\n".encode())


def main():
    names = globals()
    exec(sys.argv[1], names)
    step()
    say("training")
    with open(0, "rb", buffering=0) as commands:
        for number in itertools.count(1):
            while not select.select([commands], [], [], 0)[0]:
                step()
            exec(json.loads(commands.readline()), names)
            say(f"done {number}: {json.dumps(names.pop('result', None))}")


if __name__ == "__main__":
    main()
