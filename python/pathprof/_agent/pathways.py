"""What is particular to Pathways: the request that was really sent, and the device to use."""

import importlib
import re
import threading
from collections.abc import Callable
from typing import Any

from .._errors import Error, Json
from .._guest import hooks
from .._guest.faults import ignoring
from .._job import jax_api

_DEFAULTS = {"host_tracer_level": 2, "max_num_hosts": 1}


def require_pathwaysutils() -> None:
    if not jax_api.patched_by_pathwaysutils():
        message = "tracing Pathways takes pathwaysutils, which this job has not initialised"
        raise Error("target_error", message, "Call pathwaysutils.initialize() as the job starts.")


def raw_start_trace() -> Callable[..., None]:
    """The start_trace that takes a raw Pathways request."""
    require_pathwaysutils()
    try:
        module = importlib.import_module("pathwaysutils.experimental.profiling")
    except ModuleNotFoundError:
        message = "the job's pathwaysutils is too old to send a profile_request"
        raise Error("target_error", message, "Upgrade it, or leave the field out.") from None
    return module.start_trace  # type: ignore[no-any-return]


def takes_options() -> bool:
    """Before 0.1.9 it drops them, or sends them and then expects no output from the start.

    A Pathways that gives one would fail such a start, and leave the workers tracing.
    """
    numbers = [int(part) for part in re.findall(r"\d+", _version("pathwaysutils"))]
    return not numbers or numbers >= [0, 1, 9]


def sent_request() -> Json | None:
    """The request of the trace that pathwaysutils has open, or None if there is no telling."""
    state = jax_api.find("pathwaysutils.profiling", "_profile_state")
    if getattr(state, "executable", None) is None:
        return None
    # The releases that don't keep the request send nothing in it but the location.
    return dict(getattr(state, "profile_request", None) or {})


def options_left_out(options: Json, request: Json) -> list[str]:
    """Those that would have changed the trace, and are not in the request."""
    xprof = request.get("xprofTraceOptions", {})
    workers = xprof.get("pwTraceOptions", {})
    sent = {
        "session_id": "traceSessionName" in xprof,
        "host_tracer_level": "hostTraceLevel" in xprof,
        "python_tracer_level": "enablePythonTracer" in workers,
        "advanced_configuration": "advancedConfiguration" in workers,
        "max_num_hosts": "maxNumHosts" in request,
    }
    given = (name for name in sent if name in options and not sent[name])
    return [name for name in given if (options[name] or 0) != _DEFAULTS.get(name, 0)]


def left_out_warning(names: list[str]) -> Json:
    message = (
        f"{', '.join(names)} did not reach Pathways: that takes pathwaysutils 0.1.9 and JAX 0.9.2, "
        f"and the job has {_version('pathwaysutils')} and {_version('jax')}"
    )
    return {"code": "option_ignored", "message": message}


def _version(package: str) -> str:
    return str(jax_api.find(package, "__version__") or "another").removeprefix("v")


class DefaultDevice:
    """Follows `jax.default_device`, which holds only for the thread that enters it.

    An elastic job chooses a healthy device that way, and pathwaysutils starts and stops a trace on
    its caller's default device. The agent's own thread would get device 0, which may be lost.
    """

    def __init__(self) -> None:
        self._by_thread: dict[int, Any] = {}

    def follow(self, setting: Any) -> None:
        if not hasattr(setting, "_update_thread_local_hook"):
            return
        before = setting._update_thread_local_hook
        setting._update_thread_local_hook = (
            hooks.after(before, lambda _, args, __: self._note(*args))
            if before
            else hooks.listener(self._note)
        )
        with ignoring(AttributeError):
            if (device := setting.value) is not setting.get_global():
                self._note(device)  # The job is attaching from inside such a block.

    def current(self) -> Any:
        """The main thread's choice, else another thread's, else None."""
        chosen = self._by_thread.copy()
        return chosen.get(threading.main_thread().ident or 0) or next(iter(chosen.values()), None)

    def _note(self, device: Any) -> None:
        if device is None:
            self._by_thread.pop(threading.get_ident(), None)
        elif getattr(device, "platform", "") == jax_api.platform():  # Not a detour to the CPU.
            self._by_thread[threading.get_ident()] = device
