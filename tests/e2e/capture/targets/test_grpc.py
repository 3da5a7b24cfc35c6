"""The grpc:// route: on real JAX, and on stand-ins for many hosts and for misbehaving ones."""

import signal
import time

import pytest
from harness import (
    failed,
    file_names,
    free_port,
    nowhere,
    succeeded,
    trace_files,
    unix_ms,
    wait_until,
    warning_codes,
)
from reading import events, options_inside, step_numbers
from standins import JaxHost, grpc_target, make_xspace


@pytest.fixture
def job(demo_job):
    return demo_job(profiler_server=True)


@pytest.fixture
def hosts(keep):
    return lambda count: [keep(JaxHost(make_xspace(f"worker-{n}"))) for n in range(count)]


def states_in_order(trace):
    return [host["state"] for host in trace["hosts"]]


def test_every_option_reaches_real_jax(serve, job):
    service = serve("--target", job.url)
    trace = service.good_trace(duration_ms=500)
    (path,) = trace_files(trace)
    assert len(step_numbers(path)) >= 2
    assert service.summary(trace)["events"] == len(events(path))
    inside = options_inside(path)
    assert (inside.host_tracer_level, inside.python_tracer_level, inside.duration_ms) == (2, 0, 500)
    assert inside.enable_hlo_proto and inside.include_dataset_ops

    sent = {
        "duration_ms": 300,
        "host_tracer_level": 0,
        "device_tracer_level": 0,
        "python_tracer_level": 1,
        "enable_hlo_proto": False,
        "include_dataset_ops": False,
        "raise_error_on_start_failure": True,
    }
    advanced = {"text": "1", "yes": True, "no": False, "zero": 0, "least": -(2**63), "none": ""}
    (path,) = trace_files(service.good_trace(**sent, advanced_configuration=advanced))
    inside = options_inside(path)
    assert {name: getattr(inside, name) for name in sent} == sent
    arrived = {
        key: getattr(value, value.WhichOneof("value"))
        for key, value in inside.advanced_configuration.items()
    }
    assert repr(sorted(arrived.items())) == repr(sorted(advanced.items()))  # 0 is not False.
    assert step_numbers(path) == []


def test_real_jax_can_be_traced_after_every_ending(serve, job, demo_job):
    service = serve("--target", job.url, "--target", f"rival={job.url}")

    def begin(**fields):
        service.wait_for_target(fields.get("target", "default"))
        trace = service.start_trace(duration_ms=0, **fields)
        assert service.get(f"/traces/{trace['id']}?wait=0.5").json["state"] == "running"
        return trace

    def check_next():
        trace = service.good_trace(duration_ms=300)
        assert step_numbers(trace_files(trace)[0])
        assert unix_ms(trace["stopped_at"]) - unix_ms(trace["started_at"]) >= 299

    succeeded(service.stop_trace(begin()))
    check_next()

    assert service.cancel_trace(begin())["state"] == "cancelled"
    check_next()

    rival = begin(target="rival")
    assert "Another profiling session" in failed(service.trace(), "target_busy")["message"]
    succeeded(service.stop_trace(rival))
    check_next()

    doomed = begin()
    job.kill()
    failed(service.wait(doomed), "target_unreachable")
    demo_job(profiler_server=job.port)
    check_next()


def test_a_frozen_job_times_out_and_can_be_traced_when_it_thaws(serve, job):
    service = serve("--target", job.url, "--collect-timeout-ms", 2000)
    trace = service.start_trace(duration_ms=0)
    service.get(f"/traces/{trace['id']}?wait=0.5")
    job.signal(signal.SIGSTOP)
    failed(service.stop_trace(trace), "timeout")
    job.signal(signal.SIGCONT)
    # Only the job knows when it has seen the cancelled call, so it may refuse a try or two.
    wait_until(lambda: service.trace(duration_ms=300, queue=True)["state"] == "succeeded")


def test_real_jax_writes_the_file_when_told_to(serve, job):
    service = serve("--target", f"{job.url}?write=job")
    trace = service.good_trace(duration_ms=300, session_id="run")
    assert trace["output"]["location"] == f"{service.data_dir}/traces/plugins/profile/run"
    assert trace["output"]["verified"]
    assert step_numbers(trace_files(trace)[0])


def test_an_idle_job_gives_empty_trace(serve, script_job):
    port = free_port()
    source = f"import jax; server = jax.profiler.start_server({port}); print('up'); input()"
    script_job(source).wait_for_output("^up")
    failed(serve("--target", f"grpc://127.0.0.1:{port}").trace(duration_ms=50), "empty_trace")


def test_the_request_follows_the_rules_of_jax(service, host):
    service.good_trace(duration_ms=30)
    (capture,) = host.captures
    request = capture.request
    assert (request.opts.version, request.duration_ms, request.opts.duration_ms) == (1, 30, 30)
    assert request.emit_xspace
    assert request.opts.start_timestamp_ns < capture.arrived_ns + 2 * 10**9
    assert host.terminates == []


def test_the_job_writes_to_a_bucket(serve, host, storage):
    service = serve("--target", host.url, "--gcs", "anonymous", env=storage.env)
    trace = service.good_trace(log_dir="gs://bucket/logs", session_id="run")
    assert not host.requests[0].emit_xspace
    assert trace["output"]["location"] == "gs://bucket/logs/plugins/profile/run"
    assert storage.read(f"{trace['output']['location']}/{file_names(trace)[0]}") == host.data
    assert trace["output"]["verified"]


def test_an_unreachable_target_fails_with_a_hint(serve):
    service = serve("--target", f"grpc://{nowhere()}")
    trace = service.trace(duration_ms=600_000)
    assert nowhere() in failed(trace, "target_unreachable")["message"]
    assert unix_ms(trace["finished_at"]) - unix_ms(trace["created_at"]) < 5000
    assert service.targets()["default"]["last_error"]


def test_a_port_that_never_speaks_is_unreachable(serve, silent_port):
    service = serve("--target", f"grpc://127.0.0.1:{silent_port}")
    failed(service.trace(duration_ms=600_000), "target_unreachable")


def test_proxy_variables_do_not_capture_the_call(serve, host):
    env = dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy"], f"http://{nowhere()}")
    serve("--target", host.url, env=env).good_trace()


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("busy", "target_busy", "Another profiling session active."),
        ("error", "target_error", "the TPU is on fire"),
        ("garbage", "target_error", ""),
    ],
)
def test_a_hosts_own_error_is_reported(service, host, fault, code, words):
    host.fault = fault
    trace = service.trace(duration_ms=10)
    assert words in failed(trace, code)["message"]
    assert trace["hosts"][0]["error"]["code"] == code
    assert not list(service.data_dir.rglob("*.xplane.pb*"))
    host.fault = None
    service.good_trace()


def test_many_hosts_start_together_and_land_in_one_folder(serve, hosts):
    cluster = hosts(24)
    service = serve("--target", grpc_target(cluster))
    trace = service.good_trace()
    assert (states_in_order(trace), trace["warnings"]) == (["succeeded"] * 24, [])
    assert sorted(path.read_bytes() for path in trace_files(trace)) == sorted(
        host.data for host in cluster
    )
    (start_ns,) = {host.requests[0].opts.start_timestamp_ns for host in cluster}
    assert 0 < start_ns < min(host.captures[0].arrived_ns for host in cluster) + 2 * 10**9


def test_max_num_hosts_takes_the_first(serve, hosts):
    cluster = hosts(3)
    trace = serve("--target", grpc_target(cluster)).good_trace(max_num_hosts=2)
    assert [len(host.captures) for host in cluster] == [1, 1, 0]
    assert (len(file_names(trace)), trace["warnings"]) == (2, [])


def test_hosts_of_one_name_keep_their_own_files(serve, hosts):
    cluster = hosts(3)
    service = serve("--target", grpc_target(cluster))
    trace = service.good_trace(advanced_configuration={"override_hostname": "same"})
    assert {path.read_bytes() for path in trace_files(trace)} == {host.data for host in cluster}


def test_dead_busy_and_hung_hosts_do_not_cost_the_others(serve, hosts):
    # More hang than the service reads at a time, and they come first.
    *hung, dead, busy, good = cluster = hosts(11)
    dead.kill()
    busy.fault = "busy"
    for host in hung:
        host.fault = "hang"
    service = serve("--target", grpc_target(cluster), "--collect-timeout-ms", 3000)
    trace = service.good_trace()
    assert "hosts_missing" in warning_codes(trace)
    assert [path.read_bytes() for path in trace_files(trace)] == [good.data]
    codes = [host["error"] and host["error"]["code"] for host in trace["hosts"]]
    assert codes == ["timeout"] * 8 + ["target_unreachable", "target_busy", None]

    dead.start()
    for host in cluster:
        host.fault = None
    assert states_in_order(service.good_trace()) == ["succeeded"] * 11


def test_a_host_lost_in_mid_trace_does_not_end_it(serve, hosts):
    lost, kept = cluster = hosts(2)
    service = serve("--target", grpc_target(cluster))
    trace = service.start_trace(duration_ms=0)
    wait_until(lambda: lost.capturing and kept.capturing)
    lost.kill()
    assert service.get(f"/traces/{trace['id']}?wait=0.3").json["state"] == "running"
    trace = succeeded(service.stop_trace(trace))
    assert (states_in_order(trace), len(kept.terminates)) == (["failed", "succeeded"], 1)
    assert warning_codes(trace) == ["hosts_missing"]


def test_a_stray_terminate_never_cuts_a_later_trace(service, host):
    service.delete(f"/traces/{service.good_trace(session_id='reused')['id']}").expect(204)
    host.remember_terminate(host.requests[0].session_id)  # A stop that came just too late.
    service.good_trace(duration_ms=200, session_id="reused")
    assert host.captures[1].ending == "elapsed"


def test_a_stop_at_any_moment_sends_at_most_one_terminate(service, host):
    for pause_ms in range(0, 40, 2):
        service.wait_for_target()
        trace = service.start_trace(duration_ms=25)
        time.sleep(pause_ms / 1000)  # Sweeps the stop across the start and the natural end.
        service.post(f"/traces/{trace['id']}/stop")
        assert service.stop_trace(trace)["state"] in ("succeeded", "cancelled")
    assert len(set(host.terminates)) == len(host.terminates) > 0


def test_a_reply_over_grpcs_usual_limit_is_kept_whole(service, host):
    host.data = make_xspace(megabytes=6)
    assert trace_files(service.good_trace())[0].read_bytes() == host.data


def test_a_name_is_resolved_at_each_trace(serve, host):
    trace = serve("--target", f"grpc+dns://localhost:{host.port}").good_trace()
    assert host.address in [each["name"] for each in trace["hosts"] if not each["error"]]
