"""Opens pages in headless Chromium, and fails on a console error or a request that leaves them."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def open_page(address, ignore=()):
    """Yields the Playwright page for a file (a Path) or a server on loopback (a URL).

    Only that file or that server may be asked for anything; other requests are blocked, and fail
    the check at the end. Problems whose text contains one of `ignore` are passed over.
    """
    url = address.resolve().as_uri() if isinstance(address, Path) else address
    chromium = next(filter(None, map(shutil.which, NAMES)), None)
    if not chromium:
        pytest.skip("no Chromium on PATH")
    problems = []

    def admit(route):
        asked = route.request.url
        if isinstance(address, Path):
            allowed = asked.split("#")[0] == url
        else:
            allowed = urlsplit(asked)[:2] == urlsplit(url)[:2]
        if allowed:
            route.continue_()
        else:
            problems.append(f"request: {asked}")
            route.abort()

    def note(message):
        if message.type == "error":
            problems.append(f"console: {message.text} ({message.location.get('url', '')})")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        window = {"width": 1400, "height": 1000}
        page = browser.new_context(viewport=window, service_workers="block").new_page()
        page.set_default_timeout(60_000)
        page.route("**/*", admit)
        page.on("console", note)
        page.on("pageerror", lambda error: problems.append(f"exception: {error}"))
        page.on("dialog", lambda box: (problems.append(f"dialog: {box.message}"), box.dismiss()))
        page.goto(url)
        yield page
        browser.close()
    assert not [text for text in problems if not any(part in text for part in ignore)], problems


def check_report(path):
    """Uses every switch and sorts a table. Returns the page's text, its sections unfolded."""
    with open_page(path) as page:
        page.evaluate(
            "document.querySelectorAll('section > details:first-child').forEach(d => d.open = true)"
        )
        opening = page.inner_text("main")
        assert page.locator("script").count() == 1
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        _sort_a_table(page)
        for switch in page.locator("select").all():
            first = switch.input_value()
            values = switch.evaluate("select => [...select.options].map(option => option.value)")
            shown = set()
            for value in values:
                switch.select_option(value)
                shown.add(page.inner_text("main"))
            assert len(shown) == len(values), f"{switch.get_attribute('name')} changes nothing"
            switch.select_option(first)
    return opening


def _sort_a_table(page):
    table = page.locator("table:visible:has(th.n)").first
    header = table.locator("th.n").last
    column = header.evaluate("header => header.cellIndex") + 1
    for descending in (False, True):
        header.click()
        cells = table.locator(f"td:nth-child({column})[data-v]")
        values = cells.evaluate_all("cells => cells.map(cell => Number(cell.dataset.v))")
        assert values
        assert values == sorted(values, reverse=descending)
