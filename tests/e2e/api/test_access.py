"""Who may do what: tokens, origins and host names."""

import base64
import re

import pytest
from harness import succeeded, wait_until

TOKEN, TRIGGER = "full-3c9d2f7a51be4860", "trigger-8e41b07c92d5f3a6"
AGENT = "agent-5d17e9a04c3b82f6"
DASHBOARD = "https://grafana.example"
AGENT_ROUTES = [
    ("POST", "/agent/v1/poll"),
    ("POST", "/agent/v1/report"),
    ("PUT", "/agent/v1/traces/{id}/file"),
]
OWN_TRACE = """
import time, jax, pathprof

with pathprof.trace("own"):
    jax.numpy.ones(8).sum().block_until_ready()
while True:
    jax.numpy.ones(8).sum().block_until_ready()
    time.sleep(0.005)
"""


@pytest.fixture
def guarded(serve, host, tmp_path):
    (tmp_path / "trigger").write_text(f"{TRIGGER}\n")
    (tmp_path / "agent").write_text(f"{AGENT}\n")
    flags = ["--trigger-token-file", tmp_path / "trigger", "--cors-origin", DASHBOARD]
    env = {"PATHPROF_AGENT_TOKEN_FILE": tmp_path / "agent"}
    return serve("--target", host.url, *flags, token=TOKEN, env=env)


def routes_of(service):
    paths = service.get("/openapi.json").json["paths"]
    described = [
        (verb.upper(), path) for path in paths for verb in paths[path] if verb != "parameters"
    ]
    return [*described, ("GET", "/favicon.ico"), ("GET", "/no/such/path")]


def preflight(service, origin):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,x-grafana-action,x-grafana-device-id",
    }
    return service.with_token(None).request("OPTIONS", "/traces", headers=headers)


def test_only_the_probes_answer_without_the_token(guarded):
    routes = routes_of(guarded)
    trace = guarded.good_trace()
    for token in None, "wrong", TOKEN[:-1], TOKEN + "0", TOKEN.upper():
        for method, path in routes:
            reply = guarded.with_token(token).request(method, re.sub("{.*?}", trace["id"], path))
            if path in ("/healthz", "/readyz"):
                assert reply.status == 200
            else:
                reply.problem(401, "unauthorized")
                assert reply.headers["WWW-Authenticate"]
    assert guarded.traces() == [trace]


def test_the_token_comes_in_three_ways(guarded):
    def basic(credentials):
        return {"Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"}

    def status(headers):
        return guarded.with_token(None).get("/targets", headers=headers).status

    assert status({"Authorization": f"bearer {TOKEN}"}) == status({"X-Auth-Token": TOKEN}) == 200
    assert status(basic(f"anyone:{TOKEN}")) == status(basic(f":{TOKEN}")) == 200
    assert status(basic(f"{TOKEN}:")) == status({"Authorization": "Basic !"}) == 401
    assert status({"Authorization": "Bearer "}) == status({"X-Auth-Token": ""}) == 401


@pytest.mark.parametrize("source", ["file", "PATHWAYS_PROFILING_AUTH_TOKEN"])
def test_the_token_has_other_sources(serve, tmp_path, source):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n")
    service = (
        serve("--token-file", tmp_path / "token")
        if source == "file"
        else serve(env={source: TOKEN})
    )
    assert service.get("/targets").status == 401
    assert service.with_token(TOKEN).get("/targets").status == 200


def test_tokens_are_neither_logged_nor_stored(guarded):
    guarded.good_trace()
    guarded.with_token(TRIGGER).good_trace()
    guarded.with_token(AGENT).get("/targets")
    guarded.with_token(TOKEN + "x").get("/targets")
    guarded.get(f"/traces?token={TOKEN}")
    guarded.stop()
    for path in (path for path in guarded.folder.rglob("*") if path.is_file()):
        assert not re.search(f"{TOKEN}|{TRIGGER}|{AGENT}".encode(), path.read_bytes()), path


def test_the_trigger_token_reads_starts_and_stops(guarded):
    weak = guarded.with_token(TRIGGER)
    trace = weak.wait_for_state(weak.start_trace(duration_ms=0), "running")
    assert weak.stop_trace(trace)["state"] == "succeeded"
    assert weak.summary(trace)["events"]
    for path in "/traces", "/targets", "/rules", "/metrics":
        assert weak.get(path).status == 200
    weak.post("/hooks/alertmanager", {"alerts": []}).expect(200)


def test_the_trigger_token_does_nothing_else(guarded):
    weak, trace = guarded.with_token(TRIGGER), guarded.good_trace()
    raw = '{"traceLocation": "gs://elsewhere"}'
    alert = {"alerts": [{"status": "firing", "fingerprint": "a", "labels": {"alertname": "Slow"}}]}
    for method, path, body in [
        ("DELETE", f"/traces/{trace['id']}", None),
        ("POST", f"/traces/{trace['id']}/cancel", None),
        ("POST", "/rules", {"name": "often", "every_ms": 60_000}),
        ("DELETE", "/rules/often", None),
        ("POST", "/traces", {"log_dir": "gs://elsewhere"}),
        ("POST", "/traces", {"repositoryPath": f"{guarded.data_dir}/traces/mine"}),
        ("POST", "/traces", {"advanced_configuration": {"pathways_profile_request": raw}}),
        ("POST", "/profiling", {"duration_ms": 1, "repository_path": "gs://elsewhere"}),
        ("POST", "/hooks/alertmanager?log_dir=gs://elsewhere", alert),
        *((method, path.format(id=trace["id"]), {}) for method, path in AGENT_ROUTES),
    ]:
        weak.request(method, path, body).problem(403, "forbidden")
    assert guarded.traces() == [trace]


def test_a_job_needs_only_the_agent_token(guarded, script_job):
    env = {"PATHPROF_TOKEN": AGENT, "PATHPROF_TARGET": "job"}
    job = script_job(OWN_TRACE, service=guarded, env=env)
    [own] = wait_until(lambda: guarded.traces("source=job") or "pathprof:" in job.output)
    assert succeeded(guarded.wait(own))["output"]["verified"]
    assert guarded.good_trace(target="job", duration_ms=200)["output"]["verified"]
    assert guarded.get("/targets/job/stacks").expect(200)["groups"]
    assert "pathprof:" not in job.output


def test_the_agent_token_does_nothing_else(guarded):
    agent, trace = guarded.with_token(AGENT), guarded.good_trace()
    for method, path in routes_of(guarded):
        if path in ("/healthz", "/readyz"):
            continue
        reply = agent.request(method, re.sub("{.*?}", trace["id"], path))
        assert reply.headers["X-Pathprof-Access"] == "agent"
        if path.startswith("/agent/"):
            assert reply.status in (400, 409), path
        else:
            assert "agent token" in reply.problem(403, "forbidden")
    assert guarded.traces() == [trace]
    page = agent.get("/", headers={"Accept": "text/html,application/xhtml+xml"})
    assert (page.status, page.headers.get_content_type()) == (401, "text/html")


@pytest.mark.parametrize("kind", ["trigger", "agent"])
def test_a_weaker_token_can_be_a_variable(serve, kind):
    service = serve(token=TOKEN, env={f"PATHPROF_{kind.upper()}_TOKEN": "weak"})
    assert service.with_token("weak").get("/targets").headers["X-Pathprof-Access"] == kind


def test_a_foreign_origin_is_refused(service, guarded):
    for origin in "https://other.example", "null", f"{DASHBOARD}.other.example", "http://127.0.0.1":
        for server in service, guarded:
            reply = server.post("/traces", headers={"Origin": origin})
            reply.problem(403, "origin_not_allowed")
            assert "Access-Control-Allow-Origin" not in reply.headers
            assert "Access-Control-Allow-Origin" not in preflight(server, origin).headers
    assert service.traces() == guarded.traces() == []
    service.post("/traces?dry_run=true", headers={"Origin": service.url}).expect(200)


def test_an_allowed_origin_passes_its_preflight_without_a_token(guarded):
    reply = preflight(guarded, DASHBOARD)
    assert reply.status in (200, 204)
    assert reply.headers["Access-Control-Allow-Origin"] == DASHBOARD
    assert "POST" in reply.headers["Access-Control-Allow-Methods"]
    for name in "authorization", "x-grafana-action", "x-grafana-device-id":
        assert name in reply.headers["Access-Control-Allow-Headers"].lower()


def test_an_allowed_origin_can_read_replies_and_errors(guarded):
    for token, status in (TOKEN, 200), (None, 401):
        reply = guarded.with_token(token).get("/targets", headers={"Origin": DASHBOARD})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, DASHBOARD)
        assert "Origin" in reply.headers["Vary"]


def test_without_a_token_a_foreign_host_name_is_refused(serve, guarded):
    def status(service, name):
        return service.get("/targets", headers={"Host": name}).status

    service = serve("--allow-host", "profiler.example")
    for name in "localhost", "localhost:9000", "127.0.0.1:1", "[::1]:8642", "Profiler.example:80":
        assert status(service, name) == 200, name
    for name in "other.example", "localhost.other.example", "127.0.0.1.other.example:8642":
        assert status(service, name) == 403, name
        assert status(guarded, name) == 200
