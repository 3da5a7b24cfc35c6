"""The Pathways form of a request, and the ifrt:// route to the stand-in proxy."""

import json

import pytest
from harness import failed, file_names, nowhere, succeeded, wait_until, warning_codes
from standins.pathways_cluster import CLIENT_FILE, cluster_files, worker_file
from standins.pathways_proxy import PROTOCOLS

LOGS = "gs://bucket/logs"


@pytest.fixture
def service(serve, proxy, storage):
    flags = ["--allow-proxy-session", "--log-dir", LOGS, "--gcs", "anonymous"]
    return serve("--target", proxy.url, *flags, env=storage.env)


def exactly(document):
    """Tells 2 from 2.0 and 1 from true."""
    return json.dumps(document, sort_keys=True)


def begin(service, proxy, **fields):
    earlier = proxy.starts
    trace = service.start_trace(duration_ms=0, **fields)
    wait_until(lambda: proxy.starts > earlier, "the start")
    return trace


def test_the_translation_is_that_of_pathwaysutils(service, samples):
    lines = (samples / "pathways-options.jsonl").read_text().splitlines()
    assert lines
    service.flags += ["--allow-log-dir", "gs://example"]
    service.restart()
    for case in map(json.loads, lines):
        assert exactly(service.dry_run(**case["body"])["profile_request"]) == exactly(
            case["profile_request"]
        )


def test_every_option_is_translated(service):
    advanced = {"flag": False, "zero": 0, "big": 2**63 - 1, "text": 'é"\\\n', "digits": "1"}
    plan = service.dry_run(
        session_id="run",
        duration_ms=100,
        host_tracer_level=0,
        python_tracer_level=1,
        max_num_hosts=3,
        advanced_configuration=advanced,
    )
    typed = {
        "flag": {"boolValue": False},
        "zero": {"int64Value": 0},
        "big": {"int64Value": 2**63 - 1},
        "text": {"stringValue": 'é"\\\n'},
        "digits": {"stringValue": "1"},
    }
    assert exactly(plan["profile_request"]) == exactly(
        {
            "traceLocation": LOGS,
            "maxNumHosts": 3,
            "maxDurationSecs": 0.1,
            "xprofTraceOptions": {
                "traceDirectory": LOGS,
                "traceSessionName": "run",
                "hostTraceLevel": 0,
                "pwTraceOptions": {"enablePythonTracer": True, "advancedConfiguration": typed},
            },
        }
    )
    for duration_ms, seconds in (1, 0.001), (1001, 1.001), (599_999, 599.999), (0, 600.0):
        assert (
            service.dry_run(duration_ms=duration_ms)["profile_request"]["maxDurationSecs"]
            == seconds
        )


def test_a_dry_run_translates_for_any_target_given_a_bucket(serve, host):
    service = serve("--target", host.url)
    assert service.dry_run()["profile_request"] is None
    assert service.dry_run(log_dir=LOGS)["profile_request"]["traceLocation"] == LOGS


def test_every_protocol_carries_the_request_of_the_dry_run(service, proxy):
    for proxy.protocol in PROTOCOLS:
        fields = {"duration_ms": 20, "session_id": f"v{proxy.protocol}", "max_num_hosts": 2}
        fields["advanced_configuration"] = {"tpu_trace_mode": "TRACE_COMPUTE"}
        planned = service.dry_run(**fields)["profile_request"]
        trace = service.good_trace(**fields)
        assert exactly(proxy.requests[-1]) == exactly(trace["profile_request"]) == exactly(planned)
        assert trace["output"]["location"] == f"{LOGS}/plugins/profile/v{proxy.protocol}"
        assert sorted(file_names(trace)) == [CLIENT_FILE, worker_file(0), worker_file(1)]
        assert trace["output"]["verified"]
        wait_until(lambda: not proxy.in_session, "the session to end")
        assert proxy.sessions[-1].handles == {}
    assert proxy.starts == proxy.stops == len(proxy.sessions) == len(PROTOCOLS)


@pytest.mark.parametrize("protocol", [15, 27])
def test_an_unknown_protocol_is_explained(service, proxy, protocol):
    proxy.protocol = protocol
    failed(service.trace(), "target_error")
    assert proxy.sessions == []


def test_a_raw_request_goes_through_untouched(service, proxy):
    proxy.extra_fields = {"futureOption"}
    raw = {
        "traceLocation": "gs://bucket/raw",
        "futureOption": [0.1, 2**63 - 1, None, "", {"é": False}],
        "xprofTraceOptions": {"traceDirectory": "gs://bucket/raw", "traceSessionName": "mine"},
    }
    trace = service.good_trace(profile_request=raw, labels={"kind": "raw"})
    assert exactly(proxy.requests) == exactly([raw])
    assert trace["profile_request"] == raw
    assert trace["output"]["location"] == "gs://bucket/raw/plugins/profile/mine"
    service.post("/traces", {"profile_request": raw}).problem(409, "name_taken")
    for extra in {"host_tracer_level": 3}, {"log_dir": LOGS}, {"session_id": "a"}:
        reply = service.post("/traces", extra | {"profile_request": raw})
        assert next(iter(extra)) in reply.problem(400, "invalid_request")
    assert "traceLocation" in service.post("/traces", {"profile_request": {"a": 1}}).json["detail"]


def test_the_folder_of_a_nameless_raw_request_is_found(service, storage):
    storage.write("gs://bucket/raw/plugins/profile/9999_older/a.xplane.pb", b"")
    trace = service.good_trace(profile_request={"traceLocation": "gs://bucket/raw"})
    assert storage.read(f"{trace['output']['location']}/{worker_file(0)}")
    assert trace["output"]["verified"]


def test_a_session_is_opened_only_to_take_a_trace(service, proxy):
    for path in "/healthz", "/readyz", "/targets", "/metrics", "/":
        assert service.get(path).status == 200
    service.dry_run()
    service.cancel_trace(service.start_trace(delay_ms=600_000))
    service.restart()
    service.stop()
    assert proxy.calls == 0


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("reject", "target_error", "Bad PluginProgram"),
        ("busy", "target_error", "already has a client"),
        ("fail_start", "target_error", "could not start"),
        ("fail_stop", "target_error", "could not stop"),
        ("drop_start", "target_unreachable", ""),
        ("drop_stop", "target_unreachable", ""),
        ("garbage", "target_error", ""),
    ],
)
def test_a_fault_ends_the_trace_and_is_not_retried(service, proxy, fault, code, words):
    proxy.fault = fault
    error = failed(service.trace(duration_ms=10), code)
    assert words in error["message"]
    assert {"reject": "too old", "busy": "only one client"}.get(fault, "") in error["hint"]
    service.wait_for_target()
    wait_until(lambda: not proxy.in_session, "the session to end")
    assert proxy.calls == 2  # One GetVersion and one session.
    proxy.fault = None
    service.good_trace()


@pytest.mark.parametrize("fault", ["hang_start", "hang_stop"])
def test_a_hang_times_out_and_frees_the_target(service, proxy, fault):
    service.flags += ["--collect-timeout-ms", 1500]
    service.restart()
    proxy.fault = fault
    failed(service.trace(duration_ms=10), "timeout")
    wait_until(lambda: not proxy.in_session, "the session to end")
    proxy.fault = None
    service.good_trace()


def test_a_session_lost_in_mid_trace_is_noticed(service, proxy):
    trace = begin(service, proxy)
    proxy.drop_session()
    failed(service.wait(trace), "target_unreachable")
    service.good_trace()


def test_stop_cancel_and_sigterm_all_stop_the_workers(service, proxy):
    succeeded(service.stop_trace(begin(service, proxy)))
    service.wait_for_target()
    assert service.cancel_trace(begin(service, proxy))["state"] == "cancelled"
    service.wait_for_target()
    assert proxy.stops == 2
    last = begin(service, proxy)
    service.restart()
    succeeded(service.get_trace(last))
    assert proxy.stops == 3


def test_a_target_drains_while_a_cancelled_trace_still_stops(service, proxy):
    proxy.fault = "hang_stop"
    service.cancel_trace(begin(service, proxy))
    service.wait_for_target(state="draining")
    service.post("/traces").problem(409, "target_busy")
    queued = service.start_trace(duration_ms=10, queue=True)
    proxy.fault = None
    succeeded(service.wait(queued))


def test_an_unreachable_proxy_fails_with_a_hint(serve):
    service = serve("--target", f"ifrt://{nowhere()}", "--allow-proxy-session", "--log-dir", LOGS)
    failed(service.trace(), "target_unreachable")


def test_the_clients_own_file_is_not_a_workers(service, proxy):
    proxy.files = cluster_files(workers=0)
    failed(service.trace(duration_ms=10), "no_files")
    proxy.files = None
    assert "hosts_missing" not in warning_codes(service.good_trace(max_num_hosts=4))
