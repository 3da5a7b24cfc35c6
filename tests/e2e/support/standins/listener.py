"""A service that only listens to the recorder, so that tests see exactly what the agent sends."""

import http.server
import itertools
import json
import threading
from types import SimpleNamespace

from harness import wait_until


class Listener:
    """It holds each poll for `hold` seconds. Give a job `service=listener`."""

    def __init__(self, hold=0.2):
        self.polls, self.records, self.largest = [], [], 0
        self._hold, self._question = hold, SimpleNamespace(ask={"id": None}, answer=None)
        self._numbers, self._asking = itertools.count(), threading.Event()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.listener = self
        self._server.handle_error = lambda *_: None  # A job that is killed resets its connections.
        self.agent_env = {"PATHPROF_URL": f"http://127.0.0.1:{self._server.server_port}"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def events(self, kind, **fields):
        """Those of that type that have these fields, each once."""
        sent = {e["id"]: e for record in list(self.records) for e in record.get("events", [])}
        wanted = {"type": kind, **fields}.items()
        return [event for _, event in sorted(sent.items()) if wanted <= event.items()]

    def wait_for_event(self, kind, where=lambda _: True, **fields):
        def matches():
            return [event for event in self.events(kind, **fields) if where(event)]

        try:
            return wait_until(matches, f"a {kind} event with {fields}")[0]
        except AssertionError as error:
            raise AssertionError(f"{error}; there were {self.events(kind)}") from None

    def wait_for_record(self, where=lambda _: True):
        """One that arrives from now on."""
        start = len(self.records)
        return wait_until(lambda: list(filter(where, self.records[start:])), "a record")[0]

    def wait_for_steps(self, count):
        """Returns the `step` of a record that has counted that many."""
        return self.wait_for_record(lambda r: r.get("step", {}).get("count", 0) >= count)["step"]

    def pose(self, what):
        """Returns a question whose `answer` is None until it has one."""
        ask = {"id": f"ask-{next(self._numbers)}", "what": what}
        self._question = question = SimpleNamespace(ask=ask, answer=None)
        self._asking.set()
        return question

    def ask(self, what):
        question = self.pose(what)
        return wait_until(lambda: question.answer, f"the answer to {what}")

    def take(self, route, body):
        if "record" in body:
            self.records.append(body["record"])
            self.largest = max(self.largest, len(json.dumps(body["record"])))
        if route == "answer" and body["id"] == self._question.ask["id"]:
            self._question.answer = body
        if route != "poll":
            return None
        self.polls.append(body)
        if ("record" in body or not body.get("can")) and not body.get("leaving"):
            self._asking.wait(self._hold)
        self._asking.clear()
        ask = self._question.ask if self._question.ask["id"] != body.get("asked") else None
        return {"order": None, "records": True, "ask": ask}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.listener.take(self.path.rpartition("/")[2], body)
        data = json.dumps(answer).encode() if answer else b""
        self.send_response(200 if answer else 204)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
