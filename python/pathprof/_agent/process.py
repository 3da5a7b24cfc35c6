"""What is installed once JAX is imported: the hooks in it, and the choice to start an agent.

The hooks outlive a fork, and the agent does not. A forked child therefore starts afresh, as one
more member of the family, and gets an agent of its own only if it turns out to compute.
"""

import functools
import os
import sys
import threading
from types import ModuleType
from typing import Any

from .._guest import hooks, imports, tracers
from .._guest.faults import contained
from .._job import jax_api
from .._job.facts import Facts
from .._job.step_log import CALL, StepLog
from . import calls, job_traces
from .agent import Agent
from .attachment import Attachment
from .family import Evidence, Family
from .job_traces import JobTraces
from .pathways import DefaultDevice
from .recording import Recording
from .settings import Settings


class Process:
    """All of this runs on the job's threads."""

    def __init__(self, attachment: Attachment):
        self._attachment = attachment
        self._steps, self._default_device = StepLog(), DefaultDevice()
        self._hooks: dict[int, Any] = {}  # By the id of the function, which the hook keeps alive.
        self._annotation: Any = None
        self._step_span: Any = None
        self._forks: list[None] = []  # Since the last hook ran.
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._family: Family | None = None
        self._agent: Agent | None = None
        self._began = self._has_backend = self._compiled = self._marked = False

    def install(self, jax: ModuleType) -> None:
        # Python drops what a signal's handler raises in a hook of fork's, so this one is in C.
        os.register_at_fork(after_in_child=functools.partial(self._forks.append, None))
        tracers.await_the_first()
        vars(imports.finder)["find_spec"] = tracers.unseen(imports.finder.find_spec)
        for module in jax.profiler, sys.modules.get("jax._src.profiler"):
            self.hook_profiling(module)
        if pgle := jax_api.find("jax._src.profiler", "PGLEProfiler"):
            job_traces.patch_pgle(pgle, self._job_traces)
        marker = jax.profiler.StepTraceAnnotation
        marker.__init__ = hooks.method(hooks.after(marker.__init__, self._on_marker))
        self._default_device.follow(jax.default_device)
        if listen := jax_api.find("jax.monitoring", "register_event_duration_secs_listener"):
            listen(hooks.listener(self._on_event))
        self._annotation = jax.profiler.TraceAnnotation
        calls.step_hooks.append(hooks.guarded(self._on_step))
        if backends := jax_api.find("jax._src.xla_bridge", "backends"):
            vars(sys.modules["jax._src.xla_bridge"])["backends"] = hooks.after(
                backends, self._on_backends
            )
        with contained("start the recorder"):
            self._join_recorder()
        if self._attachment.insists:
            self.insist()
        # A job that attaches late has compiled its programs unseen.
        self._show(Evidence.PROGRAMS if jax_api.backends_ready() else Evidence.NONE)

    def hook_profiling(self, module: ModuleType | None) -> None:
        for name in job_traces.WRAPPED:
            if function := getattr(module, name, None):
                if id(function) not in self._hooks:
                    self._hooks[id(function)] = job_traces.wrap(function, name, self._job_traces)
                setattr(module, name, self._hooks[id(function)])

    def hook_imported_names(self) -> None:
        """For a job that attaches after `from jax.profiler import start_trace`."""
        for module in list(sys.modules.values()):
            if type(module) is ModuleType:  # A look into a lazy one would load it.
                for name, value in vars(module).copy().items():
                    if hook := self._hooks.get(id(value)):
                        setattr(module, name, hook)

    def insist(self) -> None:
        self._follow_forks()
        with self._lock:
            if not self._began:
                self._family = None  # The target may be another.
            self._join_family().insists = True
        self._show(Evidence.PROGRAMS | Evidence.STEPS)

    def _follow_forks(self) -> None:
        """Each hook begins with this. Those of every step first look whether it is needed."""
        if self._forks:
            self._reset()
            self._steps.forget()
            self._forks.clear()
            self._attachment.disown()

    def _join_family(self) -> Family:
        self._family = self._family or Family(self._attachment)
        return self._family

    def _job_traces(self) -> JobTraces | None:
        self._follow_forks()
        return self._agent.job_traces if self._agent else None

    def _on_backends(self, *_: object) -> None:
        self._follow_forks()
        if not self._has_backend:
            self._show(Evidence.NONE)
            self._has_backend = True

    def _on_marker(self, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._forks:
            self._follow_forks()
        name = args[1] if len(args) > 1 else kwargs["name"]
        if self._steps.note_marker(args[0], name, kwargs.get("step_num")) and not self._marked:
            self._note_first_step()

    def _on_step(self) -> None:
        if self._forks:
            self._follow_forks()
        steps = self._steps
        if steps.source is not CALL and jax_api.is_tracing_function():
            return
        steps.mark(CALL)
        if not self._marked:
            self._note_first_step()
        # A trace gets a marker that lasts until the next call, as StepTraceAnnotation would make.
        span, self._step_span = self._step_span, None
        if span is not None:
            span.__exit__(None, None, None)
        if steps.source is CALL and self._annotation.is_enabled():
            self._step_span = span = self._annotation("step", _r=1, step_num=steps.count)
            span.__enter__()

    def _on_event(self, event: str, *_: object, **__: object) -> None:
        self._follow_forks()
        if not self._compiled and event == jax_api.COMPILED:
            self._show(Evidence.PROGRAMS)
            self._compiled = True

    def _note_first_step(self) -> None:
        self._show(Evidence.PROGRAMS | Evidence.STEPS)
        self._marked = True

    def _show(self, evidence: Evidence) -> None:
        """Runs a few times in the life of the process."""
        with contained("attach"), self._lock:
            if evidence and jax_api.has_accelerator():
                evidence |= Evidence.ACCELERATOR
            family = self._join_family()
            if family.show(evidence) and not self._began:
                self._began = True
                self._agent = self._make_agent(family)
            if jax_api.backends_ready():
                if self._attachment.recorder and self._attachment.recorder.jax:
                    self._attachment.recorder.jax.note_backends()
                if self._agent:
                    self._agent.start()

    def _make_agent(self, family: Family) -> Agent:
        attachment = self._attachment
        if not attachment.recorder:
            with contained("start the recorder"):
                attachment.start_recorder(with_herald=False)
                self._join_recorder()
        facts = attachment.recorder.facts if attachment.recorder else Facts()
        settings = Settings(attachment.arguments, family, facts.agent)
        recording = Recording(settings, self._steps, facts, attachment)
        return Agent(settings, family, self._steps, self._default_device, recording)

    def _join_recorder(self) -> None:
        if not (recorder := self._attachment.recorder):
            return
        try:
            with imports.apart_from_the_job():  # Only now, so that it costs nothing when it is off.
                from .._recorder.jax_side import JaxSide
            side = JaxSide(recorder.facts, recorder.paths, self._steps)
            side.install()
            recorder.jax, self._steps.on_disturbance = side, recorder.rhythm.wake
        finally:
            if not recorder.jax:
                recorder.facts.set(
                    "devices", "The recorder could not be joined to this JAX.", "off"
                )
