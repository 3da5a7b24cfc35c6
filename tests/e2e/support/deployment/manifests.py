"""Building the manifests, and the Jobs and Pods that controllers would make of them."""

import copy
import os

import yaml

from . import DEPLOY, output_of, tool


def build(folder):
    """Returns Kustomize's objects by kind. `folder` is relative to deploy/, or absolute."""
    built = list(yaml.safe_load_all(output_of(tool("kustomize"), "build", DEPLOY / folder)))
    objects = {item["kind"]: item for item in built}
    assert len(objects) == len(built)
    return objects


def build_job(folder, jobset, *components, **settings):
    """Builds an operator's own folder, which adds our components to `jobset`."""
    config = yaml.safe_load((DEPLOY / "examples/pathways/settings.yaml").read_text())
    config["data"] |= settings
    kustomization = {
        "resources": ["job.yaml"],
        "components": [
            os.path.relpath(DEPLOY / "components" / name, folder) for name in components
        ],
    }
    (folder / "job.yaml").write_text(yaml.safe_dump_all([jobset, config]))
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return build(folder)[jobset["kind"]]


def plain_jobset(example):
    return yaml.safe_load((DEPLOY / "examples" / example / "jobset.yaml").read_text())


def plain_pathways_job(example):
    return yaml.safe_load((DEPLOY / "examples" / example / "pathwaysjob.yaml").read_text())


def jobset_of(pathways_job):
    """The head, as the PathwaysJob controller makes it: its own sidecars come after the user's."""
    spec = copy.deepcopy(pathways_job["spec"]["controller"]["template"]["spec"])
    theirs = first_pod_spec(plain_jobset("pathways"))["initContainers"]
    spec |= {"hostNetwork": True, "initContainers": spec["initContainers"] + theirs}
    job = {"spec": {"backoffLimit": 0, "template": {"spec": spec}}}
    head = {"name": "pathways-head", "template": job}
    return {"metadata": pathways_job["metadata"], "spec": {"replicatedJobs": [head]}}


def first_pod_spec(jobset):
    return jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]


def is_ours(item):
    """Whether a container, volume, mount or variable is one of pathprof's."""
    return item["name"].lower().startswith("pathprof")


def jobs_of(jobset, uid="uid-1", attempt=0):
    """The first Job of each replicated job, labelled as the JobSet controller does it."""
    name = jobset["metadata"]["name"]
    for replicated in jobset["spec"]["replicatedJobs"]:
        labels = {
            "jobset-name": name,
            "jobset-uid": uid,
            "restart-attempt": str(attempt),
            "replicatedjob-name": replicated["name"],
        }
        job = {"apiVersion": "batch/v1", "kind": "Job"} | copy.deepcopy(replicated["template"])
        job.setdefault("metadata", {})["name"] = f"{name}-{replicated['name']}-0"
        labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()}
        job["spec"]["template"]["metadata"] = {"labels": labels, "annotations": dict(labels)}
        yield job


def pod_of(owner, index=0):
    """A Pod of a Job or a Deployment."""
    pod = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(owner["spec"]["template"])
    pod["metadata"]["name"] = f"{owner['metadata']['name']}-{index}"
    return pod


def first_pod(jobset, index=0, **identity):
    return pod_of(next(jobs_of(jobset, **identity)), index)
