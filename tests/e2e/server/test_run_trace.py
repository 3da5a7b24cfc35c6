"""`pathprof run` takes one short trace, and says what it shows and what it cost."""

from harness import DEMO, JOB_PYTHON, account_of


def test_the_account_has_the_line_inside_the_devices_and_the_traces_cost(tmp_path):
    job = JOB_PYTHON, DEMO, "--fault=sort", "--pause-ms=0", "--seconds=20"
    run, result = account_of(tmp_path, *job)
    line = int(run["hotspot"]["source"].rpartition(":")[2])
    assert "jnp.argsort(" in DEMO.read_text().splitlines()[line - 1]
    assert 0 <= run["tracing"]["lost_ms"] < run["tracing"]["ms"]
    assert "It was traced for" in " ".join(result.stderr.split())


def test_a_program_that_runs_inside_its_launch_is_no_full_queue_that_hides_the_input(tmp_path):
    job = JOB_PYTHON, DEMO, "--fault=callback", "--seconds=10"
    run, result = account_of(tmp_path, *job)
    assert any("load_batch" in finding["message"] for finding in run["findings"]), result.stderr
