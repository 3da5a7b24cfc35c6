"""Profiles a running JAX or Pathways job through a pathprof service.

In the job: `attach`, `step`, `trace`, `start_trace` and `stop_trace`. In a notebook: `record`,
`%load_ext pathprof` and `Client`.
Importing this package imports nothing else, and using it nothing outside the standard library.
"""

from ._agent.calls import attach, step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._agent.in_code import start_trace, stop_trace, trace
    from ._client.client import Client, Comparison, Summary, Trace
    from ._errors import Error
    from ._notebook.magic import load_ipython_extension
    from ._notebook.record import record

__version__ = "1.2.0"
__all__ = [
    "Client",
    "Comparison",
    "Error",
    "Summary",
    "Trace",
    "attach",
    "load_ipython_extension",
    "record",
    "start_trace",
    "step",
    "stop_trace",
    "trace",
]

_HOMES = {
    **dict.fromkeys(["start_trace", "stop_trace", "trace"], "_agent.in_code"),
    **dict.fromkeys(["Client", "Comparison", "Summary", "Trace"], "_client.client"),
    "Error": "_errors",
    "load_ipython_extension": "_notebook.magic",
    "record": "_notebook.record",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
