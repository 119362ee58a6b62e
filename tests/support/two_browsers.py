"""The little that the layout tests ask of a browser, in Chromium and in Firefox.

Playwright needs its own build of Firefox, so the system's is driven over WebDriver BiDi.
"""

import base64
import json
import shutil
import subprocess
from contextlib import contextmanager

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


class Chromium:
    def __init__(self, page):
        self.page = page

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
    def __init__(self, socket):
        self.socket = socket
        self._ask("session.new", capabilities={})
        self.context = self._ask("browsingContext.getTree")["contexts"][0]["context"]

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
    settings = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in OFFLINE.items())
    (folder / "user.js").write_text("".join(settings))
    port = free_port()
    command = [program, "--headless", "--profile", folder, f"--remote-debugging-port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(port))
            with connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
