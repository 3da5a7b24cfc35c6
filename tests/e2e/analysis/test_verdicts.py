"""A trace of a real job names the costliest fault and its line, and agrees with its own tables."""

import os
from pathlib import Path

import pytest
from harness import DEMO, Job, failed, free_port, succeeded, wait_until

FAULTS = Path(__file__).with_name("jobs") / "faults.py"


def line_with(text, path=FAULTS):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path}:{number}"


def planted(fault):
    return line_with(f"# Planted: {fault}")


def costliest(summary):
    """The finding that the verdict tells of, once the shares are checked."""
    finding, breakdown = summary["findings"][0], summary["breakdown"]
    found = sum(finding["percent"] or 0 for finding in summary["findings"])
    computing = 100 * breakdown["compute_ms"] / breakdown["total_ms"] if breakdown else 0
    assert found + computing <= 100.01 or finding["code"] == "stalled"
    assert finding["message"] in summary["verdict"]
    return finding


@pytest.fixture
def start(serve, launch):
    """`start(fault, *arguments)` runs a job under the agent. `start.service` watches it."""

    def start(*arguments, waits=True, **options):
        job = launch_job(FAULTS, *arguments, service=start.service, **options)
        if waits:
            await_ready(job)
        return job

    def await_ready(job):
        job.wait_for_output("^ready", timeout=120)
        wait_until(lambda: start.service.targets()["default"]["state"] == "ready", "the agent")

    launch_job = launch("job", Job)
    start.service, start.await_ready = serve(), await_ready
    return start


def summary_of(service, **fields):
    return service.summary(succeeded(service.trace(**fields)))


@pytest.mark.parametrize(
    ("fault", "steps", "code", "line"),
    [
        ("recompile", 21, "compiled_in_window", "weights, value = train_step("),
        # In fewer steps the loader may really cost more: 25 can hold just two pauses.
        ("pause", 100, "step_spike", "time.sleep(0.25)"),
    ],
)
def test_the_demos_periodic_fault_outranks_its_loader(serve, demo_job, fault, steps, code, line):
    service = serve()
    demo_job("--fault", fault, service=service)
    summary = summary_of(service, steps=steps)
    finding, row = costliest(summary), summary["idle"][0]
    per = summary["steps"]["count"] if summary["breakdown"]["per"] == "step" else 1

    assert (finding["code"], finding["source"]) == (code, line_with(line, DEMO))
    assert row["source"] == finding["source"]
    share = 100 * row["ms"] / (per * summary["breakdown"]["total_ms"])
    assert finding["percent"] == pytest.approx(share, abs=15)


@pytest.mark.parametrize("recorder", ["on", "off"])
def test_a_compilation_that_the_trace_cuts_is_counted(start, recorder):
    start("recompiling", env={"PATHPROF_RECORDER": recorder})
    summary = summary_of(start.service, duration_ms=1000)
    finding = costliest(summary)

    assert finding["code"] == "compiled_in_window" and finding["percent"] > 50
    assert summary["compilations"]["count"] > 0
    if recorder == "on":
        assert finding["source"] == planted("recompiling")


def test_an_argument_that_is_copied_should_be_donated(start):
    start("undonated")
    finding = costliest(summary_of(start.service, duration_ms=2000))

    assert (finding["code"], finding["source"]) == ("copy_bound", planted("undonated"))
    assert "copies its argument table. Donate it" in finding["message"]


def test_a_program_from_the_persistent_cache_has_its_scopes_and_lines(start, tmp_path):
    first = start("cached", tmp_path / "cache")
    first.kill()
    entries = sorted(tmp_path.glob("cache/jit_train_step*cache"))
    wait_until(lambda: start.service.targets()["default"]["state"] != "ready", "the job's end")
    start("cached", tmp_path / "cache")
    summary = summary_of(start.service, steps=10)

    assert entries and entries == sorted(tmp_path.glob("cache/jit_train_step*cache"))
    assert summary["categories"][0]["name"] == "matmul"
    assert (summary["scopes"][0]["name"], summary["scopes"][0]["source"]) == (
        "mix",
        planted("cached"),
    )


def test_a_loader_that_prefetches_is_not_told_to_and_a_trace_without_a_tracer_says_so(start):
    start("prefetching")
    finding = costliest(summary_of(start.service, duration_ms=2000))

    assert finding["source"] == planted("prefetching")
    assert "more workers" in finding["message"]
    error = failed(start.service.trace(duration_ms=200, host_tracer_level=0), "empty_trace")
    assert "host_tracer_level is 0" in error["message"]
    assert "hang" not in error["message"] + error["hint"]


@pytest.mark.parametrize(("fault", "advice"), [("orbax_save", "Orbax"), ("nnx_jit", "nnx.split")])
def test_advice_fits_the_library(start, tmp_path, fault, advice):
    if not (python := os.environ.get("PATHPROF_LIBRARY_PYTHON")):
        pytest.skip("PATHPROF_LIBRARY_PYTHON does not name a Python with Flax and Orbax")
    start(fault, *([tmp_path / "checkpoints"] if fault == "orbax_save" else []), python=python)
    finding = costliest(summary_of(start.service, steps=35))

    assert finding["source"] == planted(fault)
    assert advice in finding["message"]


def test_of_hosts_with_one_stack_the_one_whose_device_loops_is_named(start, tmp_path):
    port, trigger = free_port(), tmp_path / "diverge"
    jobs = [
        start("diverging", rank, port, trigger, waits=False, env={"PATHPROF_HOST_NAME": f"w{rank}"})
        for rank in range(2)
    ]
    for job in jobs:
        start.await_ready(job)
    trigger.touch()

    def stall():
        findings = summary_of(start.service, duration_ms=1500)["findings"]
        return next((finding for finding in findings if finding["code"] == "stalled"), None)

    finding = wait_until(stall, "a trace of the hang")
    assert (finding["host"], finding["source"]) == ("w1", planted("diverging"))
