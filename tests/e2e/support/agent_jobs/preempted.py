"""Is interrupted by signals all the time, and its handlers raise whenever they land in pathprof.

For each thing that it does, it prints how many exceptions were raised and how many arrived.
"""

import functools
import gc
import importlib.util
import itertools
import json
import os
import signal
import sys
import tempfile

import jax
import numpy as np
import pathprof
from common import warm_up

OURS = os.path.dirname(pathprof.__file__)
ENOUGH = 60


class Preempted(Exception):
    pass


kinds = itertools.cycle([Preempted, ValueError, TimeoutError, TypeError, KeyboardInterrupt])
pending = None


def is_due(frame):
    """JAX's own code, also where we call it, may swallow what it likes. So does Python, in a weak
    container's callback, which a collection can run on top of any frame.
    """
    while frame and frame.f_code.co_filename.startswith(os.path.dirname(os.__file__)):
        file, name = frame.f_code.co_filename, frame.f_code.co_name
        is_callback = "weakref" in file and name in ("remove", "_remove")
        frame = None if "-packages" in file or is_callback else frame.f_back
    return pending is None and frame and frame.f_code.co_filename.startswith(OURS)


def next_error():
    global pending
    pending = next(kinds)("from the handler")
    return pending


def idle(*_):
    """With SIG_IGN, the timer would stop."""


def plain(number, frame):
    if is_due(frame):
        raise next_error()


def only_once(*arguments):
    if is_due(arguments[1]):
        signal.signal(signal.SIGALRM, idle)
        raise next_error()


def without_arguments(number, frame):
    due = is_due(frame)
    del number, frame
    if due:
        signal.signal(signal.SIGALRM, idle)
        raise next_error()


class Manager:
    def walking_the_stack(self, number, frame):
        due, frame = is_due(frame), None
        if due:
            raise next_error()

    def with_more(self, reason, number, frame):
        plain(number, frame)


handlers = itertools.cycle(
    [
        plain,
        only_once,
        without_arguments,
        Manager().walking_the_stack,
        functools.partial(Manager().with_more, "maintenance"),
        plain,
    ]
)


def count(activity, rounds, enough=ENOUGH):
    global pending
    raised = arrived = 0
    for _ in range(rounds):
        pending = None
        signal.signal(signal.SIGALRM, next(handlers))
        try:
            activity()
        except BaseException as error:
            # JAX moves an error's context behind a note of its own.
            if pending is None or pending not in (error, (error.__cause__ or error).__context__):
                raise
            arrived += 1
        raised += pending is not None
        if raised == enough:
            break
    signal.signal(signal.SIGALRM, idle)
    return raised, arrived


def mark():
    with jax.profiler.StepTraceAnnotation("train", step_num=object()):
        pass


def recompile():
    jax.jit(lambda x: x + 1)(np.ones(2))


def launch_from_a_new_place():
    eval("lambda: increment(1)")()


def trace():
    with tempfile.TemporaryDirectory() as folder:
        try:
            jax.profiler.start_trace(folder)
        finally:
            signal.signal(signal.SIGALRM, idle)
            if jax._src.profiler._profile_state.profile_session:
                jax.profiler.stop_trace()


# An old jaxlib imports this for each trace, and drops whatever that import raises.
sys.modules["tensorflow.python.profiler.trace"] = None
launch = warm_up()
increment = jax.jit(lambda x: x + 1)
increment(1)
launch_from_python = jax.jit(lambda: 1).lower().compile()._executable.unsafe_call
signal.signal(signal.SIGALRM, idle)
signal.setitimer(signal.ITIMER_REAL, 3e-4, 3e-4)
counts = {
    "launch": count(launch, 100_000),
    "launch from Python": count(launch_from_python, 20_000),
    "first launch": count(launch_from_a_new_place, 1000, enough=1000),
    "compile": count(recompile, 40),
    "step": count(pathprof.step, 1_000_000),
    "marker": count(mark, 1_000_000),
    "trace": count(trace, 10),
    "import": count(lambda: importlib.util.find_spec("absent"), 100_000),
    "collection": count(lambda: gc.collect(0), 50_000),
}
signal.setitimer(signal.ITIMER_REAL, 0)
print(json.dumps(counts))
