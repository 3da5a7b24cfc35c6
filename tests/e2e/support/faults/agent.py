"""A job's agent without the job: docs/recording.md, fast and able to misbehave."""

import contextlib
import http.client
import json
import secrets
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import PATIENCE
from standins import make_xspace

_RETRY_SECONDS = 0.02


class ScriptedAgent:
    """One host of the job `target`, which dials `port`. To script it, set at any time:

    data    the bytes that it uploads
    fault   None, or "hang": it traces, then doesn't deliver until `fault` changes

    `starts` lists the trace of every start order that it got, repeats included. Further keywords
    replace fields of its identity.
    """

    def __init__(self, port, target="default", data=None, **identity):
        self.port = port
        self.data = make_xspace() if data is None else data
        self.fault = None
        self.starts = []
        self.identity = {
            "agent": secrets.token_hex(8),
            "target": target,
            "run": "run-1",
            "host": "worker-0",
            "index": 0,
            "count": 1,
            "backend": "jax",
        } | identity
        self._dead = threading.Event()
        self._polls, self._reports = (
            http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE) for _ in range(2)
        )
        self._tracer = ThreadPoolExecutor(1)
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._poller.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        """Goes without a word."""
        self._dead.set()
        while self._poller.is_alive():
            self._hang_up(self._polls)
            self._poller.join(_RETRY_SECONDS)
        self._hang_up(self._reports)
        self._tracer.shutdown()
        self._polls.close()
        self._reports.close()

    @staticmethod
    def _hang_up(connection):
        with contextlib.suppress(OSError, AttributeError):
            connection.sock.shutdown(socket.SHUT_RDWR)

    def _send(self, connection, method, path, body, patient=()):
        """Repeats a request until the service takes or refuses it. Gives the status and body."""
        while not self._dead.is_set():
            try:
                connection.request(method, f"/agent/v1/{path}", body)
                reply = connection.getresponse()
                text = reply.read()
                if reply.status < 500 and reply.status not in patient:
                    return reply.status, text
                if method == "PUT" and b'"storage_error"' in text:
                    return reply.status, text
            except (OSError, http.client.HTTPException):
                connection.close()
            self._dead.wait(_RETRY_SECONDS)
        return None, None

    def _post(self, connection, path, fields):
        body = json.dumps(self.identity | fields).encode()
        return self._send(connection, "POST", path, body, patient=(409, 429))[1]

    def _report(self, trace, state, code=None):
        error = code and {"code": code, "message": "the scripted agent gave up"}
        self._post(self._reports, "report", {"trace": trace, "state": state, "error": error})

    def _poll(self):
        taken, current = {}, None
        while text := self._post(self._polls, "poll", taken):
            if not (order := json.loads(text).get("order")):
                continue
            trace = order["trace"]
            if order["action"] == "start":
                self.starts.append(trace)
                current = order | {"ended": threading.Event()}
                self._tracer.submit(self._trace, current)
            elif current and current["trace"] == trace:
                current["action"] = order["action"]
                current["ended"].set()
            else:
                self._tracer.submit(self._report, trace, "failed", "interrupted")
            taken = {"trace": trace, "action": order["action"]}
        if current:
            current["ended"].set()

    def _trace(self, order):
        trace = order["trace"]
        self._report(trace, "running")
        order["ended"].wait(order["duration_ms"] / 1000)
        while self.fault == "hang" and not self._dead.wait(_RETRY_SECONDS):
            pass
        if order["action"] == "cancel":
            return self._report(trace, "failed", "interrupted")
        path = f"traces/{trace}/file?agent={self.identity['agent']}"
        if self._send(self._reports, "PUT", path, self.data)[0] != 204:
            return self._report(trace, "failed", "storage_error")
        self._report(trace, "succeeded")
