"""Runs the real programs for the end-to-end tests and the benchmarks.

It needs only the standard library. Whatever it starts is a context manager, so outside pytest:

    with Service(folder, "--target", "grpc://127.0.0.1:9999") as service:
        trace = service.trace(duration_ms=100)
"""

from .checks import failed, file_names, host_states, succeeded, trace_files, unix_ms, warning_codes
from .client import Client, Reply
from .jobs import Job, demo_job, script_job
from .paths import BINARY, DEMO, JOB_PYTHON, ROOT, SHARED
from .ports import free_port, is_listening, nowhere
from .process import Process, environment, run
from .service import Service, account_of, ask_pathprof, run_pathprof
from .wait import PATIENCE, wait_until

__all__ = [
    "BINARY",
    "DEMO",
    "JOB_PYTHON",
    "PATIENCE",
    "ROOT",
    "SHARED",
    "Client",
    "Job",
    "Process",
    "Reply",
    "Service",
    "account_of",
    "ask_pathprof",
    "demo_job",
    "environment",
    "failed",
    "file_names",
    "free_port",
    "host_states",
    "is_listening",
    "nowhere",
    "run",
    "run_pathprof",
    "script_job",
    "succeeded",
    "trace_files",
    "unix_ms",
    "wait_until",
    "warning_codes",
]
