"""The HTTP server that pathwaysutils starts in place of JAX's profiler server."""

import json
import threading
import time

from .pathways_cluster import cluster_files, write_trace
from .servers import HttpServer


class ProfilingServer(HttpServer):
    """To script it, set at any time:

    token   the Bearer token that it wants, if any
    files   what a trace writes to `storage`, as bytes by name
    fault   None, or
            "busy"     answers the bare 500 that stands for every failure
            "hang"     traces, then doesn't answer until `fault` changes
            "garbage"  answers 200 with something else, and writes nothing
            "cut"      closes the connection after the trace's time, and writes nothing

    It records the body of each valid request in `requests`.
    """

    def __init__(self, storage=None, token=None, fault=None):
        self.storage = storage
        self.token = token
        self.fault = fault
        self.files = cluster_files(workers=1)
        self.requests = []
        self._profiler = threading.Lock()
        self.start()

    @property
    def url(self):
        return f"http://{self.address}"

    @property
    def capturing(self):
        return self._profiler.locked()

    def _handle(self, exchange):
        if exchange.path != "/profiling":
            return exchange.reply(404, {"detail": "Not Found"})
        if exchange.command != "POST":
            return exchange.reply(405, {"detail": "Method Not Allowed"}, {"Allow": "POST"})
        if self.token and exchange.headers["Authorization"] != f"Bearer {self.token}":
            return exchange.reply(401, {"detail": "Unauthorized"}, {"WWW-Authenticate": "Bearer"})
        if not (request := _parse(exchange)):
            return exchange.reply(422, {"detail": [{"type": "missing", "loc": ["body"]}]})
        self.requests.append(request)
        log_dir = request["repository_path"].strip()
        refused = self.fault == "busy" or not log_dir.startswith("gs://")
        if refused or not self._profiler.acquire(blocking=False):
            return exchange.reply(500, b"Internal Server Error", {"Content-Type": "text/plain"})
        try:
            self._trace(exchange.server, request["duration_ms"], log_dir)
        finally:
            self._profiler.release()
        if self.fault == "cut":
            exchange.close_connection = True
        elif self.fault == "garbage":
            exchange.reply(200, b"<html>\xff\x00 It works!")
        else:
            exchange.reply(200, {"response": "profiling completed"})

    def _trace(self, server, duration_ms, log_dir):
        """A client that hangs up doesn't end it. A missing bucket makes it last for ever."""
        end = time.monotonic() + duration_ms / 1000
        while time.monotonic() < end or self._stuck(log_dir):
            if self._server is not server:
                return
            time.sleep(0.005)
        if self.storage and self.fault not in ("cut", "garbage"):
            write_trace(self.storage, log_dir, None, self.files)

    def _stuck(self, log_dir):
        return self.fault == "hang" or (self.storage and not self.storage.has_bucket(log_dir))


def _parse(exchange):
    try:
        body = json.loads(exchange.body)
        typed = type(body["duration_ms"]) is int and type(body["repository_path"]) is str
    except (ValueError, TypeError, KeyError):
        return None
    return body if typed and exchange.headers.get_content_type() == "application/json" else None
