"""Runs of the jobs on real libraries, each with what its own clock says of it."""

import json
import os
import re
import tempfile
from pathlib import Path

from harness import ROOT, run_pathprof

JOBS = ROOT / "tests/e2e/health/jobs/libraries"
RECORDINGS = ROOT / "tests/fixtures/recordings"
LIBRARY_PYTHON = os.environ.get("PATHPROF_LIBRARY_PYTHON")
DOUBLE = ROOT / "tests/e2e/support/agent_jobs/double"

# The Flax trainer's costs, each with the flag that mends it.
FIXES = {
    "loader": "--fast-loader",
    "logging": "--light-logging",
    "evaluation": "--jit-evaluation",
    "checkpoint": "--rare-async-saves",
}

# By name: the script, its seconds, and its flags.
RUNS = {
    "linen": ("flax_linen", 60),
    "linen_pathways": ("flax_linen", 60, "--pathways"),
    **{f"linen_no_{cost}": ("flax_linen", 30, flag) for cost, flag in FIXES.items()},
    "nnx": ("flax_nnx", 60),
    "keras": ("keras_fit", 60),
    "equinox": ("equinox_train", 60),
    "equinox_pathways": ("equinox_train", 20, "--pathways"),
    "equinox_recompiling": ("equinox_train", 10, "--count-in-model"),
    "numpyro": ("numpyro_mcmc", 60),
    "numpyro_per_dataset": ("numpyro_mcmc", 20, "--per-dataset"),
}


def record(name, recording, seconds=None):
    """Makes the run, and returns its clock, with the `lines` that end in `# Cost: NAME.`"""
    script, usual_seconds, *flags = RUNS[name]
    source = JOBS / f"{script}.py"
    with tempfile.TemporaryDirectory() as folder:
        job = LIBRARY_PYTHON, source, folder, "--seconds", seconds or usual_seconds, *flags
        command = "run", "--no-trace", "--record", recording, "--", *job
        result = run_pathprof(*command, env={"PYTHONPATH": DOUBLE}, timeout=600)
        assert result.returncode == 0, result.stderr
        clock = json.loads(Path(folder, "clock.json").read_text())
    marks = (re.search(r"# Cost: (\w+)\.$", line) for line in source.read_text().splitlines())
    return clock | {"lines": {m[1]: f"{source.name}:{n}" for n, m in enumerate(marks, 1) if m}}
