"""Headless Chromium, for pages that are opened as files."""
import contextlib
import os
import shutil
from pathlib import Path

from harness import HANG_SECONDS
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage"]

# A view is whole once its lists have followed their size, which takes frames.
SETTLE = """const done = arguments[0], frame = () => new Promise(requestAnimationFrame);
(async () => {
  do await frame();
  while (!document.querySelector("main[data-view]") || document.querySelector("[aria-busy]"));
  await frame(); await frame(); done();
})();"""


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, page, route=""):
        self.driver.get("about:blank")
        self.driver.get(f"{Path(page).absolute().as_uri()}#{route}")
        self.settle()

    def settle(self):
        self.driver.execute_async_script(SETTLE)

    def resize(self, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def until(self, condition):
        return WebDriverWait(self.driver, HANG_SECONDS, 0.02).until(lambda _: condition())

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find(self, selector, text=""):
        """Waits for the first element that has `text` in it."""
        return self.until(lambda: self.evaluate(
            "[...document.querySelectorAll(arguments[0])]"
            ".find(element => element.textContent.includes(arguments[1]))", selector, text))

    def click(self, selector, text=""):
        self.find(selector, text).click()
        self.settle()

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)
        self.settle()

    def choose(self, label, text):
        menu = self.find(f"select[aria-label='{label}']")
        menu.find_element(By.XPATH, f"option[contains(., '{text}')]").click()
        self.settle()

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])]"
                             ".map(element => element.textContent)", selector)

    def rows(self, selector):
        """The text of each child of each element."""
        return self.evaluate("[...document.querySelectorAll(arguments[0])]"
                             ".map(row => [...row.children].map(cell => cell.textContent))",
                             selector)

    def complaints(self):
        """What the console has got since the last call; that includes breaches of the policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):  # It refuses root otherwise.
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.set_script_timeout(HANG_SECONDS)
        yield Browser(driver)
