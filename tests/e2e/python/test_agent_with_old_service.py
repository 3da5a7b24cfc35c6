"""Jobs and services are upgraded apart, so today's agent works with the service of release 1.0."""

import harness.service
import pytest
from agent_jobs import marked_steps, open_trace
from agent_jobs.fixtures import puppet_fixture  # noqa: F401
from harness import RELEASE_1_0, file_names, succeeded, wait_until, warning_codes

RELEASE = RELEASE_1_0 / "pathprof"


@pytest.fixture
def service(serve, storage, monkeypatch):
    if not RELEASE.exists():
        pytest.skip("release 1.0 is not built: ./run test builds it from git's history")
    monkeypatch.setattr(harness.service, "BINARY", RELEASE)
    return serve("--gcs", "anonymous", "--allow-log-dir", "gs://bucket", env=storage.env)


def test_every_kind_of_trace_works(service, storage, puppet):
    setup = """
        import jax
        start = jax.profiler.start_trace  # JAX's exporter would look for cloud credentials.
        jax.profiler.start_trace = lambda path, **more: start(path.replace("gs://", ""), **more)
    """
    job = puppet(service, setup, env=storage.env | {"PATHPROF_HOST_NAME": "named"})
    assert len(marked_steps(succeeded(service.trace(steps=3)))) >= 3
    assert file_names(service.good_trace(log_dir="gs://bucket/logs")) == ["named.xplane.pb"]
    assert service.cancel_trace(open_trace(service, job))["state"] == "cancelled"
    service.wait_for_target()

    ours = open_trace(service, job)
    job.do("jax.profiler.start_trace('own'); step(); jax.profiler.stop_trace()")
    assert "preempted" in warning_codes(succeeded(service.wait(ours)))
    (own,) = wait_until(lambda: service.traces("source=job"))
    assert succeeded(service.wait(own))["output"]["location"].startswith(str(job.folder / "own"))
    service.wait_for_target()

    last = open_trace(service, job)
    job.tell("sys.exit()")
    assert job.wait() == 0 and "pathprof:" not in job.output
    assert "job_exited" in warning_codes(succeeded(service.wait(last)))
