"""What the agent can see of JAX and pathwaysutils.

Nothing here imports JAX or initialises a backend. Each private name may be absent, and then the
public call does the work.
"""

from __future__ import annotations

import os
import sys

from .._errors import Json
from .._guest.faults import ignoring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

XPLANE = ".xplane.pb"
COMPILED = "/jax/core/compile/backend_compile_duration"  # Also for a program from the cache.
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


def platform() -> str | None:
    """That of the default backend, once there is one."""
    name: str | None = find("jax._src.xla_bridge", "_default_backend.platform")
    return name


def has_accelerator() -> bool:
    return platform() not in (None, "cpu")


def is_tracing_function() -> bool:
    """Whether this thread runs the job's code only to turn it into a program."""
    is_clean = find("jax._src.core", "trace_state_clean")
    return bool(is_clean) and not is_clean()


def patched_by_pathwaysutils() -> bool:
    # A job can wrap start_trace again, so either sign will do.
    names = ("start_trace", "start_server")
    return "pathwaysutils.profiling" in (find("jax.profiler", f"{n}.__module__") for n in names)


def on_pathways() -> bool:
    return patched_by_pathwaysutils() or "proxy" in (find("jax", "config.jax_platforms") or "")


def profile_state() -> Any:
    """Where JAX keeps the open trace, or None if that has changed."""
    state = find("jax._src.profiler", "_profile_state")
    return state if all(hasattr(state, n) for n in ("lock", "profile_session", "reset")) else None


def tracing() -> bool | None:
    """Whether JAX or pathwaysutils has a trace open, or None if there is no telling."""
    if find("pathwaysutils.profiling", "_profile_state.executable") is not None:
        return True
    state = profile_state()
    return None if state is None else state.profile_session is not None


def own_file() -> str:
    """What JAX calls the file that it writes for this process."""
    return os.uname().nodename.replace(":", "_") + XPLANE


def native_profiler() -> Any:
    """The module of jaxlib's from which start_trace takes its ProfilerSession."""
    homes = (find("jax._src.profiler", home) for home in ("_profiler", "xla_client.profiler"))
    return next(filter(None, homes), None)


def takes_options() -> bool:
    """Whether ProfileOptions is public. jaxlib had the class long before."""
    return find("jax.profiler", "ProfileOptions") is not None


def default_options() -> Any:
    """A new ProfileOptions, or None if this JAX has none."""
    kind = find("jax.profiler", "ProfileOptions")
    kind = kind or getattr(native_profiler(), "ProfileOptions", None)
    return kind and kind()


def read_options(options: Any) -> Json:
    """The attributes of a ProfileOptions."""
    values = {}
    for name in OPTIONS:
        # JAX 0.6 and 0.7 can set advanced_configuration, and raise TypeError if it is read.
        with ignoring(AttributeError, TypeError):
            values[name] = getattr(options, name)
    return values
