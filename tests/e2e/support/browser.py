"""Real Chromium, kept to loopback. A test module gets `browser` through `pytest_plugins`."""

import contextlib
import os
import shutil

import pytest
from harness import PATIENCE, wait_until
from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

_FLAGS = [
    "--headless=new",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1360,1000",
]


def start_chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # Chromium's sandbox refuses to run as root.
    for flag in _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    # Given the driver's path, Selenium looks for nothing to download.
    chromium = webdriver.Chrome(options, webdriver.ChromeService(driver))
    chromium.set_script_timeout(PATIENCE)
    return chromium


class Browser:
    """One tab. Elements are named by CSS selectors, and waited for."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get(url)

    def run(self, script, *arguments):
        """Runs a function body in the page, and awaits what it returns."""
        return self.driver.execute_script(script, *arguments)

    def find(self, selector, then=lambda element: element):
        def attempt():
            try:
                return [then(self.driver.find_element(By.CSS_SELECTOR, selector))]
            except (NoSuchElementException, StaleElementReferenceException):
                return None

        return wait_until(attempt, selector)[0]

    def click(self, selector):
        self.find(f"{selector}:not(:disabled, [aria-disabled=true])", lambda found: found.click())

    def tap(self, x, y):
        """A click on whatever lies at that point of the window."""
        for kind in "mousePressed", "mouseReleased":
            event = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def drag(self, selector, start, end):
        """Across an element, between two shares of its width."""
        self.run("arguments[0].scrollIntoView({block: 'center'})", self.find(selector))
        box = self.box(selector)
        for kind, share in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            place = {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
            event = {"type": kind, "button": "left", "clickCount": 1} | place
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def box(self, selector):
        """Where the first match lies in the window."""
        self.find(selector)
        script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return self.run(script, selector)

    def middle(self, selector):
        box = self.box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def is_in_view(self, selector):
        box = self.box(selector)
        return (
            box["height"] > 0
            and box["top"] >= -1
            and box["bottom"] <= self.run("return innerHeight") + 1
        )

    def answer(self, yes):
        """Answers the page's question, and returns it."""
        alert = self.driver.switch_to.alert
        question = alert.text
        (alert.accept if yes else alert.dismiss)()
        return question

    @contextlib.contextmanager
    def frame(self):
        """Looks into the page's frame."""
        self.driver.switch_to.frame(self.find("iframe"))
        try:
            yield
        finally:
            self.driver.switch_to.default_content()

    def reopen(self):
        """Opens the address afresh, as a colleague would."""
        address = self.driver.current_url
        self.open("about:blank")
        self.open(address)

    def fill(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def choose(self, selector, value):
        self.find(f"{selector} option[value='{value}']")
        Select(self.find(selector)).select_by_value(value)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def texts(self, selector):
        """The text of each match, now."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def wait_for_text(self, selector, part):
        """Returns the text of the first match that holds `part`."""
        return wait_until(
            lambda: next((text for text in self.texts(selector) if part in text), None),
            f"{part!r} in {selector}",
        )

    def wait_for_texts(self, selector, texts):
        try:
            wait_until(lambda: self.texts(selector) == texts)
        finally:
            assert self.texts(selector) == texts

    def use_screen(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def use_theme(self, theme):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def errors(self):
        """Uncaught exceptions and breaches of the page's policy, since the last call."""
        log = self.driver.get_log("browser")
        return [entry["message"] for entry in log if entry["source"] != "network"]


@pytest.fixture(scope="session")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    """Fails the test if the page logged an error."""
    tab = Browser(chromium)
    tab.use_screen(1280, 900)
    yield tab
    errors = tab.errors()
    tab.open("about:blank")
    assert errors == []
