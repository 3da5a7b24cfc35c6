"""Alerts from Alertmanager and Grafana become traces, each at most once."""

import pytest
from harness import succeeded, wait_until
from standins import JaxHost

HOOK = "/hooks/alertmanager?duration_ms=20"
EAGER = f"{HOOK}&cooldown_ms=0"


def alert(fingerprint="a1", status="firing", starts_at="2026-01-02T03:04:05Z", **labels):
    return {
        "status": status,
        "labels": {"alertname": "SlowSteps"} | labels,
        "annotations": {"summary": "Steps are slow"},
        "startsAt": starts_at,
        "endsAt": "0001-01-01T00:00:00Z",
        "fingerprint": fingerprint,
    }


def notify(service, *alerts, path=HOOK):
    """Returns the traces, once they have succeeded, and the reasons for skipping."""
    body = {"version": "4", "status": "firing", "orgId": 1, "alerts": list(alerts)}
    reply = service.post(path, body).expect(200)
    traces = [succeeded(service.wait(trace)) for trace in reply["traces"]]
    return traces, [skip["reason"] for skip in reply["skipped"]]


def test_many_alerts_give_one_trace_for_each_target(serve, keep):
    hosts = {name: keep(JaxHost()) for name in ("default", "eval")}
    service = serve(*(f"--target={name}={host.url}" for name, host in hosts.items()))
    alerts = [alert(f"d{n}") for n in range(3)] + [
        alert(f"e{n}", pathprof_target="eval") for n in range(3)
    ]
    traces, _ = notify(service, *alerts, path=f"{EAGER}&host_tracer_level=3")
    assert sorted(trace["target"] for trace in traces) == ["default", "eval"]
    for trace in traces:
        assert (trace["source"], trace["labels"]["alertname"]) == ("alert", "SlowSteps")
    for host in hosts.values():
        assert [(r.opts.duration_ms, r.opts.host_tracer_level) for r in host.requests] == [(20, 3)]
    for repeated in alerts:
        assert notify(service, repeated, path=EAGER) == ([], ["repeat"])


def test_an_occurrence_is_traced_once_even_across_a_crash(service):
    assert notify(service, alert(), path=EAGER)[0]
    service.kill()
    service.start()
    assert notify(service, alert(), path=EAGER) == ([], ["repeat"])
    assert notify(service, alert(starts_at="2026-01-02T09:00:00Z"), path=EAGER)[0]


def test_the_cooldown_holds_across_a_restart_and_spares_people(service):
    assert notify(service, alert("first"))[0]
    service.restart()
    assert notify(service, alert("second")) == ([], ["cooldown"])
    service.good_trace()
    wait_until(lambda: notify(service, alert("second"), path=f"{HOOK}&cooldown_ms=100")[0])


@pytest.mark.parametrize(
    ("skipped", "reason"),
    [
        (alert(status="resolved"), "resolved"),
        (alert(alertname="TestAlert"), "test"),
        (alert(pathprof_target="nobody"), "unknown_target"),
    ],
    ids=["resolved", "test", "unknown"],
)
def test_what_needs_no_trace_is_still_answered_200(service, skipped, reason):
    assert notify(service, skipped) == ([], [reason])
    assert service.traces() == []


def test_an_alert_that_met_a_busy_target_is_traced_when_repeated(service, host):
    running = service.start_trace(duration_ms=0)
    wait_until(lambda: host.capturing)
    assert notify(service, alert()) == ([], ["target_busy"])
    service.stop_trace(running)
    assert notify(service, alert())[0]


def test_the_share_of_time_is_capped_across_a_restart(serve, host):
    service = serve("--target", host.url, "--max-auto-percent", 1)  # 36 s an hour.
    hook = "/hooks/alertmanager?cooldown_ms=0&duration_ms="
    assert notify(service, alert("a"), path=f"{hook}36001") == ([], ["auto_limit"])
    assert notify(service, alert("b"), path=f"{hook}200")[0]
    service.restart()
    assert notify(service, alert("c"), path=f"{hook}35900") == ([], ["auto_limit"])
    assert notify(service, alert("d"), path=f"{hook}20")[0]
    service.start_trace(duration_ms=60_000)  # People are not capped.


def test_queueing_cannot_pile_up_automatic_traces(service):
    service.start_trace(duration_ms=0)
    replies = [service.post(f"{EAGER}&queue=true", {"alerts": [alert(name)]}) for name in "abc"]
    assert [len(reply.expect(200)["traces"]) for reply in replies] == [1, 0, 0]


def test_a_mistake_in_the_url_is_an_error(service):
    body = {"alerts": [alert()]}
    assert "cooldown_ms" in service.post(f"{HOOK}&cooldown=5", body).problem(400, "unknown_field")
    service.post(f"{HOOK}&host_tracer_level=9", body).problem(400, "invalid_request")
    service.post(f"{HOOK}&log_dir=/etc", body).problem(403, "log_dir_not_allowed")
    service.post(HOOK, "{").problem(400, "invalid_json")
    assert service.traces() == []


def test_odd_alerts_do_no_harm(service):
    odd = [None, 7, {}, {"status": "firing", "labels": []}, alert(alertname="é" * 5000, n=5)]
    notify(service, *odd, path=EAGER)
    service.good_trace()


def test_a_webhook_may_hold_2_mib(service):
    assert len(notify(service, *(alert(f"{n:x}") for n in range(5000)))[0]) == 1
    service.post(HOOK, "{}".ljust(2 * 2**20 + 1)).problem(413, "too_large")
