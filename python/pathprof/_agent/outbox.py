"""Delivers reports and trace files in order, on its own thread, also to a service that was away."""

import collections
import math
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .._errors import Error, Json
from .._guest import log
from .._guest.faults import contained
from .._http import Connection, Refusal, retry_pause
from .._job.step_log import StepLog
from . import memory
from .trace_files import TraceFile, Unavailable

KEEP_SECONDS = 3600  # For a file, which takes up the job's memory. Reports are kept.
MAX_WAITING = 4096  # About 2 kB each.
# The job's own files are safe on its disk, so its exit waits less for them.
EXIT_OFFER_SECONDS = 10


@dataclass
class _Message:
    route: str
    body: Json
    file: TraceFile | None = None  # Uploaded before the body is sent.
    offer: TraceFile | None = None  # Uploaded if the answer to the body asks for it.
    posted: float = field(default_factory=time.monotonic)

    @property
    def own_trace(self) -> str | None:
        """The id, if this reports on a trace that the job took by itself."""
        return self.body["trace"] if "job" in self.body else None


class Outbox:
    def __init__(self, connection: Connection, steps: StepLog):
        self.reports_sent = 0
        self._connection, self._steps = connection, steps
        self._changed = threading.Condition()
        self._messages: collections.deque[_Message] = collections.deque()  # The first is in hand.
        self._failures = 0  # In a row.
        self._dropped = 0
        self._hurry = False
        self._progress_at = 0.0
        self._offers_end_at = math.inf

    def post(
        self, route: str, body: Json, file: TraceFile | None = None, offer: TraceFile | None = None
    ) -> None:
        """Never blocks. A poll gets one attempt, and all else is repeated until it is answered."""
        message = _Message(route, body, file, offer)
        with self._changed:
            # Each report on the job's own trace says all that the one before it did.
            # The first message is being sent, so it can't be replaced.
            own = message.own_trace
            if own and len(self._messages) > 1 and self._messages[-1].own_trace == own:
                self._messages.pop()
            elif len(self._messages) >= MAX_WAITING:
                self._drop_oldest()
            self._messages.append(message)
            self._changed.notify_all()

    def flush(self, silence: float = 5, limit: float = 60) -> bool:
        """For the exit: waits until all is delivered, but not for a failing or silent service."""
        with self._changed:
            began, failures = time.monotonic(), self._failures
            self._hurry, self._offers_end_at = True, began + EXIT_OFFER_SECONDS
            self._changed.notify_all()
            while self._messages and self._failures <= failures:
                failures = self._failures
                deadline = min(max(began, self._progress_at) + silence, began + limit)
                if deadline <= time.monotonic():
                    break
                self._changed.wait(deadline - time.monotonic())
            return not self._messages

    def undelivered_traces(self) -> int:
        with self._changed:
            waiting = {m.body["trace"] for m in self._messages if m.route == "report"}
            return len(waiting) + self._dropped

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._messages)
                self._hurry = False
            self._settle(self._attempt(self._messages[0]))

    def _drop_oldest(self) -> None:
        own = (index for index, message in enumerate(self._messages) if index and message.own_trace)
        del self._messages[next(own, 1)]
        self._dropped += 1
        if self._dropped == 1:
            log.warning(
                "%d records wait for the service, so the oldest are being dropped. "
                "The job's own trace files are not affected.",
                MAX_WAITING,
            )

    def _settle(self, done: bool) -> None:
        with self._changed:
            self._failures = 0 if done else self._failures + 1
            self._changed.notify_all()
            if not done:
                self._changed.wait_for(lambda: self._hurry, retry_pause(self._failures))
                return
            self._messages.popleft()
            self._progress_at = time.monotonic()
            if self._dropped and not self._messages:
                log.warning("the service is back; %d records were lost", self._dropped)
                self._dropped = 0

    def _attempt(self, message: _Message) -> bool:
        """Returns whether the message is done with, delivered or not."""
        with contained(f"report on trace {message.body.get('trace')}"):
            try:
                self._send(message)
            except Error as error:
                if not _is_transient(error):
                    raise
                return message.route == "poll"
        return True

    def _send(self, message: _Message) -> None:
        if message.file:
            if trouble := self._upload(message, message.file):
                log.warning("dropping trace %s: %s", message.body["trace"], trouble)
                error = {"code": "storage_error", "message": trouble}
                message.body = {**message.body, "state": "failed", "error": error}
            message.file = None
            memory.release()
        if message.offer:
            if not (self._call(message, can_deliver=True) or {}).get("deliver"):
                return
            if trouble := self._upload(message, message.offer):
                log.info("not delivering trace %s: %s", message.body["trace"], trouble)
            message.offer = None
        self._call(message)

    def _call(self, message: _Message, **job: bool) -> Json | None:
        body = {**message.body, "job": {**message.body["job"], **job}} if job else message.body
        answer: Json | None = self._connection.call("POST", f"/agent/v1/{message.route}", body)
        self.reports_sent += message.route == "report"
        return answer

    def _upload(self, message: _Message, file: TraceFile) -> str | None:
        """Returns why the file can never be uploaded, if so. Raises if it is worth another try."""
        if time.monotonic() - message.posted > KEEP_SECONDS:
            return "the service did not take the file within an hour"
        trace = urllib.parse.quote(message.body["trace"], safe="")
        path = f"/agent/v1/traces/{trace}/file?agent={message.body['agent']}"
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(file.size)}
        body = _Body(lambda: self._chunks(file, is_offer=file is message.offer))
        try:
            upload = self._connection.open("PUT", path, body, headers, timeout=120)
            with self._steps.disturb(), upload as response:
                response.read()
        except Unavailable as error:
            return str(error)
        except Refusal as refusal:
            if _is_transient(refusal) and refusal.code not in ("wrong_state", "storage_error"):
                raise
            return refusal.message
        return None

    def _chunks(self, file: TraceFile, is_offer: bool) -> Iterator[memoryview]:
        for chunk in file.chunks():
            self._progress_at = time.monotonic()
            if is_offer and self._progress_at > self._offers_end_at:
                raise Unavailable("the job is exiting")
            yield chunk


@dataclass
class _Body:
    """Can be sent again, as a kept connection that turns out to be closed requires."""

    chunks: Callable[[], Iterator[memoryview]]

    def __iter__(self) -> Iterator[memoryview]:
        return self.chunks()


def _is_transient(error: Error) -> bool:
    return not isinstance(error, Refusal) or error.status >= 500 or error.status in (401, 409, 429)
