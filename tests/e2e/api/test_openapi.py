"""openapi.json against the real routes and their real replies."""

import json
import re

import jsonschema
import pytest
from accounts import RECORDINGS
from faults import Fleet
from harness import wait_until
from standins import ScriptedRecorder, make_xspace

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def closed(schema):
    """The schema with no room for a field that it does not list."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False} | copy if "properties" in copy else copy


class Auditor:
    """Makes requests, holds each reply against the document, and notes what it has seen."""

    def __init__(self, service):
        self.service = service
        self.document = service.get("/openapi.json").expect(200)
        self.unseen = {
            (method, path)
            for path, item in self.document["paths"].items()
            for method in METHODS
            if method.lower() in item
        }

    def resolve(self, node):
        if "$ref" not in node:
            return node
        *_, section, name = node["$ref"].split("/")
        return self.document["components"][section][name]

    def validate(self, value, schema):
        root = closed(schema | {"components": self.document["components"]})
        jsonschema.validate(value, root, jsonschema.Draft202012Validator)

    def __call__(self, method, url, status, body=None, headers=None):
        reply = self.service.request(method, url, body, headers)
        assert reply.status == status, reply.body
        (path,) = (
            path
            for path in self.document["paths"]
            if re.fullmatch(re.sub("{.*?}", "[^/]+", path), url.partition("?")[0])
        )
        operation = self.document["paths"][path][method.lower()]
        self._check_reply(operation["responses"], reply)
        if status < 300:
            self.unseen.discard((method, path))
            self._check_request(path, operation, url, body)
        return json.loads(reply.body) if "json" in reply.headers.get_content_type() else None

    def _check_request(self, path, operation, url, body):
        declared = self.document["paths"][path].get("parameters", []) + operation.get(
            "parameters", []
        )
        names = set()
        for parameter in map(self.resolve, declared):  # An object is spread over the query.
            names.update(self.resolve(parameter["schema"]).get("properties", [parameter["name"]]))
        assert set(re.findall(r"[?&](\w+)", url)) <= names
        if isinstance(body, dict):
            content = self.resolve(operation["requestBody"])["content"]
            self.validate(body, content["application/json"]["schema"])

    def _check_reply(self, responses, reply):
        fallback = responses.get("default") if reply.status >= 400 else None
        response = self.resolve(responses.get(str(reply.status), fallback))
        if not reply.body:
            assert "content" not in response
            return
        kind = reply.headers.get_content_type()
        assert kind in response["content"]
        if "json" in kind:
            self.validate(reply.json, response["content"][kind]["schema"])


@pytest.fixture
def call(service):
    return Auditor(service)


def test_the_documented_methods_are_the_ones_served(service, call):
    for path, item in call.document["paths"].items():
        reply = service.request("PATCH", re.sub("{.*?}", "x", path))
        reply.problem(405, "method_not_allowed")
        served = set(re.findall(r"\w+", reply.headers["Allow"])) & set(METHODS)
        assert served == {method for method in METHODS if method.lower() in item}, path


def ask_about_health(service, call):
    with Fleet(service.port, 2, b"", "watched", recorder=ScriptedRecorder) as fleet:
        service.wait_for_hosts(2, "watched")
        wait_until(lambda: call("GET", "/targets/watched", 200)["time"])
        for query in "stacks", "stacks?format=text", "memory", "memory?format=pprof&host=worker-1":
            call("GET", f"/targets/watched/{query}", 200)
        fleet.hosts[1].recorder.raise_exception()
        (found,) = wait_until(lambda: call("GET", "/incidents?kind=crash", 200)["incidents"])
        call("GET", f"/incidents/{found['id']}", 200)
        (run,) = call("GET", "/runs?target=watched", 200)["runs"]
        call("GET", f"/runs/{run['id']}/timeline", 200)
        for route in "", "/recording", "/report", "/profile", "/profile?format=collapsed":
            call("GET", f"/runs/{run['id']}{route}", 200)
        call("DELETE", f"/runs/{run['id']}", 409)
    other = call("PUT", "/imports/a.pathprof", 201, (RECORDINGS / "linen.pathprof").read_bytes())
    call("GET", f"/runs/{run['id']}/compare?base={other['id']}", 200)
    call("GET", f"/runs/{other['id']}/timeline", 200)
    call("DELETE", f"/runs/{other['id']}", 204)
    call("GET", "/targets/default", 200)
    call("POST", "/targets/default/diagnosis", 200)


def test_every_route_answers_as_documented(service, host, call):
    request = {
        "duration_ms": 10,
        "labels": {"a": "b"},
        "advanced_configuration": {"tpu_trace_mod": 1},
    }
    base = call("POST", "/traces?wait=60", 201, request, {"Idempotency-Key": "k"})
    call("POST", "/traces", 200, request, {"Idempotency-Key": "k"})
    call("POST", "/traces", 422, {}, {"Idempotency-Key": "k"})
    call("POST", "/traces?dry_run=true", 200, {"log_dir": "gs://bucket"})
    call("POST", "/traces", 400, {"duration": 1})
    call("POST", "/traces", 403, {"log_dir": "/"})
    host.data = make_xspace(idle_ms=100)
    call(
        "POST",
        "/profiling",
        200,
        {"duration_ms": 10, "repository_path": base["options"]["log_dir"]},
    )

    live = call("POST", "/traces", 201, {"duration_ms": 0})
    service.wait_for_state(live, "running")
    call("POST", "/traces", 409, {})
    call("GET", "/targets", 200)
    call("DELETE", f"/traces/{live['id']}", 409)
    call("POST", f"/traces/{live['id']}/stop?wait=60", 200)
    call("POST", f"/traces/{live['id']}/cancel", 200)
    call("POST", f"/traces/{live['id']}/finish", 200)
    call("POST", f"/traces/{live['id']}/summary", 200)
    call("POST", "/imports?wait=60", 201, {"location": base["output"]["location"]})
    call("PUT", "/imports/host.xplane.pb?wait=60", 201, make_xspace())
    gone = {"agent": "a", "target": "gone", "run": "r", "host": "h", "backend": "jax"}
    call("POST", "/agent/v1/poll", 200, gone | {"leaving": True})
    call("GET", "/targets/gone", 200)
    call("GET", "/targets/gone/stacks", 409)
    call("DELETE", "/targets/gone", 204)
    for result in "", "/summary", "/perfetto", "/report", f"/compare?base={base['id']}":
        call("GET", f"/traces/{live['id']}{result}", 200)
    file = f"/traces/{base['id']}/files/{base['output']['files'][0]['name']}"
    call("GET", file, 200)
    call("GET", file, 206, headers={"Range": "bytes=1-2"})
    call("DELETE", f"/traces/{live['id']}", 204)
    call("GET", f"/traces/{live['id']}", 404)

    host.fault = "error"
    alerts = [{"status": status, "labels": {"alertname": "A"}} for status in ("firing", "resolved")]
    hooked = call(
        "POST", "/hooks/alertmanager?duration_ms=10&cooldown_ms=0", 200, {"alerts": alerts}
    )
    service.wait(hooked["traces"][0])
    call("GET", "/traces?limit=2&target=default&search=de", 200)
    call("GET", "/targets", 200)

    call("POST", "/rules", 201, {"name": "a", "trace": {"duration_ms": 1}, "every_ms": 3_600_000})
    call("POST", "/rules", 201, {"name": "b", "slow_step": {"factor": 2}, "cooldown_ms": 1})
    call("GET", "/rules", 200)
    call("DELETE", "/rules/a", 204)
    ask_about_health(service, call)
    for path in "/", "/openapi.json", "/metrics", "/healthz", "/readyz":
        call("GET", path, 200)
    assert call.unseen == {route for route in call.unseen if route[1].startswith("/agent/")}
