"""One answer, as the terminal, the status page, the report and a notebook each show it."""

import json
import shutil

import pathprof
import pytest
from harness import ROOT, ask_pathprof, run_pathprof, succeeded
from standins import make_xspace

pytest_plugins = ["browser"]

MARKUP = "</script><!--<img src=x onerror=alert(1)>"
BASE = make_xspace(steps=12, ops_ms={"fusion.1": 6, "all-reduce.2": 2, MARKUP: 1})
SLOWER = make_xspace(steps=12, ops_ms={"fusion.1": 6, "all-reduce.2": 12, MARKUP: 1})


@pytest.fixture
def files(tmp_path):
    paths = tmp_path / "base.xplane.pb", tmp_path / "<new>.xplane.pb"
    for path, data in zip(paths, (BASE, SLOWER), strict=True):
        path.write_bytes(data)
    return paths


def bar_widths(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.getBBox().width)"
    return browser.run(script, f"{selector} .stacked rect")


def test_the_text_opens_with_the_verdict_and_then_one_bar(files):
    lines = run_pathprof("summary", files[1]).stdout.splitlines()
    assert lines[0] == ask_pathprof("summary", files[1])["verdict"]
    assert [lines[2].count(block) for block in "█▓▒·"] == [18, 30, 0, 2]  # Of 50, for 20 ms.

    lines = run_pathprof("compare", *files).stdout.splitlines()
    assert lines[0] == ask_pathprof("compare", *files)["verdict"]
    assert [line.count("▓") for line in lines[2:4]] == [5, 30]
    assert any(line.split()[:4] == ["+10.000", "2.000", "12.000", "all-reduce.2"] for line in lines)


def test_the_gate_stops_only_a_slower_step_and_never_passes_blind(files, tmp_path):
    short = tmp_path / "short.xplane.pb"
    short.write_bytes(make_xspace(steps=1))

    def gate(*paths):
        return run_pathprof("compare", "--fail-over=5", *paths)

    assert (gate(*files).returncode, gate(*files[::-1]).returncode) == (3, 0)
    blind = gate(files[0], short)
    assert blind.returncode == 1 and "too few whole steps" in blind.stderr


def test_the_page_and_a_notebook_put_the_verdict_and_the_bar_first(browser, service, host):
    host.data = SLOWER
    trace = succeeded(service.trace(duration_ms=10))
    verdict = service.summary(trace)["verdict"]
    browser.open(f"{service.url}/#{trace['id']}")

    browser.wait_for_texts(".heading + .answer > .verdict:first-child", [verdict])
    widths = bar_widths(browser, ".answer")
    assert [20 * width / sum(widths) for width in widths] == pytest.approx([7, 12, 0, 1], abs=0.02)

    shown = pathprof.Client(service.url).summary(trace["id"])._repr_html_()
    browser.open("about:blank")
    browser.run("document.body.innerHTML = arguments[0]", shown)
    with browser.frame():
        browser.wait_for_texts("article > .answer:first-child > .verdict", [verdict])
        browser.wait_for_text(".legend", "Collectives60.0%")
        assert browser.texts("img") == []


def test_the_report_opens_from_a_file_and_loads_nothing(browser, files, tmp_path):
    report = tmp_path / "report.html"
    assert run_pathprof("report", "-o", report, "--base", *files).returncode == 0
    verdicts = [
        ask_pathprof("compare", *files)["verdict"],
        ask_pathprof("summary", files[1])["verdict"],
    ]
    browser.open(report.as_uri())

    browser.wait_for_text(".ops", MARKUP)
    assert browser.texts(".verdict") == verdicts
    assert browser.texts("h1") == [str(files[1])]
    assert len(bar_widths(browser, ".comparison")) == 8
    assert browser.texts("img") == []
    assert browser.run("return performance.getEntriesByType('resource')") == []

    browser.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        browser.driver.refresh()
        assert browser.texts(".ops") == [] and browser.texts(".verdict") == verdicts
    finally:
        browser.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_a_summary_that_1_0_stored_is_shown_for_what_it_is(browser, serve):
    service = serve("--shutdown-grace-ms=0", start=False)
    service.data_dir.mkdir(parents=True)
    shutil.copyfile(ROOT / "tests/fixtures/1.0.0.db", service.data_dir / "pathprof.db")
    service.start()
    first, *_, last = json.loads((ROOT / "tests/fixtures/1.0.0.json").read_text())["summaries"]
    browser.open(f"{service.url}/#{first}?base={last}")

    browser.wait_for_text(".outdated", "An earlier release made this summary")
    browser.wait_for_text(".comparison", "fusion.1")
    assert "fusion.1" in pathprof.Client(service.url).compare(first, last)._repr_html_()
    for word in "null", "undefined", "NaN":
        assert word not in "".join(browser.texts("article > :is(.tiles, .ops, .comparison)"))
