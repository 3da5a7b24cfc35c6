"""What the service makes of the files: verification, downloads, summary, comparison, Perfetto."""

import gzip
import json
import random

import pytest
from harness import ask_pathprof, failed, file_names, trace_files, warning_codes
from standins import JaxHost, grpc_target, make_xspace

GOOD = make_xspace()


def file_path(trace, name=None):
    return f"/traces/{trace['id']}/files/{name or file_names(trace)[0]}"


@pytest.mark.parametrize("write", ["", "?write=job"])
@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty_trace"),
        (make_xspace(steps=0), "empty_trace"),
        (GOOD[: len(GOOD) // 2], "corrupt_trace"),
        (b"<html>Not a trace</html>", "corrupt_trace"),
    ],
    ids=["no bytes", "no events", "truncated", "foreign"],
)
def test_a_bad_file_fails_the_trace(serve, host, write, data, code):
    service = serve("--target", host.url + write)
    host.data = data
    failed(service.trace(duration_ms=10), code)
    host.data = GOOD
    service.good_trace()


def test_a_file_that_never_arrived_fails_the_trace(serve, host, storage):
    host.fault = "lose"
    service = serve("--target", host.url, "--gcs", "anonymous", env=storage.env)
    failed(service.trace(duration_ms=10, log_dir="gs://bucket"), "no_files")


@pytest.mark.parametrize("data", [GOOD[:-1], b"\xff" * 64], ids=["cut short", "noise"])
def test_one_hosts_bad_file_fails_only_that_host(serve, keep, data):
    hosts = [keep(JaxHost(each)) for each in (data, GOOD)]
    service = serve("--target", grpc_target(hosts))
    trace = service.good_trace()
    bad, good = (f"127.0.0.1_{host.port}.xplane.pb" for host in hosts)
    assert [host["state"] for host in trace["hosts"]] == ["failed", "succeeded"]
    error = trace["hosts"][0]["error"]
    assert error["code"] == "corrupt_trace" and bad in error["message"]
    assert warning_codes(trace) == ["hosts_missing"] and trace["output"]["verified"]
    assert [file["name"] for file in trace["output"]["files"] if file.get("damaged")] == [bad]
    assert service.summary(trace)["host_count"] == 1
    assert service.get(f"/traces/{trace['id']}/perfetto").status == 200
    assert [service.get(file_path(trace, name)).body for name in (bad, good)] == [data, GOOD]


def test_a_download_is_the_file(service, host):
    trace = service.good_trace()
    reply = service.get(file_path(trace))
    assert (reply.status, reply.body) == (200, host.data)
    assert reply.headers["Accept-Ranges"] == "bytes"
    assert reply.headers.get_content_type() == "application/octet-stream"
    head = service.request("HEAD", file_path(trace))
    assert (head.status, head.headers["Content-Length"]) == (200, str(len(host.data)))


def test_ranges(service, host):
    path, size = file_path(service.good_trace()), len(host.data)
    rng = random.Random(4)
    cases = {"0-0": (0, 0), "10-": (10, size - 1), "-7": (size - 7, size - 1)}
    cases |= {f"-{size + 1}": (0, size - 1), f"5-{2**62}": (5, size - 1)}
    for first, last in (sorted(rng.sample(range(size), 2)) for _ in range(20)):
        cases[f"{first}-{last}"] = first, last
    for wanted, (first, last) in cases.items():
        reply = service.get(path, headers={"Range": f"bytes={wanted}"})
        assert (reply.status, reply.body) == (206, host.data[first : last + 1]), wanted
        assert reply.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
    beyond = service.get(path, headers={"Range": f"bytes={size}-"})
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
    for ignored in "lines=1-2", "bytes=0-1,5-6", "bytes=x":
        assert service.get(path, headers={"Range": ignored}).body == host.data


def test_only_recorded_files_can_be_downloaded(service):
    trace = service.good_trace()
    (path,) = trace_files(trace)
    path.with_name("other.txt").write_text("private")
    for name in "other.txt", "..", "..%2F..%2F..%2F..%2Fpathprof.db", "%2Fetc":
        service.get(file_path(trace, name)).problem(404, "not_found")
    path.unlink()
    service.get(file_path(trace)).problem(404, "not_found")
    path.symlink_to(service.data_dir / "pathprof.db")
    assert service.get(file_path(trace)).status in (403, 404)


def test_the_summary_is_that_of_the_command_and_outlives_the_files(service):
    trace = service.good_trace()
    summary = service.summary(trace)
    assert summary["events"] == 30
    shares = {finding["code"]: finding["percent"] for finding in summary["findings"]}
    assert shares == {"collective_bound": 20, "copy_bound": 10, "host_bound": 10}
    steps = summary["steps"]
    assert (steps["source"], steps["count"], steps["median_ms"]) == ("steps_line", 5, 10)
    largest = {"name": "fusion.1", "self_ms": 30, "total_ms": 30, "count": 5}
    assert summary["top_ops"][0].items() >= largest.items()
    assert summary["devices"][0]["busy_percent"] == pytest.approx(100 * 45 / 49, abs=0.1)
    assert summary == ask_pathprof("summary", *trace_files(trace))

    trace_files(trace)[0].unlink()
    service.restart()
    assert service.summary(trace) == summary


def test_a_real_tpu_trace_is_summarised(service, host, samples):
    name = "tpu_v6e_inference.xplane.pb"
    host.data = (samples / "xplanes" / name).read_bytes()
    reference = json.loads((samples / "xplanes/REFERENCE.json").read_text())[name]
    assert service.summary(service.good_trace())["events"] == reference["events"]


def test_a_finding_that_makes_the_trace_misleading_is_a_warning(service, host):
    host.data = make_xspace(warnings=["Trace buffers overflowed: 1000 events were dropped"])
    trace = service.good_trace()
    assert warning_codes(trace) == ["events_dropped"]
    host.data = make_xspace(idle_ms=100)
    trace = service.good_trace()
    assert [finding["code"] for finding in service.summary(trace)["findings"]] == [
        "host_bound",
        "device_mostly_idle",
    ]
    assert trace["warnings"] == []


def test_results_need_an_ended_trace(service):
    base = service.good_trace()
    live = service.start_trace(duration_ms=0)
    for result in "summary", "perfetto", f"compare?base={base['id']}":
        service.get(f"/traces/{live['id']}/{result}").problem(409, "wrong_state")
    assert "base" in service.get(f"/traces/{base['id']}/compare").problem(400, "invalid_request")
    service.get(f"/traces/{base['id']}/compare?base={'0' * 26}").problem(404, "not_found")


def test_a_comparison_is_per_step(service, host):
    base = service.good_trace()
    host.data = make_xspace(steps=12, ops_ms={"fusion.1": 6, "all-reduce.2": 7, "copy.3": 1})
    slower = service.good_trace()
    change = service.get(f"/traces/{slower['id']}/compare?base={base['id']}").expect(200)
    step = {"base_ms": 10, "ms": 15, "change_ms": 5, "change_percent": 50, "noise_ms": 0.2}
    largest = {"name": "all-reduce.2", "base_ms": 2, "ms": 7, "change_ms": 5}
    assert (change["step"], change["significant"]) == (step, True)
    assert change["ops"][0].items() >= largest.items()


def test_perfetto_holds_every_event_of_every_host(serve, keep):
    hosts = [keep(JaxHost(make_xspace(f"worker-{n}", megabytes=n))) for n in range(2)]
    service = serve("--target", grpc_target(hosts))
    trace = service.good_trace()
    reply = service.get(f"/traces/{trace['id']}/perfetto")
    events = json.loads(gzip.decompress(reply.body))["traceEvents"]
    assert sum(event["ph"] != "M" for event in events) == service.summary(trace)["events"] == 30_060
