"""Each way to lose time or to end gets its own answer, under `pathprof run` and the service."""

import os
import sys

import pytest
from harness import JOB_PYTHON, Job, account_of, free_port
from watching import JOBS, incidents, planted, short, wait_for_health, wait_for_incident


def account_of_kind(kind, folder):
    return account_of(folder, JOB_PYTHON, JOBS / "kinds.py", kind)


def line_of(kind):
    return planted("kinds.py", kind)


@pytest.mark.parametrize(
    ("kind", "code", "words"),
    [
        ("op_by_op", "not_jitted", "Jit relax"),
        ("grad_of_jit", "dispatch_bound", "put jax.jit outermost"),
        ("new_shapes", "recompile", "because of a change in state: float32["),
        ("new_functions", "recompile", "a new function each time"),
        ("listeners_cleared", "recompile", "compiling update"),
        ("unrolled", "slow_compile", "its program is huge"),
    ],
)
def test_a_loss_is_named_with_its_line(kind, code, words, tmp_path):
    run, result = account_of_kind(kind, tmp_path)
    finding, *others = (found for found in run["findings"] if found["source"] == line_of(kind))
    assert all("with the compilations" in other["message"] for other in others)
    assert finding["code"] == code and words in finding["message"]
    assert short(line_of(kind)) in result.stderr and "healthy" not in result.stderr


@pytest.mark.parametrize(
    "kind", ["evaluates_behind_a_queue", "alternates_behind_a_queue", "trains_two_models"]
)
def test_training_is_not_taken_for_an_evaluation(kind, tmp_path):
    run, _ = account_of_kind(kind, tmp_path)
    assert run["time"]["evaluation_ms"] < run["time"]["compute_ms"] / 5
    assert run["step"]["count"] * run["step"]["ms"] > 0.95 * run["programs"][0]["busy_ms"]


def test_an_evaluation_that_is_never_waited_for_has_its_time(tmp_path):
    run, _ = account_of_kind("never_waits", tmp_path)
    evaluation, compute = run["time"]["evaluation_ms"], run["time"]["compute_ms"]
    assert evaluation / (evaluation + compute) == pytest.approx(1 / 3, abs=0.1)
    assert line_of("never_waits") in [found["source"] for found in run["findings"]]


def test_time_that_may_be_an_evaluations_is_not_called_the_steps(tmp_path):
    run, _ = account_of_kind("never_waits_and_has_no_loss", tmp_path)
    assert "programs_mixed" in [note["code"] for note in run["warnings"]]
    assert "the devices computed for" in run["verdict"]


def test_a_thread_that_takes_the_gil_at_each_launch_is_named_and_hides_the_devices(tmp_path):
    job = JOB_PYTHON, JOBS / "kinds.py", "beside_a_tokenizer", "4"
    run, _ = account_of(tmp_path, *job, flags=["--no-trace"])
    lost = {found["code"]: found["lost_ms"] for found in reversed(run["findings"])}
    assert run["findings"][0]["source"] == line_of("beside_a_tokenizer")
    assert lost.get("dispatch_bound", 0) < run["findings"][0]["lost_ms"] / 3
    assert run["devices_busy_percent"] is None and "unseen" in run["verdict"]


@pytest.mark.quiet
@pytest.mark.parametrize(("kind", "has_gil"), [("beside_bursts", True), ("beside_a_sorter", False)])
def test_a_busy_thread_is_blamed_only_for_the_gil_and_hides_no_python(
    kind, has_gil, full, tmp_path
):
    job = JOB_PYTHON, JOBS / "kinds.py", kind, "20" if full else "7"
    run, result = account_of(tmp_path, *job)
    is_blamed = any("the GIL, which thread" in found["message"] for found in run["findings"])
    assert has_gil or not is_blamed
    (found,) = (found for found in run["findings"] if "count_tokens" in found["message"])
    if full:  # Proof of the bursts and the figure take a free core. The sorter leaves none of two.
        assert is_blamed == has_gil
        assert found["lost_ms"] == pytest.approx(float(result.stdout), rel=0.3 if has_gil else 0.5)


def test_a_wait_for_a_core_is_not_taken_for_one_for_the_gil(spawn, tmp_path):
    on_one_core = "taskset", "-c", str(max(os.sched_getaffinity(0)))
    spawn(*on_one_core, sys.executable, "-Sc", "while True: pass")
    job = *on_one_core, JOB_PYTHON, JOBS / "kinds.py", "beside_a_sorter", "4"
    run, _ = account_of(tmp_path, *job, flags=["--no-trace"])
    assert run["findings"] and not any("GIL" in found["message"] for found in run["findings"])


@pytest.mark.quiet
def test_a_launch_that_converts_its_arguments_is_not_taken_for_compute(tmp_path):
    job = JOB_PYTHON, JOBS / "kinds.py", "converts_in_the_launch", "4"
    run, result = account_of(tmp_path, *job, flags=["--no-trace"])
    (found,) = (found for found in run["findings"] if found["code"] == "dispatch_bound")
    assert found["source"] == line_of("converts_in_the_launch") and "NumPy" in found["message"]
    assert found["lost_ms"] > 0.8 * float(result.stdout)


def test_c_code_that_holds_the_gil_has_its_time_and_not_the_launch_after_it(tmp_path):
    run, _ = account_of_kind("converts_lists", tmp_path)
    lost = {found["code"]: found["lost_ms"] for found in reversed(run["findings"])}
    assert run["findings"][0]["source"] == line_of("converts_lists")
    assert lost.get("dispatch_bound", 0) < lost["host_bound"] / 3


def test_the_devices_time_goes_to_the_program_and_not_to_the_line_that_waits(tmp_path):
    run, _ = account_of_kind("timed_wrongly", tmp_path)
    assert run["programs"][0]["source"] == line_of("timed_wrongly")
    assert not any("to_list" in found["message"] for found in run["findings"])


@pytest.mark.parametrize(
    ("kind", "state", "words"),
    [
        ("gives_up", "failed", "saying: the loss is NaN"),
        ("out_of_memory", "failed", "launched was all_pairs"),
        ("killed", "lost", "killed by SIGKILL"),
    ],
)
def test_an_ending_is_explained_after_the_account_of_what_came_before(kind, state, words, tmp_path):
    run, _ = account_of_kind(kind, tmp_path)
    assert run["state"] == state and words in run["verdict"]
    largest = f"of 16 TB, which all_pairs ({short(line_of('all_pairs'))})"
    assert kind != "out_of_memory" or largest in run["verdict"]
    assert kind == "killed" or short(line_of(kind)) in run["verdict"]
    assert run["step"]["program"] == "update" and run["time"]["compute_ms"] > 0


@pytest.fixture
def watch(serve, launch):
    service, start = serve("--stall-after-ms=1000"), launch("job", Job)

    def run(kind, **env):
        start(JOBS / "kinds.py", kind, service=service, env=env)
        return service

    return run


def test_under_the_service_a_failure_is_a_crash(watch):
    found = wait_for_incident(watch("gives_up"), "crash", source=line_of("gives_up"))
    assert "the loss is NaN" in found["verdict"]


def test_under_the_service_a_finished_job_gets_its_account(watch):
    service = watch("train")
    wait_for_health(service, "unknown", saying="This run took")
    assert incidents(service, "kind=crash") == []


@pytest.mark.parametrize("kind", ["last_save_hangs", "polls"])
def test_a_hang_in_or_after_the_loop_is_a_stall(watch, kind):
    service = watch(kind)
    found = wait_for_incident(service, "stall", source=line_of(kind), ended_at=None)
    assert found["stacks"]["groups"][0]["frames"][0]["source"] == line_of(kind)
    wait_for_health(service, "stalled", saying=short(line_of(kind)))


def test_a_wait_for_a_child_shows_the_child(watch):
    found = wait_for_incident(watch("forks_late"), "stall", also=lambda it: "fork" in it["verdict"])
    assert "wait_for_ever" in found["verdict"]
    assert short(line_of("forks_late")) in found["verdict"]


def test_a_host_that_never_joins_is_named_before_there_is_a_backend(watch):
    address = f"127.0.0.1:{free_port()}"
    for rank in range(2):
        service = watch("joins_late", RANK=rank, COORDINATOR=address, PATHPROF_HOST_NAME=f"h{rank}")
    found = wait_for_incident(service, "stall", hosts=["h1"], source=line_of("joins_late"))
    assert "h0 is waiting" in found["verdict"]
    assert service.targets()["default"]["state"] == "starting"
