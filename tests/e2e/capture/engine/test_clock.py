"""What takes hours or days to happen, seen by moving the service's clock."""

import pytest
from faults import Saboteur
from harness import succeeded, trace_files, wait_until, warning_codes

HOUR, DAY = 3600, 86_400


@pytest.fixture
def restart_at(service, tmp_path):
    """`restart_at(seconds)` starts the service again, that long after the test began."""
    saboteur = Saboteur.build(tmp_path)
    service.env |= saboteur.env

    def restart(seconds):
        service.stop()
        saboteur.clock_offset_seconds = seconds
        service.start()

    return restart


def test_keep_days_prunes_old_files_and_keeps_the_records(service, restart_at):
    service.flags += ["--keep-days", 3]
    old = service.good_trace()
    restart_at(2 * DAY)
    recent = service.good_trace()
    assert trace_files(old)[0].exists()
    restart_at(4 * DAY)
    wait_until(lambda: service.get_trace(old)["output"]["pruned_at"], "pruning")
    assert [trace["id"] for trace in service.traces()] == [recent["id"], old["id"]]
    service.stop()
    assert list(service.data_dir.rglob("*.xplane.pb")) == trace_files(recent)


def test_an_idempotency_key_lasts_a_day(service, restart_at):
    def post():
        return service.post("/traces?wait", {"duration_ms": 1}, headers={"Idempotency-Key": "k"})

    first = post().expect(201)
    restart_at(23 * HOUR)
    assert post().expect(200) == first
    restart_at(25 * HOUR)
    assert post().expect(201)["id"] != first["id"]


def test_the_cap_on_automatic_traces_looks_back_one_hour(service, restart_at):
    def notify(fingerprint, duration_ms):
        body = {"alerts": [{"status": "firing", "fingerprint": fingerprint}]}
        return service.post(
            f"/hooks/alertmanager?cooldown_ms=0&duration_ms={duration_ms}", body
        ).json

    whole_share_ms = 1000 * HOUR * 5 // 100
    service.wait(notify("a", 10)["traces"][0])
    restart_at(HOUR * 9 // 10)
    assert notify("b", whole_share_ms)["skipped"][0]["reason"] == "auto_limit"
    restart_at(HOUR * 11 // 10)
    assert notify("b", whole_share_ms)["traces"]


def test_a_start_that_passed_while_the_service_was_down_runs_late(service, restart_at):
    trace = service.start_trace(duration_ms=1, delay_ms=1000 * HOUR)
    restart_at(HOUR + 60)
    assert warning_codes(succeeded(service.wait(trace))) == ["started_late"]
