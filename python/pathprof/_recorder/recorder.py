"""The recorder's thread, and the record that it makes of what its parts have seen."""

import math
import threading
import time
from collections.abc import Callable

from .._errors import Error, Json
from .._guest import log
from .._guest.faults import describe
from .._job import jax_api
from .._job.step_log import FOUND, HISTORY, StepLog
from . import arrays, endings, frames, gil, places, stacks, text
from .collector import Collector
from .compiles import Compiles
from .events import Events
from .gauges import Gauges
from .long_steps import FIRST_STEPS, LongSteps
from .overdue import Overdue
from .programs import Programs
from .rhythm import Rhythm
from .sampler import Sampler
from .tally import Tally
from .trace_samples import TraceSamples

BATCH_SECONDS, EARLY_BATCH_SECONDS = 1, 0.25
LATE_STEP_SECONDS = 0.2  # From then on, launches show whether the job is getting anywhere.
YOUNG_SECONDS = 5  # For so long after the first step, news of the steps does not wait for a poll.
COMPILE_MEMORY_SECONDS = 600
EXIT_SECONDS = 1
MAX_FAILURES = 10  # After so many exceptions in its own code, the recorder stops for good.


class Recorder:
    """The agent's threads share it under one lock. The job's take that only as the job exits."""

    def __init__(self, steps: StepLog, stall_after: float | None, hurry: Callable[[], None]):
        """`hurry` is called when there is something that should not wait for the next poll."""
        self._steps, self._stall_after, self._hurry = steps, stall_after, hurry
        self._places, self._collector = places.Places(), Collector()
        self.compiles = Compiles(steps, self._places)
        self._sampler = Sampler(self._places, self._collector)
        self._long_steps, self._programs = LongSteps(steps), Programs(steps, self._places)
        self._overdue = Overdue(steps, self._long_steps, stall_after)
        self._trace_samples, self._gauges = TraceSamples(self._places, self._collector), Gauges()
        self._events, self._deaths = Events(), endings.ThreadDeaths()
        self._lock = threading.Lock()
        self._rhythm, self._tally = Rhythm(steps), Tally()
        self._hazard = frames.hazard()
        self._serial = self._recorded_steps = self._hurried_steps = self._digested_steps = 0
        self._recorded_at = self._digested_at = time.monotonic()
        self._first_step_at = math.inf
        self._is_stopped = self._has_crashed = False

    def install(self) -> None:
        self._collector.install()
        self._deaths.install()
        self._programs.start()
        self._steps.on_disturbance = self._rhythm.wake

    def uninstall(self) -> None:
        """It takes no lock, so it also serves a forked child."""
        self._is_stopped = True
        self._collector.uninstall()
        self._deaths.uninstall()
        self._programs.stop()

    def run(self) -> None:
        failures = 0
        while not self._is_stopped:
            due = self._rhythm.sleep(self._trace_samples.is_tracing)
            try:
                with self._lock:
                    if not self._is_stopped:
                        self._tick(due)
            except Exception as error:
                if (failures := failures + 1) == MAX_FAILURES:
                    self._give_up(error)

    def offers(self) -> list[str]:
        return ["record", *([] if self._hazard else ["stacks"]), "memory", "memory_profile"]

    def take_record(self) -> tuple[Json, Callable[[], None]]:
        """Returns the record, and what to call once the service has answered it."""
        memory = self._gauges.read(may_ask_devices=not self._overdue.holds(time.monotonic()))
        with self._lock:
            if not self._is_stopped:
                self._count_samples()
                self._long_steps.catch_up(time.monotonic())
            self._gather_events()
            gil.share()
            now = time.monotonic()
            self._serial += 1
            fields = {
                "serial": self._serial,
                **self._state(now),
                "traced": self._steps.is_disturbed(self._recorded_at, now),
                "time": self._take_time(now),
                "memory": memory,
                "off": self._off(),
                "events": self._events.to_json(now),
            }
            last_id = self._events.last_id
        record = {name: value for name, value in fields.items() if value or type(value) is int}
        return record, lambda: self._delivered(last_id)

    def answer(self, what: str) -> Json:
        now = time.monotonic()
        if what not in self.offers()[1:]:  # The first, "record", is not a question.
            raise Error("invalid_request", f"the agent did not offer {what}")
        if what == "stacks":
            with self._lock:
                threads = stacks.of_all_threads(
                    self._places, self._steps.thread, stacks.ANSWER_BYTES
                )
                return {**threads, **self._step(now)}
        if self._may_block_on_arrays(now):
            raise Error(
                "target_busy", "a step is overdue, and reading the arrays could hang the job"
            )
        return arrays.by_line() if what == "memory" else arrays.profile()

    def note_exit(self, error: BaseException | None) -> None:
        """Stops recording. `error` is the exception that is ending the process, if any."""
        # A collection on the recorder's thread runs the job's finalizers, which may never return.
        if not self._lock.acquire(timeout=EXIT_SECONDS):
            return
        try:
            self.uninstall()
            self._gather_events()
            self._note_crash(error)
            interrupted = {"interrupted": True} if isinstance(error, KeyboardInterrupt) else {}
            self._events.add(time.monotonic(), {"type": "exit", **interrupted})
        finally:
            self._lock.release()

    def _tick(self, due: float) -> None:
        """Most ticks do no more than glance at the job."""
        steps, trace = self._steps, self._trace_samples
        if not self._hazard:
            stack = self._sampler.glance(steps.thread, due)
            if trace.is_tracing:
                trace.write(stack)
                if self._sampler.is_glance_spare():
                    return
        gil.pause()
        now = time.monotonic()
        waited = steps.waited(now)
        is_late = self._is_late(waited)
        launched = self._programs.follow(now, is_late)
        # In a pause of the collector, the next glance will stand for this one too.
        if not self._hazard and not self._collector.is_in_pause(now):
            trace.begin()
            is_held_up = is_late and waited > self._long_steps.longest_wait
            # Only a whole stack shows for sure that JAX is compiling.
            in_full = is_late or trace.is_tracing or steps.in_series < FIRST_STEPS
            self._sampler.complete_glance(launched, in_full, is_held_up)
        if self._is_batch_due(now):
            self._digest(now)
        if steps.count > 2 * self._hurried_steps:
            self._hurry_if_young(now)

    def _is_batch_due(self, now: float) -> bool:
        steps = self._steps
        if steps.count - self._digested_steps > HISTORY // 2:
            return True  # It must be counted while the log still holds its steps.
        is_early = steps.in_series < FIRST_STEPS and self._programs.launched_at > self._digested_at
        return now - self._digested_at >= (EARLY_BATCH_SECONDS if is_early else BATCH_SECONDS)

    def _digest(self, now: float) -> None:
        self._digested_at, self._digested_steps = now, self._steps.count
        self._count_samples()
        self._long_steps.catch_up(now)
        gil.share()
        self._programs.review(now)
        gil.share()
        if not self._hazard:
            self._look_into_wait(now)
        # The exit's hooks wait for the job's other threads, which may never end.
        if not self._has_crashed and self._note_crash(endings.uncaught()):
            self._hurry()

    def _count_samples(self) -> None:
        for sample in self._sampler.take_samples():
            gil.share()
            self._tally.add(sample)
            self._long_steps.add(sample)
            if sample.is_compiling():
                self.compiles.note_seen(sample.at)

    def _look_into_wait(self, now: float) -> None:
        steps, place = self._steps, self._sampler.place
        if steps.source == FOUND and self._is_late(steps.waited(now)):
            self._programs.finder.check_loop(steps.thread)
        if not (place and place.kind == places.COMPILE) and self._overdue.wants_stacks(now):
            threads = stacks.of_all_threads(self._places, steps.thread, stacks.EVENT_BYTES)
            self._events.add(now, {"type": "stacks", **threads}, replaces="stacks")
            self._hurry()

    def _is_late(self, waited: float) -> bool:
        return waited > LATE_STEP_SECONDS and waited > 2 * (self._long_steps.pace or 0)

    def _may_block_on_arrays(self, now: float) -> bool:
        """Measuring the arrays holds the GIL, and may wait for a runtime or a launch that hangs."""
        place = self._sampler.place
        is_launching = jax_api.has_accelerator() and (not place or place.kind == places.DISPATCH)
        return self._overdue.holds(now) and (is_launching or jax_api.on_pathways())

    def _hurry_if_young(self, now: float) -> None:
        """A job that is killed within its first poll would otherwise leave nothing behind."""
        self._first_step_at = min(self._first_step_at, now)
        self._hurried_steps = self._steps.count
        if now - self._first_step_at < YOUNG_SECONDS:
            self._hurry()

    def _note_crash(self, error: BaseException | None) -> bool:
        if self._has_crashed or error is None or isinstance(error, KeyboardInterrupt | SystemExit):
            return False
        self._has_crashed = True
        self._events.add(time.monotonic(), endings.describe(error, "MainThread", is_fatal=True))
        return True

    def _give_up(self, error: Exception) -> None:
        log.warning("the recorder has stopped: %s", describe(error))
        self._hazard = text.quote(
            f"The recorder failed with {describe(error)}.", text.SENTENCE_BYTES
        )
        self.uninstall()
        self._programs.finder.give_up()

    def _gather_events(self) -> None:
        parts = self.compiles, self._long_steps, self._collector, self._deaths
        new = [event for part in parts for event in part.take_events()]
        for ended, fields in sorted(new, key=lambda event: event[0]):
            self._events.add(ended, fields)

    def _state(self, now: float) -> Json:
        fields = self._step(now)
        if self._sampler.place and not self._hazard:
            fields["now"] = self._sampler.place.to_json()
        compiled_at = self.compiles.last_at
        if compiled_at is not None and now - compiled_at < COMPILE_MEMORY_SECONDS:
            fields["compiled_ago_ms"] = text.ms(now - compiled_at)
        since_launch = now - self._programs.launched_at
        if self._steps.waited(now) - since_launch > 2 * LATE_STEP_SECONDS:
            fields["program_ago_ms"] = text.ms(since_launch)
        if self._stall_after is not None:
            fields["stall_after_ms"] = text.ms(self._stall_after)
        return fields

    def _step(self, now: float) -> Json:
        if not (source := self._steps.source):
            return {}
        ago_ms = text.ms(self._steps.waited(now))
        found = self._programs.finder.to_json() if source == FOUND else {}
        return {"step": {"source": source, "count": self._steps.count, "ago_ms": ago_ms, **found}}

    def _take_time(self, now: float) -> Json:
        tally, self._tally = self._tally, Tally()
        seconds, self._recorded_at = now - self._recorded_at, now
        before, self._recorded_steps = self._recorded_steps, self._steps.count
        steps = max(self._recorded_steps - before, 0)  # A better source counts anew.
        return {"ms": text.ms(seconds), "steps": steps, **tally.to_json()}

    def _off(self) -> list[Json]:
        off = {"stacks": self._hazard} if self._hazard else {}
        off |= self._programs.off() | self._gauges.off()
        return [{"part": part, "reason": reason} for part, reason in off.items()]

    def _delivered(self, last_id: int) -> None:
        with self._lock:
            self._events.delivered(last_id)
