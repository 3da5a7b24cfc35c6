"""The agent: takes the service's orders and carries them out inside the job.

Its threads are hidden from the job, and start once that has a backend.

    pathprof-poll      holds a poll open and hands orders on; never touches the profiler
    pathprof-trace     starts and stops the profiler, and may hang in Pathways' stop
    pathprof-outbox    sends reports and files
    pathprof-answer    answers the service's questions, and sends the last facts
    pathprof-family    looks out for a child that computes, until this process clearly does

The job's threads never do any of their I/O, and wait for them only in `Ownership.borrow` and in
`_at_exit`. The agent handles no signal, so a signal does to the job what it would do without it.
"""

import atexit
import collections
import importlib
import os
import queue
import threading
import time
from collections.abc import Callable

from .._errors import Error, Json
from .._guest import hooks, log, threads
from .._guest.faults import contained, describe
from .._http import retry_pause
from .._job import jax_api
from .._job.step_log import StepLog
from . import memory, root
from .capture import JOB_EXITED, Capture
from .family import Evidence, Family
from .job_traces import JobTraces
from .link import Link
from .outbox import Outbox
from .ownership import Ownership
from .pathways import DefaultDevice
from .recording import Recording
from .settings import Settings
from .shared import Shared

HEAD_START_SECONDS = 0.01  # The next poll would compete with a start for the GIL.
MIN_POLL_SECONDS = 0.05  # So that a service that answers at once can't make the job spin.
FAMILY_SECONDS, OLD_FAMILY_SECONDS = 0.2, 1  # Children that compute are started early, as a rule.


class Agent:
    def __init__(
        self,
        settings: Settings,
        family: Family,
        steps: StepLog,
        device: DefaultDevice,
        recording: Recording,
    ):
        """Make it after JAX is imported, so that the exit hook runs before JAX's own."""
        self._polls = Link(settings)
        outbox = Outbox(Link(settings), steps)
        self._shared = Shared(settings, family, device, Ownership(), steps, outbox)
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()  # For "trace".
        self.job_traces = JobTraces(self._shared, lambda: self._work.put(memory.release))
        self._pid = os.getpid()
        self._lock = threading.Lock()  # Keeps a new capture from slipping past the exit.
        self._capture: Capture | None = None
        self._seen: collections.deque[str] = collections.deque(maxlen=1024)
        self._last_order: Json = {}
        self._connected = self._is_failing = self._exiting = self._left = False
        self._reports_at_leave = 0
        self._recording = recording
        self._unstarted = {"outbox": outbox.run, "trace": self._run_work, "poll": self._run_polls}
        if family.is_root:
            self._unstarted["family"] = self._watch_family
        self._unstarted["answer"] = recording.run
        recording.before_sudden_exit(self._leave_at_once)
        at_exit = hooks.listener(self._at_exit)
        atexit.register(at_exit)
        if root.multiprocessing_parent():  # Once forked, it exits without the hooks of atexit.
            util = importlib.import_module("multiprocessing.util")
            util.Finalize(None, at_exit, exitpriority=100)

    def start(self) -> None:
        """Starts whatever is left to start, for a signal's handler may cut a call short."""
        while self._unstarted and not self._exiting:
            threads.start(*self._unstarted.popitem())

    def _run_polls(self) -> None:
        pause = 0.01
        while not jax_api.backends_ready():
            time.sleep(pause := min(pause * 1.05, 0.5))
        failures, complaint = 0, None
        while not self._left:
            try:
                if self._stand_aside():
                    time.sleep(FAMILY_SECONDS)
                else:
                    self._poll()
                failures, complaint, self._is_failing = 0, None, False
            except Exception as error:
                self._connected, self._is_failing, failures = False, True, failures + 1
                code, text = _complaint(error)
                if code != complaint and not self._exiting:
                    log.warning("%s The job runs on, and the agent keeps trying.", text)
                complaint = code
                time.sleep(retry_pause(failures))

    def _watch_family(self) -> None:
        """Leaves the target as soon as a child turns out to be the process that computes.

        The poll thread checks only between polls, and a trace that began in those seconds would
        include this idle process.
        """
        pause, family = FAMILY_SECONDS, self._shared.family
        while family.evidence <= Evidence.PROGRAMS and not self._left:
            time.sleep(pause := min(pause * 1.05, OLD_FAMILY_SECONDS))
            if self._connected and not family.is_traced():
                self._stand_aside()

    def _stand_aside(self) -> bool:
        """Stays out of the target while another process of the job is the one that computes."""
        capturing = self._capture and not self._capture.reported.is_set()
        if capturing or not self.job_traces.is_idle() or self._shared.family.is_traced():
            return False
        # A report on the job's own trace enrols this agent as a poll does, so it must leave again.
        reports = self._shared.outbox.reports_sent
        if self._connected or reports != self._reports_at_leave:
            self._reports_at_leave = reports
            self._leave()
        return True

    def _leave(self) -> None:
        self._connected = False
        identity = self._shared.settings.identity()
        self._shared.outbox.post("poll", {**identity, **self._last_order, "leaving": True})

    def _poll(self) -> None:
        self.job_traces.reconcile()
        identity, began = self._shared.settings.identity(), time.monotonic()
        body = {**identity, **self._last_order, **self._recording.poll_fields(self._connected)}
        self._connected = True
        answer = self._polls.call("POST", "/agent/v1/poll", body)
        self._connected = True  # A leave that was sent meanwhile may have overtaken the poll.
        self._recording.on_answer(body, answer)
        order = answer["order"]
        taken = order and {"trace": order["trace"], "action": order["action"]}
        if taken and taken != self._last_order:
            self._last_order = taken
            self._obey(order)
        else:
            time.sleep(max(began + MIN_POLL_SECONDS - time.monotonic(), 0))

    def _obey(self, order: Json) -> None:
        trace, action, capture = order["trace"], order["action"], self._capture
        if trace not in self._seen and not self.job_traces.owns(trace):
            self._seen.append(trace)
            try:
                self._begin(order)
            except Exception as error:
                self._shared.report_failure(trace, error)
        elif capture and capture.id == trace and action == "stop":
            capture.end()
        elif capture and capture.id == trace and action == "cancel":
            capture.cancel()

    def _begin(self, order: Json) -> None:
        if order["action"] != "start":
            raise Error("interrupted", "this process never started the trace")
        with self._lock:
            if self._exiting:
                raise Error("target_unreachable", "the job is exiting")
            if self._capture and not self._capture.free:
                message = f"the job has not finished trace {self._capture.id}"
                hint = "On Pathways, a stop never returns if the bucket doesn't exist."
                raise Error("target_busy", message, hint)
            capture = self._capture = Capture(self._shared, order)
            self._work.put(capture.run)
            self._work.put(memory.release)
        capture.started.wait(HEAD_START_SECONDS)

    def _run_work(self) -> None:
        self._shared.ownership.inside = True
        while True:
            with contained("take a trace"):
                self._work.get()()

    def _finish_tracing(self) -> None:
        with self._lock:
            self._exiting, capture = True, self._capture
        if capture:
            capture.end(JOB_EXITED)
            if not capture.reported.wait(capture.patience(self._shared.settings.exit_timeout)):
                message = "the job exited while the trace was still being written"
                error = Error("timeout", message, "Check that the bucket exists.")
                log.warning("%s (PATHPROF_EXIT_TIMEOUT)", message)
                self._shared.report_failure(capture.id, error)
        self.job_traces.abandon()

    def _leave_at_once(self) -> None:
        """For `os._exit`, by which the job says that nothing is to be waited for."""
        if not self._exiting:
            self._recording.finish(self._connected or self._is_failing, is_sudden=True)

    def _at_exit(self) -> None:
        if os.getpid() != self._pid or self._exiting:
            return
        outbox = self._shared.outbox
        with contained("record the exit"):
            self._recording.finish(self._connected or self._is_failing)
        with contained("end tracing at exit"):
            self._finish_tracing()
            delivered = outbox.flush()
            self._left = True
            if lost := outbox.undelivered_traces():
                log.warning("exiting with %d traces not reported to the service", lost)
            if delivered and self._connected:
                self._leave()
                outbox.flush(silence=1)


def _complaint(error: Exception) -> tuple[str, str]:
    """A code, by which a repeat of the same trouble is known, and a sentence for the log."""
    if isinstance(error, Error):
        return error.code, f"{error.message.rstrip('.')}. {error.hint or ''}".strip()
    return "unexpected", f"could not poll the service: {describe(error)}."
