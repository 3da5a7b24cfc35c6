"""Tracing from the job's own code. With no agent or no service, these act as JAX's own do."""

import contextlib
import contextvars
import importlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .._job import jax_api
from . import pathways

# For the agent's record of the trace that is being started.
current_labels = contextvars.ContextVar[Mapping[str, str] | None]("labels", default=None)


def start_trace(
    log_dir: str | os.PathLike[str] | None = None,
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: Any = None,
    *,
    max_num_hosts: int | None = None,
    profile_request: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
) -> None:
    """Starts a trace, as `jax.profiler.start_trace` does. JAX's `stop_trace` ends it too.

    `max_num_hosts` counts Pathways workers; plain JAX traces this process whatever it says.
    `profile_request` is a raw Pathways request, which holds the location and the options itself.
    `labels` go into the service's record of the trace.
    """
    if profile_request is None and log_dir is None:
        raise TypeError("start_trace() needs a log_dir or a profile_request")
    if profile_request is not None and (log_dir or profiler_options or max_num_hosts):
        raise TypeError("put the location and the options inside profile_request, not beside it")
    profiler = importlib.import_module("jax.profiler")
    arguments: dict[str, Any] = {
        "create_perfetto_link": create_perfetto_link,
        "create_perfetto_trace": create_perfetto_trace,
    }
    if profiler_options is not None:
        arguments["profiler_options"] = profiler_options
    if max_num_hosts is not None and jax_api.on_pathways():
        arguments["max_num_hosts"] = max_num_hosts
    token = current_labels.set({str(key): str(value) for key, value in (labels or {}).items()})
    try:
        if profile_request is None:
            profiler.start_trace(log_dir, **arguments)
        else:
            pathways.raw_start_trace()(profile_request, **arguments)
    finally:
        current_labels.reset(token)


def stop_trace() -> None:
    """Stops the job's trace and writes it."""
    importlib.import_module("jax.profiler").stop_trace()


@contextlib.contextmanager
def trace(*args: Any, **kwargs: Any) -> Iterator[None]:
    """Traces a block, and stops also when it raises. Takes the arguments of `start_trace`."""
    start_trace(*args, **kwargs)
    try:
        yield
    finally:
        stop_trace()
