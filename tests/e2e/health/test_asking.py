"""The routes of health at their edges, with stand-in agents."""

import pytest
from faults import Fleet, ScriptedAgent
from harness import wait_until
from standins import ScriptedRecorder
from standins.recorder import LOADING, PROFILE, WAITING
from watching import incidents, wait_for_health, wait_for_incident

AGENT = {"agent": "a", "target": "job", "run": "r", "host": "h", "backend": "jax"}


@pytest.fixture
def service(serve, host):
    return serve("--target", host.url, "--stall-after-ms=1000")


def watched(keep, service, hosts):
    fleet = keep(Fleet(service.port, hosts, b"", "job", recorder=ScriptedRecorder))
    service.wait_for_hosts(hosts, "job")
    return [host.recorder for host in fleet.hosts]


def test_one_of_many_hosts_is_named_and_its_incident_stays_small(service, keep):
    recorders = watched(keep, service, 300)
    wait_for_health(service, "ok", "job", saying="Steps take")
    for index, recorder in enumerate(recorders):
        recorder.stall(LOADING if index == 77 else WAITING)
    found = wait_for_incident(service, "stall", "job", hosts=["worker-77"])
    assert "while worker-0, worker-1 and 297 more are waiting" in found["verdict"]
    assert max(len(group["hosts"]) for group in found["stacks"]["groups"]) == 64
    groups = service.get("/targets/job/stacks").expect(200)["groups"]
    assert [len(group["hosts"]) for group in groups] == [1, 299] + [300] * 7


def test_the_profile_comes_as_the_host_sent_it(service, keep):
    watched(keep, service, 2)
    assert service.get("/targets/job/memory?format=pprof").body == PROFILE
    assert service.get("/targets/job/memory?host=worker-1").expect(200)["host"] == "worker-1"
    assert "no connected host" in service.get("/targets/job/memory?host=x").problem(
        404, "not_found"
    )


def test_what_cannot_be_asked_says_why(service):
    target = service.get("/targets/default").expect(200)
    assert (target["health"], target["step"], target["recorder"]["on"]) == ("unknown", None, False)
    assert "has no agent" in service.get("/targets/default/stacks").problem(409, "wrong_state")
    for path in "/targets/x", "/targets/x/stacks", "/targets/x/memory", "/incidents/x":
        service.get(path).problem(404, "not_found")
    assert "json or text" in service.get("/targets/x/stacks?format=x").problem(
        400, "invalid_request"
    )
    assert "slow_step" in service.get("/incidents?kind=slow").problem(400, "invalid_request")


def test_an_agent_of_an_older_release_can_be_traced_and_is_told_to_upgrade(service):
    with ScriptedAgent(service.port, **AGENT):
        wait_for_health(service, "unknown", "job", saying="upgrade the pathprof package")
        service.good_trace(target="job")
        assert "does not offer" in service.get("/targets/job/stacks").problem(409, "wrong_state")


def tell(service, text, **fields):
    facts = {"age_ms": 1000, "first_name": 0, "text": text}
    return service.post("/agent/v1/poll", AGENT | {"facts": facts, "leaving": True} | fields)


def test_a_jobs_text_stays_text_and_within_its_limits(service):
    message = "\x1b[2J\u009b\r" + "é" * 10_000
    tell(service, f"t\t0\t0\nraise\t5\t1\tmain\tE\t{message}\n").expect(200)
    (found,) = wait_until(lambda: incidents(service))
    assert found["verdict"].isprintable() and len(found["verdict"].encode()) < 700
    tell(service, "x" * 2**21).problem(413, "too_large")


def test_an_agent_cannot_write_the_lines_that_are_the_services(service):
    tell(service, "t\t0\t0\ns\t9\nexit\t9\tstatus\t0\nstatus\t9\tsignal\t9\n").expect(200)
    wait_for_health(service, "unknown", "job", saying="This run took")


def test_the_tokens_guard_the_stacks(serve, tmp_path):
    (tmp_path / "trigger").write_text("trigger-token")
    service = serve("--trigger-token-file", tmp_path / "trigger", token="full-token")
    for path in "/targets/x", "/targets/x/stacks", "/targets/x/memory", "/incidents":
        service.with_token(None).get(path).problem(401, "unauthorized")
    for path in "/agent/v1/start", "/agent/v1/facts", "/agent/v1/answer":
        service.with_token("trigger-token").post(path, AGENT).problem(403, "forbidden")
