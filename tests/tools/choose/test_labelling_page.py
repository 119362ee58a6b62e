"""No answer is lost, and none is given unseen: in Chromium and in Firefox, from a local file."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from support.studies import wait_for
from support.two_browsers import start

from rankshift.tools.choose.labelling_page import write_labelling_page

pytestmark = pytest.mark.slow
CLASSES = ("a", "b", "c")
# Written by 0.2.0 for the first six frames of the site "stored", when two had the answer c.
RELEASED_PAGE = Path(__file__).parents[2] / "stored/label-0.2.0.html"
STOPPED_CLOCK = "window.clock = 0; performance.now = () => window.clock;"
NO_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw new Error('no') }});"


class Site:
    """Frames with names of their own, since all local files may share one storage."""

    def __init__(self, folder, name):
        self.page = folder / "label.html"
        self.images = {f"{name}/{number}.png": folder / f"{number}.png" for number in range(9)}
        self.items = list(self.images)
        for number, path in enumerate(self.images.values()):
            Image.new("RGB", (16, 16), (number // 2 * 50, 0, 0)).save(path)

    def write(self, scored="", rounds=(6,), classes=CLASSES):
        """`scored` has the first frames' classes, and `rounds` the number of frames in each."""
        numbers = [number for number, size in enumerate(rounds) for _ in range(size)]
        items, answers = self.items[: len(numbers)], dict(zip(self.items, scored, strict=False))
        write_labelling_page(self.page, items, answers, classes, self.images, numbers)
        return self.page


class Rater:
    """Looks at each frame for a second before a press."""

    def __init__(self, tab, page, size=(1280, 800)):
        self.tab = tab
        tab.open(page, *size)

    def look(self):
        wait_for(lambda: self.tab.evaluate("shownAt < Infinity"), 30)
        self.tab.evaluate("clock += 1000")

    def press(self, *keys):
        for key in keys:
            self.look()
            self.tab.key_down(key)
            self.tab.key_up(key)

    def click(self, selector, times=1):
        self.look()
        self.tab.click(selector, times)

    def text(self, selector):
        """None for an element that is hidden."""
        found = f"[document.querySelector('{selector}')]"
        return self.tab.evaluate(f"{found}.find(e => e.checkVisibility())?.textContent")

    def saved(self, name="answers.csv"):
        """The file's classes in a row, with a dash for a frame without an answer."""
        saved_as, content = self.tab.download("#save")
        assert saved_as == name
        return "".join(pd.read_csv(io.BytesIO(content))["label"].fillna("-"))


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with start(request.param, tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, tmp_path.name)


@pytest.fixture
def rater(browser, site):
    with browser.tab(STOPPED_CLOCK) as tab:
        yield Rater(tab, site.write())


def test_unsaved_answers_outlive_a_new_page_and_a_further_round(rater, site):
    rater.press(*"12")
    assert rater.saved() == "ab----"
    rater.press(*"3", "ArrowLeft", "ArrowLeft", *"11")
    site.write(scored="ab")
    rater.tab.reload()
    assert rater.text("h1") == "Frame 5 of 6"
    assert "3 changes not yet saved" in rater.text("#unsaved")
    assert "differs on 1 frame" in rater.text("#differing")
    site.write(scored="ab", rounds=(6, 3))
    rater.tab.reload()
    rater.press(*"222")
    assert rater.saved() == "aacabbb--"
    assert "0 changes" in rater.text("#unsaved")


def test_an_answer_does_not_pass_to_another_image_or_to_other_classes(rater, site):
    rater.press(*"12-")
    Image.new("RGB", (16, 16), "blue").save(site.images[site.items[1]])
    site.write(classes=("d", *CLASSES))
    rater.tab.reload()
    assert rater.saved() == "a-----"


def test_a_double_click_a_double_tap_and_a_held_key_give_one_answer(rater):
    rater.click(".choice", times=2)
    rater.tab.click(".choice")  # at once
    rater.look()
    rater.tab.key_down("2")
    rater.look()
    rater.tab.key_down("2")
    rater.tab.key_up("2")
    rater.press("3")
    rater.tab.key_down("3")  # a bouncing key
    rater.tab.key_up("3")
    assert rater.saved() == "abc---"


def test_a_click_on_undo_takes_back_one_answer_and_enter_repeats_no_click(rater):
    rater.press(*"12")
    rater.click(".choice")
    rater.press("Enter", " ", "3")
    rater.click("#undo", times=2)
    rater.press("Enter", " ")
    assert rater.text("h1") == "Frame 4 of 6"
    assert rater.saved() == "aba---"


def test_any_answer_can_be_seen_changed_and_changed_back(rater, site):
    site.write(scored="c")
    rater.tab.reload()
    rater.press(*"12", "ArrowRight", "1")
    rater.click("#review")
    rater.press("1")  # no frame is in sight
    assert rater.text("#answer-list button:nth-child(3)") == f"3. b{site.items[2]}"
    rater.click("#answer-list button", times=2)
    assert (rater.text("#name"), rater.text("[aria-pressed=true] span")) == (site.items[0], "c")
    rater.press("2")
    assert rater.text("h1") == "Frame 4 of 6"  # which was passed over
    assert rater.saved() == "bab-a-"
    rater.press("Backspace")
    assert rater.saved() == "cab-a-"


def test_two_tabs_keep_each_others_answers_and_their_own_frame(browser, rater, site):
    with browser.tab(STOPPED_CLOCK) as tab:
        second = Rater(tab, site.page)
        second.press("ArrowRight", *"23")
    wait_for(lambda: rater.text("#unsaved").startswith("2 answered"), 30)
    assert rater.text("h1") == "Frame 1 of 6"
    rater.press(*"11")
    assert rater.saved() == "abca--"


def test_a_second_rater_starts_over_and_the_first_loses_nothing(browser, rater, site):
    rater.press(*"123")
    with browser.tab(STOPPED_CLOCK) as tab:
        second = Rater(tab, site.write(scored="a"))
        second.press("1")
        assert second.text("#raters h2") == "Who is labelling?"
        second.click("#new-name")
        second.press(*"b2", "Enter", *"33")
        tab.reload()
        assert second.saved("answers-b2.csv") == "cc----"
        second.click("#rater")
        second.click("#rater-list button")
        assert second.saved() == "abc---"


def test_without_storage_answers_outlive_a_reload_and_leaving_is_questioned(browser, site):
    leaves = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    with browser.tab(STOPPED_CLOCK + NO_STORAGE) as tab:
        rater = Rater(tab, site.write())
        assert "keeps no progress" in rater.text("#no-storage")
        rater.press(*"12")
        assert not tab.evaluate(leaves)
        tab.reload()
        rater.press("3")
        assert rater.saved() == "abc---"
        assert tab.evaluate(leaves)


def test_progress_that_a_page_of_the_last_release_left_is_taken_over(browser, tmp_path):
    site = Site(tmp_path, "stored")
    with browser.tab(STOPPED_CLOCK) as tab:
        rater = Rater(tab, shutil.copyfile(RELEASED_PAGE, site.page))
        for key in "12":
            tab.key_down(key)
        site.write(scored="cca", rounds=(6, 3))
        tab.reload()
        rater.click("#rater-list button")
        rater.press("3")
        assert rater.saved() == "ccabc----"


def test_a_frame_that_allows_only_scripts_takes_no_labels(browser, site):
    report = """addEventListener('load', () => parent.postMessage(document.body.innerText, '*'));
        addEventListener('message', (event) => { if (event.source !== window) heard = event.data });
    """
    outer = site.page.with_name("outer.html")
    outer.write_text(f'<iframe sandbox="allow-scripts" src="{site.write().name}"></iframe>')
    with browser.tab(report) as tab:
        tab.open(outer, 1280, 800)
        wait_for(lambda: tab.evaluate("window.heard"), 30)
        assert tab.evaluate("heard").startswith("This page could not save your answers here.")
        assert "Undo" not in tab.evaluate("heard")


@pytest.mark.parametrize("size", [(1280, 720), (390, 720)])
def test_with_23_classes_the_frame_and_the_controls_are_on_the_screen(browser, site, size):
    classes = [f"lesser curvature {number}" for number in range(23)]
    with browser.tab(STOPPED_CLOCK) as tab:
        rater = Rater(tab, site.write(classes=classes), size)
        for name in ("frame", "back", "undo", "forward", "review", "save"):
            box = tab.evaluate(
                f"document.getElementById('{name}').getBoundingClientRect().toJSON()"
            )
            assert (
                min(box["top"], box["left"], size[0] - box["right"], size[1] - box["bottom"]) >= 0
            )
            assert box["height"] >= (240 if name == "frame" else 32)
        rater.click("#classes button:last-child")
        assert rater.saved() == f"{classes[-1]}-----"


def test_findings_are_ticked_and_count_once_they_are_confirmed(browser, site):
    findings, scored = ("=a", 'b "x", y', "c"), {site.items[4]: "=a | c", site.items[5]: "=a? | c"}
    write_labelling_page(site.page, site.items[:7], scored, findings, site.images, (), True)

    def saved():
        table = pd.read_csv(io.BytesIO(rater.tab.download("#save")[1]), keep_default_na=False)
        return list(table["label"])

    with browser.tab(STOPPED_CLOCK) as tab:
        rater = Rater(tab, site.page)
        rater.press("Enter")  # with nothing ticked, which is not "no finding"
        assert rater.text("h1") == "Frame 1 of 7"
        rater.press(*"2313", "Enter", "-", "3", "ArrowRight")
        assert "frame 3 are not confirmed" in rater.text("#unconfirmed")
        both, given = '\'=a | b "x", y', ["'=a | c", "'=a? | c"]
        assert saved() == [both, "(no finding)", "", "", *given, ""]
        rater.click(".finding:nth-child(2)")
        rater.click("#confirm")
        rater.press("Backspace", "3", "Enter")  # The ticks come back, to be mended.
        tab.reload()
        rater.press("ArrowRight", "ArrowRight", "1", "Enter")
        assert saved() == [both, "(no finding)", "", 'b "x", y | c', "c", given[1], ""]
        # Among other findings, the same ticks would say something else.
        write_labelling_page(site.page, site.items[:7], {}, (*findings, "d"), site.images, (), True)
        tab.reload()
        assert saved() == [""] * 7
