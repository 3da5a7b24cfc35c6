"""One trace that the service ordered, from its start to its last report."""

import threading
import time

from .._errors import Error, Json
from .._guest import log
from .._job import step_log
from . import family, memory
from .session import Session
from .shared import Shared
from .trace_files import InMemory

QUIET_WAIT_SECONDS = 3  # A longer wait for the first step is logged, and noted in the trace.
MAX_STEP_DELAY_SECONDS = 5
MIN_STALL_SECONDS = 30
SIBLING_SECONDS = 30

JOB_EXITED = {"code": "job_exited", "message": "the job began to exit, which ended this trace"}
MARK_STEPS = (
    'Put each step in jax.profiler.StepTraceAnnotation("train", step_num=step), '
    "call pathprof.step() in the loop, "
    "or ask for duration_ms instead of steps."
)


class Capture:
    """`run` belongs to the agent's tracing thread. Any thread may call `end` and `cancel`."""

    def __init__(self, shared: Shared, order: Json):
        self.id: str = order["trace"]
        self.free = False  # Whether it is done with the profiler.
        self.started, self.reported = threading.Event(), threading.Event()
        self._shared, self._order = shared, order
        self._session = Session(order, shared.default_device)
        self._ordered_at = time.monotonic()
        self._ended = threading.Event()
        self._cancelled = False
        self._warnings: list[Json] = []
        self._cause = "the trace was stopped"  # Why it ended early, if it does.
        self._next_check = 0.0
        self._most_growth: int | None = order.get("max_growth_bytes")

    def end(self, warning: Json | None = None) -> None:
        """Stops early and keeps the data. The warning is for a trace that this cuts short."""
        if warning and not self._ended.is_set():
            self._warnings.append(warning)
            self._cause = warning["message"]
        self._ended.set()

    def cancel(self) -> None:
        self._cancelled = True
        self.end()

    def patience(self, seconds: float) -> float | None:
        """How long the job may wait for the stop.

        A stop that writes to a bucket can hang for ever, so it gets `seconds`. A local stop always
        ends, and aborts the process if it does so while Python shuts down, so it has no limit.
        """
        return None if self._session.uploads else seconds

    def run(self) -> None:
        try:
            self._shared.steps.is_awaited = bool(self._order.get("steps"))
            self._wait_for_start()
            with self._shared.steps.disturb():
                self._capture()
                if self._cancelled:
                    raise Error("interrupted", "the trace was cancelled")
                data = self._session.save()
        except Exception as error:
            self.free = True
            self._shared.report_failure(self.id, error, **self._details())
        else:
            self.free = True
            file = None if data is None else InMemory(data)
            self._shared.report(self.id, "succeeded", file, **self._details())
        finally:
            self._shared.steps.is_awaited = False
            self._session.discard()
            self.reported.set()

    def _details(self) -> Json:
        session = self._session
        return {
            "warnings": [*session.warnings, *self._warnings],
            "own_file": session.own_file,
            "folder_unknown": session.folder_unknown,
        }

    def _wait_for_start(self) -> None:
        self._sleep_until(self._ordered_at + (self._order.get("delay_ms") or 0) / 1000)
        if steps := self._order.get("steps"):
            self._wait_for_first_step()
            marks, now = self._shared.steps.marks(), time.monotonic()
            delay = step_log.best_delay(marks, steps + 1, now)
            # Hosts that each chose their moment might not trace the same steps.
            if delay <= MAX_STEP_DELAY_SECONDS and self._shared.settings.identity()["count"] == 1:
                self._sleep_until(now + delay)
        if self._most_growth:
            self._most_growth += memory.swing(self._order["duration_ms"] / 3000, self._ended)
        if self._ended.is_set():
            raise Error("interrupted", f"{self._cause} before it had started")

    def _wait_for_first_step(self) -> None:
        """A job may restore a checkpoint for minutes, and then compile inside its first marker."""
        limit, began = self._shared.settings.first_step_timeout, time.monotonic()
        if self._wait_for_warm_up(began + min(QUIET_WAIT_SECONDS, limit)):
            return
        if not self._ended.is_set():
            log.warning(
                "a trace is waiting up to %g s for the job to mark its first step. %s",
                limit,
                MARK_STEPS,
            )
        self._wait_for_warm_up(began + limit)
        waited = time.monotonic() - began
        if not self._shared.steps.marks():
            raise self._no_steps(waited)
        if not self._ended.is_set():
            message = f"the trace waited {waited:.0f} s for the job's first step"
            self._warnings.append({"code": "started_late", "message": message})

    def _wait_for_warm_up(self, deadline: float) -> bool:
        # Engines that run side by side reach their first steps one after another.
        patience = 0 if self._shared.family.is_root else SIBLING_SECONDS
        traced_at = time.monotonic()
        while self._shared.steps.is_in_first(1):
            if self._shared.family.is_traced():
                traced_at = time.monotonic()
            elif time.monotonic() - traced_at >= patience:
                message = "the job's steps turned out to run in another of its processes"
                raise Error("target_error", message, "Ask again: that one is traced from now on.")
            if time.monotonic() >= deadline or self._ended.wait(0.02):
                return False
        return True

    def _no_steps(self, waited: float) -> Error:
        message = f"the job has marked no steps in {waited:.0f} s"
        hint = f"{MARK_STEPS} If it needs longer to start, raise PATHPROF_FIRST_STEP_TIMEOUT."
        if doubt := self._shared.family.doubt():
            message, hint = f"{message}; {doubt}", f"{family.ADVICE} {MARK_STEPS}"
        if self._ended.is_set():
            return Error("interrupted", f"{self._cause}, and {message}", hint)
        return Error("target_error", message, hint)

    def _capture(self) -> None:
        shared = self._shared
        shared.ownership.claim(self._give_way, self.patience(shared.settings.yield_timeout))
        try:
            budget = memory.Budget(self._most_growth)
            self._session.start()
            self.started.set()
            try:
                self._record(budget)
            finally:
                self._session.stop()
        finally:
            shared.ownership.release()

    def _give_way(self, reason: str) -> None:
        self.end({"code": "preempted", "message": f"{reason}, which ended this trace"})

    def _record(self, budget: memory.Budget) -> None:
        began = time.monotonic()
        deadline = began + self._order["duration_ms"] / 1000
        self._shared.report(self.id, "running", folder_unknown=self._session.folder_unknown)
        if steps := self._order.get("steps"):
            self._wait_for_steps(steps, began, deadline, budget)
        else:
            while (left := deadline - time.monotonic()) > 0 and self._goes_on(left, budget):
                pass
        self._ended.set()
        self._shared.report(self.id, "collecting", folder_unknown=self._session.folder_unknown)
        if doubt := self._shared.family.doubt():
            message = f"{doubt}. {family.ADVICE}"
            self._warnings.append({"code": "computes_elsewhere", "message": message})

    def _goes_on(self, seconds: float, budget: memory.Budget) -> bool:
        """Lets the trace run for at most that long, and says whether it may run on."""
        if self._ended.wait(min(seconds, budget.check_seconds)):
            return False
        if (now := time.monotonic()) >= self._next_check:
            if warning := budget.check():
                self.end(warning)
            self._next_check = now + budget.check_seconds
        return not self._ended.is_set()

    def _wait_for_steps(
        self, steps: int, began: float, deadline: float, budget: memory.Budget
    ) -> None:
        step_marks = self._shared.steps
        marks = step_marks.marks() or [began]  # A loop that the recorder found may have ended.
        wait = step_log.typical_wait(marks, began)
        stall, pause = max(MIN_STALL_SECONDS, 20 * wait), min(max(wait / 16, 0.001), 0.02)
        needed = len(marks) + steps
        while self._goes_on(pause, budget):
            now = time.monotonic()
            marks += (new := step_marks.marks(after=marks[-1]))
            # One more than asked for, because the trace's two ends fall inside steps.
            if (
                new
                and len(marks) >= needed
                and step_log.steps_computed(marks, began, now) >= steps + 1
            ):
                return
            # The second step compiles again if the first changed how its inputs are laid out.
            stalled = now >= max(began, marks[-1]) + stall and not step_marks.is_in_first(2)
            if stalled or now >= deadline:
                break
        done = int(max(step_log.steps_computed(marks, began, time.monotonic()) - 1, 0))
        if done < steps:
            message = f"the trace ended when {done} of {steps} steps were known to be whole"
            self._warnings.append({"code": "fewer_steps", "message": message})

    def _sleep_until(self, moment: float) -> None:
        if (seconds := moment - time.monotonic()) > 0:
            self._ended.wait(seconds)
