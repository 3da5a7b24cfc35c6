"""One client's stream to the stand-in Pathways proxy."""

import itertools
import queue
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

import grpc

from .messages import has_unknown_fields, message_class, proxy_class
from .pathways_cluster import cluster_files, write_trace
from .pathways_request import parse_program

_FETCH_RESULT_SINCE = 21
_Code = grpc.StatusCode


class _Refusal(Exception):
    """A status code and a message, which answer one request."""


class _Violation(Exception):
    """The client broke the protocol."""


def _done():
    future = Future()
    future.set_result({})
    return future


@dataclass
class _Program:
    request: dict
    executions: int = 0
    last: Future = field(default_factory=_done)


class Session:
    """A handler returns its reply's fields, or a future of them to answer later.

    `kinds` names the requests that came, and `handles` holds what the client has yet to release.
    """

    def __init__(self, proxy):
        self.proxy = proxy
        self.kinds = []
        self.handles = {}
        self.replies = queue.SimpleQueue()
        self.ended = self.closed_by_client = False
        self._op_ids = set()
        self._fresh_handles = itertools.count(2**63)  # Clients count theirs from 1.

    def end(self):
        self.replies.put(None)

    def read(self, requests):
        try:
            for request in requests:
                self._dispatch(request)
            self.closed_by_client = True
        except grpc.RpcError:
            pass  # The call was cancelled.
        finally:
            self.end()

    def _dispatch(self, request):
        kind = (request.WhichOneof("request") or "empty").removesuffix("_request")
        op_id = request.request_metadata.op_id
        self.kinds.append(kind)
        outcome = Future()
        try:
            self._check(request, kind, op_id)
            result = getattr(self, f"_on_{kind}")(getattr(request, f"{kind}_request"))
            if isinstance(result, Future):
                outcome = result
            else:
                outcome.set_result(result)
        except _Violation as violation:
            self.proxy.violations.append(f"{kind}: {violation}")
            outcome.set_exception(_Refusal(_Code.INVALID_ARGUMENT, str(violation)))
        except _Refusal as refusal:
            outcome.set_exception(refusal)
        outcome.add_done_callback(lambda _: self._reply(kind, op_id, outcome))

    def _check(self, request, kind, op_id):
        if has_unknown_fields(request):
            raise _Violation("unknown fields")
        if op_id in self._op_ids:
            raise _Violation("an op_id was used twice")
        self._op_ids.add(op_id)
        if (kind == "init") != (len(self.kinds) == 1):
            raise _Violation("init must come first, and once")
        if not hasattr(self, f"_on_{kind}"):
            raise _Refusal(_Code.UNIMPLEMENTED, f"the stand-in has no {kind}")

    def _reply(self, kind, op_id, outcome):
        fields = {"response_metadata": {"op_id": op_id}}
        if refusal := outcome.exception():
            code, message = refusal.args
            fields["response_metadata"]["status"] = {"code": code.value[0], "message": message}
        else:
            fields[f"{kind}_response"] = outcome.result()
        reply = proxy_class("IfrtResponse")(**fields).SerializeToString()
        self.replies.put(b"\xff" * 64 if self.proxy.fault == "garbage" else reply)

    def _put(self, kind, value, handle=0):
        handle = handle or next(self._fresh_handles)
        if handle in self.handles:
            raise _Violation(f"the handle {handle} is in use")
        self.handles[handle] = kind, value
        return handle

    def _get(self, kind, handle, release=False):
        if self.handles.get(handle, [None])[0] != kind:
            raise _Violation(f"no {kind} has the handle {handle}")
        return (self.handles.pop(handle) if release else self.handles[handle])[1]

    def _on_init(self, _):
        ids = range(self.proxy.devices)
        device = {"device_kind": "stand-in", "platform_name": "tpu"}
        return {
            "session_id": len(self.proxy.sessions),
            "platform_name": "tpu",
            "runtime_type": "pathways",
            "all_devices": [
                device | {"id": n, "memory_ids": [n], "default_memory_id": n} for n in ids
            ],
            "primary_device_ids": ids,
            "addressable_device_ids": ids,
            "memories": [{"id": n, "memory_space_kind": "device", "device_ids": [n]} for n in ids],
        }

    def _on_compile(self, request):
        try:
            if self.proxy.fault == "reject":
                raise ValueError("no field traceSessionName")
            program = _Program(parse_program(request, self.proxy.extra_fields))
        except ValueError as error:
            raise _Refusal(_Code.INVALID_ARGUMENT, f"Bad PluginProgram: {error}") from error
        self.proxy.requests.append(program.request)
        return {
            "loaded_executable_handle": self._put("executable", program),
            "ready_future_handle": self._put("future", _done()),
            "name": "profile",
            "num_devices": 1,
            "device_ids": [0],
            "addressable_device_ids": [0],
        }

    def _on_check_future(self, request):
        return self._get("future", request.future_handle, release=True)

    def _on_loaded_executable_fetch_execute_result(self, request):
        return self._get("result", request.result_status_handle, release=True)

    def _on_loaded_executable_metadata(self, _):
        unknown = {"code": _Code.UNIMPLEMENTED.value[0], "message": "not for a plugin program"}
        return {
            "output_memory_kinds": {"status": unknown},
            "parameter_layouts_error": unknown,
            "output_layouts_error": unknown,
        }

    def _on_destruct_array(self, request):
        for handle in request.array_handle:
            self._get("array", handle, release=True)
        return {}

    def _on_loaded_executable_destruct(self, request):
        self._get("executable", request.loaded_executable_handle, release=True)
        return {}

    def _on_loaded_executable_execute(self, request):
        program = self._get("executable", request.loaded_executable_handle)
        outputs = int("xprofTraceOptions" in program.request)
        if request.args_handles or len(request.result_array_handle) not in (0, outputs):
            raise _Violation(f"the program takes nothing and gives {outputs} arrays")
        if not request.execute_options.fill_status:
            raise _Violation("without fill_status there is no result to wait for")
        if program.executions == 2:
            raise _Violation("a program runs twice: to start and to stop")
        program.executions += 1
        phase = "start" if program.executions == 1 else "stop"
        before, program.last = program.last, Future()
        arguments = [phase, program.request, before, program.last]
        threading.Thread(target=self._execute, args=arguments, daemon=True).start()

        kind = "result" if self.proxy.protocol >= _FETCH_RESULT_SINCE else "future"
        status = self._put(kind, program.last, request.result_status_handle)
        arrays = [self._put("array", None, h) for h in request.result_array_handle or [0] * outputs]
        return {
            "status_handle": 0 if request.result_status_handle else status,
            "outputs": [_string_array(handle) for handle in arrays],
        }

    def _execute(self, phase, request, before, result):
        proxy = self.proxy
        before.exception()
        if phase == "start":
            proxy.starts += 1
        else:
            proxy.stops += 1
        while self._stuck(phase, request) and not self.ended:
            time.sleep(0.005)
        if proxy.fault == f"drop_{phase}":
            self.end()
        if self.ended or proxy.fault in (f"drop_{phase}", f"fail_{phase}"):
            return result.set_exception(_Refusal(_Code.INTERNAL, f"a worker could not {phase}"))
        if phase == "stop" and proxy.storage:
            self._write(request)
        result.set_result({})

    def _stuck(self, phase, request):
        storage = self.proxy.storage
        no_bucket = storage and not storage.has_bucket(request["traceLocation"])
        return self.proxy.fault == f"hang_{phase}" or (phase == "stop" and no_bucket)

    def _write(self, request):
        proxy = self.proxy
        workers = min(proxy.workers, request.get("maxNumHosts", 1))
        files = cluster_files(workers) if proxy.files is None else proxy.files
        session = request.get("xprofTraceOptions", {}).get("traceSessionName")
        write_trace(proxy.storage, request["traceLocation"], session, files)


def _string_array(handle):
    on_device = message_class("xla.ifrt.SingleDeviceShardingProto")(memory_kind="device")
    sharding = {
        "type_name": "xla::ifrt::SingleDeviceSharding",
        "data": on_device.SerializeToString(),
    }
    return {
        "dtype": {"kind": "KIND_STRING"},
        "shape": {"dims": [1]},
        "sharding": {"serialized_sharding": sharding},
        "array_handle": handle,
    }
