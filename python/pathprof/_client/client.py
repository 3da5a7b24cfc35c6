"""The service's API for notebooks and scripts."""

from __future__ import annotations

import builtins
import contextlib
import http.client
import json
import os
import shutil
import sys
import tarfile
import tempfile
import time
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from .._errors import Error, Json
from .._http import Connection
from . import parts, view
from .job import Diagnosis, Incidents, Memory, Stacks, Target

ENDED = ("succeeded", "failed", "cancelled")
PATIENCE_SECONDS = 30
SLOW_SECONDS = 900  # For an answer that waits for the job, or until files have been read.
OUTAGE_SECONDS = 30  # A wait outlasts a restart of the service.

# What a new jax.profiler.ProfileOptions holds. Sent as they are, these would ask for the longest
# trace with the Python tracer on.
JAX_DEFAULTS: Json = {
    "duration_ms": 0,
    "start_timestamp_ns": 0,
    "host_tracer_level": 2,
    "python_tracer_level": 1,
    "enable_hlo_proto": True,
    "include_dataset_ops": True,
    "raise_error_on_start_failure": False,
    "advanced_configuration": {},
    "session_id": "",
    "repository_path": "",
}

# The keyword arguments that take the place of an option of another name.
RIVALS = {
    "duration_ms": {"steps"},
    "start_timestamp_ns": {"start_timestamp_ms", "delay_ms"},
    "repository_path": {"log_dir"},
}


class Client:
    """Talks to the service at `url`. It and `token` default to the PATHPROF_* variables.

    A method that takes a trace takes its id as well. All of them raise `pathprof.Error`.
    """

    def __init__(self, url: str | None = None, token: str | None = None):
        self.url = Connection(url).url
        self._token = token

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def trace(self, *, progress: bool = True, **fields: Any) -> Trace:
        """Starts a trace and waits for it. An interrupt stops it, keeping its data."""
        trace = self.start(**fields)
        try:
            return self.wait(trace, progress=progress)
        except KeyboardInterrupt:
            with contextlib.suppress(Error):
                self._call("POST", _path(trace, "stop"))
                print(f"Stopped. client.wait({trace.id!r}) gives the trace.", file=sys.stderr)
            raise

    def start(self, *, profiler_options: Any = None, **fields: Any) -> Trace:
        """Asks for a trace. `fields` are those of POST /traces, and win over `profiler_options`."""
        body = _plain(fields)
        for name, default in JAX_DEFAULTS.items() if profiler_options is not None else ():
            value = getattr(profiler_options, name, default)
            if value != default and not ({name} | RIVALS.get(name, set())) & body.keys():
                body[name] = value
        return Trace(self, self._call("POST", "/traces", body))

    def wait(self, trace: TraceOrId, timeout: float | None = None, progress: bool = True) -> Trace:
        """Returns the trace once it has succeeded, and raises if it ends in another way."""
        began = time.monotonic()
        with _progress_line(progress) as line:
            now = self.get(trace)
            while now.state not in ENDED:
                waited = time.monotonic() - began
                line.show(f"{now.id} {now.state}, {waited:.0f} s")
                if timeout is not None and waited >= timeout:
                    message = f"trace {now.id} is still {now.state} after {timeout:g} s"
                    raise Error("wait_timeout", message, "It goes on: wait again, or stop it.", now)
                now = self._await_change(now)
            line.show(f"{now.id} {now.state}")
        if now.state != "succeeded":
            error = now["error"] or {"code": now.state, "message": f"{now.id} was {now.state}"}
            raise Error(error["code"], error["message"], error.get("hint"), now)
        return now

    def stop(self, trace: TraceOrId, progress: bool = True) -> Trace:
        """Ends a trace early, and waits for its data."""
        self._call("POST", _path(trace, "stop"))
        return self.wait(trace, progress=progress)

    def cancel(self, trace: TraceOrId) -> Trace:
        """Ends a trace and discards its data."""
        return Trace(self, self._call("POST", _path(trace, "cancel")))

    def finish(self, trace: TraceOrId, progress: bool = True) -> Trace:
        """Ends a trace with the hosts that have delivered. The others' data is lost."""
        self._call("POST", _path(trace, "finish"))
        return self.wait(trace, progress=progress)

    def import_trace(
        self,
        path_or_location: str | os.PathLike[str],
        labels: Mapping[str, Any] | None = None,
        progress: bool = True,
    ) -> Trace:
        """Records a trace that was taken elsewhere, and waits for its summary.

        A file is uploaded. A folder or a gs:// location is read where it lies, and a local folder
        that the service may not read is uploaded instead.
        """
        location = os.fspath(path_or_location)
        path = Path(location).expanduser().absolute()
        fields = {"labels": _plain(labels or {})}
        if path.is_file():
            with path.open("rb") as file:
                return self.wait(self._upload(path.name, file, fields), progress=progress)
        try:
            place = location if "://" in location else str(path.resolve())
            trace = self._call("POST", "/imports", {"location": place, **fields})
        except Error as error:
            if error.code != "log_dir_not_allowed" or "://" in location:
                raise
            with _packed(path) as file:
                trace = self._upload(f"{path.name}.tar", file, fields)
        return self.wait(trace, progress=progress)

    def get(self, trace: TraceOrId) -> Trace:
        return Trace(self, self._call("GET", _path(trace)))

    def list(self, limit: int | None = 20, **filters: str) -> Traces:
        """The newest traces, or all with `limit=None`. `filters` are those of GET /traces."""
        return Traces(Trace(self, trace) for trace in self._pages("traces", limit, filters))

    def targets(self) -> builtins.list[Json]:
        return builtins.list(self._call("GET", "/targets")["targets"])

    def target(self, name: str | None = None) -> Target:
        """How a job is, and why. The name can be left out as in a request for a trace."""
        record = self._call("GET", self._target_path(name))
        return Target(record, self.incidents(target=record["name"]))

    def diagnose(self, name: str | None = None) -> Diagnosis:
        """Why a job is slow. It takes a short trace if only that can tell."""
        path = f"{self._target_path(name)}/diagnosis?wait"
        return Diagnosis(self._call("POST", path, {}, timeout=SLOW_SECONDS))

    def runs(self, target: str | None = None, limit: int | None = 20) -> Runs:
        """The newest runs, or all with `limit=None`."""
        records = self._pages("runs", limit, {"target": target} if target else {})
        return Runs(Run(self, record) for record in records)

    def run(self, run: Run | str | None = None) -> Run:
        """A run's account as it is now, by default the newest's."""
        newest = [run] if run else self.runs(limit=1)
        if not newest:
            raise Error("not_found", "the service has no runs", "Attach a job first.")
        return Run(self, self._call("GET", _run_path(newest[0])))

    def stacks(self, name: str | None = None) -> Stacks:
        """What every thread of every host is doing now."""
        return Stacks(self._call("GET", f"{self._target_path(name)}/stacks"))

    def memory(self, name: str | None = None, host: str | None = None) -> Memory:
        """Which lines made the live device arrays of a host, by default the fullest."""
        query = f"?{_query({'host': host})}" if host else ""
        path = f"{self._target_path(name)}/memory{query}"
        return Memory(self._call("GET", path, timeout=SLOW_SECONDS))

    def incidents(
        self, target: str | None = None, kind: str | None = None, limit: int | None = 20
    ) -> Incidents:
        """The newest incidents, or all with `limit=None`."""
        filters = {key: value for key, value in (("target", target), ("kind", kind)) if value}
        return Incidents(self._pages("incidents", limit, filters))

    def forget_target(self, name: str) -> None:
        """Removes a disconnected target from the list. Its traces stay."""
        self._call("DELETE", self._target_path(name))

    def summary(self, trace: TraceOrId, reread: bool = False) -> Summary:
        """With `reread` the files are read again, which gives an older trace today's summary."""
        method, timeout = ("POST", SLOW_SECONDS) if reread else ("GET", PATIENCE_SECONDS)
        summary = self._call(method, _path(trace, "summary"), timeout=timeout)
        return Summary(summary, self, _path(trace, "report"))

    def compare(self, trace: TraceOrId, base: TraceOrId) -> Comparison:
        """How `trace` differs from `base`, in step time and in the scopes and ops behind it."""
        trace, base = self.get(trace), self.get(base)
        changes = self._call("GET", f"{_path(trace, 'compare')}?{_query({'base': base.id})}")
        return Comparison(changes, trace, base)

    def download(self, trace: TraceOrId, log_dir: str | os.PathLike[str] = ".") -> Path:
        """Saves the files where `xprof --logdir LOG_DIR` finds them, and returns their folder."""
        trace = self.get(trace)
        if not trace["output"]["files"]:
            hint = "A trace has files once it has succeeded; for gs://, the service needs --gcs."
            raise Error("no_files", f"the service knows of no files of {trace.id}", hint, trace)
        session = (trace.location or trace.id).rsplit("/", 1)[-1]
        folder = Path(log_dir, "plugins", "profile", _file_name(session))
        for file in trace["output"]["files"]:
            self._save(_path(trace, "files", file["name"]), folder / _file_name(file["name"]))
        return folder

    def report(
        self, trace: TraceOrId, path: str | os.PathLike[str], base: TraceOrId | None = None
    ) -> Path:
        """Saves the summary, and a comparison if there is a base, as one HTML file."""
        query = f"?{_query({'base': _id(base)})}" if base else ""
        self._save(_path(trace, "report") + query, Path(path))
        return Path(path)

    def _pages(self, kind: str, limit: int | None, filters: Mapping[str, str]) -> Iterator[Json]:
        count, query = 0, dict(filters)
        while limit is None or count < limit:
            query["limit"] = str(100 if limit is None else min(limit - count, 100))
            page = self._call("GET", f"/{kind}?{_query(query)}")
            yield from page[kind]
            if not page["next_cursor"]:
                return
            count, query["cursor"] = count + len(page[kind]), page["next_cursor"]

    def _target_path(self, name: str | None) -> str:
        if name is None:
            targets = self.targets()
            live = [target for target in targets if target["state"] != "disconnected"] or targets
            names = [target["name"] for target in live]
            if len(names) != 1 and "default" not in names:
                hint = f"Name one of: {', '.join(names)}." if names else "Attach a job first."
                raise Error("unknown_target", f"there are {len(names)} targets", hint)
            name = names[0] if len(names) == 1 else "default"
        return f"/targets/{urllib.parse.quote(name, safe='')}"

    def _upload(self, name: str, file: IO[bytes], fields: Json) -> Trace:
        query = _query({key: json.dumps(value) for key, value in fields.items() if value})
        path = f"/imports/{urllib.parse.quote(name, safe='')}?{query}".rstrip("?")
        size = str(os.fstat(file.fileno()).st_size)
        headers = {"Content-Length": size, "Content-Type": "application/octet-stream"}
        pieces = (memoryview(piece) for piece in iter(lambda: file.read(1 << 20), b""))
        with (
            self._connect() as connection,
            connection.open("PUT", path, pieces, headers, SLOW_SECONDS) as reply,
        ):
            return Trace(self, json.load(reply))

    def _save(self, path: str, destination: Path) -> None:
        """The file appears whole or not at all."""
        destination.parent.mkdir(parents=True, exist_ok=True)
        partial = destination.with_name(f".{os.urandom(8).hex()}.partial")
        try:
            with (
                partial.open("wb") as file,
                self._connect() as link,
                link.open("GET", path) as body,
            ):
                shutil.copyfileobj(body, file, 1 << 20)
                if body.length:  # A read with a size does not raise if the body is cut short.
                    raise http.client.IncompleteRead(b"", body.length)
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)

    def _report_text(self, path: str) -> str | None:
        with contextlib.suppress(Error), self._connect() as link, link.open("GET", path) as body:
            return body.read().decode()
        return None

    def _await_change(self, trace: Trace) -> Trace:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return Trace(self, self._call("GET", f"{_path(trace)}?wait=1"))
            except Error as error:
                if error.code not in ("unreachable", "http_error") or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def _call(
        self, method: str, path: str, body: Json | None = None, timeout: float = PATIENCE_SECONDS
    ) -> Any:
        with self._connect() as connection:
            return connection.call(method, path, body, timeout=timeout)

    def _connect(self) -> contextlib.closing[Connection]:
        """A new connection each time, so threads can share a client, and no request is repeated."""
        return contextlib.closing(Connection(self.url, self._token))


class Trace(dict[str, Any]):
    """A trace's record as it was when fetched: the API's JSON, which shows itself in a notebook."""

    def __init__(self, client: Client, record: Json):
        super().__init__(record)
        self.client = client

    @property
    def id(self) -> str:
        return str(self["id"])

    @property
    def state(self) -> str:
        return str(self["state"])

    @property
    def location(self) -> str | None:
        return self["output"]["location"] or None

    def summary(self, reread: bool = False) -> Summary:
        return self.client.summary(self, reread)

    def report(self, path: str | os.PathLike[str], base: TraceOrId | None = None) -> Path:
        return self.client.report(self, path, base)

    def compare(self, base: TraceOrId) -> Comparison:
        return self.client.compare(self, base)

    def download(self, log_dir: str | os.PathLike[str] = ".") -> Path:
        return self.client.download(self, log_dir)

    def __repr__(self) -> str:
        return f"<Trace {self.id} {self.state} at {self.location}>"

    def _repr_html_(self) -> str:
        has_summary = self.state == "succeeded"  # Unless it is unread; its warning says why.
        report = self.client._report_text(_path(self, "report")) if has_summary else None
        return parts.page(view.trace(self, report, self.client.url))


class Traces(list[Trace]):
    def _repr_html_(self) -> str:
        return parts.page(view.history(self, ("id", "target", "source", "created_at")))


class _Reported(dict[str, Any]):
    """The API's JSON, which shows itself as the service's one-file report of it."""

    def __init__(self, record: Json, client: Client, report_path: str):
        super().__init__(record)
        self.client, self._report_path = client, report_path

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self["verdict"] or repr(self))

    def _repr_html_(self) -> str:
        report = self.client._report_text(self._report_path)
        return parts.framed(report) if report else parts.section(parts.verdict(self))


class Summary(_Reported):
    pass


class Comparison(_Reported):
    def __init__(self, changes: Json, trace: Trace, base: Trace):
        query = _query({"base": base.id})
        super().__init__(changes, trace.client, f"{_path(trace, 'report')}?{query}")
        self.trace, self.base = trace, base


class Run(_Reported):
    def __init__(self, client: Client, record: Json):
        super().__init__(record, client, f"{_run_path(record)}/report")

    def compare(self, base: Run | str) -> Json:
        """Which headings and lines differ from those of `base`."""
        query = _query({"base": _id(base)})
        changes = self.client._call("GET", f"{_run_path(self)}/compare?{query}")
        return _Reported(changes, self.client, f"{self._report_path}?{query}")

    def report(self, path: str | os.PathLike[str]) -> Path:
        self.client._save(self._report_path, Path(path))
        return Path(path)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the recording."""
        self.client._save(f"{_run_path(self)}/recording", Path(path))
        return Path(path)


class Runs(list[Run]):
    def _repr_html_(self) -> str:
        return parts.page(view.history(self, ("id", "target", "began_at", "verdict")))


TraceOrId = Trace | str


class _ProgressLine:
    def __init__(self, visible: bool):
        self.visible, self.width = visible, 0

    def show(self, text: str) -> None:
        if self.visible:
            print(f"\r{text:{self.width}}", end="", flush=True)
            self.width = len(text)


@contextlib.contextmanager
def _progress_line(visible: bool) -> Iterator[_ProgressLine]:
    line = _ProgressLine(visible)
    try:
        yield line
    finally:
        if line.width:
            print()


@contextlib.contextmanager
def _packed(folder: Path) -> Iterator[IO[bytes]]:
    """A temporary archive of the trace files under a folder, and of nothing else in it."""
    if not folder.is_dir():
        raise Error("no_files", f"there is no {folder}, here or where the service may read")
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
            for path in sorted(folder.rglob("*.xplane.*")):
                archive.add(path, path.relative_to(folder.parent), recursive=False)
        file.seek(0)
        yield file


def _id(record: Json | str) -> str:
    return record if isinstance(record, str) else str(record["id"])


def _run_path(run: Json | str) -> str:
    return f"/runs/{urllib.parse.quote(_id(run), safe='')}"


def _path(trace: TraceOrId, *rest: str) -> str:
    segments = [_id(trace), *rest]
    return "/traces/" + "/".join(urllib.parse.quote(segment, safe="") for segment in segments)


def _query(parameters: Mapping[str, str]) -> str:
    return urllib.parse.urlencode(parameters, quote_via=urllib.parse.quote)


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers, as JSON takes them."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if hasattr(value, "item") else value


def _file_name(name: str) -> str:
    if name in ("", ".", "..") or Path(name).name != name:
        raise Error("storage_error", f"{name!r} can't be the name of a file")
    return name
