"""Jobs and notebooks outlive an upgrade of the service, so release 1.0's Python still works."""

import sys

import pytest
from agent_jobs import marked_steps, open_trace
from agent_jobs.fixtures import puppet_fixture  # noqa: F401
from harness import RELEASE_1_0, run, succeeded, wait_until, warning_codes
from watching import wait_for_health

OLD = {"PYTHONPATH": RELEASE_1_0 / "source/python"}

NOTEBOOK = """
import pathlib, pathprof

assert pathprof.__version__ == "1.0.0"
client = pathprof.Client()
assert [target["state"] for target in client.targets()] == ["ready"]
before, after = (client.trace(steps=3, labels={"n": n}, progress=False) for n in "12")
assert [trace.id for trace in client.list(label="n:1")] == [before.id]
assert client.get(after.id).state == "succeeded"
assert after.summary()["steps"]["count"] >= 3 and after.summary()["top_ops"]
for shown in after, after.compare(before):
    assert "<svg" in shown._repr_html_() and repr(shown)
[file] = pathlib.Path(after.download("profiles")).iterdir()
assert file.stat().st_size == after["output"]["files"][0]["bytes"]

assert client.cancel(client.start(delay_ms=60_000)).state == "cancelled"
try:
    client.trace(target="absent")
except pathprof.Error as error:
    print(error.code)
"""


@pytest.fixture
def service(serve):
    if not OLD["PYTHONPATH"].exists():
        pytest.skip("release 1.0 is not here: ./run test takes it from git's history")
    return serve("--stall-after-ms", 2000)


@pytest.fixture
def job(service, puppet):
    job = puppet(service, "import pathprof", env=OLD)
    assert job.ask("pathprof.__version__") == "1.0.0"
    return job


def test_the_agent_takes_every_kind_of_trace(service, job):
    trace = succeeded(service.trace(steps=3))
    assert trace["output"]["verified"] and len(marked_steps(trace)) >= 3
    assert service.summary(trace)["verdict"]
    assert service.stop_trace(open_trace(service, job))["state"] == "succeeded"
    assert service.cancel_trace(open_trace(service, job))["state"] == "cancelled"
    service.wait_for_target()

    ours = open_trace(service, job)
    job.do("jax = sys.modules['jax']; jax.profiler.start_trace('own'); jax.profiler.stop_trace()")
    assert "preempted" in warning_codes(succeeded(service.wait(ours)))
    (own,) = wait_until(lambda: service.traces("source=job"))
    assert succeeded(service.wait(own))["output"]["location"].startswith(str(job.folder / "own"))
    service.wait_for_target()

    last = open_trace(service, job)
    job.tell("sys.exit()")
    assert job.wait() == 0 and "pathprof:" not in job.output
    assert "job_exited" in warning_codes(succeeded(service.wait(last)))


def test_the_agent_gives_health_and_is_asked_nothing_new(service, job):
    wait_for_health(service, "ok")
    for question in "stacks", "memory":
        assert "recorder" in service.get(f"/targets/default/{question}").text
    job.tell("time.sleep(600)")
    wait_for_health(service, "stalled")
    assert "pathprof:" not in job.output


def test_the_client_works(service, job, tmp_path):
    result = run(sys.executable, "-c", NOTEBOOK, env=service.agent_env | OLD, cwd=tmp_path)
    assert (result.stdout, result.returncode) == ("unknown_target\n", 0), result.stderr
