"""Jobs of several hosts that never call jax.distributed.initialize, and files in a bucket."""

import socket
import sys
import types

import pytest
from agent_jobs import open_trace
from agent_jobs.fixtures import puppet_fixture  # noqa: F401
from harness import file_names, succeeded, warning_codes
from pathprof._agent import topology

# On TPUs the runtime itself tells each process its place.
MADE_UP_PLACE = """
    import jax
    jax.process_index = lambda: int(os.environ["INDEX"])
    jax.process_count = lambda: 2
"""
# JAX's own exporter would look for cloud credentials, so it gets a local folder instead.
LOCAL_EXPORTER = """
    import functools, jax
    start = jax.profiler.start_trace
    jax.profiler.start_trace = functools.wraps(start)(lambda _, **more: start("by-jax", **more))
"""
MEGASCALE = {"MEGASCALE_COORDINATOR_ADDRESS": "slice-0:8080", "MEGASCALE_NUM_SLICES": 2}


@pytest.fixture
def two_hosts(puppet):
    def start(service, env, setup=""):
        jobs = [
            puppet(service, MADE_UP_PLACE + setup, wait=False, env={"INDEX": n} | env(n))
            for n in range(2)
        ]
        service.wait_for_hosts(2)
        trace = open_trace(service, jobs[0])
        jobs[1].do("while not profiling(): step()\ntrain(3)")
        trace = succeeded(service.stop_trace(trace))
        assert "hosts_missing" not in warning_codes(trace)
        assert not any("pathprof:" in job.output for job in jobs)
        return trace

    return start


@pytest.fixture
def bucket_service(serve, storage):
    storage.needs_token = True
    return serve("--log-dir", "gs://bucket/logs", "--gcs", "metadata", env=storage.env)


def test_the_slices_of_a_job_are_one_target(serve, two_hosts):
    def env(n):
        return MEGASCALE | {"MEGASCALE_SLICE_ID": n, "TPU_WORKER_HOSTNAMES": f"slice-{n}"}

    assert len(file_names(two_hosts(serve(), env))) == 2


def test_plain_vms_with_one_host_name_each_keep_their_file(bucket_service, storage, two_hosts):
    trace = two_hosts(
        bucket_service, lambda _: storage.env | {"PATHPROF_HOST_NAME": "pod"}, LOCAL_EXPORTER
    )
    assert sorted(file_names(trace)) == ["pod-2.xplane.pb", "pod.xplane.pb"]
    assert trace["output"]["verified"]


def test_a_write_is_retried_and_then_left_to_jax(bucket_service, storage, puppet):
    job = puppet(bucket_service, LOCAL_EXPORTER, env=storage.env | {"PATHPROF_HOST_NAME": "named"})
    trace = open_trace(bucket_service, job)
    storage.failures.append(503)
    assert file_names(succeeded(bucket_service.stop_trace(trace))) == ["named.xplane.pb"]

    trace = open_trace(bucket_service, job)
    storage.failures.append(403)
    bucket_service.stop_trace(trace)
    assert "leaving it to JAX" in job.output
    assert list(job.folder.glob(f"by-jax/plugins/profile/*/{socket.gethostname()}.xplane.pb"))


@pytest.fixture
def places(monkeypatch):
    """`places(count, hosts)` finds the place of each host, given as its index and variables."""

    def find(count, index, variables):
        jax = types.SimpleNamespace(
            process_index=lambda: index, process_count=lambda: count, device_count=lambda: 4 * count
        )
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "jax", jax)
            patch.setattr(topology.os, "environ", {k: str(v) for k, v in variables.items()})
            return topology.find_place()

    return lambda count, hosts: [find(count, *host) for host in hosts]


def in_slice(number, **more):
    peers = f"s{number}-0,s{number}-1"
    return {"TPU_WORKER_HOSTNAMES": peers, "MEGASCALE_SLICE_ID": number} | more


JOBS = {
    "multislice": (4, [(n, in_slice(n // 2, **MEGASCALE)) for n in range(4)]),
    "counted_by_slice": (2, [(n % 2, in_slice(n // 2, **MEGASCALE)) for n in range(4)]),
    "no_megascale_variables": (4, [(n, in_slice(n // 2)) for n in range(4)]),
    "plain_vms": (4, [(n, {}) for n in range(4)]),
    "two_in_a_pod": (
        4,
        [(n, in_slice(n, TPU_PROCESS_ADDRESSES="a:1,a:2,b:1,b:2")) for n in range(4)],
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_the_hosts_of_a_job_agree_on_its_name_and_differ_in_index(places, job):
    found = places(*JOBS[job])
    assert found[0].run
    assert found == [(index, 4, found[0].run) for index in range(4)]


def test_other_jobs_have_other_names(places):
    first, second = places(2, [(0, in_slice(0)), (0, in_slice(1))])
    assert first.run != second.run
    assert places(1, [(0, {"TPU_WORKER_HOSTNAMES": "localhost"})]) == [(0, 1, None)]
