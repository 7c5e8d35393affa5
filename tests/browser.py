"""Headless Chromium, and what a person can do with the page in it."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Browser(webdriver.Chrome):
    def __init__(self, downloads):
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (chromium and driver):
            pytest.skip("It needs chromium and chromedriver on the PATH.")
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        options.arguments.extend(_FLAGS.split())
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        if os.geteuid() == 0:  # Its sandbox does not start as root.
            options.add_argument("--no-sandbox")
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        # Given the driver's path, Selenium downloads nothing.
        super().__init__(options, webdriver.ChromeService(driver))
        self.downloads = downloads

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def click(self, selector):
        self.one(selector).click()

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def asks_before_leaving(self):
        """The driver would answer the real question itself."""
        return self.execute_script(
            "return !dispatchEvent(new Event('beforeunload', {cancelable: true}))"
        )

    def press(self, *keys):
        webdriver.ActionChains(self, duration=0).send_keys(*keys).perform()

    def texts(self, selector):
        """Of the elements that are not hidden."""
        shown = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.execute_script(f"return {shown}.map(e => e.textContent)", selector)

    def until(self, condition):
        return WebDriverWait(self, 60, 0.05).until(lambda _: condition())

    def until_it_says(self, selector, text):
        self.until(lambda: any(text in each for each in self.texts(selector)))
