"""The manifests, as real Kustomize builds them and a real API server judges them."""

import re

import pytest
from deployment.api_server import ApiServer
from deployment.manifests import (
    build,
    build_job,
    first_pod,
    first_pod_spec,
    is_ours,
    jobs_of,
    jobset_of,
    plain_jobset,
    plain_pathways_job,
    pod_of,
)
from deployment.node import variables_of
from harness import run_pathprof

EXAMPLES = ["pathways", "pathways-service", "pathways-headless", "jax", "tpu7x"]
AROUND_THE_SIDECAR = "pathways-job/open", "sidecar", "pathways-job/close"


def job_variables(jobset, **identity):
    pod = first_pod(jobset, **identity)
    return variables_of(pod, pod["spec"]["containers"][0])


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


def remove_ours(spec):
    """Every container must have had the agent."""
    lists = [(spec, "initContainers"), (spec, "volumes")]
    lists += [(job, key) for job in spec["containers"] for key in ("env", "volumeMounts")]
    for owner, key in lists:
        assert any(map(is_ours, owner[key]))
        owner[key] = [item for item in owner[key] if not is_ours(item)]
        if not owner[key]:
            del owner[key]


@pytest.mark.parametrize("example", EXAMPLES)
def test_all_that_the_job_had_survives(example):
    """So no PYTHONPATH is set, and no command is changed."""
    jobset = build(f"examples/{example}")["JobSet"]
    remove_ours(first_pod_spec(jobset))
    assert jobset == plain_jobset(example.removesuffix("-service"))


def test_all_that_a_pathways_job_had_survives():
    objects = build("examples/pathways-job")
    remove_ours(objects["PathwaysJob"]["spec"]["controller"]["template"]["spec"])
    assert objects == {"PathwaysJob": plain_pathways_job("pathways-job")}


def test_a_headless_pathways_job_is_left_alone(tmp_path):
    plain = plain_pathways_job("pathways-headless")
    assert build("examples/pathways-headless")["PathwaysJob"] == plain
    with pytest.raises(AssertionError, match="nonexistent key: template"):
        build_job(tmp_path, plain, *AROUND_THE_SIDECAR)


def test_names_that_resemble_ours_survive(tmp_path):
    plain = plain_jobset("tpu7x")
    names = "PATHPROF_TOKEN_FILE", "MY_PATHPROF_RUN", "OLD_PATHPROF_URL"
    env = [{"name": name, "value": "own"} for name in names]
    mount = {"name": "not-pathprof-agent", "mountPath": "/etc/pathprof"}
    volume = {"name": mount["name"], "emptyDir": {}}
    first_pod_spec(plain)["containers"][1] |= {"env": env, "volumeMounts": [mount]}
    first_pod_spec(plain)["volumes"] = [volume]
    spec = first_pod_spec(build_job(tmp_path, plain, "shared-client"))
    job = spec["containers"][1]
    assert (job["env"][:3], job["volumeMounts"][0], spec["volumes"][0]) == (env, mount, volume)


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_job_holds_no_token_but_the_agents(example):
    pod = first_pod(build(f"examples/{example}")["JobSet"])
    secret = {key: f"the {key}" for key in ("token", "trigger-token", "agent-token", "notify")}
    for container in pod["spec"]["containers"]:
        variables = variables_of(pod, container, secret)
        held = {name: value for name, value in variables.items() if value in secret.values()}
        assert held == {"PATHPROF_TOKEN": "the agent-token"}


def test_python_path_is_for_the_first_container_alone(tmp_path):
    path = "/pathprof/autoattach:/app"
    pod = first_pod(build_job(tmp_path, plain_jobset("tpu7x"), "shared-client", pythonPath=path))
    found = [variables_of(pod, job).get("PYTHONPATH") for job in pod["spec"]["containers"]]
    assert found == [path, None]


def test_the_settings_reach_the_pod(tmp_path):
    path, location = "/pathprof/autoattach:/app", "gs://team/profiles"
    plain = plain_jobset("pathways")
    jobset = build_job(tmp_path, plain, "sidecar", pythonPath=path, logDir=location)
    pod = first_pod(jobset)
    assert job_variables(jobset)["PYTHONPATH"] == path
    assert variables_of(pod, pod["spec"]["initContainers"][-1])["PATHPROF_LOG_DIR"] == location


def test_a_pythonpath_left_in_the_manifest_is_not_overridden(tmp_path):
    plain = plain_jobset("jax")
    first_pod_spec(plain)["containers"][0]["env"].append({"name": "PYTHONPATH", "value": "/own"})
    for settings in {}, {"pythonPath": "/pathprof/autoattach"}:
        jobset = build_job(tmp_path, plain, "shared-client", **settings)
        assert job_variables(jobset)["PYTHONPATH"] == "/own"


@pytest.mark.parametrize("key", ["volumes", "initContainers"])
def test_a_list_that_is_null_stops_the_build_and_not_the_pod(tmp_path, key):
    plain = plain_jobset("jax")
    first_pod_spec(plain)[key] = None
    with pytest.raises(AssertionError, match=f"{key}/-1/name"):
        build_job(tmp_path, plain, "shared-client")


def test_the_sidecar_is_never_put_in_a_worker(tmp_path):
    plain = plain_jobset("pathways")
    plain["spec"]["replicatedJobs"].reverse()
    with pytest.raises(AssertionError, match="testing value /spec/replicatedJobs/0/name failed"):
        build_job(tmp_path, plain, "sidecar")


@pytest.mark.parametrize("example", ["pathways", "pathways-service"])
def test_the_sidecar_has_no_way_to_stop_the_job(example):
    spec = first_pod_spec(build(f"examples/{example}")["JobSet"])
    sidecar = spec["initContainers"][-1]
    assert (sidecar["name"], sidecar["restartPolicy"]) == ("pathprof", "Always")
    assert not [key for key in sidecar if key.endswith("Probe") or key in ("ports", "lifecycle")]
    assert {"--never-exit", "--keep-bytes"} <= {word.split("=")[0] for word in sidecar["args"]}
    assert sidecar["resources"]["limits"]["memory"]
    assert [volume["emptyDir"] for volume in spec["volumes"] if is_ours(volume)] == [{}, {}]
    for container in sidecar, spec["containers"][0]:
        sources = [item.get("valueFrom", {}).get("secretKeyRef") for item in container["env"]]
        assert {source["optional"] for source in sources if source} == {True}


def test_only_the_service_overlay_opens_the_sidecar():
    def listens_on(objects):
        pod = first_pod(objects["JobSet"])
        return variables_of(pod, pod["spec"]["initContainers"][-1])["PATHPROF_LISTEN"]

    closed, opened = build("examples/pathways"), build("examples/pathways-service")
    assert (set(closed), listens_on(closed)) == ({"JobSet"}, "127.0.0.1:8642")
    service = opened["Service"]
    assert service["metadata"]["name"] == "train-pathprof"
    assert listens_on(opened) == f"0.0.0.0:{service['spec']['ports'][0]['port']}"
    head, worker = map(pod_of, jobs_of(opened["JobSet"]))
    assert [selects(service["spec"]["selector"], pod) for pod in (head, worker)] == [True, False]


def test_a_run_is_shared_by_hosts_and_by_nothing_else():
    jobset = build("examples/jax")["JobSet"]
    first, second = job_variables(jobset), job_variables(jobset, index=1)
    assert first["PATHPROF_TARGET"] == second["PATHPROF_TARGET"] == "train"
    assert first["PATHPROF_RUN"] == second["PATHPROF_RUN"]
    assert first["PATHPROF_HOST_NAME"] != second["PATHPROF_HOST_NAME"]
    for other in job_variables(jobset, attempt=1), job_variables(jobset, uid="uid-2"):
        assert other["PATHPROF_RUN"] != first["PATHPROF_RUN"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_job_keeps_its_name_over_restarts(example):
    jobset = build(f"examples/{example}")["JobSet"]
    identities = {}, {"index": 1}, {"attempt": 1}, {"uid": "uid-2"}
    names = [job_variables(jobset, **identity)["PATHPROF_JOB"] for identity in identities]
    assert names == ["uid-1", "uid-1", "uid-1", "uid-2"]


def test_jobs_and_browsers_are_led_to_the_shared_pod():
    objects = build("ingress")
    service, pod = objects["Service"], pod_of(objects["Deployment"])
    (port,), (listening,) = service["spec"]["ports"], pod["spec"]["containers"][0]["ports"]
    url = "http://{name}.{namespace}.svc:{port}".format(**service["metadata"], port=port["port"])
    assert job_variables(build("examples/jax")["JobSet"])["PATHPROF_URL"] == url
    backend = objects["Ingress"]["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    assert backend == {"name": service["metadata"]["name"], "port": {"name": port["name"]}}
    assert selects(service["spec"]["selector"], pod)
    policy = objects["NetworkPolicy"]["spec"]
    assert selects(policy["podSelector"]["matchLabels"], pod)
    assert port["targetPort"] == policy["ingress"][0]["ports"][0]["port"] == listening["name"]
    assert f"--listen=0.0.0.0:{listening['containerPort']}" in pod["spec"]["containers"][0]["args"]


def test_no_flag_is_set_by_a_service_link():
    """For a Service named pathprof, Kubernetes sets PATHPROF_PORT* and PATHPROF_SERVICE_*."""
    flags = re.findall(r"^  --([a-z-]+)", run_pathprof("serve", "--help").stdout, re.MULTILINE)
    assert "listen" in flags
    assert not [flag for flag in flags if re.search(r"(^|-)(port|service)(-|$)", flag)]


def test_the_api_server_accepts_everything(tmp_path):
    """One test, because the server is slow to start."""
    with ApiServer(tmp_path) as server:
        server.start()
        for example in EXAMPLES:
            objects = build(f"examples/{example}")
            objects.pop("PathwaysJob", None)  # The headless one, which is unchanged.
            check_job(server, objects)
        check_job(server, {"JobSet": jobset_of(build("examples/pathways-job")["PathwaysJob"])})
        shared = build("ingress")
        assert set(build("shared")) == set(shared) - {"Ingress"}
        for item in shared.values():
            accept(server, item)
        accept(server, pod_of(shared["Deployment"]), "pathprof")
        server.create(first_pod(plain_jobset("jax")), "pathprof").expect(403)


def accept(server, item, namespace=None):
    reply = server.create(item, namespace)
    created = reply.expect(201)
    assert not reply.headers.get_all("Warning")
    return created


def check_job(server, objects):
    jobset, anything = objects.pop("JobSet"), server.new_namespace("privileged")
    jobs = list(jobs_of(jobset))
    for item in *objects.values(), *jobs, *map(pod_of, jobs):
        created = accept(server, item, anything)
        if created["metadata"]["name"] == "train-pathways-head-0-0":
            assert created["status"]["qosClass"] == "Guaranteed"

    # The job itself is not restricted, so that level can judge only our part of its pod.
    restricted, pod = server.new_namespace("restricted"), first_pod(jobset)
    assert "violates PodSecurity" in server.create(pod, restricted).expect(403)["message"]
    ours = [container for container in pod["spec"]["initContainers"] if is_ours(container)]
    assert all(container["securityContext"]["readOnlyRootFilesystem"] for container in ours)
    pod["spec"] = {
        "initContainers": ours[1:],
        "containers": ours[:1],
        "volumes": [volume for volume in pod["spec"]["volumes"] if is_ours(volume)],
    }
    accept(server, pod, restricted)
