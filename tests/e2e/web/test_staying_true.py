"""What the page says when a job, the network or the service lets it down."""

import json
import shlex
import time

import pytest
from faults import ScriptedAgent
from harness import succeeded, wait_until
from selenium.webdriver.common.keys import Keys
from standins import MadeUpRun, make_xspace
from standins.servers import HttpServer

pytest_plugins = ["browser"]

STATE = ".heading .badge"
TAKE = "#take .primary"


class BadGateway(HttpServer):
    """Passes on what reads. A request that would change something gets `status`, or is cut."""

    def __init__(self, service, status):
        self.service, self.status = service, status
        self.start()

    def _handle(self, exchange):
        if exchange.command == "GET":
            reply = self.service.get(exchange.path)
            exchange.reply(
                reply.status, reply.body, {"Content-Type": reply.headers["Content-Type"]}
            )
        elif self.status:
            exchange.reply(self.status, b"<h1>Bad Gateway</h1>")
        else:
            exchange.close_connection = True


def open_trace(browser, service, trace):
    browser.open(f"{service.url}/#{trace['id']}")
    browser.find(f"article[data-key='{trace['id']}']")


def test_a_job_that_freezes_and_is_killed_in_a_trace_is_said_to_be_gone(browser, serve, keep):
    service = serve()
    agent = keep(ScriptedAgent(service.port))
    service.wait_for_target()
    agent.fault = "hang"
    open_trace(browser, service, service.start_trace(duration_ms=10))
    browser.wait_for_text(".controls", "The time is up, and the job has not answered")
    agent.kill()

    browser.wait_for_text(".controls", "The job is gone")
    assert browser.texts("progress, [data-action=stop]:enabled") == []
    browser.wait_for_text(STATE, "failed")
    assert " s · " not in browser.texts(".heading")[0]


def test_the_form_stays_with_its_job_across_a_restart(browser, serve, keep):
    service = serve("--shutdown-grace-ms=0")
    first = keep(ScriptedAgent(service.port, target="first"))
    service.wait_for_target("first")
    keep(ScriptedAgent(service.port, target="second", run="run-2"))
    service.wait_for_target("second")
    browser.open(service.url)
    browser.fill("[name=length]", "10")
    browser.click(TAKE)
    browser.wait_for_text(STATE, "succeeded")

    first.kill()
    service.restart()
    service.wait_for_target("second")
    browser.wait_for_text("#obstacle", "The job first is not connected")
    keep(ScriptedAgent(service.port, target="first"))
    browser.click(TAKE)
    wait_until(lambda: len(service.traces()) == 2)
    assert [trace["target"] for trace in service.traces()] == ["first", "first"]


@pytest.mark.parametrize(("status", "words"), [(502, "answered 502"), (None, "does not answer")])
def test_a_request_that_is_lost_on_its_way_says_so(browser, service, keep, status, words):
    browser.open(f"http://{keep(BadGateway(service, status)).address}/")
    browser.click(f"{TAKE}[aria-disabled]")

    assert "may not have been started" in browser.wait_for_text("#refusal", words)


def test_an_open_ended_trace_tells_of_the_limit_and_is_repeated_for_as_long(browser, serve, host):
    service = serve("--target", host.url, "--max-duration-ms=1000")
    open_trace(browser, service, succeeded(service.trace(duration_ms=0)))

    browser.wait_for_text(".note.warn", "ended at the service's limit of 1 s")
    command = shlex.split(browser.texts("[data-key=Repeat] code")[0])
    assert 1000 <= json.loads(command[-1])["duration_ms"] < 60_000


def test_a_jobs_own_trace_needs_no_side_file_and_pruning_spares_its_files(
    browser, serve, keep, tmp_path
):
    data = make_xspace()
    service = serve("--keep-bytes", len(data) * 3 // 2)
    agent = keep(ScriptedAgent(service.port))
    service.wait_for_target()
    now_ms, trace = int(time.time() * 1000), {"id": "01JFW3" + "0" * 20}
    files = [{"name": "a.trace.json.gz", "bytes": 9}, {"name": "w.xplane.pb", "bytes": len(data)}]
    job = {"log_dir": str(tmp_path / "theirs"), "session_id": "own", "files": files}
    job |= {"started_ms": now_ms - 100, "stopped_ms": now_ms}
    report = agent.identity | {"trace": trace["id"], "state": "succeeded"}
    service.post("/agent/v1/report", report | {"job": job | {"can_deliver": True}}).expect(200)
    upload = f"/agent/v1/traces/{trace['id']}/file?agent={agent.identity['agent']}"
    service.request("PUT", upload, data).expect(204)
    service.post("/agent/v1/report", report | {"job": job}).expect(204)
    open_trace(browser, service, succeeded(service.wait(trace)))

    browser.wait_for_text(".output .why", "Some of its files cannot be fetched")
    browser.find("[data-action=perfetto]:enabled")
    assert browser.texts(".files a") == ["worker-0.xplane.pb", "own.trace.json.gz"]

    service.good_trace()
    why = browser.wait_for_text(".output .why", "removed the service's copies")
    assert "What the job wrote was left alone" in why
    assert browser.texts("[data-key=View] code") == [f"xprof --logdir {tmp_path}/theirs"]


def test_the_front_page_outlasts_its_newest_trace(browser, service):
    service.good_trace(session_id="older")
    newest = service.good_trace(session_id="newest")
    browser.open(service.url)
    browser.wait_for_texts("#history strong", ["newest", "older"])
    service.delete(f"/traces/{newest['id']}").expect(204)

    browser.wait_for_texts("#history strong", ["older"])
    assert browser.texts(".jobs .line a") == ["default"] and browser.texts("#detail .note") == []


def test_a_token_may_look_like_an_escape_and_a_weak_one_is_told_what_it_lacks(
    browser, serve, tmp_path
):
    (tmp_path / "trigger").write_text("we%41k:@/")
    service = serve("--trigger-token-file", tmp_path / "trigger", token="full")
    gone = {"agent": "a", "target": "gone", "run": "r", "host": "h", "backend": "jax"}
    service.post("/agent/v1/poll", gone | {"leaving": True}).expect(200)
    browser.open(f"{service.url.replace('//', '//me:wrong@')}/#?job=gone")
    browser.fill("[name=token]", "we%41k:@/\n")

    browser.wait_for_text("#token", "Trigger token")
    assert "needs the full token" in browser.wait_for_text(".actions", "Forgetting the job")


def test_the_focus_stays_in_a_row_whose_stop_has_gone(browser, service):
    trace = service.wait_for_state(service.start_trace(duration_ms=0), "running")
    browser.open(service.url)
    browser.find("#history [data-action=stop]").send_keys(Keys.ENTER)

    browser.wait_for_texts("#history [data-action=stop]", [])
    assert trace["id"] in browser.run("return document.activeElement.href")


def test_downloads_are_named_after_their_job(service):
    trace = service.good_trace(session_id="before")
    run = MadeUpRun("resnet50").start().train(20).finish().import_into(service)

    for path, name in {
        f"/traces/{trace['id']}/report": "default-before.html",
        f"/traces/{trace['id']}/perfetto": "default-before.trace.json.gz",
        f"/runs/{run['id']}/report": "resnet50-2025_06_15_15_06_40.html",
        f"/runs/{run['id']}/recording": "resnet50-2025_06_15_15_06_40.pathprof",
    }.items():
        assert service.get(path).headers["Content-Disposition"] == f'attachment; filename="{name}"'


def test_times_and_advice_are_in_a_readers_words(browser, service):
    def said(module, function, values):
        script = "return import(arguments[0]).then((m) => arguments[2].map(m[arguments[1]]))"
        return browser.run(script, f"{service.url}/{module}", function, list(values))

    browser.open(service.url)
    lengths = {0.5: "500 µs", 90_000: "90 s", 338_400: "5 min 38 s", 179_900: "3 min"}
    lengths |= {7_500_000: "2 h 5 min", 2_635_200_000: "30 d 12 h"}
    assert said("format.js", "duration", lengths) == list(lengths.values())
    advice = {
        "GET /targets/a/stacks shows every thread.": "“Take stacks” shows every thread.",
        'there is no target "a"; GET /targets lists them': 'there is no target "a".',
    }
    assert said("words.js", "forBrowser", advice) == list(advice.values())
