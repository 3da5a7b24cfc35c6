"""The reading queue, and how each host is judged by its own file."""

import threading

import pytest
from faults import Fleet, ScriptedAgent
from harness import (
    failed,
    file_names,
    host_states,
    succeeded,
    trace_files,
    wait_until,
    warning_codes,
)
from standins import make_xspace

DATA = make_xspace()


@pytest.fixture
def service(serve, storage):
    return serve("--gcs=anonymous", env=storage.env)


@pytest.fixture
def downloads(storage):
    """While the test lets it, no download from the bucket is answered."""
    may_go_on = threading.Event()
    storage.on_request = lambda request: request.query.get("alt") != "media" or may_go_on.wait()
    yield may_go_on
    may_go_on.set()


def downloaded(storage, folder=""):
    return [r.path for r in storage.requests if r.query.get("alt") == "media" and folder in r.path]


def trace_to_bucket(service, keep, storage, name, count=40):
    keep(Fleet(service.port, count, DATA, name, storage.write))
    service.wait_for_hosts(count, name)
    trace = service.start_trace(target=name, duration_ms=1, log_dir=f"gs://bucket/{name}")
    wait_until(lambda: len(downloaded(storage, name)) >= min(count, 8), "files to be read at once")
    return trace


def test_slow_readings_hold_up_neither_their_targets_nor_others(service, keep, storage, downloads):
    kept, dropped = (trace_to_bucket(service, keep, storage, name) for name in ("kept", "dropped"))
    keep(ScriptedAgent(service.port, "small"))
    service.good_trace(target="small")
    service.good_trace(target="kept")
    assert service.get_trace(kept)["state"] == "collecting"

    assert service.cancel_trace(dropped)["state"] == "cancelled"
    downloads.set()
    assert service.summary(succeeded(service.wait(kept)))["host_count"] == 40
    assert len(downloaded(storage, "kept")) == 40 and len(downloaded(storage, "dropped")) <= 16


def test_a_reading_that_runs_out_of_time_can_be_done_later(serve, keep, storage, downloads):
    service = serve("--gcs=anonymous", "--read-timeout-ms=3000", env=storage.env)
    trace = succeeded(service.wait(trace_to_bucket(service, keep, storage, "job", 2)))
    assert warning_codes(trace) == ["not_verified"] and not trace["output"]["verified"]
    assert "--read-timeout-ms" in trace["warnings"][0]["message"]
    downloads.set()
    service.flags.pop()
    service.restart()

    summary = service.post(f"/traces/{trace['id']}/summary").expect(200)
    trace = service.get_trace(trace)
    assert summary == service.summary(trace) and summary["host_count"] == 2
    assert (trace["output"]["verified"], trace["warnings"], len(file_names(trace))) == (True, [], 2)


def test_a_crash_during_the_reading_loses_nothing(service, keep, storage, downloads):
    trace = trace_to_bucket(service, keep, storage, "job", 2)
    service.kill()
    downloads.set()
    service.start()
    assert succeeded(service.wait(trace))["output"]["verified"]


def test_reading_again_never_replaces_a_summary_by_a_poorer_one(service, keep):
    keep(Fleet(service.port, 2, DATA))
    trace = service.good_trace()
    again, summary = f"/traces/{trace['id']}/summary", service.summary(trace)
    assert service.post(again).expect(200) == summary
    trace_files(trace)[0].unlink()
    assert "removed or damaged" in service.post(again).problem(422, "no_files")
    assert (service.summary(trace), service.get_trace(trace)) == (summary, trace)


@pytest.mark.parametrize(
    ("bad", "state", "warning"),
    [
        (b"", "empty_trace", "hosts_missing"),
        (DATA[:-9], "corrupt_trace", "hosts_missing"),
        (make_xspace(steps=0), "succeeded", "hosts_without_data"),
        (make_xspace(device=False), "succeeded", "hosts_without_data"),
    ],
    ids=["0 bytes", "cut short", "no events", "no device"],
)
def test_what_some_hosts_lack_is_never_passed_in_silence(service, keep, bad, state, warning):
    for n, data in enumerate([bad, DATA, bad]):
        keep(ScriptedAgent(service.port, data=data, host=f"w{n}", index=n, count=3))
    trace = service.good_trace()
    assert host_states(trace) == {"w0": state, "w1": "succeeded", "w2": state}
    assert warning_codes(trace) == [warning] and service.summary(trace)["steps"]


def test_a_host_that_wrote_nothing_to_the_bucket_is_the_one_that_fails(service, keep, storage):
    def write(location, data):
        if "worker-1" not in location:
            storage.write(location, data)

    keep(Fleet(service.port, 3, DATA, write=write))
    trace = service.good_trace(log_dir="gs://bucket")
    assert list(host_states(trace).values()) == ["succeeded", "no_files", "succeeded"]


def test_a_reading_that_breaks_off_does_not_pass_hosts_that_have_failed(service, keep, storage):
    def write(location, data):
        storage.write(location, data)
        for number in range(100):
            storage.write(location.replace("worker-0", f"zz-stray-{number:02}"), DATA)

    def refuse_the_last(request):
        """Files are read in order, so the host's own has long been judged."""
        if "zz-stray-99" in request.path:
            storage.denied.add("bucket")

    storage.on_request = refuse_the_last
    keep(Fleet(service.port, 1, DATA[:-9], write=write))
    service.wait_for_target()
    failed(service.trace(duration_ms=1, log_dir="gs://bucket"), "corrupt_trace")
    assert any(request.status == 403 for request in storage.requests)


def test_files_of_another_format_are_named_as_that(service, keep, storage):
    def write(location, _):
        storage.write(location.replace(".pb", ".riegeli"), b"\x83\xaf")

    keep(Fleet(service.port, 1, DATA, write=write))
    trace = service.good_trace(log_dir="gs://bucket")
    assert warning_codes(trace) == ["unsupported_format", "not_verified"]
    assert file_names(trace) == ["worker-0.xplane.riegeli"]


def own_trace_id(index):
    return f"{index:026}"


def report_own_trace(service, index, count, state, log_dir, **job):
    identity = {"agent": f"a{index}", "target": "default", "run": "r", "backend": "jax"}
    identity |= {"host": f"w{index}", "index": index, "count": count}
    job = {"log_dir": str(log_dir), "session_id": "s"} | job
    report = {"trace": own_trace_id(index), "state": state, "job": job}
    service.post("/agent/v1/report", identity | report).expect(204)


def test_the_jobs_own_trace_on_many_hosts_is_one_that_reads_each_file_once(service, storage):
    storage.write("gs://bucket/plugins/profile/s/last-weeks-host.xplane.pb", DATA)
    for state in "running", "succeeded":
        for index in range(8):
            if index != 5:
                storage.write(f"gs://bucket/plugins/profile/s/w{index}.xplane.pb", DATA)
            report_own_trace(service, index, 8, state, "gs://bucket")
    trace = succeeded(service.wait(own_trace_id(7)))
    assert service.traces() == [trace] == [service.get_trace(own_trace_id(3))]
    assert host_states(trace) == {f"w{n}": "no_files" if n == 5 else "succeeded" for n in range(8)}
    assert len(downloaded(storage)) == service.summary(own_trace_id(2))["host_count"] == 7
    service.delete(f"/traces/{own_trace_id(4)}").expect(204)
    assert service.traces() == []


def test_a_host_is_neither_failed_nor_passed_by_its_neighbours_file(serve, tmp_path):
    folder = tmp_path / "shared/plugins/profile/s"
    folder.mkdir(parents=True)
    (folder / "w0.xplane.pb").write_bytes(DATA)
    (folder / "w9.xplane.pb").write_bytes(DATA[:-9])
    service = serve("--allow-log-dir", tmp_path / "shared")
    files = [{"name": "w0.xplane.pb", "bytes": len(DATA)}]
    report_own_trace(service, 0, 1, "succeeded", tmp_path / "shared", files=files)
    trace = succeeded(service.wait(own_trace_id(0)))
    assert (file_names(trace), trace["warnings"]) == (["w0.xplane.pb"], [])
    report_own_trace(service, 1, 1, "succeeded", tmp_path / "shared")
    failed(service.wait(own_trace_id(1)), "no_files")
