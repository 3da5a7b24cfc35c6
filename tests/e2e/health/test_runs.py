"""Runs are remembered, across the job's restarts and the service's."""

import collections
import gzip
import itertools
import re
import shutil
import time
from pathlib import Path

import pytest
from accounts import JOBS as LIBRARY_JOBS
from accounts import LIBRARY_PYTHON, RECORDINGS
from harness import JOB_PYTHON, Job, account_of, ask_pathprof, free_port, wait_until
from watching import JOBS, incidents, planted, wait_for_health, wait_for_incident

needs_libraries = pytest.mark.skipif(not LIBRARY_PYTHON, reason="PATHPROF_LIBRARY_PYTHON is unset")
KINDS = JOBS / "kinds.py"


def runs(service, query=""):
    return service.get(f"/runs?{query}".rstrip("?")).expect(200)["runs"]


def latest(service, target="default"):
    found = runs(service, f"target={target}")
    return service.get(f"/runs/{found[0]['id']}").json if found else {}


def wait_for_run(service, also=lambda _: True, target="default", **fields):
    def find():
        run = latest(service, target)
        return run if run and run | fields == run and also(run) else None

    try:
        return wait_until(find, f"a run with {fields}")
    except AssertionError as error:
        raise AssertionError(f"{error}\n{runs(service)}") from None


def has_steps(count):
    return lambda run: (run["attempts"][-1]["steps"] or 0) >= count


@pytest.fixture
def start(launch):
    return launch("job", Job)


def test_a_run_is_live_outlasts_the_service_and_stays_when_it_has_ended(serve, start, tmp_path):
    service = serve()
    job = start(KINDS, "train", 12, service=service)
    before = wait_for_run(service, has_steps(50), state="running")
    assert service.targets()["default"]["run"] == service.good_trace()["run"] == before["id"]
    service.delete(f"/runs/{before['id']}").problem(409, "wrong_state")
    service.kill()
    service.start()
    assert job.wait() == 0
    run = wait_for_run(service, id=before["id"], state="finished")
    assert run["began_at"] == before["began_at"] and len(run["attempts"]) == len(runs(service)) == 1
    assert (
        run["time"]["unknown_ms"] < 0.03 * run["wall_ms"] and incidents(service, "kind=crash") == []
    )
    seconds = service.metrics()['run_seconds_total{target="default",heading="compute"}']
    assert 0 < seconds <= run["time"]["compute_ms"] / 1000 + 1

    service.restart()
    run, path = latest(service), f"/runs/{run['id']}"
    (tmp_path / "run.pathprof").write_bytes(service.get(f"{path}/recording").body)
    again = ask_pathprof("summary", tmp_path / "run.pathprof")
    assert [again[key] for key in ("id", "time", "step")] == [run["id"], run["time"], run["step"]]
    assert run["verdict"] in service.get(f"{path}/report").text.replace("&#39;", "'")
    assert re.search(
        r";train \(.*kinds.py:\d+\) \d+\n", service.get(f"{path}/profile?format=collapsed").text
    )
    service.delete(path).expect(204)
    service.get(path).problem(404, "not_found")


def test_each_crash_is_kept_and_a_named_jobs_attempts_are_one_run(serve, script_job):
    service = serve()
    for shard in range(3):
        source = f"import jax\njax.numpy.ones(3).sum()\nraise ValueError('bad shard {shard}')"
        assert script_job(source, service=service, env={"SLURM_JOB_ID": 17}).wait() == 1
        service.kill()  # What the job was told is on disk.
        service.start()
    run = wait_for_run(service, state="failed")
    assert [(it["state"], it["exit_code"]) for it in run["attempts"]] == [("failed", 1)] * 3
    assert run["time"]["restart_ms"] > 0 and sum(run["time"].values()) == run["wall_ms"]
    crashes = incidents(service)
    assert [it["verdict"][-8:] for it in crashes] == ["shard 2.", "shard 1.", "shard 0."]
    assert {it["run"] for it in crashes} == {run["id"]} and len(runs(service)) == 1

    assert script_job("import jax", service=service).wait() == 0
    wait_until(lambda: len(runs(service)) == 2)


def test_a_job_that_ends_while_the_service_is_away_leaves_its_facts(serve, start, tmp_path):
    service = serve()
    service.stop()
    job = start(KINDS, "gives_up", service=service, env={"TMPDIR": tmp_path})
    assert job.wait() == 1
    path = Path(re.search(r"They are in (\S+):", job.output)[1])
    assert path.stat().st_mode & 0o077 == 0
    assert "the loss is NaN" in ask_pathprof("summary", path)["verdict"]
    service.start()
    run = service.request("PUT", "/imports/last.pathprof", path.read_bytes()).expect(201)
    assert run["state"] == "failed" and runs(service) == [run]


def test_two_jobs_without_names_get_a_target_each(serve, start):
    service = serve()
    start(KINDS, "train", 600, service=service)
    start(KINDS, "train", 600, service=service)
    for target in "default", "default-2":
        wait_for_run(service, has_steps(10), target, state="running", host_count=1)
    start(KINDS, "gives_up", service=service)
    found = wait_for_incident(service, "crash", "default-3", source=planted("kinds.py", "gives_up"))
    assert incidents(service, "kind=crash") == [found]
    assert sorted(run["target"] for run in runs(service)) == ["default", "default-2", "default-3"]


def test_a_job_that_comes_back_slower_is_slow_with_the_cause(serve, start, tmp_path):
    service, line = serve(), planted("faulty.py", "loader")
    for fault in "", "loader":
        folder = tmp_path / f"attempt-{fault}"
        folder.mkdir()
        (folder / "fault").write_text(fault)
        with Job(folder, JOBS / "faulty.py", service=service, env={"PATHPROF_JOB": "a"}):
            if not fault:
                wait_for_run(service, has_steps(150))
                continue
            verdict = wait_for_health(service, "slow", saying="in the last attempt")["verdict"]
            assert "load_batch" in verdict
            wait_for_incident(service, "slow_step", source=line, run=latest(service)["id"])


def test_a_shell_loop_under_pathprof_run_is_one_run_of_attempts(tmp_path):
    loop = f"for i in 1 2; do {JOB_PYTHON} {KINDS} gives_up 0; done; {JOB_PYTHON} -c pass"
    run, _ = account_of(tmp_path, "sh", "-c", loop)
    assert [it["steps"] for it in run["attempts"]] == [13, 13] and run["step"]["count"] == 26


@needs_libraries
def test_an_elastic_job_has_its_attempts_in_one_process(tmp_path):
    job = LIBRARY_PYTHON, LIBRARY_JOBS / "orbax_elastic.py", tmp_path / "checkpoints"
    run, _ = account_of(tmp_path, *job, flags=["--no-trace"])
    first, second = run["attempts"]
    assert (first["steps"], second["steps"], second["restored_step"]) == (150, 120, 100)
    assert first["redone_steps"] == pytest.approx(50, abs=3) and run["time"]["redone_ms"] > 0


def upload(service, name, status=201):
    data = (RECORDINGS / f"{name}.pathprof").read_bytes()
    return service.request("PUT", f"/imports/{name}.pathprof", data).expect(status)


def test_imported_runs_are_listed_in_pages_and_compared(serve):
    service = serve()
    slow, fast, other = (upload(service, name) for name in ("linen", "linen_no_evaluation", "nnx"))
    assert (
        slow
        == ask_pathprof("summary", RECORDINGS / "linen.pathprof")
        == upload(service, "linen", 200)
    )
    page = service.get("/runs?limit=2").expect(200)
    assert page["runs"] == [other, fast]
    assert (
        runs(service, f"cursor={page['next_cursor']}") == [slow] and runs(service, "target=x") == []
    )

    comparison = service.get(f"/runs/{slow['id']}/compare?base={fast['id']}").expect(200)
    assert "evaluation_ms" in [row["name"] for row in comparison["headings"]]
    assert comparison["findings"][0]["code"] == "evaluation"
    assert comparison["findings"][0]["source"].rpartition("/")[2] in comparison["verdict"]
    service.request("PUT", "/imports/x.pathprof", gzip.compress(b"hello\n")).expect(422)
    assert len(runs(service)) == 3


def own_clock(log, kills, restored):
    """Seconds by heading. What follows a restored step in the attempt before is redone."""
    rows = [
        (float(at), what, float(n)) for at, what, n in map(str.split, log.read_text().splitlines())
    ]
    rows = sorted(rows + [(at, "restart", -1) for at in kills])
    time, heading, attempt, step = collections.Counter(), "startup", 0, -1
    for (at, what, number), (until, _, _) in itertools.pairwise(rows):
        if what != "compiled":
            attempt += heading == "restart"
            heading, step = what, number
        is_redone = attempt < len(restored) and step > restored[attempt]
        time["redone" if is_redone else heading] += until - at
        if what == "compiled":
            time["compile"] += number
            time[heading] -= number
    return time


@needs_libraries
def test_faults_three_hosts_killed_twice_are_one_run_of_three_attempts(
    serve, start, tmp_path, full
):
    """The service is killed once too, and then loses its data folder and starts from its mirror.

    It lasts for some 1,400 samples, which leave a share uncertain by 0.7 points.
    """
    if not full:
        pytest.skip("it takes three minutes of both cores, so only ./run prove runs it")
    service, kills = serve("--mirror", tmp_path / "mirror"), []

    def attempt(until_step):
        port, script = free_port(), LIBRARY_JOBS / "orbax_hosts.py"
        hosts = [
            start(script, tmp_path, rank, port, 1600, service=service, python=LIBRARY_PYTHON)
            for rank in range(3)
        ]
        log = tmp_path / "clock-0.log"
        wait_until(lambda: log.exists() and f"host {until_step}\n" in log.read_text(), timeout=300)
        return hosts

    def kill(hosts):
        kills.append(time.time())
        for host in hosts:
            host.kill()

    kill(attempt(680))
    hosts = attempt(880)
    service.kill()
    service.start()
    wait_until(lambda: "host 1040\n" in (tmp_path / "clock-0.log").read_text(), timeout=300)
    kill(hosts)
    hosts = attempt(1320)
    service.stop()
    shutil.rmtree(service.data_dir)
    service.start()
    assert [host.wait(300) for host in hosts] == [0] * 3

    run = wait_for_run(service, state="finished")
    assert [it["id"] for it in runs(service)] == [run["id"]]
    lives = [(it["state"], it["restored_step"]) for it in run["attempts"]]
    assert lives == [("lost", None), ("lost", 400), ("finished", 800)]
    assert [it["run"] for it in incidents(service, "kind=crash")] == [run["id"]] * 2
    clock = own_clock(tmp_path / "clock-0.log", kills, [400, 800])
    ours = {key[:-3]: 100 * ms / run["wall_ms"] for key, ms in run["time"].items()}
    its = {key: 100 * clock[key] / clock.total() for key in ours}
    print(run["verdict"], *(f"{key} {ours[key]:.1f} {its[key]:.1f}" for key in ours), sep="\n")
    assert ours == pytest.approx(its, abs=3)
    for key in "startup", "compile", "checkpoint", "restart":
        assert ours[key] == pytest.approx(its[key], abs=0.75), key
    (redone,) = (found for found in run["findings"] if found["code"] == "redone")
    assert "Saving " in redone["message"] and "orbax_hosts.py" in redone["source"]
