"""Profiles a running JAX or Pathways job through a pathprof service.

In the job: `attach`, `step`, `trace`, `start_trace` and `stop_trace`. In a notebook: `Client`.
Importing this package imports neither JAX nor anything outside the standard library.
"""

from ._agent.attach import attach
from ._agent.in_code import start_trace, stop_trace, trace
from ._agent.marking import step
from ._client.client import Client, Comparison, Summary, Trace
from ._errors import Error

__version__ = "1.1.0"
__all__ = [
    "Client",
    "Comparison",
    "Error",
    "Summary",
    "Trace",
    "attach",
    "start_trace",
    "step",
    "stop_trace",
    "trace",
]
