"""Each fault of a real job is named, with its line. The tests share one job."""

import contextlib
import gzip
import re

import pytest
from harness import Job, Service, succeeded, wait_until
from watching import JOBS, incidents, planted, short, wait_for_health, wait_for_incident

pytest_plugins = ["browser"]


class Patient:
    """faulty.py as the target `name`."""

    def __init__(self, service, folder, name, fault=""):
        self.service, self.name, self._file = service, name, folder / "fault"
        self._file.write_text(fault)
        self.job = Job(folder, JOBS / "faulty.py", service=service, env={"PATHPROF_TARGET": name})

    @contextlib.contextmanager
    def having(self, fault):
        wait_until(self._knows_its_pace, "the usual pace")
        self._file.write_text(fault)
        try:
            yield
        finally:
            self._file.write_text("")

    def _knows_its_pace(self):
        step = self.service.get(f"/targets/{self.name}").json.get("step")
        lasting = [it for it in incidents(self.service, "kind=slow_step") if not it["ended_at"]]
        return step and step["count"] > 60 and step["usual_ms"] and not lasting


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--stall-after-ms=3000") as service:
        yield service


@pytest.fixture(scope="module")
def patient(service, tmp_path_factory):
    patient = Patient(service, tmp_path_factory.mktemp("job"), "default")
    with patient.job:
        yield patient


@pytest.fixture
def leaking(service, tmp_path):
    patient = Patient(service, tmp_path, "leaking", "leak")
    with patient.job:
        yield patient


def line_of(fault):
    return planted("faulty.py", fault)


def test_a_slow_loader_is_named_and_a_rules_trace_is_linked(service, patient, request):
    line = line_of("loader")
    with patient.having("loader"):
        found = wait_for_incident(service, "slow_step", source=line, ended_at=None)
        target = wait_for_health(service, "slow", saying=f"load_batch ({short(line)})")
        assert target["verdict"].startswith("Steps slowed from")
        assert line in [row["source"] for row in target["time"]]

        rule = {
            "name": "slow",
            "slow_step": {"factor": 2},
            "trace": {"target": "default", "steps": 8},
        }
        service.post("/rules", rule).expect(201)
        linked = wait_for_incident(
            service, "slow_step", id=found["id"], also=lambda it: it["trace"]
        )
        trace = succeeded(service.wait(linked["trace"]))
        service.delete("/rules/slow").expect(204)
    assert trace["incident"] == found["id"]
    summary = service.summary(trace)
    assert summary["idle"][0]["source"] == line
    assert short(line) in summary["verdict"]
    ended = wait_for_incident(service, "slow_step", id=found["id"], also=lambda it: it["ended_at"])
    assert ended["lost_ms"] > 1000 and "the time went to" in ended["verdict"]

    browser = request.getfixturevalue("browser")  # Only now, so that the rest needs no Chromium.
    browser.open(f"{service.url}/#{trace['id']}")
    browser.wait_for_text(".incident", short(line))
    browser.click(".incident a")
    browser.click(f"article[data-key='{found['id']}'] a[href*='{trace['id']}']")
    browser.find(f"article[data-key='{trace['id']}']")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("prefetch", "while thread prefetch (is|was) in prefetch"),
        ("lock", "while thread upload_logs (is|was) in upload_logs"),
        ("gil", "the GIL, which thread tokenize (holds|held) in tokenize"),
    ],
)
def test_another_thread_is_named(service, patient, fault, words):
    line = line_of(fault)
    with patient.having(fault):
        found = wait_for_incident(service, "slow_step", source=line)
    assert re.search(f"{words} \\({short(line)}\\)", found["verdict"])


def test_a_checkpoint_is_one_incident_with_a_count(service, patient):
    with patient.having("checkpoint"):
        line = line_of("checkpoint")
        found = wait_for_incident(
            service, "slow_step", source=line, also=lambda it: "every 80 steps" in it["verdict"]
        )
        target = wait_for_health(service, "slow", saying="save_checkpoint")
    assert found["count"] >= 3
    assert 300 < found["lost_ms"] / found["count"] < 1600
    assert [it["id"] for it in incidents(service) if it["source"] == line] == [found["id"]]
    assert max(point["max_ms"] for point in target["step"]["series"]) >= 800


def test_a_leak_is_named(service, leaking):
    line = line_of("leak")
    found = wait_for_incident(service, "memory_growth", "leaking", source=line)
    assert short(line) in found["verdict"]
    memory = service.get("/targets/leaking/memory").expect(200)
    top = memory["lines"][0]
    assert (top["source"], top["bytes"]) == (line, top["arrays"] * 16 * 64 * 64 * 4)
    assert short(line) in memory["verdict"]
    assert b"faulty.py" in gzip.decompress(service.get("/targets/leaking/memory?format=pprof").body)

    leaking.job.kill()
    killed = wait_for_incident(service, "crash", "leaking")
    assert "was killed after" in killed["verdict"]
    assert "of host memory" in killed["verdict"]


def test_a_pause_of_the_collector_is_named(service, patient):
    with patient.having("gc"):
        found = wait_for_incident(service, "slow_step", source=line_of("gc"))
    assert "Python's garbage collector" in found["verdict"]


@pytest.mark.parametrize(("fault", "change"), [("shape", "batch: float32["), ("static", "rate")])
def test_a_recompile_names_what_changed(service, patient, fault, change):
    with patient.having(fault):
        found = wait_for_incident(service, "recompile", also=lambda it: change in it["verdict"])
    assert found["source"] == line_of("recompile")
    assert found["verdict"].startswith("train_step, called in faulty.py")


def test_an_evaluation_is_no_stall(service, patient):
    with patient.having("evaluation"):
        wait_for_health(service, "ok", saying="evaluation")
        before = incidents(service, "kind=stall")  # A busy machine can stall the other faults.
        wait_until(lambda: service.metrics()['seconds_since_step{target="default"}'] > 7)
        assert incidents(service, "kind=stall") == before


def test_a_stall_has_its_stacks_outlives_a_restart_and_ends(service, patient):
    line = line_of("hang")
    with patient.having("hang"):
        found = wait_for_incident(service, "stall", source=line, ended_at=None)
        assert found["stacks"]["groups"][0]["frames"][0]["source"] == line
        assert short(line) in wait_for_health(service, "stalled")["verdict"]
        assert f"> load_batch  {line}\n" in service.get("/targets/default/stacks?format=text").text
        assert service.metrics()['target_health{target="default",health="stalled"}'] == 1
        assert service.metrics()['incidents_total{target="default",kind="stall"}'] >= 1

        service.kill()
        service.start()
        wait_for_health(service, "stalled")
        again = incidents(service, "kind=stall")[0]
        assert (again["id"], again["count"], again["ended_at"]) == (found["id"], 1, None)
    ended = wait_for_incident(service, "stall", id=found["id"], also=lambda it: it["ended_at"])
    assert ended["lost_ms"] >= 3000
    wait_for_health(service, "ok")


def test_a_crash_names_the_exception(service, tmp_path):
    doomed = Patient(service, tmp_path, "doomed")  # The shared job may have tests still to come.
    with doomed.job, doomed.having("crash"):
        found = wait_for_incident(service, "crash", "doomed", source=line_of("crash"))
    assert "ValueError: shard 17 is <b>corrupt</b>" in found["verdict"]
    service.wait_for_target("doomed", state="disconnected")
    assert wait_for_health(service, "unknown", "doomed")["verdict"] == found["verdict"]
