"""Where a trace may go: the allow-list, and names that no second trace can take."""

import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import PATIENCE, failed, nowhere, succeeded, trace_files, wait_until
from standins import make_xspace


def refusal(service, **fields):
    """The reason for a 403, which a dry run gives too."""
    service.post("/traces?dry_run=true", fields).problem(403, "log_dir_not_allowed")
    return service.post("/traces", fields).problem(403, "log_dir_not_allowed")


@pytest.fixture
def allowed(tmp_path):
    (tmp_path / "allowed").mkdir()
    return tmp_path / "allowed"


@pytest.fixture
def strict(serve, host, allowed):
    return serve(
        *("--target", host.url, "--target", f"pw=ifrt://{nowhere()}", "--allow-proxy-session"),
        *("--allow-log-dir", allowed, "--allow-log-dir", "gs://team"),
        *("--allow-log-dir", "gs://shared/ours/"),
    )


def test_a_second_trace_cannot_overwrite_the_first(service, host):
    first = service.good_trace(session_id="run")
    before, host.data = host.data, b"other"
    assert "run" in service.post("/traces", {"session_id": "run"}).problem(409, "name_taken")
    assert trace_files(first)[0].read_bytes() == before


def test_a_folder_that_exists_is_taken_under_any_spelling(strict, allowed):
    (allowed / "logs/plugins/profile/theirs").mkdir(parents=True)
    (allowed / "alias").symlink_to(allowed / "logs")
    strict.start_trace(log_dir=f"{allowed}/logs", session_id="reserved", delay_ms=600_000)
    for log_dir in "logs", "logs/", "./logs", "/logs", "alias":
        for name in "theirs", "reserved":
            fields = {"log_dir": f"{allowed}/{log_dir}", "session_id": name}
            strict.post("/traces", fields).problem(409, "name_taken")
    strict.good_trace(log_dir=str(allowed), session_id="theirs")


def test_a_folder_is_reserved_across_targets(strict):
    fields = {"log_dir": "gs://team", "session_id": "run", "delay_ms": 600_000}
    strict.start_trace(**fields)
    strict.post("/traces", fields | {"target": "pw"}).problem(409, "name_taken")


def test_local_folders_must_lie_under_an_allowed_one(strict, allowed, tmp_path, host):
    for log_dir in tmp_path, f"{allowed}-other", strict.data_dir, "/":
        assert str(log_dir) in refusal(strict, log_dir=str(log_dir))
    assert host.captures == []
    for log_dir in allowed, allowed / "new/and deep é", strict.data_dir / "traces/mine":
        trace = strict.good_trace(log_dir=str(log_dir))
        assert trace_files(trace)[0].parents[3] == log_dir


def test_no_path_climbs_out(strict, allowed):
    for log_dir in "../", f"{allowed}/../outside", f"{allowed}/a/../..", "gs://team/../other":
        assert ".." in refusal(strict, log_dir=log_dir)


def test_no_symlink_leads_out(strict, allowed, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (allowed / "link").symlink_to(outside)
    (allowed / "dangling").symlink_to(outside / "not-yet")
    (allowed / "deep").mkdir()
    (allowed / "deep/plugins").symlink_to(outside)
    assert "symbolic link" in refusal(strict, log_dir=f"{allowed}/link")
    for log_dir in "link/below", "dangling", "deep":
        refusal(strict, log_dir=f"{allowed}/{log_dir}")
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("log_dir", ["gs:/bucket", "gs://", "GS://team", "s3://team", "logs"])
def test_a_malformed_location_is_explained(service, log_dir):
    detail = service.post("/traces", {"log_dir": log_dir}).problem(400, "invalid_request")
    assert "log_dir" in detail and "gs://" in detail


def test_buckets_match_by_whole_segments(strict):
    for log_dir in "gs://team", "gs://team/a/b", "gs://shared/ours", "gs://shared/ours/a":
        assert strict.dry_run(log_dir=log_dir)["options"]["log_dir"] == log_dir
    for log_dir in "gs://team-other", "gs://tea", "gs://shared", "gs://shared/ours-too":
        assert log_dir in refusal(strict, log_dir=log_dir)


def test_any_bucket_passes_until_one_is_named(serve, host):
    assert serve("--target", host.url).dry_run(log_dir="gs://any")
    env = {"PATHWAYS_PROFILING_ALLOWED_GCS_BUCKETS": "gs://one, gs://two/logs"}
    service = serve("--target", host.url, env=env)
    assert service.dry_run(log_dir="gs://two/logs/a")
    refusal(service, log_dir="gs://one-more")


def test_once_the_default_is_a_bucket_no_request_leads_to_another(serve, host):
    flags = ["--target", host.url, "--target", f"pw=ifrt://{nowhere()}", "--allow-proxy-session"]
    service, other = serve(*flags, "--log-dir", "gs://team/logs"), "gs://other"
    raw = {"traceLocation": "gs://team/logs", "xprofTraceOptions": {"traceDirectory": other}}
    for fields in [
        {"log_dir": other},
        {"repository_path": "gs://team-other"},
        {"target": "pw", "profile_request": raw},
        {"advanced_configuration": {"pathways_profile_request": json.dumps(raw)}},
        {"advanced_configuration": {"a_key_of_next_year": other}},
    ]:
        assert "--allow-log-dir" in refusal(service, **fields)
        service.post("/profiling", fields).problem(403, "log_dir_not_allowed")
        rule = {"name": "r", "every_ms": 60_000, "trace": fields}
        service.post("/rules", rule).problem(403, "log_dir_not_allowed")
    alerts = {"alerts": [{"labels": {"alertname": "Slow"}}]}
    service.post(f"/hooks/alertmanager?log_dir={other}", alerts).problem(403, "log_dir_not_allowed")
    assert service.traces() == [] and service.dry_run(log_dir="gs://team/mine")
    service.flags += ["--allow-log-dir", other]
    service.restart()
    assert service.dry_run(log_dir=other)


def test_what_was_accepted_before_a_restart_faces_the_new_list(serve, host):
    service = serve("--target", host.url, "--max-auto-percent=100")
    fields = {"log_dir": "gs://bucket", "duration_ms": 1}
    waiting = service.start_trace(delay_ms=3000, **fields)
    service.post("/rules", {"name": "r", "every_ms": 3000, "trace": fields}).expect(201)
    service.flags += ["--log-dir", "gs://team"]
    service.restart()
    assert "outside the allowed" in failed(service.wait(waiting), "storage_error")["message"]
    wait_until(lambda: "outside the allowed" in service.get("/rules").text)
    assert host.captures == []


def test_what_others_put_in_another_bucket_is_still_read(serve, storage):
    storage.write("gs://bucket/plugins/profile/s/w0.xplane.pb", make_xspace())
    service = serve("--log-dir", "gs://team", "--gcs=anonymous", env=storage.env)
    report = {"agent": "a", "target": "job", "run": "r", "host": "w0", "backend": "jax"}
    report |= {
        "trace": "0" * 26,
        "state": "succeeded",
        "job": {"log_dir": "gs://bucket", "session_id": "s"},
    }
    service.post("/agent/v1/report", report).expect(204)
    imported = service.post(f"/imports?wait={PATIENCE}", {"location": "gs://bucket"}).expect(201)
    for trace in service.wait(report["trace"]), imported:
        assert succeeded(trace)["output"]["verified"]
        assert service.get(f"/traces/{trace['id']}/files/w0.xplane.pb").body == make_xspace()


@pytest.mark.parametrize(
    "raw",
    [
        {"traceLocation": "gs://team-other"},
        {"traceLocation": "gs://team/../other"},
        {"traceLocation": "gs://team", "xprofTraceOptions": {"traceDirectory": "gs://other"}},
        {"traceLocation": "gs://team", "xprof_trace_options": {"trace_directory": "gs://other"}},
        {"traceLocation": "gs://team", "trace_location": "gs://other"},
        {"traceLocation": "gs://team", "xprofTraceOptions": {"traceDirectory": "/etc"}},
        {"traceLocation": "gs://team", "xprofTraceOptions": {"traceSessionName": "../../../x"}},
    ],
    ids=range(7),
)
def test_raw_requests_face_the_allow_list(strict, raw):
    hidden = {"pathways_profile_request": json.dumps(raw)}
    for fields in {"target": "pw", "profile_request": raw}, {"advanced_configuration": hidden}:
        assert strict.post("/traces", fields).status in (400, 403), fields
    assert strict.traces() == []


def test_an_allowed_raw_request_passes_and_an_unreadable_one_does_not(strict):
    raw = {"traceLocation": "gs://team/a", "xprofTraceOptions": {"traceDirectory": "gs://team/a"}}
    assert strict.dry_run(target="pw", profile_request=raw)["profile_request"] == raw
    assert strict.dry_run(advanced_configuration={"pathways_profile_request": json.dumps(raw)})
    for text in (
        "traceLocation: gs://other",
        '{"traceLocation":"gs://x","traceLocation":"gs://team"}',
    ):
        reply = strict.post(
            "/traces", {"advanced_configuration": {"pathways_profile_request": text}}
        )
        assert "pathways_profile_request" in reply.problem(400, "invalid_request")


def test_the_default_location_can_be_moved(serve, host, tmp_path):
    log_dir = tmp_path / "my logs"
    xprof = "http://127.0.0.1:8791"
    output = serve(
        "--target", host.url, "--log-dir", log_dir, "--xprof-url", f"{xprof}/"
    ).good_trace(session_id="run")["output"]
    assert Path(output["location"]) == log_dir / "plugins/profile/run"
    assert output["xprof_url"].startswith(f"{xprof}/?session_path=")
    assert parse_qs(urlsplit(output["xprof_url"]).query) == {"session_path": [output["location"]]}
