"""`pathprof collect`, which stands in for jax.collect_profile and pathwaysutils.collect_profile."""

import gzip
import json
import signal

import pytest
from harness import BINARY, Client, free_port, is_listening, nowhere, run_pathprof, wait_until
from reading import events, options_inside, step_numbers
from standins import JaxHost


@pytest.fixture
def collect(tmp_path):
    def run(*arguments, status=0, env=None):
        env = {"TMPDIR": tmp_path, "XDG_STATE_HOME": tmp_path / "state"} | (env or {})
        result = run_pathprof("collect", *arguments, env=env, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        assert not (tmp_path / "state").exists()
        return result.stdout + result.stderr

    return run


def perfetto_events(data):
    return [
        event for event in json.loads(gzip.decompress(data))["traceEvents"] if event["ph"] != "M"
    ]


def test_it_traces_real_jax_into_the_layout_of_xprof(collect, demo_job, tmp_path):
    job = demo_job(profiler_server=True)
    output = collect(job.port, 400, "--log_dir", "my logs", "--no_perfetto_link")
    (path,) = tmp_path.glob("my logs/plugins/profile/*/*.xplane.pb")
    assert str(path.parent) in output
    assert step_numbers(path)
    options = options_inside(path)
    assert (options.host_tracer_level, options.python_tracer_level) == (2, 0)
    exported = perfetto_events(path.with_name("remote.trace.json.gz").read_bytes())
    assert len(exported) == len(events(path))


def test_its_help_explains_the_one_difference(collect):
    assert "Python tracer" in collect("--help")


def test_extra_options_are_read_as_jax_reads_them(collect, host):
    collect(
        *("--host", "grpc://127.0.0.1", "--python_tracer_level=1", host.port, 10),
        *("--host_tracer_level", 3, "--device_tracer_level=0", "--no_perfetto_link"),
        *("--gpu_max_callback_api_events=0x10", "--tpu_trace_mode", "TRACE_COMPUTE"),
        *("--bare", "--yes=Y", "--no=f", "--one=1", "--minus", "-5", "--binary=0b11", "--real=1.5"),
    )
    options = host.requests[0].opts
    levels = options.host_tracer_level, options.device_tracer_level, options.python_tracer_level
    assert levels == (3, 0, 1)
    advanced = options.advanced_configuration
    assert {key: repr(getattr(v, v.WhichOneof("value"))) for key, v in advanced.items()} == {
        "gpu_max_callback_api_events": "16",
        "tpu_trace_mode": "'TRACE_COMPUTE'",
        "bare": "True",
        "yes": "True",
        "no": "False",
        "one": "1",
        "minus": "-5",
        "binary": "3",
        "real": "'1.5'",
    }


def test_several_ports_land_in_one_temporary_folder(collect, keep, tmp_path):
    ports = ",".join(str(keep(JaxHost()).port) for _ in range(3))
    output = collect(ports, 10, "--no_perfetto_link", "--session_id=run", "--delay_ms=20")
    paths = list(tmp_path.glob("*/plugins/profile/run/*.xplane.pb"))
    assert len(paths) == 3 and str(paths[0].parent) in output


def test_it_never_overwrites_a_trace(collect, host):
    arguments = [host.port, 10, "--no_perfetto_link", "--log_dir=logs", "--session_id=run"]
    collect(*arguments)
    assert "run" in collect(*arguments, status=1)
    assert len(host.captures) == 1


def test_it_recognises_the_server_of_pathwaysutils(collect, profiling_server):
    profiling_server.token = "token-of-the-job"
    env = {"PATHWAYS_PROFILING_AUTH_TOKEN": profiling_server.token}
    assert "gs://bucket/logs" in collect(
        profiling_server.port, 10, "--log_dir=gs://bucket/logs", env=env
    )
    assert profiling_server.requests == [{"duration_ms": 10, "repository_path": "gs://bucket/logs"}]
    assert "gs://" in collect(profiling_server.port, 10, status=1, env=env)


def test_a_failure_is_not_a_success(collect, host):
    assert nowhere() in collect(nowhere().split(":")[1], 10, status=1)
    host.fault = "busy"
    assert "Another profiling session" in collect(host.port, 10, status=1)
    host.fault, host.data = None, b"junk"
    collect(host.port, 10, status=1)


@pytest.mark.parametrize(
    "arguments",
    ["", "1", "port 10", "70000 10", "1 soon", "1 10 extra", "1 10 --host_tracer_level=9"],
)
def test_bad_arguments_are_refused(collect, arguments):
    assert collect(*arguments.split(), status=2)


def test_ctrl_c_keeps_the_data(spawn, host, tmp_path):
    process = spawn(
        BINARY, "collect", host.port, 600_000, "--log_dir", tmp_path, "--no_perfetto_link"
    )
    wait_until(lambda: host.capturing)
    process.signal(signal.SIGINT)
    assert process.wait() == 0
    assert [path.read_bytes() for path in tmp_path.rglob("*.xplane.pb")] == [host.data]


def test_it_serves_the_trace_to_perfetto_once(spawn, host, tmp_path):
    port = free_port()
    process = spawn(
        BINARY, "collect", host.port, 10, "--log_dir", tmp_path, "--perfetto_port", port
    )
    link = rf"https://ui\.perfetto\.dev/#!/\?url=http://127\.0\.0\.1:{port}(/\S+)"
    path = process.wait_for_output(link)[1]
    wait_until(lambda: is_listening(port))
    assert Client(port).get("/../../etc/passwd").status == 404
    reply = Client(port).get(path, headers={"Origin": "https://ui.perfetto.dev"})
    assert reply.headers["Access-Control-Allow-Origin"] in ("*", "https://ui.perfetto.dev")
    assert len(perfetto_events(reply.body)) == 30
    assert process.wait() == 0
