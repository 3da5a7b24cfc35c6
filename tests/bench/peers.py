"""How much longer a real trainer takes under `pathprof run`, and under its peers."""

import os
import shutil
from pathlib import Path
from statistics import median

from figures import NONE, Figure, ratio_at_most
from harness import BINARY, run
from measure import in_turns, milliseconds

ROUNDS, STEPS = 7, 2500
JOB = Path(__file__).with_name("jobs") / "nnx_trainer.py", STEPS


def peers(folder):
    python, trace = os.environ["PATHPROF_LIBRARY_PYTHON"], folder / "trace"
    commands = {
        "alone": [python, *JOB],
        "ours": [BINARY, "run", "--no-trace", "--", python, *JOB],
        "py-spy": ["py-spy", "record", "--output", folder / "flame.svg", "--", python, *JOB],
        "cProfile": [python, "-m", "cProfile", "-o", folder / "profile", *JOB],
        "trace": [python, *JOB, trace],
    }

    def seconds(command):
        def finish():
            result = run(*command, timeout=900)
            assert f"\n{STEPS - 100} " in result.stdout, result

        shutil.rmtree(trace, ignore_errors=True)
        return milliseconds(finish) / 1000

    alone, *others = in_turns(ROUNDS, *(lambda c=c: seconds(c) for c in commands.values()))
    ours, py_spy, cprofile, traced = ([s - median(alone) for s in each] for each in others)
    yield Figure("An NNX trainer under `pathprof run`", "s", others[0], NONE, alone, "alone")
    what = "The time that `pathprof run` adds"
    yield Figure(what, "s", ours, ratio_at_most(1), py_spy, "`py-spy record`")
    yield Figure(what, "s", ours, ratio_at_most(0.1), cprofile, "cProfile")
    yield Figure(what, "s", ours, ratio_at_most(0.1), traced, "`jax.profiler.trace`")
