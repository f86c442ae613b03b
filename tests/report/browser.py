"""Real browsers, driven by Selenium, and a page in one of them."""

import os
import shutil
import time
from urllib.parse import parse_qsl

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.keys import Keys

HEIGHT = 800

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The page's policy forbids every request, so any attempt at one is a violation.
_WATCH = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(`${event.message} ${event.error?.stack}`));
  addEventListener("unhandledrejection", (event) => faults.push(`${event.reason} ${event.reason.stack}`));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
  console.error = (...words) => faults.push(words.join(" "));
}"""


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"These tests need {names[0]} on PATH."
    return found


def start(name, downloads):
    """In a time zone far from UTC, where a time that is read as local would show."""
    environment = os.environ | {"TZ": "Pacific/Auckland"}
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium", "chromium-browser", "google-chrome")
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in ["--headless", *_QUIET, *["--no-sandbox"] * as_root]:
            options.add_argument(flag)
        options.add_experimental_option(
            "prefs",
            {
                "download.default_directory": str(downloads),
                "profile.default_content_setting_values.automatic_downloads": 1,
            },
        )
        browser, service = (
            webdriver.Chrome,
            webdriver.ChromeService(_program("chromedriver"), env=environment),
        )
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = _program("firefox-esr", "firefox")
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("browser.download.alwaysOpenPanel", False)
        browser, service = (
            webdriver.Firefox,
            webdriver.FirefoxService(_program("geckodriver"), env=environment),
        )
    options.enable_bidi = True
    driver = browser(options, service)
    driver.script.add_preload_script(_WATCH)
    return driver


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return found


class Page:
    """Clicks and keys are real ones. Elements are named by CSS selectors."""

    def __init__(self, driver, width, downloads):
        self.driver, self.width, self._downloads = driver, width, downloads
        size = {"width": width, "height": HEIGHT}
        driver.browsing_context.set_viewport(context=driver.current_window_handle, viewport=size)

    def open(self, path, address="", ready="body[data-ready]"):
        self.close()
        self.driver.get(path.as_uri() + address)
        return self.wait_for(ready)

    def close(self):
        self.driver.switch_to.default_content()
        try:
            self.check()
        finally:
            self.driver.get("about:blank")

    def reload(self):
        self.check()
        self.driver.refresh()
        self.wait_for("body[data-ready]")

    def wait_for(self, selector):
        until(lambda: self.check() or self.all(selector))
        return self

    def check(self):
        assert not (faults := self.value("window.faults")), faults

    def value(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return self.value(
            "[...document.querySelectorAll(arguments[0])].map(node => node.innerText)", selector
        )

    def text(self, selector):
        return " ".join(self.texts(selector)[0].split())

    def cards(self):
        """Each card's members, by their whole names."""
        script = "[...document.querySelectorAll('.card')].map(c => [...c.querySelectorAll('.chip')].map(n => n.title))"
        return set(map(frozenset, self.value(script)))

    def address(self):
        return dict(parse_qsl(self.value("location.hash")[1:]))

    def box(self, selector):
        return self.value("document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def is_in_view(self, selector):
        return self.box("#bar")["bottom"] <= self.box(selector)["top"] < HEIGHT - 20

    def has_focus(self, selector):
        return self.value("document.activeElement.matches(arguments[0])", selector)

    def settle(self):
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def scroll_to(self, selector, block="center"):
        self.value(f"document.querySelector(arguments[0]).scrollIntoView({{block: '{block}'}})", selector)
        self.settle()

    def point(self, x, y, clicks=0):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(round(x), round(y))
        for _ in range(clicks):
            actions.pointer_action.click()
        actions.perform()

    def click(self, selector, times=1):
        if not self.value("Boolean(document.querySelector(arguments[0]).closest('#bar'))", selector):
            self.scroll_to(selector)
        box = self.box(selector)
        self.point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, times)

    def fill(self, selector, text):
        """As if it were pasted."""
        script = (
            "(node => { node.focus(); node.value = arguments[1]; node.dispatchEvent(new Event('input')) })"
        )
        self.value(f"{script}(document.querySelector(arguments[0]))", selector, text)
        self.settle()

    def select(self, selector, value):
        self.driver.execute_script("arguments[0].focus()", self.all(selector)[0])
        next(one for one in self.all(f"{selector} option") if one.get_property("value") == value).click()

    def press(self, key):
        webdriver.ActionChains(self.driver).send_keys(getattr(Keys, key)).perform()

    def pixel_of(self, chart, x, y):
        """Where plotly itself has put a point of a chart."""
        script = """(({ xaxis, yaxis }, box) => [
          box.x + xaxis._offset + xaxis.d2p(arguments[1]), box.y + yaxis._offset + yaxis.d2p(arguments[2]),
        ])(arguments[0]._fullLayout, arguments[0].getBoundingClientRect())"""
        return self.value(script, self.all(chart)[0], x, y)

    def saved(self, selector):
        """The bytes of the file that a button saves."""
        for old in self._downloads.iterdir():
            old.unlink()
        self.click(selector)

        def finished():
            files = list(self._downloads.iterdir())
            return len(files) == 1 and files[0].suffix in (".csv", ".png") and files[0].read_bytes()

        return until(finished)
