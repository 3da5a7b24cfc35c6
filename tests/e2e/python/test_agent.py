"""The ways to attach, and traces that the service orders from an agent."""

import shutil
from pathlib import Path

import pytest
from agent_jobs import marked_steps, open_trace, read_events
from agent_jobs.fixtures import *  # noqa: F403
from harness import ROOT, free_port, nowhere, succeeded, trace_files, wait_until, warning_codes

AUTOATTACH = {"PYTHONPATH": ROOT / "python/autoattach"}
WAYS = {
    "launcher": {},
    "autoattach": {"launcher": False, "env": AUTOATTACH},
    "launcher_and_autoattach": {"env": AUTOATTACH},
    "before_jax": {"launcher": False, "setup": "import pathprof; pathprof.attach()"},
    "late_and_twice": {
        "launcher": False,
        "setup": "step(); import pathprof; pathprof.attach(); pathprof.attach()",
    },
    "from_a_thread": {
        "launcher": False,
        "setup": "import pathprof, threading; threading.Thread(target=pathprof.attach).start()",
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_attach_gives_a_trace(service, puppet, way):
    job = puppet(service, **WAYS[way])
    trace = succeeded(service.stop_trace(open_trace(service, job)))
    assert trace["output"]["verified"]
    assert len(marked_steps(trace)) >= 3
    assert service.targets()["default"]["kind"] == "agent"
    assert "pathprof:" not in job.output


def test_options_reach_the_profiler(service, puppet):
    job = puppet(service)

    def event_names(**options):
        trace = succeeded(service.stop_trace(open_trace(service, job, **options)))
        return {name for name, _ in read_events(*trace_files(trace))}

    assert not any("puppet.py" in name for name in event_names())
    assert any("puppet.py" in name for name in event_names(python_tracer_level=1))
    assert "train" not in event_names(python_tracer_level=1, host_tracer_level=0)


def test_every_ending_leaves_the_next_trace_working(service, puppet):
    job = puppet(service)
    succeeded(service.trace(duration_ms=200))
    cancelled = service.cancel_trace(open_trace(service, job))
    assert (cancelled["state"], cancelled["output"]["files"]) == ("cancelled", [])
    service.wait_for_target()
    service.cancel_trace(service.start_trace(duration_ms=0))
    service.wait_for_target()
    assert marked_steps(succeeded(service.stop_trace(open_trace(service, job))))


def test_a_profiler_that_is_busy_elsewhere_is_reported_and_recovers(service, puppet):
    job = puppet(service)
    job.do("from pathprof._job import jax_api")
    job.do("other = jax_api.native_profiler().ProfilerSession()")
    assert service.trace(duration_ms=50)["error"]["code"] == "target_busy"
    job.do("other.stop()")
    service.wait_for_target()
    succeeded(service.stop_trace(open_trace(service, job)))


def test_public_calls_suffice_when_jax_hides_its_state(service, puppet, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    job = puppet(service, env={"TMPDIR": scratch})
    job.do("from pathprof._job import jax_api; jax_api._state = lambda: None")
    assert marked_steps(succeeded(service.stop_trace(open_trace(service, job))))
    assert not list(scratch.iterdir())


def test_a_trace_needs_no_writable_disk_in_the_job(service, puppet):
    job = puppet(service, env={"TMPDIR": "/proc/none"})
    succeeded(service.stop_trace(open_trace(service, job)))


def test_a_trace_that_the_service_cannot_store_fails(service, puppet):
    trace = open_trace(service, puppet(service))
    folder = Path(trace["output"]["location"])
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.write_text("a file in the folder's place")
    assert service.stop_trace(trace)["error"]["code"] == "storage_error"
    service.wait_for_target()


def test_the_hosts_of_a_distributed_job_are_one_target(service, puppet):
    port = free_port()
    setup = f"""
        import jax
        jax.distributed.initialize(
            "127.0.0.1:{port}", 2, int(os.environ["RANK"]),
            cluster_detection_method="deactivate", coordinator_bind_address="127.0.0.1:{port}")
    """
    jobs = [
        puppet(service, setup, wait=False, env={"RANK": n, "PATHPROF_HOST_NAME": f"host-{n}"})
        for n in range(2)
    ]
    for job in jobs:
        job.wait_for_output("^training$")
    service.wait_for_hosts(2)
    trace = open_trace(service, jobs[0])
    jobs[1].do("while not profiling(): step()\ntrain(3)")
    trace = succeeded(service.stop_trace(trace))
    assert sorted(f.name for f in trace_files(trace)) == ["host-0.xplane.pb", "host-1.xplane.pb"]
    assert "hosts_missing" not in warning_codes(trace)


def test_two_jobs_that_ask_for_one_name_never_merge(service, puppet):
    first = puppet(service, env={"PATHPROF_TARGET": "llama", "PATHPROF_HOST_NAME": "first"})
    second = puppet(service, env={"PATHPROF_TARGET": "llama", "PATHPROF_HOST_NAME": "second"})
    second.wait_for_output("pathprof: .*llama")
    trace = succeeded(service.stop_trace(open_trace(service, first)))
    assert [host["name"] for host in trace["hosts"]] == ["first"]

    first.tell("sys.exit()")
    wait_until(lambda: "second" in str(service.targets()["llama"]["hosts"]))
    trace = succeeded(service.stop_trace(open_trace(service, second)))
    assert [host["name"] for host in trace["hosts"]] == ["second"]
    assert second.output.count("pathprof:") == 1


def test_the_token_can_be_a_file_that_changes(serve, puppet, tmp_path):
    service = serve(token="the-right-token")
    file = tmp_path / "token"
    file.write_text("a-stale-token\n")
    env = {"PATHPROF_TOKEN": None, "PATHPROF_TOKEN_FILE": file, "PATHPROF_TARGET": "llama"}
    job = puppet(service, wait=False, env=env | {"http_proxy": f"http://{nowhere()}"})
    job.wait_for_output("pathprof: .*token")
    assert not service.targets()
    file.write_bytes(b"\xef\xbb\xbfthe-right-token\r\n")
    service.wait_for_target("llama")
    assert "-token" not in job.output
