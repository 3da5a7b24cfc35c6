"""What is kept of a run, and of which job, with scripted agents."""

import gzip
import sqlite3
import subprocess

import pytest
from faults import ScriptedAgent
from harness import ROOT, ask_pathprof, run_pathprof, wait_until
from standins import OldJob

DAY = 24 * 3600


def finished_run(service, seconds, target="default"):
    job = OldJob(service, seconds, target)
    job.tell(seconds)
    job.finish()
    path = f"/runs/{service.targets()[target]['run']}"
    wait_until(lambda: service.get(path).json["state"] == "finished")
    return service.get(path).json


def sql(service, statement):
    database = sqlite3.connect(service.data_dir / "pathprof.db")
    try:
        with database:
            return database.execute(statement).fetchall()
    finally:
        database.close()


def shares(run):
    return {key: 100 * ms / run["wall_ms"] for key, ms in run["time"].items()}


def test_a_long_recording_is_thinned_and_its_account_stays(serve, tmp_path):
    service = serve()
    run = finished_run(service, 2 * DAY)
    assert shares(run)["host_ms"] == pytest.approx(25, abs=1) and not shares(run)["stall_ms"]
    path, file = f"/runs/{run['id']}", tmp_path / "run.pathprof"

    def wait_for_stage(stage):
        wait_until(lambda: sql(service, "SELECT stage FROM attempts") == [(stage,)])
        assert service.get(path).json == run
        return service.get(f"{path}/recording")

    def check(recording):
        file.write_bytes(recording.body)
        again = ask_pathprof("summary", file)
        assert shares(again) == pytest.approx(shares(run), abs=3)
        assert again["step"]["count"] == run["step"]["count"] == 20 * DAY
        return len(gzip.decompress(recording.body))

    packed = check(wait_for_stage(2))

    # It was recorded long ago, as its id says.
    service.stop()
    old = "0" * 10 + run["id"][10:]
    sql(service, f"UPDATE attempts SET id = '{old}'")
    sql(service, f"UPDATE facts SET attempt = '{old}'")
    service.start()
    assert check(wait_for_stage(3)) < packed / 4

    service.stop()
    sql(service, "UPDATE attempts SET bytes = 200e6")
    service.start()
    wait_for_stage(4).problem(404, "not_found")
    assert sql(service, "SELECT count(*) FROM facts") == [(0,)]


def test_a_backup_holds_runs_and_their_recordings(serve, tmp_path):
    service, backup = serve(), tmp_path / "backup.db"
    run = finished_run(service, 600)
    assert run_pathprof("backup", "--data-dir", service.data_dir, backup).returncode == 0
    service.delete(f"/runs/{run['id']}").expect(204)
    service.stop()
    assert run_pathprof("restore", "--data-dir", service.data_dir, backup).returncode == 0
    service.start()
    assert service.get("/runs").json["runs"] == [run]
    (tmp_path / "run.pathprof").write_bytes(service.get(f"/runs/{run['id']}/recording").body)
    assert ask_pathprof("summary", tmp_path / "run.pathprof")["time"] == run["time"]


def test_a_profile_is_pprof(serve):
    service = serve()
    profile = service.get(f"/runs/{finished_run(service, 600)['id']}/profile").body
    decode = "protoc", f"-I{ROOT}/proto", "--decode=pprof.Profile", "pprof.proto"
    text = subprocess.check_output(decode, input=gzip.decompress(profile)).decode()
    assert 'strings: "load_batch"' in text and "line: 42" in text
    assert "values: 150000\n" in text and "values: 450000\n" in text


@pytest.mark.parametrize("names", [(None, None), ("a", "b")], ids=["in turn", "named, at once"])
def test_two_jobs_of_one_shape_do_not_merge(serve, keep, names):
    service = serve()
    order = [(0, 0), (1, 0), (1, 1), (0, 1)] if names[0] else [(0, 0), (0, 1), (1, 0), (1, 1)]

    def hosts():
        return {name: sorted(it["hosts"]) for name, it in service.targets().items()}

    for count, (job, index) in enumerate(order, 1):
        identity = {"host": f"job{job}-{index}", "index": index, "count": 2, "run": "2x8"}
        identity |= {"job_name": names[job]} if names[job] else {}
        keep(ScriptedAgent(service.port, **identity))
        wait_until(lambda count=count: sum(map(len, hosts().values())) == count)
    assert hosts() == {"default": ["job0-0", "job0-1"], "default-2": ["job1-0", "job1-1"]}
