"""The pods' own commands and variables, run outside a container with a real job."""

import json
import shutil

import pytest
from agent_jobs import FOLDER, Puppet
from deployment.manifests import build, build_job, first_pod, plain_jobset, pod_of
from deployment.node import Node
from harness import DEMO, Job, file_names, succeeded
from standins.pathways_cluster import cluster_files, worker_file, write_trace

LOCATION = "gs://bucket/profiles"
SECRET = {"token": "full-token", "trigger-token": "trigger-token"}
SERVICE_LINKS = {
    "PATHPROF_PORT": "tcp://127.0.0.1:1",
    "PATHPROF_PORT_8642_TCP": "tcp://127.0.0.1:1",
    "PATHPROF_SERVICE_HOST": "127.0.0.1",
    "PATHPROF_SERVICE_PORT": "1",
}


@pytest.fixture
def node(tmp_path, spawn, storage):
    storage.needs_token = True
    return Node(tmp_path / "node", spawn, storage.env | SERVICE_LINKS)


@pytest.fixture
def head(tmp_path):
    """A Pathways head pod, whose job finds pathwaysutils through its image's PYTHONPATH."""
    path = f"/pathprof/autoattach:{FOLDER / 'double'}"
    plain = plain_jobset("pathways")
    return first_pod(build_job(tmp_path, plain, "sidecar", pythonPath=path, logDir=LOCATION))


def serve_in(node, pod):
    process = node.start(pod, "pathprof")
    process.wait_for_output("listening on")
    return process


@pytest.mark.parametrize("secret", [None, SECRET], ids=["no secret", "secret"])
def test_the_head_pod_traces_pathways(node, head, launch, storage, secret):
    node.secret = secret
    assert node.start(head, "pathprof-agent").wait() == 0
    sidecar = serve_in(node, head)
    setup = "import pathwaysutils; pathwaysutils.initialize()"
    job = launch("job", Puppet)(setup, env=node.job_env(head))
    client = node.client(secret and secret["token"])
    client.wait_for_target("train")
    assert node.client().get("/targets").status == (401 if secret else 200)

    trace = client.wait_for_state(client.start_trace(duration_ms=0), "running")
    job.do("while not profiling(): step()")
    assert job.ask("pathwaysutils.profiling.calls[0]['log_dir']") == LOCATION
    write_trace(storage, LOCATION, trace["options"]["session_id"], cluster_files(1))
    trace = succeeded(client.stop_trace(trace))
    assert trace["output"]["verified"] and worker_file(0) in file_names(trace)
    assert storage.tokens_served
    assert (node.volume(head, "pathprof-data") / "pathprof.db").exists()

    assert sidecar.stop() == 0
    assert all(json.loads(line)["message"] for line in sidecar.output.splitlines())
    job.run_steps(3)


def test_a_second_sidecar_on_the_node_waits_for_the_port(node, head):
    """With hostNetwork, pods share the node's loopback."""
    first = serve_in(node, head)
    head["metadata"]["name"] = "neighbour"
    second = node.start(head, "pathprof")
    second.wait_for_output("will keep trying")
    assert first.stop() == 0
    second.wait_for_output("listening on")
    assert second.stop() == 0


def test_the_job_runs_though_the_agent_could_not_be_copied(node, head, launch):
    shutil.rmtree(node.image / "usr/share")
    copy = node.start(head, "pathprof-agent")
    assert copy.wait() == 0
    assert "without pathprof" in copy.output
    assert launch("job", Job)(DEMO, "--steps", 3, env=node.job_env(head)).wait() == 0


def test_the_shared_service_keeps_history_beyond_the_job_and_itself(node, demo_job):
    objects = build("ingress")
    node.secret, node.config = SECRET, objects["ConfigMap"]
    node.config["data"]["PATHPROF_LOG_DIR"] = "/var/lib/pathprof/traces"  # Real JAX has no bucket.
    shared, host = pod_of(objects["Deployment"]), first_pod(build("examples/jax")["JobSet"])
    service, client = serve_in(node, shared), node.client(SECRET["trigger-token"])
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        path = shared["spec"]["containers"][0][probe]["httpGet"]["path"]
        assert node.client().get(path).status == 200
    assert node.client().get("/traces").status == 401

    assert node.start(host, "pathprof-agent").wait() == 0
    job = demo_job(env=node.job_env(host))
    trace = client.good_trace(target="train", duration_ms=None, steps=2)
    assert file_names(trace) == ["train-slice-0-0.xplane.pb"]

    job.kill()
    assert service.stop() == 0
    service = serve_in(node, shared)
    assert client.summary(trace)["steps"]["count"] >= 2
    assert service.stop() == 0
