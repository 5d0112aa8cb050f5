"""A headless browser, driven through its WebDriver interface on the loopback address.

L3FBENCH_TEST_BROWSER=firefox chooses Firefox and geckodriver in place of Chromium and chromedriver.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection

from tests.programs import require_programs

IS_FIREFOX = os.environ.get("L3FBENCH_TEST_BROWSER") == "firefox"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]
# geckodriver turns updates and telemetry off. These stop all other traffic, and save downloads unasked.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
CONTROL = "\ue009"


def _capabilities(folder):
    downloads = str(folder / "downloads")
    if IS_FIREFOX:
        options = {
            "binary": shutil.which("firefox-esr") or shutil.which("firefox"),
            "args": ["-headless"],
            "prefs": PREFERENCES | {"browser.download.dir": downloads},
        }
        return {"moz:firefoxOptions": options}
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    options = {
        "binary": shutil.which("chromium"),
        "args": [*FLAGS, f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * as_root],
        "prefs": {"download.default_directory": downloads},
    }
    return {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}


def wait_until(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Browser:
    def __init__(self, port, folder):
        self.connection, self.session = HTTPConnection("127.0.0.1", port, timeout=120), "/session"
        self.downloads = folder / "downloads"
        self.downloads.mkdir()
        self.session += "/" + self.call("", capabilities={"alwaysMatch": _capabilities(folder)})["sessionId"]
        self.call("/window/rect", width=1280, height=1000)

    def call(self, path, verb="POST", **body):
        self.connection.request(verb, self.session + path, json.dumps(body) if verb == "POST" else None)
        response = self.connection.getresponse()
        value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def open(self, path):
        self.call("/url", url=path.as_uri())

    def evaluate(self, expression):
        """The value of an expression, in which `element(id)` is known. Firefox hides the page's own names."""
        script = f"const element = (id) => document.getElementById(id); return {expression}"
        return self.call("/execute/sync", script=script, args=[])

    def element(self, selector):
        return self.call("/element", using="css selector", value=selector)

    def click(self, selector):
        self.call(f"/element/{next(iter(self.element(selector).values()))}/click")

    def type(self, selector, keys):
        self.call(f"/element/{next(iter(self.element(selector).values()))}/value", text=keys)

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).textContent")

    def chosen(self, selector):
        """The text of a menu's selected option."""
        return self.evaluate(f"document.querySelector({selector!r}).selectedOptions[0].text")

    def place(self, selector, across=0.5, down=0.5):
        """Scroll an element into sight, and return the window's x and y at these shares of its size."""
        box = self.evaluate(
            f"((each) => (each.scrollIntoView({{block: 'nearest'}}), each.getBoundingClientRect()))"
            f"(document.querySelector({selector!r}))"
        )
        return {"x": round(box["x"] + across * box["width"]), "y": round(box["y"] + down * box["height"])}

    def act(self, device, *steps):
        self.call("/actions", actions=[{"type": device, "id": device, "actions": steps}])

    def scroll(self, place, down):
        self.act("wheel", {"type": "scroll", **place, "deltaX": 0, "deltaY": down})

    def press(self, place, times=1, button=0):
        """A click or a double click. The right button is 2."""
        clicks = [{"type": event, "button": button} for event in ("pointerDown", "pointerUp")] * times
        self.act("pointer", {"type": "pointerMove", **place}, *clicks)

    def drag(self, start, right, down):
        self.act(
            "pointer",
            {"type": "pointerMove", **start},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerMove", "x": round(start["x"] + right), "y": round(start["y"] + down)},
            {"type": "pointerUp", "button": 0},
        )

    def press_keys(self, keys):
        """Type into whatever has the focus, with all of the keys held down together."""
        self.act("key", *({"type": event, "value": key} for event in ("keyDown", "keyUp") for key in keys))

    def is_on_first_screen(self, selector):
        box = f"document.querySelector({selector!r}).getBoundingClientRect()"
        return self.evaluate(f"{box}.height > 0 && {box}.bottom + scrollY < 600")

    @contextmanager
    def second_tab(self):
        """Open this page in another tab too, and yield a function that switches to tab 0 or 1."""
        url, first = self.call("/url", "GET"), self.call("/window", "GET")
        handles = first, self.call("/window/new", type="tab")["handle"]

        def switch(index):
            self.call("/window", handle=handles[index])

        switch(1)
        try:
            self.call("/url", url=url)
            yield switch
        finally:
            switch(1)
            self.call("/window", "DELETE")
            switch(0)

    def screenshot(self, selector):
        """An element as the user sees it, as a PNG file's bytes."""
        self.place(selector)
        name = next(iter(self.element(selector).values()))
        return base64.b64decode(self.call(f"/element/{name}/screenshot", "GET"))

    def leave_and_return(self, other_page):
        """Go to another page and press Back, which loads this one afresh."""
        other_page.write_text("<title>Elsewhere</title>")
        # An unload handler keeps the page out of the back-forward cache.
        self.evaluate("addEventListener('unload', () => {})")
        self.open(other_page)
        self.call("/back")

    def messages(self):
        """What the pages have logged since the last call. geckodriver does not pass that on."""
        return [] if IS_FIREFOX else [entry["message"] for entry in self.call("/se/log", type="browser")]


@contextmanager
def running_browser(folder):
    program = "geckodriver" if IS_FIREFOX else "chromedriver"
    require_programs(program, *["chromium"] * (not IS_FIREFOX))
    # Firefox logs to the driver's output, which would fill a pipe.
    log = folder / "driver.log"
    with log.open("w") as output, subprocess.Popen([program, "--port=0"], stdout=output) as driver:
        try:
            started = re.compile(r"(?:started successfully on port |Listening on 127.0.0.1:)(\d+)\D")
            wait_until(lambda: started.search(log.read_text()))
            browser = Browser(int(started.search(log.read_text())[1]), folder)
            try:
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            driver.terminate()
