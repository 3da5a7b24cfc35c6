"""The agent's side of the recording: the facts that ride on a poll, and the service's questions."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable

from .._errors import Error, Json
from .._guest import credentials
from .._guest.faults import contained, describe
from .._job.facts import Facts, line
from .._job.step_log import Mark, StepLog
from . import last_facts
from .attachment import Attachment
from .link import Link
from .settings import Settings

TIMEOUT_SECONDS = 10
EXIT_SECONDS = 2  # The longest that the job's exit waits for its last facts to be sent.
MAX_WAITING = 16

TURNED_OFF = "The recorder is off in this job, as with PATHPROF_RECORDER=off."


class Recording:
    """`run` has a thread and a connection to itself, so that no upload holds an answer up."""

    def __init__(self, settings: Settings, steps: StepLog, facts: Facts, attachment: Attachment):
        self._settings, self._steps, self._facts = settings, steps, facts
        self._recorder, self._herald = attachment.recorder, attachment.herald
        self._link, self._arguments = Link(settings), attachment.arguments
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._asked: str | None = None
        self._marked: Mark | None = None
        self._marked_until = time.monotonic()
        if not self._recorder:
            facts.set("recorder", TURNED_OFF, "off")
            if settings.stall_after is not None:
                facts.set("stall_after_ms", round(settings.stall_after * 1000))

    def before_sudden_exit(self, leave: Callable[[], None]) -> None:
        if self._recorder:
            self._recorder.leave = leave

    def poll_fields(self, is_connected: bool) -> Json:
        with contained("gather the facts"):
            self._recorder.flush() if self._recorder else self._note_marks()
        can = self._recorder.offers() if self._recorder else []
        return {"can": can, "asked": self._asked, "facts": self._facts.message(is_connected)}

    def on_answer(self, poll: Json, answer: Json) -> None:
        self._facts.on_answer(poll["facts"], answer)
        self._facts.is_enrolled = True
        if self._herald:
            self._herald.retire()
        ask = answer.get("ask")
        if isinstance(ask, dict) and ask.get("id") != self._asked:
            self._asked = ask.get("id")
            if self._work.qsize() < MAX_WAITING:
                self._work.put(lambda: self._answer(ask))

    def run(self) -> None:
        while True:
            # It is for the polls to tell the user that the service is away.
            with contained("send what the recorder has"), contextlib.suppress(Error):
                self._work.get()()

    def finish(self, is_host: bool, is_sudden: bool = False) -> None:
        """For the job's exit, on its thread."""
        if not is_host:
            if self._herald:
                self._herald.leave()
            return
        self._recorder.finish() if self._recorder else self._note_marks()
        if self._herald:
            self._herald.retire()
        sent = threading.Event()
        self._work.put(lambda: self._send_the_rest(is_sudden))
        self._work.put(sent.set)
        sent.wait(EXIT_SECONDS)
        if self._recorder and not self._facts.is_all_told():
            last_facts.leave(self._facts, self._arguments)

    def _note_marks(self) -> None:
        """Without the recorder, the only facts are the steps that the job marks."""
        since, now = self._marked_until, time.monotonic()
        self._marked_until, ms = now, self._facts.ms
        is_traced = self._steps.is_disturbed(since, now)
        lines = [line("s", ms(now) - ms(since), 0, 0, 0, 0, 0, int(is_traced))]
        for mark in self._steps.own_marks(self._marked):
            program, count, last = self._marked = mark
            lines.append(line("l", program, count, ms(now) - ms(last)))
        self._facts.add_chunk(ms(since), lines)

    def _send_the_rest(self, is_leaving: bool) -> None:
        """A service that has restarted may lack more than it seemed to."""
        answer: Json = {"facts": None}
        while not self._facts.is_all_told() and "facts" in answer:
            message = self._facts.message(is_heard=True)
            answer = self._send("facts", {"facts": message})
            self._facts.on_answer(message, answer)
        if is_leaving:
            self._send("facts", {"facts": self._facts.message(is_heard=False), "leaving": True})

    def _answer(self, ask: Json) -> None:
        try:
            if not self._recorder:
                raise Error("invalid_request", TURNED_OFF)
            fields = self._recorder.answer(ask["what"])
        except Exception as error:
            reason = error.message if isinstance(error, Error) else describe(error)
            fields = {"error": credentials.remove(reason)[:500].encode(errors="replace").decode()}
        self._send("answer", {"id": ask["id"], "what": ask["what"], **fields})

    def _send(self, route: str, fields: Json) -> Json:
        """These are rare, so thousands of hosts need not each keep one more connection open."""
        with contextlib.closing(self._link) as link:
            body = {**self._settings.identity(), **fields}
            return link.call("POST", f"/agent/v1/{route}", body, timeout=TIMEOUT_SECONDS) or {}
