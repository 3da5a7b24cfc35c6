"""Names, labels, uploads and a job's locations stay inside the allowed folders, and stay text."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from faults import ScriptedAgent
from harness import failed, file_names, succeeded, trace_files, wait_until
from standins import make_xspace

PRIVATE = make_xspace("private-host")
JOB_TRACE = "01J00000000000000000000000"
JOB = {"agent": "a", "target": "job", "run": "r", "host": "h", "backend": "jax"}
FORGED = 'x"} 1\nforged 1\r\n\x1b[2J\x7f\u0085\u009b\u2028%s%n'


@pytest.fixture
def outside(tmp_path):
    """A folder that is not allowed, with a trace in it. It must be the same afterwards."""
    folder = tmp_path / "outside"
    file = folder / "plugins/profile/s/private.xplane.pb"
    file.parent.mkdir(parents=True)
    file.write_bytes(PRIVATE)
    before = sorted(folder.rglob("*"))
    yield folder
    assert sorted(folder.rglob("*")) == before and file.read_bytes() == PRIVATE


def traces_folder(service):
    folder = service.data_dir / "traces"
    folder.mkdir(exist_ok=True)
    return folder


def report_own_trace(service, **job):
    files = [{"name": "private.xplane.pb", "bytes": len(PRIVATE)}]
    report = {"trace": JOB_TRACE, "state": "succeeded", "job": {"files": files} | job}
    service.post("/agent/v1/report", JOB | report).expect(204)
    return service.wait(JOB_TRACE)


def check_unreadable(service, trace):
    for name in {*file_names(trace), "private.xplane.pb"}:
        assert service.get(f"/traces/{trace['id']}/files/{quote(name, '')}").status in (403, 404)
    assert service.get(f"/traces/{trace['id']}/perfetto").status in (403, 404)


def test_a_request_cannot_place_a_trace_outside(service, host, outside):
    inside = traces_folder(service)
    (inside / "link").symlink_to(outside)
    (inside / "dangling").symlink_to(outside / "new")
    (inside / "deep").mkdir()
    (inside / "deep/plugins").symlink_to(outside / "plugins")
    log_dirs = [outside, f"file://{outside}", f"{inside}-2", f"{inside}\0/..", service.data_dir]
    log_dirs += [f"{inside}/{rest}" for rest in ("link", "link/new", "dangling", "deep")]
    log_dirs += [f"{inside}/{rest}/../../../outside" for rest in (".", "new/..")]
    for log_dir in log_dirs:
        assert service.post("/traces", {"log_dir": str(log_dir)}).status in (400, 403), log_dir
    for name in ("..", ".", "../x", "a/../../x", str(outside), "a\\b", "a\nb", "a\0"):
        assert service.post("/traces", {"session_id": name}).status == 400, name
    assert service.traces() == [] and host.captures == []


@pytest.mark.parametrize("query", ["", "?write=job"])
def test_a_link_made_after_the_request_is_not_followed(serve, host, outside, query):
    service = serve("--target", host.url + query)
    first = service.start_trace(duration_ms=0)
    log_dir = traces_folder(service) / "later"
    second = service.start_trace(duration_ms=1, queue=True, log_dir=str(log_dir))
    log_dir.symlink_to(outside)
    service.cancel_trace(first)
    failed(service.wait(second), "storage_error")


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_link_in_place_of_a_result_is_not_followed(service, outside, tmp_path, what):
    trace = service.good_trace()
    file = trace_files(trace)[0]
    decoy = outside / "plugins/profile/s" / file.name
    decoy.write_bytes(PRIVATE)
    replaced, link = (file, decoy) if what == "file" else (file.parent, decoy.parent)
    replaced.rename(tmp_path / "moved")
    replaced.symlink_to(link)
    check_unreadable(service, trace)
    service.delete(f"/traces/{trace['id']}").expect(204)
    decoy.unlink()  # Which fails if the service has done so.


def test_a_url_names_only_recorded_files(service):
    trace = service.good_trace()
    (trace_files(trace)[0].parent / "other").write_text("not recorded")
    database = "../../../../pathprof.db"
    for name in ("other", database, quote(database, ""), f"{file_names(trace)[0]}%00", "%2e%2e"):
        assert service.get(f"/traces/{trace['id']}/files/{name}").status in (400, 404), name


def test_a_hosts_name_cannot_steer_its_upload(serve, keep, outside):
    service = serve()
    names = ["..", "../../../../../../outside/x", f"{outside}/x", ".pathprof-part-1-0", "é" * 128]
    names += ["a/b", "a_b", "a:b"]
    for index, name in enumerate(names):
        keep(ScriptedAgent(service.port, host=name, index=index, count=len(names)))
    service.wait_for_hosts(len(names))
    trace = service.good_trace()
    written = [path for path in traces_folder(service).rglob("*") if path.is_file()]
    assert sorted(written) == sorted(trace_files(trace)) and len(written) == len(names)
    assert {path.parent for path in written} == {Path(trace["output"]["location"])}


def test_only_an_enlisted_agent_can_upload_and_only_in_time(serve, keep):
    service = serve()
    agent = keep(ScriptedAgent(service.port))
    stranger = keep(ScriptedAgent(service.port, "other"))
    service.wait_for_target()

    def upload(sender):
        path = f"/agent/v1/traces/{trace['id']}/file?agent={sender.identity['agent']}"
        service.request("PUT", path, PRIVATE).problem(409, "wrong_state")

    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: agent.starts)
    upload(stranger)
    trace = succeeded(service.stop_trace(trace))
    upload(agent)
    assert trace_files(trace)[0].read_bytes() == agent.data


@pytest.mark.parametrize(
    "job",
    [
        {"log_dir": "{outside}", "session_id": "s"},
        {"log_dir": "{inside}/link", "session_id": "s"},
        {"log_dir": "{inside}/../../../outside", "session_id": "s"},
        {"log_dir": "{inside}", "session_id": "../../link/plugins/profile/s"},
        {"log_dir": "{inside}", "session_id": "linked"},
        {"log_dir": "{inside}", "session_id": "real"},
    ],
    ids=lambda job: "+".join(job.values()),
)
def test_a_jobs_own_trace_gives_no_access_to_its_location(serve, outside, job):
    service = serve("--keep-bytes=1")
    inside, private = traces_folder(service), outside / "plugins/profile/s"
    (inside / "link").symlink_to(outside)
    (inside / "plugins/profile/real").mkdir(parents=True)
    (inside / "plugins/profile/real/private.xplane.pb").symlink_to(private / "private.xplane.pb")
    (inside / "plugins/profile/linked").symlink_to(private)
    names = ["private.xplane.pb", "../linked/private.xplane.pb"]
    trace = report_own_trace(
        service,
        files=[{"name": name, "bytes": len(PRIVATE)} for name in names],
        **{key: value.format(outside=outside, inside=inside) for key, value in job.items()},
    )
    assert not trace["output"]["verified"]
    check_unreadable(service, trace)
    service.get(f"/traces/{JOB_TRACE}/summary").problem(404, "not_found")
    service.delete(f"/traces/{JOB_TRACE}").expect(204)


def test_a_job_cannot_have_another_traces_files_deleted(service):
    ours = service.good_trace()
    job = {key: ours["options"][key] for key in ("log_dir", "session_id")}
    job["files"] = ours["output"]["files"]
    assert file_names(report_own_trace(service, **job)) == file_names(ours)
    service.delete(f"/traces/{JOB_TRACE}").expect(204)
    assert trace_files(ours)[0].exists()


def test_a_bucket_outside_the_list_is_never_read(serve, storage):
    service = serve("--gcs=anonymous", "--allow-log-dir=gs://bucket/ours", env=storage.env)
    storage.write("gs://bucket/theirs/plugins/profile/s/private.xplane.pb", PRIVATE)
    for log_dir in ("gs://bucket/theirs", "gs://bucket/ours/../theirs", "gs://bucket/ours-2"):
        check_unreadable(service, report_own_trace(service, log_dir=log_dir, session_id="s"))
        service.delete(f"/traces/{JOB_TRACE}").expect(204)
    assert storage.requests == []


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_text_forges_a_log_line_or_a_metric(serve, host, keep, log_format):
    token = "a-token-that-must-stay-secret"
    service = serve("--target", host.url, f"--log-format={log_format}", token=token)
    host.fault, host.error = "error", FORGED
    assert "forged" in failed(service.trace(duration_ms=1), "target_error")["message"]
    failure = {"state": "failed", "error": {"code": FORGED, "message": FORGED}}
    own = {"trace": JOB_TRACE, "job": {"log_dir": "/x"}}
    service.post("/agent/v1/report", JOB | own | failure).expect(204)
    service.wait(JOB_TRACE)
    # Whether these are refused or taken, they must stay text.
    for field in ("target", "host", "run", "agent", "backend"):
        poll = JOB | {"target": field, "leaving": True, field: FORGED}
        assert service.post("/agent/v1/poll", poll).status in (200, 400)
    for request in (
        {"target": FORGED},
        {FORGED: 1},
        {"labels": {FORGED: FORGED}, "duration_ms": 1},
        {"log_dir": f"gs://bucket/{FORGED}", "duration_ms": 1},
    ):
        assert service.post("/traces?wait", request).status in (201, 400)
    alert = {"labels": {"alertname": FORGED, "pathprof_target": FORGED}}
    service.post("/hooks/alertmanager", {"alerts": [alert]}).expect(200)
    service.post("/rules", {"name": FORGED, "every_ms": 1000}).expect(400)
    service.get(f"/traces/{quote(FORGED, '')}")
    service.with_token(token + "x").get("/traces").expect(401)

    metrics = service.get("/metrics").text
    sample = r'pathprof_\w+(\{(\w+="[\w.+-]*",?)+\})? [\d.e+-]+'
    assert all(re.fullmatch(f"# .*|{sample}", line) for line in metrics.splitlines()), metrics
    service.stop()
    log = service.output
    assert log.count("forged") >= 2
    for line in log.splitlines():
        assert line.replace("\x7f", "").isprintable(), line  # JSON has DEL as it is.
        assert json.loads(line) if log_format == "json" else re.match(r"\d{4}-\S+Z \w+ ", line)
    stored = b"".join(path.read_bytes() for path in service.data_dir.glob("pathprof.db*"))
    assert token not in log + metrics and token.encode() not in stored
