"""The account of a cell or a block, with no service."""

import gzip
import html
import json
import re
import shutil

import nbformat
import pytest
from harness import BINARY, ROOT, ask_pathprof, environment, wait_until
from nbclient import NotebookClient

PATH = {"PATH": f"{BINARY.parent}:{environment()['PATH']}"}


def run_notebook(tmp_path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    notebook = nbformat.v4.new_notebook(cells=cells)
    env = environment(PATH | {"IPYTHONDIR": tmp_path})
    NotebookClient(notebook, timeout=300, allow_errors=True).execute(env=env, cwd=tmp_path)
    return [cell.outputs for cell in notebook.cells]


def account_in(outputs):
    (shown,) = (output.data for output in outputs if output.output_type == "display_data")
    return " ".join(shown["text/plain"].split()), html.unescape(shown["text/html"])


def test_a_real_kernel_runs_the_manuals_example(tmp_path):
    manual = (ROOT / "docs/notebooks.md").read_text().partition("\n## Ask a service")[0]
    cells = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    failing = "%%pathprof failed\nfor _ in range(5):\n    step(weights, load_batch())\n1 / 0"
    value = "%%pathprof\n6 * 7"
    *example, failure, answer, last = run_notebook(
        tmp_path, *cells, failing, value, "print(failed['state'], run['step']['count'])"
    )
    assert not [
        output for outputs in example for output in outputs if output.output_type == "error"
    ]
    line = next(n for n, text in enumerate(cells[0].splitlines(), 1) if "np.sort" in text)
    for outputs in example[1:]:
        text, page = account_in(outputs)
        assert f"load_batch (Cell In[1]:{line})" in text and f"Cell In[1]:{line}" in page, text
        assert "200 steps" in text and not re.search(r"\d{6}\.py|ipykernel|asyncio", text), text
    assert "Cell In[2]:3" in account_in(example[1])[0]
    assert "Cell In[4]:4" in account_in(failure)[0] and failure[-1].ename == "ZeroDivisionError"
    assert answer[-1].data["text/plain"] == "42"
    assert last[0].text == "failed 200\n"


BLOCKS = """
    import gc, json, sys, threading, time
    import jax, jax.numpy as jnp, pathprof

    step = jax.jit(lambda x: jnp.tanh(x @ x))
    x = step(jnp.ones((64, 64)))

    def hooks():
        marker = vars(jax.profiler.StepTraceAnnotation)["__init__"]
        return list(gc.callbacks), jax.monitoring.record_event, marker, sys.exit

    before = hooks()
    for count in 40, 60:
        with pathprof.record(show=count == 60) as run:
            for _ in range(count):
                time.sleep(0.02)
                x = step(x)
        assert hooks() == before and run["step"]["count"] == count, run
    run.save("run.pathprof"), run.report("run.html")
    json.dump(run, open("run.json", "w"))
    for _ in range(100):
        x = step(x)
"""


@pytest.mark.parametrize("is_attached", [False, True], ids=["alone", "beside the agent"])
def test_blocks_of_a_script_are_accounted_for_one_by_one(serve, script_job, is_attached):
    service = serve() if is_attached else None
    job = script_job(BLOCKS, service=service, env=PATH)
    assert job.wait() == 0, job.output
    assert job.output.count("This run took") == 1 and "job.py:16" in job.output
    run = json.loads((job.folder / "run.json").read_text())
    assert run == ask_pathprof("summary", job.folder / "run.pathprof")
    assert run["findings"][0]["source"].endswith("job.py:16") and run["state"] == "finished"
    assert "job.py:16" in (job.folder / "run.html").read_text()
    if service:
        (whole,) = wait_until(lambda: service.get("/runs").json["runs"])
        wait_until(lambda: service.get(f"/runs/{whole['id']}").json["state"] == "finished")
        facts = gzip.decompress(service.get(f"/runs/{whole['id']}/recording").body).decode()
        counts = dict(re.findall(r"^[lm]\t(\d+)\t(\d+)", facts, re.MULTILINE))
        assert list(counts.values()).count("100") == 2


def test_without_the_program_a_block_is_refused_before_it_runs(script_job, tmp_path):
    shutil.copytree(ROOT / "python/pathprof", tmp_path / "pure/a/b/pathprof")
    source = "import pathprof\nwith pathprof.record():\n    print('it ran')"
    job = script_job(source, env={"PYTHONPATH": tmp_path / "pure/a/b", "PATH": tmp_path})
    assert job.wait() == 1 and "Install the wheel" in job.output and "\nit ran" not in job.output
