"""--mirror, in a folder and in a stand-in for Cloud Storage."""

import contextlib
import gzip
import shutil
import sqlite3
import stat
import threading

import pytest
from faults import Fleet, check_database
from harness import ROOT, run_pathprof, wait_until
from standins import ScriptedRecorder
from watching import incidents, wait_for_incident

OLD_COPY = f"{'0' * 26}-0000000001.db.gz"


@pytest.fixture
def objects(storage):
    return storage.buckets["bucket"]


@pytest.fixture
def life(serve, storage, host):
    """Starts a service with an empty data folder and the one mirror."""
    storage.needs_token = True
    usual = "--gcs=metadata", "--mirror=gs://bucket/job", "--target", host.url
    return lambda *flags, **options: serve(*usual, *flags, env=storage.env, **options)


def crash(service, target="train"):
    with Fleet(service.port, 1, b"", target, recorder=ScriptedRecorder) as fleet:
        fleet.hosts[0].recorder.raise_exception()
        return wait_for_incident(service, "crash", target)["id"]


def crashes(service):
    return [found["id"] for found in incidents(service, "kind=crash")]


def state(service):
    return service.get("/readyz").expect(200)["mirror"]


def wait_until_mirrored(objects, text):
    wait_until(
        lambda: any(text.encode() in gzip.decompress(data) for data in list(objects.values()))
    )


def query(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return [database.execute(sql).fetchall() for sql in script.split(";")][-1]


def edited(data, script, folder):
    path = folder / "edited.db"
    path.write_bytes(gzip.decompress(data))
    query(path, script)
    return gzip.compress(path.read_bytes())


def test_a_crash_survives_a_kill_and_the_data_folder(life, objects):
    first = life()
    trace, found = first.good_trace(labels={"a": "b"}), crash(first)
    summary = first.summary(trace)
    wait_until_mirrored(objects, found)
    first.kill()
    shutil.rmtree(first.data_dir)
    before = set(objects)

    first.start()
    assert (crashes(first), state(first)) == ([found], "ok")
    assert first.traces("label=a:b") == [trace] and first.summary(trace) == summary
    wait_until(lambda: len(objects) == 1 and not before & set(objects), "the old copy to go")
    check_database(first.data_dir / "pathprof.db")


def test_a_folder_gets_the_last_changes_and_keeps_them_private(serve, host, tmp_path):
    folder = tmp_path / "open"
    folder.mkdir(0o755)
    (folder / "notes.db.gz").write_text("not ours")
    flags = "--mirror", folder, "--target", host.url
    first = serve(*flags)
    trace = first.good_trace()
    first.stop()
    (copy,) = folder.glob("0*")
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600

    second = serve(*flags)
    assert [found["id"] for found in second.traces()] == [trace["id"]] and state(second) == "ok"
    second.stop()
    assert len(list(folder.iterdir())) == 2 and not copy.exists()


def test_a_restart_with_its_database_downloads_nothing(life, storage, objects):
    service = life()
    found = crash(service)
    service.restart()
    assert crashes(service) == [found]
    service.stop()
    assert len(objects) == 1
    assert not [request for request in storage.requests if request.query.get("alt") == "media"]


def test_a_restored_backup_gets_what_was_mirrored_after_it(life, tmp_path):
    service = life()
    found, backup = [crash(service, "a")], tmp_path / "history.db"
    assert run_pathprof("backup", "--data-dir", service.data_dir, backup).returncode == 0
    found.insert(0, crash(service, "b"))
    service.stop()
    shutil.rmtree(service.data_dir)
    assert run_pathprof("restore", "--data-dir", service.data_dir, backup).returncode == 0
    service.start()
    assert crashes(service) == found


@pytest.mark.parametrize("keeps_its_folder", [False, True])
def test_an_empty_service_leaves_an_unread_mirror_for_the_next(
    life, storage, objects, keeps_its_folder
):
    first = life()
    traces, found = [first.good_trace(labels={"a": "b"})], [crash(first, "a")]
    first.stop()
    full = dict(objects)

    storage.forbidden = {"GET"}
    second = life()
    assert (crashes(second), state(second)) == ([], "incomplete")
    assert "starting without the mirror" in second.output
    traces.insert(0, second.good_trace(labels={"a": "b"}))
    found.insert(0, crash(second, "b"))
    second.stop()
    assert full.items() < objects.items()

    storage.forbidden = set()
    third = second if keeps_its_folder else life(start=False)
    third.start()
    assert (crashes(third), state(third)) == (found, "ok")
    assert [it["id"] for it in third.traces("label=a:b")] == [it["id"] for it in traces]
    assert all(third.summary(trace) for trace in traces)
    third.stop()
    assert len(objects) == 1
    check_database(third.data_dir / "pathprof.db")


def test_newer_records_replace_older_ones_and_facts_go_with_their_attempt(life, objects, tmp_path):
    first = life()
    first.good_trace(labels={"a": "b"})
    first.stop()
    ((name, data),) = objects.items()
    older = """DELETE FROM marks; UPDATE labels SET label = 'a:old';
        INSERT INTO runs (id, target, document) VALUES ('r1', 't', '{}'), ('r2', 't', '{}');
        INSERT INTO attempts (id, run, stage, bytes, document)
            VALUES ('a1', 'r1', 9, 1, '{}'), ('a2', 'r2', 9, 1, '{}');
        INSERT INTO facts VALUES ('a1', 1, 'old'), ('a2', 1, 'old'), ('a2', 2, 'old')"""
    newer = """INSERT INTO runs (id, target, document)
            VALUES ('r3', 't', '{}'), ('r2', 'new', '{}');
        INSERT INTO attempts (id, run, stage, bytes, document) VALUES ('a2', 'r2', 9, 2, '{}');
        INSERT INTO facts VALUES ('a2', 1, 'new')"""
    objects[f"job/{OLD_COPY}"] = edited(data, older, tmp_path)
    objects[name] = edited(data, newer, tmp_path)

    path = life().data_dir / "pathprof.db"
    runs = query(path, "SELECT id, target FROM runs ORDER BY seq")
    assert runs == [("r1", "t"), ("r2", "new"), ("r3", "t")]
    assert query(path, "SELECT id, bytes FROM attempts ORDER BY seq") == [("a1", 1), ("a2", 2)]
    assert query(path, "SELECT * FROM facts ORDER BY 1") == [("a1", 1, "old"), ("a2", 1, "new")]
    assert query(path, "SELECT label FROM labels") == [("a:b",)]
    check_database(path)


def test_two_services_at_once_lose_nothing(life):
    """As when a pod is still ending while the next one starts."""
    first = life()
    found = {crash(first, "a")}
    second = life()
    found |= {crash(second, "b"), crash(first, "c")}
    first.stop(), second.stop()
    assert set(crashes(life())) == found


def test_a_database_of_an_earlier_release_joins_the_mirror(life):
    first = life()
    found = crash(first)
    first.stop()
    second = life("--shutdown-grace-ms=0", start=False)  # That database has a running trace.
    second.data_dir.mkdir(parents=True)
    old = query(
        shutil.copy(ROOT / "tests/fixtures/1.0.0.db", second.data_dir / "pathprof.db"),
        "SELECT id FROM traces ORDER BY seq DESC",
    )
    second.start()
    assert crashes(second) == [found]
    assert [(trace["id"],) for trace in second.traces()] == old
    check_database(second.data_dir / "pathprof.db")


def test_copies_that_cannot_be_read_are_named_and_left(life, objects, tmp_path):
    first = life()
    found = crash(first)
    first.stop()
    (good,) = objects.values()
    reasons = {
        good[: len(good) // 2]: "gzip data is damaged",
        gzip.compress(b"no database" * 100): "not a database",
        edited(good, "PRAGMA user_version = 99", tmp_path): "from a newer release",
        edited(good, "DROP TABLE rules", tmp_path): "no such table",
    }
    bad = {f"job/{'Z' * 25}{n}-0000000001.db.gz": data for n, data in enumerate(reasons)}
    objects.update(bad)

    second = life()
    assert (crashes(second), state(second)) == ([found], "incomplete")
    for name, data in bad.items():
        (line,) = (line for line in second.output.splitlines() if f"{name} cannot be read" in line)
        assert reasons[data] in line
    second.stop()
    assert bad.items() < objects.items() and len(objects) == len(bad) + 1


@pytest.mark.parametrize("fault", ["missing", "read-only", "no deleting"])
def test_a_bad_bucket_is_reported_once_and_harms_nothing(life, storage, objects, fault):
    if fault == "missing":
        del storage.buckets["bucket"]
    storage.forbidden = {"read-only": {"POST", "DELETE"}, "no deleting": {"DELETE"}}.get(
        fault, set()
    )
    service = life()
    wait_until(lambda: any(request.method == "POST" for request in storage.requests))
    found = crash(service)
    wait_until(lambda: sum(request.status in (403, 404) for request in storage.requests) >= 3)
    assert state(service) == "failing" and service.good_trace()
    assert service.output.count("cannot be kept up") == 1
    assert ("does not exist" if fault == "missing" else "objectUser") in service.output

    storage.buckets["bucket"], storage.forbidden = objects, set()
    wait_until(lambda: state(service) != "failing")
    wait_until_mirrored(objects, found)
    service.stop()
    assert len(objects) == 1


def test_a_bucket_that_hangs_holds_up_neither_the_start_nor_the_end(life, storage, objects, spawn):
    first = life()
    found = crash(first)
    first.stop()
    answering = threading.Event()
    storage.on_request = lambda request: answering.wait()
    try:
        second = life("--mirror-timeout-ms=200")
        assert "not read in time" in second.output and state(second) == "incomplete"
        assert second.good_trace()
        second.stop()
        assert "too slow to wait for" in second.output

        asked = len(storage.requests)
        third = spawn(*second.command, "--mirror-timeout-ms=3600000", env=storage.env)
        wait_until(lambda: len(storage.requests) > asked)
        assert third.stop() == 0
    finally:
        answering.set()
    assert crashes(life()) == [found]


def test_an_upload_is_tried_again_whole(life, storage, objects):
    service = life()
    wait_until(lambda: objects)
    storage.revoke_tokens()
    storage.failures.extend([None, 503, "cut"])
    wait_until_mirrored(objects, crash(service))
    service.stop()
    assert len(objects) == 1 and "cannot be kept up" not in service.output


@pytest.mark.parametrize(
    ("location", "named"), [("gs://bucket", "--gcs"), ("s3://bucket", "gs://")]
)
def test_a_bad_location_is_refused(tmp_path, location, named):
    flags = "--listen=127.0.0.1:0", "--data-dir", tmp_path, "--mirror", location
    result = run_pathprof("serve", *flags)
    assert result.returncode == 1 and "--mirror" in result.stderr and named in result.stderr
