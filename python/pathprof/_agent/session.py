"""One run of the profiler for an order of the service's, on any version of JAX."""

import contextlib
import functools
import inspect
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._errors import Error, Json
from .._guest import log
from .._guest.faults import describe
from .._job import jax_api
from .._job.jax_api import XPLANE
from . import bucket, pathways


class Session:
    """The caller must own the profiler from `start` to `stop`, and then calls `save`."""

    def __init__(self, order: Json, default_device: pathways.DefaultDevice):
        # Whether the trace goes to the service, rather than straight into a bucket.
        self.uploads = not (order.get("log_dir") or order.get("profile_request"))
        self.warnings: list[Json] = []
        self.folder_unknown = False  # Whether the folder is named after the time, not session_id.
        self.own_file = None if self.uploads else jax_api.own_file()
        self._order, self._default_device = order, default_device
        self._wanted_file = re.sub(r"[^\w.-]", "_", order["host"]) + XPLANE
        self._device: Any = None
        self._names_folder = False  # Whether this JAX has the option session_id.
        self._data: bytes | None = None
        self._export: Callable[[bytes], None] | None = None
        # Only the public stop makes this folder, so a read-only file system is no obstacle.
        self._scratch = Path(os.environ.get("TMPDIR") or "/tmp", f"pathprof-{os.urandom(8).hex()}")

    def start(self) -> None:
        if not jax_api.backends_ready():
            raise Error("target_error", "the job has shut its backends down", "Try again later.")
        options = self._options()
        try:
            with _forced_on_old_jax(options):
                (self._start_pathways if jax_api.on_pathways() else self._start_jax)(options)
        except Exception:
            if jax_api.tracing():  # pathwaysutils starts the workers first, and may leave them on.
                with contextlib.suppress(Exception):
                    self.stop()
            raise

    def stop(self) -> None:
        """The profiler is free afterwards, even after an error."""
        state = jax_api.profile_state()
        try:
            if (self.uploads or self._would_be_misnamed()) and state and _gives_bytes(state):
                self._take_bytes(state)
                return
            with self._on_the_jobs_device():
                sys.modules["jax"].profiler.stop_trace()
            if self.uploads:
                self._data = self._read_scratch()
            elif not jax_api.on_pathways():
                self._note_jaxs_folder()
        finally:
            _reset_jax()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def save(self) -> bytes | None:
        """Returns the trace if it is to be uploaded, and otherwise sees it into its bucket."""
        data, export = self._data, self._export
        self.discard()
        if self.uploads or data is None or export is None:
            return data
        folder = f"{self._order['log_dir']}/plugins/profile/{self._order['options']['session_id']}"
        try:
            bucket.write(f"{folder}/{self._wanted_file}", data)
            self.own_file = self._wanted_file
        except Exception as error:
            log.warning("leaving it to JAX to write the trace: %s", describe(error))
            export(data)
            self._note_jaxs_folder()
        return None

    def discard(self) -> None:
        self._data = self._export = None

    def _options(self) -> Any:
        options = jax_api.default_options()
        if not hasattr(type(options), "python_tracer_level"):
            version = jax_api.find("jax", "__version__")
            message = f"JAX {version} can't turn its Python tracer off, which would slow the job"
            raise Error("target_error", message, "Upgrade the job to JAX 0.6 or later.")
        self._names_folder = hasattr(type(options), "session_id")
        wanted = {**self._order["options"], "duration_ms": self._order["duration_ms"]}
        for name, value in wanted.items():
            if hasattr(type(options), name):  # Not of the object: some can be set but not read.
                setattr(options, name, value)
            elif value and name != "session_id":
                self._warn_of(name)
        return options

    def _start_jax(self, options: Any) -> None:
        if self._order.get("profile_request"):
            pathways.require_pathwaysutils()
        log_dir = self._order.get("log_dir") or str(self._scratch)
        start_trace = sys.modules["jax"].profiler.start_trace
        wanted = {"profiler_options": options} if jax_api.takes_options() else {}
        taken = _accepted(start_trace, wanted)
        # A wrapper of the job's that drops the options must not bring the Python tracer back.
        with _forced(options) if taken != wanted else contextlib.nullcontext():
            start_trace(log_dir, **taken)

    def _start_pathways(self, options: Any) -> None:
        pathways.require_pathwaysutils()
        with self._on_the_jobs_device(), _head_traced_with(options):
            if request := self._order.get("profile_request"):
                pathways.raw_start_trace()(request)
                return
            start_trace = sys.modules["jax"].profiler.start_trace
            hosts = {"max_num_hosts": self._order.get("max_num_hosts") or 1}
            wanted = {"profiler_options": options} if pathways.takes_options() else {}
            taken = _accepted(start_trace, wanted | hosts)
            start_trace(self._order.get("log_dir") or str(self._scratch), **taken)
        self._check_request({**self._order["options"], **hosts}, taken)

    def _check_request(self, options: Json, taken: Json) -> None:
        if (request := pathways.sent_request()) is not None:
            left_out = pathways.options_left_out(options, request)
        elif "profiler_options" not in taken or not self._names_folder:
            left_out = pathways.options_left_out(options, {})
        else:
            return
        self.folder_unknown = "session_id" in left_out
        if left_out:
            self.warnings.append(pathways.left_out_warning(left_out))

    def _on_the_jobs_device(self) -> contextlib.AbstractContextManager[object]:
        """Enters the job's `jax.default_device`, on Pathways.

        A job that is recovering has left that block, so the stop then uses the start's device.
        """
        if jax_api.on_pathways():
            self._device = self._default_device.current() or self._device
        if self._device is None:
            return contextlib.nullcontext()
        return sys.modules["jax"].default_device(self._device)  # type: ignore[no-any-return]

    def _would_be_misnamed(self) -> bool:
        """JAX names its file after the machine, and before 0.9 its folder after the time."""
        named_well = self._names_folder and self._wanted_file == jax_api.own_file()
        return not named_well and not jax_api.on_pathways()

    def _take_bytes(self, state: Any) -> None:
        """stop_trace() would spend most of its time on a trace.json.gz that nobody needs."""
        with state.lock:
            native, log_dir = state.profile_session, str(state.log_dir)
            self._data = bytes(native.stop())
        self._export = lambda data: native.export(data, log_dir)

    def _note_jaxs_folder(self) -> None:
        if not self._names_folder:
            self.folder_unknown = True
            self._warn_of("session_id")

    def _warn_of(self, option: str) -> None:
        message = f"{option} was left out: the job's JAX is too old for it"
        self.warnings.append({"code": "option_ignored", "message": message})

    def _read_scratch(self) -> bytes:
        for file in self._scratch.glob(f"plugins/profile/*/*{XPLANE}"):
            return file.read_bytes()
        raise Error("no_files", f"jax.profiler.stop_trace() wrote nothing in {self._scratch}")


def _gives_bytes(state: Any) -> bool:
    return hasattr(state.profile_session, "stop")


@contextlib.contextmanager
def _replaced(owner: Any, name: str, bind: Callable[[Any], Any]) -> Iterator[None]:
    """Replaces a function for a moment. Only the profiler's owner calls those that we replace."""
    if (function := getattr(owner, name, None)) is None:
        yield
        return
    setattr(owner, name, bind(function))
    try:
        yield
    finally:
        setattr(owner, name, function)


def _forced(options: Any) -> contextlib.AbstractContextManager[None]:
    """Gives the options to the next native session, whatever start_trace passes to it."""
    native = jax_api.native_profiler()
    return _replaced(native, "ProfilerSession", lambda kind: lambda *_: kind(options))


def _forced_on_old_jax(options: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if jax_api.takes_options() else _forced(options)


def _head_traced_with(options: Any) -> contextlib.AbstractContextManager[None]:
    """For a raw request, and in old releases, pathwaysutils turns the head's Python tracer on."""

    def bind(start: Callable[..., None]) -> Callable[..., None]:
        wanted = {"profiler_options": options} if jax_api.takes_options() else {}
        return functools.partial(start, **_accepted(start, wanted))

    return _replaced(sys.modules.get("pathwaysutils.profiling"), "_original_start_trace", bind)


def _accepted(function: Callable[..., None], arguments: Json) -> Json:
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return arguments
    return {name: value for name, value in arguments.items() if name in parameters}


def _reset_jax() -> None:
    """JAX skips this after a failed stop, and then refuses every later trace."""
    if state := jax_api.profile_state():
        with state.lock:
            state.reset()
    if clear_metadata := jax_api.find("jax._src.profiler", "clear_metadata"):
        clear_metadata()
