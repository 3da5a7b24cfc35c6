"""All that the agent knows of JAX and pathwaysutils.

Nothing here imports JAX or initialises a backend. Each private name may be absent, and then the
public call does the work.
"""

import contextlib
import functools
import importlib
import inspect
import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._errors import Error, Json

XPLANE = ".xplane.pb"
OPTIONS = (
    "duration_ms",
    "host_tracer_level",
    "python_tracer_level",
    "enable_hlo_proto",
    "include_dataset_ops",
    "raise_error_on_start_failure",
    "advanced_configuration",
    "session_id",
)


def find(module: str, path: str) -> Any:
    """An attribute of a module that is already loaded, or None."""
    value: Any = sys.modules.get(module)
    for name in path.split("."):
        value = getattr(value, name, None)
    return value


def backends_ready() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge and hasattr(bridge, "_default_backend"):
        # The function below takes a lock, which a child forked meanwhile would never get.
        return bridge._default_backend is not None
    return bool(bridge and bridge.backends_are_initialized())


def place_in_job() -> tuple[int, int, str | None]:
    """This process's index, their count, and a name that all of them share. Needs the backends."""
    jax = sys.modules["jax"]
    count = jax.process_count()
    shared = find("jax._src.distributed", "global_state.coordinator_address")
    shared = shared or os.environ.get("TPU_WORKER_HOSTNAMES")  # A TPU slice needs no coordinator.
    return jax.process_index(), count, shared if count > 1 else None


def on_pathways() -> bool:
    return _patched_by_pathwaysutils() or "proxy" in (find("jax", "config.jax_platforms") or "")


def tracing() -> bool | None:
    """Whether JAX or pathwaysutils has a trace open, or None if there is no telling."""
    if find("pathwaysutils.profiling", "_profile_state.executable") is not None:
        return True
    state = _state()
    return None if state is None else state.profile_session is not None


def pathways_request() -> Any:
    """The request of the trace that pathwaysutils has open, if any."""
    return find("pathwaysutils.profiling", "_profile_state.profile_request")


def own_file() -> str:
    return socket.gethostname().replace(":", "_") + XPLANE


def read_options(options: Any) -> Json:
    """The attributes of a ProfileOptions."""
    return {name: getattr(options, name) for name in OPTIONS if hasattr(options, name)}


def raw_start_trace() -> Callable[..., None]:
    """The start_trace that takes a raw Pathways request."""
    if not _patched_by_pathwaysutils():
        raise _needs_pathwaysutils()
    module = importlib.import_module("pathwaysutils.experimental.profiling")
    return module.start_trace  # type: ignore[no-any-return]


class Session:
    """One run of the profiler for an order of the service's. The caller must own the profiler."""

    def __init__(self, order: Json):
        self._order = order
        self.uploads = not (order.get("log_dir") or order.get("profile_request"))
        self.ignored: list[str] = []  # The options that this JAX or pathwaysutils can't take.
        # Only the public stop makes this folder, so a read-only file system is no obstacle.
        self._scratch = Path(os.environ.get("TMPDIR") or "/tmp", f"pathprof-{os.urandom(8).hex()}")

    def start(self) -> None:
        if not backends_ready():
            raise Error("target_error", "the job has shut its backends down", "Try again later.")
        if on_pathways() and not _patched_by_pathwaysutils():
            raise _needs_pathwaysutils()
        try:
            self._start()
        except Exception:
            if tracing():  # pathwaysutils starts the workers first, and may leave them tracing.
                with contextlib.suppress(Exception):
                    self.stop()
            raise

    def stop(self) -> bytes | None:
        """Returns the trace if it is to be uploaded. The profiler is free even after an error."""
        state = _state()
        try:
            if self.uploads and state and hasattr(state.profile_session, "stop"):
                # stop_trace() would spend most of its time on a trace.json.gz that nobody needs.
                with state.lock:
                    return bytes(state.profile_session.stop())
            sys.modules["jax"].profiler.stop_trace()
            return self._read_scratch() if self.uploads else None
        finally:
            _reset()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self) -> None:
        if request := self._order.get("profile_request"):
            with _head_traced_with(self._options()):
                raw_start_trace()(request)
            return
        start_trace = sys.modules["jax"].profiler.start_trace
        wanted = {"profiler_options": self._options()}
        if on_pathways():
            wanted["max_num_hosts"] = self._order.get("max_num_hosts") or 1
        taken = _accepted(start_trace, wanted)
        self.ignored += [name for name in wanted if name not in taken]
        start_trace(self._order.get("log_dir") or str(self._scratch), **taken)

    def _options(self) -> Any:
        kind = find("jax.profiler", "ProfileOptions")
        if kind is None:
            return None
        options = kind()
        wanted = {**self._order["options"], "duration_ms": self._order["duration_ms"]}
        for name, value in wanted.items():
            if hasattr(options, name):
                setattr(options, name, value)
            elif value and not (name == "session_id" and self.uploads):
                self.ignored.append(name)
        return options

    def _read_scratch(self) -> bytes:
        for file in self._scratch.glob(f"plugins/profile/*/*{XPLANE}"):
            return file.read_bytes()
        raise Error("no_files", f"jax.profiler.stop_trace() wrote nothing in {self._scratch}")


@contextlib.contextmanager
def _head_traced_with(options: Any) -> Iterator[None]:
    """For a raw request pathwaysutils would trace this process with the Python tracer on."""
    module, name = sys.modules.get("pathwaysutils.profiling"), "_original_start_trace"
    if (start := getattr(module, name, None)) is None:
        yield
        return
    wanted = _accepted(start, {"profiler_options": options})
    setattr(module, name, functools.partial(start, **wanted))
    try:
        yield
    finally:
        setattr(module, name, start)


def _accepted(function: Callable[..., None], arguments: Json) -> Json:
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return arguments
    return {name: value for name, value in arguments.items() if name in parameters}


def _state() -> Any:
    state = find("jax._src.profiler", "_profile_state")
    return state if all(hasattr(state, n) for n in ("lock", "profile_session", "reset")) else None


def _reset() -> None:
    """JAX skips this after a failed stop, and then refuses every later trace."""
    if state := _state():
        with state.lock:
            state.reset()
    if clear_metadata := find("jax._src.profiler", "clear_metadata"):
        clear_metadata()


def _patched_by_pathwaysutils() -> bool:
    # A job can wrap start_trace again, so either sign will do.
    names = ("start_trace", "start_server")
    homes = (find("jax.profiler", f"{name}.__module__") for name in names)
    return "pathwaysutils.profiling" in homes


def _needs_pathwaysutils() -> Error:
    message = "tracing Pathways takes pathwaysutils, which this job has not initialised"
    return Error("target_error", message, "Call pathwaysutils.initialize() as the job starts.")
