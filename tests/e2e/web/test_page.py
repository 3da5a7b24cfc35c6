"""The status page, and pages of other origins, in real Chromium."""

import gzip
import json
import shlex

import pytest
from harness import Client, run, succeeded, trace_files, wait_until
from selenium.webdriver.common.keys import Keys
from standins import JaxHost, make_xspace
from standins.servers import HttpServer

pytest_plugins = ["browser"]

MARKUP = "<img src=x onerror=alert(1)> it's $(true)"
STATE = ".heading .badge"


class OtherSite(HttpServer):
    """An empty page on another origin, as a dashboard's is."""

    def __init__(self):
        self.start()
        self.url = f"http://{self.address}"

    def _handle(self, exchange):
        exchange.reply(200, b"<!doctype html><title>Other</title>", {"Content-Type": "text/html"})


class PrefixProxy(OtherSite):
    """Serves a service under /tools/pathprof/, as an Ingress can."""

    def __init__(self, service):
        self.service = service
        super().__init__()

    def _handle(self, exchange):
        path = exchange.path.removeprefix("/tools/pathprof")
        if path == exchange.path:
            return exchange.reply(404, b"outside the prefix")
        reply = self.service.request(exchange.command, path, exchange.body or None)
        exchange.reply(reply.status, reply.body, {"Content-Type": reply.headers["Content-Type"]})


def open_ready(browser, url):
    browser.open(url)
    browser.find("#take .primary[aria-disabled=false]")


def open_trace(browser, url, trace):
    browser.open(f"{url}/#{trace['id']}")


def shown_command(browser, label):
    text = browser.wait_for_text(".command", label)
    return text.removeprefix(label).removesuffix("Copy")


def test_an_empty_service_says_how_to_begin(browser, serve):
    service = serve()
    browser.open(service.url)

    browser.wait_for_text("#detail", "No jobs yet")
    browser.wait_for_text("#detail", "python -m pathprof")
    loaded = browser.run("return performance.getEntriesByType('resource').map((e) => e.name)")
    assert loaded
    assert all(url.startswith(service.url) for url in loaded)


def test_the_keyboard_alone_takes_a_trace_and_shows_what_is_in_it(browser, service):
    open_ready(browser, service.url)
    wait_until(
        lambda: (
            browser.press(Keys.TAB) or browser.run("return document.activeElement.name == 'length'")
        ),
        "Tab to reach the form",
    )
    browser.press("50", Keys.ENTER)

    browser.wait_for_text(".tiles", "Median step10 ms")
    [trace] = service.traces()
    summary = service.summary(trace)
    assert trace["request"] == {"duration_ms": 50, "target": "default"}
    assert browser.texts(STATE) == ["succeeded"]
    assert len(browser.texts(".steps rect")) == summary["steps"]["count"]
    assert browser.texts(".ops .name") == ["fusion.1", "all-reduce.2", "copy.3"]
    assert browser.texts(".devices tbody tr") == ["TPU:091.8%"]
    widths = browser.run(
        "return [...document.querySelectorAll('.ops rect')].map((bar) => bar.getBBox().width)"
    )
    assert [6 * width / widths[0] for width in widths] == pytest.approx([6, 2, 1], rel=0.01)

    logdir = trace["output"]["location"].split("/plugins/profile/")[0]
    assert shlex.split(shown_command(browser, "View")) == ["xprof", "--logdir", logdir]
    download = browser.find(".files a").get_attribute("href").removeprefix(service.url)
    assert service.get(download).body == trace_files(trace)[0].read_bytes()


def test_the_options_of_the_form_reach_the_chosen_target(browser, serve, host, keep):
    other = keep(JaxHost())
    service = serve("--target", f"first={other.url}", "--target", f"second={host.url}")
    open_ready(browser, service.url)
    browser.find("[name=target]").send_keys("second")
    browser.fill("[name=length]", "20")
    browser.click("#take summary")
    browser.choose("[name=host_tracer_level]", "0")
    browser.fill("[name=session_id]", "mine")
    browser.fill("[name=labels]", "run = a=b, owner=me,")
    browser.fill("[name=advanced_configuration]", '{"big": 9007199254740993}')
    browser.click("[name=python_tracer_level]")
    browser.click("[name=queue]")
    browser.click("#take .primary")

    browser.wait_for_text(STATE, "succeeded")
    assert service.traces()[0]["request"] == {
        "target": "second",
        "duration_ms": 20,
        "host_tracer_level": 0,
        "python_tracer_level": 1,
        "session_id": "mine",
        "labels": {"run": "a=b", "owner": "me"},
        "advanced_configuration": {"big": 2**53 + 1},
        "queue": True,
    }
    assert (len(host.captures), len(other.captures)) == (1, 0)


def test_a_running_trace_shows_progress_and_can_be_stopped_cancelled_and_deleted(browser, service):
    trace = service.start_trace(duration_ms=120_000)
    browser.open(service.url)
    first = browser.find("#history progress[value]").get_property("value")
    wait_until(lambda: first < browser.find("#history progress").get_property("value") < 1)
    browser.click("#history [data-action=stop]")
    succeeded(service.wait(trace))

    browser.choose("[name=unit]", "open")
    browser.click("#take .primary")
    browser.click("#detail [data-action=cancel]")
    browser.answer(yes=True)
    browser.wait_for_text(STATE, "cancelled")
    browser.wait_for_text(".no-summary", "what it had recorded was discarded")
    assert service.traces()[0]["options"]["duration_ms"] == 0

    browser.click("[data-action=delete]")
    browser.answer(yes=True)
    browser.find(".front")
    assert [kept["id"] for kept in service.traces()] == [trace["id"]]


def test_a_failure_shows_its_cause_and_its_hint(browser, service, host):
    host.kill()
    trace = service.trace(duration_ms=10)
    error = trace["error"]
    open_trace(browser, service.url, trace)

    browser.wait_for_text("#history", "target unreachable")
    browser.find("#detail .note.bad")
    assert browser.texts("#detail .note.bad > *") == [
        error["code"],
        error["message"],
        error["hint"],
    ]
    assert browser.texts("[data-action=perfetto]") == []


def test_text_stays_text_and_the_shown_command_repeats_the_trace(browser, serve, host):
    service = serve("--target", host.url, token="secret")
    host.data = make_xspace(ops_ms={MARKUP: 1}, idle_ms=9, warnings=[MARKUP])
    first = succeeded(service.trace(duration_ms=10, session_id="once", labels={MARKUP: MARKUP}))
    open_trace(browser, service.url.replace("//", "//anyone:secret@"), first)

    browser.wait_for_text(".ops", MARKUP)
    assert browser.texts(".heading .labels li") == [f"{MARKUP}={MARKUP}"]
    assert browser.texts(".note code") == ["events_dropped"]
    assert browser.texts("img") == []

    command = shown_command(browser, "Repeat")
    assert "secret" not in command
    second = json.loads(run("sh", "-c", command, env={"PATHPROF_TOKEN": "secret"}).stdout)
    assert succeeded(second)["labels"] == first["labels"]
    assert second["options"] | {"session_id": "once"} == first["options"]


def test_polling_leaves_focus_selection_and_open_sections_alone(browser, service, host):
    host.data = make_xspace(ops_ms={f"op.{number}": 1 for number in range(12)})
    first = succeeded(service.trace(duration_ms=10))
    open_trace(browser, service.url, first)
    browser.click(".ops summary")
    browser.find("#history a")
    browser.run("""
        document.querySelector('#history a').focus();
        getSelection().selectAllChildren(document.querySelector('.command code'));
    """)
    service.trace(duration_ms=10, session_id="newer")
    browser.wait_for_text("#history", "newer")

    assert first["id"] in browser.run("return document.activeElement.href")
    assert browser.run("return String(getSelection())") == first["output"]["location"]
    assert browser.find(".ops details").get_property("open")


def test_copy_puts_a_command_on_the_clipboard(browser, service):
    open_trace(browser, service.url, service.good_trace())
    browser.click("[data-key=Repeat] [data-action=copy]")
    browser.wait_for_text("#toast", "Copied")
    browser.click("#take summary")
    browser.find("[name=log_dir]").send_keys(Keys.CONTROL, "v")

    assert browser.find("[name=log_dir]").get_property("value") == shown_command(browser, "Repeat")


def test_two_traces_stand_side_by_side(browser, service, host):
    base = succeeded(service.trace(duration_ms=10))
    host.data = make_xspace(ops_ms={"fusion.1": 6, "all-reduce.2": 7, "copy.3": 1})
    open_trace(browser, service.url, succeeded(service.trace(duration_ms=10)))
    browser.click(".choose-base")
    browser.click(f".bases [data-key='{base['id']}'] a")

    browser.wait_for_text(".comparison", "15 ms+5 ms · +50.0%")
    assert len(browser.texts(".comparison .chart")) == 2
    assert browser.texts(".comparison .ops tbody tr:first-child > *") == [
        "all-reduce.2",
        "",
        "+5 ms",
        "2 ms",
        "7 ms",
    ]
    browser.driver.back()
    wait_until(lambda: not browser.texts(".comparison"), "Back to end the comparison")
    browser.driver.forward()
    browser.driver.refresh()
    browser.wait_for_text(".comparison", "all-reduce.2")


def test_older_traces_are_a_page_away_and_an_unknown_one_says_so(browser, service):
    for number in range(11):
        service.start_trace(delay_ms=3_600_000, session_id=f"trace-{number}")
    browser.open(service.url)
    browser.click(".older")

    browser.wait_for_texts("#history strong", ["trace-0"])
    browser.driver.refresh()
    browser.wait_for_texts("#history strong", ["trace-0"])
    browser.click(".newer")
    browser.wait_for_text("#history strong", "trace-10")
    for wrong in "absent", ".", "..", "a/b", "%":
        browser.open(f"{service.url}/#{wrong}")
        browser.wait_for_text("#detail", f"There is no trace {wrong}. It")


def test_the_viewer_buttons_hand_the_trace_over(browser, serve, host):
    service = serve("--target", host.url, "--xprof-url", "http://127.0.0.1:1")
    trace = succeeded(service.trace(duration_ms=10))
    open_trace(browser, service.url, trace)
    # A blank frame plays Perfetto, which is slow to load: it misses the first two PINGs.
    browser.run("""
        const source = document.body.appendChild(document.createElement('iframe')).contentWindow;
        let pings = 0;
        window.open = (url) => (window.opened = url, source);
        source.postMessage = (data, origin) => {
            if (data.perfetto)
                window.handed = [pings, origin, [...new Uint8Array(data.perfetto.buffer)]];
            else if (++pings > 2)
                dispatchEvent(new MessageEvent('message', {data: 'PONG', origin, source}));
        };
    """)
    browser.click("[data-action=perfetto]")
    pings, origin, content = wait_until(lambda: browser.run("return window.handed"))

    assert (pings, origin) == (3, "https://ui.perfetto.dev")
    assert browser.run("return window.opened") == origin
    events = json.loads(gzip.decompress(bytes(content)))["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == service.summary(trace)["events"]
    assert browser.find("a[target]").get_attribute("href") == trace["output"]["xprof_url"]


def test_rules_say_when_they_fired_or_why_not(browser, service):
    for rule in [
        {"name": "baseline", "every_ms": 1000, "trace": {"duration_ms": 10}},
        {"name": "lost", "every_ms": 1000, "trace": {"target": "absent"}},
        {"name": "slowdown", "slow_step": {"factor": 1.5, "steps": 3}, "trace": {}},
    ]:
        service.post("/rules", rule).expect(201)
    browser.open(service.url)

    browser.wait_for_text("#rules [data-key=lost] .skipped", "absent")
    browser.wait_for_text("#rules [data-key=slowdown]", "not fired yetafter 3 steps over 1.5")
    browser.find("#rules [data-key=baseline] a time")
    browser.click("#rules [data-key=baseline] a")
    browser.wait_for_text(".heading .labels", "rule=baseline")


def test_a_target_shows_the_step_time_of_its_job(browser, serve, demo_job):
    service = serve()
    demo_job(service=service)
    browser.open(service.url)

    assert "1 host" in browser.wait_for_text(".jobs li", "s a step")


def test_it_says_when_only_one_pathways_worker_was_traced(browser, serve, proxy, storage):
    flags = "--allow-proxy-session", "--log-dir", "gs://bucket/logs", "--gcs", "off"
    service = serve("--target", proxy.url, *flags, env=storage.env)
    open_trace(browser, service.url, succeeded(service.trace(duration_ms=10)))

    browser.wait_for_text(".heading", "only one worker")
    assert browser.texts(".output small") == ["not verified"]
    assert shown_command(browser, "View") == "xprof --logdir gs://bucket/logs"
    browser.wait_for_text(".no-summary", "did not read its files")
    assert browser.texts(".choose-base") == []


def test_it_tells_of_a_lost_service_and_recovers(browser, service):
    open_ready(browser, service.url)
    service.stop()
    browser.wait_for_text("#connection", "does not answer. This is how things stood")
    assert float(browser.find(".layout").value_of_css_property("opacity")) < 1
    assert browser.texts("#take .primary[aria-disabled=true]")
    service.start()

    browser.wait_for_texts("#connection", [""])
    assert browser.find(".layout").value_of_css_property("opacity") == "1"
    assert "does not answer" not in browser.texts("body")[0]


def test_it_works_under_a_path_prefix(browser, service, keep):
    ingress = keep(PrefixProxy(service))
    open_ready(browser, f"{ingress.url}/tools/pathprof/")
    browser.fill("[name=length]", "10\n")

    browser.wait_for_text(".ops", "fusion.1")
    assert f"{ingress.url}/tools/pathprof/traces" in shown_command(browser, "Repeat")
    download = browser.find(".files a").get_attribute("href").removeprefix(ingress.url)
    assert Client(ingress.port).get(download).status == 200


def test_it_follows_the_theme(browser, service):
    open_ready(browser, service.url)

    def brightness(theme, part):
        browser.use_theme(theme)
        colour = browser.run("return getComputedStyle(document.body)[arguments[0]]", part)
        return sum(json.loads(f"[{colour[4:-1]}]")) / 3

    assert brightness("dark", "backgroundColor") < 50 < 200 < brightness("dark", "color")
    assert brightness("light", "color") < 50 < 200 < brightness("light", "backgroundColor")


def post_from_page(browser, url, **options):
    """The status that the page's script sees: 0 if it is hidden, None if the browser refuses."""
    options |= {"method": "POST", "body": '{"duration_ms": "10"}'}
    return browser.run("return fetch(...arguments).then((r) => r.status, () => null)", url, options)


def test_a_page_on_another_origin_takes_a_trace_only_when_allowed(browser, serve, host, keep):
    allowed, foreign = keep(OtherSite()), keep(OtherSite())
    service = serve("--target", host.url, "--cors-origin", allowed.url)
    grafana = {
        "Content-Type": "application/json",
        "X-Grafana-Action": "1",
        "X-Grafana-Device-Id": "abc",
    }

    browser.open(foreign.url)
    assert post_from_page(browser, f"{service.url}/traces", headers=grafana) is None
    # This one needs no preflight, so it reaches the service, which must refuse it.
    assert post_from_page(browser, f"{service.url}/traces", mode="no-cors") == 0
    assert service.traces() == []
    assert all("CORS" in error for error in browser.errors())

    browser.open(allowed.url)
    assert post_from_page(browser, f"{service.url}/traces?wait", headers=grafana) == 201
    [trace] = service.traces()
    succeeded(trace)
