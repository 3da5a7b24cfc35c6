"""Every release opens the databases that earlier ones wrote, whole. See tests/fixtures/."""

import contextlib
import json
import shutil
import sqlite3
import time
from urllib.parse import quote

import pytest
from faults import Fleet, Saboteur, check_database
from harness import ROOT, ask_pathprof, failed, run_pathprof, succeeded
from standins import ScriptedRecorder
from watching import incidents, wait_for_incident

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(params=sorted(path.stem for path in FIXTURES.glob("*.db")))
def release(request):
    return request.param


@pytest.fixture
def written(release):
    """What that release said of its database, just before it was killed."""
    return json.loads((FIXTURES / f"{release}.json").read_text())


@pytest.fixture
def service(serve, host, tmp_path, release, written):
    """Its clock is set back to that moment, so that keys and schedules still hold."""
    saboteur = Saboteur.build(tmp_path)
    saboteur.clock_offset_seconds = written["unix_seconds"] + 1 - int(time.time())
    service = serve("--target", host.url, "--shutdown-grace-ms=0", env=saboteur.env, start=False)
    service.data_dir.mkdir(parents=True)
    shutil.copyfile(FIXTURES / f"{release}.db", service.data_dir / "pathprof.db")
    service.start()
    yield service
    service.stop()
    check_database(service.data_dir / "pathprof.db")


def cut_to(old, new):
    """`new` without the keys that `old` lacks: a later release may add to a document."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [cut_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def ids(traces):
    return [trace["id"] for trace in traces]


def test_this_release_has_a_fixture():
    major, minor, _ = run_pathprof("--version").stdout.split()[-1].split(".")
    assert list(FIXTURES.glob(f"{major}.{minor}.*.db")), "run tests/fixtures/make_database.py"


def test_every_document_is_as_it_was(service, written, tmp_path):
    """But for the place of files inside the data folder, which has moved."""
    traces = json.loads(json.dumps(written["traces"]).replace("/srv/data", str(service.data_dir)))
    assert len({trace["state"] for trace in traces}) == 6
    assert {trace["source"] for trace in traces} >= {"api", "job", "alert", "rule"}
    assert ids(service.traces()) == ids(traces)
    for old, new in zip(traces, service.traces(), strict=True):
        assert service.get_trace(old) == new
        if old["state"] == "collecting":  # Over grpc://, which no restart can resume.
            failed(new, "interrupted")
            old |= {key: new[key] for key in ("state", "error", "finished_at", "hosts")}
        assert cut_to(old, new) == old
    for alias, id in written.get("aliases", {}).items():
        assert service.get_trace(alias)["id"] == id
    assert written["summaries"]
    for id, summary in written["summaries"].items():
        assert cut_to(summary, service.summary(id)) == summary
    for rule in written["rules"]["rules"]:
        rule.pop("last_skip", None)  # It describes the moment, and is not stored.
    assert cut_to(written["rules"], service.get("/rules").json) == written["rules"]
    for run in written.get("runs", []):
        assert cut_to(run, service.get(f"/runs/{run['id']}").json) == run
        (tmp_path / "run.pathprof").write_bytes(service.get(f"/runs/{run['id']}/recording").body)
        assert ask_pathprof("summary", tmp_path / "run.pathprof")["wall_ms"] == run["wall_ms"]


def test_every_record_gets_the_form_of_this_release(service, written):
    new = service.good_trace()
    assert all(trace.keys() == new.keys() for trace in service.traces())
    with contextlib.closing(sqlite3.connect(service.data_dir / "pathprof.db")) as database:
        rows = database.execute("SELECT source, notes FROM traces WHERE notes LIKE '%backend%'")
        notes = {source: json.loads(text) for source, text in rows}
    assert notes["api"] == {
        "backend": "jax",
        "run": "run-1",
        "hosts": {"worker-0": {"agent": written["agent"]["agent"]}},
    }
    [own] = service.traces("source=job")
    assert notes["job"]["hosts"]["worker-0"]["alias"] == own["id"]


def test_a_pathways_trace_of_release_1_0_keeps_its_heads_file(serve):
    old = {"backend": "pathways", "agents": {"worker-0": "a"}, "own_file": "head.xplane.pb"}
    service = serve("--shutdown-grace-ms=0", start=False)
    service.data_dir.mkdir(parents=True)
    path = shutil.copyfile(FIXTURES / "1.0.0.db", service.data_dir / "pathprof.db")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("UPDATE traces SET notes = ? WHERE seq = 2", [json.dumps(old)])
    service.start()
    with contextlib.closing(sqlite3.connect(path)) as database:
        [(notes,)] = database.execute("SELECT notes FROM traces WHERE seq = 2")
    assert json.loads(notes) == {
        "backend": "pathways",
        "pathways": True,
        "hosts": {"worker-0": {"agent": "a", "file": "head.xplane.pb"}},
    }


def test_every_filter_finds_the_old_traces(service, written):
    traces = written["traces"]
    for trace in traces:
        for key in ("source", "target"):
            alike = [other for other in traces if other[key] == trace[key]]
            assert ids(service.traces(f"{key}={trace[key]}")) == ids(alike)
        for label in trace["labels"].items():
            alike = [other for other in traces if label in other["labels"].items()]
            assert ids(service.traces(f"label={quote(':'.join(label))}")) == ids(alike)


def test_keys_and_alerts_are_remembered(service, written):
    headers = {"Idempotency-Key": written["keyed"]["key"]}
    repeat = service.post("/traces", written["keyed"]["request"], headers=headers).expect(200)
    assert repeat["id"] == written["traces"][-1]["id"]
    skipped = service.post("/hooks/alertmanager", written["webhook"]).expect(200)["skipped"]
    assert [skip["reason"] for skip in skipped] == ["repeat"]


def test_incidents_are_kept_in_the_old_database(service, written):
    old = incidents(service)
    assert cut_to(written.get("incidents", []), old) == written.get("incidents", [])
    with Fleet(service.port, 1, b"", "new", recorder=ScriptedRecorder) as fleet:
        fleet.hosts[0].recorder.raise_exception()
        found = wait_for_incident(service, "crash", "new")
        service.kill()
    service.start()
    assert incidents(service) == [found, *old]


def test_live_traces_carry_on_and_new_ones_work(service, written):
    by_state = {trace["state"]: trace for trace in written["traces"]}
    report = written["agent"] | {"trace": by_state["running"]["id"], "state": "succeeded"}
    service.post("/agent/v1/report", report).expect(204)
    succeeded(service.wait(by_state["running"]))
    assert service.cancel_trace(by_state["queued"])["state"] == "cancelled"
    new = service.good_trace()
    assert service.traces()[0] == new
    base = next(iter(written["summaries"]))
    assert service.get(f"/traces/{new['id']}/compare?base={base}").expect(200)["step"]
