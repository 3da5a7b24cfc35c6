"""One trace that the service ordered, from its start to its last report."""

import threading
import time

from .._errors import Error, Json
from . import jax_api, step_log
from .shared import Shared

FIRST_STEP_SECONDS = 3  # How long a job that has never marked a step gets to do so.
MAX_STEP_DELAY_SECONDS = 5
MIN_STALL_SECONDS = 30

PREEMPTED = {
    "code": "preempted",
    "message": "the job began a trace of its own, which ended this one",
}
JOB_EXITED = {"code": "job_exited", "message": "the job began to exit, which ended this trace"}


class Capture:
    """`run` belongs to the agent's tracing thread. Any thread may call `end` and `cancel`."""

    def __init__(self, shared: Shared, order: Json):
        self.id: str = order["trace"]
        self.free = False  # Whether it is done with the profiler.
        self.started, self.reported = threading.Event(), threading.Event()
        self._shared, self._order = shared, order
        self._session = jax_api.Session(order)
        self._ordered_at = time.monotonic()
        self._ended = threading.Event()
        self._cancelled = False
        self._warnings: list[Json] = []

    def end(self, warning: Json | None = None) -> None:
        """Stops early and keeps the data. The warning is for a trace that this cuts short."""
        if warning and not self._ended.is_set():
            self._warnings.append(warning)
        self._ended.set()

    def cancel(self) -> None:
        self._cancelled = True
        self.end()

    def patience(self, seconds: float) -> float | None:
        """How long the job may wait for the stop.

        One that writes to a bucket can hang for ever. A local one always ends, and aborts the
        process if it does so while Python shuts down.
        """
        return None if self._session.uploads else seconds

    def run(self) -> None:
        try:
            self._wait_for_start()
            file = self._capture()
            if self._cancelled:
                raise Error("interrupted", "the trace was cancelled")
        except Exception as error:
            self.free = True
            self._shared.report_failure(self.id, error, warnings=self._warnings)
        else:
            self.free = True
            own_file = None if self._session.uploads else jax_api.own_file()
            self._shared.report(
                self.id, "succeeded", file, warnings=self._warnings, own_file=own_file
            )
        finally:
            self.reported.set()

    def _wait_for_start(self) -> None:
        self._sleep_until(self._ordered_at + (self._order.get("delay_ms") or 0) / 1000)
        if steps := self._order.get("steps"):
            self._wait_for_first_step()
            now = time.monotonic()
            delay = step_log.best_delay(self._shared.steps.marks(), steps + 1, now)
            # Hosts that each chose their moment might not trace the same steps.
            if delay <= MAX_STEP_DELAY_SECONDS and self._shared.settings.identity()["count"] == 1:
                self._sleep_until(now + delay)
        if self._ended.is_set():
            cause = self._warnings[0]["message"] if self._warnings else "the trace was stopped"
            raise Error("interrupted", f"{cause} before it had started")

    def _wait_for_first_step(self) -> None:
        deadline = time.monotonic() + FIRST_STEP_SECONDS
        while not self._shared.steps.marks() and not self._ended.wait(0.005):
            if time.monotonic() > deadline:
                hint = (
                    'Put each step in jax.profiler.StepTraceAnnotation("train", step_num=step), '
                    "or ask for duration_ms instead of steps."
                )
                raise Error("target_error", "the job has marked no steps", hint)

    def _capture(self) -> bytes | None:
        shared = self._shared
        patience = self.patience(shared.settings.yield_timeout)
        shared.ownership.claim(lambda: self.end(PREEMPTED), patience)
        try:
            with shared.steps.disturb():
                self._session.start()
                self.started.set()
                try:
                    self._record()
                finally:
                    file = self._session.stop()
            return file
        finally:
            shared.ownership.release()

    def _record(self) -> None:
        began = time.monotonic()
        deadline = began + self._order["duration_ms"] / 1000
        for name in self._session.ignored:
            message = f"{name} was left out: the job's JAX or pathwaysutils is too old for it"
            self._warnings.append({"code": "option_ignored", "message": message})
        self._shared.report(self.id, "running")
        if steps := self._order.get("steps"):
            self._wait_for_steps(steps, began, deadline)
        else:
            self._sleep_until(deadline)
        self._ended.set()
        self._shared.report(self.id, "collecting")

    def _wait_for_steps(self, steps: int, began: float, deadline: float) -> None:
        marks = self._shared.steps.marks()
        wait = step_log.typical_wait(marks, began)
        stall, pause = max(MIN_STALL_SECONDS, 20 * wait), min(max(wait / 16, 0.001), 0.02)
        needed = len(marks) + steps
        while not self._ended.wait(pause):
            now = time.monotonic()
            marks += (new := self._shared.steps.marks(after=marks[-1]))
            # One more than asked for, because the trace's two ends fall inside steps.
            if (
                new
                and len(marks) >= needed
                and step_log.steps_computed(marks, began, now) >= steps + 1
            ):
                return
            if now >= min(deadline, max(began, marks[-1]) + stall):
                break
        done = int(max(step_log.steps_computed(marks, began, time.monotonic()) - 1, 0))
        if done < steps:
            message = f"the trace ended when {done} of {steps} steps were known to be whole"
            self._warnings.append({"code": "fewer_steps", "message": message})

    def _sleep_until(self, moment: float) -> None:
        if (seconds := moment - time.monotonic()) > 0:
            self._ended.wait(seconds)
