"""The job's own trace, in a folder that the service may not read, is sent to it by the agent."""

import os

import pytest
from agent_jobs.fixtures import *  # noqa: F403
from harness import file_names, succeeded, wait_until, warning_codes
from pathprof._agent import trace_files


def own_trace(service):
    (trace,) = wait_until(lambda: service.traces("source=job"))
    return succeeded(service.wait(trace))


def test_it_gets_a_summary_and_a_download_though_the_job_exits_at_once(service, puppet):
    job = puppet(service, "import jax")
    job.tell("with jax.profiler.trace('out'): train(5)\nsys.exit()")
    assert job.wait() == 0
    trace = own_trace(service)
    (file,) = job.folder.glob("out/plugins/profile/*/*.xplane.pb")
    assert trace["output"]["verified"] and file.name in file_names(trace)
    assert service.summary(trace)["steps"]["count"] >= 4
    assert service.get(f"/traces/{trace['id']}/files/{file.name}").body == file.read_bytes()


@pytest.mark.parametrize("why", ["turned_off", "deleted"])
def test_one_that_is_not_sent_is_still_recorded(service, puppet, why):
    job = puppet(
        service, "import jax", env={"PATHPROF_DELIVER": "off" if why == "turned_off" else ""}
    )
    service.kill()
    job.do("with jax.profiler.trace('out'): step()")
    if why == "deleted":
        job.do("import shutil; shutil.rmtree('out')")
    service.start()
    trace = own_trace(service)
    assert not trace["output"]["verified"] and "not_verified" in warning_codes(trace)
    service.good_trace()


def test_a_trace_that_the_next_has_overwritten_does_not_get_its_summary(serve, puppet, tmp_path):
    service = serve("--allow-log-dir", tmp_path)
    job = puppet(service, "import jax, pathlib")
    service.kill()
    job.do("""
        for folder, steps in ("first", 3), ("next", 9):
            with jax.profiler.trace(folder): train(steps)
        first, later = (next(pathlib.Path(f).rglob("*.xplane.pb")) for f in ("first", "next"))
        first.write_bytes(later.read_bytes())
    """)
    service.start()
    wait_until(lambda: len(service.traces("source=job")) == 2)
    later, first = map(service.wait, service.traces("source=job"))
    assert "session_id" in first["error"]["hint"] and succeeded(later)


def test_a_file_that_is_written_again_is_never_sent_whole(tmp_path):
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(bytes(trace_files.CHUNK_BYTES + 1))
    file = trace_files.OnDisk(path)
    assert sum(map(len, file.chunks())) == file.size

    next(chunks := file.chunks())
    os.utime(path, ns=(0, 0))
    with pytest.raises(trace_files.Unavailable):
        next(chunks)
