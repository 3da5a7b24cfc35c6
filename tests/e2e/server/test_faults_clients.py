"""Many, slow and careless clients: /healthz still answers, and memory stays bounded."""

import contextlib
import http.client
import json
import resource
import socket
import struct
import time

import pytest
from faults import ScriptedAgent, record, usage
from harness import PATIENCE, run, succeeded, trace_files, wait_until
from standins import make_xspace

MIB = 2**20


@pytest.fixture
def crowd(full):
    """How many connections to open."""
    count = 10_000 if full else 200
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 1.6 * count + 200:
        pytest.skip(f"{count} clients need a higher limit on open files than {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return count


@pytest.fixture
def connect(keep):
    def connect(service, data=b""):
        client = keep(socket.create_connection(("127.0.0.1", service.port), PATIENCE))
        client.sendall(data)
        return client

    return connect


def head(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""]).encode()


def read_reply(client):
    with http.client.HTTPResponse(client) as reply:
        reply.begin()
        return reply.status, reply.read()


def vanish(client, reset):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    client.close()


def health_ms(service):
    began = time.monotonic()
    service.get("/healthz").expect(200)
    return round((time.monotonic() - began) * 1000, 1)


def wait_for_descriptors(service, holds):
    try:
        wait_until(lambda: holds(usage(service).descriptors), "the service's count of connections")
    except AssertionError:
        print(run("ls", "-l", f"/proc/{service.pid}/fd").stdout[-5000:])
        raise


def check_memory(service, request, megabytes, **figures):
    peak = usage(service).peak_megabytes
    record(request, peak_megabytes=peak, healthz_ms=health_ms(service), **figures)
    assert not request.config.getoption("--full") or peak < megabytes


def test_waiting_clients_hold_no_thread_and_all_get_their_answer(service, connect, crowd, request):
    trace = service.wait_for_state(service.start_trace(duration_ms=0), "running")
    before = usage(service)
    clients = [connect(service, head("GET", f"/traces/{trace['id']}?wait")) for _ in range(crowd)]
    wait_for_descriptors(service, lambda count: count >= crowd)
    crowded_ms = health_ms(service)
    assert usage(service).threads < before.threads + 8
    trace = succeeded(service.stop_trace(trace))
    for client in clients:
        status, body = read_reply(client)
        assert (status, json.loads(body)) == (200, trace)
    check_memory(service, request, 250, clients=crowd, healthz_ms_while_waiting=crowded_ms)


def test_more_clients_than_descriptors_leave_room_for_the_probes(serve, host, connect):
    service = serve("--target", host.url, wrapper=["prlimit", "--nofile=256"])
    trace = service.wait_for_state(service.start_trace(duration_ms=0), "running")
    waiting = [connect(service, head("GET", f"/traces/{trace['id']}?wait")) for _ in range(150)]
    for _ in range(150):
        connect(service, head("GET", f"/traces/{trace['id']}?wait"))
        connect(service)
    service.get("/healthz").expect(200)
    service.post(f"/traces/{trace['id']}/stop").expect(200)
    assert read_reply(waiting[0])[0] == 200
    succeeded(service.wait(trace))


def test_dripped_requests_are_cut_off(service, connect, crowd, request):
    openings = [
        b"GET /tra",
        b"GET /traces HTTP/1.1\r\nX: ",
        head("POST", "/traces", "Content-Length: 999"),
    ]
    dripping = {connect(service, openings[number % 3]) for number in range(crowd)}
    slowest_ms, give_up = 0, time.monotonic() + PATIENCE
    while dripping:
        assert time.monotonic() < give_up, f"{len(dripping)} are still connected"
        slowest_ms = max(slowest_ms, health_ms(service))
        for client in list(dripping):
            try:
                client.send(b"a")
            except ConnectionError:
                dripping.remove(client)
        time.sleep(0.5)  # The pace of the drip.
    assert service.traces() == []
    check_memory(service, request, 250, clients=crowd, slowest_healthz_ms=slowest_ms)


def test_clients_that_vanish_leave_nothing_behind(service, host, connect, crowd, request):
    host.data = make_xspace(megabytes=8)
    done = service.good_trace()
    file = f"/traces/{done['id']}/files/{trace_files(done)[0].name}"
    live = service.start_trace(duration_ms=0)
    wait_until(lambda: host.capturing)
    requests = [
        b"",
        b"GET /traces HTTP/1.1\r\nHo",
        head("POST", "/traces", "Content-Length: 100") + b"{",
        head("GET", f"/traces/{live['id']}?wait"),
        head("GET", "/traces"),
        head("GET", file),
        head("GET", f"/traces/{done['id']}/perfetto"),
    ]
    before = usage(service)
    for first in range(0, crowd, 100):
        clients = [connect(service, requests[n % len(requests)]) for n in range(first, first + 100)]
        service.get("/healthz").expect(200)
        for number, client in enumerate(clients):
            vanish(client, reset=number % 2)
    wait_for_descriptors(service, lambda count: count <= before.descriptors + 2)
    assert service.get(file).body == host.data
    assert service.get(f"/traces/{done['id']}/perfetto").status == 200
    succeeded(service.stop_trace(live))
    check_memory(service, request, 100, clients=crowd)


def send_until_refused(client, block, most_bytes):
    sent = 0
    with contextlib.suppress(ConnectionError):
        while sent < most_bytes:
            client.sendall(block)
            sent += len(block)
    return sent


def test_oversized_requests_are_refused_without_being_held(service, connect, full, request):
    service.post("/traces", b" " * (64 * 1024 + 1)).problem(413, "too_large")
    service.post("/hooks/alertmanager", b" " * (2 * MIB + 1)).problem(413, "too_large")
    chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
    chunked = head("POST", "/traces", "Transfer-Encoding: chunked")
    assert read_reply(connect(service, chunked + chunk * 2 + b"0\r\n\r\n"))[0] == 413
    upload = f"/agent/v1/traces/{'0' * 26}/file?agent=a"
    for method, path in ("POST", "/traces"), ("PUT", upload):
        declared = head(method, path, f"Content-Length: {4096 * MIB + 1}")
        assert read_reply(connect(service, declared))[0] == 413

    for _ in range(20 if full else 1):
        for opening, block in [
            (chunked, chunk),
            (b"GET /", b"a" * 0x10000),
            (b"GET / HTTP/1.1\r\n", b"X: y\r\n" * 10_000),
        ]:
            assert send_until_refused(connect(service, opening), block, 200 * MIB) < 200 * MIB
    assert service.traces() == []
    check_memory(service, request, 50)


def test_many_large_bodies_at_once_share_one_budget(service, connect, full, request):
    """Each is within its own limit. The JSON is the kind that costs the most memory to read."""
    count = 500 if full else 12
    body = b'{"alerts": [], "x": [' + b"{}," * ((2 * MIB - 30) // 3) + b"{}]}"
    opening = head("POST", "/hooks/alertmanager", f"Content-Length: {len(body)}")
    clients = [connect(service, opening + body[:-1]) for _ in range(count)]
    service.post("/traces?dry_run=true").expect(200)
    statuses = []
    for client in clients:
        with contextlib.suppress(ConnectionError):  # It may have been cut off as too slow.
            client.sendall(body[-1:])
            statuses.append(read_reply(client)[0])
    assert set(statuses) <= {200, 400, 413, 503} and 503 in statuses
    check_memory(service, request, 100, clients=count)


def test_an_upload_streams_and_a_broken_one_is_removed(serve, keep, connect, full, request):
    service = serve()
    agent = keep(ScriptedAgent(service.port))
    service.wait_for_target()
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: agent.starts)
    path = f"/agent/v1/traces/{trace['id']}/file?agent={agent.identity['agent']}"
    size = (1024 if full else 8) * MIB
    client = connect(service, head("PUT", path, f"Content-Length: {4096 * MIB}"))
    assert send_until_refused(client, bytes(MIB), size) == size

    def parts():
        return list(service.data_dir.rglob(".pathprof-part-*"))

    wait_until(parts, "the upload to reach the disk")
    vanish(client, reset=False)
    wait_until(lambda: not parts(), "the broken upload to be removed")
    assert trace_files(succeeded(service.stop_trace(trace)))[0].read_bytes() == agent.data
    check_memory(service, request, 50, bytes_sent=size)
