"""Chromium, driven with real clicks and keys through chromedriver's WebDriver protocol."""

import base64
import http.client
import json
import os
import re
import subprocess

from . import TIMEOUT, kill_group, spawn, wait_until

FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--hide-scrollbars", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (os.geteuid() == 0),
)
TAB, ENTER, SHIFT, LEFT, END = "\ue004", "\ue007", "\ue008", "\ue012", "\ue010"


class Browser:
    """Its files go into `folder`. `with` closes it."""

    def __init__(self, folder, width=1280, height=800):
        log = folder / "chromedriver.log"
        with open(log, "w", encoding="utf-8") as stream:
            self.driver = spawn(["chromedriver", "--port=0"], stdout=stream, stderr=subprocess.DEVNULL)
        self.session = ""
        try:
            started = r"successfully on port (\d+)"
            self.port = wait_until(lambda: re.search(started, log.read_text()), "chromedriver")[1]
            options = {"args": [*FLAGS, f"--user-data-dir={folder}/browser"]}
            wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
            self.session = "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]
            self.resize(width, height)
        except BaseException:
            kill_group(self.driver)
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        kill_group(self.driver)

    def call(self, path, **body):
        connection = http.client.HTTPConnection(f"127.0.0.1:{self.port}", timeout=3 * TIMEOUT)
        try:
            connection.request("POST", f"/session{self.session}{path}", json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value
        return value

    def devtools(self, command, **parameters):
        return self.call("/goog/cdp/execute", cmd=command, params=parameters)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)

    def open(self, address):
        self.call("/url", url=address)

    def value(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def texts(self, selector):
        """Of the elements that can be seen."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(e => e.checkVisibility()).map(e => e.textContent)")

    def box(self, selector):
        """Where the element is, after scrolling to it."""
        element = f"document.querySelector({json.dumps(selector)})"
        return self.value(f"{element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect()")

    def drag(self, selector, begin=0.5, end=0.5):
        """Between two fractions of the element's width. The pointer then leaves it."""
        box = self.box(selector)
        y = round(box["y"] + box["height"] / 2)
        first, last = ({"type": "pointerMove", "x": round(box["x"] + box["width"] * part), "y": y}
                       for part in (begin, end))
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        steps = [first, down, last, up, {"type": "pointerMove", "x": 0, "y": 0}]
        self.call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    click = drag

    def press(self, keys, holding=""):
        steps = [("keyDown", key) for key in holding]
        steps += [(kind, key) for key in keys for kind in ("keyDown", "keyUp")]
        steps += [("keyUp", key) for key in holding]
        actions = [{"type": kind, "value": key} for kind, key in steps]
        self.call("/actions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def complaints(self):
        """What has reached the console, such as errors and refused requests."""
        return [entry["message"] for entry in self.call("/se/log", type="browser")]

    def photograph(self, path):
        path.write_bytes(base64.b64decode(self.devtools("Page.captureScreenshot")["data"]))
