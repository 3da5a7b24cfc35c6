"""The accounts of jobs on real libraries, against those jobs' own clocks.

The runs are stored recordings, so the machine's load plays no part. With --full they are made anew.
"""

import functools
import json
from collections import Counter

import pytest
from accounts import FIXES, JOBS, LIBRARY_PYTHON, RECORDINGS, RUNS, record
from harness import Job, ask_pathprof, succeeded, wait_until

pytestmark = pytest.mark.quiet
needs_libraries = pytest.mark.skipif(not LIBRARY_PYTHON, reason="PATHPROF_LIBRARY_PYTHON is unset")

MINUTES = [name for name, (_, seconds, *_) in RUNS.items() if seconds == 60]


@pytest.fixture(scope="module")
def runs(full, tmp_path_factory):
    """`runs(name)` gives the account and the clock."""

    @functools.cache
    def find(name):
        recording = (tmp_path_factory.mktemp(name) if full else RECORDINGS) / f"{name}.pathprof"
        stored = RECORDINGS / f"{name}.json"
        clock = record(name, recording) if full else json.loads(stored.read_text())
        return ask_pathprof("summary", recording), clock

    return find


def shares(account):
    return {heading: 100 * ms / account["wall_ms"] for heading, ms in account["time"].items()}


def finding_of(cost, run, clock):
    found = [it for it in run["findings"] if (it["source"] or "").endswith(clock["lines"][cost])]
    return found[0] if found else None


@pytest.mark.parametrize("name", MINUTES)
def test_every_heading_is_within_3_points_and_the_steps_within_1_percent(runs, name):
    run, clock = runs(name)
    assert sum(run["time"].values()) == run["wall_ms"]
    assert shares(run) == pytest.approx(dict.fromkeys(run["time"], 0) | shares(clock), abs=3)
    step = run["step"] or {"count": 0, "ms": None}
    assert step["count"] == pytest.approx(clock["steps"], rel=0.01)
    assert step["ms"] == pytest.approx(clock["step_ms"], rel=0.01)


def test_thousands_of_short_traces_are_counted_once(runs):
    """Flax makes them when it runs op by op. A sample that waits for the GIL may meet two."""
    run, clock = runs("linen_no_loader")
    assert shares(run)["compile_ms"] == pytest.approx(shares(clock)["compile_ms"], abs=3)


@pytest.mark.parametrize("name", ["linen", "linen_pathways"])
def test_four_costs_at_once_are_each_named_and_ranked(runs, name):
    run, clock = runs(name)
    found = {cost: finding_of(cost, run, clock) for cost in FIXES}
    for cost, finding in found.items():
        assert abs(finding["lost_ms"] - clock["costs"][cost]) < 0.03 * run["wall_ms"], cost
    assert [it["code"] for it in found.values()] == [
        "host_bound",
        "step_spike",
        "evaluation",
        "checkpoint_wait",
    ]
    assert "thread loader" in found["loader"]["message"]
    assert "Jit" in found["evaluation"]["message"]
    assert "Orbax" in found["checkpoint"]["message"]


@pytest.mark.parametrize("cost", FIXES)
def test_a_cost_that_is_mended_is_gone_and_its_saving_comes_true(runs, cost):
    (before, clock), (after, mended) = runs("linen"), runs(f"linen_no_{cost}")
    promised_ms = finding_of(cost, before, clock)["lost_ms"] / clock["steps"]
    left = finding_of(cost, after, mended)
    assert not left or left["lost_ms"] / mended["steps"] < promised_ms / 2
    saved_ms = clock["costs"][cost] / clock["steps"] - mended["costs"][cost] / mended["steps"]
    assert saved_ms == pytest.approx(promised_ms, rel=0.3)


def test_a_healthy_job_has_no_finding_but_its_start(runs):
    run, clock = runs("equinox")
    codes = {it["code"] for it in run["findings"]}
    assert codes <= {"slow_startup", "slow_compile", "slowing"}
    if "slowing" in codes:  # A shared machine may drift, and then the job's clock must show it.
        assert max(clock["step_ms_by_quarter"]) > 1.1 * min(clock["step_ms_by_quarter"])
    assert run["programs"][0]["name"] == "train_step"


@pytest.mark.parametrize("name", ["linen_pathways", "equinox_pathways"])
def test_on_pathways_it_says_what_it_cannot_know(runs, name):
    run, _ = runs(name)
    assert run["devices_busy_percent"] is None
    assert "is not known" in run["verdict"] and "healthy" not in run["verdict"]


@pytest.mark.parametrize(
    ("name", "cost", "code", "words"),
    [
        ("nnx", "dispatch", "dispatch_bound", "nnx.cached_partial"),
        ("keras", "loader", "host_bound", "__getitem__"),
        ("equinox_recompiling", "recompile", "recompile", "updates"),
        ("numpyro_per_dataset", "recompile", "recompile", "jit_model_args"),
    ],
)
def test_the_advice_fits_the_library(runs, name, cost, code, words):
    run, clock = runs(name)
    (finding,) = (it for it in run["findings"] if it["code"] == code and words in it["message"])
    assert name == "equinox_recompiling" or finding == finding_of(cost, run, clock)


def test_in_a_librarys_loop_its_part_is_named(runs):
    messages = {it["code"]: it["message"] for it in runs("keras")[0]["findings"]}
    assert "Keras's ModelCheckpoint" in messages["checkpoint_wait"]
    assert "evaluate" in messages["evaluation"]
    assert not any("error_handler" in message for message in messages.values())


@needs_libraries
@pytest.mark.parametrize("name", ["linen", "nnx", "keras", "equinox"])
def test_the_steps_of_a_live_job_are_counted_exactly(name, tmp_path):
    clock = record(name, tmp_path / "run.pathprof", seconds=2)
    assert ask_pathprof("summary", tmp_path / "run.pathprof")["step"]["count"] == clock["steps"]


def loop_so_far(service):
    """From the run's first step to its latest."""
    runs = service.get("/runs").expect(200)["runs"]
    run = service.get(f"/runs/{runs[0]['id']}").expect(200) if runs else {}
    if not (step := run.get("step")) or not step["ms"]:
        return {"ms": 0}
    assert "contradicted" not in str(run["warnings"])  # The share would then be the trace's own.
    ms = step["count"] * step["ms"]
    return {"ms": ms, "busy_ms": ms * run["devices_busy_percent"] / 100}


@needs_libraries
@pytest.mark.parametrize("script", ["flax_linen", "flax_nnx", "keras_fit", "equinox_train"])
def test_the_devices_busy_share_is_within_5_points_of_a_traces(serve, launch, script, full):
    if not full:
        pytest.skip("it takes a minute of an idle machine, so only ./run prove runs it")
    service, start = serve(), launch("job", Job)
    start(JOBS / f"{script}.py", ".", "--seconds=600", service=service, python=LIBRARY_PYTHON)
    wait_until(lambda: loop_so_far(service)["ms"] > 5000)
    sampled, traced = Counter(), Counter()
    while traced["ms"] < 50_000:  # The memory guard ends Keras's traces after a few seconds.
        trace = service.start_trace(duration_ms=round(55_000 - traced["ms"]))
        service.wait_for_state(trace, "running")
        sampled.subtract(loop_so_far(service))
        service.wait_for_state(trace, "collecting")
        sampled.update(loop_so_far(service))
        trace = service.wait(trace, timeout=300)  # JAX holds gigabytes, and is slow to stop.
        (device,) = service.summary(succeeded(trace))["devices"]
        busy_ms = device["compute_ms"] + device["copy_ms"]
        traced.update(ms=100 * busy_ms / device["busy_percent"], busy_ms=busy_ms)
    shares = [100 * it["busy_ms"] / it["ms"] for it in (sampled, traced)]
    print(script, *shares, sampled, traced)
    assert shares[0] == pytest.approx(shares[1], abs=5)
