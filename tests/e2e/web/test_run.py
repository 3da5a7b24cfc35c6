"""A run's page, and the report that shows the same."""

import html
import re

import pytest
from accounts import RECORDINGS
from harness import run_pathprof, wait_until
from selenium.webdriver.common.keys import Keys
from standins import MadeUpRun, OldJob

pytest_plugins = ["browser"]

MARKUP = "</script><img src=x onerror=alert(1)>"
DAY = 24 * 3600


def night(loader="load_batch"):
    """Is killed, goes back to a checkpoint, hangs, pauses three times, and fails."""
    run = MadeUpRun("resnet50", loader=loader).start()
    run.train(400).save().train(400).save().train(200).kill()
    run.start(after_ms=60_000, restoring=800).train(200).pause(1500).train(200).save()
    for _ in range(3):
        run.train(100).pause(40)
    return run.train(50).fail("corrupt record")


@pytest.fixture
def service(serve):
    return serve()


def open_run(browser, service, run, query=""):
    browser.open(f"{service.url}/#?run={run['id']}{query}")
    browser.find(".timeline")


def across(browser, selector):
    """[left, right] of each match, as shares of the timeline's width."""
    script = """
        const boxes = [...document.querySelectorAll(arguments[0])].map((e) => e.getBBox());
        return boxes.map(({x, width}) => [x / 1000, (x + width) / 1000]);
    """
    return browser.run(script, selector)


def calls(browser):
    return [title.split(" (")[0] for title in browser.texts(".frame title")]


def check_night(browser, run, loader):
    browser.wait_for_texts(".answer .verdict", [run["verdict"]])
    assert "ValueError: corrupt record" in run["verdict"]
    assert browser.texts(".losses .finding") == [loss["message"] for loss in run["findings"]]
    assert browser.texts(".loss span") == ["stalled", "redone steps", "restarts"]
    assert browser.texts(".attempts .name") == ["2. failed", "1. killed"]
    assert browser.texts(".lives .ending") == ["", ""] and len(browser.texts(".saves .mark")) == 4
    assert re.fullmatch(r"\d+ min \d+ s", browser.texts(".answer .figure")[0])

    # The first attempt takes 3 s to start, 400 s for its steps and 1 s for its saves.
    redone, restart, stall = (
        [
            share * run["wall_ms"] / 1000
            for share in across(browser, f".headings .part-{name}_ms")[0]
        ]
        for name in ("redone", "restart", "stall")
    )
    assert redone + restart + stall == pytest.approx([324, 404, 404, 464, 547, 697], abs=5)
    assert browser.texts(".steps p") == ["Step time, 0 to 1.2 s · grey is longer, up to 2 min 30 s"]
    pauses = across(browser, ".troubles .warn")
    assert len(pauses) == 3 and all(right - left < 0.01 for left, right in pauses)
    assert browser.texts(".incidents strong") == ["crash", "slow steps", "stall", "crash"]

    assert browser.texts(".flame .legend div")[0] == "Devices idle2 min 50 s"
    assert "idle: 0.0%" in browser.wait_for_text(".frame title", "train.py:90")
    browser.drag(".lanes", 0.62, 0.72)
    browser.wait_for_texts(".stretch .legend div", ["Stall100.0%"])
    assert calls(browser) == ["main", "train", loader]
    assert browser.texts("img") == []


def test_a_run_shows_what_it_lost_and_when_and_a_stretch_has_a_link(browser, service):
    run = night().import_into(service)
    open_run(browser, service, run)
    check_night(browser, run, "load_batch")

    browser.click(".frame[data-frame^=load_batch]")
    stretch = browser.texts(".stretch h3")
    browser.reopen()
    browser.wait_for_texts(".stretch h3", stretch)
    assert calls(browser) == ["load_batch"]
    browser.click("button[data-frame]")
    browser.click("[data-whole]")
    assert calls(browser) == ["<module>", "main", "train", "load_batch", "train"]

    browser.find(".lanes").send_keys(Keys.RIGHT)
    browser.wait_for_text(".stretch .legend", "Start-up")
    assert "<module>" in calls(browser)
    browser.press(Keys.RIGHT)
    browser.wait_for_texts(".stretch .legend div", ["Compute100.0%"])


def test_the_report_of_a_recording_shows_the_same_in_a_notebooks_frame(browser, service, tmp_path):
    made = night(MARKUP)
    run = made.import_into(service)
    (tmp_path / "night.pathprof").write_bytes(made.file())
    report = run_pathprof("report", tmp_path / "night.pathprof", "-o", "-").stdout
    (tmp_path / "report.html").write_text(report)
    browser.open((tmp_path / "report.html").as_uri())
    check_night(browser, run, MARKUP)
    assert browser.run("return performance.getEntriesByType('resource')") == []

    served = html.escape(service.get(f"/runs/{run['id']}/report").text)
    frame = f'<iframe sandbox=allow-scripts width=640 height=800 srcdoc="{served}"></iframe>'
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{frame}")
    browser.open((tmp_path / "notebook.html").as_uri())
    with browser.frame():
        browser.find(".lanes").send_keys(Keys.RIGHT)
        browser.wait_for_text(".stretch .legend", "Start-up")
        assert browser.run("return document.documentElement.scrollWidth <= innerWidth")


def test_two_runs_are_compared_on_the_page_and_in_its_report(browser, service, tmp_path):
    base = MadeUpRun("monday").start().train(200).finish().import_into(service)
    run = MadeUpRun("tuesday").start().train(200, loading=4).finish().import_into(service)
    verdict = service.get(f"/runs/{run['id']}/compare?base={base['id']}").json["verdict"]
    open_run(browser, service, run)
    browser.click(".choose-base")
    browser.click(".bases a")
    browser.wait_for_text(".comparison h3", "Against monday")
    browser.reopen()

    browser.wait_for_texts(".comparison .verdict", [verdict])
    rows = browser.texts(".comparison tbody tr")
    assert "Host+49.1 pts0.0%49.1%" in rows
    report = browser.find(".report-link").get_attribute("href").removeprefix(service.url)
    (tmp_path / "report.html").write_bytes(service.get(report).body)
    browser.open((tmp_path / "report.html").as_uri())
    browser.wait_for_texts(".comparison tbody tr", rows)

    service.delete(f"/runs/{base['id']}").expect(204)
    open_run(browser, service, run, f"&base={base['id']}")
    browser.wait_for_text(".no-base", "has been deleted")


def test_a_real_recording_is_imported_and_fits_a_phone(browser, service):
    browser.use_screen(390, 760)
    browser.open(service.url)
    browser.find("[data-action=choose-file]")
    browser.find("#upload").send_keys(str(RECORDINGS / "linen.pathprof"))

    browser.wait_for_text(".frame.own title", "log_metrics")
    cut = """
        return [...document.querySelectorAll('html, th, .card')]
            .filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.outerHTML.slice(0, 80))
    """
    assert browser.run(cut) == []
    assert not re.search("undefined|null|NaN", browser.texts("main")[0])


def test_a_month_is_drawn_from_as_few_slices_as_a_minute(browser, service):
    job = OldJob(service, 30 * DAY)
    job.tell(2 * DAY)
    run = {"id": wait_until(lambda: service.targets()["default"]["run"])}
    open_run(browser, service, run)

    assert browser.texts(".answer .figure")[0] == "30 d"
    assert len(service.get(f"/runs/{run['id']}/timeline").json["slices"]) == 240
    assert calls(browser) == ["train", "load_batch", "train"]
