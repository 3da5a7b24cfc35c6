"""The status page over a working day: what it shows and offers follows from how things stand."""

import contextlib
import shutil
import sqlite3
import sys
import time
from pathlib import Path

import pytest
from faults import ScriptedAgent
from harness import ROOT, run, succeeded, trace_files, wait_until
from selenium.webdriver.common.keys import Keys
from standins import make_xspace

pytest_plugins = ["browser"]

STATE = ".heading .badge"
TAKE = "#take .primary"
SEARCH = "#history [data-part=search]"
PHONE = 390, 760
LATER = {"delay_ms": 3_600_000}


def offered(browser):
    """What can be done to the open trace."""
    script = (
        "return [...document.querySelectorAll('#detail [data-id]:enabled')]"
        ".map((button) => button.dataset.action)"
    )
    return browser.run(script)


def open_trace(browser, service, trace, query=""):
    browser.open(f"{service.url}/#{trace['id']}{query}")
    browser.find(f"article[data-key='{trace['id']}']")


@pytest.fixture
def guarded(serve, host, tmp_path):
    """A service with the tokens `full` and `weak`."""
    (tmp_path / "trigger").write_text("weak")
    return serve("--target", host.url, "--trigger-token-file", tmp_path / "trigger", token="full")


@pytest.mark.parametrize("screen", [(1280, 900), PHONE])
def test_buttons_keep_their_places_and_discarding_asks(browser, service, screen):
    browser.use_screen(*screen)
    trace = service.wait_for_state(service.start_trace(duration_ms=0), "running")
    open_trace(browser, service, trace)
    browser.click("#detail [data-action=cancel]")
    assert "will be lost" in browser.answer(yes=False)

    places = [browser.box(f"#detail [data-action={name}]") for name in ("stop", "cancel")]
    stop = browser.middle("#detail [data-action=stop]")
    browser.tap(*stop)
    browser.tap(*stop)
    browser.wait_for_text(STATE, "succeeded")
    browser.tap(*stop)
    assert [browser.box(f"#detail [data-action={name}]") for name in ("stop", "cancel")] == places
    assert [succeeded(kept)["id"] for kept in service.traces()] == [trace["id"]]


def test_a_double_click_takes_one_trace(browser, service):
    browser.open(service.url)
    browser.find(f"{TAKE}[aria-disabled=false]")
    browser.click("#take summary")
    browser.click("[name=queue]")
    browser.fill("[name=length]", "1")
    # The second click comes the moment that the first has had its answer.
    browser.run(
        """
        const button = document.querySelector(arguments[0]);
        const done = new Promise((resolve) => addEventListener('hashchange', resolve));
        button.click();
        button.click();
        return done.then(() => button.click());
        """,
        TAKE,
    )
    browser.wait_for_text(STATE, "succeeded")
    assert len(service.traces()) == 1


def test_a_search_finds_a_trace_and_a_base_among_many_and_is_in_the_address(browser, service):
    labels = {"run": "a17&c", "team": "green", "model": "ResNet50"}
    old = succeeded(service.trace(duration_ms=10, session_id="old", labels=labels))
    service.good_trace(session_id="other", labels={"run": "a17&c", "team": "red"})
    for _ in range(11):
        new = succeeded(service.trace(duration_ms=1))
    open_trace(browser, service, new)

    def search(text, found):
        browser.find(SEARCH).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE)
        wait_until(lambda: len(browser.texts("#history strong")) == 10, "the whole list")
        browser.find(SEARCH).send_keys(text)
        browser.wait_for_texts("#history strong", found)

    search("resnet", ["old"])
    search("othe", ["other"])
    search("run=a17", ["other", "old"])
    search("run=a17&c, team=green defa", ["old"])
    browser.choose("#history [data-part=state]", "succeeded")
    browser.choose("#history [data-part=source]", "api")
    browser.driver.refresh()
    browser.wait_for_texts("#history strong", ["old"])
    fields = browser.run("return [...document.querySelectorAll('[data-part]')].map((e) => e.value)")
    assert fields == ["run=a17&c, team=green defa", "succeeded", "api"]
    browser.choose("#history [data-part=source]", "rule")
    browser.wait_for_text("#history", "No trace matches")
    open_trace(browser, service, new, "?target=default&label=team%3Dred")  # As release 1.1 has it.
    browser.wait_for_texts("#history strong", ["other"])

    browser.click(".choose-base")
    browser.click(".bases .older")
    browser.click(f".bases [data-key='{old['id']}'] a")
    browser.wait_for_text(".comparison h3", "Against old")


def test_a_busy_target_links_to_its_trace_and_the_form_says_so_while_it_is(browser, service):
    other = service.start_trace(**LATER)
    trace = service.start_trace(duration_ms=0, session_id="running")
    open_trace(browser, service, other)
    browser.wait_for_text("#obstacle", "busy with a trace. To wait for it, tick “Wait in line”")
    browser.click("#obstacle a")
    browser.wait_for_texts(".heading h2", ["running"])

    service.stop_trace(trace)
    browser.wait_for_texts("#obstacle, #refusal", ["", ""])


def test_messages_go_when_their_causes_do(browser, serve, keep):
    service = serve()
    rule = {"name": "slow", "slow_step": {"factor": 2, "steps": 3}, "trace": {}}
    service.post("/rules", rule).expect(201)
    browser.open(service.url)
    browser.wait_for_text("#obstacle", "no job")
    browser.wait_for_text("#rules", "no target")
    with ScriptedAgent(service.port):
        browser.wait_for_texts("#obstacle", [""])
        wait_until(lambda: "no target" not in browser.texts("body")[0])
    service.wait_for_target(state="disconnected")
    error = service.trace(duration_ms=10)["error"]
    browser.wait_for_text(".jobs", error["message"])
    browser.wait_for_text("#obstacle", "not connected")

    keep(ScriptedAgent(service.port))
    browser.find(f"{TAKE}[aria-disabled=false]")
    assert browser.texts(".jobs .trouble") == []
    assert browser.texts("#obstacle") == [""]


def test_a_comparison_follows_its_base_from_running_to_deleted(browser, service):
    trace = succeeded(service.trace(duration_ms=10))
    base = service.start_trace(duration_ms=0, session_id="base")
    open_trace(browser, service, trace, f"?base={base['id']}")
    browser.wait_for_text(".no-base", "The base, base, is running")

    service.stop_trace(base)
    browser.wait_for_text(".comparison h3", "Against base")
    assert browser.texts(".no-base") == []
    service.delete(f"/traces/{base['id']}").expect(204)
    browser.wait_for_text(".no-base", "has been deleted")
    assert browser.texts(".comparison") == []


def test_long_names_can_be_read_whole_on_any_screen(browser, serve, keep):
    service = serve()
    ops = {f"void_cutlass_kernel_{'gemm_128x256_' * 12}{end}": 1 for end in ("nn", "nt")}
    hosts = [f"{'training-job-slice-0-' * 4}{number}" for number in range(2)]
    for index, name in enumerate(hosts):
        keep(
            ScriptedAgent(
                service.port, data=make_xspace(ops_ms=ops), host=name, index=index, count=2
            )
        )
    service.wait_for_hosts(2)
    open_trace(browser, service, service.good_trace())
    browser.find(".ops .name")

    assert sorted(browser.texts(".ops .name")) == list(ops)
    assert sorted(browser.texts(".reports strong")) == hosts
    for screen in (1280, 900), PHONE:
        browser.use_screen(*screen)
        cut = browser.run("""
            return [...document.querySelectorAll('html, th, strong, .card')]
                .filter((e) => e.scrollWidth > e.clientWidth + 1)
                .map((e) => e.outerHTML.slice(0, 80))
        """)
        assert cut == []
    assert browser.box(".ops tbody th")["width"] == browser.box(".ops tbody tr")["width"]


def test_the_heading_gives_the_real_length(browser, serve, keep):
    service = serve()
    keep(ScriptedAgent(service.port, data=make_xspace(steps=7)))
    service.wait_for_target()
    short = service.stop_trace(service.wait_for_state(service.start_trace(steps=1000), "running"))
    open_trace(browser, service, short)
    steps = service.summary(short)["steps"]["count"]
    assert "1,000" not in browser.wait_for_text(".heading", f" · {steps} steps · ")

    service.wait_for_target()
    long = service.wait_for_state(service.start_trace(duration_ms=90_000), "running")
    open_trace(browser, service, long)
    browser.wait_for_text(".heading", "for 90 s")
    service.cancel_trace(long)
    assert "90 s" not in browser.wait_for_text(".heading", "cancelled")


def test_the_jobs_own_trace_offers_no_ending_and_no_repeat(browser, serve, keep, tmp_path):
    service = serve()
    agent = keep(ScriptedAgent(service.port))
    service.wait_for_target()
    job = {"log_dir": str(tmp_path), "started_ms": int(time.time() * 1000)}
    report = {"trace": "01JFW3" + "0" * 20, "state": "running", "job": job}
    service.post("/agent/v1/report", agent.identity | report).expect(204)
    browser.open(service.url)
    browser.click("#history a")

    browser.wait_for_text(".controls", "only the job can end it")
    assert offered(browser) == browser.texts("#history [data-action=stop]") == []
    assert "curl" not in browser.wait_for_text(".output", "no request repeats it")


def test_signing_in_again_changes_what_is_offered(browser, guarded):
    ended = succeeded(guarded.trace(duration_ms=10))
    queued = guarded.start_trace(**LATER)
    browser.open(f"{guarded.url.replace('//', '//me:wrong@')}/#{queued['id']}")
    browser.fill("[name=token]", "wrong again\n")
    browser.wait_for_text("#refusal", "not this service's token")
    browser.fill("[name=token]", "weak\n")

    browser.wait_for_text(".controls", "Withdraw")
    assert offered(browser) == ["stop"]
    assert not browser.find("[name=log_dir]").is_enabled()
    browser.click("#detail [data-action=stop]")
    browser.wait_for_text(".no-summary", "withdrawn before it began")
    running = guarded.wait_for_state(guarded.start_trace(duration_ms=0), "running")
    open_trace(browser, guarded, running)
    browser.wait_for_text(".controls", "Discarding it needs the full token")
    assert offered(browser) == ["stop"]
    open_trace(browser, guarded, ended)
    browser.wait_for_text(".actions", "Deleting needs the full token")
    assert "delete" not in offered(browser)
    assert browser.texts("#import") == ["Importing needs the full token."]

    browser.click("#token a")
    browser.fill("[name=token]", "full\n")
    browser.find(f"[data-action=delete][data-id='{ended['id']}']")
    assert guarded.with_token(None).get("/").problem(401, "unauthorized")


def test_an_unread_trace_is_no_base(browser, serve, host, storage):
    service = serve("--target", host.url, "--allow-log-dir", "gs://bucket", env=storage.env)
    unread = succeeded(service.trace(duration_ms=10, log_dir="gs://bucket/logs"))
    open_trace(browser, service, service.good_trace(), f"?base={unread['id']}")
    browser.wait_for_text(".no-base", "its files were not read")
    browser.click(".choose-base")

    browser.wait_for_text(".bases", "cannot be a base")
    assert browser.texts(".bases a") == []


def test_files_that_are_gone_are_explained_and_not_offered(browser, serve, host):
    service = serve("--target", host.url, "--keep-bytes", len(host.data) * 3 // 2)
    pruned, removed = service.good_trace(), service.good_trace()
    wait_until(lambda: service.get_trace(pruned)["output"]["pruned_at"])
    trace_files(removed)[0].unlink()

    for trace, why in (pruned, "Retention removed its files"), (removed, "no longer there"):
        open_trace(browser, service, trace)
        browser.wait_for_text(".output .why", why)
        assert browser.texts(".files a") == []
        assert "perfetto" not in offered(browser)


def test_an_opened_trace_and_a_refusal_come_into_view(browser, service):
    browser.use_screen(*PHONE)
    traces = [service.good_trace(session_id=f"trace-{number}") for number in range(8)]
    browser.open(service.url)
    browser.click(f"#history [data-key='{traces[0]['id']}'] a")
    browser.wait_for_texts(".heading h2", ["trace-0"])
    assert browser.is_in_view(".heading")

    browser.use_screen(390, 400)
    browser.click(".back")
    browser.click("#take summary")
    browser.fill("[name=session_id]", "trace-0")
    browser.click(TAKE)
    assert "session_id" not in browser.wait_for_text("#refusal", "“Session name”: ")
    assert browser.is_in_view("#refusal")


def test_a_mistake_under_closed_options_is_shown_in_the_forms_words(browser, service):
    browser.open(service.url)
    browser.find(f"{TAKE}[aria-disabled=false]")
    browser.click("#take summary")
    for name, text, message in [
        ("max_num_hosts", "0", "“Hosts, at most” needs a whole number, 1 or more"),
        ("delay_ms", "1.5", "“Start after” needs a whole number"),
        ("labels", "oops", "key=value"),
        ("labels", "run=a, run=b", '“Labels” has "run" twice'),
        ("labels", "run=a owner=me", "needs a comma"),
        ("advanced_configuration", "{", "“Advanced configuration” is not JSON"),
        ("log_dir", "/not/allowed", "“Log folder”: "),
    ]:
        browser.fill(f"[name={name}]", text)
        browser.click("#take summary")
        browser.click(TAKE)
        browser.wait_for_text("#refusal", message)
        assert browser.run("return document.activeElement.name") == name
        assert browser.is_in_view(f"[name={name}]") and browser.is_in_view("#refusal")
        browser.find(f"[name={name}]").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE)
        browser.wait_for_texts("#refusal", [""])
    assert service.traces() == []


def test_the_form_offers_a_live_target_and_each_unit_keeps_its_number(browser, serve, keep):
    service = serve()
    with ScriptedAgent(service.port, target="dead"):
        service.wait_for_target("dead")
    keep(ScriptedAgent(service.port, target="live", run="run-2"))
    service.wait_for_target("live")
    service.wait_for_target("dead", "disconnected")
    browser.open(service.url)
    browser.wait_for_texts("[name=target] option", ["live", "dead (not reachable)"])
    assert browser.find("[name=target]").get_property("value") == "live"

    length = browser.find("[name=length]")
    browser.fill("[name=length]", "3000")
    browser.choose("[name=unit]", "steps")
    assert length.get_property("value") == "5"
    browser.fill("[name=length]", "30")
    for unit, number in ("open", ""), ("duration_ms", "3000"), ("steps", "30"):
        browser.choose("[name=unit]", unit)
        assert length.get_property("value") == number


def test_the_empty_pages_commands_attach_a_job_as_printed(browser, serve, spawn, tmp_path):
    service = serve(token="secret")
    browser.open(service.url.replace("//", "//me:secret@"))
    browser.wait_for_text(".welcome", "PATHPROF_TOKEN")
    install, attach = browser.texts(".welcome .command code")

    shutil.copytree(ROOT / "python", tmp_path / "python")
    (tmp_path / "train.py").write_text("import jax, time\njax.devices()\ntime.sleep(600)")
    env = {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "PYTHONPATH": tmp_path / "site",
        "PIP_TARGET": tmp_path / "site",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # To pip, this value turns the isolation off.
        "PATHPROF_TOKEN": "secret",
    }
    result = run("sh", "-c", install, env=env, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    spawn("bash", "-c", attach, env=env, cwd=tmp_path)
    browser.find(f"{TAKE}[aria-disabled=false]")


def test_a_hung_host_is_given_up_on_and_a_dead_target_forgotten(browser, serve, keep, tmp_path):
    service = serve()
    agents = [keep(ScriptedAgent(service.port, host=f"w{n}", index=n, count=2)) for n in range(2)]
    agents[1].fault = "hang"
    service.wait_for_hosts(2)
    open_trace(browser, service, service.start_trace(duration_ms=10))
    browser.wait_for_text(".controls", "1 of 2 hosts have delivered")
    browser.click("[data-action=finish]")
    assert "1 of 2 hosts" in browser.answer(yes=True)
    browser.wait_for_text(".note.warn", "hosts_missing")
    report = browser.find(".report-link").get_attribute("href").removeprefix(service.url)
    (tmp_path / "report.html").write_bytes(service.get(report).body)
    browser.open((tmp_path / "report.html").as_uri())
    browser.wait_for_texts(".reports .line", ["w1failed", "w0succeeded"])

    for agent in agents:
        agent.kill()
    browser.open(f"{service.url}/#?job=default")
    browser.click("[data-action=forget]")
    browser.find(".front")
    wait_until(lambda: not browser.texts(".jobs li"), "the job to go")
    assert service.targets() == {}


def test_a_file_is_imported_compared_and_saved_as_a_report(browser, service, tmp_path):
    base = service.good_trace()
    (tmp_path / "theirs.xplane.pb").write_bytes(make_xspace(idle_ms=11))
    (tmp_path / "page.trace.json.gz").write_bytes(b"{}")
    browser.use_screen(*PHONE)
    browser.open(service.url)
    browser.find("[data-action=choose-file]")
    browser.find("#upload").send_keys(str(tmp_path / "page.trace.json.gz"))
    browser.wait_for_text("#import .trouble", "Use the .xplane.pb")
    assert browser.box("#import .trouble")["top"] >= browser.box("#import button")["bottom"]
    browser.find("#upload").send_keys(str(tmp_path / "theirs.xplane.pb"))

    browser.wait_for_text(".tiles", "Median step20 ms")
    assert "theirs" in browser.texts(".heading h2")[0]
    browser.click(".choose-base")
    browser.click(f".bases [data-key='{base['id']}'] a")
    report = browser.find(".report-link[href*=base]").get_attribute("href")
    (tmp_path / "report.html").write_bytes(service.get(report.removeprefix(service.url)).body)
    browser.open((tmp_path / "report.html").as_uri())
    browser.wait_for_text(".comparison h3", base["options"]["session_id"])
    assert browser.texts("h1") == ["theirs.xplane.pb"]


def test_files_that_could_not_be_read_are_read_on_request(browser, serve, host, storage):
    service = serve("--target", host.url, "--log-dir", "gs://bucket/logs", env=storage.env)
    trace = succeeded(service.trace(duration_ms=10))
    open_trace(browser, service, trace)
    browser.click(".no-summary [data-action=reread]")
    browser.wait_for_text("#toast", "--gcs is off")

    service.flags += ["--gcs", "anonymous"]
    service.restart()
    browser.driver.refresh()
    browser.click(".no-summary [data-action=reread]")
    browser.wait_for_text(".verdict", "A step takes")
    assert browser.texts(".no-summary") == []


def test_a_summary_of_release_1_0_gets_its_verdict_on_request(browser, service):
    trace = service.good_trace()
    service.stop()
    with (
        contextlib.closing(sqlite3.connect(ROOT / "tests/fixtures/1.0.0.db")) as old,
        contextlib.closing(sqlite3.connect(service.data_dir / "pathprof.db")) as new,
        new,
    ):
        stored = old.execute("SELECT document FROM digests").fetchone()
        new.execute("UPDATE digests SET document = ?", stored)
    service.start()
    open_trace(browser, service, trace)
    browser.click(".outdated [data-action=reread]")
    browser.wait_for_text(".verdict", "A step takes")
    assert browser.texts(".outdated") == []
