"""The pods' own commands and variables, run outside a container with a real job."""

import json

import pytest
from agent_jobs import FOLDER, Puppet
from deployment import output_of
from deployment.manifests import (
    build,
    build_job,
    first_pod,
    jobset_of,
    plain_jobset,
    plain_pathways_job,
    pod_of,
)
from deployment.node import Node
from faults import Fleet
from harness import DEMO, JOB_PYTHON, Job, file_names, free_port, run, succeeded, warning_codes
from standins import ScriptedRecorder, Webhook
from standins.pathways_cluster import cluster_files, worker_file, write_trace
from watching import incidents, wait_for_incident

LOCATION = "gs://bucket/profiles"
DOUBLE = FOLDER / "double"  # As a PYTHONPATH, it gives a job pathwaysutils.
ON_PATHWAYS = "import pathwaysutils; pathwaysutils.initialize()"
SECRET = {"token": "full-token", "trigger-token": "trigger-token", "agent-token": "agent-token"}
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
    return first_pod(build_job(tmp_path, plain_jobset("pathways"), "sidecar", logDir=LOCATION))


def serve_in(node, pod):
    process = node.start(pod, "pathprof")
    process.wait_for_output("listening on")
    return process


def serve_shared(node, log_dir):
    """Returns the shared service's pod and its process."""
    objects = build("ingress")
    node.secret, node.config = SECRET, objects["ConfigMap"]
    node.config["data"]["PATHPROF_LOG_DIR"] = log_dir
    pod = pod_of(objects["Deployment"])
    return pod, serve_in(node, pod)


def trace_pathways(client, job, storage):
    client.wait_for_target("train")
    trace = client.wait_for_state(client.start_trace(duration_ms=0), "running")
    job.do("while not profiling(): step()")
    assert job.ask("pathwaysutils.profiling.calls[0]['log_dir']") == LOCATION
    write_trace(storage, LOCATION, trace["options"]["session_id"], cluster_files(1))
    trace = succeeded(client.stop_trace(trace))
    assert trace["output"]["verified"] and worker_file(0) in file_names(trace)
    assert storage.tokens_served


@pytest.mark.parametrize(("kind", "secret"), [("JobSet", None), ("PathwaysJob", SECRET)])
def test_the_head_pod_traces_pathways(node, head, launch, storage, tmp_path, kind, secret):
    """As MaxText does, the job finds its own code through its image's PYTHONPATH."""
    if kind == "PathwaysJob":
        components = "pathways-job/open", "sidecar", "pathways-job/close"
        built = build_job(
            tmp_path, plain_pathways_job("pathways-job"), *components, logDir=LOCATION
        )
        head = first_pod(jobset_of(built))
    node.secret = secret
    assert node.start(head, "pathprof-agent").wait() == 0
    sidecar = serve_in(node, head)
    job = launch("job", Puppet)(ON_PATHWAYS, env=node.job_env(head, python_path=DOUBLE))
    trace_pathways(node.client(secret and secret["token"]), job, storage)
    assert job.ask("os.environ['PYTHONPATH']") == str(DOUBLE)
    assert node.client().get("/targets").status == (401 if secret else 200)
    assert (node.volume(head, "pathprof-data") / "pathprof.db").exists()

    assert sidecar.stop() == 0
    assert all(json.loads(line)["message"] for line in sidecar.output.splitlines())
    job.run_steps(3)


def test_a_crash_is_told_and_outlives_its_pod(node, storage, keep, tmp_path):
    jobset = build_job(tmp_path, plain_jobset("pathways"), "sidecar", logDir=LOCATION)
    webhook = keep(Webhook())
    node.secret = {"notify": webhook.url}
    sidecar = serve_in(node, first_pod(jobset))
    with Fleet(node.port, 1, b"", "train", recorder=ScriptedRecorder) as fleet:
        fleet.hosts[0].recorder.raise_exception()
        crash = wait_for_incident(node.client(), "crash", "train")
    assert sidecar.stop() == 0
    assert webhook.bodies[0]["incident"]["id"] == crash["id"]
    (copy,) = storage.buckets["bucket"]
    assert copy.startswith("profiles/pathprof-mirror/default/train/uid-1/")

    for index, identity, known in (1, {"uid": "uid-2"}, False), (2, {"attempt": 1}, True):
        sidecar = serve_in(node, first_pod(jobset, index, **identity))  # With a volume of its own.
        assert (crash["id"] in [found["id"] for found in incidents(node.client())]) == known
        assert sidecar.stop() == 0


def test_a_client_outside_the_head_pod_traces_pathways(node, launch, storage):
    serve_shared(node, LOCATION)
    pod = first_pod(build("examples/pathways-headless")["JobSet"])
    assert node.start(pod, "pathprof-agent").wait() == 0
    job = launch("job", Puppet)(ON_PATHWAYS, env=node.job_env(pod, python_path=DOUBLE))
    trace_pathways(node.client(SECRET["token"]), job, storage)


@pytest.mark.parametrize("prefix", ["/usr/local", "/opt/conda"], ids=["and a mount", "alone"])
def test_the_python_path_setting_attaches_the_job(node, launch, storage, tmp_path, prefix):
    settings = {"pythonPath": f"/pathprof/autoattach:{DOUBLE}", "logDir": LOCATION}
    head = first_pod(build_job(tmp_path, plain_jobset("pathways"), "sidecar", **settings))
    assert node.start(head, "pathprof-agent").wait() == 0
    serve_in(node, head)
    job = launch("job", Puppet)(ON_PATHWAYS, env=node.job_env(head, prefix=prefix))
    trace_pathways(node.client(), job, storage)
    assert job.ask("sum(hasattr(finder, 'finds_pathprof') for finder in sys.meta_path)") == 1


def test_the_containers_of_a_pod_are_hosts_of_one_target(node, launch):
    serve_shared(node, "/var/lib/pathprof/traces")  # Real JAX has no bucket.
    pod, address = first_pod(build("examples/tpu7x")["JobSet"]), f"127.0.0.1:{free_port()}"
    assert node.start(pod, "pathprof-agent").wait() == 0
    setup = f"""
        import jax
        jax.distributed.initialize(
            "{address}", 2, int(os.environ["RANK"]),
            cluster_detection_method="deactivate", coordinator_bind_address="{address}")
    """
    start, client = launch("job", Puppet), node.client(SECRET["token"])
    jobs = [start(setup, env=node.job_env(pod, index) | {"RANK": index}) for index in range(2)]
    client.wait_for_hosts(2, "train")
    trace = client.start_trace(duration_ms=0)
    for job in jobs:
        job.do("while not profiling(): step()\ntrain(3)")
    trace = succeeded(client.stop_trace(trace))
    assert sorted(file_names(trace)) == ["train-slice-0-0-2.xplane.pb", "train-slice-0-0.xplane.pb"]
    assert len({host["name"] for host in trace["hosts"]}) == 2
    assert "hosts_missing" not in warning_codes(trace)


@pytest.mark.parametrize("copied", [True, False], ids=["copied", "empty"])
@pytest.mark.parametrize("place", ["beside", "later"])
def test_a_venv_gets_the_agent_and_keeps_its_sitecustomize(node, head, tmp_path, place, copied):
    if copied:
        assert node.start(head, "pathprof-agent").wait() == 0
    env = node.job_env(head, prefix="/usr")
    (mount,) = env["PYTHONHOME"].glob("lib*/python3.??/sitecustomize")
    output_of(JOB_PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    folder = mount.parent if place == "beside" else packages
    (folder / "sitecustomize.py").write_text("import json; print('ran'); mark = 'own'")
    source = "import sitecustomize; print(sitecustomize.mark); import pathprof"
    result = run(tmp_path / "venv/bin/python", "-c", source, env=env)
    assert (result.stdout, result.returncode) == ("ran\nown\n", 0 if copied else 1)


def test_a_second_sidecar_on_the_node_waits_for_the_port(node, head):
    """With hostNetwork, pods share the node's loopback."""
    first = serve_in(node, head)
    head["metadata"]["name"] = "neighbour"
    second = node.start(head, "pathprof")
    second.wait_for_output("will keep trying")
    assert first.stop() == 0
    second.wait_for_output("listening on")
    assert second.stop() == 0


def test_the_job_runs_though_only_half_of_the_agent_was_copied(node, head, launch):
    (node.volume(head, "pathprof-agent") / "pathprof").write_text("in the way of a folder")
    copy = node.start(head, "pathprof-agent")
    assert copy.wait() == 0
    assert "without pathprof" in copy.output
    job = launch("job", Job)(DEMO, "--steps", 3, env=node.job_env(head))
    assert job.wait() == 0
    assert "pathprof" not in job.output


def test_the_shared_service_keeps_history_beyond_the_job_and_itself(node, demo_job):
    shared, service = serve_shared(node, "/var/lib/pathprof/traces")  # Real JAX has no bucket.
    host, client = first_pod(build("examples/jax")["JobSet"]), node.client(SECRET["trigger-token"])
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
