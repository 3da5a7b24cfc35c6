"""What the service is told about a trace that the job takes by itself."""

import copy
import functools
import inspect
import os
import time
from pathlib import Path
from typing import Any

from .._errors import Json
from .._guest.faults import contained, ignoring
from .._job import jax_api
from . import pathways
from .in_code import current_labels
from .shared import Shared
from .trace_files import OnDisk


class JobRecord:
    """It reports nothing until it is described, and no report raises."""

    def __init__(self, shared: Shared):
        self.disturbance = shared.steps.disturb()
        self._shared, self.id = shared, _new_ulid()
        self.visible = False  # Whether `jax_api.tracing` can see this trace, and so its end.
        self._job: Json = {}
        self._warnings: list[Json] = []

    def describe(self, start: "functools.partial[Any]") -> None:
        self.visible = bool(jax_api.tracing())
        arguments = inspect.signature(start.func).bind(*start.args, **start.keywords).arguments
        raw, given = arguments.get("profile_request"), arguments.get("profiler_options")
        log_dir = str(raw["traceLocation"] if raw else arguments["log_dir"])
        options = jax_api.read_options(given or jax_api.default_options())
        session_id = options.get("session_id")
        # On Pathways it is the request that counts, and an old pathwaysutils leaves much out of it.
        if (request := raw or pathways.sent_request()) is not None:
            session_id = request.get("xprofTraceOptions", {}).get("traceSessionName")
            if "maxNumHosts" in request:
                options["max_num_hosts"] = request["maxNumHosts"]
            if given and (left_out := pathways.options_left_out(options, request)):
                self._warnings.append(pathways.left_out_warning(left_out))
        self._job = {
            "log_dir": log_dir.rstrip("/") if "://" in log_dir else os.path.abspath(log_dir),
            "session_id": session_id or None,
            "options": {} if raw else {k: v for k, v in options.items() if v != ""},
            "profile_request": copy.deepcopy(dict(raw)) if raw else None,
            "labels": dict(current_labels.get() or {}),
            "started_ms": _now_ms(),
        }

    def report(self, state: str, error: BaseException | None = None) -> None:
        if not self._job:
            return
        with contained("record the job's trace"):
            if state != "running":
                self._job.setdefault("stopped_ms", _now_ms())
            is_on_disk = state == "succeeded" and "://" not in self._job["log_dir"]
            written = self._find_files() if is_on_disk else None
            fields: Json = {
                "job": dict(self._job),
                "own_file": jax_api.own_file(),
                "warnings": self._warnings,
            }
            if error:
                self._shared.report_failure(self.id, error, **fields)
            else:
                offer = written if self._shared.settings.delivers else None
                self._shared.report(self.id, state, offer=offer, **fields)

    def _find_files(self) -> OnDisk | None:
        """Lists this host's files, and returns its trace.

        Unless it is given a name, JAX calls the folder after the time of the stop.
        """
        root, self._job["files"] = Path(self._job["log_dir"], "plugins", "profile"), []
        with ignoring(OSError, ValueError):
            if not self._job["session_id"]:
                written = root.glob(f"*/{jax_api.own_file()}")
                self._job["session_id"] = max(written, key=os.path.getmtime).parent.name
            # On a shared disk, the folder also holds the files of every other host.
            ours = (jax_api.own_file().removesuffix("xplane.pb"), "perfetto_")
            folder = root / self._job["session_id"]
            files = sorted(file for file in folder.iterdir() if file.name.startswith(ours))
            self._job["files"] = [{"name": f.name, "bytes": f.stat().st_size} for f in files]
            return OnDisk(folder / jax_api.own_file())
        return None


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _new_ulid() -> str:
    value = _now_ms() << 80 | int.from_bytes(os.urandom(10), "big")
    return "".join("0123456789ABCDEFGHJKMNPQRSTVWXYZ"[value >> s & 31] for s in range(125, -1, -5))
