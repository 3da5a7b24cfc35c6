"""A trace from its request to each of its endings, and across a restart."""

import contextlib
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import failed, succeeded, trace_files, unix_ms, wait_until, warning_codes
from standins import JaxHost

KEY = {"Idempotency-Key": "nightly-17"}


def begin(service, host, **fields):
    """An open-ended trace that the host has started."""
    earlier = len(host.captures)
    trace = service.start_trace(duration_ms=0, **fields)
    wait_until(lambda: host.captures[earlier:] and host.captures[-1].started_ns, "the capture")
    return trace


def begin_collecting(service, host):
    """A trace that stays in `collecting` until the host's fault is cleared."""
    host.fault = "hang"
    return service.wait_for_state(service.start_trace(duration_ms=10), "collecting")


def test_the_record_of_a_trace(service, host):
    reply = service.post("/traces", {"duration_ms": 100, "labels": {"run": "7"}})
    accepted = reply.expect(201)
    assert reply.headers["Location"] == f"/traces/{accepted['id']}"
    assert re.fullmatch("[0-9A-Z]{26}", accepted["id"])
    assert accepted["state"] in ("queued", "running")

    trace = succeeded(service.wait(accepted))
    assert (trace["target"], trace["source"], trace["labels"]) == ("default", "api", {"run": "7"})
    assert trace["request"]["duration_ms"] == trace["options"]["duration_ms"] == 100
    assert (trace["warnings"], trace["profile_request"]) == ([], None)
    assert [(h["name"], h["state"], h["error"]) for h in trace["hosts"]] == [
        (host.address, "succeeded", None)
    ]
    times = [
        unix_ms(trace[f"{moment}_at"]) for moment in ("created", "started", "stopped", "finished")
    ]
    assert times == sorted(times)
    assert times[-1] - times[0] >= 100

    output = trace["output"]
    folder = service.data_dir / "traces/plugins/profile" / trace["options"]["session_id"]
    assert (output["location"], output["verified"], output["xprof_url"]) == (
        str(folder),
        True,
        None,
    )
    assert [file["bytes"] for file in output["files"]] == [len(host.data)]
    assert list(folder.iterdir()) == trace_files(trace)
    assert trace_files(trace)[0].read_bytes() == host.data


def test_wait_answers_at_the_end_or_when_its_time_is_up(service):
    succeeded(service.post("/traces?wait", {"duration_ms": 50}).expect(201))
    began = time.monotonic()
    trace = service.post("/traces?wait=0.2", {"duration_ms": 0}).expect(201)
    assert time.monotonic() - began >= 0.19
    assert trace["state"] in ("queued", "running")
    service.wait_for_state(trace, "running")
    with ThreadPoolExecutor(20) as pool:
        waiters = pool.map(service.wait, [trace] * 20)
        assert service.get(f"/traces/{trace['id']}?wait=0.1").json["state"] == "running"
        ended = succeeded(service.stop_trace(trace))
        assert list(waiters) == [ended] * 20


def test_a_dry_run_stores_and_starts_nothing(service, host):
    assert service.dry_run(session_id="run").keys() >= {"options", "warnings", "profile_request"}
    assert (service.traces(), host.captures) == ([], [])
    service.good_trace(session_id="run")


def test_one_of_twenty_simultaneous_requests_runs(service, host):
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(service.post, ["/traces"] * 20, [{"duration_ms": 0}] * 20))
    (winner,) = (reply.json for reply in replies if reply.status == 201)
    for reply in (reply for reply in replies if reply.status != 201):
        reply.problem(409, "target_busy")
        assert reply.json["active_trace"] == winner["id"]
        assert int(reply.headers["Retry-After"]) >= 1
    assert service.wait_for_target(state="busy")["active_trace"] == winner["id"]
    wait_until(lambda: host.captures)
    succeeded(service.stop_trace(winner))
    assert len(host.captures) == len(service.traces()) == 1


def test_a_target_is_free_as_soon_as_its_trace_has_succeeded(service):
    traces = [succeeded(service.trace(duration_ms=1)) for _ in range(10)]
    assert len({trace["output"]["location"] for trace in traces}) == 10
    assert service.targets()["default"]["active_trace"] is None


def test_targets_trace_side_by_side(serve, keep):
    hosts = {name: keep(JaxHost()) for name in ("a", "b")}
    service = serve("--target", f"a={hosts['a'].url}", "--target", f"b={hosts['b'].url}")
    assert "target" in service.post("/traces").problem(400, "unknown_target")
    traces = [begin(service, host, target=name) for name, host in hosts.items()]
    assert len({succeeded(service.stop_trace(t))["output"]["location"] for t in traces}) == 2


def test_the_only_target_needs_no_naming(serve, host):
    service = serve("--target", f"train={host.url}")
    assert succeeded(service.trace(duration_ms=1))["target"] == "train"
    target = service.targets()["train"]
    assert target.keys() >= {"kind", "state", "hosts", "active_trace", "last_seen", "last_error"}
    assert (target["kind"], target["last_error"]) == ("grpc", None)


def test_stop_keeps_the_data_and_can_be_repeated(service, host):
    trace = begin(service, host)
    assert host.requests[0].opts.duration_ms == 600_000
    for _ in range(3):
        service.post(f"/traces/{trace['id']}/stop").expect(200)
    ended = succeeded(service.wait(trace))
    assert trace_files(ended)[0].read_bytes() == host.data
    assert service.stop_trace(trace) == service.cancel_trace(trace) == ended
    assert len(host.terminates) == 1
    service.good_trace()


def test_an_open_ended_trace_ends_at_the_maximum(serve, host):
    service = serve("--target", host.url, "--max-duration-ms", 100)
    succeeded(service.trace(duration_ms=0))
    assert host.requests[0].opts.duration_ms == 100
    assert "100" in service.post("/traces", {"duration_ms": 101}).problem(400, "invalid_request")


def test_cancel_discards_the_data(service, host):
    trace = service.cancel_trace(begin(service, host))
    assert (trace["state"], trace["output"]["files"]) == ("cancelled", [])
    assert service.stop_trace(trace) == service.cancel_trace(trace) == trace
    service.good_trace()
    assert not list(Path(trace["output"]["location"]).glob("*"))


def test_stop_does_nothing_while_collecting(service, host):
    trace = begin_collecting(service, host)
    assert service.post(f"/traces/{trace['id']}/stop").expect(200)["state"] == "collecting"
    host.fault = None
    succeeded(service.wait(trace))
    assert host.terminates == []


def test_cancel_while_collecting_is_final(service, host):
    trace = service.cancel_trace(begin_collecting(service, host))
    assert trace["state"] == "cancelled"
    host.fault = None
    kept = service.good_trace()
    assert service.get_trace(trace) == trace
    assert list(service.data_dir.rglob("*.xplane.pb*")) == trace_files(kept)


def test_a_job_that_never_answers_times_out(serve, host):
    service = serve("--target", host.url, "--collect-timeout-ms", 1000)
    host.fault = "hang"
    failed(service.trace(duration_ms=10), "timeout")
    host.fault = None
    service.good_trace()


def test_queued_traces_run_in_order_one_at_a_time(service, host):
    first = begin(service, host, session_id="first")
    line = [service.start_trace(duration_ms=10, queue=True, session_id=name) for name in "abcd"]
    assert {trace["state"] for trace in line} == {"queued"}
    assert service.stop_trace(line[1])["state"] == "cancelled"
    assert service.cancel_trace(line[2])["state"] == "cancelled"
    service.stop_trace(first)
    ended = [succeeded(service.wait(trace)) for trace in (first, line[0], line[3])]
    assert len(host.captures) == 3
    times = [unix_ms(trace[key]) for trace in ended for key in ("started_at", "stopped_at")]
    assert times == sorted(times)


def test_the_queue_has_a_limit(serve, host):
    service = serve("--target", host.url, "--max-queued", 2)
    begin(service, host)
    line = [service.start_trace(queue=True), service.start_trace(delay_ms=600_000)]
    for fields in {"queue": True}, {"delay_ms": 600_000}:
        service.post("/traces", fields).problem(429, "queue_full")
    service.cancel_trace(line[0])
    service.start_trace(delay_ms=600_000)


@pytest.mark.parametrize("field", ["delay_ms", "start_timestamp_ms", "start_timestamp_ns"])
def test_a_later_start_is_not_early(service, host, field):
    start_ms = time.time_ns() // 10**6 + 400
    when = {"delay_ms": 400, "start_timestamp_ms": start_ms, "start_timestamp_ns": start_ms * 10**6}
    service.good_trace(**{field: when[field]})
    assert host.captures[0].started_ns / 10**6 >= start_ms - 2


def test_the_service_does_the_waiting_and_the_target_stays_free(service, host):
    later = service.start_trace(delay_ms=600_000)
    service.good_trace(start_timestamp_ms=time.time_ns() // 10**6 - 60_000)
    assert len(host.captures) == 1
    assert service.get_trace(later)["state"] == "queued"


def test_a_later_start_on_a_busy_target_waits_and_warns(service, host):
    first = begin(service, host)
    later = service.start_trace(duration_ms=10, delay_ms=50)
    assert service.get(f"/traces/{later['id']}?wait=1.5").json["state"] == "queued"
    service.stop_trace(first)
    assert warning_codes(succeeded(service.wait(later))) == ["started_late"]


def test_an_idempotency_key_gives_the_first_trace(service, host):
    def post(body):
        return service.post("/traces", body, headers=KEY)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(post, [{"duration_ms": 0}] * 8))
    assert sorted(reply.status for reply in replies) == [200] * 7 + [201]
    (first,) = {reply.json["id"] for reply in replies}
    wait_until(lambda: host.captures)
    assert post('{"durationMs": "0"}').expect(200)["id"] == first
    post({"duration_ms": 1}).problem(422, "idempotency_conflict")
    ended = service.stop_trace(first)
    service.restart()
    assert post({"duration_ms": 0}).expect(200) == ended
    assert len(host.captures) == 1


def test_a_repeat_can_wait_and_does_not_trip_over_its_own_name(service):
    body = {"duration_ms": 200, "session_id": "mine"}
    service.post("/traces", body, headers=KEY).expect(201)
    succeeded(service.post("/traces?wait", body, headers=KEY).expect(200))


def test_a_refused_request_does_not_use_up_its_key(service, host):
    first = begin(service, host)
    service.post("/traces", {"duration_ms": 1}, headers=KEY).problem(409, "target_busy")
    service.stop_trace(first)
    service.post("/traces", {"duration_ms": 1}, headers=KEY).expect(201)


def test_a_crash_interrupts_the_running_trace_and_loses_nothing(service, host):
    done = service.good_trace()
    running = begin(service, host)
    queued = service.start_trace(duration_ms=10, queue=True)
    later = service.start_trace(delay_ms=600_000, session_id="later")
    service.kill()
    wait_until(lambda: not host.capturing, "the job to be freed")
    service.start()

    assert service.get_trace(done) == done
    failed(service.wait(running), "interrupted")
    succeeded(service.wait(queued))
    assert service.get_trace(later) == later
    assert len(host.captures) == 3
    service.post("/traces", {"session_id": "later"}).problem(409, "name_taken")


def test_a_queued_trace_fails_if_its_target_is_gone_after_a_restart(service, host):
    begin(service, host)
    queued = service.start_trace(queue=True)
    service.kill()
    service.flags = ["--target", f"other={host.url}"]
    service.start()
    assert service.cancel_trace(queued)["state"] in ("failed", "cancelled")
    assert len(host.captures) == 1


def test_sigterm_stops_the_running_trace_and_keeps_its_data(service, host):
    running = begin(service, host)
    queued = service.start_trace(duration_ms=10, queue=True)
    service.stop()
    assert [capture.ending for capture in host.captures] == ["terminated"]
    service.start()
    assert trace_files(succeeded(service.get_trace(running)))[0].read_bytes() == host.data
    succeeded(service.wait(queued))


def test_sigterm_does_not_wait_for_waiting_clients(service):
    later = service.start_trace(delay_ms=600_000)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(service.get, f"/traces/{later['id']}?wait")
        service.get(f"/traces/{later['id']}?wait=0.2")
        service.stop()
        assert waiter.result().expect(200)["state"] == "queued"


def test_the_database_is_sqlite_in_wal_mode_with_a_version(service):
    service.good_trace()
    service.stop()
    with contextlib.closing(sqlite3.connect(service.data_dir / "pathprof.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert database.execute("PRAGMA user_version").fetchone()[0] >= 1
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
