"""What the status page and a notebook under real Jupyter say of a real job, with no trace."""

import json
import sys

import nbclient
import nbformat
import pytest
from harness import PATIENCE, environment, wait_until
from standins import make_xspace

pytest_plugins = ["browser"]

JOB = """\
import itertools, os, time
import jax, jax.numpy as jnp

def load_batch():
    time.sleep(0.03)
    while os.path.exists("hang"):
        time.sleep(0.05)

step = jax.jit(lambda x: jnp.tanh(x @ x))
x = jnp.ones((64, 64))
kept = jnp.zeros((1024, 1024))
for number in itertools.count():
    with jax.profiler.StepTraceAnnotation("train", step_num=number):
        load_batch()
        x = step(x)
"""


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def job(service, script_job):
    job = script_job(JOB, service=service, env={"PATHPROF_STALL_AFTER_MS": 2000})
    service.wait_for_target()

    def warmed_up():
        target = service.get("/targets/default").expect(200)
        return target["health"] == "ok" and target["time"] and target["step"]["usual_ms"]

    wait_until(warmed_up, "the job to be healthy")
    return job


def test_the_page_follows_a_job_into_a_stall_and_out_of_it(browser, service, job):
    browser.open(service.url)
    browser.click(".jobs strong a")
    browser.wait_for_texts(".heading .badge", ["ok"])
    browser.wait_for_text(".time tbody tr", "load_batchjob.py:5")
    browser.find(".pace path.main")
    browser.click("[data-action=memory]")
    browser.wait_for_text(".memory tbody tr:first-child", "job.py:11")

    (job.folder / "hang").touch()
    browser.wait_for_texts(".heading .badge", ["stalled"])
    browser.wait_for_text(".verdict", "load_batch")
    browser.wait_for_text(".incidents li", "stallongoing")
    browser.find(".pace .mark")
    browser.click("[data-action=stacks]")
    browser.wait_for_text(".stacks .stack[open] li:not(.library)", "load_batch")

    (job.folder / "hang").unlink()
    wait_until(lambda: "stalled" not in browser.texts(".badge"), "the stall to end")
    wait_until(lambda: "ongoing" not in browser.texts(".badge"), "its incident to end")
    browser.click(".incidents a")
    browser.wait_for_text(".stacks", "load_batch")

    browser.open(f"{service.url}/#?job=absent")
    browser.wait_for_text("#detail", "There is no job absent")


def run_notebook(folder, cells, env, monkeypatch):
    """The HTML that each cell shows, from a kernel of this Python, reached by Unix sockets."""
    kernel = folder / "kernels/ours"
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "ours"}))
    monkeypatch.setenv("JUPYTER_PATH", str(folder))
    monkeypatch.chdir(folder)  # The sockets have relative names.
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    client = nbclient.NotebookClient(notebook, kernel_name="ours", timeout=PATIENCE)
    client.create_kernel_manager().transport = "ipc"
    client.execute(env=environment(env | {"IPYTHONDIR": folder}), cleanup_kc=True)
    return [cell.outputs[-1]["data"]["text/html"] for cell in notebook.cells]


def test_a_notebook_imports_compares_and_asks_about_a_live_job(service, job, tmp_path, monkeypatch):
    (tmp_path / "old.xplane.pb").write_bytes(make_xspace(steps=12))
    (tmp_path / "new.xplane.pb").write_bytes(make_xspace(steps=12, idle_ms=11))
    hang = f"""
        open({str(job.folder / "hang")!r}, "w").close()
        while not client.incidents(kind="stall"):
            time.sleep(0.1)
    """.replace("\n        ", "\n")
    cells = {
        "import pathprof, time\nclient = pathprof.Client()\n"
        "old = client.import_trace('old.xplane.pb')\nold": "A step takes 10",
        "client.import_trace('new.xplane.pb').compare(old)": "100% slower",
        "client.target()": "job.py:5",
        "client.memory()": "job.py:11",
        f"{hang}\nclient.incidents()": "ongoing",
        "client.stacks()": "load_batch",
        "client.target('default')": "incidents are shaded",
    }
    shown = run_notebook(tmp_path, list(cells), service.agent_env, monkeypatch)

    for html, words in zip(shown, cells.values(), strict=True):
        assert words in html
    assert "stalled" in shown[-1]
