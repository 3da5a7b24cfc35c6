"""An incoming webhook of a chat, or of anything else."""

import collections
import json
import time

from .servers import HttpServer

SECRET = "s3cr3t-of-the-webhook"


class Webhook(HttpServer):
    """Keeps the `bodies` that it has taken, and the time of every post in `times`.

    With `google_chat` it has that kind of URL, and refuses every field but `text`. To script it:

    failures   the next answers, in order: a status, or a status and its headers
    status     the answer when those have run out
    """

    def __init__(self, google_chat=False):
        self.google_chat = google_chat
        self.failures = collections.deque()
        self.status = 200
        self.bodies, self.times = [], []
        self.start()

    @property
    def url(self):
        path = "v1/spaces/AAAA/messages?key=k&token=" if self.google_chat else "services/T0/B0/"
        return f"http://{self.address}/{path}{SECRET}"

    def _handle(self, exchange):
        body = json.loads(exchange.body)
        answer = self.failures.popleft() if self.failures else self.status
        status, headers = answer if isinstance(answer, tuple) else (answer, None)
        is_json = exchange.headers["Content-Type"] == "application/json"
        if not is_json or not body.get("text") or (self.google_chat and set(body) != {"text"}):
            status = 400
        self.times.append(time.monotonic())
        if status == 200:
            self.bodies.append(body)
        exchange.reply(status, b"ok" if status == 200 else exchange.path.encode(), headers)
