"""How far apart the hosts of one job start.

Real hosts have a machine each, and these share one Python interpreter. So each route gives two
figures: when the hosts were due to start, given when and what the service told them, and when
the stand-ins' threads got to run.
"""

import contextlib
import http.client
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from faults import ScriptedAgent
from figures import Figure, at_most
from harness import PATIENCE, Service, wait_until
from measure import in_turns
from standins import JaxHost, grpc_target, make_xspace

HOSTS, ROUNDS, DURATION_MS = 256, 11, 500
QUIET_SECONDS = 0.3
SO_TIMESTAMPNS, TIMESPEC = 35, struct.Struct("ll")  # Linux's; the socket module lacks it.
STAMP_BYTES = socket.CMSG_SPACE(TIMESPEC.size)
DELAY = re.compile(rb'"delay_ms": ?([-+.e\d]+)')


def spread(folder):
    data = make_xspace()
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(_TimedHost(data)) for _ in range(HOSTS)]
        service = stack.enter_context(Service(folder / "grpc", "--target", grpc_target(hosts)))
        yield from _figures("gRPC hosts", service, hosts)
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(Service(folder / "agents"))
        hosts = [
            stack.enter_context(
                _TimedAgent(service.port, data=data, host=f"worker-{n}", index=n, count=HOSTS)
            )
            for n in range(HOSTS)
        ]
        yield from _figures("agents", service, hosts)


def _figures(kind, service, hosts):
    def trace():
        wait_until(service.targets, "the hosts to register")
        states = [host["state"] for host in service.good_trace(duration_ms=DURATION_MS)["hosts"]]
        assert states == ["succeeded"] * HOSTS, states
        return _range_ms([h.due_ns for h in hosts]), _range_ms([h.started_ns for h in hosts])

    traces, alone = in_turns(ROUNDS, trace, _threads_alone)
    due, started = zip(*traces, strict=True)
    what = f"Spread of {HOSTS} {kind}"
    yield Figure(f"{what}, as ordered", "ms", due, at_most(10))
    yield Figure(
        f"{what}, as the stand-ins ran", "ms", started, at_most(10), alone, "threads alone"
    )


def _threads_alone():
    """The stand-ins' own share: as many threads, which only wake at the same moment."""
    with ThreadPoolExecutor(HOSTS) as threads:
        return _range_ms(list(threads.map(_wake_at, [time.time_ns() + 300_000_000] * HOSTS)))


def _wake_at(moment_ns):
    time.sleep(max(moment_ns - time.time_ns(), 0) / 1e9)
    return time.time_ns()


def _range_ms(moments_ns):
    return (max(moments_ns) - min(moments_ns)) / 1e6


class _TimedHost(JaxHost):
    @property
    def due_ns(self):
        capture = self.captures[-1]
        return max(capture.arrived_ns, capture.request.opts.start_timestamp_ns)

    @property
    def started_ns(self):
        return self.captures[-1].started_ns

    def _capture(self, request, _):
        time.sleep(request.opts.duration_ms / 1000)  # Polling would hold up those yet to start.
        return "elapsed"


class _TimedAgent(ScriptedAgent):
    """Its start is timed by its connection, and what it does afterwards is only for show."""

    def _poll(self):
        self._polls = _StampedConnection("127.0.0.1", self.port, timeout=PATIENCE)
        super()._poll()

    def _trace(self, order):
        self.due_ns, self.started_ns = self._polls.due_ns, self._polls.started_ns
        super()._trace(order)


class _StampedConnection(http.client.HTTPConnection):
    """Waits out an order's delay before the reply is parsed.

    The delay counts from when the kernel got the reply. Parsing 256 replies on one GIL takes longer
    than the delay, so done first it would make the last hosts late.
    """

    def connect(self):
        super().connect()
        self.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)

    def getresponse(self):
        reply, stamps, _, _ = self.sock.recvmsg(4096, STAMP_BYTES, socket.MSG_PEEK)
        if delay := DELAY.search(reply):
            seconds, nanoseconds = TIMESPEC.unpack(stamps[0][2])
            self.due_ns = seconds * 10**9 + nanoseconds + round(float(delay[1]) * 1e6)
            self.started_ns = _wake_at(self.due_ns)
            time.sleep(QUIET_SECONDS)  # For those that have yet to start.
        return super().getresponse()
