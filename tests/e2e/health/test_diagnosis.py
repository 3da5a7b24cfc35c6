"""One request says why a live job is slow, with a trace only where the account can't tell."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from accounts import JOBS as LIBRARY_JOBS
from accounts import LIBRARY_PYTHON
from agent_jobs import WITH_DOUBLE, need_jax
from harness import DEMO, Job, run_pathprof, wait_until, warning_codes
from standins import make_xspace
from watching import wait_for_health

# What each fault's line holds, and whether it takes a trace to find.
FAULTS = {
    "input": ("time.sleep(milliseconds", False),
    "pause": ("time.sleep(0.25)", False),
    "recompile": ("weights, value = train_step(", False),
    "callback": ("jax.debug.callback(", True),
    "sort": ("jnp.argsort(", True),
}


def diagnose(service, query="?wait"):
    found = service.post(f"/targets/default/diagnosis{query}").expect(200)
    percents = [finding["percent"] or 0 for finding in found["findings"]]
    assert percents == sorted(percents, reverse=True) and sum(percents) <= 101, found
    return found


def demo_line(words):
    (number,) = (n for n, line in enumerate(DEMO.read_text().splitlines(), 1) if words in line)
    return f"train.py:{number}"


def wait_for_steps(service, count):
    wait_until(
        lambda: ((service.get("/targets/default").json.get("step") or {}).get("count") or 0) > count
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_why_names_the_line_of_each_fault_of_the_demo(serve, demo_job, fault):
    service, (words, needs_trace) = serve(), FAULTS[fault]
    demo_job("--fault", fault, service=service)
    wait_for_steps(service, 30)
    result = run_pathprof("why", env=service.agent_env)
    rows = re.split(r"\d%  ", result.stdout.partition("share  where\n")[2])[1:]
    # The pauses take 250 ms in ten steps and the loader 200, which a few seconds do not tell apart.
    top = "".join(rows[: 2 if fault == "pause" else 1])
    assert result.returncode == 0 and demo_line(words) in top, result
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert len(service.traces()) == needs_trace


def test_devices_that_have_slowed_are_compared_with_the_runs_earlier_trace(serve, demo_job):
    service = serve()
    job = demo_job("--pause-ms=5", service=service)
    wait_for_steps(service, 300)
    earlier = service.good_trace(duration_ms=500)
    job.slow_file.touch()
    wait_for_health(service, "slow", saying="`pathprof why`")
    with ThreadPoolExecutor() as pool:
        found, shared = pool.map(lambda _: diagnose(service), range(2))
    assert found["base"] == earlier["id"] and found["trace"] == shared["trace"]
    slowing = found["findings"][0]  # The loader had most of the time before, and has little now.
    assert slowing["code"] == "slowing" and slowing["percent"] > 60, found
    assert slowing["source"].endswith(demo_line("jnp.argsort(")), found
    assert "choose_batch" in found["verdict"] and "Steps slowed from" in found["verdict"]


def test_the_account_stands_without_a_trace_and_after_the_job(serve, demo_job):
    service = serve(f"--min-free-bytes={2**60}")
    job = demo_job("--fault=sort", "--pause-ms=0", service=service)
    wait_for_health(service, "ok", saying="train_step")
    found = diagnose(service)
    assert warning_codes(found) == ["no_trace"] and "free" in found["warnings"][0]["message"]
    assert "train_step" in found["verdict"]
    assert "train_step" in diagnose(service, "")["verdict"]
    job.kill()
    wait_for_health(service, "unknown", saying="was killed after")
    found = diagnose(service)
    assert found["verdict"] == service.get(f"/runs/{found['run']}").json["verdict"]
    assert found["trace"] is None


def test_a_target_without_the_agent_gets_its_traces_answer(service):
    found = diagnose(service)
    assert found["verdict"] == service.summary(found["trace"])["verdict"] and not found["run"]
    service.post("/targets/absent/diagnosis").problem(404, "not_found")


IN_THE_DEVICES = """
    import sys, time, jax, jax.numpy as jnp

    @jax.jit
    def insert(buffer, row):
        return buffer.at[row].set(1.0)

    @jax.jit
    def solve(x):
        return jax.lax.while_loop(lambda x: ~(x.max() < 1e-3), lambda x: x * 0.5, x)

    buffer = jnp.zeros((2048, 2048))
    for step in range(10**9):
        if sys.argv[1] == "copy":
            buffer = insert(buffer, step % 2048).block_until_ready()
        else:
            solve(jnp.full((256, 256), jnp.inf if step == 200 else 1.0)).block_until_ready()
            time.sleep(0.02)
"""


@pytest.mark.parametrize(
    ("fault", "health", "code", "line"),
    [("copy", "ok", "copy_bound", 4), ("loop", "stalled", "stalled", 10)],
)
def test_a_fault_inside_the_devices_gets_its_line(serve, script_job, fault, health, code, line):
    service = serve("--stall-after-ms=3000")
    script_job(IN_THE_DEVICES, fault, service=service)
    wait_for_steps(service, 100)
    wait_for_health(service, health)
    found = diagnose(service)
    (finding,) = (finding for finding in found["findings"] if finding["code"] == code)
    assert (
        finding["source"].endswith(f"job.py:{line}") and f"job.py:{line}" in finding["message"]
    ), found


ON_PATHWAYS = """
    import time, jax, pathwaysutils
    pathwaysutils.initialize()
    step = jax.jit(lambda x: jax.numpy.tanh(x @ x))
    x = jax.numpy.ones((64, 64))
    while True:
        time.sleep(0.02)
        x = step(x)
"""


def test_on_pathways_a_trace_finds_the_straggler_and_clears_a_hidden_loader(
    serve, script_job, storage
):
    need_jax((0, 9, 0), "session_id")
    service = serve("--log-dir=gs://bucket/logs", "--gcs=anonymous", env=storage.env)
    storage.write("gs://bucket/logs/other", b"")
    script_job(ON_PATHWAYS, service=service, env={"PYTHONPATH": WITH_DOUBLE})
    usual, slow = {"fusion.1": 6, "all-reduce.2": 14}, {"fusion.1": 18, "all-reduce.2": 2}
    files = [
        make_xspace(f"worker-{n}", 20, slow if n == 2 else usual, idle_ms=0.2) for n in range(4)
    ]
    wait_for_health(service, "ok", saying="job.py:7")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(diagnose, service)
        (trace,) = wait_until(lambda: service.traces("state=running"))
        assert trace["profile_request"]["maxNumHosts"] == 32
        for n, data in enumerate(files):
            storage.write(f"{trace['output']['location']}/worker-{n}.xplane.pb", data)
    found = answer.result()
    assert "In a trace of 4 workers, the devices are busy for 99%" in found["verdict"], found
    assert [found["findings"][0][key] for key in ("code", "host")] == ["slow_host", "worker-2"]
    assert "job.py:7" not in str(found["findings"])


@pytest.mark.skipif(not LIBRARY_PYTHON, reason="PATHPROF_LIBRARY_PYTHON is unset")
def test_the_trace_of_a_sampler_of_tiny_ops_stays_small(serve, launch, tmp_path):
    service, job = serve(), (LIBRARY_JOBS / "numpyro_mcmc.py", tmp_path, "--seconds=600")
    launch("job", Job)(*job, service=service, python=LIBRARY_PYTHON)
    wait_for_health(service, "ok", saying="one long program")
    found = diagnose(service)
    trace = service.get_trace(found["trace"])
    assert trace["output"]["files"][0]["bytes"] < 30e6 and not found["warnings"], trace
    assert "device_work" in [finding["code"] for finding in found["findings"]]
