"""The front page, and a job's: how each job stands, and what came before."""

import pytest
from faults import Fleet
from harness import wait_until
from standins import MadeUpRun, OldJob, ScriptedRecorder, make_xspace
from watching import wait_for_health, wait_for_incident

pytest_plugins = ["browser"]


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def attach(service, keep):
    def start(name, hosts=1):
        fleet = keep(Fleet(service.port, hosts, make_xspace(), name, recorder=ScriptedRecorder))
        service.wait_for_hosts(hosts, name)
        return fleet

    return start


def test_jobs_come_with_trouble_first_and_each_in_its_own_state(browser, serve, keep):
    service = serve("--stall-after-ms=2000")
    fleets = {
        name: keep(Fleet(service.port, 1, b"", name, recorder=ScriptedRecorder))
        for name in ("a-fine", "b-leaks", "c-killed", "d-crashed", "e-stalled")
    }
    fleets["b-leaks"].hosts[0].recorder.leak_kb = 20_000
    done = OldJob(service, 100, "a-done")
    done.tell(100)
    done.finish()
    for name in fleets:
        wait_for_health(service, "ok", name)
    fleets["e-stalled"].hosts[0].recorder.stall()
    fleets["d-crashed"].hosts[0].recorder.raise_exception()
    wait_for_incident(service, "crash", "d-crashed")
    fleets["c-killed"].kill()
    fleets["d-crashed"].kill()
    browser.open(service.url)

    browser.wait_for_texts(
        ".jobs .line > *",
        [
            *("e-stalled", "stalled", "d-crashed", "failed", "c-killed", "killed"),
            *("b-leaks", "memory rising", "a-fine", "ok", "a-done", "finished"),
        ],
    )
    assert browser.texts(".jobs .badge.good") == ["ok", "finished"]
    assert browser.driver.title == "🔴 e-stalled: stalled, and 3 more · pathprof"
    assert "load_batch" in browser.texts("[data-key=e-stalled] .finding")[0]
    assert browser.texts("[data-key=a-done] .legend div") == ["Compute75.0%", "Host25.0%"]
    assert len(browser.texts(".jobs .stacked")) == 6
    assert browser.run(
        "const e = arguments[0]; return e.scrollHeight == e.clientHeight", browser.find(".jobs ul")
    )
    browser.wait_for_text(".incidents", "b-leaks · memory rising")


def test_last_nights_crash_is_one_click_away_after_a_restart(browser, service, attach):
    fleet = attach("night")
    wait_for_health(service, "ok", "night")
    fleet.hosts[0].recorder.raise_exception("bad shard 17")
    incident = wait_for_incident(service, "crash", "night")
    fleet.kill()
    wait_until(lambda: service.get(f"/runs/{incident['run']}").json["ended_at"])
    service.wait_for_target("night", "disconnected")
    service.delete("/targets/night").expect(204)
    service.restart()
    browser.open(service.url)

    browser.wait_for_text(".runs li", "nightfailed")
    browser.wait_for_text(".incidents li", "bad shard 17")
    assert all(":" in clock for clock in browser.texts(".front time"))
    browser.click(".runs a")
    browser.wait_for_text(".answer .verdict", "ValueError: bad shard 17")
    browser.find(".troubles a[href*=incident]")

    browser.click(".incidents a")
    browser.wait_for_texts(".heading h2", ["night: crash"])
    browser.reopen()
    browser.wait_for_text(".stacks", "load_batch")
    browser.click(".to-run")
    browser.wait_for_text(".stretch", "The whole run")
    browser.click(".heading h2 a")
    browser.wait_for_text(".incidents", "bad shard 17")


def test_a_page_of_runs_has_a_link_and_a_deleted_run_leaves_it(browser, service):
    for number in range(12):
        MadeUpRun(f"job-{number}").start().train(20).finish().import_into(service)
    browser.open(service.url)
    browser.click(".runs .older")
    browser.wait_for_texts(".runs .line a", ["job-1", "job-0"])
    browser.reopen()
    browser.wait_for_texts(".runs .line a", ["job-1", "job-0"])

    browser.click(".runs .newer")
    browser.wait_for_text(".runs .line a", "job-11")
    browser.click(".runs a")
    browser.click("[data-action=delete-run]")
    browser.answer(yes=True)
    browser.wait_for_text(".runs li:first-child", "job-10")
    for kind in "run", "incident":
        browser.open(f"{service.url}/#?{kind}=absent")
        browser.wait_for_text("#detail", f"There is no {kind} absent")


def test_a_live_job_answers_questions_and_marks_its_traces(browser, service, attach):
    attach("train", hosts=2)
    wait_for_health(service, "ok", "train")
    trace = service.good_trace(target="train")
    browser.open(f"{service.url}/#?job=train")

    browser.wait_for_text(".now .tile", "Last step")
    assert "runs of its main program" in browser.wait_for_text(".answer .tile", "Steps")
    assert " ms ago" not in browser.texts(".now")[0]
    browser.click("[data-action=memory]")
    browser.wait_for_text(".memory h3", "on worker-0")
    browser.choose("[data-part=host]", "worker-1")
    browser.wait_for_text(".memory h3", "on worker-1")
    browser.reopen()
    browser.click("[data-action=memory]")
    browser.wait_for_text(".memory h3", "on worker-1")

    browser.drag(".lane.traces .mark", 0.5, 0.5)
    browser.find(f"article[data-key='{trace['id']}']")


def test_why_gives_the_losses_and_leads_to_the_trace_that_it_took(browser, service, attach):
    attach("train")
    wait_for_health(service, "ok", "train")
    browser.open(f"{service.url}/#?job=train")
    browser.click("[data-action=why]")

    browser.wait_for_text(".why .gist", "all-reduce.2")
    assert "collectives" in browser.texts(".why .loss span")
    browser.click(".why .evidence a")
    (trace,) = service.traces()
    browser.find(f"article[data-key='{trace['id']}']")


def test_a_silent_host_is_not_among_all_hosts(browser, service, attach):
    fleet = attach("train", hosts=3)
    wait_for_health(service, "ok", "train")
    browser.open(f"{service.url}/#?job=train")
    fleet.hosts[2]._answer = lambda _: None
    browser.click("[data-action=stacks]")

    browser.wait_for_text(".stacks .note", "No answer came from worker-2")
    assert browser.texts(".stack[open] summary") == ["MainThread on worker-0, worker-1"]


def test_a_target_without_an_agent_is_never_green(browser, serve, host):
    service = serve("--target", host.url)
    browser.open(service.url)
    browser.wait_for_texts(".jobs .badge.plain", ["no agent"])
    browser.click(".jobs a")
    browser.click("[data-action=why]")
    browser.wait_for_text(".why .gist", "A step takes")
    browser.click(".back")

    host.kill()
    service.trace(duration_ms=10)
    browser.wait_for_texts(".jobs .badge.bad", ["unreachable"])
    assert "default: unreachable" in browser.driver.title
