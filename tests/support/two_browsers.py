"""The little that the tests of pages ask of a browser, in Chromium and in Firefox.

Playwright needs its own build of Firefox, so the system's is driven over WebDriver BiDi.
"""

import base64
import json
import shutil
import subprocess
from contextlib import contextmanager
from copy import copy

import pytest
from websockets.sync.client import connect

from support.browser import open_page
from support.studies import free_port, is_listening, wait_for

PAPER = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94)}  # centimetres
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}

KEY_CODES = {
    "Backspace": "\ue003",
    "Enter": "\ue006",
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
}


def _centre(browser, selector):
    """Where the element lies on the screen, once it is scrolled into view."""
    element = f"document.querySelector({json.dumps(selector)})"
    browser.evaluate(f"{element}.scrollIntoView({{block: 'nearest'}})")
    box = browser.evaluate(f"{element}.getBoundingClientRect().toJSON()")
    assert box["width"], f"{selector} is hidden"
    return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)


class Chromium:
    def __init__(self, page):
        self.page = page

    @contextmanager
    def tab(self, first_script=""):
        """A new tab, in which `first_script` runs before each page's own."""
        with self.page.context.new_page() as page:
            errors = []
            page.add_init_script(first_script or ";")
            page.on("dialog", lambda box: box.accept())
            page.on("pageerror", lambda error: errors.append(error))
            yield Chromium(page)
        assert not errors

    def key_down(self, key):
        self.page.keyboard.down(key)

    def key_up(self, key):
        self.page.keyboard.up(key)

    def click(self, selector, times=1):
        self.page.mouse.click(*_centre(self, selector), click_count=times)

    def download(self, selector):
        """The name and content of the file that a click saves."""
        with self.page.expect_download() as started:
            self.click(selector)
        return started.value.suggested_filename, started.value.path().read_bytes()

    def screenshot(self):
        return self.page.screenshot()

    def open(self, path, width, height):
        self.page.unroute("**/*")
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.goto(path.as_uri())

    def reload(self):
        self.page.reload()

    def evaluate(self, expression):
        return self.page.evaluate(expression)

    def pdf(self, paper):
        return self.page.pdf(format=paper)


class Firefox:
    def __init__(self, socket, downloads):
        self.socket, self.downloads = socket, downloads
        self._ask("session.new", capabilities={})
        self.context = self._ask("browsingContext.getTree")["contexts"][0]["context"]

    @contextmanager
    def tab(self, first_script=""):
        """A new tab, in which `first_script` runs before each page's own."""
        tab = copy(self)
        tab.context = self._ask("browsingContext.create", type="tab")["context"]
        function = f"() => {{ {first_script} }}"
        self._ask("script.addPreloadScript", functionDeclaration=function, contexts=[tab.context])
        try:
            yield tab
        finally:
            tab._of_page("close")

    def _act(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._ask("input.performActions", context=self.context, actions=[source])

    def key_down(self, key):
        self._act("key", {"type": "keyDown", "value": KEY_CODES.get(key, key)})

    def key_up(self, key):
        self._act("key", {"type": "keyUp", "value": KEY_CODES.get(key, key)})

    def click(self, selector, times=1):
        x, y = _centre(self, selector)
        press = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self._act("pointer", {"type": "pointerMove", "x": x, "y": y}, *press * times)
        self._ask("input.releaseActions", context=self.context)  # which ends the count of clicks

    def download(self, selector):
        """The name and content of the file that a click saves."""
        self.click(selector)
        wait_for(lambda: [file.stat().st_size > 0 for file in self.downloads.glob("*.csv")] == [1])
        (file,) = self.downloads.glob("*.csv")
        content = file.read_bytes()
        file.unlink()
        return file.name, content

    def screenshot(self):
        return base64.b64decode(self._of_page("captureScreenshot")["data"])

    def _ask(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self.socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def _of_page(self, command, **parameters):
        return self._ask(f"browsingContext.{command}", context=self.context, **parameters)

    def open(self, path, width, height):
        self._of_page("setViewport", viewport={"width": width, "height": height})
        self._of_page("navigate", url=path.as_uri(), wait="complete")

    def reload(self):
        self._of_page("reload", wait="complete")

    def evaluate(self, expression):
        code, target = f"JSON.stringify(({expression}) ?? null)", {"context": self.context}
        found = self._ask("script.evaluate", expression=code, target=target, awaitPromise=False)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def pdf(self, paper):
        size = dict(zip(("width", "height"), PAPER[paper], strict=True))
        return base64.b64decode(self._of_page("print", page=size, shrinkToFit=False)["data"])


@contextmanager
def start(name, folder):
    """`folder` is an empty one, for the browser's files."""
    if name == "chromium":
        (folder / "blank.html").write_text("")
        with open_page(folder / "blank.html") as page:
            yield Chromium(page)
        return
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox on PATH")
    downloads = folder / "downloads"
    downloads.mkdir()
    saving = {"dir": str(downloads), "folderList": 2, "alwaysOpenPanel": False}
    preferences = OFFLINE | {f"browser.download.{name}": value for name, value in saving.items()}
    settings = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (folder / "user.js").write_text("".join(settings))
    port = free_port()
    command = [program, "--headless", "--profile", folder, f"--remote-debugging-port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(port))
            with connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket, downloads)
        finally:
            process.terminate()
