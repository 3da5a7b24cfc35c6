"""The traces that the job takes by itself: they get the profiler first, and are recorded.

All of this runs on the job's threads, except `owns`, `is_idle` and `reconcile`.
"""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import Error
from .._guest import hooks, log
from .._guest.faults import contained
from .._job import jax_api
from .job_record import JobRecord
from .shared import Shared

Current = Callable[[], "JobTraces | None"]  # None while the process has no agent.
OWN_TRACE = "the job began a trace of its own"
RECOVERY = "the job called stop_trace(), as an elastic job does to recover"
WRAPPED = "start_trace", "stop_trace"  # trace() calls these in turn.


def wrap(function: Callable[..., Any], name: str, current: Current) -> Callable[..., Any]:
    """Takes a function whose name is in WRAPPED.

    pathwaysutils and JAX call each other's, in either order of import, so all of them are wrapped
    and only the outermost wrapper acts.
    """

    def handle(call: "functools.partial[Any]") -> Any:
        traces = current()
        if not traces or traces.ownership.inside:
            return call()
        try:
            traces.ownership.inside = True
            return traces.start(call) if name == "start_trace" else traces.stop(call)
        finally:
            traces.ownership.inside = False

    return hooks.around(function, handle)


def patch_pgle(profiler: Any, current: Current) -> None:
    """JAX's profile-guided optimiser starts the profiler too, and raises if it is in use."""
    trace = profiler.trace

    @contextlib.contextmanager
    def trace_first(traces: JobTraces, runner: Any) -> Iterator[None]:
        borrowed = traces.ownership.borrow(OWN_TRACE)
        try:
            with trace(runner if borrowed else None):
                yield
        finally:
            if borrowed:
                traces.ownership.give_back()

    def choose(call: "functools.partial[Any]") -> Any:
        runner = call.args[0] if call.args else call.keywords.get("runner")
        if runner and runner.is_enabled() and not runner.is_fdo_consumed() and (own := current()):
            return trace_first(own, runner)
        return call()

    profiler.trace = staticmethod(hooks.around(trace, choose))


class JobTraces:
    def __init__(self, shared: Shared, after_trace: Callable[[], None]):
        self.ownership = shared.ownership
        self._shared, self._after_trace = shared, after_trace
        # Held through a start or stop, as JAX's own lock is, and until it is reported. Otherwise
        # another thread's start could reach the service before this one's end.
        self._turn = threading.Lock()
        self._open: JobRecord | None = None
        self._recent: collections.deque[str] = collections.deque(maxlen=64)
        self._skipped: set[int] = set()  # The threads whose start did nothing.

    def owns(self, trace: str) -> bool:
        return trace in self._recent

    def is_idle(self) -> bool:
        return self._open is None and not self._turn.locked()

    def start(self, call: "functools.partial[Any]") -> Any:
        with self._turn:
            self._reconcile()
            if not self.ownership.borrow(OWN_TRACE):
                return self._skip()
            self._skipped.discard(threading.get_ident())
            record = JobRecord(self._shared)
            try:
                result = call()
            except BaseException:
                self._give_back(record)
                raise
            self._open = record
            self._recent.append(record.id)
            with contained("record the job's trace"):
                record.describe(call)
            record.report("running")
            return result

    def stop(self, call: Callable[[], Any]) -> Any:
        with self._turn:
            thread = threading.get_ident()
            if thread in self._skipped or (self._skipped and not self._open):
                self._skipped.discard(thread if thread in self._skipped else min(self._skipped))
                return None
            if not self._open:
                return self._stop_unknown(call)
            self._open.report("collecting")
            try:
                result = call()
            except BaseException as error:
                self._finish(error)
                raise
            self._finish()
            return result

    def reconcile(self) -> None:
        """Ends the record of a trace that the job stopped by a way that is not patched."""
        with self._turn_if_free() as free:
            if free:
                self._reconcile()

    def abandon(self) -> None:
        with self._turn_if_free(patience=1) as free:
            if free:
                self._reconcile()
                hint = "Call stop_trace(), or use `with pathprof.trace(...)`."
                self._finish(Error("interrupted", "the job exited in mid-trace", hint))

    @contextlib.contextmanager
    def _turn_if_free(self, patience: float = 0) -> Iterator[bool]:
        free = self._turn.acquire(timeout=patience)
        try:
            yield free
        finally:
            if free:
                self._turn.release()

    def _reconcile(self) -> None:
        if self._open and self._open.visible and not jax_api.tracing():
            self._finish()

    def _skip(self) -> None:
        self._skipped.add(threading.get_ident())
        log.warning(
            "skipping the job's own trace: an earlier one is still being written "
            "after PATHPROF_YIELD_TIMEOUT (%g s). Does its bucket exist?",
            self._shared.settings.yield_timeout,
        )

    def _stop_unknown(self, call: Callable[[], Any]) -> Any:
        """The job has no trace, or began it before the agent came.

        On plain JAX that must not end ours. On Pathways it must: the job is about to delete every
        array and give up its workers, and calls stop_trace() so that no trace is open by then.
        """
        ownership = self.ownership
        if not (
            ownership.borrow(RECOVERY) if jax_api.on_pathways() else ownership.borrow_if_free()
        ):
            raise RuntimeError("No profile started")
        try:
            return call()
        finally:
            ownership.give_back()

    def _finish(self, error: BaseException | None = None) -> None:
        record, self._open = self._open, None
        if record:
            self._give_back(record)
            record.report("failed" if error else "succeeded", error)
            self._after_trace()

    def _give_back(self, record: JobRecord) -> None:
        record.disturbance.close()
        self.ownership.give_back()
