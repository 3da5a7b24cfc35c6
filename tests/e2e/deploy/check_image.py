"""The real image. `./run image` builds it and runs these; `./run test` does not."""

import os
from pathlib import Path

import pytest
from deployment.engine import ImageNode
from deployment.installs import SLOW_JOB, SLOW_LINE
from deployment.manifests import build_job, first_pod, plain_jobset
from deployment.node import container_of
from harness import DEMO, JOB_PYTHON, wait_until

LIST_WRITABLE = """
walk() {
    for path; do
        if [ -w "$path" ] && [ ! -L "$path" ]; then echo "writable: $path"; fi
        if [ -d "$path" ] && [ ! -L "$path" ]; then walk "$path"/*; fi
    done
}
for top in /*; do
    case $top in /dev | /proc | /run | /sys) ;; *) walk "$top" ;; esac
done
if [ -w / ]; then echo "writable: /"; fi
"""


@pytest.fixture
def node(tmp_path, keep, spawn, storage):
    engine, image = os.environ["PATHPROF_ENGINE"], os.environ["PATHPROF_IMAGE"]
    return keep(ImageNode(tmp_path / "node", spawn, storage.env, engine, image))


def test_its_user_can_write_only_to_the_data_folder(node):
    shell = node.run("/bin/sh", "-c", LIST_WRITABLE)
    assert shell.wait() == 0
    found = [line for line in shell.output.splitlines() if line.startswith("writable")]
    assert found == ["writable: /var/lib/pathprof"]


def test_a_backup_can_be_taken_out_of_it(node):
    """`kubectl cp` runs tar in the container."""
    script = f"""
        pathprof serve --listen 127.0.0.1:{node.port} &
        until pathprof backup /var/lib/pathprof/history.db; do :; done
        kill $! && wait $! && tar -cf - /var/lib/pathprof/history.db | tar -tf -
    """
    shell = node.run("/bin/sh", "-c", script)
    assert shell.wait() == 0
    assert "var/lib/pathprof/history.db" in shell.output.splitlines()


def test_it_gives_the_account_of_a_job_whose_python_is_in_a_volume(node):
    jax = Path(JOB_PYTHON).parents[1]
    if not (jax / "conda-meta").is_dir():
        pytest.skip("it takes micromamba to make a Python that can be mounted")
    options = [f"--volume={jax}:/jax:ro", f"--volume={DEMO.parent}:/demo:ro"]
    options += ["--env=JAX_PLATFORMS=cpu", "--env=PATH=/jax/bin:/usr/bin"]
    job = node.run("pathprof", "run", f"/demo/{DEMO.name}", *SLOW_JOB, options=options)
    assert job.wait() == 0 and SLOW_LINE.search(job.output)


def test_its_agent_and_its_service_find_a_real_jobs_slow_line(node, demo_job, tmp_path):
    traces = "/var/lib/pathprof/traces"  # Real JAX has no bucket.
    head = first_pod(build_job(tmp_path, plain_jobset("pathways"), "sidecar", logDir=traces))
    assert node.start(head, "pathprof-agent").wait() == 0
    node.start(head, "pathprof").wait_for_output("listening on")
    database = node.volume(head, "pathprof-data") / "pathprof.db"
    assert database.stat().st_uid not in (0, os.getuid())

    demo_job("--slow", env=node.job_env(head))
    client = node.client()
    trace = client.good_trace(target="train", duration_ms=None, steps=5)
    assert trace["output"]["verified"]
    summary = client.summary(trace)
    assert f"{DEMO.name}:" in summary["verdict"]
    assert "sort" in summary["top_ops"][0]["name"]


def test_its_commands_ask_its_service(node, demo_job, tmp_path):
    """As by `kubectl exec`: with the variables and the network of the service's container."""
    traces = "/var/lib/pathprof/traces"
    head = first_pod(build_job(tmp_path, plain_jobset("pathways"), "sidecar", logDir=traces))
    assert node.start(head, "pathprof-agent").wait() == 0
    node.start(head, "pathprof").wait_for_output("listening on")

    def ask(command):
        container_of(head, "pathprof").update(command=["pathprof"], args=[command])
        process = node.start(head, "pathprof")
        assert process.wait() == 0
        return process.output

    job = demo_job("--fault=input", env=node.job_env(head))
    wait_until(lambda: SLOW_LINE.search(ask("why")), "the slow line")
    assert "train" in ask("status")
    assert DEMO.name in ask("stacks")
    job.stop()
    wait_until(lambda: "load_batch" in ask("runs"), "the run's verdict")
