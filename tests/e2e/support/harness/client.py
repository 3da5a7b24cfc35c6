"""The HTTP API as a test sees it. Paths and bytes go out exactly as given."""

import http.client
import json
import re
from dataclasses import dataclass

from .checks import succeeded
from .wait import PATIENCE, wait_until

ENDED = ("succeeded", "failed", "cancelled")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    def expect(self, status):
        """Checks the status, and returns the JSON body if there is one."""
        assert self.status == status, f"wanted {status}, got {self.status}: {self.body[:2000]}"
        return self.json if self.body else None

    def problem(self, status, code):
        """Checks that this is that problem document, and returns its `detail`."""
        document = self.expect(status)
        assert self.headers.get_content_type() == "application/problem+json"
        assert (document["status"], document["code"]) == (status, code), document
        return document["detail"]


class Client:
    def __init__(self, port=0, token=None):
        self.port = port
        self.token = token

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def with_token(self, token):
        """A client of the same server with another token, or with none."""
        return Client(self.port, token)

    def request(self, method, path, body=None, headers=None, timeout=PATIENCE + 10):
        """A dict or list is sent as JSON; text and bytes as they are."""
        defaults = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if isinstance(body, dict | list):
            body = json.dumps(body)
            defaults["Content-Type"] = "application/json"
        if isinstance(body, str):
            body = body.encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)
        try:
            connection.request(method, path, body, defaults | (headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def dry_run(self, **fields):
        return self.post("/traces?dry_run=true", fields).expect(200)

    def start_trace(self, **fields):
        """Returns the trace as it was accepted."""
        return self.post("/traces", fields).expect(201)

    def trace(self, **fields):
        """Takes a trace and returns it once it has ended, well or not."""
        return self.wait(self.start_trace(**fields))

    def good_trace(self, **fields):
        """Takes a short trace as soon as the target is ready, and checks that it succeeds."""
        self.wait_for_target(fields.get("target", "default"))
        return succeeded(self.trace(**{"duration_ms": 20} | fields))

    # Below, `trace` is a trace or its id.

    def get_trace(self, trace):
        return self.get(_path(trace)).expect(200)

    def wait(self, trace, timeout=PATIENCE):
        """Returns the trace once it has ended."""
        return _ended(self.get(f"{_path(trace)}?wait={timeout}", timeout=timeout + 10))

    def wait_for_state(self, trace, state):
        def reached():
            now = self.get_trace(trace)
            assert now["state"] == state or now["state"] not in ENDED, f"never {state}: {now}"
            return now if now["state"] == state else None

        return wait_until(reached, f"the trace to be {state}")

    def stop_trace(self, trace):
        """Returns the trace once it has ended."""
        return _ended(self.post(f"{_path(trace)}/stop?wait={PATIENCE}"))

    def cancel_trace(self, trace):
        """Returns the trace once it has ended."""
        return _ended(self.post(f"{_path(trace)}/cancel?wait={PATIENCE}"))

    def summary(self, trace):
        return self.get(f"{_path(trace)}/summary").expect(200)

    def traces(self, query=""):
        """Every trace that matches, newest first, from all pages."""
        found, path = [], f"/traces?{query}&limit=100".replace("?&", "?")
        page = self.get(path).expect(200)
        while page["next_cursor"]:
            found += page["traces"]
            page = self.get(f"{path}&cursor={page['next_cursor']}").expect(200)
        return found + page["traces"]

    def targets(self):
        """The targets by name."""
        return {target["name"]: target for target in self.get("/targets").expect(200)["targets"]}

    def metrics(self):
        """Each sample's value, by its name with its labels and without `pathprof_`."""
        samples = re.findall(r"^pathprof_(.*) (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return {name: float(value) for name, value in samples}

    def wait_for_target(self, name="default", state="ready"):
        def reached():
            target = self.targets().get(name)
            return target if target and target["state"] == state else None

        return wait_until(reached, f"the target {name} to be {state}")

    def wait_for_hosts(self, count, name="default"):
        def connected():
            return len(self.targets().get(name, {}).get("hosts", [])) == count

        wait_until(connected, f"{count} hosts of {name} to connect")


def _path(trace):
    return f"/traces/{trace if isinstance(trace, str) else trace['id']}"


def _ended(reply):
    trace = reply.expect(200)
    assert trace["state"] in ENDED, f"the trace has not ended: {trace}"
    return trace
