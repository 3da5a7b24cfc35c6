"""Other users can read neither the records nor the traces, unless a folder is shared."""

import os
import stat

import pytest
from faults import ScriptedAgent
from harness import PATIENCE, run_pathprof, succeeded, trace_files
from standins import make_xspace


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0o002)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    return [path.name for path in folder.rglob("*") if not path.is_symlink() and mode(path) & 0o077]


def import_trace(service):
    return succeeded(
        service.request("PUT", f"/imports/w0?wait={PATIENCE}", make_xspace()).expect(201)
    )


def deliver_own_trace(service):
    identity = {"agent": "a", "target": "own", "run": "r", "host": "w0", "backend": "jax"}
    job = {"log_dir": "/on/the/jobs/disk", "session_id": "s", "can_deliver": True}
    report = identity | {"trace": "0" * 26, "state": "succeeded", "job": job}
    service.post("/agent/v1/report", report).expect(200)
    service.request("PUT", f"/agent/v1/traces/{'0' * 26}/file?agent=a", make_xspace()).expect(204)


@pytest.mark.parametrize("way", ["grpc", "agent", "import", "own trace"])
def test_all_that_is_written_into_an_open_data_folder_is_private(serve, host, keep, way):
    service = serve("--target", host.url, start=False)
    service.data_dir.mkdir(parents=True)
    service.start()
    if way == "import":
        import_trace(service)
    elif way == "own trace":
        deliver_own_trace(service)
    else:
        keep(ScriptedAgent(service.port, "agent"))
        service.good_trace(target="agent" if way == "agent" else "default")
    assert {path.suffix for path in service.data_dir.rglob("*")} >= {
        ".db",
        ".db-wal",
        ".db-shm",
        ".pb",
    }
    assert open_to_others(service.data_dir) == [] and mode(service.data_dir) == 0o775


def test_a_new_data_folder_its_backup_and_its_restore_are_private(service, tmp_path):
    assert mode(service.data_dir) == 0o700
    backup, restored = tmp_path / "backup.db", tmp_path / "restored"
    assert run_pathprof("backup", "--data-dir", service.data_dir, backup).returncode == 0
    assert mode(backup) == 0o600
    backup.chmod(0o644)
    assert run_pathprof("restore", "--data-dir", restored, backup).returncode == 0
    assert (mode(restored), open_to_others(restored)) == (0o700, [])


def test_what_was_left_open_is_closed_at_the_start_and_nothing_else(service, tmp_path):
    trace = service.good_trace()
    service.kill()
    theirs = service.data_dir / "notes.txt"
    theirs.touch()
    for path in service.data_dir.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (service.data_dir / "traces/link").symlink_to(theirs)
    service.start()
    assert open_to_others(service.data_dir) == ["notes.txt"]
    assert service.traces() == [trace]


def test_a_log_folder_is_as_shared_as_its_owner_made_it(serve, host, tmp_path):
    new, shared = tmp_path / "open/new", tmp_path / "shared"
    new.parent.mkdir()
    shared.mkdir(0o750)
    service = serve("--target", host.url, "--log-dir", new, "--allow-log-dir", shared)
    service.good_trace()
    assert open_to_others(new.parent) == []
    [file] = trace_files(service.good_trace(log_dir=f"{shared}/run"))
    assert [mode(path) for path in (file, *file.parents[:5])] == [0o640] + [0o750] * 5


def test_the_data_folders_traces_can_be_shared_with_a_group(service):
    service.good_trace()
    for folder in "traces", "traces/plugins", "traces/plugins/profile":
        (service.data_dir / folder).chmod(0o2750)
    service.restart()
    for trace in service.good_trace(), import_trace(service):
        assert mode(trace_files(trace)[0]) == 0o640
