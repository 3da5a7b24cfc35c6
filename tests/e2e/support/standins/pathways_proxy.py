"""The Pathways proxy, as far as a trace needs it, and strict about all of that.

The real one is closed source. This follows what jaxlib's client sends and accepts, and what users
report: one client at a time, and a stop that never ends if the bucket is missing.
"""

import threading

import grpc

from .messages import has_unknown_fields, proxy_class
from .pathways_session import Session
from .servers import GrpcServer

PROTOCOLS = range(16, 27)
_SERDES_VERSION = 3
_HEADER = "ifrt-proxy-grpc-ifrt-session-metadata-bin"
_Code = grpc.StatusCode


class PathwaysProxy(GrpcServer):
    """Speaks one `protocol`. To script it, set at any time:

    workers       how many hosts the cluster has
    devices       how many devices a new session is shown
    files         what a stop writes to `storage`, as bytes by name, instead of the usual
    extra_fields  names to accept in a request beyond the known ones
    fault         None, or
                  "busy"        another client has the session
                  "reject"      refuses the program, as old images do
                  "fail_start", "fail_stop"   that execution fails
                  "drop_start", "drop_stop"   the stream ends at that execution
                  "hang_start", "hang_stop"   that execution lasts until `fault` changes
                  "garbage"     answers with bytes that are no protobuf

    It records each accepted profile request in `requests`, every `sessions` entry, and the number
    of `calls`, `starts` and `stops`. `violations` lists a client's mistakes, and must be empty
    when the context ends.
    """

    _service = "xla.ifrt.proxy.GrpcIfrtService"

    def __init__(self, storage=None, protocol=25, workers=4, fault=None):
        self.storage = storage
        self.protocol = protocol
        self.workers = workers
        self.fault = fault
        self.devices = 1
        self.files = None
        self.extra_fields = set()
        self.requests, self.sessions, self.violations = [], [], []
        self.calls = self.starts = self.stops = 0
        self._admission = threading.Lock()
        self._version = None
        self.start()

    def __exit__(self, *_):
        self.kill()
        assert not self.violations

    @property
    def url(self):
        return f"ifrt://{self.address}"

    @property
    def job_env(self):
        """The variables that make JAX, with pathwaysutils, use this proxy."""
        return {
            "JAX_PLATFORMS": "proxy",
            "JAX_BACKEND_TARGET": f"grpc://{self.address}",
            "IFRT_PROXY_USE_INSECURE_GRPC_CREDENTIALS": "true",
        }

    @property
    def in_session(self):
        return self._admission.locked()

    def drop_session(self):
        self.sessions[-1].end()

    def _methods(self):
        return {
            "GetVersion": grpc.unary_unary_rpc_method_handler(
                self._get_version, proxy_class("GrpcGetVersionRequest").FromString
            ),
            "IfrtSession": grpc.stream_stream_rpc_method_handler(
                self._session, proxy_class("IfrtRequest").FromString
            ),
        }

    def _get_version(self, request, context):
        self.calls += 1
        self._require(context, not has_unknown_fields(request), "unknown fields in GetVersion")
        least, most = request.min_version, request.max_version
        if not least.protocol_version <= self.protocol <= most.protocol_version:
            context.abort(_Code.INVALID_ARGUMENT, "IFRT Proxy client and server failed to agree")
        self._version = proxy_class("IfrtProxyVersion")(
            protocol_version=self.protocol,
            ifrt_serdes_version_number=min(_SERDES_VERSION, most.ifrt_serdes_version_number),
        )
        return proxy_class("GrpcGetVersionResponse")(version=self._version).SerializeToString()

    def _session(self, requests, context):
        self.calls += 1
        header = dict(context.invocation_metadata()).get(_HEADER, b"")
        metadata = proxy_class("GrpcIfrtSessionMetadata").FromString(header)
        agreed = metadata.version == self._version
        self._require(context, agreed and not has_unknown_fields(metadata), "a wrong header")
        if self.fault == "busy" or not self._admission.acquire(blocking=False):
            context.abort(_Code.FAILED_PRECONDITION, "The proxy already has a client")
        session = Session(self)
        self.sessions.append(session)
        threading.Thread(target=session.read, args=[requests], daemon=True).start()
        try:
            yield from iter(session.replies.get, None)
        finally:
            session.ended = True
            self._admission.release()
        if not session.closed_by_client:
            context.abort(_Code.UNAVAILABLE, "The session was lost")

    def _require(self, context, condition, violation):
        if not condition:
            self.violations.append(violation)
            context.abort(_Code.INVALID_ARGUMENT, violation)
