import pandas as pd
import pytest
from support.browser import open_page
from support.scanned_videos import scan, write_colour_model, write_scripted

from rankshift.columns.scans import REVIEW_COLUMNS, REVIEW_NOTE, is_review
from rankshift.pipeline.commands.scan import review_page
from rankshift.readers.tables import read_table

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)>\", 'deep'"
FORMULA = "=1+1"
VIDEO = '@<b>"exam",é.mkv'


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return read_table(path)


def reviews(table, columns="start finding review label"):
    return list(table.frame[columns.split()].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    write_colour_model(folder / "final", ("Normal", MARKUP, FORMULA))
    write_scripted(folder / VIDEO, "aabbbaaa....ccaaab" + "=" * 20 + "aacaa")
    write_scripted(folder / "second.mkv", "aaba")
    scan(folder, VIDEO, "second.mkv")
    return folder / "out"


def test_a_reader_decides_by_keyboard_and_saves_labels_that_outlive_a_reload(scanned, tmp_path):
    with open_page(scanned / "review.html") as page:
        assert page.inner_text("#count") == "Event 1 of 5"
        assert page.inner_text("#finding") == MARKUP
        assert f"{VIDEO}, 0:00:00.08 to 0:00:00.16 (frames 2 to 4)" in page.inner_text("#place")
        assert "24 not examined (black, frozen)" in page.inner_text("#timeline")
        assert "Misses aren't here" in page.inner_text("#controls")
        page.wait_for_function("() => [...document.images].every(i => i.naturalWidth === 32)")
        best = page.get_attribute("#frame", "src")
        page.keyboard.press("ArrowDown")
        assert page.get_attribute("#frame", "src") != best

        page.keyboard.down("a")
        page.keyboard.down("a")  # held
        page.keyboard.up("a")
        for key in ("r", "a", "Backspace", "u"):
            page.keyboard.press(key)
        page.reload()
        assert page.inner_text("#count") == "Event 4 of 5"
        page.select_option("#other", MARKUP)
        assert "4 reviewed, 4 changes not yet saved" in page.inner_text("#unsaved")
        labels = save(page, tmp_path / "labels.csv")
        assert "0 changes" in page.inner_text("#unsaved")

        page.keyboard.press("i")
        assert f"{VIDEO}, 0:00:00.72 to 0:00:01.48 (frames 18 to 37): frozen" in page.inner_text(
            "#summary"
        )
        page.click("#start-over")
        assert "4 reviewed" in page.inner_text("#unsaved")
        page.click("#start-over")
        page.reload()
        assert "0 reviewed" in page.inner_text("#unsaved")
    assert is_review(labels)
    assert labels.columns == REVIEW_COLUMNS
    assert reviews(labels) == [
        ("2", MARKUP, "accepted", MARKUP),
        ("12", FORMULA, "rejected", "Normal"),
        ("17", MARKUP, "unsure", ""),
        ("40", FORMULA, "rejected", MARKUP),
    ]
    assert set(labels.text("note")) == {REVIEW_NOTE}
    frames = read_table(scanned / "frames.csv")
    assert set(reviews(labels, "item video frame")) < set(reviews(frames, "item video frame"))
    cells = pd.read_csv(tmp_path / "labels.csv", dtype=str).fillna("").stack()
    assert not cells.str.match("[=@]").any()


def test_on_a_phone_the_timeline_the_filters_and_the_list_lead_to_events(scanned):
    with open_page(scanned / "review.html") as page:
        page.set_viewport_size({"width": 390, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        accept = page.locator("#accept").bounding_box()
        assert accept["height"] >= 44
        assert accept["y"] + accept["height"] <= 700
        page.dblclick("#accept")
        assert "1 reviewed" in page.inner_text("#unsaved")

        lane = page.locator("#lanes canvas").last
        lane.click(position={"x": lane.bounding_box()["width"] - 5, "y": 5})
        assert "(frame 40)" in page.inner_text("#place")
        is_painted = "c => [.1, .23, .6].map(x => c.getContext('2d').getImageData(x * c.width, 5, 1, 1).data[3] > 0)"  # noqa: E501
        assert page.locator("#not-examined").evaluate(is_painted) == [False, True, True]

        page.select_option("#video", "1")
        assert page.inner_text("#count") == "Event 1 of 1"
        assert "second.mkv: 1 event in 4 scanned frames" in page.inner_text("#timeline")
        page.select_option("#video", "")
        page.select_option("#only", FORMULA)
        page.click("#open-list")
        assert page.locator("#event-list button").count() == 2
        page.locator("#event-list button").last.click()
        assert "(frame 40)" in page.inner_text("#place")


def test_of_thousands_of_events_the_page_shows_the_highest_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(review_page, "MOST_EVENTS", 2000)
    write_colour_model(tmp_path / "final")
    write_scripted(tmp_path / "exam.mkv", "bc" * 1010)
    assert "shows the 2,000 highest of 2,020 events" in scan(tmp_path, "exam.mkv")
    events = pd.read_csv(tmp_path / "out/events.csv")
    assert len(events) == 2020
    with open_page(tmp_path / "out/review.html") as page:
        assert "20 events with lower scores are left out" in page.inner_text("#controls")
        page.select_option("#order", "score")
        assert page.inner_text("#count") == "Event 1 of 2,000"
        page.keyboard.press("a")
        page.keyboard.press("e")
        page.click("#later")
        page.locator("#event-list button").first.click()
        assert page.inner_text("#count") == "Event 101 of 2,000"
        (peak,) = save(page, tmp_path / "labels.csv").text("frame")
    assert events["score"][int(peak)] == pytest.approx(events["score"].max(), abs=1e-4)


def test_a_page_without_events_claims_no_healthy_patient(tmp_path):
    write_colour_model(tmp_path / "final")
    write_scripted(tmp_path / "exam.mkv", "aa..")
    scan(tmp_path, "exam.mkv")
    with open_page(tmp_path / "out/review.html") as page:
        page.keyboard.press("a")
        page.keyboard.press("e")
        assert "doesn't show that there is nothing to find" in page.inner_text("#done")
        assert "2 not examined (black)" in page.inner_text("#timeline")
