"""The agent: takes the service's orders and carries them out inside the job.

Its threads are daemons, and start once the job has imported JAX.

    pathprof-poll      holds a poll open and hands orders on; never touches the profiler
    pathprof-trace     starts and stops the profiler, and may hang in Pathways' stop
    pathprof-outbox    sends reports and files
    pathprof-sigterm   sleeps until a SIGTERM comes in mid-trace

The job's threads never do any of their I/O, and wait for them only in `Ownership.borrow` and in
`_at_exit`.
"""

import atexit
import collections
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType

from .._errors import Error, Json, contained, describe, log
from .._http import Connection, retry_pause
from . import jax_api
from .capture import JOB_EXITED, Capture
from .imports import after_import
from .job_traces import JobTraces
from .outbox import Outbox
from .ownership import Ownership
from .settings import Settings
from .shared import Shared
from .sigterm import SigtermGuard
from .step_log import StepLog

HEAD_START_SECONDS = 0.01  # The next poll would compete with a start for the GIL.
MIN_POLL_SECONDS = 0.05  # So that a service that answers at once can't make the job spin.


class Agent:
    def __init__(self, url: str | None, target: str | None, token: str | None):
        self._polls, self._reports = Connection(url, token), Connection(url, token)
        steps = StepLog()
        self._shared = Shared(Settings(target), Ownership(), steps, Outbox(self._reports, steps))
        self._job_traces = JobTraces(self._shared)
        self._sigterm = SigtermGuard(self._finish_tracing)
        self._pid = os.getpid()
        self._captures: queue.SimpleQueue[Capture] = queue.SimpleQueue()
        self._lock = threading.Lock()  # Keeps a new capture from slipping past the exit.
        self._capture: Capture | None = None
        self._seen: collections.deque[str] = collections.deque(maxlen=1024)
        self._last_order: Json = {}
        self._connected = self._exiting = self._left = False

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._after_fork)
        after_import(
            {
                "jax": self._start,
                "pathwaysutils.profiling": self._job_traces.patch,
                "pathwaysutils.experimental.profiling": self._job_traces.patch,
            }
        )

    def _start(self, jax: ModuleType) -> None:
        if os.getpid() != self._pid:
            return
        self._job_traces.patch(jax.profiler)
        self._job_traces.patch(sys.modules.get("jax._src.profiler"))
        if pgle := jax_api.find("jax._src.profiler", "PGLEProfiler"):
            self._job_traces.patch_pgle(pgle)
        self._shared.steps.follow(jax.profiler.StepTraceAnnotation)
        atexit.register(self._at_exit)  # After JAX's hooks, so that it runs before them.
        _start_thread("sigterm", self._sigterm.watch)
        _start_thread("outbox", self._shared.outbox.run)
        _start_thread("trace", self._run_captures)
        _start_thread("poll", self._run_polls)

    def _run_polls(self) -> None:
        pause = 0.01
        while not jax_api.backends_ready():
            time.sleep(pause := min(pause * 1.05, 0.5))
        failures, complaint = 0, None
        while not self._left:
            try:
                self._poll()
                failures, complaint = 0, None
            except Exception as error:
                self._connected, failures = False, failures + 1
                code, text = _complaint(error)
                if code != complaint and not self._exiting:
                    log.warning("pathprof: %s The job runs on, and the agent keeps trying.", text)
                complaint = code
                time.sleep(retry_pause(failures))

    def _poll(self) -> None:
        self._job_traces.reconcile()
        identity, began = self._shared.settings.identity(), time.monotonic()
        if not self._connected:
            self._shared.steps.drop_times()  # A slowdown that is long over must fire no rule.
        body = {**identity, **self._last_order, "steps_ms": self._shared.steps.take_times()}
        self._connected = True
        order = self._polls.call("POST", "/agent/v1/poll", body)["order"]
        taken = order and {"trace": order["trace"], "action": order["action"]}
        if taken and taken != self._last_order:
            self._last_order = taken
            self._obey(order)
        else:
            time.sleep(max(began + MIN_POLL_SECONDS - time.monotonic(), 0))

    def _obey(self, order: Json) -> None:
        trace, action, capture = order["trace"], order["action"], self._capture
        if trace not in self._seen and not self._job_traces.owns(trace):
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
            self._captures.put(capture)
        capture.started.wait(HEAD_START_SECONDS)

    def _run_captures(self) -> None:
        self._shared.ownership.inside = True
        while True:
            capture = self._captures.get()
            with contained("take a trace"), self._sigterm:
                capture.run()
                self._shared.outbox.flush()  # A SIGTERM before the upload would lose the trace.

    def _finish_tracing(self) -> bool:
        """Ends what is open, and returns whether the service has heard all about it."""
        with self._lock:
            self._exiting, capture = True, self._capture
        if capture:
            capture.end(JOB_EXITED)
            if not capture.reported.wait(capture.patience(self._shared.settings.exit_timeout)):
                message = "the job exited while the trace was still being written"
                error = Error("timeout", message, "Check that the bucket exists.")
                log.warning("pathprof: %s (PATHPROF_EXIT_TIMEOUT)", message)
                self._shared.report_failure(capture.id, error)
        self._job_traces.abandon()
        return self._shared.outbox.flush()

    def _at_exit(self) -> None:
        if os.getpid() != self._pid:
            return
        with contained("end tracing at exit"):
            delivered = self._finish_tracing()
            self._left = True
            if delivered and self._connected:
                identity = self._shared.settings.identity()
                self._shared.outbox.post("poll", {**identity, **self._last_order, "leaving": True})
                self._shared.outbox.flush(silence=1)
        self._sigterm.die_if_due()

    def _after_fork(self) -> None:
        self._job_traces.enabled = False
        with contained("close the agent's sockets in a child"):
            self._polls.disown()
            self._reports.disown()


def _start_thread(name: str, run: Callable[[], None]) -> None:
    target = contained(f"keep the {name} thread running")(run)
    threading.Thread(target=target, name=f"pathprof-{name}", daemon=True).start()


def _complaint(error: Exception) -> tuple[str, str]:
    """What tells one trouble from another, and a sentence about it."""
    if isinstance(error, Error):
        return error.code, f"{error.message.rstrip('.')}. {error.hint or ''}".strip()
    return "unexpected", f"could not poll the service: {describe(error)}."
