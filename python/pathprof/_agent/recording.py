"""The recorder's side of the protocol: what rides on a poll, and what can't wait for one."""

import contextlib
import queue
import sys
import threading
from collections.abc import Callable

from .._errors import Error, Json
from .._guest.faults import contained, describe
from .._job.step_log import StepLog
from .._recorder import endings, text
from .._recorder.recorder import Recorder
from .link import Link
from .settings import Settings

TIMEOUT_SECONDS = 10
EXIT_SECONDS = 2  # The longest that the job's exit waits for its last record to be sent.
MAX_WAITING = 16


class Recording:
    """`run` has a thread and a connection to itself, so that no upload holds an answer up."""

    def __init__(self, settings: Settings, steps: StepLog, is_enrolled: Callable[[], bool]):
        self.recorder = Recorder(steps, settings.stall_after, self._hurry)
        self._settings, self._is_enrolled = settings, is_enrolled
        self._link = Link(settings)
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._asked: str | None = None
        self._on_answer: Callable[[], None] = lambda: None

    def poll_fields(self, is_connected: bool) -> Json:
        fields: Json = {"can": self.recorder.offers()}
        if self._asked:
            fields["asked"] = self._asked
        self._on_answer = lambda: None
        # A record's tally of the time is sent only once, so none is made while the service is away.
        if is_connected:
            with contained("make a record"):
                fields["record"], self._on_answer = self.recorder.take_record()
        return fields

    def on_answer(self, answer: Json) -> None:
        self._on_answer()
        ask = answer.get("ask")
        if isinstance(ask, dict) and ask.get("id") != self._asked:
            self._asked = ask.get("id")
            self._post(lambda: self._answer(ask))

    def run(self) -> None:
        while True:
            # It is for the polls to tell the user that the service is away.
            with contained("send what the recorder has"), contextlib.suppress(Error):
                self._work.get()()

    def finish(self) -> None:
        """For the job's exit, on its thread."""
        # A child of multiprocessing gets here while its exception is still on the way out.
        self.recorder.note_exit(endings.uncaught() or sys.exc_info()[1])
        if self._is_enrolled():
            sent = threading.Event()
            self._work.put(self._send_record)
            self._work.put(sent.set)
            sent.wait(EXIT_SECONDS)

    def _hurry(self) -> None:
        if self._is_enrolled():
            self._post(self._send_record)

    def _post(self, work: Callable[[], None]) -> None:
        if self._work.qsize() < MAX_WAITING:
            self._work.put(work)

    def _send_record(self) -> None:
        record, on_answer = self.recorder.take_record()
        self._send("record", {"record": record})
        on_answer()

    def _answer(self, ask: Json) -> None:
        try:
            fields = self.recorder.answer(ask["what"])
        except Exception as error:
            reason = error.message if isinstance(error, Error) else describe(error)
            fields = {"error": text.quote(reason, text.SENTENCE_BYTES)}
        self._send("answer", {"id": ask["id"], "what": ask["what"], **fields})

    def _send(self, route: str, fields: Json) -> None:
        """These are rare, so thousands of hosts need not each keep one more connection open."""
        with contextlib.closing(self._link) as link:
            body = {**self._settings.identity(), **fields}
            link.call("POST", f"/agent/v1/{route}", body, timeout=TIMEOUT_SECONDS)
