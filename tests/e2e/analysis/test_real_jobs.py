"""The answers about real JAX jobs, against what those jobs know of themselves."""

import collections
import contextlib
import json
import tempfile
from pathlib import Path

import pytest
from harness import JOB_PYTHON, Job, ask_pathprof, free_port, run_pathprof

LOOPS = Path(__file__).with_name("jobs") / "loops.py"
BENCHMARK, TURNS, MOST_TURNS = LOOPS.with_name("benchmark.py"), 10, 40
SHAPES = [
    "waiting",
    "waiting_a_step_later",
    "running_ahead",
    "loader_outside_the_marker",
    "no_markers",
    "two_markers",
    "marker_in_a_compiled_loop",
]
FAULTS = {"host_bound", "host_sync", "slow_host", "collective_bound", "copy_bound", "stalled"}


def run_loops(folder, loops, hosts=1):
    together = ["--port", free_port()] if hosts > 1 else []
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(
                Job(folder / f"job-{rank}", LOOPS, folder, *loops, "--rank", rank, *together)
            )
            for rank in range(hosts)
        ]
        for job in jobs:
            assert job.wait(timeout=120 + 10 * len(loops)) == 0, job.output
    return folder


def findings(summary):
    return {finding["code"]: finding for finding in summary["findings"]}


def agrees_with_log(ms, folder):
    """Within 10% of the log's median. The two may count one step more or less at either end."""
    logged = sorted(json.loads((folder / "host-0.json").read_text()))
    middle = logged[max(len(logged) // 2 - 2, 0) : len(logged) // 2 + 2]
    return 0.9 * middle[0] <= ms <= 1.1 * middle[-1]


def line_of(text):
    (number,) = (n for n, line in enumerate(LOOPS.read_text().splitlines(), 1) if text in line)
    return f"loops.py:{number}"


def test_each_loops_step_time_verdict_and_slow_line(tmp_path):
    """One test, since the loops share one process."""
    traces = run_loops(tmp_path, [*SHAPES, "slow_layer"])
    summaries = {shape: ask_pathprof("summary", traces / shape) for shape in SHAPES}
    for shape, summary in summaries.items():
        ms = summary["steps"]["mean_ms" if shape == "running_ahead" else "median_ms"]
        assert agrees_with_log(ms, traces / shape), (shape, ms)

    healthy, loader = summaries["running_ahead"], summaries["loader_outside_the_marker"]
    assert not FAULTS & findings(healthy).keys(), healthy["verdict"]
    assert loader["idle"][0]["name"] == "load"
    assert "host_bound" in findings(loader) and "load" in loader["verdict"]

    comparison = ask_pathprof("compare", traces / "waiting", traces / "slow_layer")
    assert comparison["significant"]
    assert comparison["scopes"][0]["name"] == "block_1/ffn"
    assert comparison["scopes"][0]["source"].endswith(line_of("The slow line"))
    assert "block_1/ffn" in comparison["verdict"]
    assert line_of("The slow line") in comparison["verdict"]


def test_the_straggler_of_three_processes_is_the_one_that_is_named(tmp_path):
    traces = run_loops(tmp_path, ["straggling", "paced_quickly:paced"], hosts=3)
    late, even = (
        ask_pathprof("summary", traces / "straggling"),
        ask_pathprof("summary", traces / "paced"),
    )

    assert findings(late)["slow_host"]["host"] == "host-1"
    assert "host-1" in late["verdict"]
    assert agrees_with_log(late["steps"]["median_ms"], traces / "straggling")
    assert "slow_host" not in findings(even)


def test_the_gate_passes_an_unchanged_job_and_stops_a_regression(tmp_path):
    """A clock paces it, since the other tests' load would. The last test here has no such help."""
    traces = run_loops(tmp_path, ["paced:main", "paced:unchanged", "paced_slower:slower"])

    def gate(name, percent):
        return run_pathprof("compare", "--fail-over", percent, traces / "main", traces / name)

    assert gate("unchanged", 5).returncode == 0
    stopped = gate("slower", 5)
    assert stopped.returncode == 3 and "--fail-over allows 5%" in stopped.stderr
    assert gate("slower", 50).returncode == 0


@pytest.mark.quiet
def test_faults_no_host_of_an_even_job_is_blamed(tmp_path, full):
    if not full:
        pytest.skip("it takes 20 traces, so only ./run prove runs it")
    traces = run_loops(tmp_path, [f"paced:{n}" for n in range(20)], hosts=3)

    for n in range(20):
        assert "slow_host" not in findings(ask_pathprof("summary", traces / str(n)))


def gate_status(runs, commit):
    bases = [f"--base={path}" for path in sorted(runs.glob("base-*"))]
    news = sorted(runs.glob(f"{commit}-*"))
    return run_pathprof("compare", "--fail-over", 5, *bases, *news).returncode


@pytest.mark.quiet
def test_faults_the_gate_tells_a_slower_commit_from_drift(tmp_path, full, spawn):
    """The manual's recipe, on a job that computes. The slower commit has 12 layers for 10."""
    if not full:
        pytest.skip("it takes a thousand runs, so only ./run prove runs it")
    statuses = {"same": collections.Counter(), "slower": collections.Counter()}

    for _ in range(20):
        runs, found = Path(tempfile.mkdtemp(dir=tmp_path)), {"same": 1, "slower": 1}
        for turn in range(1, MOST_TURNS + 1):
            undecided = [commit for commit, status in found.items() if status == 1]
            for commit in ["base", *undecided] * bool(undecided):
                layers = 12 if commit == "slower" else 10
                assert spawn(JOB_PYTHON, BENCHMARK, runs / f"{commit}-{turn}", layers).wait() == 0
            for commit in undecided * (turn % TURNS == 0):
                found[commit] = gate_status(runs, commit)
        for commit, status in found.items():
            statuses[commit][status] += 1
    print(statuses)
    assert statuses["same"][3] <= 1
    assert statuses["slower"][3] >= 18 and statuses["slower"][0] <= 1
