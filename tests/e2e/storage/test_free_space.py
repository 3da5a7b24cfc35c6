"""Traces leave a floor of free space for the job's checkpoints, and nothing is deleted for it."""

import gzip

import pytest
from faults import ScriptedAgent, SmallDisk
from harness import BINARY, PATIENCE, failed, run, run_pathprof, succeeded, wait_until
from standins import make_xspace

MB = 1 << 20
FLOOR = SmallDisk.SIZE // 10
RECORDS = MB // 2  # The database may go below the floor.


@pytest.fixture
def service(serve, host):
    return serve("--target", host.url, start=False)


@pytest.fixture
def disk(service, spawn):
    disk = SmallDisk(service, spawn)
    service.start()
    return disk


@pytest.fixture(params=["default", "agent"])
def target(request, service, disk, keep, host):
    """The name of a target whose traces take 1 MB."""
    job = host if request.param == "default" else keep(ScriptedAgent(service.port, "agent"))
    job.data = make_xspace(megabytes=1)
    return service.wait_for_target(request.param)["name"]


def files_on(disk):
    return {path.name for path in disk.path.glob("*/**/*") if path.is_file()}


def test_traces_stop_at_the_floor_and_all_are_kept(service, disk, target):
    disk.leave(FLOOR + 3 * MB)
    traces = [service.trace(target=target, duration_ms=1, queue=True) for _ in range(5)]
    failed(traces[-1], "storage_error")
    assert disk.free > FLOOR - RECORDS
    kept = [trace for trace in traces if trace["state"] == "succeeded"]
    assert len(kept) == len(list(disk.path.rglob("*.xplane.pb"))) == 2
    disk.mend()
    service.good_trace(target=target)


def test_below_the_floor_the_job_is_not_touched(service, disk, host):
    disk.leave(FLOOR - 1)
    error = failed(service.trace(duration_ms=1), "storage_error")
    assert "1.6 MiB" in error["message"] and "--min-free-bytes" in error["hint"]
    assert host.captures == []
    service.good_trace(log_dir="gs://bucket")


def test_a_running_trace_ends_when_something_else_takes_the_room(service, disk, target):
    trace = service.start_trace(target=target, duration_ms=0)
    wait_until(lambda: [h for h in service.get_trace(trace)["hosts"] if h["state"] == "running"])
    disk.leave(FLOOR - 1)
    assert "kept free" in failed(service.wait(trace), "storage_error")["message"]
    disk.mend()
    service.good_trace(target=target)


def test_the_floor_holds_where_the_job_writes(serve, host):
    service = serve("--target", f"{host.url}?write=job", "--min-free-bytes=1e18")
    assert "kept free" in failed(service.trace(duration_ms=1), "storage_error")["message"]
    assert host.captures == []


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["uploading", "unpacking"])
def test_an_import_stops_at_the_floor_and_leaves_nothing(service, disk, pack):
    def upload():
        return service.request(
            "PUT", f"/imports/w0?wait={PATIENCE}", pack(make_xspace(megabytes=2))
        )

    disk.leave(FLOOR + MB)
    assert "kept free" in upload().problem(503, "storage_error")
    wait_until(lambda: not files_on(disk))
    assert service.traces() == []
    disk.mend()
    succeeded(upload().expect(201))


@pytest.mark.parametrize("script", ['"$0" summary "$1.gz"', '"$0" summary - <"$1"'])
def test_a_command_keeps_to_the_floor_unless_it_is_lowered(service, disk, tmp_path, script):
    def summary(**env):
        command = *service.wrapper, "sh", "-c", script, BINARY, tmp_path / "w0"
        return run(*command, env={"TMPDIR": service.data_dir} | env)

    data = make_xspace(megabytes=2)
    (tmp_path / "w0").write_bytes(data)
    (tmp_path / "w0.gz").write_bytes(gzip.compress(data))
    disk.leave(FLOOR + MB)
    refusal = summary()
    assert refusal.returncode == 1 and "kept free" in refusal.stderr and not files_on(disk)
    assert summary(PATHPROF_MIN_FREE_BYTES=0).returncode == 0


def test_a_bad_floor_is_named():
    result = run_pathprof("summary", "logs", env={"PATHPROF_MIN_FREE_BYTES": "5G"})
    assert result.returncode == 2 and "PATHPROF_MIN_FREE_BYTES" in result.stderr
