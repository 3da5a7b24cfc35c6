"""Jobs of many hosts: all are kept at a cost that grows only with their number, and a few that are
late or hang take nothing from the rest."""

import http.client
from contextlib import closing

from faults import Fleet, ScriptedAgent, bytes_written
from harness import (
    PATIENCE,
    file_names,
    host_states,
    succeeded,
    trace_files,
    wait_until,
    warning_codes,
)
from standins import make_xspace

DATA = make_xspace()


def test_a_thousand_hosts_are_all_kept_with_few_bytes_written_for_each(serve, keep):
    service = serve()
    keep(Fleet(service.port, 1000, DATA))
    service.wait_for_hosts(1000)
    before = bytes_written(service)
    trace = succeeded(service.wait(service.start_trace(duration_ms=1), timeout=300))
    # At worst a commit for each of a host's four messages, with a few pages in each. Writing the
    # whole record each time would take over 400 kB a host.
    assert (bytes_written(service) - before) / 1000 - len(DATA) < 64_000
    assert host_states(trace) == {f"worker-{index}": "succeeded" for index in range(1000)}
    assert all(file.read_bytes() == DATA for file in trace_files(trace))
    assert len(file_names(trace)) == service.summary(trace)["host_count"] == 1000


def test_a_small_job_is_served_while_the_uploads_of_a_large_one_stand_still(serve, keep):
    service = serve("--shutdown-grace-ms=0")
    fleet = keep(Fleet(service.port, 48, DATA, "large"))
    fleet.hung.update(range(48))
    service.wait_for_hosts(48, "large")
    large = service.wait_for_state(service.start_trace(target="large", duration_ms=1), "collecting")
    for host in fleet.hosts:  # More than the service holds in memory for all bodies together.
        begin_upload(keep, service, large, host.identity["agent"], bytes(500_000), 1_000_000)

    small = keep(ScriptedAgent(service.port, "small", data=make_xspace(megabytes=1)))
    service.good_trace(target="small")
    job = {"log_dir": "gs://bucket", "session_id": "s", "options": {"unused": "x" * 40_000}}
    report = small.identity | {"trace": "0" * 26, "state": "succeeded", "job": job}
    service.post("/agent/v1/report", report).expect(204)
    succeeded(service.wait("0" * 26))


def begin_upload(keep, service, trace, agent, start, size):
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=PATIENCE)
    keep(closing(connection))
    connection.putrequest("PUT", f"/agent/v1/traces/{trace['id']}/file?agent={agent}")
    connection.putheader("Content-Length", size)
    connection.endheaders(start)
    return connection


def test_a_late_host_takes_nothing_from_those_that_are_still_uploading(serve, keep):
    service, data = serve(), make_xspace(megabytes=2)
    hosts = [
        {"agent": f"a{n}", "target": "default", "run": "r", "host": f"w{n}", "backend": "jax"}
        | {"index": n, "count": 3}
        for n in range(3)
    ]

    def report(host, trace, state):
        service.post("/agent/v1/report", host | {"trace": trace, "state": state}).expect(204)

    for host in hosts:
        report(host, "0" * 26, "running")
    trace = service.start_trace(duration_ms=1)
    for host in hosts:
        assert service.post("/agent/v1/poll", host).expect(200)["order"]["trace"] == trace["id"]
    half = len(data) // 2
    late, *others = (
        begin_upload(keep, service, trace, host["agent"], data[:half], len(data))
        for host in hosts[:2]
    )
    folder = service.data_dir / "traces"
    wait_until(lambda: len(list(folder.rglob(".pathprof-part-*"))) == 2)
    service.post("/agent/v1/poll", hosts[0] | {"leaving": True}).expect(200)
    late.send(data[half:])
    assert late.getresponse().status == 409
    wait_until(lambda: not list(folder.rglob("w0.xplane.pb")))

    others.append(begin_upload(keep, service, trace, "a2", data[:half], len(data)))
    for host, upload in zip(hosts[1:], others, strict=True):
        upload.send(data[half:])
        assert upload.getresponse().status == 204
        report(host, trace["id"], "succeeded")
    trace = succeeded(service.wait(trace))
    assert list(host_states(trace).values()) == ["target_unreachable", "succeeded", "succeeded"]
    assert [file.read_bytes() for file in trace_files(trace)] == [data, data]


def test_finishing_keeps_the_hosts_that_have_delivered_and_frees_the_target(serve, keep):
    service = serve()
    fleet = keep(Fleet(service.port, 3, DATA))
    fleet.hung.add(1)
    service.wait_for_hosts(3)
    trace = service.start_trace(duration_ms=0)
    finish = f"/traces/{trace['id']}/finish?wait={PATIENCE}"
    assert "no host" in service.post(finish).problem(409, "wrong_state")
    wait_until(lambda: set(host_states(service.get_trace(trace)).values()) == {"running"})
    service.post(f"/traces/{trace['id']}/stop").expect(200)
    wait_until(lambda: len(file_names(service.get_trace(trace))) == 2)

    trace = succeeded(service.post(finish).expect(200))
    assert list(host_states(trace).values()) == ["succeeded", "timeout", "succeeded"]
    assert warning_codes(trace) == ["hosts_missing"] and service.summary(trace)["host_count"] == 2
    assert service.targets()["default"]["state"] == "ready"
    assert service.post(finish).expect(200) == trace


def test_a_target_can_be_forgotten_once_its_job_is_gone(serve, keep, host):
    service = serve("--target", f"fixed={host.url}")
    with Fleet(service.port, 2, DATA, "job"):
        service.wait_for_hosts(2, "job")
        assert "connected" in service.delete("/targets/job").problem(409, "wrong_state")
    service.wait_for_target("job", "disconnected")
    waiting = service.start_trace(target="job", queue=True)
    assert "traces" in service.delete("/targets/job").problem(409, "wrong_state")
    service.cancel_trace(waiting)
    service.delete("/targets/job").expect(204)
    service.delete("/targets/job").problem(404, "not_found")
    assert "--target" in service.delete("/targets/fixed").problem(409, "wrong_state")
    service.restart()
    assert list(service.targets()) == ["fixed"] and service.get_trace(waiting)["target"] == "job"
