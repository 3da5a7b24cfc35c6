"""Rules: periodic baselines, and traces of a job that has slowed down."""

import itertools
import json

import pytest
from faults import Fleet
from harness import succeeded, unix_ms, wait_until
from standins import ScriptedRecorder, make_xspace

HOURLY = {"name": "hourly", "trace": {"duration_ms": 500}, "every_ms": 3_600_000}


def rules(service):
    return {rule["name"]: rule for rule in service.get("/rules").expect(200)["rules"]}


def traces_of(service, rule):
    return service.traces(f"source=rule&label=rule:{rule}")


def test_rules_are_kept_until_deleted(service):
    assert service.post("/rules", HOURLY).expect(201).items() >= HOURLY.items()
    service.post("/rules", HOURLY).expect(200)
    service.post("/rules", HOURLY | {"every_ms": 1000}).problem(409, "name_taken")
    service.kill()
    service.start()
    assert rules(service)["hourly"].items() >= (HOURLY | {"last_fired_at": None}).items()
    service.delete("/rules/hourly").expect(204)
    service.delete("/rules/hourly").problem(404, "not_found")
    service.restart()
    assert rules(service) == {}


def test_a_bad_rule_is_explained(service):
    for rule, named in [
        ({"every_ms": 1000}, "name"),
        ({"name": "a/b", "every_ms": 1000}, "name"),
        ({"name": "a"}, "every_ms"),
        ({"name": "a", "evry_ms": 1000}, "every_ms"),
        (HOURLY | {"slow_step": {}}, "slow_step"),
        ({"name": "a", "slow_step": {"factor": 1}}, "factor"),
        ({"name": "a", "slow_step": {"step": 3}}, "steps"),
        (HOURLY | {"trace": {"duration": 1}}, "duration_ms"),
        (HOURLY | {"trace": {"duration_ms": 600_001}}, "duration_ms"),
        (HOURLY | {"trace": {"session_id": "same"}}, "session_id"),
    ]:
        assert named in service.post("/rules", rule).expect(400)["detail"], rule
    service.post("/rules", HOURLY | {"trace": {"log_dir": "/"}}).problem(403, "log_dir_not_allowed")
    assert rules(service) == {}


def test_the_file_of_rules_is_the_authority_on_its_own(serve, tmp_path):
    path = tmp_path / "rules.json"
    path.write_text(json.dumps([HOURLY, HOURLY | {"name": "dropped"}]))
    service = serve("--rules", path)
    service.post("/rules", HOURLY | {"name": "mine"}).expect(201)
    assert "--rules" in service.delete("/rules/hourly").problem(409, "wrong_state")
    text = json.dumps({"rules": [HOURLY | {"every_ms": 7_200_000}]}, indent=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    service.restart()
    periods = {name: rule["every_ms"] for name, rule in rules(service).items()}
    assert periods == {"hourly": 7_200_000, "mine": 3_600_000}


def test_a_periodic_rule_takes_baselines(service):
    rule = {"name": "often", "trace": {"duration_ms": 10, "labels": {"a": "b"}}, "every_ms": 200}
    service.post("/rules", rule).expect(201)
    wait_until(lambda: len(traces_of(service, "often")) >= 3)
    assert rules(service)["often"]["last_fired_at"]
    service.delete("/rules/often").expect(204)
    traces = [succeeded(service.wait(trace)) for trace in traces_of(service, "often")]
    assert all(trace["labels"]["a"] == "b" for trace in traces)
    times = [unix_ms(trace["created_at"]) for trace in traces]
    assert min(later - earlier for later, earlier in itertools.pairwise(times)) >= 198


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        ({}, "target_busy"),
        ({"target": "nobody"}, "unknown_target"),
        ({"duration_ms": 181_000}, "auto_limit"),
    ],
)
def test_a_rule_says_why_it_did_not_fire(service, trace, reason):
    service.start_trace(duration_ms=0)
    service.post("/rules", {"name": "often", "trace": trace, "every_ms": 100}).expect(201)
    assert wait_until(lambda: rules(service)["often"]["last_skip"])["reason"] == reason
    assert traces_of(service, "often") == []


def test_slow_steps_fire_a_rule_once_in_its_cooldown(keep, serve):
    service = serve()
    service.post("/rules", {"name": "slow", "slow_step": {"factor": 1.5, "steps": 3}}).expect(201)
    (host,) = keep(Fleet(service.port, 1, make_xspace(), recorder=ScriptedRecorder)).hosts
    wait_until(lambda: (service.get("/targets/default").json.get("step") or {}).get("usual_ms"))
    assert service.metrics()['step_seconds{target="default"}'] == 0.1
    assert rules(service)["slow"]["last_fired_at"] is None

    host.recorder.step_ms = 200
    (trace,) = wait_until(lambda: traces_of(service, "slow"))
    service.wait(trace)
    wait_until(lambda: (rules(service)["slow"]["last_skip"] or {}).get("reason") == "cooldown")
    assert len(service.traces()) == 1


def test_a_rule_catches_the_demo_job_while_it_is_slow(serve, demo_job):
    service = serve()
    job = demo_job("--pause-ms", 60, service=service)
    slow_step = {"factor": 1.5, "steps": 8}  # Longer than a loaded machine's hiccups.
    service.post("/rules", {"name": "slow", "trace": {"steps": 3}, "slow_step": slow_step})
    service.post("/rules", {"name": "baseline", "trace": {"steps": 5}, "every_ms": 4000})
    baseline = succeeded(service.wait(wait_until(lambda: traces_of(service, "baseline"))[0]))
    service.delete("/rules/baseline").expect(204)
    service.good_trace(duration_ms=1000, python_tracer_level=1)
    assert service.metrics()['step_seconds{target="default"}'] >= 0.06
    assert service.metrics()["agents_connected"] == 1
    assert traces_of(service, "slow") == []

    job.slow_file.touch()
    (trace,) = wait_until(lambda: traces_of(service, "slow"), "the rule to fire")
    trace = succeeded(service.wait(trace))
    assert trace["baseline"] in (baseline["id"], traces_of(service, "baseline")[0]["id"])
    assert service.get(trace["compare_url"]).expect(200)["ops"][0]["name"].startswith("sort")
    assert rules(service)["slow"]["last_trace"] == trace["id"]


def test_a_slow_step_rule_says_when_it_has_no_steps_to_watch(service):
    service.post("/rules", {"name": "blind", "slow_step": {}}).expect(201)
    service.post("/rules", {"name": "lost", "slow_step": {}, "trace": {"target": "x"}}).expect(201)
    reasons = {name: rule["last_skip"]["reason"] for name, rule in rules(service).items()}
    assert reasons == {"blind": "no_steps", "lost": "unknown_target"}
