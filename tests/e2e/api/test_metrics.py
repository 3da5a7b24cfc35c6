"""/metrics counts what happened, in a form that Prometheus accepts."""

import shutil

import pytest
from harness import run


def test_the_counters_follow_the_traces(service, host):
    before = service.metrics()
    for number in range(2):
        service.good_trace(labels={"number": str(number)})
    service.cancel_trace(service.start_trace(delay_ms=600_000))
    service.start_trace(delay_ms=600_000)
    alerts = [{"status": "firing", "labels": {"pathprof_target": name}} for name in "abc"]
    service.post("/hooks/alertmanager", {"alerts": alerts}).expect(200)

    after = service.metrics()
    assert after.keys() == before.keys()  # Nothing that a caller says makes a new series.
    grown = {name: after[name] - before[name] for name in after if after[name] != before[name]}
    assert {
        name: by for name, by in grown.items() if not ("_bucket" in name or "_sum" in name)
    } == {
        'traces_total{state="succeeded",source="api"}': 2,
        'traces_total{state="cancelled",source="api"}': 1,
        'live_traces{state="queued"}': 1,
        'triggers_skipped_total{reason="unknown_target"}': 3,
        "trace_start_seconds_count": 2,
        "trace_collect_seconds_count": 2,
        "trace_bytes_total": 2 * len(host.data),
    }


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_finds_no_fault(service):
    service.good_trace()
    reply = service.get("/metrics")
    assert reply.headers.get_content_type() == "text/plain"
    result = run("promtool", "check", "metrics", input=reply.text)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
