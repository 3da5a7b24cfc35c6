"""On every route, a job that fails in mid-trace: the right code, and a next trace that works."""

import pytest
from faults import Relay, ScriptedAgent, record, usage
from harness import failed, succeeded, trace_files, wait_until, warning_codes
from standins import JaxHost, grpc_target, make_xspace

SHORT_TIMEOUT = "--collect-timeout-ms=2000"


class Route:
    """A service and its one job, with a relay between them."""

    def __init__(self, serve, keep, job, storage, *flags):
        self.job = job
        self.relay = keep(Relay(job.port))
        url = job.url.replace(job.address, f"127.0.0.1:{self.relay.port}")
        flags += ("--gcs=anonymous", "--allow-proxy-session")
        if not isinstance(job, JaxHost):
            flags += ("--log-dir=gs://bucket/logs",)
        self.service = serve("--target", url, *flags, env=storage.env)

    def is_tracing(self):
        return self.job.starts if hasattr(self.job, "starts") else self.job.capturing

    def revive(self):
        self.job.start()

    def hang(self):
        self.job.fault = "hang_stop" if self.job.url.startswith("ifrt") else "hang"

    def answer_garbage(self):
        self.job.fault = "garbage"

    def mend(self):
        self.job.fault = None
        self.relay.mend()

    def wait_until_free(self):
        """The stand-ins, like real jobs, take a moment to notice that their caller has gone."""
        job = self.job
        wait_until(lambda: not (job.in_session if hasattr(job, "sessions") else job.capturing))


class AgentRoute(Route):
    def __init__(self, serve, keep, *flags):
        self.keep = keep
        self.service = serve(*flags)
        self.relay = keep(Relay(self.service.port))
        self.revive()

    def revive(self):
        self.job = self.keep(ScriptedAgent(self.relay.port))

    def hang(self):
        self.job.fault = "hang"

    def answer_garbage(self):
        self.job.data = b"\xff" * 64

    def mend(self):
        self.job.data = make_xspace()
        super().mend()

    def wait_until_free(self):
        pass  # The agent says so, and until then the target is draining.


@pytest.fixture(params=["agent", "grpc", "http", "ifrt"])
def kind(request):
    return request.param


@pytest.fixture
def open_route(kind, request, serve, keep, storage):
    def open_route(*flags):
        if kind == "agent":
            route = AgentRoute(serve, keep, *flags)
        else:
            name = {"grpc": "host", "http": "profiling_server", "ifrt": "proxy"}[kind]
            route = Route(serve, keep, request.getfixturevalue(name), storage, *flags)
        route.service.wait_for_target()
        return route

    return open_route


def begin(route):
    trace = route.service.start_trace(duration_ms=1500)
    wait_until(route.is_tracing, "the job to be tracing")
    wait_until(lambda: any(h["state"] != "queued" for h in route.service.get_trace(trace)["hosts"]))
    return trace


def check_ending(route, trace, code):
    failed(route.service.wait(trace), code)
    route.mend()
    route.wait_until_free()
    route.service.wait_for_target()
    if SHORT_TIMEOUT in route.service.flags:
        # That timeout would also fail a good trace on a slow machine. What the fault left behind is
        # in the job and the records, so the job must work for a service that starts from those.
        route.service.flags.remove(SHORT_TIMEOUT)
        route.service.restart()
    assert route.service.good_trace()["output"]["verified"]


def test_killed(open_route):
    route = open_route()
    trace = begin(route)
    route.relay.freeze()  # A stand-in takes a moment to die, and must have no last words.
    route.job.kill()
    route.relay.cut()
    route.mend()
    route.service.wait(trace, timeout=150)  # An agent that dies between polls is given 120 s.
    route.revive()
    check_ending(route, trace, "target_unreachable")


def test_hangs(open_route):
    route = open_route(SHORT_TIMEOUT)
    route.hang()
    check_ending(route, begin(route), "timeout")


def test_answers_garbage(open_route, kind):
    route = open_route()
    route.answer_garbage()
    code = "corrupt_trace" if kind == "agent" else "target_error"
    check_ending(route, route.service.start_trace(duration_ms=1), code)


def test_cut_off_in_silence(open_route):
    route = open_route(SHORT_TIMEOUT)
    trace = begin(route)
    route.relay.freeze()
    check_ending(route, trace, "timeout")


def test_connection_is_closed(open_route, kind):
    route = open_route()
    trace = begin(route)
    route.relay.cut()
    if kind == "agent":  # It dials again.
        succeeded(route.service.wait(trace))
    else:
        check_ending(route, trace, "target_unreachable")


@pytest.mark.parametrize("kind", ["grpc", "http", "ifrt"])
def test_connection_turns_to_noise(open_route):
    route = open_route(SHORT_TIMEOUT)
    trace = begin(route)
    route.relay.garble()
    code = route.service.wait(trace)["error"]["code"]
    # Which of them depends on how the noise happens to read.
    assert code in ("target_unreachable", "target_error", "timeout")
    route.relay.cut()
    check_ending(route, trace, code)


@pytest.mark.parametrize("kind", ["agent", "grpc"])
def test_cut_off_in_the_middle_of_the_data(open_route, kind):
    route = open_route()
    route.job.data = data = make_xspace(megabytes=2)
    route.relay.cut_after(len(data) // 2)
    trace = route.service.trace(duration_ms=1)
    if kind == "agent":  # It uploads again.
        assert trace_files(succeeded(trace))[0].read_bytes() == data
    else:
        check_ending(route, trace, "target_unreachable")
    wait_until(lambda: not list(route.service.data_dir.rglob(".pathprof-part-*")), timeout=30)


def test_one_host_of_several_is_killed(serve, keep):
    hosts = [keep(JaxHost()) for _ in range(3)]
    service = serve("--target", grpc_target(hosts))
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: all(host.capturing for host in hosts))
    hosts[1].kill()
    trace = succeeded(service.stop_trace(trace))
    assert "hosts_missing" in warning_codes(trace) and len(trace_files(trace)) == 2
    hosts[1].start()
    assert len(trace_files(service.good_trace())) == 3


@pytest.mark.parametrize("kind", ["agent", "grpc"])
def test_many_large_hosts_fit_in_little_memory(kind, serve, keep, full, request):
    count, megabytes = (32, 100) if full else (6, 2)
    one_megabyte = len(make_xspace(megabytes=1))
    data = make_xspace(megabytes=-(-megabytes * 10**6 // (one_megabyte - len(make_xspace()))))
    if kind == "grpc":
        service = serve("--target", grpc_target([keep(JaxHost(data)) for _ in range(count)]))
    else:
        service = serve()
        for index in range(count):
            keep(ScriptedAgent(service.port, data=data, host=f"w{index}", index=index, count=count))
    service.wait_for_hosts(count)

    trace = succeeded(service.wait(service.start_trace(duration_ms=100), timeout=550))
    used = usage(service)
    record(request, hosts=count, bytes_each=len(data), usage=used)
    assert trace["output"]["verified"] and "hosts_missing" not in warning_codes(trace)
    assert [file.read_bytes() == data for file in trace_files(trace)] == [True] * count
    assert not full or used.peak_megabytes < 400
    service.delete(f"/traces/{trace['id']}").expect(204)


def test_hosts_that_freeze_in_mid_reply_give_up_their_turn_to_the_others(serve, keep):
    relays = [keep(Relay(keep(JaxHost(make_xspace(megabytes=4))).port)) for _ in range(2)]
    sound = keep(JaxHost(fault="hang"))
    for relay in relays:
        relay.freeze_after(1 << 20)
    addresses = [f"127.0.0.1:{relay.port}" for relay in relays] + [sound.address]
    service = serve("--target", "grpc://" + ",".join(addresses))
    trace = service.start_trace(duration_ms=10)
    wait_until(lambda: all(relay.frozen for relay in relays))
    sound.fault = None
    wait_until(lambda: service.get_trace(trace)["output"]["files"])
    for relay in relays:
        relay.mend()
    assert len(succeeded(service.wait(trace))["output"]["files"]) == 3  # Nobody was dropped.
