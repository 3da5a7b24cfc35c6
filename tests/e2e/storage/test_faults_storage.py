"""A disk, a database or a clock that goes wrong: a clear error, nothing destroyed, and recovery."""

import contextlib
import errno
import os
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faults import OBEYING_PERMISSIONS, Saboteur, ScriptedAgent, SmallDisk, check_database
from harness import (
    BINARY,
    failed,
    is_listening,
    run,
    succeeded,
    trace_files,
    unix_ms,
    wait_until,
)
from standins import make_xspace

DAY = 86400


class FailingDisk:
    def __init__(self, service, folder, field, code):
        self.saboteur, self.field, self.code = Saboteur.build(folder), field, code
        service.env |= self.saboteur.env

    def fail(self):
        setattr(self.saboteur, self.field, self.code)

    def mend(self):
        setattr(self.saboteur, self.field, 0)


@pytest.fixture
def unstarted(serve, host):
    return serve("--target", host.url, start=False)


@pytest.fixture(params=["full", "over_quota", "failing_sync"])
def disk(request, unstarted, spawn, tmp_path):
    if request.param == "full":
        return SmallDisk(unstarted, spawn)
    if request.param == "over_quota":
        return FailingDisk(unstarted, tmp_path, "write_errno", errno.EDQUOT)
    return FailingDisk(unstarted, tmp_path, "sync_errno", errno.EIO)


def wait_until_ready(service):
    wait_until(lambda: service.get("/readyz").status == 200, "the service to be ready")


@contextlib.contextmanager
def retrying(service, words):
    """Starts it with --never-exit, and enters once it has complained. The body mends the cause."""
    service.flags.append("--never-exit")
    earlier = len(service.output)
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(service.start)
        wait_until(lambda: "will keep trying" in service.output[earlier:] or started.done())
        assert words in service.output[earlier:]
        assert not started.done() and not is_listening(service.port)
        try:
            yield
        except BaseException:
            service.process.kill()
            raise
        started.result()


def test_a_bad_disk_refuses_new_traces_until_it_is_mended(unstarted, disk, host):
    service = unstarted
    service.start()
    earlier = service.good_trace()
    disk.fail()
    for _ in range(3):
        assert "pathprof.db" in service.post("/traces").problem(503, "storage_error")
    service.get("/readyz").problem(503, "storage_error")
    service.get("/healthz").expect(200)
    assert "pathprof_database_writable 0" in service.get("/metrics").text
    assert service.traces() == [earlier]
    assert len(host.captures) == 1

    disk.mend()
    wait_until_ready(service)
    later = service.good_trace()
    service.restart()
    assert service.traces() == [later, earlier]


def test_a_periodic_rule_keeps_its_pace_while_commits_fail(unstarted, tmp_path):
    def writes():
        return int(
            Path(f"/proc/{service.process.pid}/io").read_text().split("syscw:")[1].split()[0]
        )

    service, disk = unstarted, FailingDisk(unstarted, tmp_path, "sync_errno", errno.EIO)
    service.start()
    service.post("/rules", {"name": "a", "trace": {"duration_ms": 1}, "every_ms": 200}).expect(201)
    disk.fail()
    wait_until(lambda: service.get("/readyz").status == 503)
    before, began = writes(), time.monotonic()
    time.sleep(1)
    assert writes() - before < 500 * (time.monotonic() - began)
    disk.mend()
    wait_until_ready(service)


def test_a_jobs_own_trace_is_recorded_once_the_disk_is_mended(unstarted, disk, keep):
    service = unstarted
    service.start()
    agent = keep(ScriptedAgent(service.port, "agent"))
    job = {"log_dir": "gs://bucket", "session_id": "own"}
    report = agent.identity | {"trace": "0" * 26, "state": "succeeded", "job": job}
    disk.fail()
    service.post("/agent/v1/report", report).problem(503, "storage_error")
    disk.mend()
    wait_until_ready(service)
    service.post("/agent/v1/report", report).expect(204)
    assert succeeded(service.wait({"id": report["trace"]}))["source"] == "job"


@pytest.mark.parametrize("target", ["default", "agent"])
def test_a_disk_that_fails_in_mid_trace_fails_the_trace(unstarted, disk, host, keep, target):
    service = unstarted
    service.start()
    agent = keep(ScriptedAgent(service.port, "agent"))
    service.wait_for_target(target)
    trace = service.start_trace(target=target, duration_ms=0)
    waiting = service.start_trace(target=target, duration_ms=1, queue=True)
    wait_until(lambda: service.get_trace(trace)["hosts"][:1] and (host.capturing or agent.starts))
    wait_until(lambda: service.get_trace(trace)["hosts"][0]["state"] == "running")
    disk.fail()
    service.post(f"/traces/{trace['id']}/stop").problem(503, "storage_error")
    wait_until(lambda: service.targets()[target]["last_error"], "the trace to fail in memory")
    assert service.get_trace(trace)["state"] == "running"  # Only what is on disk is told.
    assert len(host.captures) + len(agent.starts) == 1

    disk.mend()
    assert failed(service.wait(trace), "storage_error")
    succeeded(service.wait(waiting))


@pytest.mark.parametrize("target", ["default", "agent"])
def test_a_trace_too_large_for_the_disk_gives_its_room_back(unstarted, spawn, host, keep, target):
    service = unstarted
    SmallDisk(service, spawn)
    service.start()
    job = host if target == "default" else keep(ScriptedAgent(service.port, target))
    job.data = make_xspace(megabytes=20)
    service.wait_for_target(target)
    error = failed(service.trace(target=target, duration_ms=1), "storage_error")
    assert target == "agent" or "No space left" in error["message"]
    job.data = make_xspace(megabytes=1)
    wait_until_ready(service)
    service.good_trace(target=target)


def test_never_exit_waits_for_a_bad_disk(unstarted, disk):
    service = unstarted
    service.start()
    earlier = service.good_trace()
    service.stop()
    disk.fail()
    with retrying(service, "disk"):
        disk.mend()
    assert service.traces() == [earlier]
    service.good_trace()


# Each of these spoils a stopped service's database, and returns words that the error must have.


def read_only_file(database):
    database.chmod(0o444)
    return "writable"


def read_only_folder(database):
    database.parent.chmod(0o555)
    return "writable"


def noise(database):
    database.write_bytes(random.Random(0).randbytes(database.stat().st_size))
    return "corrupt"


def cut_short(database):
    os.truncate(database, database.stat().st_size // 2)
    return "corrupt"


def bad_pages(database):
    whole = database.read_bytes()
    database.write_bytes(whole[:4096].ljust(len(whole), b"\xa5"))
    return "corrupt"


def newer(database):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 1000")
    return "newer release"


def another_programs(database):
    database.unlink()
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("CREATE TABLE recipes (name)")
    return "not pathprof's"


@pytest.mark.parametrize(
    "spoil",
    [read_only_file, read_only_folder, noise, cut_short, bad_pages, newer, another_programs],
)
def test_an_unusable_database_is_refused_and_left_alone(service, spoil):
    earlier = service.good_trace()
    service.stop()
    service.wrapper = OBEYING_PERMISSIONS
    database = service.data_dir / "pathprof.db"
    backup = service.folder / "backup.db"
    backup.write_bytes(database.read_bytes())
    words = spoil(database)
    spoiled = database.read_bytes()

    refusal = run(*service.command)
    assert refusal.returncode == 1 and words in refusal.stderr, refusal.stderr
    with retrying(service, words):
        # Damage beyond the first page shows only after a write has advanced the header's counters.
        kept = slice(100 if spoil is bad_pages else 0, None)
        assert database.read_bytes()[kept] == spoiled[kept]
        service.data_dir.chmod(0o755)
        backup.replace(database)
    assert service.traces() == [earlier]
    assert trace_files(earlier)[0].exists()
    service.good_trace()


def test_damage_anywhere_in_the_database_never_crashes_the_service(service, full):
    trace = service.good_trace(labels={"a": "b"})
    service.start_trace(delay_ms=DAY * 1000)
    service.post("/rules", {"name": "daily", "every_ms": DAY * 1000}).expect(201)
    service.stop()
    database = service.data_dir / "pathprof.db"
    whole = database.read_bytes()
    in_use = [offset for offset, byte in enumerate(whole) if byte and offset > 4096]
    paths = [f"/traces/{trace['id']}{rest}" for rest in ("", "/summary", "/perfetto")]
    for seed in range(300 if full else 4):
        damaged, chance = bytearray(whole), random.Random(seed)
        for offset in chance.sample(in_use, chance.choice([1, 4, 16])):
            damaged[offset] ^= 1 << chance.randrange(8)
        for leftover in service.data_dir.glob("pathprof.db-*"):
            leftover.unlink()
        database.write_bytes(damaged)
        try:
            service.start()
        except AssertionError as refusal:
            assert "cannot start" in str(refusal), seed
            continue
        for path in [*paths, "/traces", "/traces?label=a:b", "/rules", "/targets"]:
            assert service.get(path).status in (200, 404, 409, 503), (seed, path)
        assert service.post("/traces", {"duration_ms": 1}).status in (201, 409, 503), seed
        service.flags += ["--shutdown-grace-ms=100"]
        service.stop()


def test_a_second_process_waits_for_the_first(service, serve, host):
    trace = service.wait_for_state(service.start_trace(duration_ms=0), "running")
    refusal = run(BINARY, "serve", "--listen", "127.0.0.1:0", "--data-dir", service.data_dir)
    assert refusal.returncode == 1 and "in use by another" in refusal.stderr

    second = serve("--target", host.url, start=False)
    second.data_dir = service.data_dir
    with retrying(second, "in use by another"):
        trace = succeeded(service.stop_trace(trace))
        service.kill()
    assert second.traces() == [trace]
    second.good_trace()


def test_another_programs_write_lock_is_outlasted(service):
    database = service.data_dir / "pathprof.db"
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert "write lock" in service.post("/traces").problem(503, "storage_error")
        service.get("/healthz").expect(200)
    wait_until_ready(service)
    assert [service.good_trace()] == service.traces()
    check_database(database)


@pytest.mark.parametrize("days", [-400, 400])
def test_a_jumping_clock_changes_nothing_but_the_timestamps(serve, host, keep, tmp_path, days):
    saboteur = Saboteur.build(tmp_path)
    service = serve("--target", host.url, "--keep-days=30", env=saboteur.env)
    keep(ScriptedAgent(service.port, "agent"))
    service.post("/rules", {"name": "daily", "every_ms": DAY * 1000}).expect(201)
    earlier = service.good_trace(target="agent")
    tomorrow = service.start_trace(delay_ms=DAY * 1000)
    open_ended = [service.start_trace(target=t, duration_ms=0) for t in ("default", "agent")]
    soon = service.start_trace(delay_ms=500, duration_ms=1)
    wait_until(lambda: host.capturing)

    saboteur.clock_offset_seconds = days * DAY
    for trace in open_ended:
        assert service.get(f"/traces/{trace['id']}?wait=0.6").json["state"] == "running"
        trace = succeeded(service.stop_trace(trace))
        times = [trace[f"{what}_at"] for what in ("created", "started", "stopped", "finished")]
        assert times == sorted(times)
    succeeded(service.wait(soon))
    later = service.good_trace()
    assert abs(unix_ms(later["created_at"]) / 1000 - time.time() - days * DAY) < DAY
    assert service.traces()[0] == later
    assert service.get_trace(tomorrow)["state"] == "queued"
    assert service.traces("source=rule") == []
    assert service.get_trace(earlier) == earlier and trace_files(earlier)[0].exists()

    saboteur.clock_offset_seconds = 0
    service.good_trace()
