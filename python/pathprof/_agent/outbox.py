"""Delivers reports and trace files in order, on its own thread, also to a service that was away."""

import collections
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .._errors import Error, Json, contained, log
from .._http import Connection, Refusal, retry_pause
from .step_log import StepLog

KEEP_SECONDS = 3600  # An undelivered trace takes up the job's memory.
MAX_WAITING = 256
CHUNK_BYTES = 4 << 20


@dataclass
class _Letter:
    route: str
    body: Json
    file: bytes | None
    posted: float = field(default_factory=time.monotonic)


@dataclass
class _Chunks:
    """A body that is sent without a copy, tells of its progress, and can be sent again."""

    data: bytes
    on_progress: Callable[[], None]

    def __iter__(self) -> Iterator[memoryview]:
        for offset in range(0, len(self.data), CHUNK_BYTES):
            self.on_progress()
            yield memoryview(self.data)[offset : offset + CHUNK_BYTES]


class Outbox:
    def __init__(self, connection: Connection, steps: StepLog):
        self._connection, self._steps = connection, steps
        self._changed = threading.Condition()
        self._letters: collections.deque[_Letter] = collections.deque()
        self._failures = 0  # In a row.
        self._hurry = False
        self._progress_at = 0.0

    def post(self, route: str, body: Json, file: bytes | None = None) -> None:
        """Never blocks. `file` is uploaded before the report `body` is sent."""
        with self._changed:
            if len(self._letters) >= MAX_WAITING:
                # A job that traces itself with no service in sight. The first is being sent.
                del self._letters[next((i for i in self._expendable() if i), 1)]
            self._letters.append(_Letter(route, body, file))
            self._changed.notify_all()

    def flush(self, silence: float = 5, limit: float = 60) -> bool:
        """Waits until all is delivered, but not for a service that fails or stays silent."""
        with self._changed:
            began, failures = time.monotonic(), self._failures
            self._hurry = True
            self._changed.notify_all()
            while self._letters and self._failures <= failures:
                failures = self._failures
                deadline = min(max(began, self._progress_at) + silence, began + limit)
                if deadline <= time.monotonic():
                    break
                self._changed.wait(deadline - time.monotonic())
            return not self._letters

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._letters)
                self._hurry = False
            self._settle(self._attempt(self._letters[0]))

    def _expendable(self) -> Iterator[int]:
        return (index for index, letter in enumerate(self._letters) if "job" in letter.body)

    def _settle(self, done: bool) -> None:
        with self._changed:
            self._failures = 0 if done else self._failures + 1
            self._changed.notify_all()
            if done:
                self._letters.popleft()
                self._note_progress()
            else:
                self._changed.wait_for(lambda: self._hurry, retry_pause(self._failures))

    def _attempt(self, letter: _Letter) -> bool:
        """Returns whether the letter is done with, delivered or not."""
        with contained(f"report on trace {letter.body.get('trace')}"):
            try:
                if letter.file is not None:
                    self._upload(letter, letter.file)
                self._connection.call("POST", f"/agent/v1/{letter.route}", letter.body)
            except Error as error:
                if not _may_pass(error):
                    raise
                return time.monotonic() - letter.posted > KEEP_SECONDS
        return True

    def _upload(self, letter: _Letter, file: bytes) -> None:
        trace = urllib.parse.quote(letter.body["trace"], safe="")
        path = f"/agent/v1/traces/{trace}/file?agent={letter.body['agent']}"
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(len(file))}
        chunks = _Chunks(file, self._note_progress)
        try:
            upload = self._connection.open("PUT", path, chunks, headers, timeout=120)
            with self._steps.disturb(), upload as response:
                response.read()
        except Refusal as refusal:
            if _may_pass(refusal) and refusal.code not in ("wrong_state", "storage_error"):
                raise
            log.info("pathprof: the service refused trace %s: %s", trace, refusal)
            error = {"code": "storage_error", "message": refusal.message}
            letter.body = {**letter.body, "state": "failed", "error": error}
        letter.file = None

    def _note_progress(self) -> None:
        self._progress_at = time.monotonic()


def _may_pass(error: Error) -> bool:
    return not isinstance(error, Refusal) or error.status >= 500 or error.status in (401, 409, 429)
