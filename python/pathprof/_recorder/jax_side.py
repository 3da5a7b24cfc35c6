"""The recorder's parts that need JAX. They join it when that has been imported."""

import math
import sys
import time
from collections.abc import Iterator
from typing import Any

from .._errors import Error, Json
from .._guest import hooks
from .._guest.faults import ignoring
from .._job import jax_api, room
from .._job.facts import Facts
from .._job.step_log import Mark, StepLog
from . import arrays, devices
from .checkpoints import Checkpoints
from .compiles import Compiles
from .paths import DISPATCH, Paths
from .programs import Programs
from .samples import Glance
from .trace_samples import TraceSamples

OVERDUE_SECONDS = 2  # A job that has launched nothing for so long may hang in its runtime.

ON_PATHWAYS = (
    "On Pathways, reading the devices' memory blocks the job, so it is read only on request."
)


class JaxSide:
    def __init__(self, facts: Facts, paths: Paths, steps: StepLog):
        self.steps, self.trace_samples = steps, TraceSamples(paths)
        self.began_at = math.inf  # When JAX started its backends, and so its threads.
        self._facts = facts
        self._programs, self._compiles = Programs(facts, paths, steps), Compiles(facts, paths)
        self._checkpoints = Checkpoints(facts)
        self._marked: Mark | None = None
        self._device_kilobytes = 0
        self._is_installed = True
        self._replaced: list[tuple[dict[str, Any], str, Any, Any]] = []

    def install(self) -> None:
        """The functions are replaced, because a library may clear JAX's lists of listeners."""
        self._programs.install()
        for name in "record_event", "record_event_duration_secs", "record_scalar":
            if original := jax_api.find("jax._src.monitoring", name):
                self._replace(name, original, hooks.after(original, self._on_event))
        for name, what in ("clear_caches", "caches"), ("clear_event_listeners", "listeners"):
            if original := jax_api.find("jax", name) or jax_api.find("jax.monitoring", name):
                self._replace(name, original, hooks.after(original, self._compiles.clearing(what)))

    def uninstall(self) -> None:
        self._is_installed = False
        self._programs.uninstall()
        while self._replaced:
            names, name, original, hook = self._replaced.pop()
            if names.get(name) is hook:
                names[name] = original

    def note_backends(self) -> None:
        self.began_at = min(self.began_at, time.monotonic())
        self._programs.backlog.may_ask = devices.obstacle() is None

    def glance(self, glance: Glance, loop: int) -> None:
        if self.began_at == math.inf and jax_api.backends_ready():
            self.note_backends()
        glance.devices, glance.running, glance.is_mixed = self._programs.ask_devices(glance.late)
        glance.compiling = self._compiles.function_on(loop)
        if glance.late:
            had_begun = self._compiles.ran_at(loop, time.monotonic() - glance.late)
            glance.was_compiling = had_begun and not glance.compiling
            glance.began_compiling = bool(glance.compiling) and not had_begun
        self.trace_samples.write(glance)

    def complete(self, glance: Glance, since: float) -> None:
        """Adds what has happened since the last glance that was kept."""
        glance.marks = self._programs.take_marks()
        if marks := self.steps.own_marks(self._marked):
            self._marked = marks[-1]
            glance.marks += marks
        glance.is_traced = self.steps.is_disturbed(since, glance.until)

    def stepped_at(self) -> float:
        """When the last step began, or else when the last program was launched."""
        marks = self.steps.live_marks
        return marks[-1] if marks else self._programs.launched_at

    def take_lines(self, now: float) -> Iterator[str]:
        if self.began_at < math.inf:
            self._describe_backend()
        yield from self._programs.review(now)
        yield from self._compiles.take_lines()
        yield from self._checkpoints.take_lines()

    def device_kilobytes(self, now: float) -> int:
        """A hung runtime might not answer, and the job's GIL would be held while we wait."""
        if jax_api.has_accelerator() and not jax_api.on_pathways() and not self._is_overdue(now):
            with ignoring(Exception):
                local = jax_api.find("jax._src.xla_bridge", "_default_backend").local_devices()
                stats = max((d.memory_stats() or {} for d in local), key=_bytes_in_use)
                self._device_kilobytes = _bytes_in_use(stats) // 1000
                self._facts.set("device_limit_bytes", stats.get("bytes_limit", 0))
        return self._device_kilobytes

    def read_arrays(self, what: str, activity: str) -> Json:
        """Measuring the arrays holds the GIL, and may wait for a runtime or a launch that hangs."""
        is_launching = jax_api.has_accelerator() and activity == DISPATCH
        if self._is_overdue(time.monotonic()) and (is_launching or jax_api.on_pathways()):
            raise Error(
                "target_busy", "a step is overdue, and reading the arrays could hang the job"
            )
        return arrays.by_line() if what == "memory" else arrays.profile()

    def _is_overdue(self, now: float) -> bool:
        marks = self.steps.marks()[-9:]
        pace = (marks[-1] - marks[0]) / len(marks) if marks else 0
        return now - self.stepped_at() > max(OVERDUE_SECONDS, 5 * pace)

    def _describe_backend(self) -> None:
        facts, on_pathways = self._facts, jax_api.on_pathways()
        if not facts.has("platform"):
            facts.set("host_limit_bytes", room.Room().limit() or 0)
        facts.set("platform", "pathways" if on_pathways else jax_api.platform() or "")
        facts.set("device_memory", ON_PATHWAYS if on_pathways else "", "off")
        facts.set("devices", devices.obstacle() or self._programs.obstacle() or "", "off")
        facts.set("steps", self._programs.obstacle() or self._programs.excuse(), "off")
        self._programs.backlog.may_ask = devices.obstacle() is None

    def _on_event(self, _: None, args: tuple[Any, ...], details: dict[str, Any]) -> None:
        if self._is_installed and args:
            self._compiles.on_event(args[0], args[1] if len(args) > 1 else None, details)
            self._checkpoints.on_event(args[0])

    def _replace(self, name: str, original: Any, hook: Any) -> None:
        """Several of JAX's modules have taken each by name."""
        for home in "", ".monitoring", "._src.monitoring", "._src.dispatch", "._src.api":
            names = getattr(sys.modules.get("jax" + home), "__dict__", {})
            if names.get(name) is original:
                names[name] = hook
                self._replaced.append((names, name, original, hook))


def _bytes_in_use(stats: dict[str, int]) -> int:
    return stats.get("bytes_in_use", 0)
