"""pathwaysutils' HTTP interface, from both sides: the http:// route and POST /profiling."""

import pytest
from harness import failed, file_names, nowhere, succeeded, trace_files, wait_until, warning_codes
from standins.pathways_cluster import worker_file

LOGS = "gs://bucket/logs"


@pytest.fixture
def web(serve, profiling_server, storage):
    def start(*flags, gcs="anonymous", env=None):
        flags = ["--target", profiling_server.url, "--log-dir", LOGS, "--gcs", gcs, *flags]
        return serve(*flags, env=storage.env | (env or {}))

    return start


def test_the_folder_that_the_job_picks_is_found(web, profiling_server, storage):
    service = web(env={"http_proxy": f"http://{nowhere()}"})
    storage.write(f"{LOGS}/plugins/profile/9999_older/a.xplane.pb", b"")
    first, second = service.good_trace(duration_ms=30), service.good_trace()
    assert profiling_server.requests[0] == {"duration_ms": 30, "repository_path": LOGS}
    assert first["output"]["location"] != second["output"]["location"]
    for trace in first, second:
        assert storage.read(f"{trace['output']['location']}/{worker_file(0)}")
        assert trace["output"]["verified"] and worker_file(0) in file_names(trace)


def test_without_a_listing_the_folder_is_unknown(web):
    trace = web(gcs="off").good_trace()
    assert trace["output"]["location"] == f"{LOGS}/plugins/profile"
    assert not trace["output"]["verified"]
    assert "location_unknown" in warning_codes(trace)


def test_completed_without_files_is_a_failure(web, profiling_server):
    profiling_server.files = {}
    failed(web().trace(duration_ms=10), "no_files")


def test_the_jobs_token_is_sent(web, profiling_server):
    profiling_server.token = "token-of-the-job"
    error = failed(web().trace(duration_ms=10), "target_error")
    assert "PATHWAYS_PROFILING_AUTH_TOKEN" in error["message"] + error["hint"]
    service = web(env={"PATHWAYS_PROFILING_AUTH_TOKEN": profiling_server.token})
    service.with_token(profiling_server.token).good_trace()


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("busy", "target_error"),
        ("garbage", "target_error"),
        ("cut", "target_unreachable"),
        ("hang", "timeout"),
    ],
)
def test_a_fault_ends_the_trace_and_is_not_retried(web, profiling_server, fault, code):
    service = web("--collect-timeout-ms", 2000)
    profiling_server.fault = fault
    failed(service.trace(duration_ms=10), code)
    assert len(profiling_server.requests) == 1
    profiling_server.fault = None
    wait_until(lambda: not profiling_server.capturing)
    service.good_trace()


def test_an_unreachable_server_fails_with_a_hint(web, profiling_server):
    profiling_server.kill()
    failed(web().trace(), "target_unreachable")


def test_an_open_ended_trace_is_refused_since_nothing_could_stop_it(web):
    assert "duration_ms" in web().post("/traces", {"duration_ms": 0}).expect(400)["detail"]


def test_a_stop_cannot_cut_it_short_and_keeps_the_data(web, profiling_server):
    service = web()
    trace = service.start_trace(duration_ms=500)
    wait_until(lambda: profiling_server.requests)
    assert file_names(succeeded(service.stop_trace(trace)))


def test_after_a_cancel_the_target_drains_until_the_job_is_done(web, profiling_server):
    service = web()
    profiling_server.fault = "hang"
    trace = service.start_trace(duration_ms=10)
    wait_until(lambda: profiling_server.capturing)
    assert service.cancel_trace(trace)["state"] == "cancelled"
    service.wait_for_target(state="draining")
    service.post("/traces").problem(409, "target_busy")
    profiling_server.fault = None
    service.good_trace()


def test_post_profiling_blocks_and_answers_as_pathwaysutils_does(service, host):
    body = {"duration_ms": 50, "repository_path": f"{service.data_dir}/traces/mine "}
    assert service.post("/profiling", body).expect(200)["response"] == "profiling completed"
    (trace,) = service.traces()
    assert trace_files(succeeded(trace))[0].is_relative_to(service.data_dir / "traces/mine")
    assert host.requests[0].opts.duration_ms == 50


def test_post_profiling_never_answers_200_without_a_trace(service, host):
    body = {"duration_ms": 10, "repository_path": LOGS}
    host.fault = "error"
    reply = service.post("/profiling", body)
    assert reply.status >= 500 and host.error in reply.json["detail"]
    service.post("/profiling", body | {"repository_path": "/"}).problem(403, "log_dir_not_allowed")
    service.wait_for_target()
    service.start_trace(duration_ms=0)
    service.post("/profiling", body).problem(409, "target_busy")
