"""What is installed once in a process: the hooks in JAX, and the choice to start an agent.

The hooks outlive a fork, and the agent does not. A forked child therefore starts afresh, as one
more member of the family, and gets an agent of its own only if it turns out to compute.
"""

import functools
import os
import sys
import threading
from types import ModuleType
from typing import Any

from .._errors import contained
from .._job import jax_api
from .._job.step_log import CALL, StepLog
from . import job_traces, marking, spawning
from .agent import Agent
from .family import Evidence, Family
from .imports import after_import
from .job_traces import JobTraces
from .pathways import DefaultDevice
from .settings import Arguments, Settings


class Process:
    def __init__(self, arguments: Arguments, is_root: bool):
        self._arguments, self._is_root = arguments, is_root
        self._steps, self._default_device = StepLog(), DefaultDevice()
        self._lock = threading.RLock()
        self._family: Family | None = None
        self._agent: Agent | None = None
        self._annotation: Any = None
        self._step_span: Any = None
        self._hooked = self._began = self._compiled = self._marked = False

    def install(self) -> None:
        if self._is_root:
            self._join_family()
        os.register_at_fork(after_in_child=self._after_fork)
        patch = functools.partial(job_traces.patch, current=self._job_traces)
        after_import(
            {
                "jax": self._hook_jax,
                "pathwaysutils.profiling": patch,
                "pathwaysutils.experimental.profiling": patch,
                "multiprocessing.spawn": lambda spawn: spawning.patch(spawn, self._arguments),
            }
        )

    def insist(self, arguments: Arguments) -> None:
        """The job says that this process is one to trace, which only a child needs telling."""
        if self._is_root:
            return
        with self._lock:
            if not self._began:
                self._arguments, self._family = arguments.over(self._arguments), None
            self._join_family().insists = True
        self._show(Evidence.PROGRAMS | Evidence.STEPS)

    def _join_family(self) -> Family:
        self._family = self._family or Family(self._arguments.target_name, self._is_root)
        return self._family

    def _job_traces(self) -> JobTraces | None:
        return self._agent.job_traces if self._agent else None

    def _hook_jax(self, jax: ModuleType) -> None:
        for module in jax.profiler, sys.modules.get("jax._src.profiler"):
            job_traces.patch(module, self._job_traces)
        if pgle := jax_api.find("jax._src.profiler", "PGLEProfiler"):
            job_traces.patch_pgle(pgle, self._job_traces)
        self._steps.follow(jax.profiler.StepTraceAnnotation, self._on_marker)
        self._default_device.follow(jax.default_device)
        if listen := jax_api.find("jax.monitoring", "register_event_duration_secs_listener"):
            listen(self._on_event)
        self._annotation = jax.profiler.TraceAnnotation
        marking.hooks.append(self._on_step)
        self._hooked = True
        # A job that attaches late has compiled its programs unseen.
        self._show(Evidence.PROGRAMS if jax_api.backends_ready() else Evidence.NONE)

    def _on_marker(self) -> None:
        if not self._marked:
            self._marked = True
            self._show(Evidence.PROGRAMS | Evidence.STEPS)

    def _on_step(self) -> None:
        steps = self._steps
        if steps.source is not CALL and jax_api.is_tracing_function():
            return
        steps.mark(CALL)
        self._on_marker()
        # A trace gets a marker that lasts until the next call, as StepTraceAnnotation would make.
        span, self._step_span = self._step_span, None
        if span is not None:
            span.__exit__(None, None, None)
        if steps.source is CALL and self._annotation.is_enabled():
            self._step_span = span = self._annotation("step", _r=1, step_num=steps.count)
            span.__enter__()

    def _on_event(self, event: str, seconds: float, **details: object) -> None:
        if self._agent:
            self._agent.on_jax_event(event, seconds, details.get("fun_name"))
        if not self._compiled and event == jax_api.COMPILED:
            self._compiled = True
            self._show(Evidence.PROGRAMS)

    def _show(self, evidence: Evidence) -> None:
        """Runs on the job's threads, a few times in the life of the process."""
        with contained("attach"), self._lock:
            if evidence and jax_api.has_accelerator():
                evidence |= Evidence.ACCELERATOR
            family = self._join_family()
            if family.show(evidence) and self._hooked and not self._began:
                self._began = True
                settings = Settings(self._arguments, family)
                self._agent = Agent(settings, family, self._steps, self._default_device)
                self._agent.start()

    def _after_fork(self) -> None:
        agent, self._agent, self._family = self._agent, None, None
        self._is_root = self._began = self._compiled = self._marked = False
        self._lock = threading.RLock()
        self._steps.forget()
        if agent:
            agent.disown()
