"""A data folder that is moved, copied, backed up or restored, and a disk that will not let go."""

import contextlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faults import OBEYING_PERMISSIONS, Saboteur, ScriptedAgent, check_database
from harness import failed, run_pathprof, trace_files, wait_until


def as_release_1_0_left_it(data_dir):
    with contextlib.closing(sqlite3.connect(data_dir / "pathprof.db")) as database:
        tables = {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")}
        for table in tables - {"traces", "labels", "digests", "rules", "marks", "totals"}:
            database.execute(f"DROP TABLE {table}")
        database.executescript("UPDATE traces SET notes = '{}'; PRAGMA user_version = 1")


@pytest.fixture(params=["this release", "release 1.0"])
def original(request, serve, host, tmp_path):
    """A stopped service with three traces in its folder, one outside it, and one still to come."""
    service = serve("--target", host.url, "--allow-log-dir", tmp_path / "outside")
    service.inside = [service.good_trace() for _ in range(3)]
    service.outside = service.good_trace(log_dir=str(tmp_path / "outside"))
    service.queued = service.start_trace(delay_ms=3_600_000)
    service.stop()
    if request.param == "release 1.0":
        as_release_1_0_left_it(service.data_dir)
    return service


def elsewhere(serve, original, bring):
    service = serve(*original.flags, start=False)
    service.folder.mkdir()
    bring(original.data_dir, service.data_dir)
    service.start()
    return service


def download(service, trace):
    return service.get(f"/traces/{trace['id']}/files/{trace['output']['files'][0]['name']}")


def test_a_copy_has_its_own_files_and_never_removes_the_originals(serve, original, host):
    copy = elsewhere(serve, original, shutil.copytree)
    for trace in *original.inside, original.queued:
        now = copy.get_trace(trace)
        assert Path(now["output"]["location"]).is_relative_to(copy.data_dir)
        assert now["options"]["log_dir"] == str(copy.data_dir / "traces")
    assert download(copy, original.outside).body == host.data
    copy.delete(f"/traces/{original.inside[0]['id']}").expect(204)
    copy.delete(f"/traces/{original.outside['id']}").expect(204)
    copy.flags.append("--keep-days=1e-9")
    copy.restart()
    wait_until(lambda: not list(copy.data_dir.rglob("*.xplane.pb")))
    original.start()
    for trace in *original.inside, original.outside:
        assert download(original, trace).body == host.data


def test_a_copy_of_the_database_alone_removes_nothing(serve, original):
    def bring(source, destination):
        shutil.copytree(source, destination, ignore=shutil.ignore_patterns("traces"))

    copy = elsewhere(serve, original, bring)
    copy.delete(f"/traces/{original.inside[0]['id']}").expect(204)
    assert trace_files(original.inside[0])[0].exists()
    check_database(copy.data_dir / "pathprof.db")


def test_a_moved_folder_finds_and_removes_its_files(serve, original, host):
    moved = elsewhere(serve, original, shutil.move)
    for trace in *original.inside, original.outside:
        assert download(moved, trace).body == host.data
        file = trace_files(moved.get_trace(trace))[0]
        moved.delete(f"/traces/{trace['id']}").expect(204)
        assert not file.parent.exists()
    assert not original.data_dir.exists()


@pytest.fixture
def crashed(service, tmp_path):
    """A service that was backed up while it ran, wrote on for long, and was then killed."""
    service.backed_up = [service.good_trace(labels={"n": str(n)}) for n in range(3)][::-1]
    made = run_pathprof("backup", "--data-dir", service.data_dir, tmp_path / "backup.db")
    assert made.returncode == 0, made.stderr
    for number in range(40):
        service.start_trace(
            delay_ms=3_600_000, labels={f"{number}-{n}": "x" * 200 for n in range(9)}
        )
        if number == 30:
            service.restart()  # So that the log no longer begins where the backup ends.
    service.kill()
    return service


def restore(service, path):
    return run_pathprof("restore", "--data-dir", service.data_dir, path)


def test_a_restore_gives_the_backup_whole_and_keeps_what_it_replaces(crashed, tmp_path):
    assert restore(crashed, tmp_path / "backup.db").returncode == 0
    crashed.start()
    assert crashed.traces() == crashed.backed_up and crashed.summary(crashed.backed_up[0])
    crashed.good_trace()
    check_database(crashed.data_dir / "pathprof.db")
    assert "in use" in restore(crashed, tmp_path / "backup.db").stderr

    crashed.stop()
    [replaced] = crashed.data_dir.glob("replaced-*/pathprof.db")
    assert restore(crashed, replaced).returncode == 0
    crashed.start()
    assert len(crashed.traces()) == 43


def test_a_backup_copied_over_a_stale_log_is_refused_untouched(crashed, tmp_path):
    database = shutil.copy(tmp_path / "backup.db", crashed.data_dir / "pathprof.db")
    refusal = run_pathprof("serve", "--listen=127.0.0.1:0", "--data-dir", crashed.data_dir)
    assert refusal.returncode == 1 and "pathprof restore" in refusal.stderr
    assert database.read_bytes() == (tmp_path / "backup.db").read_bytes()
    assert restore(crashed, tmp_path / "backup.db").returncode == 0
    crashed.start()
    assert crashed.traces() == crashed.backed_up


def test_no_file_is_overwritten_by_a_backup_or_restored_unchecked(crashed, tmp_path):
    backup = tmp_path / "backup.db"
    whole = backup.read_bytes()
    assert "exists" in run_pathprof("backup", "--data-dir", crashed.data_dir, backup).stderr
    for content in b"", b"not a database" * 100, whole[: len(whole) // 2]:
        backup.write_bytes(content)
        refusal = restore(crashed, backup)
        assert refusal.returncode == 1 and "Nothing was changed" in refusal.stderr
    crashed.start()
    assert len(crashed.traces()) == 43


@pytest.mark.parametrize("limit", ["--keep-bytes=1", "--keep-traces=1"])
def test_a_folder_that_cannot_be_emptied_is_passed_over(serve, host, limit):
    service = serve("--target", host.url, limit, wrapper=OBEYING_PERMISSIONS)
    [stuck] = trace_files(service.good_trace())
    stuck.parent.chmod(0o555)
    *older, [newest] = (trace_files(service.good_trace()) for _ in range(4))
    wait_until(lambda: not any(file.exists() for [file] in older))
    assert stuck.exists() and newest.exists() and service.output.count("not removed") == 1
    stuck.parent.chmod(0o755)
    service.restart()
    wait_until(lambda: not stuck.exists())


def test_a_hung_mount_holds_up_only_what_goes_there(serve, keep, tmp_path):
    saboteur, mount = Saboteur.build(tmp_path), tmp_path / "hung-mount"
    mount.mkdir()
    flags = ["--log-dir", mount, "--read-timeout-ms=5000"]
    service = serve(*flags, env=saboteur.env)
    for name in "running", "stuck":
        keep(ScriptedAgent(service.port, name))
        service.wait_for_target(name)
    running = service.start_trace(target="running", duration_ms=0, log_dir="gs://bucket")
    service.post("/rules", {"name": "r", "every_ms": 100, "trace": {"log_dir": str(mount)}}).expect(
        201
    )

    saboteur.disk_hangs = 1
    with ThreadPoolExecutor() as callers:
        try:
            stuck = service.start_trace(target="stuck")
            callers.submit(service.dry_run, target="stuck", log_dir=str(mount))
            callers.submit(service.post, f"/hooks/alertmanager?log_dir={mount}", {"alerts": []})
            wait_until(lambda: saboteur.hung_calls >= 4)
            assert service.cancel_trace(running)["state"] == "cancelled"
            assert "could not be reached" in failed(service.wait(stuck), "storage_error")["message"]
            service.wait_for_target("stuck")
        finally:
            saboteur.disk_hangs = 0
    service.good_trace(target="stuck")
