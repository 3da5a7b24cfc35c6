"""The traces that the job takes by itself: they get the profiler first, and are recorded.

All of this runs on the job's threads, except `owns` and `reconcile`.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .._errors import Error, contained, log
from . import jax_api
from .job_record import JobRecord
from .shared import Shared

Call = Callable[[], Any]


class JobTraces:
    def __init__(self, shared: Shared):
        self.enabled = True
        self._shared, self._ownership = shared, shared.ownership
        self._open: list[JobRecord] = []  # At most one. Whoever pops it ends it.
        self._recent: collections.deque[str] = collections.deque(maxlen=64)
        self._skipping = False

    def patch(self, module: ModuleType | None) -> None:
        """Wraps start_trace and stop_trace, which trace() calls in turn.

        pathwaysutils and JAX call each other's, in either order of import, so all of them are
        wrapped and only the outermost wrapper acts.
        """
        for name, handler in ("start_trace", self._start), ("stop_trace", self._stop):
            if function := getattr(module, name, None):
                setattr(module, name, self._wrap(function, handler))

    def patch_pgle(self, profiler: Any) -> None:
        """JAX's profile-guided optimiser starts the profiler too, and raises if it is in use."""
        trace = profiler.trace

        @contextlib.contextmanager
        def trace_first(runner: Any) -> Iterator[None]:
            borrowed = self._ownership.borrow()
            try:
                with trace(runner if borrowed else None):
                    yield
            finally:
                if borrowed:
                    self._ownership.give_back()

        def choose(runner: Any) -> Any:
            wanted = (
                self.enabled and runner and runner.is_enabled() and not runner.is_fdo_consumed()
            )
            return trace_first(runner) if wanted else trace(runner)

        profiler.trace = staticmethod(choose)

    def owns(self, trace: str) -> bool:
        return trace in self._recent

    def reconcile(self) -> None:
        """Ends the record of a trace that the job stopped by a way that is not patched."""
        for record in self._open[:]:
            if record.visible and not jax_api.tracing() and self._take(record):
                self._finish(record)

    def abandon(self) -> None:
        self.reconcile()
        if record := self._take():
            hint = "Call stop_trace(), or use `with pathprof.trace(...)`."
            self._finish(record, Error("interrupted", "the job exited in mid-trace", hint))

    def _wrap(self, function: Callable[..., Any], handler: Callable[[Any], Any]) -> Any:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not self.enabled or self._ownership.inside:
                return function(*args, **kwargs)
            self._ownership.inside = True
            try:
                return handler(functools.partial(function, *args, **kwargs))
            finally:
                self._ownership.inside = False

        return wrapper

    def _start(self, call: "functools.partial[Any]") -> Any:
        self.reconcile()
        self._skipping = not self._ownership.borrow()
        if self._skipping:
            log.warning(
                "pathprof: skipping the job's own trace: an earlier one is still being written "
                "after PATHPROF_YIELD_TIMEOUT (%g s). Does its bucket exist?",
                self._shared.settings.yield_timeout,
            )
            return None
        record = JobRecord(self._shared)
        self._recent.append(record.id)
        try:
            result = call()
        except BaseException:
            self._finish(record)
            raise
        with contained("record the job's trace"):
            record.describe(call)
        record.report("running")
        self._open.append(record)
        return result

    def _stop(self, call: Call) -> Any:
        if self._skipping:
            self._skipping = False
            return None
        record = self._take()
        if not record:
            return self._stop_unknown(call)
        record.report("collecting")
        try:
            result = call()
        except BaseException as error:
            self._finish(record, error)
            raise
        self._finish(record)
        return result

    def _stop_unknown(self, call: Call) -> Any:
        """The job has no trace, or began it before the agent came. It must not end the agent's."""
        if not self._ownership.borrow_if_free():
            raise RuntimeError("No profile started")
        try:
            return call()
        finally:
            self._ownership.give_back()

    def _take(self, record: JobRecord | None = None) -> JobRecord | None:
        with contextlib.suppress(IndexError, ValueError):
            record = record or self._open[0]
            self._open.remove(record)
            return record
        return None

    def _finish(self, record: JobRecord, error: BaseException | None = None) -> None:
        record.disturbance.close()
        self._ownership.give_back()
        record.report("failed" if error else "succeeded", error)
