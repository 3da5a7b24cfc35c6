"""Traces that pathprof did not take."""

import gzip
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from archives import as_tar, as_zip
from harness import PATIENCE, file_names, host_states, run, succeeded, trace_files
from standins import make_xspace

DATA = make_xspace(megabytes=1)
SESSIONS = "run/train/plugins/profile"
TWO_HOSTS = {
    f"{SESSIONS}/2026_01_01_10_00_17/w0.xplane.pb": DATA,
    f"{SESSIONS}/2026_01_01_10_00_18/w1.xplane.pb": DATA,
    "run/notes.txt": b"not a trace",
}


def upload(service, name, data, query="", **options):
    return service.request("PUT", f"/imports/{name}?wait={PATIENCE}{query}", data, **options)


def leftovers(service):
    return [path for path in service.data_dir.glob("*/**/*") if path.is_file()]


def test_curl_uploads_a_file_and_deleting_the_trace_removes_our_copy(serve, tmp_path):
    service, path = serve(), tmp_path / "my host.xplane.pb"
    path.write_bytes(DATA)
    reply = run("curl", "-sS", "--noproxy", "*", "-T", path, f"{service.url}/imports/")
    trace = succeeded(service.wait(json.loads(reply.stdout)))
    assert (trace["source"], trace["output"]["verified"]) == ("import", True)
    assert host_states(trace) == {"my host": "succeeded"} and leftovers(service) == trace_files(
        trace
    )
    assert service.summary(trace)["steps"]["median_ms"] == pytest.approx(10)
    assert service.traces("source=import") == [trace]
    service.delete(f"/traces/{trace['id']}").expect(204)
    assert leftovers(service) == []


@pytest.mark.parametrize(
    ("name", "data", "hosts"),
    [
        ("w0.xplane.pb.gz", gzip.compress(DATA), 1),
        ("logs.zip", as_zip(TWO_HOSTS), 2),
        ("logs.tar", as_tar(TWO_HOSTS, "w"), 2),
        ("logs.tar.gz", as_tar(TWO_HOSTS), 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_gives_the_trace_that_it_holds(serve, name, data, hosts):
    service = serve()
    trace = succeeded(upload(service, name, data, "&labels=" + quote('{"step": 7}')).expect(201))
    assert file_names(trace) == ["w0.xplane.pb", "w1.xplane.pb"][:hosts]
    assert [file.read_bytes() for file in trace_files(trace)] == [DATA] * hosts
    assert trace["labels"] == {"step": "7"} and service.summary(trace)["host_count"] == hosts


def test_what_holds_no_trace_is_refused_and_leaves_nothing(serve):
    service = serve()
    runs = {f"{phase}/plugins/profile/s/w0.xplane.pb": DATA for phase in ("prefill", "decode")}
    for name, data, status, code, part in [
        ("notes.zip", as_zip({"notes.txt": b"text"}), 422, "no_files", "notes.zip"),
        ("trace.json.gz", gzip.compress(b"{}"), 422, "unsupported_format", ".xplane.pb"),
        ("cut.tar.gz", as_tar(TWO_HOSTS)[:2000], 422, "corrupt_trace", "cut.tar.gz"),
        ("out.tar.gz", as_tar({"../../w0.xplane.pb": DATA}), 400, "invalid_request", ".."),
        ("two.zip", as_zip(runs), 400, "invalid_request", "prefill"),
        ("..%2Fw0.xplane.pb", DATA, 400, "invalid_request", "slash"),
        ("cut.xplane.pb", DATA[:-9], 422, "corrupt_trace", "cut.xplane.pb"),
        ("notes.txt", b"not a trace", 422, "corrupt_trace", "notes"),
        ("notes.gz", gzip.compress(b"not a trace"), 422, "corrupt_trace", "notes"),
        ("idle.xplane.pb", make_xspace(steps=0), 422, "empty_trace", "event"),
        (
            "bad.zip",
            as_zip({"a.xplane.pb": b"", "b.xplane.pb": b"junk"}),
            422,
            "corrupt_trace",
            "b.xplane.pb",
        ),
    ]:
        detail = upload(service, name, data).problem(status, code)
        assert part in detail and str(service.data_dir) not in detail
    assert service.traces() == leftovers(service) == []


def test_a_location_that_holds_no_trace_is_refused_and_leaves_no_record(serve, storage, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in "w0.xplane.pb", "notes.txt":
        (tmp_path / "logs" / name).write_text("not a trace")
    storage.write("gs://bucket/logs/w0.xplane.pb", b"not a trace")
    service = serve("--allow-log-dir", tmp_path / "logs", "--gcs=anonymous", env=storage.env)
    for location, code in {
        f"{tmp_path}/logs": "corrupt_trace",
        f"{tmp_path}/logs/w0.xplane.pb": "corrupt_trace",
        f"{tmp_path}/logs/notes.txt": "unsupported_format",
        "gs://bucket/logs": "corrupt_trace",
    }.items():
        service.post("/imports", {"location": location}).problem(422, code)
    assert service.traces() == []


def test_one_good_host_makes_a_trace_and_the_others_are_named(serve):
    files = {"a.xplane.pb": DATA[:-9], "b.xplane.pb": DATA}
    trace = succeeded(upload(serve(), "logs.zip", as_zip(files)).expect(201))
    assert host_states(trace) == {"a": "corrupt_trace", "b": "succeeded"}


def test_a_repeat_with_the_same_key_gives_the_first_trace(serve):
    service, key = serve(), {"Idempotency-Key": "nightly-7"}
    first = upload(service, "w0.xplane.pb", DATA, headers=key).expect(201)
    assert upload(service, "w0.xplane.pb", DATA, headers=key).expect(200) == first
    service.restart()
    assert leftovers(service) == trace_files(first)


def test_files_in_an_allowed_folder_are_read_in_place_and_never_removed(serve, tmp_path):
    for name, data in TWO_HOSTS.items():
        Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, name).write_bytes(data)
    service = serve("--allow-log-dir", tmp_path / "run", "--keep-bytes=1")

    def import_from(location):
        return service.post(f"/imports?wait={PATIENCE}", {"location": str(location)})

    trace = succeeded(import_from(tmp_path / "run").expect(201))
    assert service.get(f"/traces/{trace['id']}/files/w1.xplane.pb").body == DATA
    assert service.summary(trace)["host_count"] == 2
    one = succeeded(import_from(tmp_path / next(iter(TWO_HOSTS))).expect(201))
    assert file_names(one) == ["w0.xplane.pb"]
    report = service.get(f"/traces/{trace['id']}/report?base={one['id']}")
    assert report.headers.get_content_type() == "text/html"
    assert "<h1>run</h1>" in report.text and '"w0.xplane.pb"' in report.text
    service.delete(f"/traces/{trace['id']}").expect(204)
    assert all(Path(tmp_path, name).exists() for name in TWO_HOSTS)
    import_from(tmp_path).problem(403, "log_dir_not_allowed")
    assert "--gcs" in import_from("gs://bucket/run").problem(400, "invalid_request")


def test_a_trace_in_a_bucket_is_found_below_its_log_folder(serve, storage):
    for name, data in TWO_HOSTS.items():
        storage.write(f"gs://bucket/{name}", data)
    service = serve("--gcs=anonymous", env=storage.env)
    body = {"location": "gs://bucket/run/", "labels": {"from": "colleague"}}
    trace = succeeded(service.post(f"/imports?wait={PATIENCE}", body).expect(201))
    assert trace["output"]["location"] == f"gs://bucket/{SESSIONS}/2026_01_01_10_00_17"
    assert service.summary(trace)["host_count"] == 2 and trace["labels"] == body["labels"]
    service.post("/imports", {"location": "gs://bucket/other"}).problem(422, "no_files")
