"""The recorder's thread, which gathers what its parts have seen into chunks of facts."""

from __future__ import annotations

import _thread
import collections
import math
import os
import sys
import time

from .._errors import Error, Json
from .._guest import log, threads
from .._guest.faults import describe
from .._job.facts import Facts, line
from . import frames, stacks, switch, system_exit, text
from .collector import Collector
from .endings import Endings
from .gauges import Gauges
from .paths import COMPILE, IMPORT, WAIT, Paths
from .rhythm import Rhythm, end_turn
from .samples import Glance, Samples

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .jax_side import JaxSide

CHUNK_SECONDS, GAUGE_SECONDS = 1, 2.5
STEADY_CHUNK_SECONDS = 3.5  # While steps go on, it is enough that each poll closes one.
SPARE_SECONDS = 0.015  # A trace has more glances than the facts need.
QUIET_SECONDS, LONGEST_QUIET_SECONDS = 1.5, 240  # The first stacks of a wait, and the rarest.
YOUNG_SECONDS = 15
EXIT_SECONDS = 1
MAX_FAILURES = 10  # After so many exceptions in its own code, the recorder stops for good.


class Recorder:
    """The agent's threads share it under one lock. The job's take that only as the job exits."""

    def __init__(self, facts: Facts, is_eager: bool, block_on: int | None = None):
        """`block_on` is a thread: only a block of its code is recorded, and not the process."""
        self._is_of_process = block_on is None
        self.facts, self.paths = facts, Paths(facts)
        self.pid, self.rhythm = os.getpid(), Rhythm(is_eager)
        self.jax: JaxSide | None = None
        self.leave: Callable[[], None] = lambda: None  # Ends the recording and sends it.
        self._main = block_on or _main_thread()
        self._lock = _thread.allocate_lock()
        self._told: collections.deque[str] = collections.deque(maxlen=256)
        self._collector, self._gauges = Collector(), Gauges()
        self._samples = Samples(facts, self.paths)
        self._endings = Endings(facts, self._main, self._told.append)
        self._hazard = frames.hazard()
        self._chunked_at = self._gauged_at = self._kept_until = self._began = self.rhythm.due
        self._quiet = (self._began, 0.0, QUIET_SECONDS)  # See `_take_stacks_if_quiet`.
        self._is_stopped = False

    def start(self) -> None:
        self._samples.until_ms = self.facts.ms(self._began)
        self.facts.set("pid", self.pid)
        self.facts.set("stacks", self._hazard or "", "off")
        if (stall_after := os.environ.get("PATHPROF_STALL_AFTER_MS", "").strip()).isdecimal():
            self.facts.set("stall_after_ms", text.clean(stall_after))
        self._collector.install()
        if self._is_of_process:
            self._endings.install(lambda: self.leave())
        threads.start("record", self._run)

    def stop(self) -> None:
        """It takes no lock, so it also serves a forked child."""
        self._is_stopped = True
        self._collector.uninstall()
        if self._is_of_process:
            system_exit.stop_listening()
        if self.jax:
            self.jax.uninstall()

    @property
    def has_failed(self) -> bool:
        return self._endings.has_failed

    def offers(self) -> list[str]:
        return [*([] if self._hazard else ["stacks"]), "memory", "memory_profile"]

    def flush(self) -> None:
        with self._lock:
            if not self._is_stopped:
                self._close_chunk()

    def answer(self, what: str) -> Json:
        if what not in self.offers() or not self.jax:
            raise Error("invalid_request", f"the agent did not offer {what}")
        if what != "stacks":
            return self.jax.read_arrays(what, self._samples.activity)
        with self._lock:
            return self._read_stacks(stacks.ANSWER_BYTES)

    def finish(self, error: BaseException | None = None) -> None:
        """On one of the job's threads, as the process ends, or a block with that `error`."""
        # A collection on the recorder's thread runs the job's finalizers, which may never return.
        if self._is_stopped or not self._lock.acquire(timeout=EXIT_SECONDS):
            return
        try:
            last = Glance()
            last.until = time.monotonic()
            if self.jax:
                self.jax.complete(last, self._kept_until)
            self._samples.add_last(last)
            if self._is_of_process:
                self._endings.note_end()
            else:
                self._endings.note_end_of_block(error)
            self._close_chunk()
        finally:
            self.stop()
            self._lock.release()

    def _run(self) -> None:
        failures = 0
        switch.wake_on_time()
        while not self._is_stopped:
            is_tracing = bool(self.jax and self.jax.trace_samples.is_tracing)
            due = self.rhythm.sleep(is_tracing, self._samples.wants_prompt)
            try:
                with self._lock:
                    if not self._is_stopped:
                        self._tick(due)
            except Exception as error:
                if (failures := failures + 1) == MAX_FAILURES:
                    self._give_up(error)
            self.rhythm.relax()

    def _tick(self, due: float) -> None:
        """The stack and the devices are read in one turn with the GIL, so at one moment."""
        glance, jax, loop = Glance(), self.jax, self._loop()
        glance.until, glance.late = self.rhythm.due, self.rhythm.gil_seconds
        glance.held = self.rhythm.held_seconds
        glance.in_collection = self._collector.ran_at((due + glance.until) / 2)
        glance.stack = None if self._hazard else frames.of_thread(loop)
        if jax:
            jax.glance(glance, loop)
            self.rhythm.relax()
            if jax.trace_samples.is_tracing and glance.until < self._kept_until + SPARE_SECONDS:
                return
            jax.complete(glance, self._kept_until)
        self._kept_until = glance.until
        self._samples.add(glance, loop)
        if (open_for := glance.until - self._chunked_at) >= CHUNK_SECONDS and (
            open_for >= STEADY_CHUNK_SECONDS or not self._is_steady(glance.until)
        ):
            end_turn()
            self._close_chunk()

    def _is_steady(self, now: float) -> bool:
        is_old = now > self._began + YOUNG_SECONDS
        return bool(is_old and self.jax and now < self.jax.stepped_at() + CHUNK_SECONDS)

    def _loop(self) -> int:
        return self.jax.steps.thread if self.jax and self._is_of_process else self._main

    def _close_chunk(self) -> None:
        now = self._chunked_at = time.monotonic()
        from_ms, jax = self._samples.until_ms, self.jax
        lines = list(self._samples.take_lines())
        if not self._hazard and self._is_of_process:
            self._endings.watch_main()
        if jax:
            lines += jax.take_lines(now)
        if jax and self._is_of_process:
            self._endings.note_crash()
        if now >= self._gauged_at + GAUGE_SECONDS:
            self._gauged_at, is_waiting = now, self._samples.activity == WAIT
            used = self._gauges.read(with_children=is_waiting and now > self._quiet[0] + 10)
            lines.append(line("g", jax.device_kilobytes(now) if jax else 0, *used))
        lines += self._take_stacks_if_quiet(now)
        lines += (self._told.popleft() for _ in range(len(self._told)))
        if lines:
            self.facts.add_chunk(from_ms, lines)

    def _take_stacks_if_quiet(self, now: float) -> Iterator[str]:
        """Each time that a wait for the next step has doubled, unless such waits are usual."""
        since, taken_after, usual = self._quiet
        if (stepped := self.jax.stepped_at() if self.jax else since) > since:
            is_first = since == self._began
            usual = (
                QUIET_SECONDS
                if is_first
                else min(max(0.99 * usual, taken_after, QUIET_SECONDS), 30)
            )
            since, taken_after, _ = self._quiet = stepped, 0, usual
        due = max(usual, min(2 * taken_after, taken_after + LONGEST_QUIET_SECONDS))
        if now - since < due or self._hazard or self._samples.activity in (COMPILE, IMPORT):
            return
        self._quiet = since, now - since, usual
        found = self._read_stacks(stacks.FACT_BYTES)
        yield line("stacks", self.facts.ms(now), found["left_out"])
        for entry in found["threads"]:
            stack = stacks.as_fields(entry["place"], entry["frames"])
            yield line("thread", entry["name"], entry["role"], entry["count"], *stack)

    def _read_stacks(self, most_bytes: int) -> Json:
        jax_began = self.jax.began_at if self.jax else math.inf
        return stacks.of_all_threads(self.paths, self._loop(), jax_began, most_bytes)

    def _give_up(self, error: Exception) -> None:
        reason = text.quote(f"The recorder failed with {describe(error)}.", text.SENTENCE_BYTES)
        self._hazard = reason or f"The recorder failed with {type(error).__name__}."
        self.facts.set("recorder", self._hazard, "off")
        self.stop()
        if self.jax:
            log.warning("the recorder has stopped: %s", describe(error))


def _main_thread() -> int:
    threading = sys.modules.get("threading")
    return threading.main_thread().ident if threading else _thread.get_ident()
