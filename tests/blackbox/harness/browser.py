"""Headless browsers, driven as a person would: by the words on the page, with clicks and keys."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver import Keys
from selenium.webdriver.chrome.service import Service as ChromeService
from selenium.webdriver.common.by import By
from selenium.webdriver.firefox.service import Service as FirefoxService

from harness.process import ROOT, wait_until

# Leads to loopback, but Chromium treats it as any remote server without TLS.
REMOTE_HOST = "saker.test"
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    # These keep the browser from reaching for anything but the server under test.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {REMOTE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
# Likewise: every name leads nowhere.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
REDRAWN = (
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)
# What can be seen and used: the latest dialog covers the rest of the page.
VISIBLE = """[...([...document.querySelectorAll("dialog[open]")].at(-1) ?? document)
    .querySelectorAll(arguments[0])].filter((element) => element.checkVisibility())"""
# Timers of up to `hurried` ms run five times as fast, and performance.now() can be stopped and moved by hand.
CLOCK = """{
    const [later, now] = [setTimeout, performance.now.bind(performance)];
    globalThis.testClock = {hurried: 2000, stoppedAt: null};
    globalThis.setTimeout = (run, ms = 0) => later(run, ms <= testClock.hurried ? ms / 5 : ms);
    performance.now = () => testClock.stoppedAt ?? now();
}"""


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{ROOT}/build/tools/bin")
    assert path, f"{name} is not on the PATH: run `make deps`, or `make deps-current` for Firefox"
    return path


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script
        self.open = driver.get

    def texts(self, selector):
        return self.run(f"return {VISIBLE}.map((element) => element.textContent)", selector)

    def expect(self, selector, *wanted):
        """Waits until the selector's elements hold exactly these texts."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.texts(selector) == list(wanted))
            return
        assert self.texts(selector) == list(wanted)

    def expect_words(self, selector, *phrases):
        def missing():
            text = " ".join(self.texts(selector))
            return [(phrase, text) for phrase in phrases if phrase not in text]

        with contextlib.suppress(AssertionError):
            wait_until(lambda: not missing())
            return
        assert missing() == []

    def find(self, selector, text=None):
        """Waits for an element, which may be picked by its first words."""
        script = f"""return {VISIBLE}.find((element) =>
            !element.disabled && (arguments[1] === null || element.firstChild?.data === arguments[1]))"""
        return wait_until(lambda: self.run(script, selector, text), f"{selector} {text or ''}")

    def click(self, text=None, selector="a, button, label"):
        def clicked():
            with contextlib.suppress(*REDRAWN):
                self.find(selector, text).click()
                return True

        wait_until(clicked, f"a click on {text or selector}")

    def type(self, selector, text):
        """A line end at its end presses Enter."""
        field = self.find(selector)
        field.clear()
        field.send_keys(text.removesuffix("\n"), *[Keys.ENTER] * text.endswith("\n"))

    def value(self, selector):
        return self.find(selector).get_property("value")

    def press(self, *keys):
        """Sends keys to whatever has the focus."""
        self.driver.switch_to.active_element.send_keys(*keys)

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))


class Chromium(Browser):
    """Its pages have a clock that the test can drive."""

    def __init__(self, profile):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        options.accept_insecure_certs = True
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in (*CHROMIUM_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)):
            options.add_argument(flag)
        super().__init__(webdriver.Chrome(service=ChromeService(program("chromedriver")), options=options))
        self.command = self.driver.execute_cdp_cmd
        self.command("Page.addScriptToEvaluateOnNewDocument", {"source": CLOCK})

    def emulate(self, width=1280, height=1000, scheme="light"):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.command("Emulation.setDeviceMetricsOverride", screen)
        self.command(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )

    def pass_time(self, seconds):
        """Stops the page's clock, moves it on, and has the page read again, as it does when it is shown."""
        script = """testClock.stoppedAt = performance.now() + arguments[0];
            document.dispatchEvent(new Event("visibilitychange"))"""
        self.run(script, seconds * 1000)

    def errors(self):
        """Script errors and breaches of the security policy since the last call. A 4xx reply is neither."""
        entries = self.driver.get_log("browser")
        return [entry for entry in entries if entry["level"] == "SEVERE" and entry["source"] != "network"]


class Firefox(Browser):
    def __init__(self, folder):
        options = webdriver.FirefoxOptions()
        options.binary_location = program("firefox-esr")
        options.add_argument("--headless")
        for name, value in FIREFOX_PREFERENCES.items():
            options.set_preference(name, value)
        environment = os.environ | {"HOME": str(folder), "TMPDIR": str(folder)}
        service = FirefoxService(program("geckodriver"), log_path=str(folder / "log"), env=environment)
        super().__init__(webdriver.Firefox(service=service, options=options))
