"""One host's `jax.profiler.start_server`, with its quirks."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

import grpc

from .messages import has_unknown_fields, message_class
from .servers import GrpcServer
from .xspace import make_xspace

BUSY = "Another profiling session active."
_XSPACE_FIELD = b"\x42"  # Field 8 of ProfileResponse, so that any bytes can go there.


def grpc_target(hosts):
    return "grpc://" + ",".join(host.address for host in hosts)


@dataclass
class Capture:
    request: object  # The ProfileRequest.
    arrived_ns: int  # Unix times.
    started_ns: int | None = None
    ending: str | None = None  # "elapsed", "terminated", "cancelled" or "refused".


class JaxHost(GrpcServer):
    """To script it, set at any time:

    data    the trace's bytes, valid or not
    fault   None, or
            "busy"     someone else has the profiler
            "error"    fails after the capture, with `error` as the message
            "hang"     captures, then doesn't answer until `fault` changes or the call is cancelled
            "garbage"  answers bytes that are no protobuf
            "lose"     says that it wrote the file, and doesn't

    It records `captures`, and in `terminates` the session of each Terminate. A gs:// root is
    written to `storage`.
    """

    _service = "tensorflow.ProfilerService"

    def __init__(self, data=None, fault=None, storage=None):
        self.data = make_xspace() if data is None else data
        self.fault = fault
        self.error = "the TPU is on fire"
        self.storage = storage
        self.captures = []
        self.terminates = []
        self._stops = set()
        self._profiler = threading.Lock()
        self.start()

    @property
    def url(self):
        return grpc_target([self])

    @property
    def requests(self):
        return [capture.request for capture in self.captures]

    @property
    def capturing(self):
        return self._profiler.locked()

    def remember_terminate(self, session_id):
        """As in JAX, one that finds no capture waits for the next with that session id."""
        self._stops.add(session_id)

    def _methods(self):
        unary = grpc.unary_unary_rpc_method_handler
        return {
            "Profile": unary(self._profile, message_class("tensorflow.ProfileRequest").FromString),
            "Terminate": unary(
                self._terminate, message_class("tensorflow.TerminateRequest").FromString
            ),
            "Monitor": unary(self._monitor),
        }

    def _monitor(self, _, context):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "unimplemented.")

    def _terminate(self, request, _):
        self.terminates.append(request.session_id)
        self.remember_terminate(request.session_id)
        return b""

    def _profile(self, request, context):
        capture = Capture(request, time.time_ns())
        self.captures.append(capture)
        if has_unknown_fields(request):
            capture.ending = "refused"
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the request has unknown fields")
        if self.fault == "busy" or not self._profiler.acquire(blocking=False):
            capture.ending = "refused"
            context.abort(grpc.StatusCode.INTERNAL, BUSY)
        try:
            time.sleep(max(0, request.opts.start_timestamp_ns - time.time_ns()) / 1e9)
            capture.started_ns = time.time_ns()
            capture.ending = self._capture(request, context)
            while self.fault == "hang" and context.is_active():
                time.sleep(0.01)
            return self._result(request, context) if context.is_active() else b""
        finally:
            self._profiler.release()

    def _capture(self, request, context):
        end = time.monotonic() + request.opts.duration_ms / 1000
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.01))
            if not context.is_active():
                return "cancelled"
            if request.session_id in self._stops:
                self._stops.remove(request.session_id)
                return "terminated"
        return "elapsed"

    def _result(self, request, context):
        if self.fault == "error":
            context.abort(grpc.StatusCode.INTERNAL, self.error)
        if self.fault == "garbage":
            return b"\xff" * 64
        if request.emit_xspace:
            return _XSPACE_FIELD + _varint(len(self.data)) + self.data
        if self.fault != "lose":
            self._write(request)
        return b""

    def _write(self, request):
        name = request.host_name.replace(":", "_")
        location = f"{request.repository_root}/{request.session_id}/{name}.xplane.pb"
        if location.startswith("gs://"):
            self.storage.write(location, self.data)
        else:
            Path(location).parent.mkdir(parents=True, exist_ok=True)
            Path(location).write_bytes(self.data)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
